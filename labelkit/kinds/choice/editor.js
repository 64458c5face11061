// The default editor: a label is an index into `classes`. It loads before the editors of the other kinds.
const MAX_CLASS_BUTTONS = 30;
const SHORTLIST_LENGTH = 6;
const DIGIT_TIMEOUT_MS = 600;

class ClassEditor extends Editor {
  #digitInput = { digits: "", time: -Infinity };

  constructor(queue, desk) {
    super(queue, desk);
    this.names = this.classes.map(({ name }) => name);
    this.hasTextField = this.names.length > DIGIT_KEYS.length;
  }

  formatLabel(label) {
    return `“${this.names[label]}”`;
  }

  formatCell(label) {
    return this.classes[label].cell;
  }

  // A gold file may spell a number in another way, such as 4.0 for 4.
  parseCell(cell) {
    const exactIndex = this.classes.findIndex((other) => other.cell === cell || other.name === cell);
    const index = exactIndex >= 0 ? exactIndex : this.names.findIndex((name) => Number(name) === Number(cell));
    return index >= 0 ? index : undefined;
  }

  getSuggestion() {
    const { item } = this;
    return item.flagged && item.suggested !== undefined ? item.suggested : this.#sortByProbability(item).find((label) => label !== item.label);
  }

  getKeyHints() {
    return [["0–9", "choose"], ...super.getKeyHints(), ...(this.hasTextField ? [["O", "type a label"]] : [])];
  }

  createControls() {
    return this.getVisibleLabels().map((label, index) => this.createButton(label, index, this.decidedLabel === label));
  }

  // Returns all classes in a fixed order, or a shortlist for the item if there are more than MAX_CLASS_BUTTONS.
  getVisibleLabels() {
    if (this.classes.length <= MAX_CLASS_BUTTONS) return [...this.classes.keys()];
    const { label, suggested, votes } = this.item;
    const labels = [label, suggested, this.decidedLabel, votes.map((vote) => vote.label), this.#sortByProbability(this.item)].flat(2);
    return [...new Set(labels)].filter(Number.isInteger).slice(0, SHORTLIST_LENGTH);
  }

  getButtonCaption(label) {
    return this.names[label];
  }

  createButton(label, index, isPressed) {
    const { probabilities, label: current, flagged } = this.item;
    const tag = [current].flat().includes(label) ? createTag("current") : flagged && [this.getSuggestion()].flat().includes(label) && createTag("suggested", "flagged");
    const probability = probabilities[label] >= 0.005 && formatProbability(probabilities[label]);
    return createElement(
      "button",
      { ariaPressed: String(isPressed), onclick: this.createClickHandler(label) },
      !this.hasNumericNames && DIGIT_KEYS[index] && createElement("kbd", {}, DIGIT_KEYS[index]),
      createElement("span", {}, createName(this.getButtonCaption(label), "choice"), (probability || tag) && createElement("small", { className: "muted" }, probability, tag)),
    );
  }

  createClickHandler(label) {
    return ignoreDoubleClick(() => this.selectLabel(label));
  }

  selectLabel(label) {
    this.desk.decide(label);
  }

  revertSelection() {
    this.desk.undo();
  }

  submitText(text) {
    const query = text.trim().toLowerCase();
    const findLabels = (isMatch) => [...this.names.keys()].filter((label) => isMatch(this.names[label].toLowerCase()));
    const partialMatches = query && !this.hasNumericNames ? findLabels((name) => name.includes(query)) : [];
    const [label] = this.names.includes(text) ? [this.names.indexOf(text)] : [...findLabels((name) => name === query), ...(partialMatches.length === 1 ? partialMatches : [])];
    if (label === undefined) return "Choose one of the listed labels.";
    this.selectLabel(label);
  }

  handleKey(key, time) {
    const isTyping = time - this.#digitInput.time < DIGIT_TIMEOUT_MS;
    if (key === "enter") return isTyping; // it terminates the number, and must not accept the next item
    if (!DIGIT_KEYS.includes(key)) return false;
    // Among many numbers, a typing error would decide several items, so the text field receives the digits.
    if (this.hasNumericNames && this.classes.length > MAX_CLASS_BUTTONS) return this.focusTextField();
    if (this.hasNumericNames) this.#appendDigit(key, time, isTyping ? this.#digitInput : { digits: "" });
    else if (DIGIT_KEYS.indexOf(key) in this.getVisibleLabels()) this.selectLabel(this.getVisibleLabels()[DIGIT_KEYS.indexOf(key)]);
    return true;
  }

  // "1" selects the class 1 immediately, and a "3" within DIGIT_TIMEOUT_MS replaces that with 13.
  #appendDigit(key, time, previous) {
    const isContinuation = this.names.some((name) => name.startsWith(previous.digits + key));
    const digits = isContinuation ? previous.digits + key : key;
    const label = this.names.indexOf(digits);
    if (isContinuation && previous.label >= 0) this.revertSelection(previous.label);
    if (label >= 0) this.selectLabel(label);
    const canContinue = this.names.some((name) => name !== digits && name.startsWith(digits[0]));
    this.#digitInput = { digits, label, time: canContinue ? time : -Infinity };
  }

  #sortByProbability({ probabilities }) {
    return Object.keys(probabilities).map(Number).sort((a, b) => probabilities[b] - probabilities[a]);
  }
}
