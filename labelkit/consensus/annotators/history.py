"""The sufficient statistics of the annotator models, stored for later batches."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from scipy import sparse

from labelkit.consensus.annotators.vote_records import RECORD_DTYPES, VoteRecords
from labelkit.consensus.columns import ColumnCounts, VoteColumns, build_group_indicator, densify_counts
from labelkit.consensus.partition import VotePartition
from labelkit.core.arrays import FloatArray
from labelkit.core.errors import InputError
from labelkit.core.partitions import Partitions
from labelkit.data.codes import find_indices, to_index

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class History:
    """Sums to which a later batch can be added.

    Attributes:
        counts: Expected votes by column and true class, in the sparse form.
        class_sizes: Expected items by true class.
        corroborated_counts: Per annotator, their votes weighted by the class variance that other evidence explains.
        residuals: The sums of `shared_errors.Residuals`.
        batch_hashes: The `hash_votes` of each batch that was stored without `records`.
        records: The individual votes behind the sums.
    """

    annotators: pd.Index
    classes: pd.Index
    columns: VoteColumns
    counts: sparse.csr_array
    class_sizes: FloatArray
    corroborated_counts: FloatArray
    residuals: FloatArray
    batch_hashes: tuple[int, ...] = ()
    records: VoteRecords = field(default_factory=VoteRecords)

    def recode_ids(self, annotators: pd.Index, classes: pd.Index) -> History:
        """Convert to a new batch's codes: its `annotators`, then the absent ones; `classes` may add classes."""
        annotator, label = find_indices(annotators, self.annotators), find_indices(classes, self.classes)
        is_absent = annotator < 0
        annotator[is_absent] = len(annotators) + np.arange(is_absent.sum())
        all_annotators = to_index([*annotators, *self.annotators[is_absent]], "annotator")
        old, class_count = self.columns, len(classes)
        return History(
            all_annotators,
            classes,
            VoteColumns(annotator[old.annotator], label[old.label], len(all_annotators), class_count),
            self.counts @ build_group_indicator(np.append(label, class_count), class_count + 1).T,
            build_group_indicator(label, class_count) @ self.class_sizes,
            build_group_indicator(annotator, len(all_annotators)) @ self.corroborated_counts,
            self.residuals,
            self.batch_hashes,
            self.records.map_codes(annotator, label),
        )

    def align_counts(self, columns: VoteColumns) -> ColumnCounts:
        """Return `counts` with the row order and the dense or sparse format of `columns`."""
        rows = columns.find_indices(self.columns.annotator, self.columns.label)
        counts = build_group_indicator(rows, len(columns)) @ self.counts
        return counts if columns.is_sparse else densify_counts(counts)

    def save(self, path: Path) -> None:
        """Write the history to the .npz file `path`, without pickle."""
        record_arrays: dict[str, Any] = {
            f"record_{name}": self.records.table[name].to_numpy() for name in RECORD_DTYPES
        }
        np.savez(
            path,
            format_version=FORMAT_VERSION,
            annotators=serialize_ids(self.annotators),
            classes=serialize_ids(self.classes),
            answer_annotator=self.columns.annotator,
            answer_label=self.columns.label,
            counts=self.counts.data,
            counts_class=self.counts.indices,
            counts_start=self.counts.indptr,
            class_mass=self.class_sizes,
            scrutiny=self.corroborated_counts,
            residuals=self.residuals,
            batches=np.array(self.batch_hashes, np.uint64),
            sampling_rate=self.records.sampling_rate,
            **record_arrays,
        )

    @classmethod
    def load(cls, path: Path) -> History:
        """Read and validate the file that `save` wrote to `path`; raise `InputError` if it is missing or corrupt."""
        if not path.is_file():
            raise InputError(
                f"There is no {path}. Pass the directory of an audit that estimated annotator quality."
            )
        try:
            with np.load(path, allow_pickle=False) as archive:
                if "kind" in archive:
                    raise ValueError(f"it is from an audit of kind={str(archive['kind'])!r}")
                version = int(archive["format_version"])
                if version > FORMAT_VERSION:
                    raise ValueError(f"its format version, {version}, needs a newer labelkit")
                names = pd.Index(archive["annotators"]), pd.Index(archive["classes"], name="label")
                columns = VoteColumns(archive["answer_annotator"], archive["answer_label"], *map(len, names))
                cells = archive["counts"], archive["counts_class"], archive["counts_start"]
                counts = sparse.csr_array(cells, (len(columns), columns.class_count + 1))
                sums = archive["class_mass"], archive["scrutiny"], archive["residuals"]
                batch_hashes = tuple(map(int, archive.get("batches", ())))
                history = cls(*names, columns, counts, *sums, batch_hashes, _load_records(archive))
            history._validate_arrays()
        except (OSError, EOFError, ValueError, TypeError, KeyError, BadZipFile) as error:
            raise InputError(f"Cannot read the annotators' history from {path}: {error}.") from error
        return history

    def _validate_arrays(self) -> None:
        self.counts.check_format(full_check=True)
        columns = self.columns
        # It raises if a code is out of range or no integer.
        np.ravel_multi_index(
            (columns.annotator, columns.label), (columns.annotator_count, columns.class_count)
        )
        shapes = (
            self.class_sizes.shape,
            self.corroborated_counts.shape,
            self.residuals.shape,
            columns.annotator.shape,
        )
        if shapes != ((columns.class_count,), (columns.annotator_count,), (3,), (len(columns),)):
            raise ValueError("its tables do not match its annotators and classes")
        if not (self.annotators.is_unique and self.classes.is_unique):
            raise ValueError("it names an annotator or a class twice")
        sums = np.concatenate(
            [self.counts.data, self.class_sizes, self.corroborated_counts, np.abs(self.residuals)]
        )
        if not ((sums >= 0) & (sums < 2**53)).all():
            raise ValueError("some of its counts are missing, negative or impossibly large")
        table = self.records.table
        record_columns = np.ravel_multi_index(
            (table["annotator"], table["label"]), (columns.annotator_count, columns.class_count)
        )
        if not (
            np.isin(record_columns, columns.annotator * columns.class_count + columns.label).all()
            and table["weight"].between(0, 2**53).all()
            and table["probability_correct"].between(0, 1.001).all()
            and 0 < self.records.sampling_rate <= 1
        ):
            raise ValueError("its vote records do not match its counts, or have values out of range")


