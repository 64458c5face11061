"""Detect tables of rankings and best-of-N choices, and convert each answer to a cell that `parse_ranking` reads."""

import json
import math
import re
from collections import defaultdict
from string import ascii_lowercase
from typing import NamedTuple

import numpy as np
import pandas as pd

from labelkit.core.errors import InputError, format_values
from labelkit.data.codes import fold_text
from labelkit.io.layouts import roles
from labelkit.io.layouts.extract import (
    ExtractedVotes,
    ReadOptions,
    VotesByQuestion,
    build_content_table,
    build_item_ids,
    build_long_table,
)
from labelkit.io.layouts.names import find_column, find_role_columns, normalize_name, parse_names
from labelkit.io.layouts.reshaping import number_anonymous_votes
from labelkit.io.parsing.cells import to_text
from labelkit.io.parsing.labels import parse_choice_list
from labelkit.io.parsing.numbers import parse_numbers
from labelkit.kinds.pair.layout import find_side_columns
from labelkit.kinds.pair.rankings import MAX_RANKING_LENGTH, Ranks, expand_rankings, parse_ranking

MIN_CANDIDATES = 3  # two candidates in columns are a comparison table
MIN_PERMUTATION_ROWS = 6
MIN_MATCH_RATE = 0.9
_RANK_NAME = re.compile(r"(?i)(^|[\W_])(rank(s|ed|ings?)?|preference[\W_]?order)($|[\W_\d])")
_BEST_NAME = re.compile(r"(?i)(^|[\W_])(best|winner|preferred|preference|chosen|favou?rite)($|[\W_])")
_ORDINALS = ["first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth"]


class _Rankings(NamedTuple):
    """One question's `cells` under the index of the table, and the `columns` that they were built from."""

    name: str
    cells: pd.Series
    columns: list[str]


def read_rankings(frame: pd.DataFrame, read_options: ReadOptions) -> VotesByQuestion | None:
    """Extract the comparisons that a table of rankings implies.

    Args:
        frame: A row per ranking, or a row per ranked candidate.
        read_options: The columns that the user named. A stated `kind` replaces the evidence of column names.

    Returns:
        The votes by question, or None if `frame` is not such a table.
    """
    annotators = find_role_columns(frame, "annotator")
    if frame.empty or not (annotators or read_options.annotator or read_options.kind or _match_names(frame)):
        return None
    requested = [normalize_name(name) for name in parse_names(read_options.label, frame)]
    frame = _merge_candidate_rows(frame, read_options)
    fields = frame.drop(columns=[*annotators[:1], *parse_names(read_options.item, frame)], errors="ignore")
    for find_rankings in (_find_best_choices, _find_list_columns, _find_position_columns, _find_rank_columns):
        found = [
            rankings
            for rankings in find_rankings(fields, read_options)
            if not requested or set(requested) & set(map(normalize_name, [rankings.name, *rankings.columns]))
        ]
        if found:
            other_columns = [name for name in frame if not any(name in each.columns for each in found)]
            return {each.name: _extract_rankings(frame[other_columns], each, read_options) for each in found}
    return None


def _match_names(frame: pd.DataFrame) -> list[str]:
    return [name for name in frame if _RANK_NAME.search(name) or _BEST_NAME.search(name)]


def _extract_rankings(others: pd.DataFrame, rankings: _Rankings, read_options: ReadOptions) -> ExtractedVotes:
    is_anonymous = read_options.annotator == ""
    annotator = None if is_anonymous else find_column(others, "annotator", read_options.annotator)
    fields = [name for name in others if name != annotator]
    context = parse_names(read_options.item, others) or [
        name
        for name in find_role_columns(fields, "item")[:1]
        if not (annotator and find_role_columns([name], "row") and roles.is_unique_key(others[name]))
    ]
    if not context and annotator:
        context = [name for name in fields if roles.is_repeated_across(others[name], others[annotator])][:1]
    if context:
        item = build_item_ids(others, context)
    else:  # the candidates identify the item, unless an annotator ranks them repeatedly
        names = {cell: ", ".join(sorted(parse_ranking(cell) or ())) for cell in rankings.cells.unique()}
        item = rankings.cells.map(names)
        if annotator is None or roles.count_distinct(item, others[annotator]) < MIN_MATCH_RATE * len(item):
            item = pd.Series(np.arange(len(item)), item.index)
    description = f"rankings in {format_values(rankings.columns, 6)}"
    description += f" on {format_values(context)}" if context else ""
    description += ", no annotator column" if annotator is None else f", annotator = {annotator!r}"
    votes = build_long_table(item, None if annotator is None else others[annotator], rankings.cells)
    kept = [name for name in read_options.keep if name in others]
    content = build_content_table(item, others, [*find_role_columns(fields, "text"), *kept])
    extract = ExtractedVotes(votes, description, content=content)
    # A file without names is one annotator's, unless it ranks its items repeatedly.
    is_anonymous |= annotator is None and roles.count_distinct(item) < MIN_MATCH_RATE * len(item)
    return expand_rankings(number_anonymous_votes(extract) if is_anonymous else extract)


