"""Generate and score the readings in which each cell is a vote, or a count of votes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from labelkit.core.arrays import EPSILON
from labelkit.core.arrow import to_arrow
from labelkit.io.layouts import roles
from labelkit.io.layouts.evidence import (
    FILE_COLUMN,
    MIN_EVIDENCE_ROWS,
    WEIGHTS,
    Agreement,
    Columns,
    Reading,
    Table,
    estimate_agreement,
)
from labelkit.io.layouts.extract import ReadOptions
from labelkit.io.layouts.names import (
    find_role_columns,
    has_aspect_names,
    has_person_name,
    has_role_name,
    is_annotator_name,
    is_item_name,
    is_metadata_name,
    is_question_text,
    match_columns,
    score_name,
)

MAX_SAMPLE_CELLS = 50_000
MAX_COMPARED_COLUMNS = 12
MIN_COUNT_AGREEMENT = 0.1  # ratings that are taken for counts stay below this kappa
_MATRIX_SCORE = 2 * WEIGHTS.structure  # every matrix has the structure that a long table must show
_DERIVED_NAME = re.compile(
    r"(is|has|n|num)[_ ].*|(.*[\W_])?"
    r"(majority|consensus|mean|avg|average|median|mode|min|max|range|std|total|sum|count|(dis)?agree(d|ment)?|match|final|"
    r"adjudicated|resolved|resolution|reconciled|aggregated?)([\W_].*)?",
    re.IGNORECASE,
)

type ColumnRelation = Literal["agreeing", "summary", "same-scale", "part-of-scale", "other-scale"]


def _get_pattern(name: str) -> str:
    """Return the parent path of `name`, or else `name` with its digits masked."""
    parent, _, leaf = name.rpartition(".")
    return parent if parent and leaf and not roles.is_link([name]) else re.sub(r"\d+", "#", name)


def _estimate_matrix_agreement(table: Table, columns: list[str]) -> tuple[Agreement, Agreement]:
    """Estimate the agreement within the rows of `columns`, and within those columns."""
    row_count = min(max(MAX_SAMPLE_CELLS // len(columns), 100), len(table.head))
    chunks = [chunk for name in columns[:500] for chunk in to_arrow(table.head[name])[:row_count].chunks]
    cells = pd.Series(pd.arrays.ArrowExtensionArray(pa.chunked_array(chunks)))
    column_codes, row_codes = np.divmod(np.arange(len(cells)), row_count)
    return estimate_agreement(row_codes, cells), estimate_agreement(column_codes, cells)


def _score_orientation(within_items: Agreement, within_annotators: Agreement, item_ratio: float) -> float:
    """Score a matrix by its agreement, and by `item_ratio`, as items usually outnumber annotators."""
    score = _MATRIX_SCORE + within_items.score + float(np.clip(np.log2(item_ratio) / 2, 0, 2.5))
    return score - WEIGHTS.min_margin * (within_annotators.low > 0 >= within_items.low)


def _parse_numbers(table: Table, names: Sequence[str]) -> pd.DataFrame:
    cells = {name: to_arrow(table.head[name])[:500].to_pylist() for name in names}
    return pd.DataFrame({name: list(map(roles.parse_number, cells[name])) for name in names}).fillna(0)


def group_item_columns(cells: Mapping[str, list[str]]) -> list[list[str]]:
    """Group item columns into questions by their `cells`, and omit routing and profile questions."""
    patterns = {name: _get_pattern(name) for name in cells}
    counts = Counter(patterns.values())
    has_series = max(counts.values(), default=0) >= max(4, 0.8 * len(cells))
    columns = [name for name in cells if counts[patterns[name]] > 1 or not has_series]
    groups: list[list[str]] = []
    for indices in sorted(
        roles.group_columns_by_answers([cells[name] for name in columns]), key=len, reverse=True
    ):
        name, *_ = group = [columns[index] for index in indices]
        answers = [cell for each in group for cell in cells[each]]
        # Annotators who agree give an item few answers, which other items of its question may lack.
        is_unanimous = len(set(answers)) == 1 < len(group)
        is_fragment = is_unanimous or len(group) == 1 or len(answers) < 8 * len(set(answers))
        for other in groups if is_fragment and not roles.is_free_text(answers) else ():
            is_similar = patterns[other[0]] == patterns[name] or other[0].split()[:1] == name.split()[:1]
            if (is_similar or is_unanimous) and roles.is_numeric(cells[other[0]]) == roles.is_numeric(
                answers
            ):
                other += group
                break
        else:
            groups.append(group)
    indices_by_name = {name: index for index, name in enumerate(columns)}
    questions = sorted(sorted(map(indices_by_name.__getitem__, group)) for group in groups if len(group) > 1)
    return [[columns[index] for index in question] for question in questions]


def generate_annotator_row_readings(table: Table, options: ReadOptions) -> Iterator[Reading]:
    """Yield the reading of `table` with a row per annotator and a column per item, if `options` allow it."""
    item, annotator = match_columns(table.frame, options.item), match_columns(table.frame, options.annotator)
    if item is None or annotator is None or len(item) == 1 or len(annotator) > 1:
        return
    if options.annotator is None:
        names = find_role_columns(table.columns, "annotator") or find_role_columns(
            table.columns, "respondent"
        )
        annotator = (
            tuple(name for name in names[:1] if table.count(name) > 1) or table.find_row_key([*item])[:1]
        )
    cells = {
        name: table.cells[name]
        for name in table.columns
        if name not in (*annotator, FILE_COLUMN)
        and not (
            is_metadata_name(name)
            or find_role_columns([name], "id")
            or has_role_name(name, "gold", "profile")
        )
    }
    if not (groups := [list(item)] if item else group_item_columns(cells)):
        return
    columns, row_count = [name for group in groups for name in group], len(table.head)
    score = 4.0 * (np.mean([is_question_text(name) or is_item_name(name) for name in columns]) > 0.5)
    score += 2 * any(
        roles.is_timestamp(first) and ":" in first[0] for first in list(table.cells.values())[:2]
    )
    for key in annotator:
        is_named = options.annotator or (
            has_role_name(key, "annotator", "respondent") and not has_role_name(key, "model")
        )
        score += 4 * bool(is_named or all(map(is_annotator_name, table.cells[key][:50])))
        answered = [table.encode(key)[table.head[name] != ""] for name in columns[:5]]
        score -= 2 * WEIGHTS.contradiction * any(len(set(codes)) < 0.8 * len(codes) for codes in answered)
    if has_aspect_names(columns) or (
        not score and roles.has_decimals(table.cells[columns[0]]) and row_count > len(columns)
    ):
        score -= WEIGHTS.rejection
    elif not score and row_count > len(columns):
        score -= WEIGHTS.veto
    others = list({*table.columns} - {*columns})
    conflicts = [
        any(score_name(name, "item") > 3 for name in others) or bool(find_role_columns(others, "text")),
        bool(find_role_columns(table.columns, "label")),
        all(is_annotator_name(name) and not is_question_text(name) for name in columns),
    ]
    bias, agreement = _estimate_matrix_agreement(table, max(groups, key=len))
    score += _score_orientation(agreement, bias, len(columns) / row_count) - WEIGHTS.contradiction * sum(
        conflicts
    )
    yield Reading("annotator-rows", tuple(columns), annotator, (), score=score)


def _list_annotator_groups(table: Table, names: list[str]) -> Iterator[tuple[list[str], bool]]:
    """Yield sets of the columns `names` that share their answers, and whether they are named like annotators."""
    patterns = {name: _get_pattern(name) for name in names}
    for indices in roles.group_columns_by_answers([table.cells[name] for name in names]):
        group = [names[index] for index in indices]
        named = [
            name
            for name in group
            if is_annotator_name(name) and not (is_question_text(name) or find_role_columns([name], "label"))
        ]
        repeated = [
            pattern
            for pattern, count in Counter(map(patterns.get, named or group)).most_common()
            if count > 1
        ]
        series = [name for name in names if patterns[name] in repeated[:1]]  # such as "rater1", "rater2"
        core = {*series, *named} if len(named) > 1 else set(series)
        # A column that does not agree may be an annotator who guesses, whom an audit must find.
        if not core:
            excluded, uncertain = [], ["summary", "other-scale"]
        elif series and len(named) > 1:  # its name breaks the convention of "rater1", "rater2"
            excluded, uncertain = ["part-of-scale", "other-scale"], ["summary", "same-scale"]
        else:
            excluded, uncertain = ["other-scale"], ["summary", "part-of-scale"]
        in_group, in_series, peers = set(group), set(series), [name for name in names if name in core]
        relations = {
            name: _compare_column(table, name, peers or [peer for peer in group if peer != name])
            for name in (group if core or 3 <= len(group) <= MAX_COMPARED_COLUMNS else ())
            if name not in core
        }
        columns = [
            name
            for name in names
            if name in core
            or (
                name in in_group
                and relations.get(name) not in excluded
                and not (series and has_role_name(name, "label"))
            )
        ]
        yield columns, len(named) > 1
        # A column that is named as the label may be the summary of the others.
        omitted = [name for name in columns if name not in in_series and has_role_name(name, "label")]
        if not (len(repeated) == 1 or (len(named) > 1 and find_role_columns(omitted, "label"))):
            omitted = []
        if omitted := omitted + [name for name in relations if relations[name] in uncertain]:
            yield [name for name in columns if name not in omitted], len(named) > 1


def _compare_column(table: Table, name: str, peers: list[str]) -> ColumnRelation:
    """Classify how the column `name` relates to the annotators' columns `peers`."""
    peers = peers[:MAX_COMPARED_COLUMNS]
    is_small = len(table.head) < MIN_EVIDENCE_ROWS
    if not is_small and any(
        _estimate_matrix_agreement(table, [name, peer])[0].low > 0.05 for peer in peers[:3]
    ):
        # A majority vote or an adjudication follows its sources, and never has an answer that they all lack.
        answers = table.head[[name, *peers]][:500].map(roles.normalize_answer).to_numpy(dtype=str)
        is_unique = ((answers[:, :, None] == answers[:, None]).sum(axis=2) == 1) & (answers != "")
        is_last = table.columns.index(name) > table.columns.index(peers[-1])
        is_summary = is_last and not is_unique[:, 0].any() and is_unique.sum() >= 3 * len(peers)
        return "summary" if is_summary else "agreeing"
    own, others = table.cells[name][:500], [cell for peer in peers for cell in table.cells[peer][:500]]
    if is_small or not (roles.is_numeric(own) and roles.is_numeric(others)):
        return "same-scale"
    numbers, scale = (pd.Series(list(map(roles.parse_number, cells))).dropna() for cells in (own, others))
    is_sorted = numbers.is_monotonic_increasing and numbers.nunique() > 2
    if is_sorted or numbers.between(scale.min(), scale.max()).mean() < 0.8:
        return "other-scale"
    return "same-scale" if np.ptp(numbers) > 0.6 * np.ptp(scale) else "part-of-scale"


