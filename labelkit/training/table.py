"""Features as one dense table that distinguishes discrete from continuous columns."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.utils.extmath import randomized_svd

from labelkit.core.arrays import BoolArray, FloatArray
from labelkit.core.backends import NUMPY, Backend, DeviceArray
from labelkit.core.partitions import gather_rows
from labelkit.data.alignment import Features
from labelkit.models.encoding import EncodedTable, TableEncoder

MAX_DISCRETE_VALUES = 50  # integer columns with more distinct values, such as prices, are continuous
MAX_SVD_COMPONENTS = 384
TEXT_VARIANCE = 64  # the total variance of the terms, and of each embedding; stored models depend on it
TERM_SCALE_WITH_EMBEDDINGS = 0.3  # at full scale, the networks use rare words to memorize label errors
MAX_SAMPLE_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """Standardized numbers, then category codes.

    Attributes:
        is_discrete: Which columns are swapped and not interpolated.
        category_counts: The number of codes of each of the last columns, which are the categories.
        has_terms: Whether some columns are SVD components of text or sparse features.
    """

    values: FloatArray
    is_discrete: BoolArray
    category_counts: list[int]
    has_terms: bool = False

    def build_inputs(self, values: DeviceArray = None, backend: Backend = NUMPY) -> DeviceArray:
        """Build the network inputs from `values` (default: the table's own) on `backend`, with one-hot categories."""
        values = self.values if values is None else values
        if not self.category_counts:
            return values
        numeric_count = values.shape[1] - len(self.category_counts)
        xp, shape = backend.xp, (len(values), numeric_count + sum(self.category_counts))
        inputs = xp.zeros(shape, dtype=xp.float32, device=values.device)
        inputs[:, :numeric_count] = values[:, :numeric_count]
        offsets = backend.upload(numeric_count + np.cumsum([0, *self.category_counts[:-1]]))
        rows = xp.arange(len(values), device=values.device)[:, None]
        inputs[rows, xp.asarray(values[:, numeric_count:], dtype=xp.int64) + offsets] = 1
        return inputs

    def to_frame(self) -> pd.DataFrame:
        """Convert to a synthesizer's input. Discrete columns have the dtype `category`, ordered if numeric."""
        names = [f"x{column}" for column in range(len(self.is_discrete))]
        values = gather_rows(self.values, np.arange(len(self.values)))  # a copy by pandas would transpose
        frame = pd.DataFrame(values, columns=names, copy=False)
        numeric_count = len(self.is_discrete) - len(self.category_counts)
        indices = np.flatnonzero(self.is_discrete).tolist()
        dtypes = {names[index]: pd.CategoricalDtype(ordered=index < numeric_count) for index in indices}
        return frame.astype(dtypes) if dtypes else frame


@dataclass(frozen=True, eq=False)
class Preprocessor:
    """An encoder, and a projection that turns text or sparse columns into a few hundred dense ones."""

    encoder: TableEncoder
    projection: FloatArray
    offset: FloatArray

    @classmethod
    def fit(cls, features: Features, seed: int) -> tuple[Preprocessor, FeatureTable]:
        """Fit to `features`, and return the preprocessor with their table. `seed` is for the randomized SVD."""
        encoder = TableEncoder.fit(features)
        encoder.validate_usable_columns()
        encoded = encoder.transform(features)
        preprocessor = cls(encoder, *_fit_projection(encoded, seed))
        return preprocessor, preprocessor._build_table(encoded)

    def transform(self, features: Features) -> FeatureTable:
        """Encode `features` in the same way as the training features."""
        return self._build_table(self.encoder.transform(features))

    def _build_table(self, encoded: EncodedTable) -> FeatureTable:
        terms = encoded.terms @ self.projection - self.offset
        components = np.hstack([terms, encoded.embeddings * TEXT_VARIANCE**0.5])
        is_low_cardinality = encoded.is_integer.copy()
        sample = encoded.numbers[:: 1 + len(encoded.numbers) // MAX_SAMPLE_ROWS]
        for column in np.flatnonzero(is_low_cardinality):
            is_low_cardinality[column] = len(pd.unique(sample[:, column])) <= MAX_DISCRETE_VALUES
        values = encoded.numbers
        if components.size or encoded.categories.size:
            values = np.hstack([values, components, encoded.categories], dtype=np.float32)
        is_discrete = np.r_[
            is_low_cardinality,
            np.zeros(components.shape[1], bool),
            np.ones(encoded.categories.shape[1], bool),
        ]
        return FeatureTable(values, is_discrete, encoded.category_counts, has_terms=terms.shape[1] > 0)


def _fit_projection(encoded: EncodedTable, seed: int) -> tuple[FloatArray, FloatArray]:
    """Fit a truncated SVD of the terms, with one scale for all components. Return its matrix and offset."""
    terms = encoded.terms[:: 1 + encoded.terms.shape[0] // MAX_SAMPLE_ROWS]
    component_count = min(MAX_SVD_COMPONENTS, *terms.shape)
    if not component_count:
        return np.zeros((0, 0), dtype=np.float32), np.zeros(0, dtype=np.float32)
    projection = randomized_svd(terms, component_count, n_iter=2, random_state=seed)[2].T
    components = terms @ projection
    scale = np.sqrt(min(component_count, TEXT_VARIANCE) / max(components.var(axis=0).sum(), 1e-12))
    scale *= TERM_SCALE_WITH_EMBEDDINGS if encoded.embeddings.size else 1
    offset = components.mean(axis=0) * scale
    return np.ascontiguousarray(projection * scale, np.float32), offset.astype(np.float32)
