"""Read one label per item: gold labels, true labels or training targets."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from labelkit.core.errors import InputError, format_values, prefix_errors
from labelkit.data.kinds import get_codecs
from labelkit.data.label_cells import LabelCells, ParsedLabels, parse_label_cells
from labelkit.data.registry import DEFAULT_KIND, get_kind, get_kinds
from labelkit.io.exports.label_studio.gold import convert_to_decisions
from labelkit.io.formats.sources import Source
from labelkit.io.item_tables.features import parse_source_numbers
from labelkit.io.item_tables.indexing import (
    drop_rows_without_id,
    has_text_ids,
    index_by_item,
    is_text_column,
    read_table,
)
from labelkit.io.item_tables.matrices import is_matrix_path, read_matrix
from labelkit.io.layouts.names import (
    ColumnNames,
    find_role_columns,
    normalize_name,
    resolve_column,
    resolve_columns,
)
from labelkit.io.output.files import read_verified_summary
from labelkit.io.parsing.answers import parse_gold_answers
from labelkit.io.parsing.cells import to_text
from labelkit.io.parsing.labels import (
    SINGLE_CLASS_MESSAGE,
    is_missing_gold,
    match_spelling,
    parse_choice_list,
    parse_class_labels,
    parse_labels,
)
from labelkit.io.parsing.missing_values import mask_missing_labels

MAX_DETECTION_ROWS = 1_000
INDICATOR_TEXTS = ("0", "1", "0.0", "1.0", "false", "true", "no", "yes", "")

type AnswerParser = Callable[[LabelCells], ParsedLabels | None]


def read_item_labels(
    path: str | Path,
    items: pd.Index | None = None,
    classes: pd.Index | None = None,
    item: ColumnNames = None,
    column: str | None = None,
    *,
    kind: str | None = None,
    missing: object = None,
    known_classes: Collection[str] = (),
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a table of labels, or a Label Studio export of labelkit's tasks.

    Args:
        path: The file.
        items: The expected ids, which help to detect the id column.
        classes: The expected answers, whose spelling the labels take. A marker such as NA is missing unless it
            is among them. If None, the labels must be classes, and are returned as a Categorical.
        item: The name of the id column.
        column: The name of the label column, or None to detect it.
        kind: The kind of answer.
        missing: The user's missing-value marker. Used only without `classes`.
        known_classes: Markers that are class names. Used only without `classes`.
        encoding: The text encoding, or None to detect it.

    Returns:
        By item, the column `label`; also `certainty` and `draw` if the file has them.
    """
    with prefix_errors(path):
        source, frame = _read_label_table(path, items, item, column, kind, encoding)
        column = resolve_column(frame, column, "label") if column else _detect_label_column(frame)
        summary = read_verified_summary(Path(path))
        draw_columns = [name for name in frame if normalize_name(name) == "draw" and name != column]
        draws = {"draw": frame[draw_columns[0]].to_numpy()} if draw_columns else {}
        cells = frame[column].reset_index(drop=True)  # otherwise the first mask hashes every id
        if classes is None:
            labels = _parse_targets(cells, source, summary, kind, missing, known_classes)
        elif kind is not None and not get_kind(kind).codec.is_categorical:
            # In a review's decisions an empty cell is a skipped item; the empty label set is written out.
            answered = cells[to_text(cells).str.strip() != ""] if draws else cells
            labels = parse_gold_answers(answered, kind, classes).astype(object).reindex(cells.index)
            return labels.set_axis(frame.index).to_frame("label").assign(**draws)
        else:
            if (is_missing := is_missing_gold(cells, classes)).any():
                cells = to_text(cells).mask(is_missing, "")
            labels = parse_known_classes(cells, source, summary, classes).astype(object).infer_objects()
        return _read_certainty(source, frame, summary).assign(label=labels.array, **draws)


