"""Consensus on real crowds: accuracy and calibration against the peers, and the annotator audit.

`rank` is the Spearman correlation of estimated and true annotator accuracy. `coverage` is the proportion of annotators
whose interval contains the true value; the intervals do not model errors that annotators share.
"""

import time
import warnings

import pandas as pd
from cleanlab.multiannotator import get_label_quality_multiannotator
from crowdkit.aggregation import DawidSkene
from scipy.stats import spearmanr

import labelkit as lk
from benchmarks.datasets import load_datasets, print_table, score_labels
from benchmarks.peers import predict_logistic_probabilities, to_cleanlab_table, to_crowdkit_table

MIN_SCORED_VOTES = 20


def run_crowdkit(data):
    fitted = DawidSkene(100).fit(to_crowdkit_table(data.votes))
    errors = fitted.errors_
    diagonal = pd.Series(
        [errors.at[key, key[1]] * fitted.priors_[key[1]] for key in errors.index], errors.index
    )
    return fitted.labels_, fitted.probas_.max(axis=1), diagonal.groupby(level=0).sum()


def run_cleanlab(data, majority):
    """Without features, the vote shares stand in for a model."""
    wide, classes = to_cleanlab_table(data.votes)
    probabilities = majority.probabilities.to_numpy()
    if data.features is not None:
        probabilities = predict_logistic_probabilities(
            data.features.loc[wide.index], classes.get_indexer(majority.labels)
        )
    result = get_label_quality_multiannotator(
        wide, probabilities, verbose=False, return_detailed_quality=False
    )
    table = result["label_quality"]
    labels = pd.Series(classes.take(table["consensus_label"]), wide.index)
    return labels, table["consensus_quality_score"], result["annotator_stats"]["annotator_quality"]


def true_rates(data):
    """Accuracy and balanced accuracy of the annotators with enough votes on items whose truth is known."""
    votes = data.votes.assign(truth=data.votes["item"].map(data.truth)).dropna()
    votes = votes[votes.groupby("annotator")["item"].transform("size") >= MIN_SCORED_VOTES]
    is_correct = votes["label"] == votes["truth"]
    recall = is_correct.groupby([votes["annotator"], votes["truth"]]).mean()
    return is_correct.groupby(votes["annotator"]).mean(), recall.groupby(level=0).mean()


def measure(data):
    start = time.perf_counter()
    default = lk.aggregate(data.votes, features=data.features)
    seconds = time.perf_counter() - start
    majority = lk.aggregate(data.votes, "majority")
    annotators = default.annotators
    results = {
        "auto": (default.labels, default.certainty, annotators["accuracy"]),
        "majority": (majority.labels, majority.certainty, majority.annotators["agreement"]),
        "crowd-kit": run_crowdkit(data),
        "cleanlab": run_cleanlab(data, majority),
    }
    accuracy, balanced = true_rates(data)
    row = {("seconds", "auto"): seconds}
    for name, (labels, certainty, quality) in results.items():
        row |= {
            (metric, name): value for metric, value in score_labels(labels, certainty, data.truth).items()
        }
        row["rank", name] = spearmanr(quality[accuracy.index], accuracy, nan_policy="omit")[0]
    row["error rate", "estimated"], row["error rate", "true"] = (
        default.error_rate,
        1 - row["accuracy", "auto"],
    )
    for name in ("auto", "crowd-kit", "cleanlab"):
        row["over majority", name] = row["accuracy", name] - row["accuracy", "majority"]
    row["rank", "quality"] = spearmanr(annotators["quality"][accuracy.index], accuracy)[0]
    for name, truth in [("accuracy", accuracy), ("quality", balanced)]:
        bounds = annotators.loc[truth.index]
        row["coverage", name] = truth.between(bounds[f"{name}_low"], bounds[f"{name}_high"]).mean()
    return row


def tabulate(title, datasets, measure):
    table = pd.DataFrame({data.name: measure(data) for data in datasets}).T.sort_index(axis=1)
    table = table.astype(float)
    table.loc["mean"], table.loc["least"] = table.mean(), table.min()
    print_table(title, table)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    votes = [*load_datasets("votes"), *load_datasets("judges")]
    lk.aggregate(votes[0].votes)  # imports are not timed
    tabulate("Votes alone", votes, measure)
    tabulate("With features", load_datasets("features"), measure)
    tabulate("Small quizzes", load_datasets("small"), measure)
