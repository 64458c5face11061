"""The audit of one question: read its other inputs, run its kind's auditor, and assemble the result."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from labelkit.consensus.agreement.coefficients import Agreement, MeasurementLevel, agreement
from labelkit.consensus.annotators.judges import compare_judges
from labelkit.consensus.base import Method, VoteSource
from labelkit.core.errors import InputError, format_count, format_values
from labelkit.data.alignment import Features, align_features
from labelkit.data.annotations import Annotations
from labelkit.data.gold import GoldLabels
from labelkit.data.kinds import LevelOrder
from labelkit.data.protocols.auditor import (
    AuditInputs,
    Auditor,
    AuditPolicy,
    ConsensusResult,
    KindReport,
    QueueMethod,
)
from labelkit.data.registry import get_kind
from labelkit.diagnostics.checks import run_checks
from labelkit.encoders.embed import has_image_paths
from labelkit.encoders.features import embed_features
from labelkit.io.annotations.task_exports import find_spot_check_files
from labelkit.io.exports.label_studio.keys import SPOT_CHECK_SKIP_REASON
from labelkit.io.layouts.names import resolve_column
from labelkit.models.columns import infer_column_type
from labelkit.report.content import Content
from labelkit.systems.comparison import SystemComparison
from labelkit.workflows.audit.result import HISTORY_FILE, Audit
from labelkit.workflows.audit.systems import ComparedInputs, ComparisonOptions, compare_audited_systems
from labelkit.workflows.image_inputs import list_image_directories, read_raw_features, select_image_directory
from labelkit.workflows.inputs import InputReader, LabelsInput, TableInput, format_gold_notes, is_path


@dataclass(frozen=True, eq=False)
class AuditOptions:
    """The arguments of `audit` for one question. `is_kind_stated` is false if its kind was inferred."""

    features: TableInput | None
    pred_probs: Any
    gold: LabelsInput | None
    random_gold: LabelsInput | None
    humans: Sequence[Hashable] | None
    method: str | Method
    encoder: str | Path | None
    previous: Audit | ConsensusResult | str | Path | None
    policy: AuditPolicy
    level: MeasurementLevel | None
    order: LevelOrder
    queue: QueueMethod
    classifier: Any
    groups: TableInput | None
    images: str | Path | None
    seed: int
    is_kind_stated: bool
    comparison: ComparisonOptions


class Baseline(NamedTuple):
    """The labels by item and Krippendorff's alpha, with which an audit without some annotators is compared."""

    labels: pd.Series
    alpha: float


class _ItemInputs(NamedTuple):
    features: Features
    groups: Any
    content: Content
    comparison: SystemComparison | None
    notes: Sequence[str] = ()


def audit_question(
    source: VoteSource, options: AuditOptions, inputs: InputReader, files: list[Path]
) -> Audit:
    """Audit the votes on one question.

    Args:
        source: The votes, in memory or on Dask.
        options: The other arguments of `audit`.
        inputs: Reads the options that are paths, and collects their paths and notes.
        files: The files from which `source` was read.

    Returns:
        The audit; a `DaskAudit` if `source` is on Dask.
    """
    annotations, auditor = source.annotations, get_kind(source.annotations.kind).auditor
    _reject_unsupported_options(options, annotations.kind, auditor.supported_options)
    gold = _read_gold(source, options, inputs, files)
    prepared = auditor.prepare_source(source)
    sample, sampling_notes = prepared.sample_annotations()
    sample_agreement = _measure_agreement(sample, options)
    judges = None if options.humans is None else compare_judges(sample, options.humans)
    features, groups, content, comparison, feature_notes = _read_item_inputs(
        prepared, options, auditor, inputs, files, partial(compare_audited_systems, source, gold)
    )
    report = _run_auditor(source, prepared, gold, features, groups, options, inputs)
    file_writers, format_notes = report.build_file_writers(content)
    notes = [*annotations.notes, *inputs.notes, *report.consensus.notes, *report.notes, *format_notes]
    notes += [*format_gold_notes(report.summary["gold"]), *_generate_vote_notes(source), *sampling_notes]
    checks = None
    if features is not None and (check_inputs := report.get_check_inputs()):
        labels, dissent = check_inputs
        checks, check_notes = run_checks(
            features, labels, dissent, prepared.annotations.all_items, options.seed
        )
        content = content.attach_neighbors(checks, labels)
        notes += check_notes
    notes += feature_notes
    if not options.is_kind_stated and options.level is None:
        notes += auditor.suggest_other_kind(sample)
    return _select_result_type(on_dask=not source.is_in_memory)(
        consensus=report.consensus,
        agreement=sample_agreement,
        next_to_label=report.next_to_label,
        checks=checks,
        judges=judges,
        systems=comparison,
        n_votes=source.counts.answer_count,
        skipped=annotations.skipped,
        notes=tuple(notes),
        input_paths=tuple(inputs.paths),
        _report=report,
        _file_writers=file_writers,
        _content=content,
        _content_table=annotations.content,
        _durations=annotations.seconds,
    )


def fit_baseline(
    source: VoteSource, options: AuditOptions, inputs: InputReader, files: list[Path]
) -> Baseline:
    """Compute the labels and alpha of `audit_question` with the same arguments, and skip its other analyses."""
    auditor = get_kind(source.annotations.kind).auditor
    gold = _read_gold(source, options, inputs, files)
    prepared = auditor.prepare_source(source)
    item_inputs = _read_item_inputs(
        prepared, options, auditor, inputs, files, partial(compare_audited_systems, source, None)
    )
    report = _run_auditor(source, prepared, gold, item_inputs.features, item_inputs.groups, options, inputs)
    return Baseline(report.labels, _measure_agreement(prepared.sample_annotations()[0], options).alpha)


