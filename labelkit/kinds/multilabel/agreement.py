"""Krippendorff's alpha on label sets, with the MASI distance (Passonneau 2006)."""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from labelkit.consensus.agreement.calculator import AgreementCalculator
from labelkit.consensus.agreement.nominal import NominalAgreement
from labelkit.consensus.agreement.ratio import NO_OVERLAP_COEFFICIENT, Coefficient
from labelkit.core.arrays import FloatArray
from labelkit.core.partitions import map_row_partitions
from labelkit.kinds.multilabel.label_sets import build_indicator_matrix, collect_positive_classes

# With more distinct sets, expected disagreement is estimated from a systematic sample of this many votes.
MAX_EXACT_SET_COUNT = 2_000


class MultilabelAgreement(AgreementCalculator):
    @cached_property
    def class_indicators(self) -> tuple[pd.Index, sparse.csr_array]:
        classes = collect_positive_classes(self.annotations.classes)
        return classes, build_indicator_matrix(classes, self.annotations.classes)

    @property
    def distance_description(self) -> str:
        return "on sets"

    def compute_alpha(self) -> Coefficient:
        return _compute_masi_alpha(self.nominal, self.class_indicators[1])

    def compute_coefficients(self) -> dict[str, Coefficient]:
        raw_agreement = self.nominal.compute_raw_agreement()
        return {"raw_agreement": raw_agreement, "krippendorff_alpha": self.compute_alpha()}


def _compute_masi_alpha(nominal: NominalAgreement, indicators: sparse.csr_array) -> Coefficient:
    """Compute alpha from `indicators` of shape (set_count, class_count)."""
    votes, sizes, totals = nominal.votes, np.diff(indicators.indptr), nominal.class_totals
    if not totals.any():
        return NO_OVERLAP_COEFFICIENT
    references, reference_weights = np.arange(len(totals)), totals
    if len(totals) > MAX_EXACT_SET_COUNT:
        quantiles = (np.arange(MAX_EXACT_SET_COUNT) + 0.5) / MAX_EXACT_SET_COUNT
        references = np.searchsorted(np.cumsum(totals), quantiles * totals.sum())
        reference_weights = np.full(MAX_EXACT_SET_COUNT, totals.sum() / MAX_EXACT_SET_COUNT)

    def compute_distances(rows: slice) -> FloatArray:
        intersections = (indicators[rows] @ indicators[references].T).toarray()
        return _compute_masi_distance(intersections, sizes[rows, None], sizes[references])

    distance_totals = map_row_partitions(
        lambda rows: compute_distances(rows) @ reference_weights, len(totals), len(references)
    )
    distance_matrix = compute_distances(slice(None)) if len(totals) <= MAX_EXACT_SET_COUNT else None
    observed, first, ends = np.zeros(votes.item_count), np.arange(len(votes)), votes.starts[1:][votes.item]
    for offset in range(1, np.diff(votes.starts).max()):
        first = first[first + offset < ends[first]]
        second = first + offset
        a, b = votes.label[first], votes.label[second]
        if distance_matrix is None:
            distances = _compute_masi_distance(
                (indicators[a] * indicators[b]).sum(axis=1), sizes[a], sizes[b]
            )
        else:
            distances = distance_matrix[a, b]
        weights = (
            votes.weight[first] * votes.weight[second] * (votes.annotator[first] != votes.annotator[second])
        )
        observed += np.bincount(votes.item[first], 2 * weights * distances, votes.item_count)
    return nominal.compute_alpha(nominal.average_over_pairs(observed), distance_totals)


def _compute_masi_distance(intersection: FloatArray, first: np.ndarray, second: np.ndarray) -> FloatArray:
    """Compute 1 − Jaccard × monotonicity from the sizes of two sets and of their intersection."""
    union = first + second - intersection
    monotonicity = (1.0 + (intersection == first) + (intersection == second)) / 3
    return np.where(union > 0, 1 - monotonicity * intersection / np.maximum(union, 1), 0)
