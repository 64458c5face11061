"""The commands that read a table with one label per row."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from labelkit.cli import summaries
from labelkit.cli.options import (
    DateOrder,
    Encoder,
    Encoding,
    ExactLabels,
    Format,
    Gold,
    Images,
    Item,
    Kind,
    Label,
    LabelKind,
    Missing,
    OutputDirectory,
    RandomGold,
    Require,
    Seed,
    Tasks,
    apply_date_order,
)
from labelkit.cli.requirements import enforce_requirements, validate_requirements
from labelkit.cli.runs import COMMAND_LINE_KEY, add_review_decisions
from labelkit.cli.tasks import print_task_files
from labelkit.cli.terminal import report_progress_and_errors


def clean(
    context: typer.Context,
    table: Annotated[
        Path,
        Argument(
            help="A table with one label, span or box per row, a tool's file of regions, or a directory per class."
        ),
    ],
    out: OutputDirectory,
    label: Annotated[
        list[str] | None,
        Option(help="The label column. Repeat it for label sets with a column per class.", metavar="COLUMN"),
    ] = None,
    policy: Annotated[
        Literal["auto", "drop", "relabel", "reweight"],
        Option(help="What to do with flagged rows. auto drops them only if validation supports it."),
    ] = "auto",
    method: Annotated[
        str, Option(help="auto, confident_joint, prune_by_class, prune_by_noise_rate, both or cleanlab.")
    ] = "auto",
    encoder: Encoder = None,
    features: Annotated[
        Path | None, Option(help="Embeddings to use instead of the table's columns. For spans, the texts.")
    ] = None,
    pred_probs: Annotated[
        Path | None,
        Option(
            "--pred-probs",
            "--predictions",
            help="A model's out-of-fold predictions: probabilities, numbers, spans or boxes.",
        ),
    ] = None,
    gold: Gold = None,
    random_gold: RandomGold = None,
    item: Item = None,
    encoding: Encoding = None,
    date_order: DateOrder = None,
    groups: Annotated[
        str | None,
        Option(
            help="A group column. Rows with the same value stay in one cross-validation fold.",
            metavar="COLUMN",
        ),
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(help="A column to exclude from the features; repeatable.", metavar="COLUMN")
    ] = None,
    exact_labels: ExactLabels = False,
    kind: Kind = None,
    tolerance: Annotated[
        float | None,
        Option(help="For numbers, the largest difference from the true value that is not an error."),
    ] = None,
    missing: Missing = None,
    images: Images = None,
    table_format: Format = "csv",
    tasks: Tasks = None,
    require: Require = None,
    seed: Seed = 0,
) -> None:
    """Find label issues in training data, and drop or correct them."""
    with report_progress_and_errors("Cleaning"), apply_date_order(date_order):
        from labelkit.io.output.files import validate_output_directory
        from labelkit.workflows import clean as workflow
        from labelkit.workflows.runs import attach_command_line

        validate_requirements(require, "clean")
        validate_output_directory(out, "clean")
        result = workflow.clean(
            table,
            label,
            policy=policy,
            method=method,
            encoder=encoder,
            features=features,
            pred_probs=pred_probs,
            gold=add_review_decisions(out, gold, table=table, label=label),
            random_gold=random_gold,
            item=item,
            encoding=encoding,
            groups=groups,
            ignore=ignore,
            exact_labels=exact_labels,
            kind=kind,
            tolerance=tolerance,
            missing=missing,
            images=images,
            random_state=seed,
        )
        result = attach_command_line(result, context.meta[COMMAND_LINE_KEY])
        result.save(out, table_format, tasks=tasks)
    summaries.print_cleaning(result, out, table_format)
    print_task_files(tasks, out)
    enforce_requirements(require, result)


def curve(
    table: Annotated[Path, Argument(help="A table with one label per row. Its other columns are features.")],
    label: Label = None,
    target: Annotated[float | None, Option(help="The target accuracy, such as 0.9.")] = None,
    shape: Annotated[
        Literal["saturating", "line"], Option(help="The function used to extrapolate the curve.")
    ] = "saturating",
    encoder: Encoder = None,
    item: Item = None,
    encoding: Encoding = None,
    date_order: DateOrder = None,
    kind: LabelKind = None,
    missing: Missing = None,
    seed: Seed = 0,
) -> None:
    """Estimate how accuracy grows with more data, and how many items a target accuracy needs."""
    if target is not None and not 0 < target < 1:
        raise typer.BadParameter("--target is an accuracy between 0 and 1, such as 0.9.")
    with report_progress_and_errors("Measuring the learning curve"), apply_date_order(date_order):
        from labelkit.workflows.curve import compute_file_learning_curve

        result, notes = compute_file_learning_curve(
            table, label, item, shape, seed, encoder, encoding, kind, missing
        )
    summaries.print_curve(result, target, notes)
