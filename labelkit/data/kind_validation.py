"""Reject numbers, label sets and tag sequences where one class per row is expected."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from labelkit.core.arrays import IntArray
from labelkit.core.errors import InputError, format_values
from labelkit.data.label_sets import MAX_SAMPLE_ANSWERS, find_label_separator, is_collection
from labelkit.data.registry import get_kind

MAX_UNCHECKED_CLASSES = 20  # more distinct integers than this must look like class codes

KIND_OPTION_HINT = 'pass --kind choice (kind="choice" in Python)'
CATEGORICAL_OPTION_HINT = "pass the labels as a pandas Categorical"

_TAG = re.compile(r"[OBI]|[BIESLU][-_]\S+")
_NUMBER = r"[+\-]?\d*[.,]?\d+([eE][+\-]?\d+)?"
_LIST_LITERAL = re.compile(r"""\[\]|[\[{(]\s*(['"]).*\1,?\s+['"].*[\]})]|\[".*",".*"\]""")


def is_choice_stated(kind: str | None) -> bool:
    """Return whether `kind` is given. Raise `InputError` unless it is None or has one class per row."""
    if kind is not None and not get_kind(kind).codec.is_categorical:
        raise InputError(f'This takes one class per row, so kind must be "choice" or None; got {kind!r}.')
    return kind is not None


def validate_class_labels(labels: pd.Series, option: str, *, has_class_columns: bool = False) -> None:
    """Raise `InputError` if the labels are numbers, label sets or tag sequences.

    Args:
        labels: One label per row, with missing values.
        option: How the caller's user states that the labels are classes.
        has_class_columns: Whether probabilities for each class were given, which shows that integers are codes.
    """
    try:
        counts = labels.value_counts(sort=False)
    except TypeError:
        counts = labels.map(lambda label: frozenset(label) if is_collection(label) else label).value_counts()
    require_class_counts(counts[counts > 0], option, has_class_columns=has_class_columns)


def require_class_counts(counts: pd.Series, option: str, *, has_class_columns: bool = False) -> None:
    """Apply the checks of `validate_class_labels` to `counts`, the row count of each distinct label."""
    classes = counts.index.tolist()
    reject_tag_sequences(classes, option)
    if has_label_sets(classes):
        description = "label sets, with several classes per row"
    elif has_measurements(classes, counts.to_numpy(), check_integers=not has_class_columns):
        description = "continuous numbers or ratings"
    else:
        return
    raise InputError(
        f"The labels, such as {format_values(classes, 3)}, look like {description}. "
        f"This takes one class per row; `labelkit audit` also takes ratings and label sets. "
        f"If each distinct label is a class, {option}."
    )


def validate_class_objects(labels: Any, *, has_class_columns: bool = False) -> None:
    """Apply `validate_class_labels` unless `labels` is a Categorical, which states that they are classes."""
    if not isinstance(getattr(labels, "dtype", None), pd.CategoricalDtype):
        validate_class_labels(pd.Series(labels), CATEGORICAL_OPTION_HINT, has_class_columns=has_class_columns)


def reject_tag_sequences(answers: Iterable[Any], option: str = KIND_OPTION_HINT) -> None:
    """Raise `InputError` if most of the distinct answers are BIO tags, one per token, as text or lists."""
    sequences = [
        [str(tag) for tag in answer]
        if is_collection(answer)
        else re.findall(r"""[^\s,;|'"\[\]()]+""", answer)
        for answer in islice(answers, 1000)
        if isinstance(answer, str) or is_collection(answer)
    ]
    tag_sequences = [tags for tags in sequences if len(tags) > 1 and all(map(_TAG.fullmatch, tags))]
    # A label set repeats no class, and does not mix O with prefixed tags.
    if len(tag_sequences) > len(sequences) / 2 and any(
        len(set(tags)) < len(tags) or ("O" in tags and max(map(len, tags)) > 1) for tags in tag_sequences
    ):
        raise InputError(
            f"The labels, such as {format_values([' '.join(tag_sequences[0])])}, look like sequences of BIO tags, "
            "which are neither classes nor label sets. Pass --kind span (kind= in Python) to read them as spans. "
            f"If each distinct label is a class, {option}."
        )


def has_label_sets(classes: list[Any]) -> bool:
    """Return whether the distinct labels `classes` look like collections, or like joined class names."""
    # Tuples of one length are compound keys, such as ("floor", 2).
    if len({len(name) for name in classes if isinstance(name, tuple)}) > 1 or any(
        is_collection(name) and not isinstance(name, tuple) for name in classes
    ):
        return True
    texts = [name.strip() for name in classes[:MAX_SAMPLE_ANSWERS] if isinstance(name, str)]
    if any(map(_LIST_LITERAL.fullmatch, texts)) or find_label_separator(texts)[1]:
        return True
    words = [set(text.split()) for text in texts]
    single_words = {text for text in texts if " " not in text}
    is_combination = [word_set <= single_words for word_set in words if len(word_set) > 1]
    return len(is_combination) > 2 and sum(is_combination) >= 0.9 * len(is_combination)


def has_measurements(classes: list[Any], counts: IntArray, *, check_integers: bool) -> bool:
    """Return whether the distinct labels `classes`, with these row `counts`, look like numbers and not codes."""
    names = pd.Series(classes, dtype=object)
    if pd.api.types.infer_dtype(names) == "string":
        is_number = names.str.strip().str.fullmatch(_NUMBER).to_numpy(dtype=bool)
        # Text in memory is a class name, such as "250.01", unless it hardly repeats.
        is_decimal = is_number & names.str.contains("[.,]").to_numpy(dtype=bool)
        return len(names) > MAX_UNCHECKED_CLASSES and bool(is_decimal.mean() > 0.5 and np.median(counts) < 3)
    if pd.api.types.infer_dtype(names) not in ("integer", "floating", "mixed-integer-float", "decimal"):
        return False
    values = names.to_numpy(dtype=np.float64)
    if (np.floor(values) < values).any():
        return True
    if len(values) <= MAX_UNCHECKED_CLASSES or not check_integers:
        return False
    if len(values) < 0.5 * (np.ptp(values) + 1):  # sparse ids are codes if nearly all of them recur
        return bool(np.mean(counts == 1) > 0.1)
    # Consecutive codes start near 0, and their frequency does not peak in the middle of their range.
    low, middle, high = (third.mean() for third in np.array_split(counts[values.argsort()], 3))
    return bool(not -1 <= values.min() <= 3 or middle > 2.5 * max(low, high))
