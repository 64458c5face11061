"""Perturbation of each row toward a nearby synthetic row, in proportion to its label's certainty."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from labelkit.core.arrays import FloatArray, IntArray, compute_row_dots
from labelkit.core.backends import NUMPY, Backend, DeviceArray
from labelkit.core.partitions import split_range
from labelkit.training.synthesizers import Synthesizer
from labelkit.training.table import FeatureTable

# The nearest tenth of this many rows is close to the nearest tenth of any larger number, at a cost linear in rows.
MAX_SYNTHETIC_ROWS = 2_000
BLOCK_ROWS = 256


@dataclass(frozen=True, eq=False)
class Perturbation:
    """The synthetic rows toward which the rows of `table` are perturbed.

    Attributes:
        partners: Indices into `synthetic`, of shape (row_count, partner_count).
        strength: alpha * certainty, of shape (row_count,).
        backend: Holds the table and the perturbed rows.
    """

    table: FeatureTable
    synthetic: FloatArray
    partners: IntArray
    strength: FloatArray
    backend: Backend = NUMPY

    @classmethod
    def from_table(
        cls,
        table: FeatureTable,
        strength: FloatArray,
        synthesizer: Synthesizer,
        partner_count: int,
        neighbor_proportion: float,
        rng: np.random.Generator,
        search_backend: Backend,
        backend: Backend,
    ) -> Perturbation:
        """Fit `synthesizer` to `table`, and sample each row's partners from its nearest synthetic rows."""
        frame = table.to_frame()
        samples = synthesizer.sample(frame, min(len(frame), MAX_SYNTHETIC_ROWS), int(rng.integers(2**31)))
        synthetic = samples[frame.columns].to_numpy(dtype=np.float32)
        neighbor_count = max(1, round(neighbor_proportion * len(synthetic)))
        partners = sample_partners(
            table.build_inputs(),
            table.build_inputs(synthetic),
            partner_count,
            neighbor_count,
            rng,
            search_backend,
        )
        return cls(table, synthetic, partners, strength.astype(np.float32), backend)

    @cached_property
    def _values(self) -> DeviceArray:
        return self.backend.upload(self.table.values)

    def perturb_rows(self, rng: np.random.Generator) -> DeviceArray:
        """Return a perturbed copy of `table.values`, using one random partner per row.

        A continuous value x becomes x + strength * (partner - x). Of the discrete columns, a random
        round(strength * column_count) take the partner's value.
        """
        upload, values, discrete_columns = (
            self.backend.upload,
            self._values,
            np.flatnonzero(self.table.is_discrete),
        )
        partner_index = rng.integers(self.partners.shape[1], size=len(values))
        perturbed = upload(self.synthetic)[upload(self.partners[np.arange(len(values)), partner_index])]
        swap_count = np.round(self.strength * len(discrete_columns))
        swap_rank = rng.permuted(
            np.tile(np.arange(len(discrete_columns), dtype=np.int32), (len(values), 1)), axis=1
        )
        columns, is_swapped = upload(discrete_columns), upload(swap_rank < swap_count[:, None])
        discrete_values = self.backend.xp.where(is_swapped, perturbed[:, columns], values[:, columns])
        perturbed -= values
        perturbed *= upload(self.strength)[:, None]
        perturbed += values
        perturbed[:, columns] = discrete_values
        return perturbed


def sample_partners(
    rows: FloatArray,
    synthetic: FloatArray,
    partner_count: int,
    neighbor_count: int,
    rng: np.random.Generator,
    backend: Backend = NUMPY,
) -> IntArray:
    """Sample uniformly from each row's `neighbor_count` nearest `synthetic` rows, by Euclidean distance.

    Returns:
        Indices into `synthetic`, of shape (row_count, partner_count).
    """
    neighbor_indices = rng.integers(neighbor_count, size=(len(rows), partner_count), dtype=np.int32)
    half_norms, references = (
        backend.upload(compute_row_dots(synthetic, synthetic) / 2),
        backend.upload(synthetic),
    )

    def sample_block(block: slice) -> IntArray:
        # Squared and halved, up to a constant per row.
        distances = half_norms - backend.upload(rows[block]) @ references.T
        nearest = backend.sort_rows(backend.find_smallest(distances, neighbor_count))
        partners = backend.take_columns(nearest, backend.upload(neighbor_indices[block]))
        return backend.download(partners).astype(np.int32)

    blocks = split_range(len(rows), backend.get_block_rows(BLOCK_ROWS, max(synthetic.shape)))
    return np.concatenate(backend.map_tasks(sample_block, blocks))
