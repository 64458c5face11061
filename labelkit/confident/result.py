"""`LabelIssues`: what confident learning found, under the user's own ids and class names."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from labelkit.charts.specs import Chart, Heatmap
from labelkit.confident.evidence import LabelEvidence
from labelkit.confident.flags import ErrorEstimate, FlaggedPartition
from labelkit.confident.issues import BaseIssues
from labelkit.confident.partitions import LabelPartition
from labelkit.core.arrays import BoolArray, FloatArray
from labelkit.core.errors import InputError, format_count
from labelkit.core.partitions import InMemoryPartitions
from labelkit.correction.queue import build_gain_rows

if TYPE_CHECKING:  # these load numba and scikit-learn, which an audit of votes alone does not need
    from labelkit.confident.config import ConfidentConfig
    from labelkit.confident.joint import JointEstimate
    from labelkit.models.out_of_sample import ValidationSample

MIN_FLAG_PROBABILITY = 0.3
MIN_MERGE_CONFUSION_RATE = 0.25  # two classes confused at this rate in both directions may be one


@dataclass(frozen=True, eq=False)
class ScoredPartition:
    """A partition with a method's estimate for its items."""

    partition: LabelPartition
    estimate: ErrorEstimate


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LabelIssues(BaseIssues):
    """The result of `find_label_issues`: each item's flag in `table`, and the noise between the classes.

    Matrices have a row per given label and a column per true class.

    Attributes:
        method: The method that made the flags.
        estimated_errors: An estimate of how many labels are wrong, flagged or not. Unless `verified`, it
            omits the errors that the model has learned. NaN if the probabilities allow no estimate.
        error_range: Bounds on the proportion of wrong labels. If `verified`, a 95% interval. Otherwise the
            low end is an estimated lower bound, and the high end is 1.
        n_fixed: How many of those wrong labels have a gold label.
        n_checked: The size of the random sample of gold labels.
        not_assessed: Classes that have too few rows, or that the model cannot predict. Their items are
            never flagged.
        notes: How the inputs were interpreted, and any warnings.

    Examples:
        >>> import labelkit as lk
        >>> labels = ["cat"] * 30 + ["dog"] * 30
        >>> pred_probs = [[0.9, 0.1]] * 29 + [[0.1, 0.9]] * 31
        >>> issues = lk.find_label_issues(labels, pred_probs)
        >>> issues.ranked["suggested"].to_dict()
        {29: 'dog'}
    """

    not_assessed: pd.Index
    _joint: JointEstimate
    _config: ConfidentConfig
    _is_noisy_class: BoolArray  # by given label
    _validation_sample: ValidationSample | None = None
    _evidence: LabelEvidence | None = None
    _without_gold: LabelIssues | None = None

    @cached_property
    def probabilities(self) -> pd.DataFrame:
        """Items × classes: the probability of each true class. It is missing for an item without a label."""
        evidence = self._get_evidence()
        given = evidence.given
        table = np.full((len(given.all_items), len(self.classes)), np.nan)
        table[given.has_label] = np.concatenate(self._map_posteriors(lambda _, posterior: posterior))
        return pd.DataFrame(table, given.all_items, self.classes, copy=False)

    def _build_gain_rows(self) -> pd.DataFrame:
        self._get_evidence()  # refuses a result on Dask before its partitions are gathered
        partition = self._partition
        items, has_gold, labels = partition.given.items, partition.gold >= 0, partition.corrected_labels
        gains = self._map_posteriors(
            lambda rows, posterior: build_gain_rows(items[rows], posterior, labels[rows], has_gold[rows])
        )
        return pd.concat(gains)

    def _get_evidence(self) -> LabelEvidence:
        if self._evidence is None:
            raise InputError(
                "This needs the model's probabilities in memory, which a result on Dask or of CleanClassifier lacks."
            )
        return self._evidence

    def _map_posteriors[Result](self, step: Callable[[slice, FloatArray], Result]) -> list[Result]:
        """Call `step` with each range of labeled items and its posterior, so that no full matrix is built."""
        evidence = self._get_evidence()
        (estimate,) = self._partitions.gather(lambda partition: partition.estimate)
        ranges = evidence.probabilities.split_rows(len(evidence.given.codes))
        return InMemoryPartitions(ranges).gather(
            lambda rows: step(rows, evidence.compute_posterior(rows, estimate))
        )

    @property
    def _labeled_count(self) -> int:
        return self._joint.item_count

    @property
    def thresholds(self) -> pd.Series:
        """Each class's mean probability on the items that were given it."""
        return pd.Series(self._joint.thresholds, self.classes, name="threshold")

    @property
    def confident_joint(self) -> pd.DataFrame:
        """C: the items that confidently belong to each true class."""
        return self._build_class_matrix(self._joint.confident_joint).astype(np.int64)

    @property
    def joint(self) -> pd.DataFrame:
        """Q: C, scaled to the class sizes and to a sum of 1."""
        return self._build_class_matrix(self._joint.expected_counts / self._joint.item_count)

    @property
    def noise_matrix(self) -> pd.DataFrame:
        """P(given | true), from Q. Each column sums to 1."""
        return self._build_class_matrix(self._joint.noise_matrix)

    @property
    def prior(self) -> pd.Series:
        """The proportion of each true class, from Q."""
        return pd.Series(self.joint.to_numpy().sum(axis=0), self.classes, name="prior")

    @cached_property
    def confused_pairs(self) -> pd.DataFrame:
        """Pairs of classes by how often they are confused. `may_be_one` marks those confused in both directions."""
        counts, sizes = self._joint.expected_counts.T, self._joint.class_sizes
        first, second = np.nonzero(np.triu(counts + counts.T, 1))
        forward = counts[first, second] / np.maximum(sizes[first], 1)
        backward = counts[second, first] / np.maximum(sizes[second], 1)
        table = pd.DataFrame(
            {
                "first": self.classes.take(first),
                "second": self.classes.take(second),
                "items": (counts[first, second] + counts[second, first]).round().astype(np.int64),
                "rate": (forward + backward) / 2,
                "may_be_one": np.minimum(forward, backward) >= MIN_MERGE_CONFUSION_RATE,
            }
        )
        return table.sort_values("rate", ascending=False, kind="stable", ignore_index=True)

    @cached_property
    def by_class(self) -> pd.DataFrame:
        """Per given label, noisiest first: items, flagged, estimated error_rate, and the most frequent suggestion."""
        errors, suggestions = self._partitions.sum(_ClassTotals.from_partition)
        sizes, flagged_counts = self._joint.class_sizes, suggestions.sum(axis=1)
        top_suggestion = pd.Series(self.classes.take(np.ravel(suggestions.argmax(axis=1))), dtype=object)
        columns = {
            "items": sizes,
            "flagged": flagged_counts,
            "error_rate": np.nan if np.isnan(self.estimated_errors) else errors / np.maximum(sizes, 1),
            "often_is": top_suggestion.where(flagged_counts > 0),
            "assessed": ~self.classes.isin(self.not_assessed),
        }
        table = pd.DataFrame(columns).set_axis(self.classes)[sizes > 0]
        return table.sort_values("error_rate", ascending=False, kind="stable")

    @property
    def charts(self) -> dict[str, Chart]:
        """What `plot` can draw: "joint" and "error_probability". A model at chance has neither."""
        if not (charts := super().charts):
            return {}
        return {
            "joint": Heatmap.from_matrix(self.joint, "Given label", "True class", is_proportion=True)
        } | charts

    def _build_class_matrix(self, values: FloatArray) -> pd.DataFrame:
        return pd.DataFrame(values.T, self.classes.rename("given"), self.classes.rename("true"))

    def _get_notebook_tables(self) -> dict[str, pd.DataFrame]:
        return {"Top label issues": self.ranked, "Noisiest classes": self.by_class}

    def __repr__(self) -> str:
        estimate = (
            "" if np.isnan(self.estimated_errors) else f"an estimated {self.estimated_errors:,.0f} wrong, "
        )
        return (
            f"{type(self).__name__}({self.method}: {format_count(self._joint.item_count, 'item')}, "
            f"{estimate}{self.n_flagged:,} flagged)"
        )


class _ClassTotals(NamedTuple):
    """By given label: the expected errors, and the flagged items by their suggestion."""

    errors: FloatArray
    suggestions: sparse.csr_array

    @classmethod
    def from_partition(cls, partition: FlaggedPartition) -> _ClassTotals:
        codes, estimate, class_count = partition.given.codes, partition.estimate, len(partition.given.classes)
        cells = codes[estimate.flagged], estimate.alternative_label[estimate.flagged]
        suggestions = sparse.csr_array((np.ones(len(cells[0]), np.int64), cells), (class_count, class_count))
        return cls(
            np.bincount(codes, estimate.error_probability, class_count).astype(np.float64), suggestions
        )
