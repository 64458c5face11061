"""Given a long table's item and annotator, tell its answers from its side columns."""

import re
from collections.abc import Iterator
from dataclasses import replace

from labelkit.core.errors import format_values
from labelkit.io.layouts import roles
from labelkit.io.layouts.evidence import FILE_COLUMN, MIN_EVIDENCE_ROWS, ROW_COLUMN, WEIGHTS, Reading, Table
from labelkit.io.layouts.extract import ReadOptions
from labelkit.io.layouts.names import (
    find_role_columns,
    has_aspect_names,
    has_person_name,
    has_role_name,
    is_annotator_name,
    is_metadata_name,
    score_name,
)
from labelkit.io.layouts.nesting import KEY_COLUMN

MAX_SCALE_LEVELS = 20  # a column with more values and no agreement is a measurement, such as a response time


def assign_answer_columns(table: Table, reading: Reading, options: ReadOptions) -> Iterator[Reading]:
    """Yield `reading` with each plausible set of the answer columns of `table`, and the score for those added."""
    group, annotator = reading.group, reading.annotator
    names = [name for name in table.answer_columns if name not in (*group, *annotator, *options.keep)]
    has_overlap = bool(group) and table.count(*group) < table.count(*(group + annotator if annotator else ()))
    # A column that is constant for an item, or for an annotator, describes them.
    varying = [
        name
        for name in reading.label or names
        if table.is_varying(name, *group)
        and max(score_name(name, "item"), score_name(name, "annotator")) < 3
        and (
            table.is_varying(name, *annotator)
            or not table.has_repeats(*annotator)
            or has_role_name(name, "label")
        )
    ]
    for label in (
        [list(reading.label)] if reading.label else _list_answers(table, reading, names, varying, has_overlap)
    ):
        if not label or not set(label) <= {*table.elements, *table.answer_columns}:
            continue
        name_score = 4 if reading.label else max(score_name(name, "label") for name in label)
        agreements = [table.estimate_agreement(group, name).score for name in label if name in varying]
        score = (
            reading.score
            + (name_score and min(max(name_score, 3), 4))
            - _score_conflicts(table, reading, label)
        )
        score += max(agreements, default=-WEIGHTS.structure * has_overlap)
        score -= WEIGHTS.veto * (has_overlap and not (agreements or name_score))
        unread = [name for name in varying if name not in label and not has_role_name(name, "gold")]
        notes = [f"not read: {format_values(unread)}"] if unread else []
        for name in find_role_columns(names, "label") if has_overlap and not reading.label else ():
            notes += [f"{name!r} never varies within an item, so it is not an answer"] * (
                name not in (*label, *varying)
            )
        for name in find_role_columns(table.columns, "item") if has_overlap and options.item is None else ():
            notes += [f"{name!r} differs on every row, so it is not the item"] * (
                table.count(name) == len(table.head)
            )
        yield replace(reading, label=tuple(label), score=score, notes=tuple(notes))


def _list_answers(
    table: Table, reading: Reading, names: list[str], varying: list[str], has_overlap: bool
) -> list[list[str]]:
    """List the sets of the columns `names` that could be the questions."""
    others = [name for name in varying if not has_role_name(name, "gold")]
    named = find_role_columns(names, "label") or [
        name for name in names if has_role_name(name, "label") and not has_role_name(name, "gold")
    ]
    if not (named or others):  # the codecs read such cells, or say what is wrong with them
        records = [
            name
            for name in table.columns
            if roles.has_records(table.cells[name])
            and any(map(has_person_name, reading.annotator))
            and not names
        ]
        named = find_role_columns(table.elements, "label") or records
    if not (has_overlap or named):
        return [[name for name in names if not has_role_name(name, "item", "annotator", "gold", "text")]]
    confirmed = [name for name in named if name in varying or not has_overlap]
    if confirmed and (
        reading.question or find_role_columns([name.rpartition(".")[2] for name in confirmed], "answer")
    ):
        return [confirmed]  # a general name, such as "label", implies that there is one question
    questions = _drop_side_columns(
        table,
        reading,
        [*dict.fromkeys(name for name in [*names, *confirmed] if name in (*confirmed, *others))],
    )
    unanimous = [name for name in named if not (questions and roles.is_prose(table.cells[name]))]
    if not (named or varying) and any(map(has_person_name, reading.annotator)):
        return [[name] for name in names]  # the answers may be unanimous
    return [questions] if confirmed else [questions or varying, unanimous]


