// A label is a sorted array of indices into `classes`.
class LabelSetEditor extends ClassEditor {
  submitCaption = "Tick";

  formatLabel(labels) {
    return [labels].flat().map((label) => super.formatLabel(label)).join(" + ") || "none of them";
  }

  // Joins the names with "|" and escapes formulas as io/parsing/formulas.py does. Uses JSON where that is ambiguous.
  formatCell(labels) {
    const names = labels.map((label) => this.names[label]);
    if (!names.length || names.some((name) => name.includes("|"))) return JSON.stringify(names);
    return names.join("|").replace(/^(?='*[ \n]*[=+\-@\t\r])/, "'");
  }

  parseCell(cell) {
    const names = parseJsonArray(cell) ?? cell.replace(/^'(?='*[ \n]*[=+\-@\t\r])/, "").split("|");
    const labels = names.map((name) => super.parseCell(String(name)));
    return labels.includes(undefined) ? undefined : labels.sort((a, b) => a - b);
  }

  getSuggestion() {
    return this.item.suggested;
  }

  getKeyHints() {
    return [["0–9", "tick"], ["Enter", "save"], ["N", "none of them"], ...super.getKeyHints().slice(2)];
  }

  openItem(item, decidedLabel) {
    this.selectedLabels = new Set(decidedLabel ?? item.label);
    this.pinnedLabels = new Set(this.selectedLabels); // their buttons stay visible after deselection
    super.openItem(item, decidedLabel);
  }

  getVisibleLabels() {
    return [...new Set([...super.getVisibleLabels(), ...this.pinnedLabels])];
  }

  createControls() {
    const checkboxes = this.getVisibleLabels().map((label, index) => this.createButton(label, index, this.selectedLabels.has(label)));
    for (const checkbox of checkboxes) checkbox.className = "checkbox";
    const properties = { id: "none", onclick: ignoreDoubleClick(() => this.desk.decide([])) };
    return [...checkboxes, createElement("button", properties, createElement("kbd", {}, "N"), createElement("span", {}, "None of them"))];
  }

  // Toggling a class does not advance to the next item, so double clicks are not suppressed.
  createClickHandler(label) {
    return () => this.selectLabel(label);
  }

  selectLabel(label) {
    if (!this.selectedLabels.delete(label)) this.selectedLabels.add(label);
    this.pinnedLabels.add(label);
    this.desk.renderControls();
  }

  revertSelection(label) {
    this.selectLabel(label);
  }

  getAcceptCaption() {
    return this.isSameLabel(this.#getSelection(), this.item.label) ? "Accept" : "Save";
  }

  // Without a current label the selection starts empty, which must not be saved as the empty set by accident.
  canAccept() {
    return this.selectedLabels.size > 0 || this.item.label !== undefined;
  }

  accept() {
    this.desk.decide(this.#getSelection());
  }

  handleKey(key, time) {
    if (key !== "n") return key !== "enter" && super.handleKey(key, time);
    this.desk.decide([]);
    return true;
  }

  #getSelection() {
    return [...this.selectedLabels].sort((a, b) => a - b);
  }
}

EDITORS.set("several", LabelSetEditor);
