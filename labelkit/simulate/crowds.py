"""Simulated annotators."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from labelkit.core.arrays import IntArray
from labelkit.core.errors import InputError, format_count
from labelkit.core.progress import report_progress
from labelkit.core.seeds import RandomState, create_generator
from labelkit.data.alignment import to_label_series
from labelkit.data.codes import encode_labels


@dataclass(frozen=True, eq=False, repr=False)
class SimulatedCrowd:
    """Simulated votes.

    Attributes:
        votes: A long table of item, annotator and label.
        skill: The accuracy that each annotator was given.
    """

    votes: pd.DataFrame
    skill: pd.Series

    def __repr__(self) -> str:
        counts = format_count(len(self.votes), "vote"), format_count(len(self.skill), "annotator")
        return f"SimulatedCrowd({', '.join(counts)})"


@report_progress("Simulating votes")
def simulate_crowd(
    truth: Any,
    skill: Sequence[float] | Any,
    votes_per_item: int = 3,
    *,
    hard_share: float = 0.0,
    lure: float = 0.0,
    random_state: RandomState = 0,
) -> SimulatedCrowd:
    """Simulate annotators with given accuracies, whose errors are uniform over the other classes.

    Args:
        truth: The true labels. The index of a Series gives the item ids.
        skill: Each annotator's accuracy. 1 / class_count is random, and less is adversarial.
        votes_per_item: How many annotators, drawn at random, label each item.
        hard_share: The proportion of items on which half of the votes are uniformly random.
        lure: Correlates errors. Each item has one wrong class that attracts each vote at a rate of its own,
            and this is the mean of those rates.
        random_state: The seed.

    Returns:
        The `votes` as a long table, and each annotator's `skill`.

    Examples:
        >>> import labelkit as lk
        >>> lk.simulate_crowd(["oak", "elm"] * 50, skill=[0.9, 0.8, 0.7, 0.5]).votes.shape
        (300, 3)
    """
    rng = create_generator(random_state, "crowd")
    labels = to_label_series(truth, "true labels")
    codes, classes = encode_labels(labels)
    skills, item_count, class_count = np.asarray(skill, dtype=np.float64), len(codes), len(classes)
    item = np.arange(item_count).repeat(votes_per_item)
    annotator = _sample_without_replacement(rng, item_count, votes_per_item, len(skills)).ravel()

    def sample_other_class(label: IntArray) -> IntArray:
        return (label + rng.integers(1, class_count, len(label))) % class_count

    label = np.where(rng.random(len(item)) < skills[annotator], codes[item], sample_other_class(codes[item]))
    is_random = (rng.random(item_count) < hard_share)[item] & (rng.random(len(item)) < 0.5)
    label = np.where(is_random, rng.integers(class_count, size=len(item)), label)
    if lure:
        is_distracted = rng.random(len(item)) < rng.beta(3 * lure, 3 * (1 - lure), item_count)[item]
        label = np.where(is_distracted, sample_other_class(codes)[item], label)
    votes = pd.DataFrame(
        {"item": labels.index.take(item), "annotator": annotator, "label": classes.take(label)}
    )
    return SimulatedCrowd(votes, pd.Series(skills, name="skill").rename_axis("annotator"))


def _sample_without_replacement(
    rng: np.random.Generator, row_count: int, size: int, population: int
) -> IntArray:
    """Sample `size` distinct integers below `population` per row, by Floyd's algorithm."""
    if size > population:
        raise InputError(f"votes_per_item={size} exceeds the number of annotators in skill, {population}.")
    samples = np.empty((row_count, size), dtype=np.int64)
    for column, max_value in enumerate(range(population - size, population)):
        sample = rng.integers(max_value + 1, size=row_count)
        samples[:, column] = np.where((samples[:, :column] == sample[:, None]).any(axis=1), max_value, sample)
    return samples
