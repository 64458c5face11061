"""The full pipeline on the demo data, with each stage scored against the true labels."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from sklearn.linear_model import RidgeClassifierCV

from labelkit.consensus.aggregate import aggregate
from labelkit.core.errors import MissingExtraError
from labelkit.workflows.audit.result import Audit
from labelkit.workflows.audit.run import audit
from labelkit.workflows.clean import Cleaning, clean
from labelkit.workflows.demo.files import write_demo_files
from labelkit.workflows.evaluate import evaluate

CHECK_COUNT = 100


class StageComparison(NamedTuple):
    """The accuracy of a stage's method and of its baseline, against the true labels."""

    stage: str
    baseline: str
    baseline_accuracy: float
    method: str
    method_accuracy: float


@dataclass(frozen=True, eq=False)
class DemoResult:
    """The demo's results and comparisons. `has_trained` is false if the [train] extra is missing."""

    audit: Audit
    correction: Cleaning
    comparisons: list[StageComparison]
    has_trained: bool = True


def run_demo(output_directory: Path, random_state: int = 0) -> DemoResult:
    """Write the demo data to `output_directory`, run every stage on it, and save the results there."""
    data_directory, image_directory = output_directory / "data", output_directory / "images"
    tables = write_demo_files(output_directory, random_state)
    audit_result = audit(
        data_directory / "votes.csv",
        data_directory / "features.csv",
        images=image_directory,
        random_state=random_state,
    )
    assert isinstance(audit_result, Audit)
    audit_result.save(output_directory / "audit")
    cleaning = clean(
        data_directory / "table.csv", policy="relabel", images=image_directory, random_state=random_state
    )
    cleaning.save(output_directory / "clean")

    def compute_accuracy(labels: pd.Series) -> float:
        return float((labels == tables["truth"]["label"][labels.index]).mean())

    majority_labels, first_votes = aggregate(tables["votes"], "majority").labels, tables["table"]["label"]
    comparisons = [
        StageComparison(
            "audit",
            "majority vote",
            compute_accuracy(majority_labels),
            "consensus",
            compute_accuracy(audit_result.consensus.labels),
        ),
        StageComparison(
            "clean",
            "one vote per item",
            compute_accuracy(first_votes),
            "--policy relabel",
            compute_accuracy(cleaning.cleaned.labels),
        ),
    ]
    correction, correction_comparisons = _check_and_correct(output_directory, tables, random_state)
    comparisons += correction_comparisons
    try:
        comparisons.append(_train_and_evaluate(output_directory, tables, majority_labels, random_state))
    except MissingExtraError:
        return DemoResult(audit_result, correction, comparisons, has_trained=False)
    return DemoResult(audit_result, correction, comparisons)


def _check_and_correct(
    output_directory: Path, tables: dict[str, pd.DataFrame], random_state: int
) -> tuple[Cleaning, list[StageComparison]]:
    """Check the top of `next_to_check` for the biased labels, and score the unchecked labels and a linear model."""
    given, truth = tables["biased"]["label"], tables["truth"]["label"]
    unchecked = clean(
        output_directory / "data" / "biased.csv",
        images=output_directory / "images",
        random_state=random_state,
    )
    checks = unchecked.next_to_check.head(CHECK_COUNT).assign(label=truth)
    cleaning = unchecked.refit(gold=checks)
    cleaning.save(output_directory / "correct")

    def score_labels(labels: pd.Series) -> float:
        return float((labels == truth[labels.index]).drop(checks.index).mean())

    def score_model(labels: pd.Series) -> float:
        model = RidgeClassifierCV().fit(tables["features"].loc[labels.index], labels)
        return float(model.score(tables["test_features"], tables["test_truth"]["label"]))

    corrected = cleaning.cleaned.labels
    return cleaning, [
        StageComparison(
            "correct",
            "biased labels",
            score_labels(given),
            f"after {CHECK_COUNT} checks",
            score_labels(corrected),
        ),
        StageComparison(
            "retrain", "biased labels", score_model(given), "corrected labels", score_model(corrected)
        ),
    ]


def _train_and_evaluate(
    output_directory: Path, tables: dict[str, pd.DataFrame], majority_labels: pd.Series, random_state: int
) -> StageComparison:
    from labelkit.training.baselines import BaseNetwork
    from labelkit.workflows.predict import write_predictions
    from labelkit.workflows.train import train_model

    data_directory, features = output_directory / "data", tables["features"]
    train_model(
        output_directory / "audit" / "curated.csv",
        data_directory / "features.csv",
        output_directory / "model",
        random_state=random_state,
    )
    write_predictions(
        output_directory / "model", data_directory / "test_features.csv", output_directory / "predictions.csv"
    )
    evaluation = evaluate(
        output_directory / "predictions.csv", data_directory / "test_truth.csv", random_state=random_state
    )
    evaluation.save(output_directory / "evaluate")
    baseline = BaseNetwork(random_state=random_state).fit(features, majority_labels[features.index])
    baseline_accuracy = baseline.score(tables["test_features"], tables["test_truth"]["label"])
    return StageComparison(
        "train", "network on majority vote", baseline_accuracy, "CrowdTeacher", 1 - evaluation.errors.mean()
    )
