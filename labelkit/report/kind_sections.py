"""Report sections that several kinds of answer share: annotators, and agreement by class and by pair."""

from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import NamedTuple

import pandas as pd

from labelkit.consensus.agreement.coefficients import Agreement, get_table_formats
from labelkit.consensus.annotators.verdicts import sort_worst_first
from labelkit.report.sections import (
    MAX_ANNOTATORS_PER_VERDICT,
    MAX_TABLE_ROWS,
    QUALITY_RANGE_EXPLANATION,
    AnnotatorTable,
    Section,
    Table,
    build_metric_table,
    omit_empty_section,
)

MAX_PARAMETER_ROWS = 25
MIN_SHARED_ITEMS = 20
MAIN_AGREEMENT_METRIC = "krippendorff_alpha"


class AnnotatorColumns(NamedTuple):
    """A kind's columns in the annotator table.

    Attributes:
        quality_description: A sentence that defines `quality`.
        parameter_description: Sentences that define the columns in `parameter_formats`.
        parameter_formats: A `str.format` template for each column of model parameters.
        parameter_headings: The headings of those columns, where they differ from the column names.
    """

    quality_description: str
    parameter_description: str
    parameter_formats: Mapping[str, str]
    parameter_headings: Mapping[str, str] = MappingProxyType({})


def generate_annotator_sections(table: pd.DataFrame, columns: AnnotatorColumns) -> Iterator[Section]:
    """Generate the sections on the annotators' verdicts and model parameters.

    Args:
        table: A row per annotator. Nothing is generated if none has a quality.
        columns: The kind's descriptions of quality and parameters, and the parameters' formats.
    """
    ranked = sort_worst_first(table).dropna(subset="quality")
    if ranked.empty:
        return
    rows = ranked.groupby("verdict").head(MAX_ANNOTATORS_PER_VERDICT)
    rows = rows.assign(**rows.filter(like="quality").clip(0, 1))
    annotator_table = AnnotatorTable(
        [(row, None) for row in rows.itertuples()], ranked["verdict"].value_counts(sort=False).to_dict()
    )
    explanation = f"{columns.quality_description} {QUALITY_RANGE_EXPLANATION} Open a row for the reason."
    yield Section("annotators", "Annotators", explanation, annotator_table, len(ranked), True, "estimated")
    explanation, headings = columns.parameter_description, columns.parameter_headings
    formats = {headings.get(name, name): template for name, template in columns.parameter_formats.items()}
    parameters = table.nlargest(MAX_PARAMETER_ROWS, "votes").rename(columns=headings)
    body = build_formatted_table(parameters, "Annotator", {"votes": "{:,}", **formats})
    yield Section(
        "habits", "Annotator parameters", explanation, body, len(table), verification_status="estimated"
    )


def generate_agreement_sections(agreement: Agreement) -> Iterator[Section]:
    """Generate one section: the main coefficient of `agreement`, with the other figures as subsections."""
    table = agreement.table.dropna(subset="value")
    is_main = table.index.isin(
        [MAIN_AGREEMENT_METRIC] if MAIN_AGREEMENT_METRIC in table.index else table.index[:1]
    )
    others = Section("coefficients", "Other coefficients", "", build_metric_table(table[~is_main], 2))
    subsections = [*omit_empty_section(others), *_generate_agreement_detail_sections(agreement)]
    body = build_metric_table(table[is_main], 2)
    yield from omit_empty_section(
        Section(
            "agreement", "Inter-annotator agreement", agreement.explanation, body, subsections=subsections
        )
    )


def _generate_agreement_detail_sections(agreement: Agreement) -> Iterator[Section]:
    """Generate the sections on `agreement.by_class` and `agreement.by_pair`, lowest agreement first."""
    class_formats, pair_formats = get_table_formats(agreement)
    classes = agreement.by_class.dropna().sort_values(list(class_formats)[-1], kind="stable")
    if len(classes) > 2:
        body = build_formatted_table(classes.head(MAX_TABLE_ROWS), "Class", class_formats)
        explanation = "The probability that a second annotator chooses a class if one did. Lowest first."
        yield Section("by-class", "Agreement by class", explanation, body, len(classes))
    pairs = (
        agreement.by_pair.dropna()
        .query(f"shared_items >= {MIN_SHARED_ITEMS}")
        .sort_values(list(pair_formats)[-1], kind="stable")
    )
    if len(pairs) > 1:
        rows = pairs.head(MAX_TABLE_ROWS).set_index("first").rename(columns={"second": "and"})
        body = build_formatted_table(rows, "Annotator", {"and": "{}", "shared_items": "{:,}", **pair_formats})
        explanation = (
            f"Annotator pairs with at least {MIN_SHARED_ITEMS} items in common. Lowest agreement first."
        )
        yield Section("by-pair", "Agreement by pair", explanation, body, len(pairs))


def build_formatted_table(frame: pd.DataFrame, heading: str, formats: Mapping[str, str]) -> Table:
    """Format a DataFrame as a report table.

    Args:
        frame: The values. Its index becomes the first column.
        heading: The heading of that column.
        formats: A format string for each column to show, in order. Missing values become empty cells.
    """
    cells = [
        ["" if pd.isna(value) else template.format(value) for value in frame[name]]
        for name, template in formats.items()
    ]
    headings = {name.replace("_", " ").capitalize(): name != "and" for name in formats}
    return Table({heading: False, **headings}, list(zip(frame.index, *cells, strict=True)))