def _read_gold(
    source: VoteSource, options: AuditOptions, inputs: InputReader, files: list[Path]
) -> GoldLabels:
    annotations = source.annotations
    if SPOT_CHECK_SKIP_REASON in annotations.skipped:
        inputs.spot_check_files = find_spot_check_files(files, inputs.encoding)
    return inputs.read_gold(
        options.gold,
        options.random_gold,
        _get_items(source),
        annotations.classes,
        annotations.kind,
        [annotations.content, options.features],
    )


def _measure_agreement(sample: Annotations, options: AuditOptions) -> Agreement:
    # Annotations with `values` already have the order.
    return agreement(sample, options.level, options.order if sample.values is None else None)


def _run_auditor(
    source: VoteSource,
    prepared: VoteSource,
    gold: GoldLabels,
    features: Features,
    groups: Any,
    options: AuditOptions,
    inputs: InputReader,
) -> KindReport:
    auditor, classes = get_kind(source.annotations.kind).auditor, source.annotations.classes
    return auditor.run_audit(
        AuditInputs(
            source=prepared,
            gold=gold,
            features=features,
            pred_probs=inputs.read_probabilities(options.pred_probs, _get_items(prepared), classes),
            previous=_read_previous(options.previous, auditor, inputs),
            method=options.method,
            policy=options.policy,
            queue=options.queue,
            classifier=options.classifier,
            groups=groups,
            seed=options.seed,
        )
    )


def _reject_unsupported_options(options: AuditOptions, kind: str, supported: frozenset[str]) -> None:
    given = [
        name for name, default in [("method", "auto"), ("queue", "gain")] if getattr(options, name) != default
    ]
    for name in ("pred_probs", "encoder", "previous", "classifier", "groups"):
        if getattr(options, name) is not None:
            given.append(name)
    if unsupported := [name for name in given if name not in supported]:
        raise InputError(
            f"An audit with kind={kind!r} does not support {format_values(unsupported)}. Leave that out, or "
            'pass --kind choice (kind="choice" in Python) to take the answers as classes.'
        )


def _get_items(source: VoteSource) -> pd.Index | None:
    return source.annotations.items if source.is_in_memory else None


def _read_item_inputs(
    source: VoteSource,
    options: AuditOptions,
    auditor: Auditor,
    inputs: InputReader,
    files: list[Path],
    compare: Callable[[Features, Any, ComparisonOptions], ComparedInputs],
) -> _ItemInputs:
    """Read the features, split off the columns for `compare` and of groups, and embed them for `auditor`."""
    features: Features = options.features
    groups, encoder = options.groups, options.encoder
    items, vote_content = _get_items(source), source.annotations.content
    if isinstance(features, str) and features == "content":
        if vote_content is None:
            raise InputError("The votes came without the items' text. Give a file of features instead.")
        features = vote_content
    images = select_image_directory(options.images, features)
    image_directories = list_image_directories(images, features, *files)
    if features is None and encoder is not None:
        features = pd.DataFrame(index=items) if vote_content is None else vote_content
    inputs.keeps_text = "texts" in auditor.supported_options
    features = read_raw_features(inputs, features, items)
    comparison, features, groups, vote_content, notes = compare(features, groups, options.comparison)
    if isinstance(groups, str):
        column = resolve_column(getattr(features, "columns", []), groups, "group")
        features, groups = features.drop(columns=column), features[column]
    content = inputs.build_content(images, vote_content, features)
    if features is None or inputs.keeps_text:
        return _ItemInputs(features, groups, content, comparison, notes)
    may_ignore = not auditor.rejects_unusable_features and encoder is None and groups is None
    if "features" not in auditor.supported_options or (
        may_ignore and not _is_usable(features, source.annotations)
    ):
        note = "The features are shown in the review. The consensus uses only the answers."
        return _ItemInputs(None, groups, content, comparison, [note, *notes])
    uses_default_model = options.classifier is None and options.pred_probs is None
    if encoder is not None or uses_default_model:
        embedded = embed_features(features, encoder, image_directories, keep_text=options.classifier is None)
        features = embedded.features
        inputs.notes += embedded.notes
    return _ItemInputs(features, groups, content, comparison, notes)


def _is_usable(features: Features, annotations: Annotations) -> bool:
    """Return whether `features` cover the items, and have a column that is not an image, id or constant."""
    try:
        table = align_features(features, annotations.items, annotations.all_items)
    except InputError:
        return False
    return not isinstance(table, pd.DataFrame) or any(
        not has_image_paths(column) and infer_column_type(column) not in ("id", "constant")
        for _, column in table.items()
    )


def _read_previous(previous: Any, auditor: Auditor, inputs: InputReader) -> Any:
    """Return the history of an audit or its output directory, and any other `previous` unchanged."""
    if is_path(previous):
        return auditor.load_history(Path(inputs.register_path(Path(previous) / HISTORY_FILE)))
    return previous._report.history if isinstance(previous, Audit) else previous


def _select_result_type(*, on_dask: bool) -> type[Audit]:
    if not on_dask:
        return Audit
    from labelkit.workflows.dask_audit import DaskAudit

    return DaskAudit


def _generate_vote_notes(source: VoteSource) -> Iterator[str]:
    annotations, counts = source.annotations, source.counts
    if annotations.skipped:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in annotations.skipped.items())
        yield f"Not votes: {reasons}."
    if counts.repeat_count:
        yield (
            f"{format_count(counts.repeat_count, 'answer')} repeat an annotator's answer to the same item, and "
            "share its vote. If they answer different questions, audit each question separately."
        )
    if counts.unvoted_item_count:
        items, ids = format_count(counts.unvoted_item_count, "item"), format_values(annotations.unvoted_items)
        yield f"No label for {items} without a vote{ids and ': '}{ids}."
