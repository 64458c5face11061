"""The synthetic data and annotators of the CrowdTeacher paper (Sotoodeh, Xiong and Ho 2021).

The paper gives the families of the distributions but not their parameters; the values here are ours.
"""

from typing import Any

import numpy as np
import pandas as pd

from labelkit.core.seeds import RandomState, create_generator
from labelkit.data.alignment import to_label_series
from labelkit.simulate.crowds import SimulatedCrowd

COLUMNS_PER_FAMILY = 5
INTERACTION_COUNT = 20
ANNOTATOR_COUNT = 5
VOTE_COUNT_PROBABILITIES = np.array([0.55, 0.27, 0.13, 0.05])  # of 2 to 5 votes, given more than 1
FALSE_POSITIVE_SCALE = 0.01


def make_paper_data(
    item_count: int = 2_000, positive_proportion: float = 0.25, random_state: RandomState = 0
) -> tuple[pd.DataFrame, pd.Series]:
    """Generate 40 features from 8 distribution families, and binary labels.

    Args:
        item_count: The number of rows.
        positive_proportion: The proportion of items with label 1.
        random_state: The seed for the distributions' parameters, the rows and the label function.

    Returns:
        The features, and labels that are 1 on the items where a random quadratic function is lowest.
    """
    rng = create_generator(random_state)
    size = (item_count, COLUMNS_PER_FAMILY)

    def sample_parameters(low: float, high: float) -> Any:
        return rng.uniform(low, high, COLUMNS_PER_FAMILY)

    families = {
        "normal": rng.normal(sample_parameters(-5, 5), sample_parameters(0.5, 3), size),
        "beta": rng.beta(sample_parameters(1, 5), sample_parameters(1, 5), size),
        "wald": rng.wald(sample_parameters(1, 3), sample_parameters(2, 6), size),
        "laplace": rng.laplace(sample_parameters(-5, 5), sample_parameters(0.5, 2), size),
        "binomial": rng.binomial(10, sample_parameters(0.2, 0.8), size),
        "multinomial": rng.multinomial(20, rng.dirichlet(np.full(COLUMNS_PER_FAMILY, 5.0)), item_count),
        "geometric": rng.geometric(sample_parameters(0.3, 0.7), size),
        "poisson": rng.poisson(sample_parameters(1, 8), size),
    }
    features = pd.DataFrame(
        {f"{name}{i}": values[:, i] for name, values in families.items() for i in range(COLUMNS_PER_FAMILY)}
    ).rename_axis("item")
    standardized = ((features - features.mean()) / features.std()).to_numpy()
    first, second = rng.integers(standardized.shape[1], size=(2, INTERACTION_COUNT))
    score = standardized @ rng.normal(size=standardized.shape[1])
    score += (standardized[:, first] * standardized[:, second]) @ rng.normal(
        scale=0.5, size=INTERACTION_COUNT
    )
    is_positive = score <= np.quantile(score, positive_proportion)
    return features, pd.Series(is_positive.astype(np.int64), features.index, name="label")


def simulate_paper_crowd(
    truth: Any,
    tau: float = 0.2,
    *,
    reliability: tuple[float, float] = (4.0, 2.0),
    flip_rate: float = 0.05,
    random_state: RandomState = 0,
) -> SimulatedCrowd:
    """Simulate five annotators with varying recall and a false positive rate near 0.

    Args:
        truth: Labels of 0 and 1. The index of a Series gives the item ids.
        tau: The proportion of items with one label. Items have 2.68 − 1.68 tau labels on average.
        reliability: The parameters of the Beta distribution of each annotator's recall.
        flip_rate: The proportion of labels that is flipped before the annotators see them.
        random_state: The seed.
    """
    rng = create_generator(random_state, "paper crowd")
    labels = to_label_series(truth, "true labels")
    item_count = len(labels)
    skill = rng.beta(*reliability, ANNOTATOR_COUNT)
    observed = labels.to_numpy(dtype=bool) ^ (rng.random(item_count) < flip_rate)
    vote_counts = 1 + rng.choice(ANNOTATOR_COUNT, item_count, p=[tau, *(1 - tau) * VOTE_COUNT_PROBABILITIES])
    item, annotator = np.nonzero(
        rng.random((item_count, ANNOTATOR_COUNT)).argsort(axis=1) < vote_counts[:, None]
    )
    positive_probability = np.where(
        observed[item], skill[annotator], FALSE_POSITIVE_SCALE * (1 - skill[annotator])
    )
    label = (rng.random(len(item)) < positive_probability).astype(np.int64)
    votes = pd.DataFrame({"item": labels.index.take(item), "annotator": annotator, "label": label})
    return SimulatedCrowd(votes, pd.Series(skill, name="skill").rename_axis("annotator"))
