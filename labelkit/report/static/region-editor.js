// The base class of the editors for spans and boxes. A label is an array of regions, each with coordinates and a
// `label` that indexes `classes`. An entry may also have `candidates`, which are regions outside its label, and
// `layers`, which are the regions of each annotator or model.
//
// A subclass sets `coordinateNames` and `nouns`, and implements:
//   renderRegions(regions, onSelect, isEditable)   the item with `regions` marked on it
//   describeRegion(region)                         the text that identifies a region of `this.item`
const REGION_COLORS = ["#0b7bd0", "#e07000", "#009e73", "#c6509a", "#7a5cd6", "#a88a00", "#00a0b0", "#d6453d"];
const MAX_UNSORTED_REGIONS = 8; // in a longer list, the regions with an `issue` come first

const getRegionColor = (label) => REGION_COLORS[label % REGION_COLORS.length];

class RegionEditor extends Editor {
  hasStickyControls = false;
  activeLabel = 0; // the class of the next new region

  // `this.regions` holds all regions on offer. Those with `isKept` are the answer.
  openItem(item, decidedLabel) {
    super.openItem(item, decidedLabel);
    const kept = decidedLabel ?? item.label ?? [];
    const details = Map.groupBy([item.label, item.candidates, item.suggested].flatMap((regions) => regions ?? []), (region) => this.#getKey(region));
    const keptKeys = new Set(kept.map((region) => this.#getKey(region)));
    this.regions = [
      ...kept.map((region) => ({ ...details.get(this.#getKey(region))?.[0], ...region, isKept: true })),
      ...[...details].filter(([key]) => !keptKeys.has(key)).map(([, [region]]) => ({ ...region, isKept: false })),
    ].sort((a, b) => this.#compareRegions(a, b));
    this.selectedRegion = undefined;
  }

  formatLabel(regions) {
    return `${regions.length || "no"} ${this.nouns[regions.length === 1 ? 0 : 1]}`;
  }

  formatCell(regions) {
    const records = regions.toSorted((a, b) => this.#compareRegions(a, b)).map((region) => ({ ...this.#getCoordinates(region), label: this.classes[region.label].name }));
    return JSON.stringify(records);
  }

  parseCell(cell) {
    const findLabel = (name) => this.classes.findIndex((other) => other.name === String(name ?? ""));
    const regions = parseJsonArray(cell)?.map((record) => ({ ...this.#getCoordinates(record), label: findLabel(record.label) }));
    return regions?.every((region) => region.label >= 0) ? regions : undefined;
  }

  removeEvidence({ candidates, layers, ...entry }) {
    return super.removeEvidence(entry);
  }

  renderContent() {
    this.surface = createElement("div", {}, this.#renderSurface());
    return [this.surface];
  }

  // Annotators with equal regions share a view. A click on one of their regions adds it to the answer.
  renderEvidence() {
    const groups = Map.groupBy(this.item.layers ?? [], ({ regions }) => this.formatCell(regions)).values();
    const views = [...groups].map((layers) => {
      const regions = layers[0].regions.map((region) => ({ ...region, isKept: true }));
      const caption = createElement("figcaption", {}, createName(layers.map(({ name }) => name).join(", ")), createElement("span", { className: "muted" }, `: ${this.formatLabel(regions)}`));
      return createElement("figure", {}, caption, regions.length && this.renderRegions(regions, (region) => this.addRegion(region), false));
    });
    const layers = createElement("div", { className: `layers ${this.nouns[1]}` }, ...views);
    return [
      this.item.summary && createElement("p", { className: "wide" }, this.item.summary),
      views.length && createElement("div", { className: "wide" }, createHeading(`What each annotator or model marked. Choose a ${this.nouns[0]} to add it.`), layers),
    ];
  }

  createControls() {
    const actions = [
      this.#hasSuggestion() && this.createAction("S", "Apply the suggestion", () => this.takeSuggestion(), { id: "suggestion" }),
      ...this.createTools(),
      this.createAction("N", `No ${this.nouns[1]}`, ignoreDoubleClick(() => this.desk.decide([])), { id: "none" }),
    ];
    const classButtons = this.classes.length > 1 ? this.classes.slice(0, DIGIT_KEYS.length).map((_, label) => this.#createClassButton(label)) : [];
    return [
      createElement("div", { className: "toolbar region-classes" }, ...classButtons, createElement("span", { className: "spacer" }), ...actions),
      createElement("ul", { className: "region-list" }, ...this.regions.map((region) => this.#createRegionRow(region))),
    ];
  }

  // Returns the subclass's own buttons.
  createTools() {
    return [];
  }

  createAction(key, caption, onclick, properties) {
    return createElement("button", { onclick, ...properties }, key && createElement("kbd", {}, key), caption);
  }

  getAcceptCaption() {
    const regions = this.#getKeptRegions();
    return `${this.isSameLabel(regions, this.item.label) ? "Accept" : "Save"} ${this.formatLabel(regions)}`;
  }

  // Without a current label the answer starts empty, which must not be saved by accident.
  canAccept() {
    return this.item.label !== undefined || this.#getKeptRegions().length > 0;
  }

  accept() {
    this.desk.decide(this.#getKeptRegions());
  }

  // Unlike a suggested class, suggested regions are shown before they are saved.
  takeSuggestion() {
    if (!this.#hasSuggestion()) return;
    this.openItem(this.item, this.item.suggested);
    this.redraw();
  }

  getKeyHints() {
    return [["← →", `select a ${this.nouns[0]}`], ["X", "reject or keep it"], ...(this.classes.length > 1 ? [["0–9", "relabel it"]] : []), ["Enter", "save the item"]];
  }

  handleKey(key) {
    const label = this.hasNumericNames ? this.classes.findIndex(({ name }) => name === key && DIGIT_KEYS.includes(key)) : DIGIT_KEYS.indexOf(key);
    if (label in this.classes) this.#selectClass(label);
    else if (["x", "delete", "backspace"].includes(key)) this.#toggleRegion(this.selectedRegion);
    else if (key === "arrowright") this.selectRegion(this.regions[this.regions.indexOf(this.selectedRegion) + 1]);
    else if (key === "arrowleft") this.selectRegion(this.selectedRegion ? this.regions[this.regions.indexOf(this.selectedRegion) - 1] : this.regions.at(-1));
    else if (key === "n") this.desk.decide([]);
    else return false;
    return true;
  }

  // Adds `region` to the answer, by default with the active class, and selects it.
  addRegion(region) {
    const added = { ...this.#getCoordinates(region), label: region.label ?? this.activeLabel };
    const existing = this.regions.find((other) => this.#getKey(other) === this.#getKey(added));
    if (!existing) this.regions = [...this.regions, added].sort((a, b) => this.#compareRegions(a, b));
    this.addedRegion = Object.assign(existing ?? added, { isKept: true });
    this.selectRegion(this.addedRegion);
  }

  selectRegion(region) {
    this.selectedRegion = region;
    this.redraw();
  }

  redraw() {
    this.surface.replaceChildren(this.#renderSurface());
    this.desk.renderControls();
  }

  // Applies the color, the class name and the state of `region` to `node`.
  styleRegion(node, region) {
    node.style.setProperty("--region-color", getRegionColor(region.label));
    node.dataset.label = this.classes.length > 1 ? this.classes[region.label].name : "";
    node.classList.toggle("rejected", !region.isKept);
    node.classList.toggle("selected", region === this.selectedRegion);
    return node;
  }

  #renderSurface() {
    return this.renderRegions(this.regions, (region) => this.selectRegion(region === this.selectedRegion ? undefined : region), true);
  }

  #createClassButton(label) {
    const isPressed = label === (this.selectedRegion?.label ?? this.activeLabel);
    const button = this.createAction(!this.hasNumericNames && DIGIT_KEYS[label], createName(this.classes[label].name), () => this.#selectClass(label), { ariaPressed: String(isPressed) });
    button.style.setProperty("--region-color", getRegionColor(label));
    return button;
  }

  #createRegionRow(region) {
    const description = this.describeRegion(region);
    const toggle = createElement("button", { className: "keep", ariaPressed: String(region.isKept), ariaLabel: `Keep ${description}`, onclick: () => this.#toggleRegion(region) });
    const options = this.classes.map(({ name }, label) => new Option(name, label, false, label === region.label));
    const onchange = ({ target }) => {
      this.selectedRegion = region;
      this.#selectClass(Number(target.value));
      getById("desk").focus({ preventScroll: true });
    };
    const isProbablyRight = Number.isFinite(region.certainty) ? region.certainty >= 0.5 : undefined;
    const row = createElement(
      "li",
      {},
      toggle,
      createElement("button", { className: "description", onclick: () => this.selectRegion(region) }, createName(description)),
      options.length > 1 && createElement("select", { ariaLabel: `Class of ${description}`, onchange }, ...options),
      Number.isFinite(region.certainty) && createElement("small", { className: "muted" }, `certainty ${formatProbability(region.certainty)}`),
      region.issue && createTag(`${region.issue.replaceAll("_", " ")}?`, isProbablyRight === region.isKept ? "" : "flagged"),
    );
    if (region.issue && this.regions.length > MAX_UNSORTED_REGIONS) row.style.order = -1;
    return this.styleRegion(row, region);
  }

  // Sets the class of the selected region, if any, and of the next new ones.
  #selectClass(label) {
    this.activeLabel = label;
    if (this.selectedRegion) Object.assign(this.selectedRegion, { label, isKept: true, certainty: undefined });
    this.redraw();
  }

  #toggleRegion(region) {
    if (region) this.selectRegion(Object.assign(region, { isKept: !region.isKept }));
  }

  #hasSuggestion() {
    return this.getSuggestion() !== undefined && !this.isSameLabel(this.item.suggested, this.item.label);
  }

  #getKeptRegions() {
    return this.regions.filter((region) => region.isKept);
  }

  #getCoordinates(region) {
    return Object.fromEntries(this.coordinateNames.map((name) => [name, region[name]]));
  }

  #getKey(region) {
    return [...this.coordinateNames, "label"].map((name) => region[name]).join();
  }

  #compareRegions(first, second) {
    return [...this.coordinateNames, "label"].map((name) => first[name] - second[name]).find(Boolean) ?? 0;
  }
}
