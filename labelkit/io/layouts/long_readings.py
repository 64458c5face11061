"""Generate the readings in which each row is one vote, and score their item and annotator columns."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from labelkit.io.layouts import roles
from labelkit.io.layouts.answer_columns import assign_answer_columns
from labelkit.io.layouts.evidence import (
    FILE_COLUMN,
    ROW_COLUMN,
    WEIGHTS,
    Columns,
    Reading,
    Table,
    count_pairs,
)
from labelkit.io.layouts.extract import ReadOptions
from labelkit.io.layouts.names import (
    MAX_NAME_SCORE,
    find_role_columns,
    has_person_name,
    has_role_name,
    is_annotator_name,
    match_columns,
    score_name,
)
from labelkit.io.layouts.nesting import KEY_COLUMN

MAX_QUESTIONS = 100
MAX_ROLE_CANDIDATES = 6

type ScoredColumns = dict[Columns, float]


def generate_long_readings(table: Table, options: ReadOptions) -> Iterator[Reading]:
    """Yield a reading of `table` for each plausible item, annotator and label that `options` allow."""
    item, annotator, label = (
        match_columns(table.frame, names) for names in (options.item, options.annotator, options.label)
    )
    if item is None or annotator is None or len(annotator) > 1:
        return
    if table.parent and options.item is not None:
        item = item or (ROW_COLUMN,)
    free = [name for name in table.id_columns if name not in (*item, *annotator, *(label or ()))]
    layout = "long" if table.parent is None else "wide" if KEY_COLUMN in table.elements else "lists"
    items: ScoredColumns = _list_items(table, free) if options.item is None else {item: MAX_NAME_SCORE}
    candidates, has_named_item = [], False
    is_matrix = options.layout is None and not (annotator or label) and _is_wide_matrix(table)
    for item_columns, item_score in items.items():
        if has_named_item and not item_score:
            continue
        sample = table.sample_items(item_columns)
        has_named_item |= (
            item_score > 3
            and sample.count(*item_columns) > MAX_QUESTIONS
            and sample.has_repeats(*item_columns)
        )
        annotators: ScoredColumns = {annotator: MAX_NAME_SCORE}
        if options.annotator is None:
            annotators = _list_annotators(
                sample, [name for name in free if name not in item_columns], options
            )
        for columns, score in annotators.items():
            is_named = any(name == FILE_COLUMN or has_role_name(name, "annotator") for name in columns)
            if is_matrix and not (is_named and sample.has_repeats(*columns)):
                continue
            own_layout = "annotator-files" if columns == (FILE_COLUMN,) else layout
            reading = Reading(
                own_layout, item_columns, columns, label or (), None, table.expansions, item_score + score
            )
            for each in _explain_repeats(sample, reading, options):
                if (
                    label is not None or each.question
                ):  # `options.label` may name values of the question column
                    candidates.append(
                        (sample, replace(each, score=each.score + _score_ids(sample, each, options)))
                    )
    best_score = -np.inf
    for sample, candidate in sorted(candidates, key=lambda pair: -pair[1].score):
        can_compete = candidate.score + MAX_NAME_SCORE + WEIGHTS.agreement > best_score - WEIGHTS.min_margin
        is_refuted = candidate.score < (-WEIGHTS.contradiction if candidate.annotator else -WEIGHTS.veto)
        if can_compete and not is_refuted:
            for reading in assign_answer_columns(sample, candidate, options):
                best_score = max(best_score, reading.score)
                yield reading


def _is_wide_matrix(table: Table) -> bool:
    """Return whether the answer columns of `table` outnumber its rows and `MAX_QUESTIONS`, and none is the label.

    Scoring each such column as a question takes minutes, so only a named annotator that repeats justifies it.
    """
    names = table.answer_columns
    return len(names) > max(MAX_QUESTIONS, len(table.frame)) and not find_role_columns(names, "label")


def _select_distinct(table: Table, scores: ScoredColumns) -> ScoredColumns:
    """Keep the best named candidates, without those that are constant within the values of a better one."""

    def rank_key(key: Columns) -> tuple[float, ...]:
        is_prose, is_numeric = roles.is_prose(table.cells[key[0]]), roles.is_numeric(table.cells[key[0]])
        score = 0 if is_prose and not has_role_name(key[0], "item") else scores[key]
        return -score, -table.count(*key), is_prose, key == (KEY_COLUMN,), is_numeric

    selected: ScoredColumns = {}
    for key in sorted(scores, key=rank_key):
        for other in selected:
            is_same = table.count(*key) == table.count(*other)
            is_comparable = table.has_repeats(*other) or (is_same and len(table.head) == len(table.frame))
            if is_comparable and 1 < table.count(*other) == table.count(*other, *key):
                selected[other] = max(selected[other], scores[key] * is_same)
                break
        else:
            selected[key] = scores[key]
        if len(selected) == MAX_ROLE_CANDIDATES:
            break
    return selected


def _list_items(table: Table, names: list[str]) -> ScoredColumns:
    names = [
        name
        for name in names
        if not has_role_name(name, "annotator") and name not in (FILE_COLUMN, KEY_COLUMN)
    ]
    scores: ScoredColumns = {(name,): table.score_item_name(name) for name in names}
    if parent := table.parent:
        outer = [name for name in parent.id_columns if name in table.columns and name not in table.elements]
        # A row that held a list is the item, unless it is one annotator's or one class's.
        if not any(has_person_name(name) or name.endswith(".key") for name in outer):
            key = parent.find_row_key([name for name in parent.columns if name not in outer]) or (ROW_COLUMN,)
            scores = {each: score for each, score in scores.items() if each[0] in table.elements}
            scores[key] = max(2, score_name(key[0], "item"))
    return _select_distinct(table, scores) | ({} if any(scores.values()) else {(): 0})


def _list_annotators(table: Table, names: list[str], options: ReadOptions) -> ScoredColumns:
    if options.layout == "annotator-files":
        return {(FILE_COLUMN,): MAX_NAME_SCORE} if FILE_COLUMN in names else {}
    scores: ScoredColumns = {}
    for name in names:
        score = score_name(name, "annotator") or 3 * all(map(is_annotator_name, set(table.cells[name])))
        is_item = score_name(name, "item") > 2 and not (
            has_role_name(name, "item_or_annotator") or (table.parent and find_role_columns([name], "row"))
        )
        is_answer_id = has_role_name(re.sub(r"(?i)_?id$", "", name), "label")
        if KEY_COLUMN in table.elements:  # a column such as "who_1" names the annotator of "label_1"
            scores |= {(name,): score + 2 * (name != KEY_COLUMN)} if name in table.elements else {}
        elif score or not (
            is_item or is_answer_id or has_role_name(name, "question") or roles.is_prose(table.cells[name])
        ):
            scores[name,] = score
    # Beside lists of votes, a model is what was judged.
    named = [
        key
        for key, score in scores.items()
        if score > 2 and not (table.parent and has_role_name(key[0], "model"))
    ]
    if any(scores[key] == MAX_NAME_SCORE for key in named):
        scores = {key: score for key, score in scores.items() if score}
    scores = _select_distinct(table, scores)
    if FILE_COLUMN in names and all(table.count(*key) == 1 for key in named):
        scores[FILE_COLUMN,] = 2
    return scores if named or KEY_COLUMN in table.elements else scores | {(): 0}


def _explain_repeats(table: Table, reading: Reading, options: ReadOptions) -> Iterator[Reading]:
    """Yield `reading` with each column that separates an annotator's answers: a question, or part of the item id."""
    item, key = reading.item, (*reading.item, *reading.annotator)
    answers = [name for name in table.answer_columns if name not in key]
    labels = reading.label or find_role_columns(answers, "label") or answers[-1:]
    parts: ScoredColumns = {}
    for name in table.id_columns if item and labels else ():
        if name in (*key, *labels, FILE_COLUMN) or table.count(name) < 2:
            continue
        is_separating = (
            table.has_repeats(*key)
            and table.count(name, *key) >= 0.98 * len(table.head)
            and table.has_repeats(name, *item)
        )
        if len(labels) == 1 and _is_question_column(
            table, name, item, labels[0], is_separating=is_separating
        ):
            yield replace(reading, question=name)
            return
        is_named = has_role_name(name, "item", "model")
        is_secondary = table.score_item_name(name) <= table.score_item_name(item[0]) and not (
            _has_question_name(item[0]) and table.count(*item) < table.count(name)
        )
        if (
            is_separating
            and is_secondary
            and table.is_varying(item[0], name)
            and (reading.annotator or is_named)
        ):
            parts[name,] = is_named
    parts = _select_distinct(table, parts) if options.item is None else {}
    if not any(name in options.keep for (name,) in parts):
        yield reading
    for (name,), name_score in parts.items():
        before, after = (table.estimate_agreement(columns, labels[0]) for columns in (item, (*item, name)))
        # Unless the answers depend on the column, it may only number the repeats, and the two readings tie.
        is_confirmed = name in options.keep or (name_score and after.low > before.low + 0.1)
        penalty = (
            0 if is_confirmed else WEIGHTS.contradiction + WEIGHTS.structure + after.score - before.score
        )
        yield replace(reading, item=(*item, name), score=reading.score - penalty)


