"""Synthesizers, which sample new rows from the distribution of a table."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.preprocessing import OneHotEncoder

from labelkit.core.errors import InputError, format_values
from labelkit.core.partitions import MAX_PARTITION_CELLS, InMemoryPartitions
from labelkit.training.sdv_adapter import SDV_MODELS, SdvSynthesizer

MAX_FIT_ROWS = 20_000


@runtime_checkable
class Synthesizer(Protocol):
    def sample(self, table: pd.DataFrame, n_rows: int, seed: int) -> pd.DataFrame:
        """Fit `table` and sample `n_rows` rows with its columns. Discrete columns have the dtype `category`."""
        ...


@dataclass(frozen=True)
class GaussianCopula:
    """A Gaussian copula over the empirical marginal distributions.

    Nominal columns (three or more unordered categories) have no ranks. They are sampled jointly from real rows,
    and determine the mean of the Gaussian.
    """

    def sample(self, table: pd.DataFrame, n_rows: int, seed: int) -> pd.DataFrame:
        rng = np.random.default_rng(seed)
        table = table.iloc[rng.permutation(len(table))[:MAX_FIT_ROWS]]
        columns = InMemoryPartitions(
            [column for _, column in table.items()], table.size > MAX_PARTITION_CELLS
        )
        ranks = np.array(columns.map(_compute_midranks).partitions).T
        is_nominal = np.array([_is_nominal(column) for column in columns.partitions])
        # Doubled midranks are small integers, which index a table of quantiles and allow a radix sort.
        doubled_ranks = (2 * ranks.T[~is_nominal]).astype(np.min_scalar_type(2 * len(table)))
        scores = ndtri(np.arange(2 * len(table) + 1) / (2 * len(table) + 2))[doubled_ranks].T
        scores -= scores.mean(axis=0)
        scores /= scores.std(axis=0) + 1e-12
        means = _estimate_category_means(scores, ranks[:, is_nominal])
        scores -= means
        covariance = scores.T @ scores / len(table) + 1e-6 * np.eye(scores.shape[1])
        latent_samples = np.linalg.cholesky(covariance) @ rng.standard_normal((len(covariance), n_rows))
        # Evenly spaced quantiles, assigned by the samples' ranks, preserve the frequency of rare categories.
        rows, step = np.empty((table.shape[1], n_rows), np.int64), len(table) / n_rows
        if is_nominal.any():
            positions = (rng.permutation(n_rows) + rng.random()) * step
            rows[is_nominal] = source_rows = np.lexsort(ranks[:, is_nominal].T)[positions.astype(np.int64)]
            latent_samples += means[source_rows].T
        positions = (latent_samples.argsort().argsort() + rng.random((len(latent_samples), 1))) * step
        sorted_rows = doubled_ranks.argsort(kind="stable")
        rows[~is_nominal] = np.take_along_axis(sorted_rows, positions.astype(np.int64), axis=1)
        return pd.DataFrame(
            {name: table[name].array.take(row) for name, row in zip(table, rows, strict=True)}
        )


def _is_nominal(column: pd.Series) -> bool:
    has_order = pd.api.types.is_numeric_dtype(column) or getattr(column.dtype, "ordered", False)
    return not has_order and column.nunique(dropna=False) > 2


def _estimate_category_means(scores: np.ndarray, categories: np.ndarray) -> np.ndarray:
    """Predict `scores` from the one-hot `categories` by ridge regression."""
    if not (categories.size and scores.size):
        return np.zeros_like(scores)
    design = OneHotEncoder().fit_transform(categories)
    gram = (design.T @ design).toarray() + np.eye(design.shape[1])
    return np.asarray(design @ np.linalg.solve(gram, design.T @ scores))


def _compute_midranks(column: pd.Series) -> np.ndarray:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "f":
        codes = np.unique(column.to_numpy(), return_inverse=True)[1]  # faster than hashing distinct values
    else:
        codes = pd.factorize(column, sort=True, use_na_sentinel=False)[0]
    counts = np.bincount(codes)
    return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[codes])


def resolve_synthesizer(synthesizer: str | Synthesizer) -> Synthesizer:
    """Resolve the name of a synthesizer to an instance. A `Synthesizer` is returned unchanged."""
    if isinstance(synthesizer, Synthesizer):
        return synthesizer
    if synthesizer == "copula":
        return GaussianCopula()
    if synthesizer in SDV_MODELS:
        return SdvSynthesizer(synthesizer)
    names = format_values(["copula", *SDV_MODELS])
    raise InputError(
        f"Unknown synthesizer {synthesizer!r}. Choose from {names}, or pass an object with `sample`."
    )
