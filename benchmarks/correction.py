"""What checked labels gain: the gap closed by `clean`, the accuracy of `audit`, and the time of a refit.

The gap closed is (accuracy - accuracy with given labels) / (accuracy with true labels - accuracy with given labels),
for `RidgeCV` on four shuffled folds. Checks up to 5% of the training rows are random; later ones follow
`next_to_check`.

Usage: python -m benchmarks.correction [budgets] [direct] [pred_probs] [classes] [audits] [speed]
"""

import sys
import time
import warnings
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.preprocessing import scale

import labelkit as lk
from benchmarks.datasets import (
    DATA,
    compute_accuracy,
    compute_calibration_error,
    load_datasets,
    print_table,
    score_labels,
)
from benchmarks.inputs import sample_labels, simulate_features

FIGURE = Path(__file__).parents[1] / "docs" / "images" / "correction.png"
REAL_ERROR_SETS = (
    "features/amazon_isbook",
    "features/income94",
    "features/labelme",
    "features/medical_cause",
    "features/music_genre",
    "text/hausa_news",
    "text/noisy_ag_news",
    "text/politeness_llm",
    "text/trec_rules",
)
MAX_ROW_COUNT = 4_000
BUDGETS = (0.025, 0.05, 0.1, 0.2)  # proportions of the training rows
HEADLINE_BUDGETS = (0.05, 0.1)
MAX_RANDOM_BUDGET = 0.05
SEEDS = (0, 1)
AUDIT_CHECK_COUNT = 100
AUDIT_SEEDS = range(5)
CURVE_STYLES = {  # label, color and marker
    "labelkit": ("labelkit", "#0b62c4", "o"),
    "checks alone": ("Train on the checked rows only", "#b45309", "s"),
    "top suspects": ("Relabel the lowest-confidence rows", "#2f7d4f", "^"),
    "random checks": ("Relabel random rows", "#8e4a9e", "v"),
}


@dataclass(frozen=True)
class Fold:
    """Training and test rows. Labels are class codes, and `truth` has the training row numbers as its index."""

    features: np.ndarray
    given: np.ndarray
    truth: pd.Series
    test_features: np.ndarray
    test_truth: np.ndarray

    def clean_labels(self, **arguments):
        return lk.clean(pd.DataFrame({"label": self.given}), **arguments)

    def score_labels(self, labels):
        """Fit `RidgeCV` to the one-hot `labels`, a Series by training row, and return its test accuracy."""
        targets = pd.get_dummies(labels, dtype=float)
        scores = RidgeCV().fit(self.features[labels.index], targets).predict(self.test_features)
        predictions = targets.columns[scores.reshape(len(scores), -1).argmax(axis=1)]
        return float(np.mean(predictions == self.test_truth))

    def score_fixed_labels(self, checked_rows):
        """Score the given labels after replacing those of `checked_rows` by the truth."""
        return self.score_labels(self.truth.where(self.truth.index.isin(checked_rows), self.given))


@cache
def load_arrays(directory):
    """Return the features, and the codes of the given and true labels, of up to `MAX_ROW_COUNT` items."""
    path = DATA / directory
    features = pd.read_csv(path / "features.csv", index_col="item")
    given = truth = pd.read_csv(path / "truth.csv", index_col="item")["label"]
    if (path / "annotations.csv").exists():
        given = pd.read_csv(path / "annotations.csv").groupby("item")["label"].first()
    elif (path / "given.csv").exists():
        given = pd.read_csv(path / "given.csv", index_col="item")["label"]
    truth = truth[truth.index.isin(given.index)]
    truth = truth.sample(min(len(truth), MAX_ROW_COUNT), random_state=0)
    given, features = given[truth.index], features.loc[truth.index]
    if path.name == "hausa_news":
        vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), min_df=2, sublinear_tf=True)
        matrix = TruncatedSVD(300, random_state=0).fit_transform(vectorizer.fit_transform(features["text"]))
    elif "text" in features:
        matrix = np.asarray(lk.embed(features["text"].tolist()))
    else:
        matrix = scale(pd.get_dummies(features).to_numpy(float))
    classes = pd.Index(sorted({*truth, *given}))
    return matrix, classes.get_indexer(given), classes.get_indexer(truth)


def split_folds(features, given, truth):
    return [
        Fold(features[train], given[train], pd.Series(truth[train]), features[test], truth[test])
        for train, test in KFold(4, shuffle=True, random_state=0).split(features)
    ]