def generate_wide_readings(table: Table, options: ReadOptions) -> Iterator[Reading]:
    """Yield the readings of `table` with a row per item and a column per annotator that `options` allow."""
    item, stated = (match_columns(table.frame, names) for names in (options.item, options.annotator))
    if item is None or stated is None or len(stated) == 1 or (options.label and not stated):
        return
    key = item or table.find_row_key([name for name in table.columns if is_annotator_name(name)])
    names = [
        name
        for name in table.answer_columns
        if name not in (*key, *options.keep)
        and not (
            _DERIVED_NAME.fullmatch(name)
            or find_role_columns([name], "item")
            or has_role_name(name, "gold", "text", "profile")
        )
    ]
    scores: dict[frozenset[str], float] = {}
    for columns, is_named in [(list(stated), True)] if stated else _list_annotator_groups(table, names):
        if len(columns) > 1:
            key = item if options.item is not None else table.find_row_key(columns)
            score = _score_wide_table(table, key, columns, is_named=is_named, is_item_stated=bool(item))
            # Leaving out a poor annotator or a summary changes the agreement, which is no evidence for doing so.
            score = next(
                (other for names, other in scores.items() if names > {*columns} and other > 0), score
            )
            scores[frozenset(columns)] = score
            yield Reading("wide", key, tuple(columns), (), score=score)


