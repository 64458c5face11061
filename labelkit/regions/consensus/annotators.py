"""The annotator table: each annotator's expected errors under the fitted model, and a verdict."""

import numpy as np
import pandas as pd

from labelkit.consensus.annotators.verdicts import assign_verdicts
from labelkit.core.arrays import FloatArray
from labelkit.regions.consensus.marks import Marks
from labelkit.regions.consensus.model import RegionFit
from labelkit.regions.geometry import compute_iou
from labelkit.stats.calibration import compute_wilson_interval
from labelkit.stats.sampling import Interval


def build_annotator_table(fit: RegionFit, marks: Marks) -> pd.DataFrame:
    """Build a row per annotator of `marks`, whose weights are as given. Rates cover the comparable items."""
    clusters = fit.clusters
    weights = marks.vote_weights * marks.is_comparable[marks.vote_items]

    def sum_votes(values: FloatArray) -> FloatArray:
        return marks.sum_by_annotator(marks.vote_annotators, weights * values)[:-1]

    def sum_marks(values: FloatArray) -> FloatArray:
        return sum_votes(np.bincount(marks.regions.rows, values, len(weights)).astype(np.float64))

    true_counts = np.bincount(clusters.items, fit.posterior, marks.item_count)[marks.vote_items]
    mark_counts = marks.regions.counts.astype(np.float64)
    is_true = fit.posterior[clusters.codes]
    has_true_class = is_true * fit.mark_class_probability
    true, given, found, classified = (
        sum_votes(true_counts),
        sum_votes(mark_counts),
        sum_marks(is_true),
        sum_marks(has_true_class),
    )
    correct = sum_marks(has_true_class * fit.boundaries.mark_probability)
    # A mark that is alone in its cluster would only be compared with itself.
    compared = is_true * (clusters.comparison_weights > 0)
    iou = compute_iou(marks.regions.edges, fit.boundaries.edges[clusters.codes])
    # The errors within one vote are correlated, so the number of regions is divided by the design effect.
    vote_sizes = _divide(sum_votes((true_counts + mark_counts) ** 2), true + given) / 2
    design_effects = 1 + clusters.config.within_vote_correlation * np.maximum(vote_sizes - 1, 0)
    sample_sizes = (true + given) / 2 / design_effects

    def estimate_f1(matches: FloatArray) -> Interval:
        f1 = np.minimum(_divide(2 * matches, true + given), 1)
        return Interval(*compute_wilson_interval(f1 * sample_sizes, sample_sizes))

    quality = estimate_f1(correct)
    # Half credit for inexact boundaries keeps a careless annotator apart from one who guesses.
    verdicts = assign_verdicts(
        estimate_f1((correct + classified) / 2),
        quality.value,
        sample_sizes,
        "Estimated F1 is {quality:.0%}",
    )
    vote_counts = marks.sum_by_annotator(marks.vote_annotators, marks.vote_weights)[:-1]
    columns = {
        "quality": quality.value,
        "quality_low": quality.low,
        "quality_high": quality.high,
        "votes": vote_counts.round().astype(np.int64),
        "missed": np.maximum(1 - _divide(found, true), 0),
        "spurious": 1 - _divide(found, given),
        "wrong_class": 1 - _divide(classified, found),
        "boundary_precision": _divide(sum_marks(compared * iou), sum_marks(compared)),
    }
    return pd.DataFrame(columns | verdicts)


def _divide(numerators: FloatArray, denominators: FloatArray) -> FloatArray:
    """Divide counts of regions. The result is NaN where the denominator rounds to no region."""
    return numerators / np.where(denominators >= 0.5, denominators, np.nan)
