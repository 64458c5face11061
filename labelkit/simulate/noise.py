"""Simulated label noise."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from labelkit.core.arrays import FloatArray, compute_softmax
from labelkit.core.errors import InputError
from labelkit.core.progress import report_progress
from labelkit.core.seeds import RandomState, create_generator
from labelkit.data.alignment import to_features, to_label_series
from labelkit.data.codes import encode_labels


@report_progress("Adding label noise")
def add_label_noise(
    truth: Any,
    rate: float,
    kind: Literal["uniform", "class", "instance"] = "uniform",
    *,
    features: Any = None,
    random_state: RandomState = 0,
) -> pd.Series:
    """Replace a proportion `rate` of the labels, in expectation, with wrong ones.

    Args:
        truth: The true labels.
        rate: The expected proportion of wrong labels.
        kind: "uniform" flips to any other class. "class" flips each class to the next, at a rate between half
            and one and a half times `rate`. "instance" flips an item to the nearest other class, more often
            the nearer that is.
        features: A numeric matrix, for "instance".
        random_state: The seed.

    Returns:
        The noisy labels, under the ids of `truth`.

    Examples:
        >>> import labelkit as lk
        >>> truth = ["oak", "elm"] * 5_000
        >>> round(float((lk.add_label_noise(truth, 0.2) != truth).mean()), 1)
        0.2
    """
    if features is not None and kind in ("uniform", "class"):
        raise InputError(f'kind={kind!r} does not use features. Omit them, or pass kind="instance".')
    rng = create_generator(random_state, "noise")
    labels = to_label_series(truth, "true labels")
    codes, classes = encode_labels(labels)
    item_count, class_count = len(codes), len(classes)
    flip_weights: FloatArray
    if kind == "uniform":
        flip_weights, wrong_codes = (
            np.ones(item_count),
            (codes + rng.integers(1, class_count, item_count)) % class_count,
        )
    elif kind == "class":
        flip_weights, wrong_codes = (
            rng.permutation(np.linspace(0.5, 1.5, class_count))[codes],
            (codes + 1) % class_count,
        )
    elif kind == "instance" and features is not None:
        points = np.asarray(to_features(features), dtype=np.float64)
        points = (points - points.mean(axis=0)) / (points.std(axis=0) + 1e-12)
        centroids = np.array([points[codes == code].mean(axis=0) for code in range(class_count)])
        logits = points @ centroids.T - (centroids**2).sum(axis=1) / 2
        other_probabilities = compute_softmax(logits / logits.std())
        other_probabilities[np.arange(item_count), codes] = 0
        flip_weights, wrong_codes = (
            other_probabilities.sum(axis=1).argsort().argsort() + 1.0,
            other_probabilities.argmax(axis=1),
        )
    else:
        raise InputError(f'kind must be "uniform", "class", or "instance" with features; got {kind!r}.')
    is_flipped = rng.random(item_count) < rate * flip_weights / flip_weights.mean()
    return pd.Series(classes.take(np.where(is_flipped, wrong_codes, codes)), labels.index, name="label")
