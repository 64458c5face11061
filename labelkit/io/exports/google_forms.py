"""A Google Forms quiz, in which each question is followed by columns such as "Q [Score]" and "Q [Feedback]"."""

import pandas as pd

from labelkit.io.formats.sources import Source
from labelkit.io.layouts import roles
from labelkit.io.layouts.detection import read_table_questions
from labelkit.io.layouts.extract import ReadOptions, VotesByQuestion

NAME = "Google Forms"
COLUMN_OPTIONS = {"item", "annotator"}


def has_export_fields(frame: pd.DataFrame) -> bool:
    return bool(_find_grading_columns(frame)) and roles.is_timestamp(frame.iloc[:, 0])


def extract_questions(source: Source, read_options: ReadOptions) -> VotesByQuestion:
    return read_table_questions(source.frame.drop(columns=_find_grading_columns(source.frame)), read_options)


def _find_grading_columns(frame: pd.DataFrame) -> list[str]:
    return [name for name in frame if name.endswith("]") and name.rpartition(" [")[0] in frame]
