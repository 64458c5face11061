// Renders the store's status: whether decisions are safe, any problems, and with a server the effect of the checks.
const MAX_HISTORY_POINTS = 40;

function renderStatus(store) {
  const { problems } = store.status;
  // Replacing equal alerts would make a screen reader repeat them.
  if (getById("problems").textContent !== problems.join("")) {
    getById("problems").replaceChildren(...problems.map((text) => createElement("p", { className: "warning" }, text)));
  }
  if (store.isLive) renderLiveStatus(store);
  else renderDownloadStatus(store);
}

function showSaveStatus(text, className) {
  Object.assign(getById("save-status"), { textContent: text, className });
}

function renderDownloadStatus({ decisions, status }) {
  const isDownloaded = decisions.values().some((decision) => decision.state === "downloaded");
  if (status.unexportedCount) showSaveStatus(`${formatCount(status.unexportedCount)} not downloaded`, "pending");
  else showSaveStatus(isDownloaded ? "All downloaded" : "", "done");
  getById("download").disabled = !decisions.size && !status.unexportedCount;
  getById("download").classList.toggle("primary", status.unexportedCount > 0);
  getById("earlier").hidden = !status.earlierCount;
  getById("earlier-count").textContent = formatNoun(status.earlierCount, "decision");
}

function renderLiveStatus({ decisions, status }) {
  const countState = (state) => [...decisions.values()].filter((decision) => decision.state === state).length;
  const failedCount = countState("failed");
  if (failedCount) showSaveStatus(`${formatCount(failedCount)} not saved`, "failed");
  else if (status.isOffline) showSaveStatus("The server is not running", "failed");
  else if (countState("saving")) showSaveStatus("Saving…", "pending");
  else showSaveStatus(decisions.size ? "All saved" : "", "done");
  getById("retry").hidden = !failedCount;
  getById("refit-status").hidden = !status.isRefitting;
  getById("random-count").textContent = formatCount(status.randomCheckCount ?? 0);
  getById("corrected-count").textContent = Number.isFinite(status.correctedCount) ? formatCount(status.correctedCount) : "–";
  renderErrorRate(status);
}

function renderErrorRate({ errorRate, errorRateBefore, errorRateHistory = [] }) {
  const isProportion = errorRate?.isProportion ?? true;
  const formatRate = (rate) => (isProportion ? `${(100 * rate).toFixed(1)}%` : rate.toLocaleString("en", { maximumSignificantDigits: 3 }));
  const before = errorRateBefore && errorRateBefore.value !== errorRate?.value ? `; ${formatRate(errorRateBefore.value)} before the checks` : "";
  getById("error-name").textContent = isProportion ? "Error rate" : "Mean error";
  getById("error-tag").hidden = !errorRate;
  getById("error-rate").textContent = errorRate ? formatRate(errorRate.value) : "–";
  getById("error-interval").textContent = errorRate ? `${formatRate(errorRate.low)} to ${formatRate(errorRate.high)}${before}` : "Random checks will measure it";
  const points = errorRateHistory.slice(-MAX_HISTORY_POINTS);
  const maxRate = Math.max(...points.map((point) => point.high)) || 1;
  const bars = points.map(({ checkCount, low, high }) => {
    const bar = createElement("i", { title: `${formatRate(low)} to ${formatRate(high)} after ${formatNoun(checkCount, "check")}` });
    Object.assign(bar.style, { top: formatPercent(1 - high / maxRate), height: formatPercent((high - low) / maxRate) });
    return bar;
  });
  getById("error-history").replaceChildren(...bars);
}
