"""The interface of an export reader."""

from collections.abc import Set
from typing import Protocol

import pandas as pd

from labelkit.io.formats.sources import Source
from labelkit.io.layouts.extract import ReadOptions, VotesByQuestion


class ExportReader(Protocol):
    """A module that reads one annotation tool's export. The type checker verifies each in `detect.READERS`."""

    @property
    def NAME(self) -> str:
        """The tool's name, for notes and error messages."""

    @property
    def COLUMN_OPTIONS(self) -> Set[str]:
        """The options among "item" and "annotator" that may override the export's own ids."""

    def has_export_fields(self, frame: pd.DataFrame) -> bool:
        """Return whether the columns of `frame` identify this tool's export."""

    def extract_questions(self, source: Source, read_options: ReadOptions) -> VotesByQuestion:
        """Return the votes in `source` for each question that `read_options` selects.

        A malformed field may raise a built-in exception, which `read_export` converts to `InputError`.
        """
