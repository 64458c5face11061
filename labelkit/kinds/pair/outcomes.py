"""Encode comparisons: which pair of candidates each row compares, and which side won."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from labelkit.core.arrays import BoolArray, IntArray
from labelkit.core.errors import InputError, format_count, format_values
from labelkit.data.codes import CodedColumn, encode_combinations, find_indices, fold_text
from labelkit.data.kinds import CodedLabels

OUTCOMES = pd.Index(["left", "right", "tie"], name="label")
LEFT, RIGHT, TIE = range(3)
MIRRORED_OUTCOMES = np.array([RIGHT, LEFT, TIE])  # by outcome, after swapping the sides
LEADS = np.array([1.0, -1.0, 0.0])  # by outcome, the left side's wins minus its losses
MIN_TRAILING_EMPTY_ROWS = 5

_GRADE = r"(much|slightly|somewhat|significantly|clearly|strongly|negligibly|a (bit|little|lot))"
_PREFERENCE = rf"(\w+ )?({{0}})( is)?( {_GRADE})? better|({_GRADE} )?prefer (\w+ )?({{0}})"
_GRADED_PATTERNS = (
    r"a ?>+ ?b|b ?<+ ?a|" + _PREFERENCE.format("a|1|left|first"),
    r"b ?>+ ?a|a ?<+ ?b|" + _PREFERENCE.format("b|2|right|second"),
    r"a ?[=~]+ ?b|b ?[=~]+ ?a|about the same|(equally|both( are)?) (good|bad)",
)
_OUTCOME_PATTERNS = (
    rf"left|first|(\w+[ _])?a|{_GRADED_PATTERNS[LEFT]}",
    rf"right|second|(\w+[ _])?b|{_GRADED_PATTERNS[RIGHT]}",
    rf"(tied?|draw|both|neither|equal|same)([\W_].*)?|bothbad|no preference|{_GRADED_PATTERNS[TIE]}|",
)


def is_graded_preference(answers: Collection[str]) -> bool:
    """Return whether the distinct `answers` all name outcomes, and one has a grade, as "A>>B" or "B is much better"."""
    has_grade = any(re.search(rf">>|<<|\b{_GRADE}\b", fold_text(answer)) for answer in answers)
    return has_grade and all(parse_outcome(answer) >= 0 for answer in answers)


def parse_outcome(answer: Any, sides: tuple[str, ...] = ("left", "right")) -> int:
    """Return the outcome code of `answer`, such as "A", "tie (bothbad)" or a column name in `sides`; else -1."""
    word = fold_text(str(answer))
    if word in (names := [fold_text(side) for side in sides]):
        return names.index(word)
    word = word.strip("[]")  # LLM judges write [[A>B]]
    return next((outcome for outcome, words in enumerate(_OUTCOME_PATTERNS) if re.fullmatch(words, word)), -1)


def find_outcomes(candidates: CodedColumn, winners: CodedColumn, sides: tuple[str, ...]) -> IntArray:
    """Decode a winner column that names either candidates or sides.

    Args:
        candidates: The left column followed by the right one.
        winners: The winner column. A missing winner is decoded as a tie.
        sides: The names of the left and the right column.

    Returns:
        Per row, `LEFT`, `RIGHT` or `TIE`; -1 for an unrecognized winner.
    """
    (left, right), (winner, names) = candidates[0].reshape(2, -1), winners
    if names.dtype.kind == "f" and candidates[1].dtype.kind != "f" and (names % 1 == 0).all():
        names = names.astype(np.int64)  # pandas made them floats only to hold missing values
    candidate = find_indices(candidates[1], names)
    if (candidate < 0).any():  # the same floats, in a file that pandas wrote
        candidate = np.where(
            candidate < 0, find_indices(candidates[1], names.astype(str).str.removesuffix(".0")), candidate
        )
    candidate = np.append(candidate, -1)[winner]
    by_candidate = np.select(
        [winner < 0, candidate < 0, candidate == left, candidate == right], [TIE, -1, LEFT, RIGHT], -1
    )
    if (by_candidate >= 0).all():
        return by_candidate
    by_word = np.array([*(parse_outcome(name, sides) for name in names), TIE])[winner]
    by_candidate[(by_candidate < 0) & (by_word == TIE)] = TIE
    # Candidates may be called A and B, so the whole column names either candidates or sides.
    return min(by_candidate, by_word, key=lambda outcomes: np.count_nonzero(outcomes < 0))


def encode_pairs(
    candidates: CodedColumn,
    winners: CodedColumn,
    context: CodedColumn | None,
    sides: tuple[str, ...],
    rows: pd.Index,
    is_missing: BoolArray | None = None,
) -> tuple[CodedColumn, CodedLabels, pd.DataFrame]:
    """Encode a table of comparisons.

    Args:
        candidates: The left column followed by the right one.
        winners: The winner column, with candidate names or sides.
        context: What distinguishes comparisons of the same candidates. Its ids are kept if each is one comparison.
        sides: The names of the left and the right column.
        rows: The row names to use in error messages.
        is_missing: Mask of the rows without an answer. An empty winner is also missing if other rows name ties.

    Returns:
        The items, the outcomes, and the left and right candidate by item.
    """
    left, right = candidates[0].reshape(2, -1)
    _reject_rows(
        rows[(left < 0) | (right < 0)], "One of the two candidates is empty", "Fill it in, or remove the row"
    )
    is_missing = np.zeros(len(left), dtype=bool) if is_missing is None else is_missing
    outcomes = find_outcomes(candidates, (np.where(is_missing, -1, winners[0]), winners[1]), sides)
    _reject_rows(
        rows[outcomes < 0],
        "The label is neither of the two candidates",
        f"It must be the winner, its side ({sides[0]!r} or {sides[1]!r}), or 'tie'",
    )
    is_empty = np.append(winners[1].astype(str).str.strip() == "", True)[winners[0]] & ~is_missing
    notes: tuple[str, ...] = ()
    if ((outcomes == TIE) & ~is_empty & ~is_missing).any():
        is_missing = is_missing | is_empty
    elif is_empty.any():
        notes = (_describe_empty_winners(is_empty[~is_missing]),)
    codes, (*contexts, first, second) = encode_combinations(
        *([context] if context else []), (left, candidates[1]), (right, candidates[1])
    )
    if contexts and contexts[0].is_unique:
        ids = contexts[0]
    else:
        ids = first.astype(str) + " vs " + second.astype(str)
        ids = contexts[0].map(str) + ": " + ids if contexts else ids
    ids = ids.rename("item")
    return (
        (codes, ids),
        CodedLabels(np.where(is_missing, -1, outcomes), OUTCOMES, "pair", notes=notes),
        pd.DataFrame({"left": first, "right": second}, ids),
    )


def extract_prompt_ids(compared: pd.DataFrame) -> pd.Series:
    """Return each comparison's prompt as text. `compared` has left and right, indexed by the ids of `encode_pairs`."""
    return pd.Series(_remove_candidate_names(compared, ": "), compared.index)


