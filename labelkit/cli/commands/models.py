"""The commands that train, apply and score a model."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from labelkit.cli import summaries
from labelkit.cli.options import (
    DateOrder,
    Encoder,
    Encoding,
    Images,
    Item,
    Kind,
    Label,
    Missing,
    OutputDirectory,
    RandomGold,
    Require,
    Seed,
    apply_date_order,
)
from labelkit.cli.requirements import enforce_requirements, validate_requirements
from labelkit.cli.terminal import report_progress_and_errors


def train(
    curated: Annotated[
        Path,
        Argument(help="The output directory of audit or clean, or a table of item, label and certainty."),
    ],
    out: Annotated[Path, Option(help="The model file to write.", metavar="MODEL")],
    features: Annotated[
        Path | None,
        Option(help="A table or matrix with a row per item. After clean, cleaned.csv by default."),
    ] = None,
    recipe: Annotated[
        Literal["default", "paper"],
        Option(help="The hyperparameters: labelkit's defaults, or those of the CrowdTeacher paper."),
    ] = "default",
    synthesizer: Annotated[
        str, Option(help="The generator of synthetic rows: copula, or SDV's sdv-copula, ctgan or tvae.")
    ] = "copula",
    epochs: Annotated[
        int | None,
        Option(min=1, help="The number of epochs. By default, it depends on the size of the data."),
    ] = None,
    device: Annotated[str, Option(help="auto, cpu, cuda or another torch device.")] = "auto",
    encoder: Encoder = None,
    images: Images = None,
    item: Item = None,
    encoding: Encoding = None,
    date_order: DateOrder = None,
    label: Label = None,
    kind: Kind = None,
    missing: Missing = None,
    seed: Seed = 0,
) -> None:
    """Train CrowdTeacher on curated classes, numbers or label sets."""
    with report_progress_and_errors("Training"), apply_date_order(date_order):
        from labelkit.workflows import train as workflow

        result = workflow.train_model(
            curated,
            features,
            out,
            item=item,
            encoding=encoding,
            label=label,
            kind=kind,
            missing=missing,
            images=images,
            encoder=encoder,
            recipe=recipe,
            synthesizer=synthesizer,
            epochs=epochs,
            device=device,
            random_state=seed,
        )
    summaries.print_training(result, out)


def predict(
    model: Annotated[Path, Argument(help="A model file from `labelkit train`.")],
    features: Annotated[
        Path, Argument(help="A table or matrix with the columns that the model was trained on.")
    ],
    out: Annotated[Path, Option(help="The .csv or .parquet file to write.", metavar="FILE")],
    encoder: Annotated[
        str | None,
        Option(
            help="The encoder that the model was trained with: auto downloads it, or give its directory.",
            metavar="NAME",
        ),
    ] = None,
    images: Images = None,
    item: Item = None,
    encoding: Encoding = None,
    date_order: DateOrder = None,
) -> None:
    """Predict numbers, or labels with class probabilities."""
    with report_progress_and_errors("Predicting"), apply_date_order(date_order):
        from labelkit.workflows import predict as workflow

        predictions, notes = workflow.write_predictions(
            model, features, out, item=item, encoding=encoding, encoder=encoder, images=images
        )
    summaries.print_predictions(predictions, notes, out)


def evaluate(
    predictions: Annotated[
        list[Path],
        Argument(
            help="A table of item, label and perhaps class probabilities. Give several to compare models."
        ),
    ],
    truth: Annotated[Path, Option(help="A table of item and label, with certainty if it is a consensus.")],
    out: OutputDirectory,
    features: Annotated[
        Path | None, Option(help="A table of features, used to find slices with a high error rate.")
    ] = None,
    random_gold: RandomGold = None,
    item: Item = None,
    encoding: Encoding = None,
    date_order: DateOrder = None,
    kind: Kind = None,
    missing: Missing = None,
    require: Require = None,
    seed: Seed = 0,
) -> None:
    """Score or compare predictions with confidence intervals, and find weak slices."""
    with report_progress_and_errors("Evaluating"), apply_date_order(date_order):
        from labelkit.cli.evaluation_summary import print_evaluation
        from labelkit.io.output.files import validate_output_directory
        from labelkit.workflows import evaluate as workflow

        validate_requirements(require, "evaluate")
        validate_output_directory(out, "evaluate")
        result = workflow.evaluate(
            predictions,
            truth,
            features,
            random_gold=random_gold,
            item=item,
            encoding=encoding,
            kind=kind,
            missing=missing,
            random_state=seed,
        )
        result.save(out)
    print_evaluation(result, out)
    enforce_requirements(require, result)
