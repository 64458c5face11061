"""`audit`: validate the arguments, load the votes, and audit each question."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from inspect import signature
from typing import TYPE_CHECKING, Any, get_args

from labelkit.consensus.agreement.coefficients import MeasurementLevel
from labelkit.consensus.base import Method
from labelkit.core.errors import InputError, format_values, prefix_errors
from labelkit.core.progress import report_progress
from labelkit.core.seeds import RandomState, resolve_seed
from labelkit.data.codes import find_indices, to_index, to_list
from labelkit.data.protocols.auditor import AuditPolicy, ConsensusResult, QueueMethod
from labelkit.data.registry import get_kind
from labelkit.io.annotations.votes import read_annotations
from labelkit.io.layouts.names import normalize_name
from labelkit.workflows.annotations import load_questions
from labelkit.workflows.audit.exclusion import audit_without_annotators, resolve_excluded_annotators
from labelkit.workflows.audit.planning import PlanningOptions
from labelkit.workflows.audit.question_inputs import split_inputs
from labelkit.workflows.audit.questions import Audits
from labelkit.workflows.audit.result import Audit
from labelkit.workflows.audit.steps import AuditOptions
from labelkit.workflows.audit.systems import ComparisonOptions
from labelkit.workflows.inputs import (
    InputReader,
    LabelsInput,
    PathInput,
    TableInput,
    VotesInput,
    is_dask,
    is_path,
    reject_dask_options,
)
from labelkit.workflows.plan import AvailabilityInput
from labelkit.workflows.runs import record_run
from labelkit.workflows.systems import list_column_names

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

KINDS_BY_LEVEL = {"nominal": "choice", "ordinal": "rating", "interval": "rating"}


@report_progress("Auditing")
@record_run
def audit(
    votes: VotesInput | Mapping[str, VotesInput],
    features: TableInput | None = None,
    pred_probs: TableInput | Mapping[str, TableInput] | None = None,
    gold: LabelsInput | None = None,
    *,
    random_gold: LabelsInput | None = None,
    humans: Sequence[Hashable] | None = None,
    method: str | Method = "auto",
    encoder: PathInput | None = None,
    previous: Audit
    | ConsensusResult
    | PathInput
    | Mapping[str, Audit | ConsensusResult | PathInput]
    | None = None,
    policy: AuditPolicy = "keep",
    kind: str | Mapping[str, str] | None = None,
    level: MeasurementLevel | None = None,
    order: Sequence[Hashable] | Mapping[str, Sequence[Hashable]] | None = None,
    queue: QueueMethod = "gain",
    classifier: BaseEstimator | None = None,
    groups: TableInput | None = None,
    systems: LabelsInput | None = None,
    positive: Hashable | Sequence[Hashable] = None,
    lengths: TableInput | None = None,
    exclude: Sequence[Hashable] | None = None,
    budget: int | None = None,
    available: AvailabilityInput | None = None,
    images: PathInput | None = None,
    on_dask: bool = False,
    random_state: RandomState = 0,
    **read_options: Any,
) -> Audit | Audits:
    """Audit a set of votes. Every input may be an object, as in `aggregate`, or a path.

    Args:
        votes: The votes, of any kind of answer; or a dict of them by question.
        features: A row per item; or "content", for the text that came with the votes.
        pred_probs: Out-of-fold probabilities, or a list of them.
        gold: Gold labels by item id; or several files of them, where later files take precedence. A review's
            decisions.jsonl may be among them.
        random_gold: Gold labels of a random sample, as in `aggregate`; or files of them. A file with a column
            `draw`, as the report's decisions are, marks its random rows itself, here or as `gold`.
        humans: The annotators who are human. The others are compared with them, as in `compare_judges`.
        method: As in `aggregate`.
        encoder: Embeds the texts and images among the features, or else in the votes, as in `embed`.
        previous: An earlier audit or its directory. What it learned about its annotators carries over, as in
            `aggregate`.
        policy: What the curated table does with flagged items: "keep" the method's labels, "relabel" them
            where the default model finds another class more probable, or "drop" them.
        kind: "choice", "rating", "multilabel" or "pair", where the votes do not show it. Or a dict of
            some questions' kinds.
        level: As in `agreement`. Without `kind`, "ordinal" and "interval" mean ratings, and "nominal" classes.
        order: The levels of a rating, from lowest to highest. Or a dict of some questions' levels.
        queue: As in `Consensus.next_to_label`.
        classifier: As in `aggregate`.
        groups: As in `aggregate`, or the name of a column of the features. With systems, it is each item's prompt.
        systems: Each item's system, as in `compare_systems`. It, `groups` and `lengths` may name a column of the
            votes or of the features.
        positive: As in `compare_systems`. With several questions, a class applies to those that have it, and
            "QUESTION=CLASS" to that one.
        lengths: As in `compare_systems`.
        exclude: Annotators whose votes are ignored. `Audit.exclusion` shows what that changes.
        budget: The number of further votes to plan for each question, as in `plan_votes`.
        available: As in `plan_votes`.
        images: The directory of the image files that ids or cells name, for the report. By default, the directories
            of the input files.
        on_dask: Read and audit the files on the current Dask cluster, as a Dask DataFrame of votes always is.
            The result is a `DaskAudit`, except for pairs, which are collected on the client.
        random_state: The seed for the folds, the default model and the order of the spot check.
        **read_options: Options of `read_annotations`, where `votes` is a path.

    Returns:
        The tables, the findings and the report, which `save` writes to a directory. For several questions it is
        `Audits`, and `gold`, `random_gold`, `pred_probs` and `previous` may be dicts by question. Gold labels may
        also be tables or files with a column per question, and `previous` an `Audits` or its directory.

    Examples:
        >>> import labelkit as lk
        >>> audit = lk.audit(lk.Annotations.from_wide([["oak", "oak", "elm"], ["elm", "elm", "elm"]]))
        >>> audit.items["label"].tolist()
        ['oak', 'elm']
    """
    if policy not in get_args(AuditPolicy.__value__):
        raise InputError(
            f"An audit's policy must be one of {format_values(get_args(AuditPolicy.__value__))}, not {policy!r}."
        )
    if queue not in ("gain", "activelab"):
        raise InputError(f'queue must be "gain" or "activelab", not {queue!r}.')
    if unknown := read_options.keys() - signature(read_annotations).parameters.keys():
        raise TypeError(f"audit() has no option {format_values(unknown)}.")
    inputs = InputReader(read_options.get("item"), read_options.get("encoding"))
    files = inputs.list_vote_files(
        votes, [features, gold, random_gold, pred_probs, [available] * is_path(available)]
    )
    if read_options and not files:
        raise InputError(
            f"The options {format_values(read_options)} only apply when the votes are read from a file."
        )
    if level not in (None, *get_args(MeasurementLevel.__value__)):
        raise InputError(f'level must be "nominal", "ordinal" or "interval", not {level!r}.')
    if on_dask or is_dask(*(votes.values() if isinstance(votes, Mapping) else [votes])):
        reject_dask_options(
            features=features,
            pred_probs=pred_probs,
            classifier=classifier,
            groups=groups,
            systems=systems,
            encoder=encoder,
            exclude=exclude,
            budget=budget,
            activelab=queue == "activelab" or None,
        )
    options = AuditOptions(
        features=features,
        pred_probs=None,
        gold=None,
        random_gold=None,
        humans=humans,
        method=method,
        encoder=encoder,
        previous=None,
        policy=policy,
        level=level,
        order=None if isinstance(order, Mapping) else order,
        queue=queue,
        classifier=classifier,
        groups=groups,
        images=images,
        seed=resolve_seed(random_state),
        is_kind_stated=kind is not None,
        comparison=ComparisonOptions(systems, positive, lengths, votes),
    )
    planning = PlanningOptions.from_arguments(budget, available, inputs)
    stated_names = {normalize_name(name) for name in kind} if isinstance(kind, Mapping) else None
    if kind is None and level is not None:
        kind = KINDS_BY_LEVEL[level]
    # For unordered classes, `order` only concerns the agreement.
    level_order = None if isinstance(kind, str) and get_kind(kind).codec.is_categorical else order
    if files and (column_names := list_column_names(systems=systems, groups=groups, lengths=lengths)):
        read_options["keep"] = [*read_options.get("keep", ()), *column_names]
    sources = load_questions(votes, files, kind, level_order, read_options, on_dask=on_dask)
    excluded = resolve_excluded_annotators(exclude, sources.values())
    if humans is not None and len(excluded):
        names = to_index(to_list(humans))
        options = replace(options, humans=names[find_indices(excluded, names) < 0].tolist())

    def run_question(name: str, own_options: AuditOptions, own_inputs: InputReader) -> Audit:
        result = audit_without_annotators(sources[name], excluded, own_options, own_inputs, files)
        if not (annotations := sources[name].annotations)._has_ids:
            result = replace(result, _numbered_annotations=annotations)
        return planning.attach_vote_plan(result, excluded, options.seed)

    is_single = len(sources) == 1 and not isinstance(votes, Mapping)
    audits = {}
    arguments = {"gold": gold, "random_gold": random_gold, "pred_probs": pred_probs, "previous": previous}
    for name, own_inputs, own_arguments in split_inputs(
        list(sources), arguments, inputs, is_single=is_single
    ):
        own_options = replace(options, **own_arguments)
        if is_single:
            return run_question(name, own_options, own_inputs)
        own_options = replace(own_options, comparison=options.comparison.select_question(name, sources))
        if stated_names is not None:
            own_options = replace(own_options, is_kind_stated=normalize_name(name) in stated_names)
        with prefix_errors(f"Question {name!r}"):
            audits[name] = replace(run_question(name, own_options, own_inputs), _question=name)
    return Audits(audits, tuple(dict.fromkeys(path for each in audits.values() for path in each.input_paths)))
