// The base class of editors. An editor displays an item, creates the controls, and passes a label to `desk.decide`.
//
// kinds/<kind>/editor.js adds a subclass to `EDITORS`, under the `answer_format` that the kind passes to
// `build_queue`. Any other format uses the editor for classes. All scripts share one module scope.
//
// A subclass implements:
//   formatLabel(label, item)  the text to display; `item` is optional
//   formatCell(label)         the cell in decisions.csv
//   parseCell(cell)           the label of such a cell, or undefined if it has none
//   createControls()          the controls for `this.item`
//   submitText(text)          handles the text field; returns a validation message, or undefined on success
//   handleKey(key, time)      returns whether it consumed the lowercase `key`, pressed at `time` in milliseconds
const EDITORS = new Map();
const DIGIT_KEYS = [..."1234567890"];
const MAX_CAPTION_LABEL_LENGTH = 20;

class Editor {
  hasTextField = true;
  hasStickyControls = true; // whether a few controls stay in the viewport below a long item
  inputMode = "text";
  placeholder = "Another label";
  submitCaption = "Choose";

  // `classes` holds a [name, CSV cell] pair per class.
  constructor({ classes, editorOptions }, desk) {
    this.classes = classes.map(([name, cell]) => ({ name, cell }));
    // With numeric class names, a digit key selects by name, since a button's index would be mistaken for one.
    this.hasNumericNames = this.classes.some(({ name }) => /^\d$/.test(name)) || this.classes.every(({ name }) => !isNaN(name));
    this.options = editorOptions;
    this.desk = desk;
  }

  // `decidedLabel` is the reviewer's label for `item`, or undefined.
  openItem(item, decidedLabel) {
    Object.assign(this, { item, decidedLabel });
  }

  renderContent() {
    const nodes = renderFields(this.item, false);
    return nodes.length ? nodes : renderMissingContent(this.item);
  }

  renderEvidence() {
    return [renderVotes(this.item, this), renderNeighbors(this.item, this), renderValues(splitFields(this.item).details)];
  }

  // Returns the text that identifies `item` in a list, or "" if it has none.
  formatExcerpt(item) {
    const { texts, values } = splitFields(item);
    return texts.length ? texts.map(([, text]) => text).join(" · ") : values.map(([name, text]) => `${name} ${text}`).join(" · ");
  }

  formatDecision(decision, item) {
    if (!decision?.label) return decision ? "skipped" : "";
    const label = this.parseCell(decision.label);
    return label === undefined ? decision.label : this.formatLabel(label, item);
  }

  isSameLabel(first, second) {
    return first !== undefined && second !== undefined && this.formatCell(first) === this.formatCell(second);
  }

  // Returns `entry` without the keys that reveal a label.
  removeEvidence({ label, suggested, summary, flagged, errorProbability, probabilities, votes, voteCount, neighbors, ...content }) {
    return content;
  }

  // Returns the caption of the button that Enter presses, or undefined to hide it.
  getAcceptCaption() {
    if (!this.canAccept()) return undefined;
    const text = this.formatLabel(this.item.label, this.item);
    return text.length > MAX_CAPTION_LABEL_LENGTH ? "Accept" : `Accept ${text}`;
  }

  canAccept() {
    return this.item.label !== undefined;
  }

  accept() {
    this.desk.decide(this.item.label);
  }

  getSuggestion() {
    return this.item.suggested ?? undefined;
  }

  takeSuggestion() {
    this.desk.decide(this.getSuggestion());
  }

  // Returns false, so that `handleKey` can leave its key to the text field.
  focusTextField() {
    getById("label-input").focus();
    return false;
  }

  // Returns [keys, action] pairs for the legend.
  getKeyHints() {
    return [["Enter", "accept"], ["S", "take the suggestion"]];
  }
}
