"""The pooling modes and activations of sentence-transformers, by its names for them."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, ndtr

from labelkit.core.arrays import FloatArray
from labelkit.core.backends import Backend, DeviceArray


def _compute_weighted_mean(states: DeviceArray, start: int, backend: Backend) -> DeviceArray:
    weights = start + 1 + np.arange(states.shape[1], dtype=np.float32)
    return backend.upload(weights / weights.sum()) @ states


# Each takes states of shape (text_count, token_count, dimension_count), and the index of their first token.
POOLING_FUNCTIONS: dict[str, Callable[[DeviceArray, int, Backend], DeviceArray]] = {
    "cls": lambda states, *_: states[:, 0],
    "lasttoken": lambda states, *_: states[:, -1],
    "max": lambda states, _, backend: backend.xp.amax(states, axis=1),
    "mean": lambda states, *_: states.mean(axis=1),
    "mean_sqrt_len_tokens": lambda states, *_: states.sum(axis=1) / states.shape[1] ** 0.5,
    "weightedmean": _compute_weighted_mean,
}
ACTIVATION_FUNCTIONS: dict[str, Callable[[FloatArray], FloatArray]] = {
    "Identity": lambda values: values,
    "Tanh": np.tanh,
    "ReLU": lambda values: values.clip(min=0),
    "GELU": lambda values: values * ndtr(values),
    "Sigmoid": expit,
}
