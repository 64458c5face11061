"""`FileFormats`: the file formats that only one kind of answer has."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import pandas as pd

    from labelkit.io.formats.sources import Source
    from labelkit.io.layouts.extract import ReadOptions, VotesByQuestion


class FileFormats(Protocol):
    """Each method is called before the general readers, and returns an empty result for input that is not its own."""

    def list_paths(self, directory: Path, files: Sequence[Path]) -> list[Path]:
        """Select from `directory`, whose descendants are `files`, the paths that `open_path` reads."""

    def open_path(self, path: Path, encoding: str | None) -> list[Source]:
        """Open a file, directory or archive that is not a table. Only `extract_votes` can read the results."""

    def extract_votes(self, sources: Sequence[Source], options: ReadOptions) -> dict[Source, VotesByQuestion]:
        """Extract the votes of the `sources` that have one of the formats, with matching item ids."""

    def read_gold(
        self, path: Path, items: pd.Index, answers: pd.Index, tables: Sequence[Any], encoding: str | None
    ) -> tuple[pd.DataFrame, Sequence[str]] | None:
        """Read gold labels, or return None if `path` is an ordinary table.

        Args:
            path: A file, directory or archive.
            items: The ids of the labeled items.
            answers: Their distinct answers, whose spelling and units the result has.
            tables: What they show, by item, to join a file that has other ids. Later tables win.
            encoding: That of text files; None to detect it.

        Returns:
            By item, `label`, and `draw` for a spot check; and notes.
        """