def read_item_answers(path: str | Path, parse_cells: AnswerParser, **options: Any) -> pd.DataFrame:
    """Do as `read_item_labels` for numbers or label sets.

    Args:
        path: The file.
        parse_cells: Such as the kind's `AnswerCodec.parse_label_columns`.
        options: `item`, `column`, `kind`, `missing` and `encoding`. `column` may name a 0/1 column per class.

    Returns:
        By item, `label` and perhaps `certainty`. `attrs["label_columns"]` names the columns that were read.
    """
    cells, source, frame = _read_cells(path, **options)
    with prefix_errors(path):
        labels = parse_answer_cells(replace(cells, is_stated=True), parse_cells)
        table = _read_certainty(source, frame, read_verified_summary(Path(path))).assign(label=labels.array)
    table.attrs["label_columns"] = [str(name) for name in cells.frame]
    return table


def parse_answer_cells(cells: LabelCells, parse_cells: AnswerParser) -> pd.Series:
    """Return the labels that `parse_cells` finds in `cells`, or raise `InputError`."""
    if (parsed := parse_cells(cells)) is None:
        raise InputError(f"The label columns {format_values(cells.frame.columns)} do not fit the kind.")
    return parsed.labels


def detect_label_kind(path: str | Path, **options: Any) -> str:
    """Detect the kind of the labels in `path`, as `clean` does. `options` are those of `read_item_answers`."""
    with prefix_errors(path):
        frame = pd.DataFrame() if is_matrix_path(path) else read_table(path, options["encoding"]).frame
        for name, codec in get_codecs(None).items():
            if codec.group_label_rows(frame, options["item"], is_stated=False) is not None:
                return name
    cells, _, _ = _read_cells(path, **options)
    with prefix_errors(path):
        parsed = parse_label_cells(cells, None)
    return DEFAULT_KIND if parsed is None else parsed.kind


def _read_certainty(source: Source, frame: pd.DataFrame, summary: Mapping[str, Any]) -> pd.DataFrame:
    """Return a table with `certainty` or no column. `clean`'s weight is the probability that the label is correct."""
    names = [
        name for name in frame if normalize_name(name) == "certainty" or name == summary.get("weight_column")
    ]
    return parse_source_numbers(source, frame[names[-1:]])[0].rename(columns=lambda _: "certainty")


def read_label_cells(
    path: str | Path, item: ColumnNames, kind: str | None, missing: object, encoding: str | None
) -> tuple[LabelCells, str | None]:
    """Read a label column, or a 0/1 column per class, unparsed. The arguments are those of `read_item_labels`.

    Returns:
        The cells by item; and `kind` or, if that is None and labelkit wrote the file, the file's kind.
    """
    cells, _, _ = _read_cells(path, item, None, kind, missing, encoding)
    summary = read_verified_summary(Path(path))
    if kind is None and summary.get("kind") in get_kinds() and get_kind(summary["kind"]).load_target:
        kind = summary["kind"]
    return replace(cells, is_stated=kind is not None), kind


def _read_cells(
    path: str | Path,
    item: ColumnNames,
    column: ColumnNames,
    kind: str | None,
    missing: object,
    encoding: str | None,
) -> tuple[LabelCells, Source, pd.DataFrame]:
    """Return the label cells, their source, and all of its columns by item."""
    with prefix_errors(path):
        source, table = _read_label_table(path, None, item, column, kind, encoding)
        if column:
            frame = table[resolve_columns(table, column, "label")]
        else:
            frame = table if _is_indicator_table(table) else table[[_detect_label_column(table)]]
    has_matrix_columns = is_matrix_path(path) and frame.shape[1] > 1  # their names need not be text
    cells = LabelCells(
        frame=source.frame if has_matrix_columns else frame,
        is_stated=kind is not None,
        is_file=True,
        typed=source.typed,
        exact=read_verified_summary(Path(path)).get("command") == "audit",
        missing=None if missing is None else str(missing),
    )
    return cells, source, table


