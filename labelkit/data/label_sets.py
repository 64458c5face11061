"""Recognize label sets: collections of classes, or class names joined by a separator. Several codecs need this."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np

LABEL_SEPARATORS = ("|", ";", "#", ",")
# The proportion of parts that must be independent for a certain separator, and for a possible comma.
MIN_CERTAIN_SEPARATOR_PROPORTION = 0.75
MIN_COMMA_SEPARATOR_PROPORTION = 0.5
MAX_SAMPLE_ANSWERS = 20_000
_COLLECTION_TYPES = (list, tuple, set, frozenset, np.ndarray)  # building a union in each call is slow


def is_collection(answer: Any) -> bool:
    """Return whether `answer` is a list, tuple, set or array, and not a single value."""
    return isinstance(answer, _COLLECTION_TYPES)


def split_answer(answer: Any, separator: str | None) -> list[Any]:
    """Split a text `answer` at `separator` into stripped, non-empty parts. Wrap any other value in a list."""
    if not isinstance(answer, str):
        return [answer]
    return [part.strip() for part in (answer.split(separator) if separator else [answer]) if part.strip()]


def find_label_separator(answers: Iterable[Any], *, is_stated: bool = False) -> tuple[str | None, bool]:
    """Find the separator that joins classes in `answers`.

    A part is independent if it also occurs alone, or both first and later. The parts of "Yes, partly" are not.

    Args:
        answers: The distinct answers.
        is_stated: Whether they are stated to be label sets, so that no evidence is needed.

    Returns:
        The separator with the highest proportion of independent parts, or None; and whether it is certain.
    """
    texts = [answer for answer in islice(answers, MAX_SAMPLE_ANSWERS) if isinstance(answer, str)]
    proportions = {}
    for separator in LABEL_SEPARATORS:
        if joined := [
            parts for text in texts if separator in text and len(parts := split_answer(text, separator)) > 1
        ]:
            single_names = {text.strip() for text in texts if separator not in text}
            part_counts = Counter(part for parts in joined for part in parts)
            independent_names = single_names | (
                {parts[0] for parts in joined} & {part for parts in joined for part in parts[1:]}
            )
            proportions[separator] = (
                sum(part_counts[part] for part in independent_names) / part_counts.total()
            )
    if not proportions:
        return None, False
    separator = max(proportions, key=proportions.__getitem__)
    is_likely = is_stated or proportions[separator] > (
        MIN_COMMA_SEPARATOR_PROPORTION if separator == "," else 0
    )
    return separator if is_likely else None, proportions[separator] >= MIN_CERTAIN_SEPARATOR_PROPORTION
