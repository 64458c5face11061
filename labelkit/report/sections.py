"""The sections of a report. A generator yields nothing if its section would be empty."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from labelkit.charts.specs import Chart, Heatmap, truncate_end
from labelkit.consensus.annotators.verdicts import sort_worst_first
from labelkit.consensus.result import Consensus
from labelkit.core.arrays import FloatArray, IntArray, count_code_pairs
from labelkit.data.codes import find_indices
from labelkit.diagnostics.checks import Checks
from labelkit.io.parsing.cells import format_cell
from labelkit.report.content import MAX_SHORT_FIELD_CHARACTERS, Content

MAX_TABLE_ROWS = 10
MAX_ANNOTATORS_PER_VERDICT = 100
MAX_CONFUSION_MATRICES = 100
QUALITY_RANGE_EXPLANATION = (
    "It is an estimate: its range covers sampling error, not errors common to all annotators."
)
METRIC_DESCRIPTIONS = {
    "raw_agreement": ("Raw agreement", "How often two votes on one item match"),
    "krippendorff_alpha": ("Krippendorff's alpha", "0 is chance and 1 is perfect"),
    "fleiss_kappa": ("Fleiss' kappa", "Chance agreement from the pooled label distribution"),
    "cohen_kappa": ("Cohen's kappa", "Chance agreement from each annotator's label distribution"),
    "gwet_ac1": ("Gwet's AC1", "Robust to class imbalance"),
    "weighted_kappa": ("Weighted kappa", "Cohen's kappa, with disagreements weighted by distance"),
    "gwet_ac2": ("Gwet's AC2", "AC1, with disagreements weighted by distance"),
    "icc": ("ICC", "Intraclass correlation: the reliability of one rating"),
    "icc_of_mean": ("ICC of the mean", "The reliability of an item's unweighted mean rating"),
    "icc_absolute": ("ICC, absolute", "Annotator offsets count as error"),
    "icc_consistency": ("ICC, consistency", "Annotator offsets are ignored"),
    "f1_exact": ("Pairwise F1, exact", "The same class and boundaries; for boxes, an IoU of 0.9"),
    "f1_overlap": ("Pairwise F1, by overlap", "The same class and any overlap; for boxes, an IoU of 0.5"),
}


class Link(NamedTuple):
    """A link to a file beside the report."""

    text: str
    path: str


class Term(NamedTuple):
    name: str
    meaning: str


@dataclass(frozen=True)
class Table:
    """`columns` says for each heading whether its cells are numbers."""

    columns: Mapping[str, bool]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class AnnotatorTable:
    """Annotators, each perhaps with a confusion matrix. `verdict_counts` counts them all, listed or not."""

    rows: Sequence[tuple[Any, Heatmap | None]]
    verdict_counts: Mapping[str, int] = field(default_factory=dict)

    @property
    def has_gold(self) -> bool:
        return any(getattr(row, "gold_votes", 0) > 0 for row, _ in self.rows)


@dataclass(frozen=True)
class Section:
    """`total_row_count` is the length of the whole list, of which the body may hold only the top.

    The `subsections` are collapsed below the body.
    """

    name: str
    title: str
    explanation: str
    body: Chart | Table | AnnotatorTable
    total_row_count: int = 0
    is_wide: bool = False
    verification_status: str = ""
    subsections: Sequence[Section] = ()


_CHART_DESCRIPTIONS = {
    "certainty": ("Certainty", "The estimated probability that each consensus label is correct."),
    "error_probability": ("Error probability", "The estimated probability that each given label is wrong."),
    "calibration": (
        "Calibration",
        "Accuracy on items with a known true label, binned by certainty. The dashed line is perfect calibration.",
    ),
    "confusion": (
        "Confusion matrix",
        "Rows are true classes. Off-diagonal cells are errors, shaded by their proportion of the row.",
    ),
    "joint": (
        "Given and true labels",
        "The joint distribution of given labels and true classes, estimated from out-of-fold predictions. "
        "Off-diagonal cells are label issues or model errors.",
    ),
    "recall": (
        "Recall",
        "The proportion of each class's items that are predicted as that class. Lowest first.",
    ),
    "precision": ("Precision", "The proportion of each class's predictions that are correct."),
}


_ESTIMATED_CHARTS = ("certainty", "error_probability", "joint", "confusion")


def generate_chart_sections(available: Mapping[str, Chart], *names: str) -> Iterator[Section]:
    """Yield a section for each of `names` that is in `available`."""
    for name in filter(available.__contains__, names):
        chart = available[name]
        is_wide = isinstance(chart, Heatmap) and len(chart.cells) > 6
        yield Section(
            name,
            *_CHART_DESCRIPTIONS[name],
            chart,
            is_wide=is_wide,
            verification_status="estimated" * (name in _ESTIMATED_CHARTS),
        )


def generate_annotator_sections(consensus: Consensus) -> Iterator[Section]:
    """Yield the annotators of `consensus`, worst first, with their confusion matrices."""
    if np.isnan(consensus.error_rate):
        return
    ranked = sort_worst_first(consensus.annotators)
    table = ranked.groupby("verdict").head(MAX_ANNOTATORS_PER_VERDICT)
    has_matrix = table.groupby("verdict").cumcount().rank(method="first").to_numpy() <= MAX_CONFUSION_MATRICES
    counts = consensus.confusion_counts
    counts, classes = counts[counts["annotator"].isin(table.index)], consensus.classes
    annotator_indices = find_indices(table.index, counts["annotator"])
    cells = np.array([find_indices(classes, counts["true"]), find_indices(classes, counts["given"])])
    votes = counts["votes"].to_numpy()
    rows = [
        (
            row,
            _build_heatmap(cells[:, annotator_indices == index], votes[annotator_indices == index], classes)
            if has_matrix[index]
            else None,
        )
        for index, row in enumerate(table.itertuples())
    ]
    explanation = (
        f"Quality is balanced accuracy. {QUALITY_RANGE_EXPLANATION} Rows are sorted by verdict, then by the "
        "number of wrong votes. Open a row for its confusion matrix."
    )
    body = AnnotatorTable(rows, ranked["verdict"].value_counts(sort=False).to_dict())
    yield Section("annotators", "Annotators", explanation, body, len(ranked), True, "estimated")


def _build_heatmap(cells: IntArray, votes: FloatArray, classes: pd.Index) -> Heatmap:
    """Build a confusion heatmap over the classes that occur in `cells`."""
    class_indices = np.unique(cells) if cells.size else np.zeros(1, dtype=np.int64)
    true, given = np.searchsorted(class_indices, cells)
    matrix = count_code_pairs(true, given, (len(class_indices), len(class_indices)), votes)
    return Heatmap.from_matrix(
        pd.DataFrame(matrix, classes[class_indices], classes[class_indices]), "True class", "Vote"
    )


def generate_copying_sections(pairs: pd.DataFrame) -> Iterator[Section]:
    """Yield the first `pairs` of annotators who may have copied."""
    columns = {"Annotator": False, "And": False, "Shared items": True, "Agreement": True, "Expected": True}
    rows = [
        (
            pair.first,
            pair.second,
            f"{pair.shared_items:,}",
            f"{pair.agreement:.0%}",
            f"{pair.expected_agreement:.0%}",
        )
        for pair in pairs.head(MAX_TABLE_ROWS).itertuples()
    ]
    explanation = "These pairs agree far more often than independent annotators of the same quality would."
    yield from omit_empty_section(
        Section("copying", "Possible copying", explanation, Table(columns, rows), len(pairs))
    )


def generate_doubtful_gold_sections(table: pd.DataFrame) -> Iterator[Section]:
    """Yield the first rows of `table`, whose gold labels the votes contradict."""
    columns = {"Item": False, "Gold label": False, "Suggested label": False, "Certainty": True}
    rows = [
        (row.Index, row.gold, row.suggested, f"{row.certainty:.0%}")
        for row in table.head(MAX_TABLE_ROWS).itertuples()
    ]
    explanation = (
        "The votes strongly contradict these gold labels. Either the annotators made the same error, or the "
        "gold label is wrong."
    )
    yield from omit_empty_section(
        Section("gold", "Disputed gold labels", explanation, Table(columns, rows), len(table))
    )


def build_metric_table(
    table: pd.DataFrame, digits: int, descriptions: Mapping[str, tuple[str, str]] = METRIC_DESCRIPTIONS
) -> Table:
    """Format each metric's value and interval to `digits` decimals, under its name and meaning."""
    texts = table.dropna(subset="value")[["value", "low", "high"]].map(f"{{:z.{digits}f}}".format, "ignore")
    rows = [
        (Term(*descriptions[r.Index]), r.value, f"{r.low} – {r.high}")
        for r in texts.astype(object).fillna("?").itertuples()
    ]
    return Table({"Metric": False, "Value": True, "95% interval": True}, rows)


