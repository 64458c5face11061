"""Decide whether a label such as NA or NULL is a missing value or a class.

Without the option `missing`, the first rule that applies decides:

1. An error value, such as #N/A or <NA>, is missing.
2. An unquoted marker is missing in a file that quotes all text, as R does.
3. A marker is missing if all other labels are numbers, or true and false.
4. A marker other than NULL or nan is a class if the file has another way to omit an answer, such as empty cells.
5. A marker is a class if all labels are markers, or if annotators agree on it well beyond chance. Agreement does not
   count in a wide table without an empty cell.
6. Otherwise, `InputError` asks for `missing`.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from labelkit.core.errors import InputError, format_count, format_values
from labelkit.io.layouts.extract import ExtractedVotes
from labelkit.io.parsing.cells import NULL_TEXT, TEXT_DTYPE, to_text
from labelkit.io.parsing.labels import MISSING_MARKERS, UNAMBIGUOUS_MISSING_MARKERS, normalize_label
from labelkit.io.parsing.numbers import parse_numbers

MIN_CLASS_KAPPA = 0.25
MAX_SCALE_LEVELS = 110

_FAILURE_CODE = r"(-1|-9|-?99+|-100)(\.0)?|(\w+[ _])?(error|failed|failure|timeout)|invalid"
# An unanswered cell of a wide table needs a placeholder, so more spellings are suspect there.
_WIDE_MARKERS = MISSING_MARKERS | {"None", "-", "."}
# Annotators choose these as answers, so they are classes wherever the file has another way to omit a value.
_CLASS_NAMES = frozenset({"NA", "N/A", "n/a", "None", "-", "."})


def select_missing_markers(
    labels: Collection[str],
    missing: str | None,
    *,
    has_null_type: bool = False,
    is_wide: bool = False,
    known_classes: Collection[str] = (),
) -> list[str]:
    """Select the labels that mean "no answer".

    Args:
        labels: The distinct cells, stripped.
        missing: The user's option. "" states that all labels are classes; several markers are joined by commas.
        has_null_type: Whether the file represents missing values in another way than by these words.
        is_wide: Whether the cells come from a table with a column per annotator and no empty cell.
        known_classes: Markers that the votes show to be classes.

    Raises:
        InputError: The file does not show what a marker means, and `missing` is None.
    """
    markers = sorted((_WIDE_MARKERS if is_wide else MISSING_MARKERS) & set(labels))
    if not markers or missing == "":
        return [marker for marker in markers if marker == NULL_TEXT]
    stated = {normalize_label(part) for part in (missing or "").split(",")}
    others = pd.Series(
        [label for label in labels if label and label not in markers and label != missing], dtype=object
    )
    is_numeric = len(others) > 0 and (
        others.str.lower().isin(["true", "false"]).all() or parse_numbers(others).notna().all()
    )
    selected = [
        name
        for name in markers
        if is_numeric or name in UNAMBIGUOUS_MISSING_MARKERS or normalize_label(name) in stated
    ]
    undecided = [
        name
        for name in markers
        if name not in (*selected, *known_classes) and not (has_null_type and name in _CLASS_NAMES)
    ]
    # If all labels are such words, they cannot all be missing.
    if undecided and missing is None and (others != "None").any():
        option = ",".join(undecided)
        raise InputError(
            f"The labels include {format_values(undecided)}, which could be a missing value or a class. Pass "
            f'--missing="{option}" if it means "no answer", or --missing="" if it is a class (missing= in Python).'
        )
    return selected


def drop_missing_votes(extracts: Sequence[ExtractedVotes], missing: str | None) -> list[str]:
    """Remove the votes whose label is a missing-value marker from one question's extracts. Returns notes."""
    is_open = all(extract.codec.has_open_vocabulary for extract in extracts)
    # A column of many distinct numbers has no scale with a failure code, and is slow to convert to text.
    extracts = [
        extract
        for extract in extracts
        if not pd.api.types.is_numeric_dtype(column := extract.votes["label"])
        or column[:1000].nunique() <= MAX_SCALE_LEVELS
    ]
    distinct = [
        to_text(
            pd.Series(
                extract.votes["label"].unique()
                if extract.votes["label"].dtype != object
                else extract.votes["label"]
            )
        ).str.strip()
        for extract in extracts
    ]
    codes = find_failure_codes(distinct) if missing is None and is_open else []
    if not codes and not any(column.isin(_WIDE_MARKERS).any() for column in distinct):
        return []
    cells = [to_text(extract.votes["label"]) for extract in extracts]
    cells = [column.str.strip() for column in cells]
    labels = set(pd.concat(cells).unique())
    is_wide = any(extract.is_wide for extract in extracts)
    if not any(extract.codec.has_open_vocabulary for extract in extracts):
        markers = sorted(labels & MISSING_MARKERS) if missing != "" else [NULL_TEXT]
    else:
        markers = select_missing_markers(
            labels,
            missing,
            has_null_type=all(extract.has_null_type for extract in extracts) or _has_empty_marker(labels),
            is_wide=is_wide,
            # The unanswered rows of a wide table would pass for agreement.
            known_classes=() if is_wide else _find_agreed_markers(extracts, cells, labels & MISSING_MARKERS),
        )
    for extract, column in zip(extracts, cells, strict=True):
        is_missing = column.isin([*markers, *codes]).to_numpy(dtype=bool)
        if not is_missing.any():
            continue
        if extract.answer_columns and extract.content is not None:  # it has a row per vote
            extract.content = extract.content[~is_missing]
        extract.votes = extract.votes[~is_missing]
        extract.skipped = extract.skipped + Counter({"missing value": int(is_missing.sum())})
    dropped = labels & set(markers)
    notes = [f"Read {_format_markers(dropped)} as no answer."] if dropped else []
    return notes + [
        f'Read {code!r} as a failure code, outside the scale. To keep it, pass --missing="".'
        for code in codes
    ]