def _score_wide_table(
    table: Table, key: Columns, columns: list[str], *, is_named: bool, is_item_stated: bool
) -> float:
    # An annotator who always gives one answer would hide the agreement of the others.
    varying = [name for name in columns if len(set(table.cells[name])) > 1]
    agreement, bias = _estimate_matrix_agreement(
        table, varying if len(varying) == len(columns) - 1 > 1 else columns
    )
    others = list(table.cells.keys() - {*columns, *key})
    score = 4.0 * is_named + 2 * any(find_role_columns(others, role) for role in ("text", "gold"))
    ids = table.cells[key[0]] if key else []
    if key and (roles.is_link(ids) or not has_role_name(key[0], "annotator", "respondent")):
        is_generic = find_role_columns(key, "row") and not (
            is_item_stated or all(map(is_item_name, ids[:50]))
        )
        score += 0 if is_generic else table.score_item_name(key[0])
    has_decimals = roles.has_decimals(table.cells[columns[0]])
    has_probabilities = (
        has_decimals
        and len(table.head) > 4
        and np.allclose(_parse_numbers(table, columns).sum(axis=1), 1, atol=0.03)
    )
    if has_probabilities or has_aspect_names(columns):
        score -= WEIGHTS.rejection
    elif not is_named:
        # Beside a label, columns without annotators' names may be features or predictions.
        has_label = find_role_columns(
            columns + others if agreement.low < WEIGHTS.full_agreement or has_decimals else columns, "label"
        )
        is_transposed = not score and bias.low > agreement.high
        is_counts = all(len(table.cells[name]) == len(table.head) for name in columns) and (
            _estimate_count_agreement(table, columns) > MIN_COUNT_AGREEMENT
        )
        score -= WEIGHTS.veto * bool(has_label or is_transposed or is_counts or agreement.score < 0)
        score -= 2 * WEIGHTS.contradiction * any(map(has_person_name, others))
    score -= WEIGHTS.contradiction * table.has_repeats(*key)
    # Without other evidence, this orientation wins, as it is the more common one.
    return score + _score_orientation(agreement, bias, len(table.head) / len(columns)) + WEIGHTS.min_margin


