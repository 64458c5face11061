"""`labelkit review` with a simulated reviewer.

python -m benchmarks.review_server latency [ROWS]   response times over HTTP and in Chromium, while refits run
python -m benchmarks.review_server coverage [RUNS]  how often the page's interval holds the true error rate
"""

import http.client
import json
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

import labelkit as lk
from benchmarks import inputs
from labelkit.io.output.decision_log import DecisionLog
from labelkit.server.fitting import Fitter
from labelkit.server.review import QuestionReview
from labelkit.workflows.decisions import Decisions

CLASS_COUNT = 5
DECISION_INTERVAL_SECONDS = 0.2
REFIT_INTERVAL = 30  # in decisions
PRESS_KEY_SCRIPT = """async () => {
  const getHeading = () => document.getElementById("item-heading").textContent;
  const [heading, start] = [getHeading(), performance.now()];
  document.getElementById("desk").dispatchEvent(new KeyboardEvent("keydown", { key: "1", bubbles: true }));
  await new Promise(requestAnimationFrame);
  if (getHeading() === heading) throw new Error("The item did not change.");
  return performance.now() - start;
}"""


def write_inputs(directory, command, item_count):
    """Write an input for `command`, and return the true labels."""
    if command == "audit":
        votes, truth = inputs.simulate_shuffled_votes(item_count, 200, CLASS_COUNT, 3)
        votes.to_csv(directory / "input.csv", index=False)
        return truth
    truth = inputs.sample_labels(item_count, CLASS_COUNT)
    table = inputs.simulate_features(truth)
    table.assign(label=np.where((table["x0"] > 0.8) & (truth == 0), 1, truth)).to_csv(
        directory / "input.csv", index=False, float_format="%.4f"
    )
    return truth


def measure_key_latency(url, decision_count):
    """Return the seconds from each key press in Chromium to the frame that shows the next item."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(url)
        page.locator("#items li").first.wait_for()
        page.locator("#desk").scroll_into_view_if_needed()
        seconds = []
        for _ in range(decision_count):
            seconds.append(page.evaluate(PRESS_KEY_SCRIPT) / 1000)
            time.sleep(DECISION_INTERVAL_SECONDS)
        return seconds


def measure_latency(directory, command, item_count, decision_count=150):
    truth, program = write_inputs(directory, command, item_count), [sys.executable, "-m", "labelkit"]
    subprocess.run(
        [*program, command, directory / "input.csv", "--out", directory / "out"],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    start = time.perf_counter()
    with subprocess.Popen(
        [*program, "review", directory / "out", "--no-browser"], stdout=subprocess.PIPE, text=True
    ) as server:
        url = urlsplit(server.stdout.readline().strip())
        startup_seconds, connection = time.perf_counter() - start, http.client.HTTPConnection(url.netloc)

        def send_request(path, body=None):
            connection.request("POST" if body else "GET", url.path + path, body and json.dumps(body))
            return json.loads(connection.getresponse().read())

        rows = []
        for _ in range(decision_count):
            start = time.perf_counter()
            state = send_request("api/state")
            decided = {row[0] for row in state["decisions"]}
            entry = next(entry for entry in state["queue"]["items"] if entry["cell"] not in decided)
            loaded = time.perf_counter()
            decision = {
                "item": entry["cell"],
                "label": str(truth[int(entry["cell"])]),
                "isDraw": "draw" in entry,
            }
            send_request("api/decisions", decision)
            rows.append((loaded - start, time.perf_counter() - loaded, state["status"]["isRefitting"]))
            time.sleep(DECISION_INTERVAL_SECONDS)
        key_seconds = measure_key_latency(url.geturl(), decision_count // 3)
        server.terminate()
        server.communicate()
    table = pd.DataFrame(rows, columns=["load the queue", "save a decision", "is_refitting"])
    print(
        f"{command}, {item_count:,} items: started in {startup_seconds:.1f} s, {state['fitCount'] - 1} refits, "
        f"{table.pop('is_refitting').mean():.0%} of the requests during one. Milliseconds:"
    )
    table["key to next item"] = pd.Series(key_seconds)
    print((1000 * table.quantile([0.5, 0.99, 1])).round(1).to_string())


def simulate_review(directory, seed, item_count=1000, decision_count=180):
    """Follow the page's queue on votes that share a mistake. Yield whether each interval holds, and its width."""
    rng = np.random.default_rng(seed)
    truth = pd.Series(rng.integers(3, size=item_count))
    perceived = truth.mask(rng.random(item_count) < 0.1 * (seed % 2), (truth + 1) % 3)
    lk.simulate_crowd(perceived, np.linspace(0.5, 0.9, 10), 3, random_state=seed).votes.to_csv(
        directory / "votes.csv", index=False
    )
    lk.audit(directory / "votes.csv", random_state=seed).save(directory / "out")
    fitter, log = Fitter(directory / "out"), DecisionLog(directory / "out/decisions.jsonl")
    review = QuestionReview("", log, fitter.fit_decisions(Decisions()).questions[""])
    while len(log.decisions) < decision_count:
        for entry in review.snapshot.queue["items"][:REFIT_INTERVAL]:
            label = str(truth[int(entry["cell"])])
            log.append_decision(review.build_decision(entry["cell"], label, is_draw="draw" in entry))
        review.apply_snapshot(fitter.fit_decisions(Decisions.from_log(log)).questions[""])
        rate, labels = review.snapshot.figures["errorRate"], fitter._result.items["label"]
        true_rate = (labels != truth[labels.index]).mean()
        yield {
            "shared mistakes": bool(seed % 2),
            "checks": len(log.decisions),
            "holds": rate["low"] <= true_rate <= rate["high"],
            "width": rate["high"] - rate["low"],
            "bias": rate["value"] - true_rate,
        }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as root:
        if sys.argv[1] == "latency":
            for name in ("audit", "clean"):
                measure_latency(Path(tempfile.mkdtemp(dir=root)), name, int((sys.argv[2:] or [100_000])[0]))
        else:
            seeds = range(int((sys.argv[2:] or [60])[0]))
            results = [
                row for seed in seeds for row in simulate_review(Path(tempfile.mkdtemp(dir=root)), seed)
            ]
            print(pd.DataFrame(results).groupby(["shared mistakes", "checks"]).mean().round(3).to_string())
