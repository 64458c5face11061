// The lists of the desk. Each selects and orders items, and describes its progress.
const ITEM_DEFAULTS = { texts: [], values: [], images: [], votes: [], neighbors: [], probabilities: {}, errorProbability: null };
const CHECK_GOAL_STEP = 100;
const collator = new Intl.Collator(undefined, { numeric: true });

// An item with a `draw` is blind: its entry has no label, votes or suggestion.
const createItem = (entry) => ({ ...ITEM_DEFAULTS, ...entry });

class ItemList {
  isSearchable = true;
  isSortable = true;
  advancesAfterDecision = true;

  constructor(id, { store, editor }) {
    Object.assign(this, { id, store, editor });
  }

  // Returns the items that match `query` and `filter`, in the `sort` order.
  getVisibleItems({ query, filter, sort }) {
    const filters = {
      all: () => true,
      undecided: (item) => !this.isDecided(item),
      flagged: (item) => item.flagged,
      changed: (item) => this.isChanged(item),
    };
    const formatLabel = (item) => (item.label === undefined ? "" : this.editor.formatLabel(item.label));
    const comparators = {
      rank: () => 0,
      errorProbability: (a, b) => b.errorProbability - a.errorProbability,
      label: (a, b) => collator.compare(formatLabel(a), formatLabel(b)),
      id: (a, b) => collator.compare(a.id, b.id),
    };
    return this.items.filter((item) => filters[filter](item) && (!query || this.isMatch(item, query))).sort(comparators[sort]);
  }

  getDecision(item) {
    return this.store.decisions.get(item.cell);
  }

  // A skip decides a draw, but not the same item in another list.
  isDecided(item) {
    const decision = this.getDecision(item);
    return decision !== undefined && (decision.label !== "" || Boolean(item.draw));
  }

  isChanged(item) {
    const label = this.getDecision(item)?.label;
    return Boolean(label) && item.label !== undefined && !this.editor.isSameLabel(this.editor.parseCell(label), item.label);
  }

  isMatch(item, query) {
    item.searchText ??= this.#buildSearchText(item);
    return `${item.searchText}\n${this.editor.formatDecision(this.getDecision(item))}`.toLowerCase().includes(query);
  }

  // Returns the `value` and `max` of the progress bar, and its `text`.
  getProgress() {
    const decidedCount = this.items.filter((item) => this.isDecided(item)).length;
    const changedCount = this.items.filter((item) => this.isChanged(item)).length;
    return { value: decidedCount, max: this.items.length, text: `${decidedCount} of ${this.items.length} decided, ${changedCount} changed` };
  }

  #buildSearchText(item) {
    const labels = [item.label, item.suggested, ...item.votes.map((vote) => vote.label)].filter((label) => label !== undefined);
    const votes = item.votes.flatMap((vote) => [vote.text, ...vote.annotators]);
    const fields = [...item.texts, ...item.values].map(([, text]) => text);
    return [item.id, item.text, ...labels.map((label) => this.editor.formatLabel(label)), ...votes, ...fields].join("\n");
  }
}

class QueueList extends ItemList {
  constructor(desk) {
    super("review-queue", desk);
    this.items = this.store.queue.items.map(createItem);
  }
}

class FindingList extends ItemList {
  // `name` is a key of `queue.lists`.
  constructor(desk, name, { cells, totalCount }) {
    super("finding-items", desk);
    Object.assign(this, { desk, name, cells, totalCount });
  }

  get items() {
    return this.cells.map((cell) => this.desk.getItem(cell));
  }
}

// A list with random draws. It hides those after the first undecided one, so that wherever the reviewer stops, the
// checked items are a prefix of the random order.
class SampleList extends ItemList {
  isSearchable = false;
  isSortable = false;

  constructor(id, desk, entries) {
    super(id, desk);
    this.items = entries.map(createItem);
  }

  getVisibleItems() {
    // An item that was first decided in another list is in the selected sample.
    const eligible = this.items.filter((item) => !item.draw || this.getDecision(item)?.draw !== null);
    const nextDraw = eligible.find((item) => item.draw && !this.isDecided(item));
    return eligible.filter((item) => !item.draw || item === nextDraw || this.isDecided(item));
  }
}

const getCheckGoal = (count) => CHECK_GOAL_STEP * Math.max(Math.ceil(count / CHECK_GOAL_STEP), 1);

class SpotCheckList extends SampleList {
  constructor(desk) {
    super("spot-check", desk, desk.store.queue.spotCheck);
  }

  // Counts as data/gold.py does, which ignores the skips after the last label.
  getProgress() {
    const sample = [...this.store.decisions.values()].filter((decision) => decision.draw).sort((a, b) => a.draw - b.draw);
    const counted = sample.slice(0, sample.findLastIndex((decision) => decision.label) + 1);
    const labelCount = counted.filter((decision) => decision.label).length;
    const checkCount = labelCount + (this.store.queue.previousGold ? 0 : this.store.queue.previousCheckCount);
    const suffix = sample.length > counted.length ? ". A skip counts once a later item is checked" : "";
    return { value: checkCount, max: getCheckGoal(checkCount), text: `${formatCount(checkCount)} checked, ${counted.length - labelCount} skipped${suffix}` };
  }
}

// The server's `next_to_check`, in which random draws alternate with selected items.
class LiveQueueList extends SampleList {
  // `openItem` stays in the list, at the top, so that a refit does not replace what the reviewer is reading.
  constructor(desk, openItem) {
    super("review-queue", desk, desk.store.queue.items.filter((entry) => entry.cell !== openItem?.cell));
    if (openItem) this.items.unshift(openItem);
  }

  getProgress() {
    const checkCount = [...this.store.decisions.values()].filter((decision) => decision.label).length;
    const goal = getCheckGoal(checkCount + 1);
    return { value: checkCount, max: goal, text: `${formatCount(checkCount)} checked, toward ${formatCount(goal)}` };
  }
}

// Every decision, including the gold labels of earlier rounds, the newest first.
class DecisionList extends ItemList {
  isSortable = false;
  advancesAfterDecision = false;
  contentMatches = new Set(); // the result of `store.searchDecisions` for the current query
  #cells = new Set(); // oldest first. A changed or cleared decision keeps its index while this list is open.

  constructor(desk) {
    super("decisions", desk);
    this.desk = desk;
  }

  get items() {
    for (const cell of this.store.decisions.keys()) this.#cells.add(cell);
    return [...this.#cells].reverse().map((cell) => this.desk.getItem(cell, this.store.decisions.get(cell)?.draw));
  }

  getVisibleItems({ query }) {
    return this.items.filter((item) => !query || this.contentMatches.has(item.cell) || this.isMatch(item, query));
  }

  getProgress() {
    const states = [...this.store.decisions.values()].map((decision) => decision.state);
    const appliedCount = states.filter((state) => state === "applied").length;
    return { text: formatNoun(states.length, "decision") + (appliedCount && !this.store.isLive ? `, of which this report used ${formatCount(appliedCount)}` : "") };
  }
}
