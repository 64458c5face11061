"""The terminal output of each command: the findings first, each with its next step."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from labelkit.cli.terminal import print_line, print_table
from labelkit.core.errors import format_count

if TYPE_CHECKING:
    import pandas as pd

    from labelkit.data.protocols.auditor import TerminalTable
    from labelkit.diagnostics.learning_curve import LearningCurve
    from labelkit.report.findings.common import Finding
    from labelkit.workflows.audit.questions import Audits
    from labelkit.workflows.audit.result import Audit
    from labelkit.workflows.clean import Cleaning
    from labelkit.workflows.demo.run import DemoResult
    from labelkit.workflows.runs import RecordedResult
    from labelkit.workflows.train import TrainingResult

MAX_ROWS = 8
MAX_NOTES = 20
MAX_DEMO_FINDINGS = 3


def print_audit(audit: Audit | Audits, output_directory: Path, suffix: str, item_suffix: str) -> None:
    """Print the summary of `audit`, which was saved in `output_directory`.

    `item_suffix` is the file extension of the tables with a row per item, and `suffix` that of the others.
    """
    if isinstance(audit, Mapping):
        _print_questions(audit, output_directory, suffix)
        return
    summary, text = audit.summary, audit._report.terminal_text
    print_line(f"{_format_sizes(summary)}, {text.answer_count}", "bold")
    print_notes(audit.notes)
    print_findings(audit.findings, suffix)
    for columns, rows, caption in [*_list_system_tables(audit), *text.tables]:
        print_table(columns, rows)
        print_line(caption.format(suffix=suffix))
        print_line()
    print_line(audit.agreement.explanation)
    _print_annotators(audit.annotators, text.quality_description)
    print_line()
    changed = f"{summary['relabelled']:,} relabeled, " if summary.get("relabelled") else ""
    _print_review_advice(audit, output_directory, "for the details")
    curated = f"curated.{item_suffix} ({changed}{format_count(summary['curated'], 'item')})"
    print_line(f"The consensus labels are in items.{item_suffix}. For training, use {curated}.")
    if audit.vote_plan is None:
        print_line(f"To collect more votes, use next_to_label.{suffix}, which ranks the items by priority.")
    else:
        print_line(f"The planned votes are in vote_plan.{suffix}.")


def _list_system_tables(audit: Audit) -> list[TerminalTable]:
    from labelkit.report.findings.systems import build_terminal_table

    return [] if audit.systems is None else [build_terminal_table(audit.systems)]


def _print_questions(audits: Audits, output_directory: Path, suffix: str) -> None:
    print_line(format_count(len(audits), "question"), "bold")
    print_notes(audits.notes)
    print_findings(audits.findings, suffix)
    print_table(
        ["question", "kind", "items", "alpha", "flagged", "directory"],
        [
            (row.Index, row.kind, f"{row.items:,}", f"{row.alpha:.2f}", f"{row.flagged:,}", row.folder)
            for row in audits.overview.itertuples()
        ],
    )
    print_line()
    _print_review_advice(audits, output_directory, "for the overview")
    print_line("Each directory has a question's tables and report.")


def _print_review_advice(result: RecordedResult, output_directory: Path, report_purpose: str) -> None:
    report = output_directory / "report.html"
    if result._run is None or (command := result._run.format_review_command()) is None:
        print_line(f"Open {report} {report_purpose}, and to review items.", "bold")
        return
    print_line(f"Open {report} {report_purpose}.", "bold")
    print_line(f"To check labels in the browser, run: {command}", "bold")


def _format_sizes(summary: Mapping[str, Any]) -> str:
    return ", ".join(format_count(summary[f"{noun}s"], noun) for noun in ("vote", "item", "annotator"))


def _print_annotators(table: pd.DataFrame, quality_description: str) -> None:
    from labelkit.consensus.annotators.verdicts import POOR_VERDICTS, sort_worst_first

    verdicts = table["verdict"].value_counts().items()
    print_line("Annotators: " + ", ".join(f"{count:,} {verdict}" for verdict, count in verdicts))
    rows = [
        (row.Index, row.verdict, f"{row.votes:,}", f"{row.quality:.0%}", getattr(row, "worst_class", None))
        for row in sort_worst_first(table).head(MAX_ROWS).itertuples()
        if row.verdict in POOR_VERDICTS
    ]
    if rows:
        columns = ["annotator", "verdict", "votes", "estimated quality"]
        if "worst_class" in table:
            columns.append("worst class")
        print_table(columns, [row[: len(columns)] for row in rows])
        print_line(quality_description)


def print_cleaning(cleaning: Cleaning, output_directory: Path, suffix: str) -> None:
    """Print the summary of `cleaning`, whose tables are in `output_directory` with the extension `suffix`."""
    summary, issues = cleaning.summary, cleaning.issues
    answers = format_count(len(issues.classes), "class") if len(issues.classes) else "numeric labels"
    print_line(f"{format_count(summary['items'], 'item')}, {answers}", "bold")
    print_notes(issues.notes)
    print_findings(cleaning.findings, suffix)
    participles = {"drop": "dropped", "relabel": "relabeled", "reweight": "reweighted"}
    if len(issues.to_review):
        row_actions = cleaning.cleaned.table["action"]
        print_table(
            ["item", "given", "suggested", "error probability", "outcome"],
            [
                (
                    row.Index,
                    row.given,
                    row.suggested,
                    f"{min(row.error_probability, 0.99):.0%}",
                    participles.get(row_actions.at[row.Index], "unchanged"),
                )
                for row in cleaning._format_flagged(MAX_ROWS).itertuples()
            ],
        )
        print_line()
    actions = ", ".join(
        f"{count:,} {participles[action]}"
        for action, count in summary["actions"].items()
        if action in participles
    )
    _print_review_advice(cleaning, output_directory, "for the details")
    outcome = f" ({actions}), with the reasons in changes.{suffix}" if actions else ", unchanged"
    print_line(f"The output table is cleaned.{suffix}{outcome}.")


def print_findings(findings: Iterable[Finding], suffix: str = "csv") -> None:
    """Print `findings` as a numbered list, each with its verification status and its next step.

    `suffix` is the file extension of the tables that the steps name.
    """
    from labelkit.report.findings.common import replace_table_extensions

    print_line()
    for number, finding in enumerate(replace_table_extensions(findings, suffix), 1):
        status = f" [{finding.verification_status}]" if finding.verification_status else ""
        print_line(f"{number}. {finding.headline}{status}", "bold")
        print_line(f"   {finding.step}")
    print_line()


def print_curve(curve: LearningCurve, target: float | None, notes: list[str]) -> None:
    """Print `curve` with its extrapolation and `notes`, and the item count needed for the accuracy `target`."""
    rows = [
        (f"{size:,}", f"{accuracy:.1%}", "measured") for size, accuracy in curve.table["accuracy"].items()
    ]
    for row in curve.predict([factor * curve.table.index[-1] for factor in (2, 5, 10)]).itertuples():
        rows.append((f"{row.Index:,.0f}", f"{row.accuracy:.1%}", f"estimated, {row.low:.1%}–{row.high:.1%}"))
    print_table(["training items", "accuracy", ""], rows)
    print_line("The model is logistic regression, scored against the given labels.")
    print_notes(notes)
    if target is not None:
        requirement = curve.data_needed(target)
        print_line(f"An accuracy of {target:.1%}: {requirement.verdict}. {requirement.explanation}", "bold")


def print_training(training: TrainingResult, output_path: Path) -> None:
    """Print the summary of `training`, whose model was saved to `output_path`."""
    classes = getattr(training.model, "classes_", ())
    targets = f"in {format_count(len(classes), 'class')}" if len(classes) else "with numeric labels"
    print_line(f"Trained on {format_count(training.item_count, 'item')} {targets}.", "bold")
    print_notes(training.notes)
    print_line(f"Saved to {output_path}. Next: labelkit predict {output_path} FEATURES --out predictions.csv")


def print_predictions(predictions: pd.DataFrame, notes: list[str], output_path: Path) -> None:
    """Print `notes` and the label counts of `predictions`, which were saved to `output_path`."""
    print_line(f"Predicted {format_count(len(predictions), 'item')}.", "bold")
    print_notes(notes)
    labels = predictions.iloc[:, 0]
    if predictions.shape[1] == 1 and labels.dtype.kind == "f":
        print_line(
            f"They range from {labels.min():.4g} to {labels.max():.4g}, with a mean of {labels.mean():.4g}."
        )
    else:
        counts = labels.replace("", "(none)").value_counts().head(MAX_ROWS + 2)
        print_table(["label", "items"], [(label, f"{count:,}") for label, count in counts.items()])
    print_line(f"Saved to {output_path}.")


def print_demo(demo: DemoResult, output_directory: Path) -> None:
    """Print the findings and accuracies of `demo`, which was saved in `output_directory`."""
    print_line(
        "The images are real handwritten digits from scikit-learn. The annotators are simulated.", "bold"
    )
    print_line()
    print_line(f"The audit of {_format_sizes(demo.audit.summary)} found:", "bold")
    for finding in demo.audit.findings[:MAX_DEMO_FINDINGS]:
        print_line(f"  {finding.headline}")
    print_line()
    print_line(
        "A second data set has systematic errors: every faint 6, 7, 8 and 9 is mislabeled. clean corrects them "
        "from gold labels:",
        "bold",
    )
    print_line(f"  {demo.correction.findings[0].headline}")
    print_line()
    print_line("Accuracy on items whose true labels no stage used:", "bold")
    print_table(
        ["stage", "without labelkit", "", "with labelkit", ""],
        [
            (
                row.stage,
                row.baseline,
                f"{row.baseline_accuracy:.1%}",
                row.method,
                f"{row.method_accuracy:.1%}",
            )
            for row in demo.comparisons
        ],
    )
    if not demo.has_trained:
        print_line('To include training, run pip install ".[train]" in your clone of labelkit.', "bold")
    print_line()
    print_line(f"Open {output_directory / 'audit' / 'report.html'} to see all findings.", "bold")
    print_line(f"To check labels in the browser, run: labelkit review {output_directory / 'audit'}", "bold")
    print_line(
        f"The input files are in {output_directory / 'data'}. To audit your own votes, run: labelkit audit "
        "votes.csv --out out"
    )


def print_notes(notes: Iterable[str]) -> None:
    """Print the first `MAX_NOTES` distinct `notes`."""
    distinct = list(dict.fromkeys(notes))
    for note in distinct[:MAX_NOTES]:
        print_line(note)
    if len(distinct) > MAX_NOTES:
        print_line(f"summary.json has {format_count(len(distinct) - MAX_NOTES, 'more note')}.")
