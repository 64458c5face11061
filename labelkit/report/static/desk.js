// The desk's state (active list, selected item, undo stack), and the operations that change it.
const MAX_STICKY_BUTTONS = 4;

class Desk {
  #undoStack = [];
  #entries = new Map(); // by cell: entries with evidence, and those of draws where there is no other
  #items = new Map(); // by draw and cell: the results of `getItem`
  #requestedCells = new Set();
  #queue;
  #renderedItem;
  #renderedLabelCell;

  // `findingLists` are those of the findings on the page, which a refit does not update.
  constructor(store, findingLists = {}) {
    this.store = store;
    this.findingLists = findingLists;
    this.editor = new (EDITORS.get(store.queue.answerFormat) ?? ClassEditor)(store.queue, this);
    this.#loadQueue();
    store.addEventListener("change", () => this.refresh());
  }

  get selectedIndex() {
    return this.visibleItems.indexOf(this.selectedItem);
  }

  get pageItems() {
    const start = getPageStart(this.selectedIndex);
    return this.visibleItems.slice(start, start + PAGE_ROW_COUNT);
  }

  // Returns the item for `cell`, blind if it has a `draw`. Until its entry is loaded, it has only an id.
  getItem(cell, draw = null) {
    const key = `${draw}:${cell}`;
    if (!this.#items.has(key)) {
      const entry = this.#entries.get(cell) ?? { id: cell, cell, isPlaceholder: true };
      const isIncomplete = Boolean(entry.isPlaceholder || (entry.draw && !draw)); // the store may have more
      this.#items.set(key, createItem({ ...(draw ? this.editor.removeEvidence(entry) : entry), draw, isIncomplete }));
    }
    return this.#items.get(key);
  }