def find_failure_codes(labels: Sequence[pd.Series]) -> list[str]:
    """Find labels such as -1, 99 or "error" beside a numeric scale that cannot include them."""
    texts = pd.Series(pd.concat(labels).unique() if labels else [], dtype=TEXT_DTYPE)
    is_code = texts.str.fullmatch(_FAILURE_CODE, case=False).to_numpy(dtype=bool)
    if not is_code.any() or len(texts) > MAX_SCALE_LEVELS:
        return []
    scale = parse_numbers(texts[~is_code & ~texts.isin(["", *MISSING_MARKERS])])
    if len(scale) < 3 or scale.isna().any():
        return []
    # -1 may be a level beside 0, 1 and 2, or on a scale with other negative levels.
    is_minus_one_level = scale.min() < 0 or (scale.min() == 0 and scale.max() < 4)
    numbers = parse_numbers(texts[is_code])
    is_outside = (
        numbers.isna() | (numbers.abs() > 5 * scale.abs().max()) | ((numbers < 0) & (not is_minus_one_level))
    )
    return list(texts[is_code][is_outside.to_numpy(dtype=bool)])


def mask_missing_labels(
    cells: pd.Series, missing: str | None, *, has_null_type: bool, known_classes: Collection[str] = ()
) -> tuple[pd.Series, list[str]]:
    """Empty the cells of a label column that mean "no label".

    Args:
        cells: The label column.
        missing: The user's marker. "" states that all labels are classes; None detects markers such as NA.
        has_null_type: Whether the file represents missing values in another way than by such markers.
        known_classes: Markers that the votes show to be classes.

    Returns:
        The cells, with "" for masked text and NaN for masked numbers, and a note if text was masked.
    """
    if pd.api.types.is_numeric_dtype(cells):
        return cells.mask(cells == pd.to_numeric(missing, errors="coerce")) if missing else cells, []
    text = to_text(cells)
    labels = {label.strip() for label in text.unique()}
    markers = select_missing_markers(
        labels, missing, has_null_type=has_null_type or _has_empty_marker(labels), known_classes=known_classes
    )
    markers += [label for label in labels if missing and normalize_label(label) == normalize_label(missing)]
    if not markers:
        return cells, []
    is_missing = text.str.strip().isin(markers)
    note = (
        f"Read {_format_markers(set(markers))} as no label in {format_count(int(is_missing.sum()), 'row')}."
    )
    return text.mask(is_missing, ""), [note]


def _has_empty_marker(labels: Collection[str]) -> bool:
    """Whether empty cells mark missing values. Among label sets, an empty cell is the empty set."""
    return "" in labels and not any(re.search(r"[|;#,]", label) for label in labels)


def _format_markers(markers: Collection[str]) -> str:
    return format_values(sorted("NA" if marker == NULL_TEXT else marker for marker in markers))


def _find_agreed_markers(
    extracts: Sequence[ExtractedVotes], cells: Sequence[pd.Series], markers: Collection[str]
) -> list[str]:
    """Find the markers that annotators agree on as they do on a class, by Fleiss' kappa for that label."""
    if not all("item" in extract.votes for extract in extracts):
        return []
    items = pd.factorize(pd.concat([to_text(extract.votes["item"]) for extract in extracts]))[0]
    labels, vote_counts = pd.concat(cells), np.bincount(items)
    agreed_markers = []
    for marker in markers:
        is_marker = (labels == marker).to_numpy(dtype=bool)
        marker_counts, proportion = np.bincount(items, is_marker), is_marker.mean()
        if not ((marker_counts == vote_counts) & (vote_counts > 1)).any():
            continue
        agreement = (marker_counts @ (marker_counts - 1)) / (marker_counts @ (vote_counts - 1))
        if agreement - proportion >= MIN_CLASS_KAPPA * (1 - proportion):
            agreed_markers.append(marker)
    return agreed_markers
