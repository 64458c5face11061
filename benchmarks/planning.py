"""Replay real crowds under `plan_votes`, and compare 3.25 planned votes per item with uniform assignment.

A replay keeps up to 1,200 items that have a truth and at least five votes. It starts from one or two random votes per
item, and buys recorded votes in rounds. "predicted" and "realized" are the gains of all rounds that have an estimate,
in corrected labels per item.
"""

import sys
import warnings

import numpy as np
import pandas as pd

import labelkit as lk
from benchmarks.datasets import compute_accuracy, load_datasets, print_table

SEED_COUNT = 4
MAX_ITEM_COUNT = 1_200
MIN_ITEM_COUNT = 100
UNIFORM_VOTES_PER_ITEM = 5
PLANNED_VOTES_PER_ITEM = 3.25
ROUND_VOTES_PER_ITEM = 0.375


def select_replayable_votes(data):
    votes = data.votes.drop_duplicates(["item", "annotator"])
    counts = votes.loc[votes["item"].isin(data.truth.index), "item"].value_counts()
    items = counts.index[counts >= UNIFORM_VOTES_PER_ITEM].sort_values()
    items = np.random.default_rng(0).permutation(items)[:MAX_ITEM_COUNT]
    return votes[votes["item"].isin(items)], data.truth[items]


def compute_error_rate(result, truth):
    return 1 - compute_accuracy(result.labels, truth)


def replay_plans(votes, truth, initial_vote_count):
    """Buy rows of the shuffled `votes` up to `PLANNED_VOTES_PER_ITEM`, and score the consensus."""
    pairs = pd.MultiIndex.from_frame(votes[["item", "annotator"]])
    is_bought = (votes.groupby("item").cumcount() < initial_vote_count).to_numpy(copy=True)
    result, predicted, realized = lk.aggregate(votes[is_bought]), 0.0, 0.0
    while (remaining := int(PLANNED_VOTES_PER_ITEM * len(truth)) - is_bought.sum()) > 0:
        budget = min(remaining, int(np.ceil(ROUND_VOTES_PER_ITEM * len(truth))))
        plan = lk.plan_votes(result, budget, votes.loc[~is_bought, ["item", "annotator"]])
        if plan.empty:
            break
        is_bought |= pairs.isin(pd.MultiIndex.from_frame(plan[["item", "annotator"]]))
        before, result = result, lk.aggregate(votes[is_bought])
        if plan["expected_gain"].notna().all():
            predicted += plan["expected_gain"].sum() / len(truth)
            realized += compute_error_rate(before, truth) - compute_error_rate(result, truth)
    error_rate = compute_error_rate(result, truth)
    return {"error": error_rate, "estimate": result.error_rate, "predicted": predicted, "realized": realized}


def compare_assignments(votes, truth, seed):
    votes = votes.sample(frac=1, random_state=seed)
    vote_ranks = votes.groupby("item").cumcount()
    # Each item's own limit, so that the mean is `PLANNED_VOTES_PER_ITEM`.
    limits = (
        pd.Series(np.random.default_rng(seed).random(len(truth)), truth.index) + PLANNED_VOTES_PER_ITEM - 1
    )
    scores = {}
    for name, limit in [("uniform 3.25", votes["item"].map(limits)), ("uniform 5", UNIFORM_VOTES_PER_ITEM)]:
        result = lk.aggregate(votes[vote_ranks < limit])
        scores |= {(name, "error"): compute_error_rate(result, truth), (name, "estimate"): result.error_rate}
    for count in (1, 2):
        scores |= {
            (f"from {count}", name): value for name, value in replay_plans(votes, truth, count).items()
        }
    return pd.Series(scores)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rows, seed_count = {}, int(sys.argv[1]) if sys.argv[1:] else SEED_COUNT
    for data in [*load_datasets("votes"), *load_datasets("features")]:
        votes, truth = select_replayable_votes(data)
        if len(truth) >= MIN_ITEM_COUNT and data.name not in ("music_genre", "llmbar_judges"):  # ms; no crowd
            rows[data.name] = sum(compare_assignments(votes, truth, seed) for seed in range(seed_count))
    table = pd.DataFrame(rows).T / seed_count
    table.loc["mean"] = table.mean()
    print_table("Error rates, true and estimated", table)