def generate_check_sections(
    checks: Checks | None, labels: pd.Series, content: Content, error_heading: str
) -> Iterator[Section]:
    """Yield the duplicates, outliers and slices of `checks`; `error_heading` names the slices' error column."""
    if checks is None:
        return

    def build_rows(table: pd.DataFrame, cells: Iterable[str]) -> list[tuple[object, ...]]:
        items = table.index[:MAX_TABLE_ROWS]
        previews = map(_format_preview, content.get_fields(items))
        given = map(format_cell, labels[~labels.index.duplicated()].loc[items])
        return list(zip(items, cells, given, previews, strict=False))

    duplicates = checks.duplicates.sort_values("conflict", ascending=False, kind="stable")
    groups = (f"{row.group}{', labels conflict' if row.conflict else ''}" for row in duplicates.itertuples())
    body = Table(dict.fromkeys(["Item", "Group", "Label", "Content"], False), build_rows(duplicates, groups))
    explanation = "Exact and near duplicates in feature space. Groups with conflicting labels come first."
    yield from omit_empty_section(
        Section("duplicates", "Duplicates", explanation, body, len(duplicates), True)
    )

    scores = (f"{score:.1f}×" for score in checks.outliers["score"])
    body = Table(
        {"Item": False, "Distance": True, "Label": False, "Content": False},
        build_rows(checks.outliers, scores),
    )
    explanation = (
        "Items far from their nearest neighbors. The distance is a multiple of the median over all items."
    )
    yield from omit_empty_section(
        Section("outliers", "Outliers", explanation, body, len(checks.outliers), True)
    )
    yield from generate_slice_sections(checks.slices, error_heading)


