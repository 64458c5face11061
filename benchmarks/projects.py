"""Simulated labelling projects with known truth, over common assignment designs."""

from dataclasses import astuple, dataclass
from itertools import product
from zlib import crc32

import numpy as np
import pandas as pd
from scipy.special import expit, logit

ASSIGNMENTS = ("random", "teams", "sorted", "rules", "skipping", "batches")
CROWDS = ("equal", "mixed", "biased", "spammers", "copies", "lured")
BLOCK_ROWS = 50


@dataclass(frozen=True)
class Design:
    """`rarest_proportion` is that of the last class, or None if uniform. `signal` is the features' strength."""

    assignment: str = "random"
    crowd: str = "mixed"
    class_count: int = 2
    rarest_proportion: float | None = None
    votes_per_item: int = 3
    signal: float | None = None
    item_count: int = 2_000

    def __str__(self):
        return "-".join(map(str, astuple(self)))


@dataclass
class Project:
    votes: pd.DataFrame
    truth: pd.Series
    features: pd.DataFrame | None


def build_designs(signals=(None,)):
    axes = ASSIGNMENTS, CROWDS, (2, 3, 5, 20), (None, 0.05, 0.005), (1, 2, 3, 5, 20), signals
    return [Design(*cell) for cell in product(*axes)]


def sample_designs(designs, design_count, seed=0):
    return [designs[cell] for cell in np.random.default_rng(seed).permutation(len(designs))[:design_count]]


def simulate(design, seed=0):
    rng = np.random.default_rng([seed, crc32(str(design).encode())])
    truth, batch = _draw_truth(design, rng)
    if design.assignment == "rules":
        item, annotator, label = _simulate_labeling_functions(design, truth, rng)
    else:
        item, annotator = _assign_annotators(design, batch, rng)
        label = _simulate_labels(design, truth, item, annotator, rng)
    if (
        design.assignment == "skipping"
    ):  # annotators skip most items that they would assign to an unfamiliar class
        is_known_class = rng.random((annotator.max() + 1, design.class_count)) < 0.5
        kept = is_known_class[annotator, label] | (rng.random(len(item)) < 0.05)
        item, annotator, label = item[kept], annotator[kept], label[kept]
    votes = pd.DataFrame({"item": item, "annotator": annotator, "label": label})
    if design.crowd == "copies":  # the busiest annotator has two more accounts
        original = votes[votes["annotator"] == votes["annotator"].mode()[0]]
        votes = pd.concat([votes, original.assign(annotator=-1), original.assign(annotator=-2)])
    voted, features = np.unique(item), None
    if design.signal is not None:
        centers = rng.normal(size=(design.class_count, 8))
        centers *= design.signal / np.linalg.norm(centers, axis=1, keepdims=True)
        features = pd.DataFrame(centers[truth] + rng.normal(size=(len(truth), 8))).loc[voted]
    return Project(votes, pd.Series(truth)[voted], features)


def _draw_truth(design, rng):
    """Under teams and batches, the last of five batches has the class priors reversed."""
    class_priors = np.geomspace(1, design.rarest_proportion or 1, design.class_count)
    class_priors /= class_priors.sum()
    batch = np.arange(design.item_count) * 5 // design.item_count
    batch_priors = np.tile(class_priors, (5, 1))
    if design.assignment in ("teams", "batches"):
        batch_priors[-1] = class_priors[::-1]
        if design.rarest_proportion is None:
            batch_priors = rng.dirichlet(np.ones(design.class_count), 5)
    truth = _sample_classes(batch_priors[batch], rng)
    return np.sort(truth) if design.assignment == "sorted" else truth, batch


def _sample_classes(probabilities, rng):
    return (probabilities.cumsum(axis=1)[:, :-1] < rng.random((len(probabilities), 1))).sum(axis=1)


def _assign_annotators(design, batch, rng):
    size = design.votes_per_item
    slot_count = max(size, 2)
    item, slot = np.divmod(np.arange(design.item_count * slot_count), slot_count)
    if design.assignment == "teams":
        annotator = batch[item] * slot_count + slot
    elif design.assignment == "sorted":
        block = (item + rng.integers(BLOCK_ROWS, size=slot_count)[slot]) // BLOCK_ROWS
        annotator = block * slot_count + slot
    else:
        pool_size = 4 * slot_count
        annotator = rng.random((design.item_count, pool_size)).argsort(axis=1)[item, slot]
        if design.assignment == "batches":  # half of the workers are new in each
            annotator += batch[item] * pool_size // 2
    # At one vote an item, a tenth get a second, without which nothing could be learned.
    kept = (slot < size) | (rng.random(design.item_count) < 0.1)[item]
    return item[kept], annotator[kept]


def _simulate_labels(design, truth, item, annotator, rng):
    class_count, annotator_count = design.class_count, annotator.max() + 1
    skill = (
        np.full(annotator_count, 0.85)
        if design.crowd == "equal"
        else rng.uniform(0.62, 0.97, annotator_count)
    )
    confusion = np.where(
        np.eye(class_count), skill[:, None, None], (1 - skill[:, None, None]) / (class_count - 1)
    )
    marginal = rng.dirichlet(np.full(class_count, 0.5), annotator_count)[:, None]
    if design.crowd == "biased":
        confusion = 0.8 * confusion + 0.2 * marginal
    if design.crowd == "spammers":
        confusion = np.where(rng.random((annotator_count, 1, 1)) < 0.3, marginal, confusion)
    label = _sample_classes(confusion[annotator, truth[item]], rng)
    if design.crowd == "lured":  # each item has a wrong class that draws votes at a rate of its own
        distractor = (truth + rng.integers(1, class_count, len(truth))) % class_count
        label = np.where(
            rng.random(len(item)) < rng.beta(0.4, 2.6, len(truth))[item], distractor[item], label
        )
    return label


def _simulate_labeling_functions(design, truth, rng):
    """Each function votes for one class or abstains. A spammer votes independently of the class."""
    target = np.tile(np.arange(design.class_count), design.votes_per_item)
    recall, false_positive_rate = (
        np.full(len(target), 0.5),
        np.full(len(target), 0.05 / (design.class_count - 1)),
    )
    if design.crowd != "equal":
        recall, false_positive_rate = (
            rng.uniform(0.3, 0.8, len(target)),
            false_positive_rate * rng.uniform(0.2, 2, len(target)),
        )
    if design.crowd == "spammers":
        recall = np.where(rng.random(len(target)) < 0.3, false_positive_rate, recall)
    item, function = np.nonzero(
        rng.random((len(truth), len(target)))
        < np.where(truth[:, None] == target, recall, false_positive_rate)
    )
    return item, function, target[function]


def simulate_missed_positives(votes_per_item, recall=0.45, item_count=1_200, seed=0):
    """A crowd of 60 that rarely gives a false positive, and finds only about `recall` of the true ones."""
    rng = np.random.default_rng(seed)
    truth = 1 * (rng.random(item_count) < 0.3)
    item = np.arange(item_count).repeat(votes_per_item)
    annotator = rng.random((item_count, 60)).argsort(axis=1)[:, :votes_per_item].ravel()
    logits = np.where(truth, logit(recall), -3.2)[item] + rng.normal(0, 0.7, 60)[annotator]
    label = 1 * (rng.random(len(item)) < expit(logits))
    return Project(
        pd.DataFrame({"item": item, "annotator": annotator, "label": label}), pd.Series(truth), None
    )