def _format_ranks(rows: list[Ranks], index: pd.Index) -> pd.Series:
    return to_text(pd.Series([json.dumps(ranks) if len(ranks) > 1 else "" for ranks in rows], index, object))


def _merge_candidate_rows(frame: pd.DataFrame, read_options: ReadOptions) -> pd.DataFrame:
    """Merge a row per candidate, with its rank in a column, into a row per ranking. Return any other `frame`."""
    names = [name for name in frame if _RANK_NAME.search(name) and roles.is_numeric(frame[name])]
    if len(names) != 1 or (read_options.label is None and find_role_columns(frame, "label")):
        return frame
    annotators = parse_names(read_options.annotator, frame) or find_role_columns(frame, "annotator")
    annotators = [
        name for name in annotators if read_options.annotator or not find_role_columns([name], "model")
    ]
    items = parse_names(read_options.item, frame) or find_role_columns(
        frame.columns.difference(annotators), "item"
    )
    for keys in ([*annotators, *items], annotators):  # the "item" column may hold the candidates
        if not keys or not set(keys) <= set(frame):
            continue
        groups = frame.groupby([to_text(frame[key]) for key in keys], sort=False).ngroup()
        ranks = parse_numbers(frame[names[0]])
        stats = ranks.groupby(groups).agg(["min", "max", "size"])
        is_ranking = (stats["min"] <= 1) & (stats["max"] <= stats["size"]) & (stats["size"] > 1)
        candidates = [
            name
            for name in frame.columns.difference([*keys, *names], sort=False)
            if roles.count_distinct(frame[name], groups) == len(frame) > roles.count_distinct(frame[name])
            and roles.is_possible_answer_column("", frame[name][:2])
        ]
        if candidates and is_ranking.mean() >= MIN_MATCH_RATE:
            # Of a model and its response, the model is ranked, because it recurs. A position is not a candidate.
            candidate = min(
                candidates,
                key=lambda name: (roles.is_numeric(frame[name]), roles.count_distinct(frame[name])),
            )
            rows: dict[int, Ranks] = defaultdict(dict)
            for group, name, rank in zip(groups, to_text(frame[candidate]), ranks, strict=True):
                rows[group][name] = rank
            merged = frame[~groups.duplicated()].drop(columns=candidates).reset_index(drop=True)
            return merged.assign(**{names[0]: _format_ranks(list(rows.values()), merged.index)})
    return frame


def _find_list_columns(fields: pd.DataFrame, read_options: ReadOptions) -> list[_Rankings]:
    """Find the columns with a whole ranking in each cell. One with a usual label name is left to `has_rankings`."""
    names = [
        name for name in fields if _RANK_NAME.search(name) or name in parse_names(read_options.label, fields)
    ]
    found = []
    for name in names:
        cells = roles.sample_non_empty_cells(fields[name][:200])
        is_ranking = len(cells) and not roles.is_numeric(cells) and all(map(parse_ranking, cells))
        if is_ranking and (_RANK_NAME.search(name) or read_options.kind):
            found.append(_Rankings(name, _resolve_indices(fields, name), [name]))
    return found


def _resolve_indices(fields: pd.DataFrame, name: str) -> pd.Series:
    """Return column `name` of `fields`, with numbers converted to names if another column lists the candidates."""
    cells, options = to_text(fields[name]), _find_options(fields.drop(columns=name))
    if options is None or not cells.str.fullmatch(r"[\[\]\d\s,>]*").all():
        return cells
    is_rank_list = normalize_name(name).endswith("ranks")
    if not (is_rank_list or "order" in name.lower() or cells.str.contains(">").any()):
        raise InputError(
            f"The numbers in {name!r} could be each candidate's rank, or the candidates' indices from best to worst. "
            'Rename the column to "ranks" for the first, or to "preference_order" for the second.'
        )
    numbers = [[int(number) for number in re.findall(r"\d+", cell)] for cell in cells]
    base = min(min(row, default=1) for row in numbers)
    rows: list[Ranks] = []
    for row, names in zip(numbers, options[1], strict=True):
        if row and (len(row) != len(names) or max(row) - base >= len(names)):
            raise InputError(f"{row} in {name!r} does not rank the candidates {format_values(names)}.")
        ranked = (
            zip(names, row, strict=False)
            if is_rank_list
            else ((names[index - base], rank) for rank, index in enumerate(row))
        )
        rows.append(dict(ranked))
    return _format_ranks(rows, fields.index)


