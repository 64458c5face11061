// Renders the page of the active list that holds the selected item. Pages keep the list from needing a scroll bar.
const PAGE_ROW_COUNT = 8;
const MAX_EXCERPT_LENGTH = 160;
const STATE_TAGS = {
  new: ["not downloaded", "flagged"],
  downloaded: ["downloaded", "decided"],
  saving: ["saving"],
  failed: ["not saved", "failed"],
};

const getPageStart = (index) => Math.max(index - (index % PAGE_ROW_COUNT), 0);

function renderRowStatus(item, list) {
  const decision = list.isDecided(item) ? list.getDecision(item) : undefined;
  if (!decision) {
    if (item.draw) return [createTag("random check")];
    const probabilityText = item.errorProbability !== null && `P(error) ${formatProbability(item.errorProbability)}`;
    const label = item.label !== undefined && createName(list.editor.formatLabel(item.label, item));
    return [label, createElement("span", { className: `number ${item.flagged ? "differs" : ""}` }, probabilityText)];
  }
  const change = list.isChanged(item) ? `${list.editor.formatLabel(item.label, item)} → ` : "";
  const tag = STATE_TAGS[decision.state];
  const mark = isUnsaved(decision) ? "" : "✓ ";
  return [createName(`${mark}${change}${list.editor.formatDecision(decision, item)}`, "decision"), tag && createTag(...tag)];
}

function renderRow(item, list) {
  const thumbnails = item.images.slice(0, 2).map(({ url }) => createElement("img", { src: url, alt: "" }));
  const excerpt = list.editor.formatExcerpt(item) || (thumbnails.length ? "" : formatTitle(item));
  const text = createElement(
    "div",
    {},
    excerpt && createElement("p", { className: "excerpt", dir: "auto" }, excerpt.slice(0, MAX_EXCERPT_LENGTH)),
    createElement("div", { className: "row-status" }, ...renderRowStatus(item, list)),
  );
  return [...thumbnails, text];
}

function renderList({ activeList, visibleItems, selectedIndex, pageItems }, selectItem) {
  const start = getPageStart(selectedIndex);
  const rows = pageItems.map((item, offset) => {
    const properties = { id: `item-${start + offset}`, role: "option", ariaSelected: String(start + offset === selectedIndex), onclick: () => selectItem(item) };
    const row = createElement("li", properties, ...renderRow(item, activeList));
    row.dataset.cell = item.cell;
    return row;
  });
  getById("items").replaceChildren(...rows);
  getById("items").setAttribute("aria-activedescendant", rows[selectedIndex - start]?.id ?? "");
  getById("pager").hidden = visibleItems.length <= PAGE_ROW_COUNT;
  getById("page-range").textContent = `${formatCount(start + 1)}–${formatCount(start + rows.length)} of ${formatCount(visibleItems.length)}`;
  getById("previous-page").disabled = start === 0;
  getById("next-page").disabled = start + rows.length >= visibleItems.length;
}
