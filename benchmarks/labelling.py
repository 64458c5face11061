"""Active learning: replay real votes, and count the votes that each strategy needs to reach a target accuracy.

Every item starts with one vote. Each round adds one recorded vote to 10% of the items, among those with
votes remaining. The target is 90% of the accuracy gain from using all votes, up to 10 per item.
"""

import warnings

import numpy as np
import pandas as pd

import labelkit as lk
from benchmarks.datasets import compute_accuracy, load_datasets, print_table

SEED_COUNT = 3
MAX_VOTES_PER_ITEM = 10
MIN_GAIN = 0.03  # data sets with a smaller accuracy gain from all votes are excluded


def replay_votes(data, strategy, seed):
    """Return the accuracy by number of additional votes, selected by `strategy`."""
    rng = np.random.default_rng(seed)
    votes = data.votes[data.votes["item"].isin(data.truth.index)].sample(frac=1, random_state=seed)
    vote_ranks = votes.groupby("item").cumcount()
    available = votes["item"].value_counts().clip(upper=MAX_VOTES_PER_ITEM).sort_index()
    vote_counts, curve = pd.Series(1, available.index), {}
    while True:
        current = votes[vote_ranks < votes["item"].map(vote_counts)]
        result = lk.aggregate(current)
        curve[vote_counts.sum() - len(vote_counts)] = compute_accuracy(result.labels, data.truth)
        remaining_items = pd.Index(rng.permutation(vote_counts.index[vote_counts < available]))
        if remaining_items.empty:
            return pd.Series(curve)
        if strategy == "activelab":  # without features, a model that predicts the class priors
            prior_probabilities = np.tile(result.priors, (len(vote_counts), 1))
            result = lk.aggregate(current, "crowdlab", pred_probs=prior_probabilities)
        if strategy != "random":
            value = result.next_to_label(strategy)["value"][remaining_items]
            remaining_items = value.sort_values(ascending=False, kind="stable").index
        vote_counts[remaining_items[: max(len(vote_counts) // 10, 1)]] += 1


def measure_required_votes(data):
    curves = {
        strategy: pd.concat([replay_votes(data, strategy, seed) for seed in range(SEED_COUNT)], axis=1)
        .sort_index()
        .interpolate("index")
        .mean(axis=1)
        for strategy in ("random", "activelab", "gain")
    }
    first, last = curves["random"].iloc[[0, -1]]
    target_accuracy = first + 0.9 * (last - first)
    required_votes = {
        strategy: (curve >= target_accuracy).idxmax() / len(data.truth) for strategy, curve in curves.items()
    }
    return {"first": first, "last": last} | required_votes


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    table = pd.DataFrame({data.name: measure_required_votes(data) for data in load_datasets("votes")}).T
    table = table[table["last"] - table["first"] >= MIN_GAIN]
    for strategy in ("activelab", "gain"):
        table[f"{strategy} / random"] = table[strategy] / table["random"]
        table[f"{strategy} / random, all votes"] = (1 + table[strategy]) / (1 + table["random"])
    table.loc["mean"] = table.mean()
    print_table("Further votes per item that reach the goal", table, 2)
