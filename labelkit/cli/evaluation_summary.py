"""The terminal output of `evaluate`."""

from pathlib import Path

import pandas as pd

from labelkit.cli.summaries import print_findings, print_notes
from labelkit.cli.terminal import print_line, print_table
from labelkit.core.errors import format_count
from labelkit.report.evaluation import build_score_table, format_metric_rows
from labelkit.workflows.evaluate import Evaluation
from labelkit.workflows.model_comparison import ModelComparison


def print_evaluation(result: Evaluation | ModelComparison, output_directory: Path) -> None:
    """Print the findings and metrics of `result`, which was saved in `output_directory`."""
    models = f"{len(result.models)} models on " if isinstance(result, ModelComparison) else ""
    print_line(f"Scored {models}{format_count(result.summary['items'], 'item')}.", "bold")
    print_notes(result.notes)
    print_findings(result.findings)
    if isinstance(result, ModelComparison):
        _print_scores(result.metrics.reset_index())
        print_line()
        _print_differences(result.differences)
    elif result.random_check_count:
        _print_scores(result.metrics.reset_index())
    else:
        rows = [
            (name, value, f"{low}–{high}") for name, value, low, high in format_metric_rows(result.metrics)
        ]
        print_table(["metric", "value", "95% interval"], rows)
    print_line()
    print_line(f"Open {output_directory / 'report.html'} for the details.", "bold")


def _print_differences(differences: pd.DataFrame) -> None:
    """Print the rows that can name a better model. The column `given` would not fit in 80 characters."""
    _print_scores(
        differences[differences["verified"]].drop(columns="given") if "given" in differences else differences
    )


def _print_scores(scores: pd.DataFrame) -> None:
    table = build_score_table(scores)
    print_table([name.lower() for name in table.columns], table.rows)
