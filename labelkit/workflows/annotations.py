"""Load votes from objects, files or Dask collections, in memory or on the cluster."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

from labelkit.consensus.answers import AnswerSource
from labelkit.core.errors import InputError, format_values
from labelkit.core.progress import report_progress
from labelkit.data.annotations import to_annotations
from labelkit.data.kinds import LevelOrder
from labelkit.io.annotations.votes import read_annotations, read_questions
from labelkit.workflows.inputs import VotesInput, is_dask, list_paths


@report_progress("Reading votes")
def load_annotations(votes: VotesInput, kind: str | None, order: LevelOrder = None) -> AnswerSource:
    """Load the votes on one question as `kind`, which is inferred if None. A Dask collection stays on Dask."""
    if is_dask(votes):
        from labelkit.distributed.votes import load_collection

        return load_collection(votes, kind, order)
    if paths := list_paths(votes):
        return AnswerSource(to_annotations(read_annotations(paths, kind=kind, order=order), kind))
    return AnswerSource(to_annotations(votes, kind, order))


@report_progress("Reading votes")
def load_questions(
    votes: VotesInput | Mapping[str, VotesInput],
    files: list[Path],
    kind: str | Mapping[str, str] | None,
    order: LevelOrder | Mapping[str, Sequence[Hashable]],
    read_options: Mapping[str, Any],
    *,
    on_dask: bool,
) -> dict[str, AnswerSource]:
    """Load the votes on every question.

    Args:
        votes: One question's votes, which get the name "", or a mapping by question. Unused if there are `files`.
        files: The files to read.
        kind: The kind of every question, or of some by name.
        order: The levels of every question, or of some by name.
        read_options: Keyword arguments of `read_questions`.
        on_dask: Read `files` on the current cluster.
    """
    if files and on_dask:
        from labelkit.distributed.questions import read_questions_on_dask

        return read_questions_on_dask(files, **read_options, kind=kind, order=order)
    if files:
        questions = read_questions(files, **read_options, kind=kind, order=order)
        return {name: AnswerSource(annotations) for name, annotations in questions.items()}
    by_name = votes if isinstance(votes, Mapping) else {"": votes}
    if not by_name:
        raise InputError("There are no questions to audit.")
    if on_dask and not is_dask(*by_name.values()):
        raise InputError("With on_dask=True, votes must be files or a Dask collection.")
    kinds = kind if isinstance(kind, Mapping) else dict.fromkeys(by_name, kind)
    orders = order if isinstance(order, Mapping) else dict.fromkeys(by_name, order)
    if unknown := {*kinds, *orders} - by_name.keys():
        raise InputError(f"There is no question {format_values(unknown)}.")
    return {name: load_annotations(each, kinds.get(name), orders.get(name)) for name, each in by_name.items()}
