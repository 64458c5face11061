// A label is a number on a continuous scale. Ratings with levels use the editor for classes.
// The options are the `range` of the existing labels, and the `margin` beyond it from which a rerun refuses a label.
class NumberEditor extends Editor {
  inputMode = "decimal";
  placeholder = "A number";
  submitCaption = "Save";
  #unconfirmedNumber;

  constructor(queue, desk) {
    super(queue, desk);
    if (this.options.range) this.placeholder = `A number, ${this.#formatRange()}`;
  }

  openItem(item, decidedLabel) {
    super.openItem(item, decidedLabel);
    this.#unconfirmedNumber = undefined;
  }

  formatLabel(number) {
    return String(number);
  }

  formatCell(number) {
    return String(number);
  }

  parseCell(cell) {
    return Number.isFinite(Number(cell)) ? Number(cell) : undefined;
  }

  getKeyHints() {
    return [["0–9", "type"], ...super.getKeyHints()];
  }

  createControls() {
    const number = this.getSuggestion();
    if (number === undefined || number === this.item.label) return [];
    const properties = { ariaPressed: String(this.decidedLabel === number), onclick: ignoreDoubleClick(() => this.takeSuggestion()) };
    const caption = createElement("span", {}, createName(this.formatLabel(number), "choice"), createElement("small", {}, createTag("suggested", "flagged")));
    return [createElement("button", properties, createElement("kbd", {}, "S"), caption)];
  }

  // Accepts a decimal comma ("4,5"), but rejects "4,500", where it could be a thousands separator.
  submitText(text) {
    if (!/^[+-]?(\d+|\d*\.\d+|\d+,\d\d?)$/.test(text.trim())) return "Type a number, such as 4 or 3.5.";
    const number = Number(text.replace(",", "."));
    const { range: [min, max] = [-Infinity, Infinity], margin } = this.options;
    const distance = Math.max(min - number, number - max);
    if (margin && distance >= margin) return `${number} is not on the scale, which runs from ${this.#formatRange()}.`;
    if (distance > 0 && number !== this.#unconfirmedNumber) {
      this.#unconfirmedNumber = number;
      return `The other labels run from ${this.#formatRange()}. Save again to keep ${number}.`;
    }
    this.desk.decide(number);
  }

  handleKey(key) {
    return /^[\d.+-]$/.test(key) && this.focusTextField();
  }

  #formatRange() {
    return this.options.range.map((end) => Number(end.toPrecision(6))).join(" to ");
  }
}

EDITORS.set("number", NumberEditor);