def _has_question_name(name: str) -> bool:
    return bool(find_role_columns([name.rpartition(".")[2]], "question"))


def _is_question_column(table: Table, name: str, item: Columns, label: str, *, is_separating: bool) -> bool:
    """Return whether the column `name` names each row's question, by its name or as the `label` depends on it."""
    if table.count(name) > min(MAX_QUESTIONS, len(table.head) / 2):
        return False
    if _has_question_name(name):
        if table.is_varying(name, *item):
            return True
        is_candidate = table.count(name) <= table.count(*item) / 2 and not roles.is_prose(table.cells[name])
    else:
        is_candidate = (
            is_separating
            and table.count(name) <= table.count(*item)
            and table.count(name, *item) >= table.count(name) * table.count(*item) / 2
        )
    groups = [group for _, group in table.head[label].groupby(table.encode(name))] if is_candidate else []
    return is_candidate and min(map(len, groups)) > 1 and len(roles.group_columns_by_answers(groups)) > 1


def _score_ids(table: Table, reading: Reading, options: ReadOptions) -> float:
    """Score the evidence that items repeat, that their text is constant, and that an annotator answers each once."""
    item, annotator, items = reading.item, reading.annotator, table.encode(*reading.group)
    is_repeated = table.count(*item) > 1 and table.count(*reading.group) < 0.9 * len(items)
    has_varying_text = any(table.is_varying(name, *item) for name in find_role_columns(table.columns, "text"))
    score = WEIGHTS.structure * is_repeated - WEIGHTS.min_margin * has_varying_text
    if not annotator:
        # Any category groups the rows, so anonymous votes need more to show their item.
        is_identified = table.parent or reading.score >= 3 or len(table.columns) == 2
        if not is_repeated or (not is_identified and table.count(*item) < 10):
            return score - WEIGHTS.rejection
        return score - WEIGHTS.veto * (not is_identified)
    is_annotator_named = (
        options.annotator or annotator == (FILE_COLUMN,) or has_role_name(annotator[0], "annotator")
    )
    is_named = is_annotator_named and (
        options.item or item in ((), (ROW_COLUMN,)) or table.score_item_name(item[0])
    )
    if not is_annotator_named and (not is_repeated or table.count(*annotator) in (1, len(items))):
        return score - WEIGHTS.rejection
    if item and table.has_repeats(*reading.group, *annotator):
        return score - WEIGHTS.contradiction * (1 if is_named else 2)
    # Compare the repeated answers with their number if annotators and items were independent.
    annotators = table.encode(*annotator)
    expected = count_pairs(items) * count_pairs(annotators) / max(count_pairs(np.zeros_like(items)), 1)
    observed = count_pairs(items, annotators)
    if expected >= max(1, 4 * observed):
        return score + min(WEIGHTS.structure, expected)
    return score if is_named else score - (WEIGHTS.contradiction if observed > 1 else WEIGHTS.structure)
