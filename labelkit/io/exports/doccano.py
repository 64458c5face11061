"""doccano's export: a file per annotator, which also lists the unlabeled examples."""

import pandas as pd

from labelkit.io.formats.sources import Source
from labelkit.io.layouts.extract import (
    ExtractedVotes,
    ReadOptions,
    VotesByQuestion,
    build_content_table,
    build_item_ids,
    build_long_table,
    select_questions,
)
from labelkit.io.layouts.names import find_role_columns
from labelkit.io.parsing.cells import to_text
from labelkit.io.parsing.labels import parse_choice_list

NAME = "doccano"
COLUMN_OPTIONS = {"item"}


def has_export_fields(frame: pd.DataFrame) -> bool:
    # An example's metadata may have a field such as "user". It names annotators only if files were concatenated.
    return ({"id", "label", "Comments"} <= set(frame) or {"id", "cats", "entities"} <= set(frame)) and (
        not find_role_columns(frame, "annotator") or to_text(frame["id"]).is_unique
    )


def extract_questions(source: Source, read_options: ReadOptions) -> VotesByQuestion:
    frame = source.frame
    (question,) = select_questions(["cats" if "cats" in frame else "label"], read_options.label)
    item = build_item_ids(frame, read_options.item or "id")
    cells = to_text(frame[question])
    lists = {
        cell: cell.split("#") if parse_choice_list(cell) is None else parse_choice_list(cell)
        for cell in cells.unique()
    }
    labels = pd.Series([lists[cell] if cell and lists[cell] else None for cell in cells], frame.index, object)
    if not cells.str.contains(r"#.|^\[").any():
        labels = cells
    unread_fields = [name for name in ("entities", "relations") if name in frame]
    content_columns = [name for name in frame if name not in ("id", question, "Comments", *unread_fields)]
    return {
        question: ExtractedVotes(
            build_long_table(item, None, labels),
            f"label = {question!r}",
            content=build_content_table(item, frame, content_columns),
            unread_fields=unread_fields,
        )
    }
