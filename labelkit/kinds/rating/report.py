"""The summary, findings and review entries of an audit of ratings."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from labelkit.core.errors import format_count
from labelkit.data.protocols.auditor import TerminalText
from labelkit.kinds.rating.consensus import Ratings, ScorePosterior
from labelkit.kinds.rating.scale import RatingScale
from labelkit.report import review
from labelkit.report.answer_report import NO_OVERLAP_ADVICE, AnswerReport, ReviewOptions
from labelkit.report.findings.common import Finding, format_remaining_count, quote_name
from labelkit.report.kind_sections import AnnotatorColumns
from labelkit.stats.calibration import Z_SCORE_95

MIN_REPORTED_OFFSET = 0.5  # in standard deviations of the annotator's noise


class RatingReport(AnswerReport):
    consensus: Ratings

    method = "student-t"
    curated_columns = ("label", "certainty", "score", "low", "high")
    annotator_columns = AnnotatorColumns(
        "Quality is the correlation with the true score.",
        "A positive offset means higher ratings than a typical annotator's, and a scale above 1 a wider "
        "spread. Noise is in rating units.",
        {"offset": "{:+z.2f}", "scale": "{:.2f}", "noise": "{:.2f}"},
    )

    @property
    def summary(self) -> dict[str, Any]:
        ratings = self.consensus
        return super().summary | {
            "mean_error": ratings.mean_error,
            "mean_error_range": list(ratings.error_range),
            "gold_shift": ratings.gold_shift,
            "levels": None if ratings.levels is None else list(ratings.levels),
        }

    @property
    def terminal_text(self) -> TerminalText:
        levels = self.consensus.levels
        answer_count = "continuous ratings" if levels is None else format_count(len(levels), "level")
        return TerminalText(answer_count, self.annotator_columns.quality_description)

    @property
    def review_options(self) -> ReviewOptions:
        if (levels := self.consensus.levels) is None:
            scale = RatingScale.from_annotations(self.annotations)
            options = {"range": [scale.min_value, scale.max_value], "margin": scale.gold_margin}
            return ReviewOptions("number", pd.Index([]), _build_evidence, options)
        return ReviewOptions("one", levels, _build_evidence)

    @property
    def gold_validator(self) -> Callable[[pd.Series], object]:
        return RatingScale.from_annotations(self.annotations).parse_ratings

    def generate_findings(self) -> Iterator[Finding]:
        ratings = self.consensus
        error, (low, high) = ratings.mean_error, ratings.error_range
        if math.isnan(error):
            yield Finding(
                "The error of the consensus scores cannot be estimated.", NO_OVERLAP_ADVICE, "input"
            )
            return
        interval = f" ({low:.2g} to {high:.2g})" if ratings.verified else ", from annotator noise only"
        qualifier = "a" if ratings.verified else "an estimated"
        yield self._build_review_finding(
            f"The {ratings.n_items:,} consensus scores have {qualifier} mean absolute error of "
            f"{error:.2g}{interval}."
        )
        good = ratings.annotators.query("verdict == 'good'")
        min_offset = good["noise"] * (MIN_REPORTED_OFFSET + Z_SCORE_95 / np.sqrt(good["votes"]))
        offsets = good["offset"][good["offset"].abs() > min_offset].sort_values(key=abs, ascending=False)
        if len(offsets):
            direction = "higher" if offsets.iloc[0] > 0 else "lower"
            yield Finding(
                f"{quote_name(offsets.index[0])} rates {abs(offsets.iloc[0]):.2g} {direction} than a typical "
                f"annotator{format_remaining_count(offsets, 'annotator', 'an offset')}.",
                "No action is needed: the consensus scores correct for each annotator's offset.",
                "habits",
                needs_action=False,
            )


def _build_evidence(posterior: ScorePosterior, row: int, item: Any) -> review.Entry:
    if posterior.scale.levels is None:
        return {"label": float(f"{item.score:.4g}")}
    probabilities = posterior.compute_level_probabilities(row).round(3).tolist()
    level = int(posterior.scale.find_nearest_levels(item.score))
    return {"label": level, "probabilities": dict(enumerate(probabilities))}