def _drop_side_columns(table: Table, reading: Reading, names: list[str]) -> list[str]:
    """Drop copies of the label and, beside a column on which annotators agree, unnamed ones on which they do not."""
    if len(table.head) < MIN_EVIDENCE_ROWS or len(names) < 2:
        return names
    best = max(names, key=lambda name: score_name(name, "label"))
    copies = [
        name
        for name in names
        if table.count(name) == table.count(best) == table.count(name, best) and name != best
    ]
    agreed = [name for name in names if table.estimate_agreement(reading.group, name).low > 0.05]
    # A rare class shows no agreement, nor does a hard question on the scale of an easier one.
    checkboxes = [name for name in names if roles.is_checkbox(table.cells[name])]
    scales = [roles.count_labels(table.cells[name]).keys() for name in agreed if table.count(name) > 2]
    plausible = [name for name in names if roles.count_labels(table.cells[name]).keys() in scales]
    plausible += agreed or [name for name in names if table.count(name) <= MAX_SCALE_LEVELS] or names
    plausible += checkboxes if len(checkboxes) > 2 else []
    return [
        name for name in names if (name not in copies if has_role_name(name, "label") else name in plausible)
    ]


def _score_conflicts(table: Table, reading: Reading, label: list[str]) -> float:
    """Return the penalty for answer columns `label` that contradict the ids of `reading`."""
    cells, ids = table.cells[label[0]], (*reading.group, *reading.annotator)
    # Elements without ids of their own, of which none repeats in its list, are the parts of one answer.
    if table.parent and set(ids).isdisjoint(table.elements):
        if reading.annotator:
            return WEIGHTS.rejection
        if table.count(ROW_COLUMN, label[0]) == len(table.head) and not roles.has_decimals(cells):
            return WEIGHTS.veto
    if not (table.parent or reading.annotator or reading.label or len(label) == 1):
        return WEIGHTS.veto  # one of these columns may be the annotator
    if reading.annotator and reading.item and not has_role_name(reading.annotator[0], "annotator"):
        by_item, by_annotator = (
            table.estimate_agreement(each, label[0]) for each in (reading.group, reading.annotator)
        )
        is_swapped = by_annotator.low > max(by_item.low, 0) or (
            by_item.low <= 0 and table.count(*reading.annotator) > table.count(*reading.item)
        )
        if is_swapped and has_role_name(reading.item[0], "item_or_annotator"):
            return WEIGHTS.structure
    if reading.annotator == (KEY_COLUMN,):  # the patterns must name questions, or the table is plainly wide
        last_words = [re.findall(r"[^\W\d_]+", f"rater {name}")[-1] for name in label]
        is_plain = len(label) == 1 or all(
            is_annotator_name(word) or is_metadata_name(word) for word in last_words
        )
        keys = set(table.cells[KEY_COLUMN])
        if is_plain or has_aspect_names(keys) or any(map(is_metadata_name, keys)):
            return WEIGHTS.rejection
    # A column with the same answers as the label is another annotator's. Numbers may coincide.
    is_numeric = roles.is_numeric(cells)
    unnamed = [
        name
        for name in ids
        if name != FILE_COLUMN
        and not (has_role_name(name, "item") or (is_numeric and has_role_name(name, "annotator")))
    ]
    if any(roles.has_same_answers(table.cells[name], cells) for name in unnamed):
        return WEIGHTS.contradiction if is_numeric and table.count(*reading.item) > 10 else WEIGHTS.rejection
    return 0
