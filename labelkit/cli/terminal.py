"""Escaped terminal output, and error messages without tracebacks."""

import io
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from labelkit.core.errors import InputError, InputWarning, MissingExtraError
from labelkit.core.progress import report_progress

EXIT_BAD_INPUT = 2
_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_text(value: object, style: str = "") -> Text:
    """Convert `value` to literal text in the Rich `style`, with markup disabled and control characters escaped."""
    return Text(_CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], str(value)), style)


def _create_console() -> Console:
    """Create a console that backslash-escapes characters missing from stdout's encoding, as in a Windows pipe."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    return Console()


def print_line(text: str = "", style: str = "") -> None:
    """Print escaped `text` to stdout in a Rich `style`."""
    console = _create_console()
    console.print(escape_text(text, style), soft_wrap=not console.is_terminal)


def print_error(heading: str, message: object) -> None:
    """Print the escaped `message` to stderr, after a highlighted `heading`."""
    Console(stderr=True).print(escape_text(f"{heading}: ", "bold red") + escape_text(message), soft_wrap=True)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table with the headings `columns` to stdout, escaping the cells of `rows`."""
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        table.add_row(*map(escape_text, row))
    _create_console().print(table)


@contextmanager
def report_progress_and_errors(description: str) -> Iterator[None]:
    """Show progress under `description` on a terminal, and convert input errors to one message and `EXIT_BAD_INPUT`."""
    try:
        with report_progress(description), warnings.catch_warnings():
            # The summary prints each InputWarning as a note, and a user cannot act on a library's warning.
            for category in (InputWarning,) if sys.warnoptions else (UserWarning, RuntimeWarning):
                warnings.simplefilter("ignore", category)
            yield
    except (InputError, MissingExtraError) as error:
        print_error("Error", error)
        raise typer.Exit(EXIT_BAD_INPUT) from error
