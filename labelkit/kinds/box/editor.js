// A region is a box in the pixels of the original image, whose width and height are the entry's `size`.
// Without an image, the boxes are drawn on a blank canvas.
const MIN_DRAG_PIXELS = 5;
const COORDINATE_DIGITS = 4; // of the canvas's longer side; a drawn coordinate is rounded to the last of them
const DEFAULT_CANVAS_SIZE = [640, 480];
const CANVAS_MARGIN = 1.05; // around the boxes, where the image's size is unknown

class BoxEditor extends RegionEditor {
  coordinateNames = ["x", "y", "width", "height"];
  nouns = ["box", "boxes"];
  hasTextField = false;
  #isTouchDrawing = false; // otherwise a swipe on the image scrolls the page

  openItem(item, decidedLabel) {
    super.openItem(item, decidedLabel);
    const boxes = [...this.regions, ...(item.layers ?? []).flatMap((layer) => layer.regions)];
    const getExtent = (getEdge) => CANVAS_MARGIN * Math.max(...boxes.map(getEdge));
    const [width, height] = [getExtent((box) => box.x + box.width), getExtent((box) => box.y + box.height)];
    const extent = [Math.max(width, height), Math.max(height, width / 2)]; // an aspect ratio from 1 to 2
    this.size = [item.size, item.images[0]?.size, extent].find((size) => size?.every((side) => side > 0)) ?? DEFAULT_CANVAS_SIZE;
  }

  formatExcerpt(item) {
    return item.images.length ? "" : formatTitle(item);
  }

  renderContent() {
    const hint = "The image was not found, so the boxes are on a blank canvas. Pass its directory with --images.";
    return [...super.renderContent(), !this.item.images.length && createElement("p", { className: "aside" }, hint)];
  }

  describeRegion(region) {
    return `Box ${this.regions.indexOf(region) + 1}`;
  }

  renderRegions(regions, onSelect, isEditable) {
    const [image] = this.item.images;
    const canvas = createElement("div", { className: "canvas" }, image && createElement("img", { src: image.url, alt: "The item", draggable: false }));
    const [width, height] = image?.size ?? this.size; // `size` is [1, 1] where the coordinates are proportions
    canvas.style.setProperty("--aspect-ratio", width / height);
    canvas.classList.toggle("drawing", isEditable && this.#isTouchDrawing);
    // Smaller boxes come later, so that they are on top and can be selected.
    for (const region of regions.toSorted((a, b) => Math.abs(b.width * b.height) - Math.abs(a.width * a.height))) {
      const node = this.styleRegion(createElement("div", { className: "box", region }), region);
      if (isEditable) node.dataset.label = `${regions.indexOf(region) + 1} ${node.dataset.label}`.trim();
      else node.onclick = () => onSelect(region);
      if (isEditable && region === this.selectedRegion) node.append(...[0, 1, 2, 3].map((corner) => createElement("i", { corner })));
      canvas.append(this.#positionBox(node, region));
    }
    if (isEditable) canvas.onpointerdown = (event) => event.button === 0 && this.#startDrag(canvas, event, onSelect);
    return canvas;
  }

  createTools() {
    const toggleDrawing = () => ((this.#isTouchDrawing = !this.#isTouchDrawing), this.redraw());
    return [this.createAction("", "Draw", toggleDrawing, { className: "touch-only", ariaPressed: String(this.#isTouchDrawing) })];
  }

  getKeyHints() {
    return [["Drag", "draw a box, or move a corner"], ...super.getKeyHints()];
  }

  // A drag draws a new box, or from a corner of the selected box resizes it. A click selects the box under it.
  #startDrag(canvas, downEvent, onSelect) {
    const { corner, region: clickedRegion } = downEvent.target;
    const resized = corner === undefined ? undefined : this.selectedRegion;
    const anchor = resized
      ? [resized.x + (corner % 2 ? 0 : resized.width), resized.y + (corner > 1 ? 0 : resized.height)]
      : this.#toImagePoint(canvas, downEvent);
    const preview = this.styleRegion(createElement("div", { className: "box" }), { label: resized?.label ?? this.activeLabel, isKept: true });
    let box;
    canvas.setPointerCapture(downEvent.pointerId);
    canvas.onpointermove = (event) => {
      if (!box && Math.hypot(event.clientX - downEvent.clientX, event.clientY - downEvent.clientY) < MIN_DRAG_PIXELS) return;
      box = this.#spanPoints(anchor, this.#toImagePoint(canvas, event));
      canvas.append(this.#positionBox(preview, box));
    };
    canvas.onpointercancel = () => this.redraw();
    canvas.onpointerup = () => {
      if (!box) onSelect(resized ?? clickedRegion);
      else if (!box.width || !box.height) this.redraw();
      else if (resized) this.selectRegion(Object.assign(resized, box, { isKept: true, certainty: undefined }));
      else this.addRegion(box);
    };
  }

  #toImagePoint(canvas, { clientX, clientY }) {
    const { left, top, width, height } = canvas.getBoundingClientRect();
    return [(clientX - left) / width, (clientY - top) / height].map((fraction, axis) => Math.min(Math.max(fraction, 0), 1) * this.size[axis]);
  }

  #spanPoints([x1, y1], [x2, y2]) {
    const decimals = Math.max(COORDINATE_DIGITS - Math.ceil(Math.log10(Math.max(...this.size))), 0);
    const [x, y, width, height] = [Math.min(x1, x2), Math.min(y1, y2), Math.abs(x2 - x1), Math.abs(y2 - y1)].map((value) => Number(value.toFixed(decimals)));
    return { x, y, width, height };
  }

  // An impossible box, with a negative side, is drawn between its two edges.
  #positionBox(node, { x, y, width, height }) {
    const toPercent = (value, axis) => `${(100 * value) / this.size[axis]}%`;
    const [left, top] = [Math.min(x, x + width), Math.min(y, y + height)].map(toPercent);
    node.classList.toggle("near-top", parseFloat(top) < 6); // its caption has no room above it
    Object.assign(node.style, { left, top, width: toPercent(Math.abs(width), 0), height: toPercent(Math.abs(height), 1) });
    return node;
  }
}

EDITORS.set("box", BoxEditor);