def _format_preview(fields: Mapping[str, str]) -> str:
    if len(fields) == 1:
        return truncate_end(next(iter(fields.values())), 110)
    return truncate_end(
        ", ".join(
            f"{name} = {truncate_end(text, MAX_SHORT_FIELD_CHARACTERS)}"
            for name, text in list(fields.items())[:6]
        ),
        180,
    )


def generate_slice_sections(
    table: pd.DataFrame | None, error_heading: str, format_error: Callable[[float], str] = "{:.0%}".format
) -> Iterator[Section]:
    """Yield the weak slices in `table`; `error_heading` names the error column."""
    rows = [
        (row["slice"], f"{row['size']:,}", format_error(row["error"]), format_error(row["error_elsewhere"]))
        for row in ([] if table is None else table.to_dict("records"))
    ]
    columns = {"Slice": False, "Items": True, error_heading: True, "Elsewhere": True}
    explanation = (
        "Subsets with a higher error than the other items. Each was found on half of the items and confirmed "
        "on the other half."
    )
    yield from omit_empty_section(
        Section("slices", "Weak slices", explanation, Table(columns, rows), is_wide=True)
    )


def omit_empty_section(section: Section) -> Iterator[Section]:
    """Yield `section` if its table has rows."""
    if isinstance(section.body, Table) and section.body.rows:
        yield section
