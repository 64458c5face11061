"""The findings that audits of every kind share."""

from collections.abc import Iterator

import pandas as pd

from labelkit.consensus.annotators.verdicts import POOR_VERDICTS, sort_worst_first
from labelkit.core.errors import format_count
from labelkit.diagnostics.checks import Checks
from labelkit.report.findings.common import (
    Finding,
    format_names,
    generate_check_findings,
    sort_findings,
)
from labelkit.report.findings.project import (
    generate_speed_findings,
    generate_trend_findings,
    select_changed_annotators,
)

SHARED_ERRORS_MESSAGE = "Votes cannot reveal errors common to all annotators; a spot check can."


def build_audit_findings(
    kind_findings: Iterator[Finding], annotators: pd.DataFrame, checks: Checks | None
) -> list[Finding]:
    """Merge an audit's findings into one sorted list.

    Args:
        kind_findings: At least one finding of the kind. The first leads the list.
        annotators: The annotator table, for findings on trends, verdicts and speed.
        checks: The results of the data checks, or None.
    """
    slice_headline = (
        "Annotator disagreement is higher in the slice {slice}: {error:.0%} of the votes on {items}, against "
        "{elsewhere:.0%} elsewhere."
    )
    return sort_findings(
        next(kind_findings),
        *generate_trend_findings(annotators),
        *_generate_annotator_findings(annotators),
        *generate_speed_findings(annotators),
        *kind_findings,
        *generate_check_findings(checks, slice_headline),
    )


def _generate_annotator_findings(table: pd.DataFrame) -> Iterator[Finding]:
    table = sort_worst_first(table)
    texts_by_verdict = {
        "adversarial": ("below-chance quality (adversarial)", "Check whether they reversed the labels."),
        "spammer": (
            "near-chance quality (spammer)",
            "Stop assigning items to them. To recompute the labels without their votes, use --exclude.",
        ),
        "weak": (
            "low quality (weak)",
            f"Retrain them{', starting with their worst class' * ('worst_class' in table)}.",
        ),
    }
    # A verdict includes previous batches, so its advice may not apply to an annotator whose accuracy changed.
    trends = select_changed_annotators(table)
    improved = trends.index[trends["trend"] == "better"] if len(trends) else trends.index
    for verdict in POOR_VERDICTS:
        poor, (description, step) = table[table["verdict"] == verdict], texts_by_verdict[verdict]
        if len(poor):
            vote_proportion, verb = (
                poor["votes"].sum() / table["votes"].sum(),
                "has" if len(poor) == 1 else "have",
            )
            better = poor.index[poor.index.isin(improved)]
            votes = f"{vote_proportion:.0%}" if vote_proportion >= 0.01 else "under 1%"
            advice = [
                f"They gave {votes} of the votes, with a mean quality of {poor['quality'].mean():z.0%}.",
                *[step] * (len(better) < len(poor)),
            ]
            if len(better):
                advice.append(
                    f"This verdict includes earlier batches, and {format_names(better)} improved in this one, "
                    "so check accuracy_now in annotators.csv first."
                )
            yield Finding(
                f"{format_count(len(poor), 'annotator')} {verb} {description}: {format_names(poor.index)}.",
                " ".join(advice),
                "annotators",
                verification_status="estimated",
                verdict=verdict,
            )
    good_count = int((table["verdict"] == "good").sum())
    if good_count and not table["verdict"].isin(POOR_VERDICTS).any():
        if len(trends) > len(improved):
            step = "These verdicts include earlier batches, so they can hide a recent decrease in accuracy."
        elif good_count == len(table):
            step = "No annotator needs retraining."
        else:
            step = "The others have too few votes for a verdict."
        yield Finding(
            f"No annotator has significantly low quality, and {good_count:,} of {len(table):,} are good.",
            step,
            "annotators",
            False,
        )