def _group_numbered_columns(fields: pd.DataFrame) -> dict[str, list[str]]:
    """Group the columns whose names differ only in consecutive numbers, letters or ordinals, in that order."""
    by_stem: dict[str, dict[int, str]] = defaultdict(dict)
    for name in fields:
        if match := re.search(rf"(\d+)(?:st|nd|rd|th)?|{'|'.join(_ORDINALS)}|(?<![a-z])[a-z]$", name.lower()):
            sequence = _ORDINALS if match[0] in _ORDINALS else ascii_lowercase
            by_stem[name[: match.start()] + "#" + name[match.end() :]][
                int(match[1] or sequence.index(match[0]))
            ] = name
    return {
        stem: [columns[number] for number in sorted(columns)]
        for stem, columns in by_stem.items()
        if len(columns) >= MIN_CANDIDATES and min(columns) <= 1 and max(columns) - min(columns) < len(columns)
    }


def _list_rows(columns: pd.DataFrame) -> list[list[str]]:
    return list(map(list, zip(*(to_text(column).str.strip() for _, column in columns.items()), strict=True)))


def _has_distinct_cells(rows: list[list[str]]) -> bool:
    return all(len(set(filter(None, row))) == len(list(filter(None, row))) for row in rows)


def _find_options(fields: pd.DataFrame) -> tuple[list[str], list[list[str]]] | None:
    """Return the columns that list each row's candidates, and those lists. Candidates that recur are preferred."""

    def list_options(rows: pd.DataFrame) -> list[list[str]]:
        if rows.shape[1] > 1:
            return _list_rows(rows)
        return [(cell.startswith("[") and parse_choice_list(cell)) or [] for cell in to_text(rows.iloc[:, 0])]

    head = fields[:200]
    samples = [
        (names, list_options(head[names]))
        for names in [*_group_numbered_columns(head).values(), *([name] for name in head)]
    ]
    counts = {
        tuple(names): len({name for row in rows for name in row})
        for names, rows in samples
        if min(map(len, rows)) > 1 and _has_distinct_cells(rows)
    }
    columns = list(min(counts, key=counts.__getitem__, default=()))
    return (columns, list_options(fields[columns])) if columns else None


def _find_best_choices(fields: pd.DataFrame, read_options: ReadOptions) -> list[_Rankings]:
    """Find a column that selects the best of each row's candidates, and perhaps one that selects the worst."""
    names = [name for name in fields if _BEST_NAME.search(name) and not _RANK_NAME.search(name)]
    if read_options.kind:
        names = parse_names(read_options.label, fields) or names or find_role_columns(fields, "label")
    names = [name for name in names if name in fields]
    if (
        not names
        or find_side_columns(fields)
        or (options := _find_options(fields.drop(columns=names))) is None
    ):
        return []
    found = []
    for name in names:
        worst = [
            other
            for other in fields
            if normalize_name(other) == normalize_name(name).replace("best", "worst") != normalize_name(name)
        ]
        if (choices := _resolve_choices(fields[[name, *worst]], *options)) is not None:
            rows: list[Ranks] = [
                dict.fromkeys(filter(None, candidates)) | dict(zip(row, (1, math.inf), strict=False))
                if all(row)
                else {}
                for candidates, row in zip(options[1], choices, strict=True)
            ]
            found.append(_Rankings(name, _format_ranks(rows, fields.index), [name, *worst, *options[0]]))
    return found


def _resolve_choices(
    answers: pd.DataFrame, columns: list[str], options: list[list[str]]
) -> list[list[str]] | None:
    """Convert `answers` to names among each row's `options`, or return None if they select none.

    They may be names, the names of the option `columns`, letters or indices. An empty answer stays empty.
    """
    rows = _list_rows(answers)
    if all(not cell or cell in names for row, names in zip(rows, options, strict=True) for cell in row):
        return rows
    words, size = {fold_text(cell) for row in rows for cell in row} - {""}, max(map(len, options))
    suffixes = [match[0] for name in columns if (match := re.search(r"\d+$", name))]
    schemes = [list(map(fold_text, columns)), list(ascii_lowercase[:size]), suffixes]
    if len(suffixes) != size or not words <= set(suffixes):
        schemes += [[str(index + base) for index in range(size)] for base in (0, 1)]
    schemes = [keys for keys in schemes if len(keys) == size and words <= set(keys)]
    if len(schemes) > 1:
        raise InputError(
            f"The indices in {answers.columns[0]!r} could start at 0 or at 1. Replace them by the candidates' names."
        )
    if not schemes:
        return None
    return [
        [dict(zip(schemes[0], names, strict=False)).get(fold_text(cell), "") for cell in row]
        for row, names in zip(rows, options, strict=True)
    ]


