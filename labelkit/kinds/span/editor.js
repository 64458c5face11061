// A region is a range of the entry's `text`. `start` and `end` count code points, and not UTF-16 code units.
const SPAN_CONTEXT_LENGTH = 40; // in code points, on each side of an annotator's span
const MAX_SPAN_DESCRIPTION_LENGTH = 40;
const LANE_HEIGHT_PIXELS = 4;
const SPACED_WORD_CHARACTER = /[\p{Script=Latin}\p{Script=Greek}\p{Script=Cyrillic}\p{Script=Arabic}\p{Script=Hebrew}\p{M}\d]/u;

class SpanEditor extends RegionEditor {
  coordinateNames = ["start", "end"];
  nouns = ["span", "spans"];
  placeholder = "Select or type a phrase";
  submitCaption = "Add";
  #selectedRange; // the last text selection, which a tap on a button may clear before its click event

  constructor(queue, desk) {
    super(queue, desk);
    document.addEventListener("selectionchange", () => (this.#selectedRange = this.#readSelection() ?? this.#selectedRange));
    // The pointer may be released outside the text.
    addEventListener("pointerup", ({ pointerType, altKey }) => pointerType === "mouse" && this.#addRange(this.#readSelection(), altKey));
  }

  openItem(item, decidedLabel) {
    super.openItem(item, decidedLabel);
    this.characters = [...(item.text ?? "")];
    this.#selectedRange = undefined;
  }

  formatExcerpt(item) {
    return item.text ?? super.formatExcerpt(item);
  }

  renderContent() {
    const isOther = ([name, text]) => name !== "text" && text !== this.item.text;
    const values = renderValues(this.item.values.filter(isOther));
    return [...(this.characters.length ? [] : renderMissingContent(this.item)), ...super.renderContent(), values];
  }

  describeRegion({ start, end }) {
    const characters = this.characters.slice(start, end);
    const half = MAX_SPAN_DESCRIPTION_LENGTH / 2;
    if (characters.length > MAX_SPAN_DESCRIPTION_LENGTH) characters.splice(half, characters.length - 2 * half, "…");
    return characters.join("").trim() || `${start}–${end}`;
  }

  // The text is cut at every boundary. Overlapping spans are underlined in separate lanes.
  renderRegions(regions, onSelect, isEditable) {
    if (!this.characters.length) return this.#renderOffsets(isEditable ? [] : regions, onSelect);
    const lanes = this.#assignLanes(regions);
    const boundaries = [...new Set([0, this.characters.length, ...regions.flatMap(({ start, end }) => [start, end])])].sort((a, b) => a - b);
    const nodes = boundaries.slice(1).flatMap((end, index) => {
      const start = boundaries[index];
      const covering = regions.filter((region) => region.start <= start && end <= region.end).sort((a, b) => a.end - a.start - (b.end - b.start));
      const tags = covering.filter((region) => region.end === end).map((region) => this.styleRegion(createElement("sup", { onclick: () => onSelect(region) }), region));
      const text = this.characters.slice(start, end).join("");
      return covering.length ? [this.#renderSegment(text, covering, lanes, onSelect), ...tags] : [isEditable ? text : this.#shortenGap(start, end)];
    });
    const size = isEditable && this.characters.length <= MAX_HEADLINE_LENGTH ? "headline" : "";
    const paragraph = createElement("p", { className: `marked ${isEditable ? "text" : ""} ${size}`, dir: "auto" }, ...nodes);
    paragraph.style.setProperty("--lanes-height", `${LANE_HEIGHT_PIXELS * Math.max(0, ...lanes.values())}px`);
    if (isEditable) this.paragraph = paragraph;
    return paragraph;
  }

  createTools() {
    return [this.createAction("", "Mark the selection", () => this.#addRange(this.#selectedRange), { className: "touch-only" })];
  }

  // Adds the first occurrence of `text` that is not yet a span.
  submitText(text) {
    const phrase = [...text.trim()];
    const starts = [...this.characters.keys()].filter((start) => phrase.length && phrase.every((character, offset) => this.characters[start + offset] === character));
    const start = starts.find((index) => !this.regions.some((region) => region.isKept && region.start === index && region.end === index + phrase.length));
    if (start === undefined) return starts.length ? "That phrase is marked everywhere." : "The text does not have that phrase.";
    this.addRegion({ start, end: start + phrase.length });
  }

  // `covering` lists the spans that contain `text`, the shortest first.
  #renderSegment(text, covering, lanes, onSelect) {
    const topRegion = covering.find((region) => region === this.selectedRegion) ?? covering.find((region) => region.isKept) ?? covering[0];
    const mark = this.styleRegion(createElement("mark", { onclick: () => getSelection().isCollapsed && onSelect(covering[0]) }, text), topRegion);
    const underlines = covering.map((region) => {
      const color = getRegionColor(region.label);
      const stops = region.isKept ? `${color} 0 6px` : `${color} 0 3px, transparent 0 6px`;
      return `repeating-linear-gradient(90deg, ${stops}) 0 calc(100% - var(--lanes-height) + ${lanes.get(region) * LANE_HEIGHT_PIXELS}px) / 100% 2px no-repeat`;
    });
    mark.style.background = `${underlines.join()}, var(--region-tint)`;
    return mark;
  }

  #renderOffsets(regions, onSelect) {
    const marks = regions.flatMap((region) => [this.#renderSegment(this.describeRegion(region), [region], new Map([[region, 0]]), onSelect), this.styleRegion(createElement("sup", {}), region), " "]);
    return createElement("p", { className: "marked" }, ...marks);
  }

  // Maps each of `regions` to the lowest lane that no shorter, overlapping region has.
  #assignLanes(regions) {
    const lanes = new Map();
    for (const region of regions.toSorted((a, b) => a.end - a.start - (b.end - b.start))) {
      const used = new Set([...lanes].filter(([other]) => other.start < region.end && region.start < other.end).map(([, lane]) => lane));
      lanes.set(region, [...Array(used.size + 1).keys()].find((lane) => !used.has(lane)));
    }
    return lanes;
  }

  // Returns the unmarked text from `start` to `end`, without the part that is far from any span.
  #shortenGap(start, end) {
    const slice = (from, to) => this.characters.slice(from, to).join("");
    if (end - start <= 3 * SPAN_CONTEXT_LENGTH) return slice(start, end);
    const head = start > 0 ? slice(start, start + SPAN_CONTEXT_LENGTH).replace(/\s\S{0,15}$/, "") : "";
    const tail = end < this.characters.length ? slice(end - SPAN_CONTEXT_LENGTH, end).replace(/^\S{0,15}\s/, "") : "";
    return `${head} … ${tail}`;
  }

  // Returns the `start` and `end` of the selection within the text, or undefined if it starts and ends elsewhere.
  #readSelection() {
    const selection = getSelection();
    if (selection.isCollapsed || !this.paragraph?.contains(selection.anchorNode)) return undefined;
    const countCharactersBefore = (node, offset) => {
      const range = new Range();
      range.selectNodeContents(this.paragraph);
      const position = range.comparePoint(node, offset);
      if (position === 0) range.setEnd(node, offset);
      return position < 0 ? 0 : [...range.toString()].length;
    };
    const { startContainer, startOffset, endContainer, endOffset } = selection.getRangeAt(0);
    return { start: countCharactersBefore(startContainer, startOffset), end: countCharactersBefore(endContainer, endOffset) };
  }

  // Trims the whitespace of `range`, and extends it to whole words unless `isExact`.
  // It replaces the selected span if they overlap, unless that span was just added.
  #addRange(range, isExact = false) {
    if (!range) return;
    let { start, end } = range;
    const { characters } = this;
    const isInsideWord = (index) => !isExact && [index - 1, index].every((other) => SPACED_WORD_CHARACTER.test(characters[other] ?? ""));
    while (start < end && /\s/.test(characters[start])) start++;
    while (start < end && /\s/.test(characters[end - 1])) end--;
    if (start === end) return;
    while (isInsideWord(start)) start--;
    while (isInsideWord(end)) end++;
    getSelection().removeAllRanges();
    this.#selectedRange = undefined;
    const { selectedRegion: selected } = this;
    const isResized = selected && selected !== this.addedRegion && selected.start < end && start < selected.end;
    if (isResized) selected.isKept = false;
    this.addRegion({ start, end, label: isResized ? selected.label : undefined });
  }
}

EDITORS.set("span", SpanEditor);