def simulate_checks(fold, refit, budgets, order):
    """Yield each budget with the result of `refit(gold=, random_gold=)`. `order` is a permutation of the rows."""
    cleaning, sampled, selected = None, [], []
    for budget in budgets:
        check_count = round(budget * len(order))
        if budget <= MAX_RANDOM_BUDGET:
            sampled = list(order[:check_count])
        else:
            draws = cleaning.next_to_check["draw"].head(check_count - len(sampled) - len(selected))
            sampled += list(draws.dropna().index)
            selected += list(draws.index[draws.isna()])
        cleaning = refit(gold=fold.truth[selected] if selected else None, random_gold=fold.truth[sampled])
        yield budget, cleaning


def measure_correction(fold, refit, budgets, order):
    """Yield labelkit's scores at each budget. `ece` covers the unchecked rows."""
    for budget, cleaning in simulate_checks(fold, refit, budgets, order):
        unchecked = cleaning.probabilities.loc[cleaning.next_to_check.index]
        is_correct = unchecked.idxmax(axis=1) == fold.truth[unchecked.index]
        yield {
            "method": "labelkit",
            "budget": budget,
            "accuracy": fold.score_labels(cleaning.table["label"]),
            "wrong labels": 1 - compute_accuracy(fold.truth, cleaning.table["label"]),
            "ece": compute_calibration_error(unchecked.max(axis=1), is_correct),
        }


def predict_out_of_sample(fold):
    """Predict the given labels by 5-fold logistic regression. A class that none of them has gets a zero column."""
    model = LogisticRegression(C=0.1, max_iter=200)
    folds = KFold(5, shuffle=True, random_state=0)
    probabilities = cross_val_predict(
        model, scale(fold.features), fold.given, cv=folds, method="predict_proba"
    )
    table = pd.DataFrame(probabilities, columns=np.unique(fold.given))
    return table.reindex(columns=np.union1d(fold.given, fold.truth), fill_value=0.0)


def generate_orders(fold, fold_index):
    return [np.random.default_rng([seed, fold_index]).permutation(len(fold.given)) for seed in SEEDS]


def measure_budgets(fold, orders):
    """Yield the scores of labelkit and of the three baselines. Suspects have the lowest self-confidence."""
    refit = fold.clean_labels(features=fold.features).refit
    probabilities = predict_out_of_sample(fold)
    columns = probabilities.columns.get_indexer(fold.given)
    suspects = np.argsort(probabilities.to_numpy()[np.arange(len(columns)), columns])
    for order in orders:
        yield from measure_correction(fold, refit, BUDGETS, order)
    for budget in BUDGETS:
        check_count = round(budget * len(suspects))
        scores = [("top suspects", fold.score_fixed_labels(suspects[:check_count]))]
        for order in orders:
            scores.append(("random checks", fold.score_fixed_labels(order[:check_count])))
            scores.append(("checks alone", fold.score_labels(fold.truth[order[:check_count]])))
        yield from ({"method": method, "budget": budget, "accuracy": value} for method, value in scores)


def measure_direct(fold, orders):
    """Call `clean` anew for each budget, in place of `refit`."""

    def clean_again(**gold):
        return fold.clean_labels(features=fold.features, **gold)

    return measure_correction(fold, clean_again, HEADLINE_BUDGETS, orders[0])


def measure_refits(fold, orders, **arguments):
    refit = fold.clean_labels(**arguments).refit
    for order in orders:
        yield from measure_correction(fold, refit, HEADLINE_BUDGETS, order)


def collect_scores(measure, arrays_by_name):
    """Average the rows of `measure(fold, orders)` by set, method and budget, beside those of the two references."""
    rows = []
    for name, arrays in arrays_by_name.items():
        for fold_index, fold in enumerate(split_folds(*arrays)):
            references = {
                "set": name,
                "given": fold.score_labels(pd.Series(fold.given)),
                "true": fold.score_labels(fold.truth),
                "wrong before": np.mean(fold.given != fold.truth),
            }
            rows += [references | row for row in measure(fold, generate_orders(fold, fold_index))]
    return pd.DataFrame(rows).groupby(["method", "budget", "set"]).mean()


def add_gap_closed(scores):
    return scores.assign(gap=(scores["accuracy"] - scores["given"]) / (scores["true"] - scores["given"]))


def report_scores(title, measure, arrays_by_name=None):
    """Print the means over the sets and labelkit's headline scores by set, and return the means."""
    arrays_by_name = arrays_by_name or {Path(path).name: load_arrays(path) for path in REAL_ERROR_SETS}
    scores = collect_scores(measure, arrays_by_name)
    means = add_gap_closed(scores.groupby(["method", "budget"]).mean())
    print_table(title, means)
    if len(arrays_by_name) > 1:
        print_table(f"{title}, by set", add_gap_closed(scores.loc["labelkit"].loc[list(HEADLINE_BUDGETS)]))
    return means


