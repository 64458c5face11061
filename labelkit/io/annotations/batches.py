"""Reconcile annotator names and item ids across files."""

import posixpath
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pandas as pd

from labelkit.core.arrays import IntArray
from labelkit.core.errors import format_count, format_values
from labelkit.data.codes import fold_text
from labelkit.io.exports.label_studio.reader import strip_upload_prefix
from labelkit.io.formats.sources import Source
from labelkit.io.layouts.extract import ExtractedVotes
from labelkit.io.layouts.names import find_common_prefix
from labelkit.io.parsing.cells import to_text


def join_by_content(extracts: list[ExtractedVotes]) -> list[str]:
    """Give items with equal content the same id, if a tool numbers items per project.

    Args:
        extracts: One question's votes by file. Their ids are changed in place.

    Returns:
        A note on the joined items, if there are any.
    """
    if len(extracts) < 2 or not all(
        extract.has_local_ids and extract.content is not None for extract in extracts
    ):
        return []
    contents = [extract.content for extract in extracts if extract.content is not None]
    shared_columns = sorted(set.intersection(*(set(content.columns) for content in contents)) - {"item"})
    # A column with missing values, such as comments, need not be the same in every file.
    shared_columns = [
        name for name in shared_columns if all((to_text(content[name]) != "").all() for content in contents)
    ] or shared_columns
    if not shared_columns:
        return []
    id_by_content: dict[tuple[str, ...], str] = {}
    used_ids: set[str] = set()
    joined_count = 0
    for file_number, (extract, content) in enumerate(zip(extracts, contents, strict=True), start=1):
        content_by_item = dict(
            zip(
                to_text(content["item"]),
                zip(
                    *(map(strip_upload_prefix, to_text(content[name])) for name in shared_columns),
                    strict=True,
                ),
                strict=True,
            )
        )
        # Content that several items of one file share identifies none of them.
        item_counts = Counter(content_by_item.values())
        matched_ids = {
            item: id_by_content[key]
            for item, key in content_by_item.items()
            if key in id_by_content and item_counts[key] == 1
        }
        renamed = {
            item: f"{item} (file {file_number})" if item in used_ids else item for item in content_by_item
        } | matched_ids
        joined_count += sum(item != first for item, first in matched_ids.items())
        id_by_content |= {
            key: renamed[item] for item, key in content_by_item.items() if any(key) and item_counts[key] == 1
        }
        used_ids |= set(renamed.values())
        _rename_items(extract, renamed)
    if not joined_count:
        return []
    return [
        f"Joined {format_count(joined_count, 'item')} across files by their content, under the first file's ids."
    ]


def _rename_items(extract: ExtractedVotes, new_id: Mapping[str, str] | Callable[[str], str]) -> None:
    extract.votes, extract.gold, extract.content = (
        None if frame is None else frame.assign(item=to_text(frame["item"]).map(new_id))
        for frame in (extract.votes, extract.gold, extract.content)
    )


def prefix_items_with_job(extracts: list[ExtractedVotes]) -> list[str]:
    """Prefix item ids with the job's directory, if there are several jobs, as each numbers its items from 0.

    Args:
        extracts: One question's votes by file. Their ids are changed in place.

    Returns:
        A note, if the ids changed.
    """
    jobs = list({extract.job_path for extract in extracts})
    if len(jobs) < 2:
        return []
    prefix_length = len(find_common_prefix(jobs))
    for extract in extracts:
        directory = "/".join(extract.job_path[prefix_length:])
        _rename_items(extract, partial(posixpath.join, directory))
    return [f"Kept the items of {len(jobs):,} jobs separate, with each job's directory as the id prefix."]


def assign_annotator_names(extracts: list[ExtractedVotes], sources: list[Source]) -> list[str]:
    """Name annotators after their file or sheet, if a file names none or all name the same one.

    Args:
        extracts: One question's votes by file. Their annotators are changed in place.
        sources: The source of each extract.

    Returns:
        A note, if a file was taken as one annotator.
    """
    votes = [extract.votes for extract in extracts]
    unnamed = ["annotator" not in frame for frame in votes]
    is_file_per_annotator = len(votes) > 1 and not any(
        extract.has_numbered_annotators or extract.is_anonymous or extract.job_path for extract in extracts
    )
    if is_file_per_annotator and not any(unnamed) and _has_one_name_on_shared_items(votes):
        unnamed = [True] * len(votes)
    stems = [source.sheet or source.path.name.removesuffix(".gz").rsplit(".", 1)[0] for source in sources]
    if len(set(stems)) < len(stems):
        stems = [f"{source.path.resolve().parent.name}/{source.name}" for source in sources]
    for extract, stem, is_unnamed in zip(extracts, stems, unnamed, strict=True):
        if is_unnamed:
            extract.votes = extract.votes.assign(annotator=stem)
        elif (extract.has_numbered_annotators or extract.is_anonymous) and len(extracts) > 1:
            extract.votes = extract.votes.assign(annotator=f"{stem} " + to_text(extract.votes["annotator"]))
    if not any(unnamed):
        return []
    return [
        f"Read {format_count(sum(unnamed), 'file')} as one annotator each, named after the file or sheet."
    ]


def merge_case_variants(
    codes: IntArray, names: pd.Index, plural_noun: str = "annotators"
) -> tuple[tuple[IntArray, pd.Index], list[str]]:
    """Merge names such as "ann" and "Ann" under the first spelling.

    Args:
        codes: Per row, an index into `names`, or -1.
        names: The distinct names.
        plural_noun: What the note calls them.

    Returns:
        The new codes and names, and a note if any were merged.
    """
    if names.inferred_type != "string" or (keys := names.map(fold_text)).is_unique:
        return (codes, names), []
    merged, _ = pd.factorize(keys)
    is_first = ~pd.Index(merged).duplicated()
    note = f"Merged {plural_noun} whose names differ only in case or Unicode form: {format_values(names[~is_first])}."
    return (np.append(merged, -1)[codes], names[is_first]), [note]


def _has_one_name_on_shared_items(votes: list[pd.DataFrame]) -> bool:
    if any("item" not in frame or to_text(frame["annotator"][:1000]).nunique() > 1 for frame in votes):
        return False
    names = pd.concat([to_text(frame["annotator"]) for frame in votes])
    items = pd.concat([to_text(frame["item"]).drop_duplicates() for frame in votes])
    return bool(names.nunique() == 1 and not items.is_unique)