def _read_label_table(
    path: str | Path,
    items: pd.Index | None,
    item: ColumnNames,
    column: ColumnNames,
    kind: str | None,
    encoding: str | None,
) -> tuple[Source, pd.DataFrame]:
    if is_matrix_path(path):
        source = read_matrix(Path(path), items, is_positional=has_text_ids(items))
        frame = source.frame.rename(columns=str)
    else:
        source = convert_to_decisions(read_table(path, encoding).mark_nulls(), kind or DEFAULT_KIND)
        if (
            kind
            and (table := get_kind(kind).codec.group_label_rows(source.frame, item, is_stated=True))
            is not None
        ):
            source = replace(source, frame=table)
        label_columns = resolve_columns(source.frame, column, "label") if column else []
        frame = drop_rows_without_id(index_by_item(source, items, item, label_columns))
    return source, frame


def _is_indicator_table(frame: pd.DataFrame) -> bool:
    """Return whether `frame` has several columns, none named as a label, whose first rows hold only 0 and 1."""
    names = [name for name in frame if normalize_name(name) not in ("label", "certainty", "draw")]
    if len(names) < max(frame.shape[1], 2):
        return False
    columns = (
        to_text(column).str.strip().str.lower() for _, column in frame.head(MAX_DETECTION_ROWS).items()
    )
    is_binary = all(cells.isin(INDICATOR_TEXTS).all() for cells in columns)
    return is_binary and len(find_role_columns(frame, "gold") or find_role_columns(frame, "label")) != 1


def _detect_label_column(frame: pd.DataFrame) -> str:
    others = [name for name in frame if normalize_name(name) not in ("certainty", "draw")]
    candidates: list[str] = (
        find_role_columns(frame, "gold")
        or find_role_columns(frame, "label")
        or [name for name in others if not is_text_column(frame, name)]
        or others
    )
    if not candidates:
        raise InputError("It needs a column of item ids and a column of labels.")
    if len(candidates) > 1:
        raise InputError(
            f'No column is clearly the label. Name one of these "label": {format_values(candidates, 20)}.'
        )
    return candidates[0]


def parse_known_classes(
    cells: pd.Series, source: Source, summary: Mapping[str, Any], classes: pd.Index
) -> pd.Series:
    """Parse one class per cell of `source`, spelled as in `classes`. `summary` is from `read_verified_summary`."""
    _validate_output_kind(summary)
    labels, _ = parse_labels(
        cells.reset_index(drop=True),  # otherwise the first mask hashes every id
        typed=source.typed,
        exact=True,
        expect_repeats=False,
        keep_lists=any(parse_choice_list(str(name)) for name in classes),
    )
    distinct = labels.dropna().unique()
    return labels.map(dict(zip(distinct, match_spelling(distinct, classes), strict=True)), na_action="ignore")


def _parse_targets(
    cells: pd.Series,
    source: Source,
    summary: Mapping[str, Any],
    kind: str | None,
    missing: object,
    known_classes: Collection[str],
) -> pd.Series:
    """Parse labels that define the classes. The output of `audit` is already normalized, and is read exactly."""
    _validate_output_kind(summary)
    is_audited = summary.get("command") == "audit"
    if not is_audited or missing is not None:
        marker = None if missing is None else str(missing)
        known_classes = [*known_classes, *map(str, summary.get("classes", ()))]
        cells, _ = mask_missing_labels(
            cells, marker, has_null_type=source.has_null_type, known_classes=known_classes
        )
    kind = kind or (DEFAULT_KIND if summary else None)
    labels, _ = parse_class_labels(cells, kind, typed=source.typed, exact=is_audited, expect_repeats=False)
    return labels.astype("category")


def _validate_output_kind(summary: Mapping[str, Any]) -> None:
    kind = get_kinds().get(summary.get("kind", DEFAULT_KIND))  # None for an audit of several questions
    if kind is None or not kind.codec.is_categorical:
        raise InputError(f"Its labels are of the kind {summary['kind']!r}. {SINGLE_CLASS_MESSAGE}")
