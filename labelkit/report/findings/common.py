"""`Finding`, and the findings that several workflows share."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from labelkit.charts.specs import truncate_end, truncate_middle
from labelkit.core.errors import format_count
from labelkit.diagnostics.checks import Checks

MIN_CONFUSION_PROPORTION = 0.1  # of a class's items or votes
MIN_CONFUSION_COUNT = 5
MAX_LIST_ITEMS = 300
# The first alternative consumes the result of `quote_name`, since a user's name may also end in ".csv".
TABLE_EXTENSION_PATTERN = re.compile(r"(“.*?”)|\.csv\b")


class ItemList(NamedTuple):
    """The items that a finding is about: the first `MAX_LIST_ITEMS` of their `ids`, and their `total_count`."""

    name: str
    ids: tuple[Hashable, ...]
    total_count: int


def build_item_list(name: str, ids: pd.Index, total_count: int | None = None) -> ItemList | None:
    """List `ids`, the first of `total_count` items or by default all of them. Return None if `ids` is empty."""
    return ItemList(name, tuple(ids[:MAX_LIST_ITEMS]), total_count or len(ids)) if len(ids) else None


class Finding(NamedTuple):
    """A conclusion (`headline`) and the recommended next `step`.

    Attributes:
        section: Name of the report section with the evidence.
        verification_status: "estimated", "verified", or "" for no tag.
        verdict: The filter that the link applies to the annotator table.
        items: The items that the review lists for this finding.
        is_winner_claim: Whether it names the best candidate. A comparison of systems replaces such a finding.
    """

    headline: str
    step: str
    section: str
    needs_action: bool = True
    verification_status: str = ""
    verdict: str = ""
    items: ItemList | None = None
    is_winner_claim: bool = False


def sort_findings(first: Finding, *others: Finding) -> list[Finding]:
    """Return `first`, then the `others` that need action, then the rest, in stable order."""
    return [first, *sorted(others, key=lambda finding: not finding.needs_action)]


def replace_table_extensions(findings: Iterable[Finding], table_format: str) -> list[Finding]:
    """Return `findings` with `table_format` as the extension of the output tables that their steps name."""
    return [
        finding._replace(
            step=TABLE_EXTENSION_PATTERN.sub(lambda match: match[1] or f".{table_format}", finding.step)
        )
        for finding in findings
    ]


def quote_name(name: object) -> str:
    """Truncate `name` and enclose it in typographic quotes."""
    return f"“{truncate_middle(name, 80)}”"


def format_names(names: pd.Index) -> str:
    """Join the first three of `names`, quoted, and the count of the rest."""
    phrases = [quote_name(name) for name in names[:3]] + [f"{len(names) - 3:,} more"] * (len(names) > 3)
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))


def generate_confusion_findings(
    counts: pd.DataFrame,
    headline: str,
    step: str,
    section: str = "confusion",
    list_items: Callable[[int, int], ItemList | None] = lambda *_: None,
) -> Iterator[Finding]:
    """Yield a finding for the largest off-diagonal row proportion, if it reaches the thresholds.

    Args:
        counts: Confusion counts, with true classes as rows.
        headline: Format string with the fields `true`, `other` and `share`.
        step: The action that the finding recommends.
        section: The id of the report section that the finding refers to.
        list_items: Lists the items of a cell of `counts`, given its row index and its column index.
    """
    values = counts.to_numpy(np.float64)
    proportions = values / np.maximum(values.sum(axis=1, keepdims=True), 1) * (values >= MIN_CONFUSION_COUNT)
    np.fill_diagonal(proportions, 0)
    true_index, given_index = np.unravel_index(proportions.argmax(), proportions.shape)
    if proportions[true_index, given_index] >= MIN_CONFUSION_PROPORTION:
        names = {"true": quote_name(counts.index[true_index]), "other": quote_name(counts.index[given_index])}
        yield Finding(
            headline.format(share=proportions[true_index, given_index], **names),
            step,
            section,
            items=list_items(int(true_index), int(given_index)),
        )


def generate_check_findings(checks: Checks | None, slice_headline: str) -> Iterator[Finding]:
    """Yield findings on duplicates, slices and outliers.

    Args:
        checks: The results of the data checks. None yields nothing.
        slice_headline: The `headline` of `generate_slice_findings`.
    """
    if checks is None:
        return
    summary = checks.summary
    if summary["duplicates"]:
        conflicts = summary["conflicting_groups"]
        yield Finding(
            f"{format_count(summary['duplicates'], 'item')} have an exact or near duplicate"
            + (f", and in {format_count(conflicts, 'group')} the labels conflict." if conflicts else "."),
            "Where they are the same item, "
            + "give them one label and " * bool(conflicts)
            + "keep them on one side of a train/test split.",
            "duplicates",
            bool(conflicts),
            items=build_item_list(
                "Duplicates", checks.duplicates.sort_values("conflict", ascending=False, kind="stable").index
            ),
        )
    yield from generate_slice_findings(
        checks.slices,
        slice_headline,
        "Check whether the annotation guidelines cover this slice.",
        members=checks._slice_items,
    )
    if summary["outliers"]:
        predicate = "is an outlier" if summary["outliers"] == 1 else "are outliers"
        headline = f"{format_count(summary['outliers'], 'item')} {predicate} in feature space."
        yield Finding(
            headline,
            "Check that they belong in the data set. outliers.csv lists them.",
            "outliers",
            False,
            items=build_item_list("Outliers", checks.outliers.index),
        )


def generate_slice_findings(
    slices: pd.DataFrame | None,
    headline: str,
    step: str,
    format_error: Callable[[float], object] = float,
    members: Sequence[pd.Index] = (),
) -> Iterator[Finding]:
    """Yield a finding for each of the first two slices.

    Args:
        slices: A table with the columns slice, size, error and error_elsewhere. None yields nothing.
        headline: Format string with the fields `slice`, `items`, `error` and `elsewhere`.
        step: The action that the findings recommend.
        format_error: Applied to the fields `error` and `elsewhere`.
        members: The items of each slice, if the report has a review.
    """
    for index, row in enumerate([] if slices is None else slices.head(2).to_dict("records")):
        placeholders = {"slice": truncate_end(row["slice"], 200), "items": format_count(row["size"], "item")}
        yield Finding(
            headline.format(
                error=format_error(row["error"]),
                elsewhere=format_error(row["error_elsewhere"]),
                **placeholders,
            ),
            step,
            "slices",
            items=build_item_list(placeholders["slice"], members[index]) if members else None,
        )


def format_remaining_count(values: pd.Series, noun: str, attribute: str) -> str:
    """Format ", and N more `noun` have `attribute`" for the `values` after the first, or "" if there are none."""
    remaining_count = len(values) - 1
    return (
        f", and {format_count(remaining_count, f'more {noun}')} {'has' if remaining_count == 1 else 'have'} {attribute}"
        * (remaining_count > 0)
    )