def _load_records(archive: Mapping[str, np.ndarray]) -> VoteRecords:
    if "sampling_rate" not in archive:
        return VoteRecords()
    columns = {
        name: archive[f"record_{name}"].astype(dtype, casting="safe") for name, dtype in RECORD_DTYPES.items()
    }
    return VoteRecords(pd.DataFrame(columns), float(archive["sampling_rate"]))


def hash_votes(partitions: Partitions[VotePartition], annotators: pd.Index, classes: pd.Index) -> int:
    """Hash the (item, annotator, label) triples, independently of their order, codes and partitioning.

    Args:
        partitions: The coded votes.
        annotators: The id of each annotator code.
        classes: The class of each label code.

    Returns:
        An unsigned 64-bit hash.
    """
    return partitions.sum(partial(_sum_vote_hashes, _hash_ids(annotators), _hash_ids(classes))) % 2**64


def _sum_vote_hashes(annotators: np.ndarray, classes: np.ndarray, partition: VotePartition) -> int:
    columns = partition.columns
    by_column = pd.util.hash_array(3 * annotators[columns.annotator] + classes[columns.label])
    return int(
        np.add.reduceat(by_column[partition.column], partition.starts[:-1]) @ _hash_ids(partition.items)
    )


def _hash_ids(ids: pd.Index) -> np.ndarray:
    """Hash `ids` to odd integers, which are invertible modulo 2**64."""
    values = (
        np.asarray(ids, np.int64)
        if ids.dtype.kind in "iu"
        else np.asarray(ids.map(str) if ids.dtype == object else ids.astype(str), object)
    )
    return np.asarray(pd.util.hash_array(values, categorize=False) | 1)


def serialize_ids(ids: pd.Index) -> np.ndarray:
    """Convert `ids` to an array that needs no pickle; non-numeric ids become strings."""
    return np.asarray(ids) if ids.dtype.kind in "iufb" else np.array([str(value) for value in ids])