def plot_budgets(means):
    """Save the test accuracy by budget to `FIGURE`, with each curve's name at its right end."""
    figure = Figure(figsize=(10, 4.3), layout="constrained")
    axes, given, true = figure.subplots(), means["given"].iloc[0], means["true"].iloc[0]

    def add_label(text, accuracy, color, weight="normal"):
        style = {"color": color, "weight": weight, "size": 12, "va": "center"}
        axes.annotate(text, (BUDGETS[-1], accuracy), (12, 0), textcoords="offset points", **style)

    for method, (label, color, marker) in CURVE_STYLES.items():
        curve, is_labelkit = means.loc[method, "accuracy"], method == "labelkit"
        if method != "checks alone":  # without checks, the others keep the given labels
            curve = pd.concat([pd.Series({0: given}), curve])
        axes.plot(curve, color=color, marker=marker, linewidth=3.5 if is_labelkit else 1.5, clip_on=False)
        add_label(label, curve.iloc[-1], color, "bold" if is_labelkit else "normal")
    for label, accuracy in {"Ground-truth labels": true, "Noisy labels": given}.items():
        axes.axhline(accuracy, color="dimgray", linestyle=":", zorder=1)
        add_label(label, accuracy, "dimgray")
    axes.set_title("Test accuracy, mean of nine data sets with real label errors", loc="left", size=13)
    axes.set_xlabel("Training labels checked", size=12)
    axes.set_xticks((0, *BUDGETS), [f"{100 * budget:g}%" for budget in (0, *BUDGETS)])
    axes.set_xlim(0, BUDGETS[-1])
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.tick_params(labelsize=12)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(FIGURE, dpi=140)


def benchmark_budgets():
    plot_budgets(report_scores("Accuracy by budget", measure_budgets))


def benchmark_direct():
    report_scores("clean(random_gold=, gold=)", measure_direct)


def benchmark_pred_probs():
    report_scores(
        "pred_probs alone",
        lambda fold, orders: measure_refits(fold, orders, pred_probs=predict_out_of_sample(fold)),
    )


def benchmark_classes():
    features, _, truth = load_arrays("text/banking77")
    report_scores(
        "banking77 with 10% simulated noise",
        lambda fold, orders: measure_refits(fold, orders, features=fold.features),
        {"banking77": (features, lk.add_label_noise(truth, 0.1).to_numpy(), truth)},
    )


def measure_audit(data):
    """Score the consensus on the unchecked items, before and after random checks of at most half the items."""
    votes, rows = lk.Annotations.from_long(data.votes), []
    before = lk.aggregate(votes)
    for seed in AUDIT_SEEDS:
        gold = data.truth.sample(min(AUDIT_CHECK_COUNT, len(data.truth) // 2), random_state=seed)
        after, unchecked = lk.aggregate(votes, random_gold=gold), data.truth.drop(gold.index)
        old, new = (score_labels(result.labels, result.certainty, unchecked) for result in (before, after))
        rows.append([len(gold), old["accuracy"], new["accuracy"], old["ece"], new["ece"]])
    return pd.DataFrame(rows, columns=["checks", "before", "after", "ece before", "ece after"]).mean()


def benchmark_audits():
    for group in ("judges", "votes"):
        table = pd.DataFrame({data.name: measure_audit(data) for data in load_datasets(group)}).T
        table.loc["mean"] = table.mean()
        print_table(
            f"Accuracy of unchecked items, {group}", table.assign(gain=table["after"] - table["before"])
        )


def benchmark_speed():
    """Time `refit` plus `next_to_check`. The first refit of a result also computes the kernel components."""
    truth = pd.Series(np.asarray(sample_labels(100_000, 5)))
    features = pd.DataFrame(simulate_features(truth))
    given = lk.add_label_noise(truth.mask((truth == 1) & (features.iloc[:, -1] > 0), 2), 0.05)
    cleaning, rows = lk.clean(given.to_frame("label"), features=features), []
    for check_count in (200, 200, 1_000, 10_000):
        gold, start = truth.sample(check_count, random_state=len(rows)), time.process_time()
        result = cleaning.refit(random_gold=gold)
        _ = result.next_to_check
        rows.append([check_count, time.process_time() - start, result.progress.corrected_count])
    table = pd.DataFrame(rows, ["first", *["later"] * 3], ["checks", "CPU seconds", "corrected"])
    print_table("refit and next_to_check, 100,000 rows × 20 columns, 5 classes", table, 2)


BENCHMARKS = {
    "budgets": benchmark_budgets,
    "direct": benchmark_direct,
    "pred_probs": benchmark_pred_probs,
    "classes": benchmark_classes,
    "audits": benchmark_audits,
    "speed": benchmark_speed,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[name]()
