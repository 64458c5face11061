"""The option `exclude` of `audit`: audit a question with and without some annotators, and compare the results."""

from collections.abc import Hashable, Iterable, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import pandas as pd

from labelkit.consensus.answers import AnswerSource
from labelkit.core.errors import InputError, format_values
from labelkit.data.codes import find_indices, match_name_spelling, to_index, to_list
from labelkit.data.exclusion import drop_annotators
from labelkit.report.findings.exclusion import Exclusion
from labelkit.workflows.audit.result import Audit
from labelkit.workflows.audit.steps import AuditOptions, audit_question, fit_baseline
from labelkit.workflows.inputs import InputReader

MIN_SCORE_CHANGE_STD = 0.5  # a continuous score counts as changed from this many standard deviations


def resolve_excluded_annotators(
    exclude: Sequence[Hashable] | None, sources: Iterable[AnswerSource]
) -> pd.Index:
    """Convert `exclude`, which is one id or several, to distinct ids. Each must have a vote in one of `sources`."""
    ids = to_list(exclude)
    if not ids:
        return to_index(ids)
    by_question = [source.annotations for source in sources]
    if all(annotations.is_anonymous for annotations in by_question):
        raise InputError("exclude needs annotator names, and these votes have none. Add an annotator column.")
    annotators = to_index(
        [
            name
            for annotations in by_question
            if not annotations.is_anonymous
            for name in annotations.annotators
        ]
    ).unique()
    excluded = match_name_spelling(annotators, to_index(ids)).unique()
    if len(unknown := excluded[find_indices(annotators, excluded) < 0]):
        raise InputError(
            f"exclude names {format_values(unknown)}, who gave no vote. "
            f"The annotators are {format_values(annotators, 12)}."
        )
    return excluded


def audit_without_annotators(
    source: AnswerSource, excluded: pd.Index, options: AuditOptions, inputs: InputReader, files: list[Path]
) -> Audit:
    """Call `audit_question` without the votes of `excluded`. If `source` has any, set `Audit.exclusion`."""
    annotations = source.annotations
    if len(excluded):
        excluded = annotations.annotators[find_indices(excluded, annotations.annotators) >= 0]
    if excluded.empty or annotations.is_anonymous:
        return audit_question(source, options, deepcopy(inputs), files)
    # The reader collects notes, so each fit gets a copy.
    remaining = replace(source, annotations=drop_annotators(annotations, excluded))
    after = audit_question(remaining, options, deepcopy(inputs), files)
    before = fit_baseline(source, options, deepcopy(inputs), files)
    exclusion = Exclusion(
        annotators=excluded,
        vote_count=source.counts.answer_count - after.n_votes,
        changes=_find_label_changes(before.labels, after.items["label"], annotations.classes),
        alpha_before=before.alpha,
        alpha=after.agreement.alpha,
    )
    return replace(after, exclusion=exclusion)


def _find_label_changes(before: pd.Series, after: pd.Series, classes: pd.Index) -> pd.DataFrame:
    """Build `Exclusion.changes`. Labels are continuous scores if they are floats that are not all in `classes`."""
    after = after.astype(object).reindex(before.index)
    if before.dtype.kind == "f" and not before.isin(classes).all():
        is_same = (after - before).abs() <= MIN_SCORE_CHANGE_STD * before.std(ddof=0)
    else:
        is_same = after == before.astype(object)
    return pd.DataFrame({"label_before": before, "label": after})[~is_same]
