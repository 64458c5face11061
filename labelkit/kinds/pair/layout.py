"""Detect comparison tables: two candidates per row, and a column that names the winner."""

import re
from collections import defaultdict

import numpy as np
import pandas as pd

from labelkit.core.errors import InputError, format_values
from labelkit.data.codes import encode_values
from labelkit.io.layouts import roles
from labelkit.io.layouts.extract import (
    CHECKED_VALUES,
    ExtractedVotes,
    ReadOptions,
    VotesByQuestion,
    build_content_table,
    build_long_table,
    lowercase_cells,
)
from labelkit.io.layouts.names import find_column, find_role_columns, normalize_name, resolve_columns
from labelkit.io.parsing.cells import join_id_columns, to_text
from labelkit.io.parsing.labels import MISSING_MARKERS
from labelkit.kinds.pair.outcomes import find_outcomes

_THIRD_SIDE_BY_SIDES = {
    ("left", "right"): "",
    ("first", "second"): ["third"],
    ("a", "b"): "c",
    ("1", "2"): "03",
    ("0", "1"): "2",
}


def read_comparisons(frame: pd.DataFrame, read_options: ReadOptions) -> VotesByQuestion | None:
    """Extract the votes of each winner column of a comparison table.

    Args:
        frame: The table.
        read_options: `label` names the winner columns. With a stated `kind`, another layout raises `InputError`.

    Returns:
        The votes by question, or None if `frame` is not a comparison table.
    """
    if frame.empty:
        return None
    frame = _add_side_columns(frame)
    frame, sides = _merge_winner_columns(frame, find_side_columns(frame))
    sample = frame[: roles.MAX_SAMPLE_ROWS]
    # Of model_a and response_a, the models are ranked, because they recur. Two raters' columns often agree.
    sides = [pair for pair in sides if (to_text(sample[pair[0]]) == to_text(sample[pair[1]])).mean() <= 0.1]
    sides.sort(key=lambda pair: roles.count_distinct(pd.concat([to_text(sample[name]) for name in pair])))
    side_columns = {name for pair in sides for name in pair}
    other_columns = [name for name in frame if name not in side_columns]
    for pair in sides:
        winner_columns = (
            resolve_columns(frame, read_options.label, "label")
            if read_options.label
            else [
                name
                for name in other_columns
                if not any(find_role_columns([name], role) for role in ("gold", "annotator", "item"))
            ]
        )
        if winner_columns := [
            name for name in winner_columns if _is_winner_column(sample, pair, name, read_options)
        ]:
            return _extract_comparisons(
                frame,
                pair,
                winner_columns,
                [name for name in other_columns if name not in winner_columns],
                read_options,
            )
    if read_options.kind or (
        sides and not find_role_columns(frame, "id") and ("winner" in frame or "left" in frame)
    ):
        raise InputError(
            "Pairs need two columns named alike, such as left and right or model_a and model_b, and one with the "
            f"winner, its side or 'tie'. The columns are {format_values(frame.columns, 40)}."
        )
    return None


