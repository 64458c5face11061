"""Simulated ratings, label sets and pairs with known truth, and the plain methods that labelkit must not trail."""

import numpy as np
import pandas as pd
from scipy.special import expit

import labelkit as lk


def assign_annotators(rng, item_count, annotator_count, per_item):
    """Distinct annotators for each item."""
    strides = rng.integers(1, max(annotator_count // per_item, 1) + 1, (item_count, per_item))
    annotator = (
        rng.integers(annotator_count, size=(item_count, 1)) + strides.cumsum(axis=1)
    ) % annotator_count
    return np.arange(item_count).repeat(per_item), annotator.ravel()


def ratings(
    seed=0, n_items=300, n_annotators=12, per_item=4, habits=0.0, spam=0.0, levels=False, teams=False
):
    """`habits` is how far raters differ, and the first share `spam` of them guess. With `teams`, the better half of
    the items has raters of its own.
    """
    rng = np.random.default_rng(seed)
    truth = rng.normal(3, 1, n_items)
    item, rater = assign_annotators(rng, n_items, n_annotators, per_item)
    if teams:
        rater = rater + n_annotators * (truth > 3)[item]
    offset, scale, noise = rng.normal(0, habits, (3, 2 * n_annotators))
    label = 3 + offset[rater] + np.exp(scale / 2)[rater] * (truth[item] - 3)
    label += rng.normal(0, 0.6 * np.exp(noise)[rater])
    label = np.where(rater < spam * n_annotators, rng.uniform(0.5, 5.5, len(item)), label)
    label = label.round().clip(1, 5).astype(int) if levels else label
    return pd.DataFrame({"item": item, "annotator": rater, "label": label}), pd.Series(truth)


def label_sets(
    seed=0, n_items=300, n_annotators=12, per_item=3, n_classes=6, share=0.25, habits=0.0, spam=0.0, hard=0.0
):
    """`share` is that of items with each class; with None each has exactly one. `hard` is how far items differ."""
    rng = np.random.default_rng(seed)
    draws = rng.random((n_items, n_classes))
    truth = draws == draws.min(axis=1, keepdims=True) if share is None else draws < share
    item, annotator = assign_annotators(rng, n_items, n_annotators, per_item)
    true_positive_log_odds, false_positive_log_odds = rng.normal([[1.4], [-2.8]], habits, (2, n_annotators))[
        :, annotator, None
    ]
    probabilities = expit(
        np.where(truth[item], true_positive_log_odds, false_positive_log_odds)
        + rng.normal(0, hard, truth.shape)[item]
    )
    probabilities[annotator < spam * n_annotators] = 0.3
    codes, distinct = pd.factorize(
        (rng.random(probabilities.shape) < probabilities) @ 2 ** np.arange(n_classes)
    )
    sets = pd.Series([tuple(k for k in range(n_classes) if code >> k & 1) for code in distinct])
    return pd.DataFrame(
        {"item": item, "annotator": annotator, "label": sets.to_numpy()[codes]}
    ), pd.DataFrame(truth)


def pairs(seed=0, n_things=40, n_annotators=12, n_votes=2_000, habits=0.0, spam=0.0, tie=0.0, liking=0.0):
    """`liking` is the last annotator's for the left, in log odds."""
    rng = np.random.default_rng(seed)
    truth, left = rng.normal(0, 1, n_things), rng.integers(n_things, size=n_votes)
    right = (left + rng.integers(1, n_things, n_votes)) % n_things
    annotator = rng.integers(n_annotators, size=n_votes)
    sharpness = np.exp(rng.normal(0, habits, n_annotators)) * (np.arange(n_annotators) >= spam * n_annotators)
    odds = np.exp(
        (sharpness[annotator] * (truth[left] - truth[right]) + liking * (annotator == n_annotators - 1)) / 2
    )
    draw = rng.random(n_votes) * (odds + 1 / odds + tie)
    label = np.select([draw < odds, draw < odds + 1 / odds], [left, right], np.nan)
    frame = pd.DataFrame({"annotator": annotator, "left": left, "right": right, "label": label})
    return frame if tie else frame.astype(int), pd.Series(truth)


def spearman(scores, truth):
    return scores.corr(truth, method="spearman")


def f1(labels, truth):
    labels = labels.reindex(index=truth.index, columns=truth.columns, fill_value=False).to_numpy(bool)
    return 2 * (labels & truth.to_numpy(bool)).sum() / (labels.sum() + truth.to_numpy().sum())


def in_order(scores, truth):
    scores, truth = scores.reindex(truth.index).to_numpy(), truth.to_numpy()
    return (scores[:, None] > scores)[truth[:, None] > truth].mean()


def build_indicators(votes):
    return pd.get_dummies(votes["label"].explode()).groupby(level=0).max()


def compute_majority(votes):
    return build_indicators(votes).groupby(votes["item"]).mean() > 0.5


def fit_bradley_terry(votes):
    from crowdkit.aggregation import BradleyTerry

    return BradleyTerry(n_iter=100).fit_predict(votes.dropna().astype({"label": int}))


def score_ratings(votes, truth):
    """Return the Spearman correlations with `truth` of labelkit's scores and of the plain means."""
    plain = votes.groupby("item")["label"].mean()
    return spearman(lk.aggregate_ratings(votes).scores["score"], truth), spearman(plain, truth)


def score_label_sets(votes, truth):
    return f1(lk.aggregate_multilabel(votes).labels, truth), f1(compute_majority(votes), truth)


def score_pairs(votes, truth):
    return in_order(lk.aggregate_pairs(votes).scores["score"], truth), in_order(
        fit_bradley_terry(votes), truth
    )


_SHARED = [{}, {"habits": 0.6}, {"spam": 0.3}, {"n_annotators": 600}]
_BY_ITEM = [*_SHARED, {"n_items": 20}, {"per_item": 2}, {"per_item": 1}, {"n_annotators": 2, "per_item": 2}]
DESIGNS = [
    *((ratings, score_ratings, each) for each in [*_BY_ITEM, {"levels": True}, {"teams": True}]),
    *(
        (label_sets, score_label_sets, each)
        for each in [*_BY_ITEM, {"share": None}, {"share": 0.03}, {"hard": 1.5}]
    ),
    *((pairs, score_pairs, each) for each in [*_SHARED, {"n_votes": 200}, {"tie": 1.0}, {"liking": 3.0}]),
]


def compute_mean_scores(simulate, score, design, seed_count=3):
    return np.mean([score(*simulate(seed, **design)) for seed in range(seed_count)], axis=0)
