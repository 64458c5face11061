"""Exceptions, warnings and helpers that format their messages."""

import contextlib
import os
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

# A warning names the user's line. contextlib has the frame of a decorator such as `report_progress`.
_INTERNAL_FILE_PREFIXES = (f"{Path(__file__).parents[1]}{os.sep}", contextlib.__file__.removesuffix(".py"))


class InputError(ValueError):
    """A problem with the user's input. The message says what is wrong, where, and what to do.

    Examples:
        >>> import labelkit as lk
        >>> try:
        ...     lk.Annotations.from_wide([[None, None]])
        ... except lk.InputError as error:
        ...     print(error)
        There are no votes: the table has no rows, or every label is empty.
    """


class InputWarning(UserWarning):
    """The input was usable, but the result may be unreliable, or part of the input was ignored.

    Examples:
        >>> import warnings, labelkit as lk
        >>> with warnings.catch_warnings(record=True, action="always", category=lk.InputWarning) as caught:
        ...     scores = lk.evaluate(["oak", "Oak"], ["oak", "Oak"])
        >>> print(caught[0].message)
        These labels differ only in case, space or type, and count as different classes: 'Oak', 'oak'.
    """


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


def emit_warning(message: str) -> str:
    """Issue `message` as an `InputWarning` and return it, for the result's notes."""
    warnings.warn(message, InputWarning, skip_file_prefixes=_INTERNAL_FILE_PREFIXES)
    return message


def format_values(values: Collection[Any], max_count: int = 5) -> str:
    """Format the first `max_count` of `values` with `repr`, followed by a count of the rest."""
    texts = [repr(value.item() if hasattr(value, "item") else value) for value in islice(values, max_count)]
    listed = ", ".join(text if len(text) <= 60 else f"{text[:57]}..." for text in texts)
    return listed if len(values) <= max_count else f"{listed} and {len(values) - max_count:,} more"


def format_count(count: int, noun: str) -> str:
    """Format `count` with `noun`, as in "1 item" or "2,000 items"."""
    plural = "es" if noun.endswith(("s", "x")) else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural}"


@contextmanager
def prefix_errors(source: str | Path) -> Iterator[None]:
    """Prefix the message of any `InputError` raised in the block with `source`."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{source}: {error}") from error


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Convert a `ModuleNotFoundError` in the block to a `MissingExtraError` with the install command for `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs the package {error.name!r}, which comes with labelkit's [{extra}] extra. "
            f'In your clone of labelkit, run: pip install ".[{extra}]"'
        ) from error