def _find_position_columns(fields: pd.DataFrame, read_options: ReadOptions) -> list[_Rankings]:
    """Find columns such as rank_1, rank_2 and rank_3, or first, second and third, that hold the candidates."""
    found = []
    for stem, names in _group_numbered_columns(fields).items():
        is_named = _RANK_NAME.search(names[0]) or re.match("(?i)first|1st", names[0]) or read_options.kind
        if (
            is_named
            and not roles.is_numeric(fields[names[0]])
            and _has_distinct_cells(rows := _list_rows(fields[names]))
        ):
            ranks: list[Ranks] = [{name: rank for rank, name in enumerate(row) if name} for row in rows]
            found.append(_Rankings(stem.strip("#_ -"), _format_ranks(ranks, fields.index), names))
    return [found[0]._replace(name="ranking")] if len(found) == 1 else found


def _find_rank_columns(fields: pd.DataFrame, read_options: ReadOptions) -> list[_Rankings]:
    """Find a column per candidate that holds its rank. Unless they are named so, each row must be a permutation."""
    cells = fields[:200].to_numpy(dtype=object) if fields.shape[1] <= MAX_RANKING_LENGTH else np.empty((1, 0))
    numbers = pd.to_numeric(pd.Series(cells.ravel(), dtype=object), errors="coerce").to_numpy(
        np.float64, na_value=np.nan
    )
    head = pd.DataFrame(numbers.reshape(cells.shape), columns=fields.columns[: cells.shape[1]])
    # A candidate may be ranked only below the sampled rows.
    named = [name for name in head if _RANK_NAME.search(name) and parse_numbers(fields[name]).notna().any()]
    head = head.loc[:, head.notna().any() | head.columns.isin(named)]
    names = named or [
        name for name in head.columns[head.max() <= head.shape[1]] if not find_role_columns([name], "item")
    ]
    if len(names) < MIN_CANDIDATES:
        return []
    if named or read_options.kind:
        is_ranking = _has_ranks(head[names])
    else:
        is_permutation = np.sort(head[names]) == np.arange(len(names)) + 1
        is_ranking = len(head) >= MIN_PERMUTATION_ROWS and bool(is_permutation.all())
    if not is_ranking:
        return []
    found = []
    for question, columns in (_group_rank_columns(head[names]) or {"ranking": names}).items():
        affixes = rf"(?i)^.*\[|(?<![^\W_])(rank(s|ings?)?|{question})(?![^\W_])[\W_]*|\]$"
        candidates = [re.sub(affixes, "", name).rstrip("_ -.") for name in columns]
        candidates = candidates if len(set(candidates) - {""}) == len(columns) else columns
        rows: list[Ranks] = [
            {name: rank for name, rank in zip(candidates, row, strict=True) if not math.isnan(rank)}
            for row in np.column_stack([parse_numbers(fields[name]) for name in columns]).tolist()
        ]
        found.append(_Rankings(question, _format_ranks(rows, fields.index), columns))
    return found


def _has_ranks(numbers: pd.DataFrame) -> bool:
    """Return whether nearly every row of `numbers` starts at rank 1 and stays within the column count."""
    is_ranked = (numbers.min(axis=1) == 1) & (numbers.max(axis=1) <= numbers.shape[1])
    return bool(is_ranked.mean() >= MIN_MATCH_RATE)


def _group_rank_columns(numbers: pd.DataFrame) -> dict[str, list[str]]:
    """Group the columns of `numbers` by a word of their names, if each group is a ranking of its own."""
    words = {name: re.findall(r"[^\W_]+", name) for name in numbers}
    word_count = min(map(len, words.values()))
    for index in range(-word_count, word_count):
        groups = defaultdict(list)
        for name in numbers:
            groups[words[name][index]].append(name)
        if len(groups) > 1 and all(len(each) > 1 and _has_ranks(numbers[each]) for each in groups.values()):
            return groups
    return {}