def find_mirror_indices(compared: pd.DataFrame) -> IntArray:
    """Return, for each row of `compared`, the index of the same comparison with swapped sides, or -1."""
    prompts = pd.factorize(_remove_candidate_names(compared, ""))[0]
    candidates, names = pd.factorize(pd.concat([compared["left"], compared["right"]]))
    sides = candidates.reshape(2, -1)
    keys = (prompts * len(names) + sides) * len(names) + sides[::-1]
    own_codes, mirror_codes = pd.factorize(keys.ravel())[0].reshape(2, -1)
    indices_by_code = np.full(keys.size, -1)
    indices_by_code[own_codes] = np.arange(len(compared))
    return np.asarray(indices_by_code[mirror_codes])


def _remove_candidate_names(compared: pd.DataFrame, separator: str) -> np.ndarray:
    """Remove the suffix of `separator` and "LEFT vs RIGHT" from each id of `compared` that has it."""
    suffixes = separator + compared["left"].astype(str) + " vs " + compared["right"].astype(str)
    ids = compared.index.astype(str).to_numpy(object)
    return np.fromiter(map(str.removesuffix, ids, suffixes.to_numpy(object), strict=True), object, len(ids))


def _describe_empty_winners(is_empty: BoolArray) -> str:
    """Return the note for empty winners that are read as ties. Refuse them if they look like an unfinished table."""
    count = int(is_empty.sum())
    remedy = 'If they are unanswered, remove those rows, or read the file with --missing="" (missing="" in Python).'
    if count >= MIN_TRAILING_EMPTY_ROWS and is_empty[-count:].all():
        raise InputError(
            f"The winner is empty on the last {format_count(count, 'row')} and on no other. {remedy} "
            "If they are ties, write 'tie'."
        )
    return f"An empty winner is read as a tie on {format_count(count, 'row')}, because no row says 'tie'. {remedy}"


def _reject_rows(rows: pd.Index, problem: str, remedy: str) -> None:
    if len(rows):
        raise InputError(f"{problem} on {format_count(len(rows), 'row')}: {format_values(rows)}. {remedy}.")
