"""Agreement on regions: the F1 between two annotators of an item, pooled over all such pairs."""

from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from labelkit.consensus.agreement.calculator import AgreementCalculator
from labelkit.consensus.agreement.ratio import Coefficient, estimate_coefficient
from labelkit.consensus.agreement.tables import MAX_ANNOTATOR_COUNT
from labelkit.core.arrays import FloatArray, IntArray
from labelkit.core.errors import InputError
from labelkit.regions.array import Regions, expand_ranges
from labelkit.regions.cells import decode_cells
from labelkit.regions.geometry import Geometry
from labelkit.regions.matching import is_at_least, match_regions

MAX_PEERS = 20  # in an item with more votes, each is compared with this many others
MAX_PARTITION_PAIRS = 4_000_000
COEFFICIENT_NAMES = ("f1_exact", "f1_overlap")
NO_REGIONS_COEFFICIENT = Coefficient(np.nan, np.nan, np.nan, "Undefined: no compared vote marks anything.")


class _PairCounts(NamedTuple):
    """Counts have three rows: the mean region count of two votes, and the matches for each of `COEFFICIENT_NAMES`.

    Attributes:
        first: The first vote of each pair.
        second: The other vote, whose annotator has a higher code.
    """

    first: IntArray
    second: IntArray
    by_pair: FloatArray
    by_class: FloatArray


class RegionAgreement(AgreementCalculator):
    """Regions match one to one, within a class. A subclass sets `geometry`."""

    geometry: Geometry
    min_overlap_iou: float
    exact_description: str
    overlap_description: str

    class_formats: ClassVar = {"regions": "{:,}", "f1_overlap": "{:.2f}", "f1_exact": "{:.2f}"}
    pair_formats: ClassVar = {"f1_overlap": "{:.2f}", "f1_exact": "{:.2f}"}

    @cached_property
    def class_indicators(self) -> tuple[pd.Index, sparse.csr_array]:
        raise InputError(
            f"Judges cannot be tested on kind={self.geometry.kind!r}, so leave out --humans (humans= in Python). "
            "The audit's table agreement_by_pair has the F1 between each judge and each human."
        )

    def compute_alpha(self) -> Coefficient:
        raise InputError(
            f"Krippendorff's alpha is not defined for kind={self.geometry.kind!r}. `agreement` gives pairwise F1."
        )

    def compute_coefficients(self) -> dict[str, Coefficient]:
        counts, items = self._counts, self.annotations.votes.item
        codes = pd.factorize(items[counts.first])[0]
        sizes, *matches = (np.bincount(codes, row).astype(np.float64) for row in counts.by_pair)
        if len(sizes) and not sizes.any():
            return dict.fromkeys(COEFFICIENT_NAMES, NO_REGIONS_COEFFICIENT)
        return {
            name: estimate_coefficient(sizes - each, sizes, max_distance=sizes.sum() / max(len(sizes), 1))
            for name, each in zip(COEFFICIENT_NAMES, matches, strict=True)
        }

    def compute_prevalence(self) -> pd.Series:
        return (self._class_counts / max(self._class_counts.sum(), 1)).rename("prevalence")

    def build_class_table(self) -> pd.DataFrame:
        return pd.DataFrame({"regions": self._class_counts, **_compute_f1(self._counts.by_class)})

    def build_pair_table(self) -> pd.DataFrame:
        votes, counts, names = self.annotations.votes, self._counts, self.annotations.annotators
        first, second = votes.annotator[counts.first], votes.annotator[counts.second]
        top_annotators = np.argsort(-votes.annotator_weights, kind="stable")[:MAX_ANNOTATOR_COUNT]
        is_kept = np.isin(first, top_annotators) & np.isin(second, top_annotators)
        codes, keys = pd.factorize((first * len(names) + second)[is_kept], sort=True)
        weights = (votes.weight[counts.first] * votes.weight[counts.second])[is_kept]
        columns = {
            "first": names.take(keys // len(names)),
            "second": names.take(keys % len(names)),
            "shared_items": np.bincount(codes, weights).round().astype(np.int64),
        }
        return pd.DataFrame(
            columns | _compute_f1(np.array([np.bincount(codes, row[is_kept]) for row in counts.by_pair]))
        )

    def format_explanation(self, coefficients: dict[str, Coefficient], prevalence: pd.Series) -> str:
        exact, overlap = (coefficients[name] for name in COEFFICIENT_NAMES)
        if np.isnan(exact.value):
            return f"Agreement: {exact.reason}"
        return (
            f"The F1 between two annotators is {exact.value:.2f} {self.exact_description}, and {overlap.value:.2f} "
            f"{self.overlap_description}. A match needs the same class."
        )

    @cached_property
    def _answers(self) -> Regions:
        return decode_cells(self.annotations.classes, self.geometry)

    @cached_property
    def _class_counts(self) -> pd.Series:
        answers, votes = self._answers, self.annotations.votes
        weights = np.bincount(votes.label, votes.weight, len(answers))[answers.rows]
        counts = np.bincount(answers.labels, weights, len(answers.classes))
        return pd.Series(counts.round().astype(np.int64), answers.classes.rename("label"))

    @cached_property
    def _counts(self) -> _PairCounts:
        votes, answers = self.annotations.votes, self._answers
        first, second = self._list_vote_pairs()
        weights, sizes = votes.weight[first] * votes.weight[second], answers.counts[votes.label]
        by_pair, by_class = np.zeros((3, len(first))), np.zeros((3, len(answers.classes)))
        by_pair[0] = weights * (sizes[first] + sizes[second]) / 2
        answer_weights = np.bincount(votes.label[np.append(first, second)], np.tile(weights, 2), len(answers))
        by_class[0] = np.bincount(answers.labels, answer_weights[answers.rows] / 2, len(answers.classes))
        cuts = np.flatnonzero(np.diff((sizes[first] * sizes[second]).cumsum() // MAX_PARTITION_PAIRS))
        for pairs in np.split(np.arange(len(first)), cuts):
            left, right = (answers.take_rows(votes.label[side[pairs]]) for side in (first, second))
            matches = match_regions(left, right, self.min_overlap_iou, requires_same_class=True)
            for row, matched in [
                (1, matches.first[is_at_least(matches.iou, self.geometry.min_exact_iou)]),
                (2, matches.first),
            ]:
                match_weights = weights[pairs][left.rows[matched]]
                by_pair[row, pairs] = np.bincount(left.rows[matched], match_weights, len(pairs))
                by_class[row] += np.bincount(left.labels[matched], match_weights, len(answers.classes))
        return _PairCounts(first, second, by_pair, by_class)

    def _list_vote_pairs(self) -> tuple[IntArray, IntArray]:
        """Pair the votes of each item, each with the next `MAX_PEERS` / 2 in cyclic order if there are more."""
        votes = self.annotations.votes
        starts, sizes = votes.starts[votes.item], np.diff(votes.starts)[votes.item]
        positions = np.arange(len(votes)) - starts
        counts = np.where(sizes > MAX_PEERS, MAX_PEERS // 2, sizes - 1 - positions)
        first = np.arange(len(votes)).repeat(counts)
        second = starts[first] + expand_ranges(positions + 1, counts) % sizes[first]
        is_other = votes.annotator[first] != votes.annotator[second]
        return np.minimum(first, second)[is_other], np.maximum(first, second)[is_other]


def _compute_f1(counts: FloatArray) -> dict[str, FloatArray]:
    return dict(zip(COEFFICIENT_NAMES, counts[1:] / np.where(counts[0] > 0, counts[0], np.nan), strict=True))
