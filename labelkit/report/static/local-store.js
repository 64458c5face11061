// The store of report.html: the run's gold labels, overlaid with records in localStorage.
// The storage key identifies the data and not the report, so that a rerun keeps the records.
//
// A record has `label` (null if the decision was cleared), `draw`, `exportedLabel` (the item's label in the last
// download), and `goldLabel` (its gold label when the record was written).
const STORAGE_ERROR = "This browser cannot store decisions. Download them before you close the page.";

class LocalStore extends Store {
  #records = new Map();
  #isPersistent = true;

  constructor(queue, { dataId, fileName }) {
    super(queue);
    this.fileName = fileName;
    this.storageKey = `labelkit:${dataId}:${fileName}`;
    this.pathKey = `labelkit:path:${location.pathname}`; // holds the last `storageKey` that a report at this path wrote
    this.gold = new Map((queue.previousGold ?? []).map(([cell, label, draw]) => [cell, { label, draw: Number(draw) || null }]));
    this.currentDraws = new Map(queue.spotCheck.map((entry) => [entry.cell, entry.draw]));
    this.#update();
    addEventListener("storage", () => this.#update());
  }

  // In a rerun, the decision log overrides the downloaded file.
  getRefusalReason(cell) {
    return this.queue.loggedCells?.includes(cell) ? "this item was decided in labelkit review, so change it there." : undefined;
  }

  saveDecision(cell, decision) {
    this.#update(() => {
      const goldLabel = this.#getGoldLabel(cell);
      const exportedLabel = this.#activeRecords.has(cell) ? this.#records.get(cell).exportedLabel : goldLabel;
      this.#records.delete(cell);
      this.#records.set(cell, { label: null, draw: null, ...decision, exportedLabel, goldLabel });
    });
  }

  // Downloads all decisions. Formulas in cells were escaped when the report was written.
  downloadCsv() {
    this.#update(() => {
      for (const [cell, record] of this.#activeRecords) Object.assign(record, { exportedLabel: record.label, goldLabel: this.#getGoldLabel(cell) });
    });
    const quoteCell = (cell) => cell && `"${cell.replaceAll('"', '""')}"`;
    const rows = [...this.decisions].map(([cell, { label, draw }]) => [cell, label, String(draw ?? "")].map(quoteCell).join(","));
    const file = new Blob(["\ufeff", ["item,label,draw", ...rows, ""].join("\r\n")], { type: "text/csv" });
    createElement("a", { href: URL.createObjectURL(file), download: this.fileName }).click();
  }

  // Copies the unexported records of the input's earlier version if `isKept`, and otherwise stops offering them.
  resolveEarlierRecords(isKept) {
    this.#update(() => {
      if (isKept) this.#records = new Map([...this.#readEarlierRecords(), ...this.#records]);
      this.#tryStorage(() => localStorage.setItem(this.pathKey, this.storageKey));
    });
  }

  // Reloads the records, which another browser tab may have changed, and stores the effect of `modifyRecords`.
  #update(modifyRecords) {
    this.#tryStorage(() => (this.#records = this.#readRecords(this.storageKey)));
    if (modifyRecords) {
      modifyRecords();
      this.#tryStorage(() => {
        localStorage.setItem(this.storageKey, JSON.stringify([...this.#records]));
        if (!this.#readEarlierRecords().length) localStorage.setItem(this.pathKey, this.storageKey);
      });
    }
    this.decisions = this.#mergeDecisions();
    this.status = {
      earlierCount: this.#readEarlierRecords().length,
      unexportedCount: [...this.#activeRecords].filter(([cell, record]) => this.#getState(cell, record) === "new").length,
      problems: this.#isPersistent ? [] : [STORAGE_ERROR],
    };
    this.notify();
  }

  #mergeDecisions() {
    const decisions = new Map([...this.gold].map(([cell, decision]) => [cell, { ...decision, state: "applied" }]));
    for (const [cell, record] of this.#activeRecords) {
      const state = this.#getState(cell, record);
      // Each run numbers the draws anew.
      const draw = state === "applied" ? this.gold.get(cell)?.draw : record.draw && (this.currentDraws.get(cell) ?? this.gold.get(cell)?.draw ?? record.draw);
      decisions.delete(cell);
      if (record.label !== null) decisions.set(cell, { label: record.label, draw, state });
    }
    return decisions;
  }

  #getState(cell, { label, exportedLabel, goldLabel }) {
    if (label === this.#getGoldLabel(cell) && (label === exportedLabel || label !== goldLabel)) return "applied";
    return label === exportedLabel ? "downloaded" : "new";
  }

  // Omits the downloaded records for which the run read another label, for example from an edited file.
  get #activeRecords() {
    const isActive = ([cell, { label, exportedLabel, goldLabel }]) => label !== exportedLabel || [null, label, goldLabel].includes(this.#getGoldLabel(cell));
    return new Map([...this.#records].filter(isActive));
  }

  #getGoldLabel(cell) {
    return this.gold.get(cell)?.label ?? null;
  }

  #readRecords(key) {
    return new Map(JSON.parse(localStorage.getItem(key)));
  }

  // Returns the unexported records of a report that this one replaced, and that had other data.
  #readEarlierRecords() {
    const key = this.#tryStorage(() => localStorage.getItem(this.pathKey));
    if (!key || key === this.storageKey || location.protocol === "about:") return []; // a notebook's iframes share one path
    return [...this.#readRecords(key)].filter(([, record]) => record.label !== record.exportedLabel);
  }

  #tryStorage(operation) {
    try {
      if (this.#isPersistent) return operation();
    } catch {
      this.#isPersistent = false;
    }
  }
}

async function openStore(queue) {
  return new LocalStore(queue, getById("review").dataset);
}
