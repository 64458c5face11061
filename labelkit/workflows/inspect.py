"""`inspect`: preview how files are read, without computing or writing anything."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from labelkit.data.annotations import Annotations
from labelkit.data.registry import DEFAULT_KIND, get_kind
from labelkit.io.annotations.votes import Paths, list_files, read_questions
from labelkit.io.item_tables.labelled_table import LabelledTable, read_labelled_table
from labelkit.io.layouts.selection import NoAnnotatorsError

MAX_PREVIEW_ROWS = 5


@dataclass(frozen=True, eq=False)
class Preview:
    """One question as it was read. `class_counts` counts the votes for each class, level or side."""

    kind: str
    sizes: Mapping[str, int]
    class_counts: pd.Series
    first_rows: pd.DataFrame
    content: tuple[str, ...]
    skipped: Mapping[str, int]
    notes: tuple[str, ...]


def inspect_files(paths: Paths, **read_options: Any) -> dict[str, Preview]:
    """Preview each question in `paths` as `audit` reads it, or a table without annotators as `clean` does.

    `read_options` are the keyword arguments of `read_questions`.
    """
    try:
        return {
            name: _preview_annotations(votes) for name, votes in read_questions(paths, **read_options).items()
        }
    except NoAnnotatorsError:
        is_categorical = get_kind(read_options.get("kind") or DEFAULT_KIND).codec.is_categorical
        if not is_categorical or any(read_options.get(option) is not None for option in ("order", "missing")):
            raise
    table = read_labelled_table(
        list_files(paths)[0],
        read_options.get("label"),
        read_options.get("item"),
        exact_labels=read_options.get("exact_labels", False),
        encoding=read_options.get("encoding"),
    )
    return {str(table.labels.name): _preview_table(table)}


def _preview_annotations(annotations: Annotations) -> Preview:
    votes, first = annotations.votes, slice(MAX_PREVIEW_ROWS)
    counts = pd.Series(
        np.bincount(votes.label, annotations.times_given, votes.class_count).astype(int), annotations.classes
    )
    counts = get_kind(annotations.kind).codec.count_classes(counts)
    rows = pd.DataFrame(
        {
            "item": annotations.items.take(votes.item[first]),
            "annotator": annotations.annotators.take(votes.annotator[first]),
            "label": annotations.classes.take(votes.label[first]),
        }
    )
    sizes = {
        "vote": len(annotations),
        "item": len(annotations.items),
        "annotator": len(annotations.annotators),
    }
    if annotations.compared is not None and (
        candidate_count := pd.concat([annotations.compared["left"], annotations.compared["right"]]).nunique()
    ):
        sizes["candidate"] = candidate_count
    if annotations.gold is not None:
        sizes["gold label"] = len(annotations.gold)
    content = () if annotations.content is None else tuple(annotations.content)
    return Preview(annotations.kind, sizes, counts, rows, content, annotations.skipped, annotations.notes)


def _preview_table(table: LabelledTable) -> Preview:
    rows = table.labels[:MAX_PREVIEW_ROWS].rename("label").rename_axis("item").reset_index()
    note = (
        "No column is the annotator, so this is a table for `labelkit clean`. To audit it, pass --annotator."
    )
    skipped = {"empty label": empty_count} if (empty_count := int(table.labels.isna().sum())) else {}
    counts = table.labels.value_counts()
    return Preview(
        DEFAULT_KIND,
        {"item": len(table.labels)},
        counts,
        rows,
        tuple(table.features),
        skipped,
        (*table.notes, note),
    )
