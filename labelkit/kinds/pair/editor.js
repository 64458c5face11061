// Shows the two candidates of a comparison side by side. The classes are "left", "right" and "tie".
// The option `sides` lists the columns of each side. The first is the candidate, and the others are its content.
const PAIR_SIDES = ["left", "right"];
const MAX_CANDIDATE_NAME_LENGTH = 40;

class PairEditor extends ClassEditor {
  formatLabel(label, item) {
    const index = PAIR_SIDES.indexOf(this.names[label]);
    return item && index >= 0 ? `“${this.#getSide(item, index).name}”` : super.formatLabel(label);
  }

  renderContent() {
    const sideColumns = this.options.sides.flat();
    const sides = [0, 1].map((index) => {
      const { name, content } = this.#getSide(this.item, index);
      return createElement("div", { className: "side" }, createElement("h5", {}, createName(name)), ...renderFields(content));
    });
    const context = this.#selectFields(this.item, (column) => !sideColumns.includes(column));
    return [...renderFields(context), createElement("div", { className: "sides" }, ...sides)];
  }

  renderEvidence() {
    return [renderVotes(this.item, this), renderNeighbors(this.item, this)];
  }

  formatExcerpt(item) {
    if (item.isPlaceholder || item.images.length) return "";
    const context = super.formatExcerpt(this.#selectFields(item, (column) => !this.options.sides.flat().includes(column)));
    const sides = [0, 1].map((index) => this.#getSide(item, index));
    return context || sides.map(({ name, content }) => super.formatExcerpt(content).slice(0, MAX_CANDIDATE_NAME_LENGTH) || name).join(" vs ");
  }

  // "Tie" stands between the sides, so that each side's button is under it.
  createButton(label, index, isPressed) {
    const button = super.createButton(label, index, isPressed);
    button.style.order = ["left", "tie", "right"].indexOf(this.names[label]);
    return button;
  }

  getButtonCaption(label) {
    const index = PAIR_SIDES.indexOf(this.names[label]);
    return index < 0 ? "Tie" : this.#getSide(this.item, index).name;
  }

  getKeyHints() {
    return [["← →", "choose a side"], ...super.getKeyHints()];
  }

  handleKey(key, time) {
    if (!["arrowleft", "arrowright"].includes(key)) return super.handleKey(key, time);
    this.selectLabel(this.names.indexOf(key.replace("arrow", "")));
    return true;
  }

  // Returns the name and the content of a side. A candidate that is a long text or an image is content, not a name.
  #getSide(item, index) {
    const columns = this.options.sides[index];
    const content = this.#selectFields(item, (column) => columns.includes(column));
    const candidate = content.values.find(([column]) => column === columns[0])?.[1];
    const isName = candidate?.length <= MAX_CANDIDATE_NAME_LENGTH && !content.images.some((image) => image.name === columns[0]);
    // A tool's export repeats the candidate under its own column.
    const shownTexts = new Set(isName ? [candidate] : []);
    const isFirst = ([, text]) => !shownTexts.has(text) && shownTexts.add(text);
    Object.assign(content, { values: content.values.filter(isFirst), texts: content.texts.filter(isFirst) });
    const imagePaths = item.values.filter(([column]) => content.images.some((image) => image.name === column)).map(([, path]) => path);
    content.values = content.values.filter(([, text]) => !imagePaths.includes(text));
    const fileName = imagePaths[0]?.length > MAX_CANDIDATE_NAME_LENGTH ? `…${imagePaths[0].slice(-MAX_CANDIDATE_NAME_LENGTH)}` : imagePaths[0];
    return { name: isName ? candidate : (fileName ?? ["Left", "Right"][index]), content };
  }

  #selectFields({ texts, values, images }, isSelected) {
    return {
      texts: texts.filter(([column]) => isSelected(column)),
      values: values.filter(([column]) => isSelected(column)),
      images: images.filter(({ name }) => isSelected(name)),
    };
  }
}

EDITORS.set("pair", PairEditor);