def _estimate_count_agreement(table: Table, columns: list[str]) -> float:
    """Estimate Fleiss' kappa of `columns` as counts per class. Return 0 unless they are counts, with some zeros."""
    counts = _parse_numbers(table, columns[:100]).to_numpy(float)
    if counts.min() != 0 or counts.max() < 2 or (counts % 1).any():
        return 0
    totals, chance = counts.sum(axis=1), np.sum((counts.sum(axis=0) / counts.sum()) ** 2)
    return float(
        (np.sum(counts * (counts - 1)) / (totals @ (totals - 1)) - chance) / max(1 - chance, EPSILON)
    )


def generate_count_readings(table: Table, options: ReadOptions) -> Iterator[Reading]:
    """Yield the readings of `table` with a column of vote counts per class that `options` allow."""
    item, stated = match_columns(table.frame, options.item), match_columns(table.frame, options.label)
    if item is None or stated is None or options.annotator or len(stated) == 1:
        return
    names = stated or [
        name
        for name in table.columns
        if name not in (*item, FILE_COLUMN)
        and all(re.fullmatch(r"\d{1,6}(\.0)?", cell) for cell in table.cells[name][:200])
        and max(score_name(name, role) for role in ("item", "annotator", "gold")) < 3
        and not (name == table.columns[0] and table.count(name) == len(table.head) >= MIN_EVIDENCE_ROWS)
    ]
    numbers, groups = _parse_numbers(table, names), defaultdict(list)
    for name in names:
        groups["" if stated else name.rpartition(".")[0]].append(name)
    for group in groups.values():
        exact = _find_summands(numbers, group)
        columns = list(stated) or [
            name for name in exact or group if table.count(name) > 1 or not numbers[name].any()
        ]
        counts = numbers[columns].to_numpy()
        if len(columns) < 2 or (counts.max() < 2 and not stated):
            continue
        totals, kappa = counts.sum(axis=1), _estimate_count_agreement(table, columns)
        is_named = all(re.search(r"count|votes|^(n|num)_", name, re.IGNORECASE) for name in columns)
        # A vote for one class is none for another. In a table of ratings, it is empty cells that exclude each other.
        is_complete = all(len(table.cells[name]) == len(table.head) for name in columns)
        is_exclusive = is_complete and counts.min() == 0 and totals.var() < 0.7 * counts.var(axis=0).sum()
        key = item if options.item is not None else table.find_row_key(columns)
        score = (
            _MATRIX_SCORE + Agreement(kappa - 0.05, 1).score + (table.score_item_name(key[0]) if key else 0)
        )
        score += 4 * is_named + 2 * (not columns[0].rpartition(".")[2].isdigit())
        if exact or (is_exclusive and len(counts) >= MIN_EVIDENCE_ROWS / 2):
            score += 2 * WEIGHTS.contradiction if exact else WEIGHTS.structure
        elif not is_named:
            score -= WEIGHTS.veto if is_complete and kappa > MIN_COUNT_AGREEMENT else WEIGHTS.rejection
        score -= 2 * WEIGHTS.contradiction * any(score_name(name, "annotator") > 3 for name in table.columns)
        yield Reading("counts", key, (), tuple(columns), score=score)


def _find_summands(numbers: pd.DataFrame, names: list[str]) -> list[str]:
    """Find adjacent columns among `names` whose sum is constant, or is another column of `numbers`."""
    names_by_values = {column.to_numpy(float).tobytes(): name for name, column in numbers.items()}
    sums = np.pad(numbers[names].to_numpy(float).cumsum(axis=1), ((0, 0), (1, 0)))
    for stop in range(len(names), 1, -1)[:4] if len(numbers) > 4 else ():
        for start in range(stop - 1)[:4]:
            totals = sums[:, stop] - sums[:, start]
            has_total = names_by_values.get(totals.tobytes(), names[start]) not in names[start:stop]
            if totals.max() > 1 and (has_total or np.ptp(totals) == 0):
                return names[start:stop]
    return []
