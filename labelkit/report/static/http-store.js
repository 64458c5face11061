// The store of `labelkit review`: the server's decisions, overlaid with those that it has not yet confirmed.
// One loop sends the decisions in order and otherwise polls, so a response never overtakes a later one.
// The routes are in labelkit/server/app.py.
const POLL_INTERVAL_MILLISECONDS = 500;
const OFFLINE_MESSAGE = "The server does not respond, so the review is paused. If it has stopped, run labelkit review again and open the new URL.";
const REFUSED_STATUS_CODES = [413, 422];

const describeEditor = ({ answerFormat, classes, editorOptions }) => JSON.stringify([answerFormat, classes, editorOptions]);

class HttpStore extends Store {
  isLive = true;
  #savedDecisions = new Map();
  #pendingChanges = []; // of { cell, decision }, oldest first
  #versions = { fitCount: 0, revision: -1 };
  #serverStatus = { problems: [] };
  #refusals = new Map(); // the messages for refused decisions, by cell
  #failure = null; // the message of the last request if it failed; "" if there was no response
  #wakeLoop = () => {};

  async start() {
    await this.#synchronize();
    this.#runLoop();
  }

  // A restarted server has another URL, so decisions that are queued in this page would never reach it.
  getRefusalReason() {
    return this.#failure === null ? undefined : "the server cannot save it.";
  }

  saveDecision(cell, decision) {
    this.#refusals.delete(cell);
    this.#pendingChanges.push({ cell, decision });
    this.#publish();
    this.#wakeLoop();
  }

  async loadEntries(cells) {
    return this.#request("api/entries", { items: cells }).catch(() => []);
  }

  async searchDecisions(query) {
    return this.#request(`api/decisions?${new URLSearchParams({ query })}`).catch(() => []);
  }

  retryFailed() {
    this.#wakeLoop();
  }

  async #runLoop() {
    for (;;) {
      if (this.#failure !== null || !this.#pendingChanges.length) {
        await new Promise((resolve) => setTimeout((this.#wakeLoop = resolve), POLL_INTERVAL_MILLISECONDS));
      }
      await this.#synchronize();
    }
  }

  async #synchronize() {
    const previousFailure = this.#failure;
    let isChanged = false;
    try {
      isChanged = await (this.#pendingChanges.length ? this.#sendOldestChange() : this.#fetchState());
      this.#failure = null;
    } catch (error) {
      this.#failure = error.status ? error.message : "";
    }
    if (isChanged || this.#failure !== previousFailure) this.#publish();
  }

  async #sendOldestChange() {
    const { cell, decision } = this.#pendingChanges[0];
    try {
      const { label, draw, revision } = await this.#request("api/decisions", { item: cell, label: decision?.label ?? null, isDraw: Boolean(decision?.draw) });
      this.#savedDecisions.delete(cell);
      if (label !== null) this.#savedDecisions.set(cell, { label, draw, state: "saved" });
      // A larger step means that another tab has decided too, which the next poll fetches.
      if (revision === this.#versions.revision + 1) this.#versions.revision = revision;
      this.#serverStatus = { ...this.#serverStatus, isRefitting: true };
    } catch (error) {
      if (!REFUSED_STATUS_CODES.includes(error.status)) throw error;
      this.#refusals.set(cell, error.message);
    }
    this.#pendingChanges.shift();
    return true;
  }

  // Resolves to whether anything has changed.
  async #fetchState() {
    const { fitCount, revision, status, queue, decisions } = await this.#request(`api/state?${new URLSearchParams(this.#versions)}`);
    if (queue && describeEditor(queue) !== describeEditor(this.queue)) {
      location.reload(); // the page's editor would misread the new entries' class indices
      return false;
    }
    const isChanged = Boolean(decisions) || JSON.stringify(status) !== JSON.stringify(this.#serverStatus);
    this.#versions = { fitCount, revision };
    this.#serverStatus = status;
    if (queue) this.queue = queue;
    if (decisions) this.#savedDecisions = new Map(decisions.map(([cell, label, draw]) => [cell, { label, draw, state: "saved" }]));
    return isChanged;
  }

  #publish() {
    this.decisions = new Map(this.#savedDecisions);
    for (const { cell, decision } of this.#pendingChanges) {
      this.decisions.delete(cell);
      if (decision) this.decisions.set(cell, { ...decision, state: this.#failure === null ? "saving" : "failed" });
    }
    const problems = [this.#failure === "" ? OFFLINE_MESSAGE : this.#failure, ...this.#refusals.values(), ...this.#serverStatus.problems].filter(Boolean);
    this.status = { ...this.#serverStatus, isOffline: this.#failure === "", problems };
    this.notify();
  }

  // Resolves to the JSON response. An error response rejects with the server's message and its `status`.
  async #request(path, body) {
    const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
    const response = await fetch(path, options);
    if (response.ok) return response.json();
    throw Object.assign(new Error(await response.text()), { status: response.status });
  }
}

async function openStore(queue) {
  const store = new HttpStore(queue);
  await store.start();
  return store;
}
