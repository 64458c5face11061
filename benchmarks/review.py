"""The review loop on real crowds, with each set's truth as a simulated reviewer.

The reviewer decides the tenth of the items that the report lists first. The audit then runs again with those as
gold, and is scored on the unreviewed items.
"""

import warnings

from scipy.stats import spearmanr

import labelkit as lk
from benchmarks.consensus import tabulate, true_rates
from benchmarks.datasets import compute_accuracy, load_datasets, score_labels


def simulate_review(data, review_proportion=0.1):
    before = lk.audit(data.votes)
    flags = before.flags.table
    queue = (flags["error_probability"] + flags["flagged"]).sort_values(ascending=False, kind="stable").index
    decisions = data.truth[queue[queue.isin(data.truth.index)][: round(review_proportion * len(data.truth))]]
    audits = {"1 before": before, "2 after": lk.audit(data.votes, gold=decisions)}
    rates, _ = true_rates(data)
    row = {}
    for name, audit in audits.items():
        labels, estimated_accuracy = audit.items["label"], audit.annotators["accuracy"][rates.index]
        unreviewed_scores = score_labels(labels, audit.items["certainty"], data.truth.drop(decisions.index))
        row |= {(f"others' {metric}", name): value for metric, value in unreviewed_scores.items()}
        row["accuracy", name] = compute_accuracy(labels, data.truth)
        row["annotator rank", name] = spearmanr(estimated_accuracy, rates)[0]
        row["annotator gap", name] = (estimated_accuracy - rates).abs().mean()
    return row


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tabulate(
        "Before and after a review", [*load_datasets("votes"), *load_datasets("features")], simulate_review
    )
