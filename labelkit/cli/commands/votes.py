"""The commands that read votes."""

import re
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from labelkit.cli import summaries
from labelkit.cli.options import (
    Annotator,
    DateOrder,
    Encoder,
    Encoding,
    ExactLabels,
    Format,
    Header,
    Images,
    Item,
    Kind,
    Label,
    Layout,
    Missing,
    OutputDirectory,
    RandomGold,
    Require,
    Seed,
    Tasks,
    apply_date_order,
    split_names,
)
from labelkit.cli.requirements import enforce_requirements, validate_requirements
from labelkit.cli.runs import COMMAND_LINE_KEY, add_review_decisions
from labelkit.cli.tasks import print_task_files
from labelkit.cli.terminal import report_progress_and_errors


def audit(
    context: typer.Context,
    votes: Annotated[list[Path], Argument(help="Tables or exports of votes, or a directory of them.")],
    out: OutputDirectory,
    features: Annotated[Path | None, Option(help="A table or matrix with a row per item.")] = None,
    use_content: Annotated[bool, Option("--use-content", help="Use the text in VOTES as features.")] = False,
    pred_probs: Annotated[
        list[Path] | None, Option(help="Out-of-fold class probabilities; repeat for each model.")
    ] = None,
    encoder: Encoder = None,
    gold: Annotated[
        list[Path] | None,
        Option(
            help="Gold labels: a table of item and label, or QUESTION=FILE. Repeatable; later files take precedence."
        ),
    ] = None,
    random_gold: RandomGold = None,
    humans: Annotated[
        str | None,
        Option(help="The human annotators, comma-separated. All others are tested as judges.", metavar="A,B"),
    ] = None,
    groups: Annotated[
        str | None,
        Option(
            help="A group column, whose groups stay in one fold; with --systems, the prompt.",
            metavar="COLUMN",
        ),
    ] = None,
    systems: Annotated[
        str | None,
        Option(help="Compare the systems in this column of VOTES or the features.", metavar="COLUMN"),
    ] = None,
    positive: Annotated[
        list[str] | None, Option(help="A class that counts as a system's pass; repeatable.", metavar="CLASS")
    ] = None,
    lengths: Annotated[
        str | None,
        Option(
            help="A column of output texts or lengths, to test for length bias; two for pairs.",
            metavar="COLUMN",
        ),
    ] = None,
    exclude: Annotated[
        str | None, Option(help="Annotators whose votes to ignore, comma-separated.", metavar="A,B")
    ] = None,
    budget: Annotated[int | None, Option(help="Plan this many additional votes.", metavar="N")] = None,
    available: Annotated[
        Path | None, Option(help="For --budget: a table of annotators, or of item and annotator.")
    ] = None,
    method: Annotated[str, Option(help="auto, majority, classifier, crowdlab or dawid-skene.")] = "auto",
    previous: Annotated[
        Path | None,
        Option(
            help="The audit directory of an earlier batch, whose annotator history is reused.", metavar="DIR"
        ),
    ] = None,
    policy: Annotated[
        Literal["keep", "relabel", "drop"], Option(help="What curated.csv does with flagged items.")
    ] = "keep",
    queue: Annotated[
        Literal["gain", "activelab"], Option(help="The ranking method of next_to_label.")
    ] = "gain",
    level: Annotated[
        Literal["nominal", "ordinal", "interval"] | None,
        Option(help="The level of measurement, for agreement. Ordinal and interval mean ratings."),
    ] = None,
    order: Annotated[
        list[str] | None,
        Option(help="A rating's levels from low to high, comma-separated; or QUESTION=LEVELS for each."),
    ] = None,
    item: Item = None,
    encoding: Encoding = None,
    date_order: DateOrder = None,
    annotator: Annotator = None,
    label: Label = None,
    layout: Layout = None,
    header: Header = None,
    missing: Missing = None,
    kind: Annotated[
        list[str] | None,
        Option(
            help="choice, rating, multilabel or pair, if it is not detected. Or QUESTION=KIND, repeatable.",
            metavar="KIND",
        ),
    ] = None,
    repeats: Annotated[
        Literal["share", "count"],
        Option(help="Whether an annotator's repeated answers to an item share one vote or each count."),
    ] = "share",
    exact_labels: ExactLabels = False,
    images: Images = None,
    table_format: Format = "csv",
    tasks: Tasks = None,
    require: Require = None,
    cluster: Annotated[
        str | None, Option(help='Run on Dask: "local", or a scheduler\'s address.', metavar="ADDRESS")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Compute consensus labels, their certainty, and annotator quality."""
    if use_content and features:
        raise typer.BadParameter("Give --features or --use-content, not both.")
    if tasks and cluster:
        raise typer.BadParameter("--tasks needs the items' content, which is not read with --cluster.")
    with report_progress_and_errors("Auditing"), apply_date_order(date_order), ExitStack() as stack:
        from labelkit.io.output.files import validate_output_directory
        from labelkit.workflows.audit import run as workflow
        from labelkit.workflows.inputs import is_dask
        from labelkit.workflows.runs import attach_command_line

        validate_requirements(require, "audit")
        validate_output_directory(out, "audit", inputs=[previous / "summary.json"] if previous else [])
        if cluster is not None:
            from labelkit.distributed.cluster import connect

            stack.enter_context(connect(cluster))
        result = workflow.audit(
            votes,
            "content" if use_content else features,
            pred_probs,
            add_review_decisions(out, _parse_gold_files(gold), votes=votes, label=label),
            random_gold=_parse_gold_files(random_gold),
            humans=split_names(humans),
            exclude=split_names(exclude),
            budget=budget,
            available=available,
            method=method,
            encoder=encoder,
            previous=previous,
            groups=groups,
            systems=systems,
            positive=positive or None,
            lengths=lengths,
            policy=policy,
            level=level,
            order=_parse_orders(order),
            queue=queue,
            random_state=seed,
            item=item,
            encoding=encoding,
            annotator=annotator,
            label=label,
            layout=layout,
            header=header,
            missing=missing,
            kind=_parse_kinds(kind),
            repeats=repeats,
            exact_labels=exact_labels,
            images=images,
            on_dask=cluster is not None,
        )
        result = attach_command_line(result, context.meta[COMMAND_LINE_KEY])
        result.save(out, table_format, tasks=tasks)
        is_lazy = is_dask(getattr(result, "curated", None))
    summaries.print_audit(result, out, table_format, "parquet" if is_lazy else table_format)
    print_task_files(tasks, out)
    enforce_requirements(require, result)


def _parse_gold_files(paths: list[Path] | None) -> list[Path | dict[str, Path]] | None:
    """Convert each QUESTION=FILE to {QUESTION: FILE}, unless a file has that name."""
    sources: list[Path | dict[str, Path]] = []
    for path in paths or []:
        question, separator, file = str(path).partition("=")
        sources.append({question: Path(file)} if separator and not path.exists() else path)
    return sources or None


def _parse_kinds(values: list[str] | None) -> Any:
    """Return one kind for all questions, or a dict by question."""
    if not values or (len(values) == 1 and "=" not in values[0]):
        return values[0] if values else None
    if not all("=" in each for each in values):
        raise typer.BadParameter("Give --kind once for all questions, or as QUESTION=KIND for each.")
    return dict(each.rsplit("=", 1) for each in values)


def _parse_orders(values: list[str] | None) -> Any:
    """Return one list of levels, or a dict by question. The equals sign in a level such as "<=5" is no separator."""
    matches = [re.fullmatch(r"([^,=]*[^,=<>])=(.+)", each) for each in values or []]
    if matches and all(matches):
        return {match[1]: split_names(match[2]) for match in matches if match}
    if len(matches) > 1:
        raise typer.BadParameter("Give --order once for all questions, or as QUESTION=LEVELS for each.")
    return split_names(values[0]) if values else None


def inspect(
    files: Annotated[list[Path], Argument(help="Tables or exports, or a directory of them.")],
    item: Item = None,
    annotator: Annotator = None,
    label: Label = None,
    layout: Layout = None,
    header: Header = None,
    missing: Missing = None,
    kind: Kind = None,
    order: Annotated[str | None, Option(help="A rating's levels from low to high, comma-separated.")] = None,
    exact_labels: ExactLabels = False,
    encoding: Encoding = None,
) -> None:
    """Show how the files would be parsed, without writing anything."""
    with report_progress_and_errors("Reading"):
        from labelkit.cli.inspect import print_inspection
        from labelkit.workflows import inspect as workflow

        previews = workflow.inspect_files(
            files,
            item=item,
            annotator=annotator,
            label=label,
            layout=layout,
            header=header,
            missing=missing,
            kind=kind,
            order=split_names(order),
            exact_labels=exact_labels,
            encoding=encoding,
        )
    print_inspection(previews)
