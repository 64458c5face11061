"""A record of individual votes, by which a later batch is compared with the earlier ones."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labelkit.consensus.posterior import Posterior
from labelkit.core.arrays import BoolArray, IntArray
from labelkit.core.partitions import Partitions

type HashArray = NDArray[np.uint64]

MAX_RECORD_COUNT = 2_000_000
RECORD_DTYPES = {
    "item_hash": np.uint64,
    "batch": np.int32,
    "annotator": np.int32,
    "label": np.int16,
    "weight": np.float32,
    "probability_correct": np.float32,
}


def _build_empty_table() -> pd.DataFrame:
    return pd.DataFrame({name: np.empty(0, dtype) for name, dtype in RECORD_DTYPES.items()})


@dataclass(frozen=True, eq=False)
class VoteRecords:
    """All votes, or above `MAX_RECORD_COUNT` those of a sample of the items.

    Attributes:
        table: A row per vote, with the columns of `RECORD_DTYPES`.
        sampling_rate: The proportion of items that `is_sampled` accepts.
    """

    table: pd.DataFrame = field(default_factory=_build_empty_table)
    sampling_rate: float = 1.0

    @classmethod
    def from_posteriors(
        cls, posteriors: Partitions[Posterior], vote_count: float, *, gold_only: bool = False
    ) -> VoteRecords:
        """Record the votes of a sample of items, about `MAX_RECORD_COUNT` at most.

        Args:
            posteriors: The fitted partitions.
            vote_count: The total number of votes, which sets the sampling rate.
            gold_only: Whether to record only the votes on gold items.
        """
        sampling_rate = min(MAX_RECORD_COUNT / vote_count, 1.0)
        tables = posteriors.gather(partial(_record_votes, sampling_rate, gold_only))
        return cls(pd.concat(tables, ignore_index=True), sampling_rate)

    def append_batch(self, batch: VoteRecords) -> VoteRecords:
        """Append `batch` under the next batch number, and resample to at most `MAX_RECORD_COUNT` rows."""
        if self.table.empty:
            return batch
        vote_count = sum(len(records.table) / records.sampling_rate for records in (self, batch))
        sampling_rate = min(MAX_RECORD_COUNT / vote_count, self.sampling_rate, batch.sampling_rate)
        numbered = batch.table.assign(batch=np.int32(self.table["batch"].max() + 1))
        table = pd.concat([self.table, numbered], ignore_index=True)
        return VoteRecords(table[is_sampled(table["item_hash"].to_numpy(), sampling_rate)], sampling_rate)

    def map_codes(self, annotator_codes: IntArray, label_codes: IntArray) -> VoteRecords:
        """Replace each annotator and label code by its entry in `annotator_codes` and `label_codes`."""
        table = self.table.assign(
            annotator=annotator_codes[self.table["annotator"]], label=label_codes[self.table["label"]]
        )
        return replace(self, table=table.astype(RECORD_DTYPES))


def hash_items(items: pd.Index) -> HashArray:
    """Hash the ids `items` so that 7, 7.0 and "7" match, as the type of an id column can differ between exports."""
    if items.dtype.kind in "iu":
        return np.asarray(pd.util.hash_array(np.asarray(items, np.int64)))
    texts = (items.map(str) if items.dtype == object else items).astype("string[pyarrow]")
    suffix = r"\.0" if items.dtype.kind == "f" else ""
    is_integer = np.asarray(texts.str.fullmatch(rf"(?:0|-?[1-9][0-9]{{0,17}}){suffix}"), dtype=bool)
    hashes = np.empty(len(items), np.uint64)
    hashes[is_integer] = hash_items(items[is_integer].astype(np.int64))
    hashes[~is_integer] = pd.util.hash_array(np.asarray(texts[~is_integer], object), categorize=False)
    return hashes


def combine_keys(hashes: HashArray | pd.Series, codes: IntArray | pd.Series) -> HashArray:
    """Hash each pair of `hashes` and `codes`."""
    return np.asarray(pd.util.hash_array(np.asarray(hashes) + np.asarray(codes).astype(np.uint64)))


def is_sampled(item_hashes: HashArray, sampling_rate: float) -> BoolArray:
    """Test which `item_hashes` are in the deterministic sample of proportion `sampling_rate`."""
    return item_hashes / 2.0**64 <= sampling_rate


def _record_votes(sampling_rate: float, gold_only: bool, posterior: Posterior) -> pd.DataFrame:
    votes, item_hashes = posterior.partition.votes, hash_items(posterior.partition.items)
    is_kept = (is_sampled(item_hashes, sampling_rate) & ((posterior.partition.gold >= 0) | (not gold_only)))[
        votes.item
    ]
    item, label = votes.item[is_kept], votes.label[is_kept]
    columns = {
        "item_hash": item_hashes[item],
        "batch": 0,
        "annotator": votes.annotator[is_kept],
        "label": label,
        "weight": votes.weight[is_kept],
        "probability_correct": posterior.probabilities[item, label],
    }
    return pd.DataFrame(columns).astype(RECORD_DTYPES)