def find_side_columns(frame: pd.DataFrame) -> list[tuple[str, str]]:
    """Find the pairs of columns of `frame` whose names differ only in a word for the side."""
    by_stem: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for name in frame:
        words = [word.lower() for word in re.findall(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+|\d+", name)]
        for index in {0, len(words) - 1} if words else ():
            by_stem[(*words[:index], "", *words[index + 1 :])][words[index]] = name
    # With a third, as in rater_a, rater_b and rater_c, they are no sides.
    return [
        (columns_by_side[left], columns_by_side[right])
        for columns_by_side in by_stem.values()
        for (left, right), third_sides in _THIRD_SIDE_BY_SIDES.items()
        if {left, right} <= columns_by_side.keys() and columns_by_side.keys().isdisjoint(third_sides)
    ]


def _add_side_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Convert winner and loser columns to left and right, in alphabetical order, as the true sides are unknown."""
    names = {normalize_name(name): name for name in frame}
    if not {"winner", "loser"} <= names.keys() or "left" in names:
        return frame
    winner, loser = to_text(frame[names["winner"]]), to_text(frame[names["loser"]])
    is_first = winner < loser
    return frame.drop(columns=names["loser"]).assign(
        left=winner.where(is_first, loser), right=loser.where(is_first, winner)
    )


def _merge_winner_columns(
    frame: pd.DataFrame, sides: list[tuple[str, str]]
) -> tuple[pd.DataFrame, list[tuple[str, str]]]:
    """Merge indicator columns such as winner_model_a, winner_model_b and winner_tie into one column."""
    for left, right in sides:
        if normalize_name(left).startswith("winner") and "winner" not in frame:
            indicator_columns = [name for name in frame if normalize_name(name).startswith("winner")]
            is_checked = pd.DataFrame(
                {name: lowercase_cells(frame[name]).isin(CHECKED_VALUES) for name in indicator_columns},
                dtype=bool,
            )
            is_tie = is_checked.drop(columns=[left, right]).any(axis=1) | is_checked[[left, right]].all(
                axis=1
            )
            if len(indicator_columns) == 2:  # without a column for ties, two zeros are one
                is_tie |= ~is_checked.any(axis=1) & (lowercase_cells(frame[left]).fillna("") != "")
            winner = np.select([is_tie, is_checked[left], is_checked[right]], ["tie", "left", "right"], "")
            frame = frame.drop(columns=indicator_columns).assign(winner=winner)
            if (
                len(indicator_columns) > 2 and not is_tie.any()
            ):  # no tie is named, so empty winners would be read as ties
                frame = frame[winner != ""].reset_index(drop=True)
            return frame, [pair for pair in sides if left not in pair]
    return frame, sides


def _is_winner_column(
    sample: pd.DataFrame, pair: tuple[str, str], name: str, read_options: ReadOptions
) -> bool:
    cells = to_text(sample[name]).str.strip()
    candidates = encode_values(pd.concat([to_text(sample[side]).str.strip() for side in pair]), "candidate")
    outcomes = find_outcomes(
        candidates, encode_values(cells.mask(cells.isin(["", *MISSING_MARKERS])), "label"), pair
    )
    # Unless the user says otherwise, ids with a text on each side and a class beside them are items to classify.
    is_ranking = (
        read_options.kind is not None
        or len(candidates[1]) < 2 * roles.count_distinct(sample[pair[0]], sample[pair[1]])
        or not find_role_columns(sample, "id")
    )
    is_winner = bool(
        read_options.label or find_role_columns([name], "label") or find_role_columns([name], "winner")
    ) or {
        0,
        1,
    } <= set(outcomes)
    return bool(is_ranking and is_winner and (outcomes >= 0).mean() > 0.9 and np.isin(outcomes, [0, 1]).any())


def _extract_comparisons(
    frame: pd.DataFrame,
    pair: tuple[str, str],
    winner_columns: list[str],
    other_columns: list[str],
    read_options: ReadOptions,
) -> VotesByQuestion:
    annotator = find_column(other_columns, "annotator", read_options.annotator)
    other_columns = [name for name in other_columns if name != annotator]
    if read_options.item:
        context = resolve_columns(frame, read_options.item, "item")
    else:  # the prompt, unless that is an id of each row, and the turn of a conversation
        context = [
            name
            for name in find_role_columns(other_columns, "item")[:1]
            if not (find_role_columns([name], "row") and roles.is_unique_key(frame[name]))
        ]
        context += [name for name in other_columns if context and normalize_name(name) == "turn"]
    item = join_id_columns([frame[name] for name in context]) if context else None
    content_columns = [
        *find_role_columns(other_columns, "text"),
        *(name for sides in find_side_columns(frame) for name in sides if sides != pair),
        *(name for name in read_options.keep if name in frame),
    ]
    description = f"a row per comparison of {pair[0]!r} and {pair[1]!r}"
    description += f" on {format_values(context)}" if context else ""
    description += ", no annotator column" if annotator is None else f", annotator = {annotator!r}"
    questions = {}
    for name in winner_columns:
        votes = build_long_table(item, None if annotator is None else frame[annotator], frame[name])
        questions[name] = ExtractedVotes(
            votes.assign(left=frame[pair[0]], right=frame[pair[1]]),
            f"{description}, winner = {name!r}",
            content=build_content_table(pd.Series(frame.index, frame.index), frame, content_columns),
            kind="pair",
            answer_columns=pair,
        )
    return questions