  // Opens the list of the tab `id`, or of the finding list `name`, at its first undecided item.
  openList(id, name) {
    const finding = Object.hasOwn(this.findingLists, name ?? "") && this.findingLists[name];
    const defaultList = this.store.isLive || this.queueList.items.length ? this.queueList : this.spotCheckList;
    if (finding) this.findingList = new FindingList(this, name, finding);
    const lists = [this.queueList, this.spotCheckList, this.findingList].filter((list) => list?.items.length);
    const isEmpty = !this.store.isLive && !defaultList.items.length;
    this.#activateList(lists.find((list) => list.id === id) ?? (id === "decisions" || isEmpty ? new DecisionList(this) : defaultList));
    this.selectItem(this.#findUndecided());
  }

  // Selects the item with the cell of `item`, or the first visible item if there is none.
  selectItem(item) {
    this.visibleItems = this.#getVisibleItems();
    this.selectedItem = this.visibleItems.find((other) => other.cell === item?.cell) ?? this.visibleItems[0];
    this.#render();
    this.#loadMissingEntries();
  }

  moveSelection(offset) {
    this.selectItem(this.visibleItems[this.selectedIndex + offset] ?? this.selectedItem);
  }

  movePage(offset) {
    this.moveSelection(getPageStart(this.selectedIndex) + offset * PAGE_ROW_COUNT - this.selectedIndex);
  }

  async applySearch() {
    const [list, query] = [this.activeList, this.#query];
    if (list instanceof DecisionList) list.contentMatches = new Set();
    this.selectItem();
    if (!(list instanceof DecisionList && query)) return;
    const cells = await this.store.searchDecisions(query);
    if (query !== this.#query) return;
    list.contentMatches = new Set(cells);
    this.refresh();
  }

  // Redraws after a change in the store, and keeps the selected item.
  refresh() {
    if (this.store.queue !== this.#queue) this.#loadQueue();
    this.selectItem(this.selectedItem);
  }

  // Records `label` for the selected item, and advances to the next.
  decide(label) {
    if (label !== undefined) this.#recordDecision(this.editor.formatCell(label), this.editor.formatLabel(label, this.selectedItem));
  }

  skipItem() {
    if (this.selectedItem?.draw) this.#recordDecision("", "skipped");
    else this.moveSelection(1);
  }

  clearDecision() {
    this.#recordDecision(null, "cleared");
  }

  undo() {
    if (!this.#undoStack.length || !this.#validateStorable(this.#undoStack.at(-1).item)) return;
    const { list, item, decision } = this.#undoStack.pop();
    this.store.saveDecision(item.cell, decision ? { label: decision.label, draw: decision.draw } : null);
    if (list instanceof LiveQueueList && list !== this.queueList) this.queueList = new LiveQueueList(this, item);
    const target = list instanceof LiveQueueList ? this.queueList : list;
    if (target !== this.activeList) this.#activateList(target);
    this.selectItem(item);
    this.#showConfirmation(`Undone: ${formatTitle(item)}`);
  }

  // Gives the keyboard to the desk, and scrolls to it if the item is cut off by the viewport or by the answers.
  focusItem() {
    getById("desk").focus({ preventScroll: true });
    const { top, bottom } = getById("item-view").getBoundingClientRect();
    if (top < 0 || bottom + getById("answers").offsetHeight > innerHeight) getById("desk").scrollIntoView();
  }

  // Redraws the editor's controls, and keeps the focus on the control at the same index.
  renderControls() {
    const choices = getById("choices");
    const listControls = () => [...choices.querySelectorAll("button, select")];
    const focusedIndex = listControls().indexOf(document.activeElement);
    choices.replaceChildren(...(this.selectedItem ? this.editor.createControls() : []));
    listControls()[focusedIndex]?.focus();
    const caption = this.selectedItem && this.editor.getAcceptCaption();
    getById("accept").hidden = !caption;
    getById("accept").disabled = Boolean(caption) && !this.editor.canAccept();
    getById("accept-caption").textContent = caption ?? "";
    getById("answers").classList.toggle("compact", this.editor.hasStickyControls && choices.children.length <= MAX_STICKY_BUTTONS);
  }

  get #query() {
    return getById("search").value.trim().toLowerCase();
  }

  #getVisibleItems() {
    return this.activeList.getVisibleItems({ query: this.#query, filter: getById("filter").value, sort: getById("sort").value });
  }

  // Returns the first undecided item after `cell` in the active list, or else from its start.
  #findUndecided(cell) {
    const items = this.#getVisibleItems();
    const index = items.findIndex((item) => item.cell === cell);
    return [...items.slice(index + 1), ...items.slice(0, Math.max(index, 0))].find((item) => !this.activeList.isDecided(item));
  }

  #loadQueue() {
    const { items, spotCheck, otherItems = [] } = (this.#queue = this.store.queue);
    this.#addEntries([...otherItems, ...items, ...spotCheck]);
    const isActive = this.activeList !== undefined && this.activeList === this.queueList;
    const openItem = isActive && this.selectedItem && !this.activeList.isDecided(this.selectedItem) ? this.selectedItem : undefined;
    this.queueList = this.store.isLive ? new LiveQueueList(this, openItem) : new QueueList(this);
    this.spotCheckList = new SpotCheckList(this);
    if (isActive) this.activeList = this.queueList;
  }

  #addEntries(entries) {
    for (const entry of entries) if (!entry.draw || !this.#entries.has(entry.cell)) this.#entries.set(entry.cell, entry);
    const cells = new Set(entries.map((entry) => entry.cell));
    for (const [key, item] of this.#items) if (item.isIncomplete && cells.has(item.cell)) this.#items.delete(key);
  }

  async #loadMissingEntries() {
    const cells = this.pageItems.filter((item) => item.isIncomplete && !this.#requestedCells.has(item.cell)).map((item) => item.cell);
    if (!cells.length) return;
    for (const cell of cells) this.#requestedCells.add(cell);
    const entries = await this.store.loadEntries(cells).catch(() => []);
    if (!entries.length) return cells.forEach((cell) => this.#requestedCells.delete(cell));
    this.#addEntries(entries);
    this.refresh();
  }

  #activateList(list) {
    this.activeList = list;
    getById("search").value = "";
    getById("filter").value = "all";
    getById("sort").value = "rank";
    const probabilities = list.isSortable ? list.items.map((item) => item.errorProbability) : [];
    const isByErrorProbability = probabilities.every((probability, index) => !index || probability <= probabilities[index - 1]);
    getById("sort-rank").textContent = isByErrorProbability ? "By error probability" : "By priority";
    getById("sort-error-probability").hidden = isByErrorProbability;
    this.#showConfirmation("");
    this.onListOpened?.(list);
  }

  // `labelCell` is "" for a skip, and null to clear. An item that is in the random sample stays in it.
  #recordDecision(labelCell, outcomeText) {
    const { activeList: list, selectedItem: item } = this;
    if (!item || !this.#validateStorable(item)) return;
    const decision = list.getDecision(item);
    const following = this.visibleItems[this.selectedIndex + 1];
    this.#undoStack.push({ list, item, decision });
    this.store.saveDecision(item.cell, labelCell === null ? null : { label: labelCell, draw: decision?.draw ?? item.draw ?? null });
    const advances = labelCell !== null && list.advancesAfterDecision;
    // A filter may hide the decided item, and then its index is unknown.
    const isHidden = !this.#getVisibleItems().some((other) => other.cell === item.cell);
    const nextItem = advances ? (isHidden && following) || this.#findUndecided(item.cell) : item;
    this.selectItem(nextItem ?? item);
    const text = `${formatTitle(item)}: ${outcomeText}`; // a live store has not saved it yet
    this.#showConfirmation(this.store.isLive ? text : `✓ ${text}${nextItem ? "" : ". That was the last one."}`);
    this.focusItem();
  }

  // Returns whether the store accepts a decision on `item`, and otherwise displays its reason.
  #validateStorable(item) {
    const reason = this.store.getRefusalReason(item.cell);
    if (reason) this.#showConfirmation("");
    getById("refusal").textContent = reason ? `Not recorded: ${reason}` : "";
    return !reason;
  }

  #showConfirmation(text) {
    getById("confirmation").textContent = getById("confirmation").title = text;
  }

  #render() {
    this.#renderTabs();
    this.#renderItem();
    renderList(this, (item) => (this.selectItem(item), this.focusItem()));
    renderStatus(this.store);
    const { activeList: list, selectedItem: item } = this;
    const { value, max, text } = list.getProgress();
    getById("progress").textContent = text;
    Object.assign(getById("progress-bar"), { hidden: max === undefined, max: max || 1, value: value ?? 0 });
    getById("undo").disabled = !this.#undoStack.length;
    getById("clear").hidden = !item || !list.isDecided(item) || Boolean(list.getDecision(item).draw);
    getById("answers").hidden = !item && !this.#undoStack.length;
    getById("label-input").disabled = getById("submit").disabled = getById("skip").disabled = !item;
  }

  #renderTabs() {
    const list = this.activeList;
    for (const tab of getById("tabs").children) tab.ariaPressed = String(tab.id === list.id);
    for (const node of document.querySelectorAll("[data-list]")) node.hidden = node.dataset.list !== list.id;
    getById("search").hidden = !list.isSearchable;
    getById("filter").hidden = getById("sort").hidden = !list.isSortable;
    getById("decision-count").textContent = formatCount(this.store.decisions.size);
    getById("finding-items").hidden = !this.findingList;
    if (!this.findingList) return;
    const { name, cells, totalCount } = this.findingList;
    getById("finding-name").textContent = name;
    getById("finding-count").textContent = formatCount(totalCount);
    getById("finding-description").textContent =
      cells.length < totalCount ? `The first ${cells.length} of the finding's ${formatCount(totalCount)} items.` : "The items of the finding.";
  }

  // A change of the status alone must not reset what the reviewer has typed or drawn.
  #renderItem() {
    const { selectedItem: item, editor } = this;
    const decision = item && this.activeList.getDecision(item);
    const labelCell = decision?.label || undefined;
    if (item && item === this.#renderedItem && labelCell === this.#renderedLabelCell) return;
    [this.#renderedItem, this.#renderedLabelCell] = [item, labelCell];
    if (item) editor.openItem(item, labelCell && editor.parseCell(labelCell));
    const emptyText = this.#query || getById("filter").value !== "all" ? "No item matches." : "There is nothing here yet.";
    getById("item-heading").replaceChildren(...(item ? renderHeading(item, editor, decision) : []));
    getById("item-view").replaceChildren(...(item ? editor.renderContent() : [createElement("p", { className: "muted" }, emptyText)]).filter(Boolean));
    getById("evidence").replaceChildren(...(item ? editor.renderEvidence() : []).filter(Boolean));
    getById("label-input").value = getById("field-error").textContent = getById("refusal").textContent = "";
    this.renderControls();
  }
}
