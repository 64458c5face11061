"""`find_label_issues` on Dask. Per-item results stay on the workers."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from labelkit.confident.find import find_issues_in_partitions, validate_method
from labelkit.confident.flags import FlaggedPartition, concatenate_estimates, estimate_errors_from_posterior
from labelkit.confident.partitions import LabelledData, LabelPartition, split_labels
from labelkit.confident.result import LabelIssues, ScoredPartition
from labelkit.core.errors import InputError
from labelkit.data.labels import (
    NO_LABELS_MESSAGE,
    Labels,
    build_labels,
    build_partition_labels,
    warn_similar_classes,
)
from labelkit.data.probabilities import Probabilities, align_probabilities
from labelkit.distributed.alignment import align_partitions
from labelkit.distributed.ids import DistinctRows, GoldById
from labelkit.distributed.partitions import (
    DaskPartitions,
    PartitionGroup,
    broadcast_value,
    compute_tasks,
    create_task,
    write_partitions,
)
from labelkit.io.output.files import write_directory

NO_CORRECTION_NOTE = (
    "On Dask, gold labels fix only their own items. In memory, they also correct the other labels."
)


@dataclass(frozen=True, eq=False, repr=False)
class DaskLabelIssues(LabelIssues):
    """The result of `find_label_issues` on Dask. Tables with a row for every item are lazy Dask collections."""

    def to_parquet(self, folder: str | Path) -> None:
        """Write issues.parquet, a directory of partitions, atomically."""
        files = {
            "issues.parquet": partial(
                write_partitions,
                self._partitions.concat_tables(lambda partition: partition.table.rename_axis("item")),
            )
        }
        summary = {
            "command": "find_label_issues",
            "method": self.method,
            "error_range": list(self.error_range),
            "flagged": self.n_flagged,
            "notes": self.notes,
        }
        write_directory(Path(folder), files, summary)


def find_issues_on_dask(
    labels: Any, pred_probs: Any = None, method: str = "auto", gold: Any = None
) -> DaskLabelIssues:
    """Run `find_label_issues` where `labels` or `pred_probs` is a Dask collection. `gold` is by item id."""
    validate_method(method)
    if pred_probs is None or method == "cleanlab":
        raise InputError(
            'On Dask, finding label issues needs pred_probs, and a method other than "cleanlab".'
        )
    pairs = align_partitions(labels, pred_probs)
    label_partitions: DaskPartitions[Labels] = DaskPartitions.from_persisted_tasks(
        [create_task(_encode_labels, *pair) for pair in pairs]
    )
    sizes, missing_counts = np.transpose(
        label_partitions.gather(lambda partition: (len(partition.codes), partition.missing_count))
    )
    if not sizes.any():
        raise InputError(NO_LABELS_MESSAGE)
    distinct_labels = label_partitions.sum(
        lambda partition: DistinctRows(pd.DataFrame({"label": partition.classes}))
    ).rows
    gold_by_id = GoldById.from_gold(
        gold, label_partitions.map(lambda partition: partition.items), build_labels(distinct_labels).classes
    )
    (columns,) = compute_tasks(create_task(_align_probability_columns, pairs[0][1], gold_by_id.classes))
    gold_by_id = gold_by_id.recode_classes(columns.classes)

    broadcast_gold, starts = broadcast_value(gold_by_id), np.cumsum(sizes) - sizes
    groups = zip(label_partitions.group_tasks, pairs, starts, strict=True)
    partitions = DaskPartitions.from_persisted_tasks(
        [
            create_task(_build_partitions, broadcast_gold, group, rows, start)
            for group, (_, rows), start in groups
        ]
    )
    data = LabelledData(partitions, gold_by_id.classes, columns.has_named_columns)
    issues = find_issues_in_partitions(
        data,
        method,
        partial(
            label_partitions.map_groups, partial(_build_flagged_partition, gold_by_id, missing_counts.any())
        ),
        is_out_of_sample=False,
    )
    gold_notes = () if gold is None else (NO_CORRECTION_NOTE,)
    issues = replace(
        issues,
        notes=(*warn_similar_classes(gold_by_id.classes), *gold_by_id.notes, *gold_notes, *issues.notes),
    )
    return DaskLabelIssues(**vars(issues))


def _encode_labels(labels: Any, probabilities: Any) -> PartitionGroup[Labels]:
    return PartitionGroup([build_partition_labels(labels, index_source=probabilities)])


def _align_probability_columns(probabilities: Any, classes: pd.Index) -> Probabilities:
    """Resolve the classes from the columns of `probabilities` alone."""
    no_items = pd.Index([])
    return align_probabilities(probabilities[:0].copy(), no_items, no_items, classes)


def _build_partitions(
    gold: GoldById, group: PartitionGroup[Labels], rows: Any, start: int
) -> PartitionGroup[LabelPartition]:
    labels = group.partitions[0].recode_classes(gold.classes)
    rows = rows[labels.has_label] if labels.missing_count else rows
    probabilities = align_probabilities(rows, labels.items, labels.items, gold.classes)
    return PartitionGroup(split_labels(labels.codes, gold.get_codes(labels.items), probabilities, start))


def _build_flagged_partition(
    gold: GoldById, has_missing_labels: bool, label_partitions: list[Labels], scored: list[ScoredPartition]
) -> FlaggedPartition:
    labels = replace(label_partitions[0].recode_classes(gold.classes), is_nullable=has_missing_labels)
    estimate = concatenate_estimates(
        [partition.estimate for partition in scored] or [estimate_errors_from_posterior(None, labels.codes)]
    )
    return FlaggedPartition(labels, estimate, gold.get_codes(labels.items))
