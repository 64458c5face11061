"""Reconcile label sets across files, of which some hold lists and others joined text."""

import json

import numpy as np
import pandas as pd

from labelkit.data.label_sets import LABEL_SEPARATORS, find_label_separator, split_answer
from labelkit.io.annotations.assembly import ParseOptions
from labelkit.io.exports.label_studio.reader import NAME
from labelkit.io.layouts.extract import ExtractedVotes
from labelkit.io.parsing.answers import build_ambiguous_kind_error
from labelkit.io.parsing.cells import factorize_text, to_text
from labelkit.io.parsing.formulas import unescape_formulas
from labelkit.io.parsing.labels import normalize_label, parse_choice_list


def convert_labels_to_lists(extracts: list[ExtractedVotes], options: ParseOptions) -> list[str] | None:
    """Rewrite joined text as JSON lists, in place, if other `extracts` hold lists.

    After concatenation, nothing would show whether a bar joins classes, or what an empty cell means.

    Returns:
        Notes, or None if nothing was rewritten.
    """
    is_stated = options.kind is not None
    extracts = [extract for extract in extracts if len(extract.votes)]
    if len(extracts) < 2:
        return None
    lists = [_parse_label_lists(extract.votes["label"]) for extract in extracts]
    text_extracts = [
        extract for extract, parsed_lists in zip(extracts, lists, strict=True) if not parsed_lists
    ]
    if len(text_extracts) in (0, len(extracts)):
        return None
    answers = [names for parsed_lists in lists for names in parsed_lists]
    # Label Studio writes a single selected class as plain text, and never joins any.
    class_names = {normalize_label(name) for names in answers for name in names}
    class_names |= {
        normalize_label(cell)
        for extract in text_extracts
        if _is_label_studio_export(extract)
        for cell in _list_unique_cells(extract)
    }
    cells = [
        cell
        for extract in text_extracts
        for cell in _list_unique_cells(extract)
        if normalize_label(cell) not in class_names
    ]
    evidence = [
        *map(str.lower, cells),
        *(name for name in class_names if not set(name) & set(LABEL_SEPARATORS)),
    ]
    has_sets = is_stated or any(len(names) > 1 for names in answers)
    separator, is_certain = find_label_separator(
        cell.lower()
        for text_extract in text_extracts
        if not _is_label_studio_export(text_extract)
        for cell in _list_unique_cells(text_extract)
    )
    if not is_certain:  # the text files alone are ambiguous
        separator, is_certain = find_label_separator(evidence, is_stated=has_sets)
    if not has_sets and (separator is None or options.exact):
        return None
    if not is_stated and separator is not None and not is_certain:
        raise build_ambiguous_kind_error(
            next(cell for cell in cells if len(split_answer(cell, separator)) > 1), "one class", "choice"
        )
    empty_count = sum(
        _rewrite_labels(extract, separator, class_names, options.missing) for extract in text_extracts
    )
    row_count = sum(len(extract.votes) for extract in extracts)
    return [format_empty_set_note(empty_count, row_count)] if empty_count else []


def format_empty_set_note(empty_count: int, row_count: int) -> str:
    """Format the note that `empty_count` of `row_count` cells were read as the empty set."""
    return f'Took an empty label as the answer "none of them" on {empty_count:,} of {row_count:,} rows.'


def _is_label_studio_export(extract: ExtractedVotes) -> bool:
    return extract.description.startswith(NAME)


def _list_unique_cells(extract: ExtractedVotes) -> list[str]:
    """List the distinct labels in the order of `factorize_text`."""
    return list(unescape_formulas(pd.Series(factorize_text(to_text(extract.votes["label"]))[1])))


def _parse_label_lists(labels: pd.Series) -> list[list[str]]:
    if pd.api.types.is_numeric_dtype(labels):
        return []
    cells = pd.Series(factorize_text(to_text(labels))[1])
    parsed_lists = map(parse_choice_list, cells[cells.str.contains(r"[\[{(]")])
    return [names for names in parsed_lists if names is not None]


def _rewrite_labels(
    extract: ExtractedVotes, separator: str | None, class_names: set[str], missing: str | None
) -> int:
    """Rewrite the labels as JSON lists, and return the number of empty cells that became the empty set."""
    votes = extract.votes.reset_index(drop=True)
    codes, cells = factorize_text(to_text(votes["label"]))[0], _list_unique_cells(extract)
    sets = [
        [
            name
            for line in cell.splitlines()
            for name in split_answer(line, None if normalize_label(line) in class_names else separator)
        ]
        for cell in cells
    ]
    is_empty = np.array([not names for names in sets])[codes]
    is_missing = np.array(
        [bool(missing) and normalize_label(cell) == normalize_label(missing) for cell in cells]
    )[codes]
    is_missing |= is_empty & (to_text(votes["annotator"]).str.strip() == "").to_numpy(dtype=bool)
    json_lists = np.array([json.dumps(names) for names in sets], dtype=object)[codes]
    votes = votes.assign(label=np.where(is_missing, "", json_lists))
    if not _is_label_studio_export(extract) and all(len(names) < 2 for names in sets):
        votes = pd.concat([_merge_positive_label_rows(votes[~is_missing]), votes[is_missing]]).sort_index()
    extract.votes = votes
    return int((is_empty & ~is_missing).sum())


def _merge_positive_label_rows(votes: pd.DataFrame) -> pd.DataFrame:
    """Take the union of an annotator's rows for an item, where each row holds one class."""
    key_columns = ["item", "annotator"]
    repeated = votes[votes.duplicated(key_columns, keep=False)]
    if repeated.empty:
        return votes
    unions = repeated.groupby(key_columns, sort=False)["label"].transform(
        lambda cells: json.dumps([name for cell in cells for name in json.loads(cell)])
    )
    return votes.assign(label=unions.reindex(votes.index).fillna(votes["label"])).drop_duplicates(key_columns)
