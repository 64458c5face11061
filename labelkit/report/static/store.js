// The interface between the desk and the storage of decisions. local-store.js implements it for report.html, and
// http-store.js for `labelkit review`. Each defines `async function openStore(queue)`.
//
// A decision is a row of decisions.csv: `label` is the text of its cell, or "" for a skipped draw, and `draw` is the
// item's number in the random sample, or null. Its `state` is one of:
//   "applied"                      a gold label of the run that wrote the page
//   "new", "downloaded"            in report.html
//   "saving", "saved", "failed"    with a server
const isUnsaved = (decision) => ["saving", "failed"].includes(decision.state);

class Store extends EventTarget {
  isLive = false;
  decisions = new Map(); // by the `cell` of an entry, oldest first
  status = { problems: [] }; // status-view.js shows the other keys

  // `queue` is the result of `build_queue` in report/review.py. A live store replaces it after each refit.
  constructor(queue) {
    super();
    this.queue = queue;
  }

  // Returns why a decision on `cell` would be lost, or undefined if it can be stored.
  getRefusalReason(cell) {
    return undefined;
  }

  // Stores `decision`, which is `{ label, draw }`, or deletes the item's decision if it is null.
  saveDecision(cell, decision) {
    throw new Error("A store must implement saveDecision(cell, decision).");
  }

  // Resolves to the entries of those `cells` for which the store has one.
  async loadEntries(cells) {
    return [];
  }

  // Resolves to the cells of decided items whose content matches `query`, besides those of the loaded entries.
  async searchDecisions(query) {
    return [];
  }

  retryFailed() {}

  // Call after any change to `queue`, `decisions` or `status`.
  notify() {
    this.dispatchEvent(new Event("change"));
  }
}
