"""`ScoredVotes`: votes and gold labels as numbers, in which form every kind hands them to a comparison of systems."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from labelkit.consensus.answers import GoldAnswers
from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.core.errors import InputError, format_count, format_values
from labelkit.data.alignment import align_values, to_label_series
from labelkit.data.annotations import Annotations
from labelkit.data.codes import CodedColumn, encode_values, find_indices, fold_text, to_index
from labelkit.data.gold import GoldLabels
from labelkit.data.tables import to_pandas


class MissingPositiveError(InputError):
    """The classes do not show which of them pass, and `positive` is None."""

    @classmethod
    def from_classes(cls, classes: pd.Index) -> MissingPositiveError:
        return cls(
            f"Which of the classes {format_values(classes, 10)} count as a pass? "
            "Name them with --positive (positive= in Python)."
        )


class SystemInputs(NamedTuple):
    """The arguments of `compare_systems`, with all files read."""

    annotations: Annotations
    gold: GoldLabels
    systems: Any = None
    groups: Any = None
    positive: Any = None
    lengths: Any = None


class Metric(NamedTuple):
    """What a system's score is.

    Attributes:
        name: Such as "pass rate".
        bounds: The lowest and highest score.
        error_size: The size of a typical error of a vote.
        is_proportion: Whether scores are shown as percentages.
    """

    name: str
    bounds: tuple[float, float] = (0.0, 1.0)
    error_size: float = 1.0
    is_proportion: bool = True


class ScoredGold(NamedTuple):
    """By item: the gold score or NaN, and whether it is in the random sample."""

    scores: FloatArray
    is_sampled: BoolArray

    @classmethod
    def from_answers(cls, gold: GoldAnswers, items: pd.Index) -> ScoredGold:
        """Align `gold`, whose values are scores, to `items`."""
        scores, is_sampled = np.full(len(items), np.nan), items.isin(gold.skipped)
        rows = find_indices(items, gold.items)
        scores[rows], is_sampled[rows] = gold.values, gold.is_sampled
        return cls(scores, is_sampled)


@dataclass(frozen=True, eq=False, kw_only=True)
class ScoredVotes:
    """Scores of each item's first system. A second system, its opponent, gets 1 minus that score.

    Attributes:
        label_scores: The score of each of `annotations.classes`.
        systems: Codes of shape (item_count, 1), or (item_count, 2) with opponents; and the names.
        clusters: By item, the code of its prompt.
        log_lengths: By item, log2 of the output's length, less that of the opponent's; NaN if it is unknown.
        side_balance: With opponents, by item: the proportion of votes that saw the first system on the left, minus
            the proportion that saw it on the right.
        predict_scores: Returns each item's score by the kind's consensus, fitted without gold.
        estimate_position_bias: Returns `effect`, `low` and `high` by annotator, where votes have sides.
        unvoted_counts: By system, the number of its listed outputs that have no vote.
    """

    annotations: Annotations
    metric: Metric
    label_scores: FloatArray
    gold: ScoredGold
    systems: CodedColumn
    clusters: IntArray
    log_lengths: FloatArray | None
    predict_scores: Callable[[], FloatArray]
    side_balance: FloatArray | None = None
    estimate_position_bias: Callable[[], pd.DataFrame] | None = None
    unvoted_counts: FloatArray | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def from_inputs(cls, inputs: SystemInputs, **scores: Any) -> ScoredVotes:
        """Align `inputs` where each item is the output of one system. `scores` are the other attributes."""
        annotations = inputs.annotations
        if inputs.systems is None:
            raise InputError(
                "systems is required: a Series that names each item's system, indexed by item id."
            )
        codes, names = encode_item_values(inputs.systems, annotations, "systems")
        keys = pd.Index([fold_text(str(name)) for name in names])
        if not keys.is_unique:
            raise InputError(
                f"The systems {format_values(names[keys.duplicated(keep=False)])} differ only in case or whitespace. "
                "Use one spelling for each system."
            )
        clusters: IntArray = np.arange(len(codes))
        if inputs.groups is not None:
            clusters = encode_item_values(inputs.groups, annotations, "groups")[0]
            if clusters.any() and len(np.unique(clusters * len(names) + codes)) == len(names) < len(codes):
                raise InputError(
                    "groups must name each item's prompt, but it is constant within every system."
                )
        return cls(
            annotations=annotations,
            systems=(codes[:, None], names),
            clusters=clusters,
            unvoted_counts=_count_unvoted_outputs(inputs, (codes, names)),
            log_lengths=None if inputs.lengths is None else compute_log_lengths(inputs.lengths, annotations),
            **scores,
        )

    @property
    def has_opponents(self) -> bool:
        return bool(self.systems[0].shape[1] == 2)

    @property
    def sample_size(self) -> int:
        """The number of items in the random sample that have a gold score."""
        return int((self.gold.is_sampled & ~np.isnan(self.gold.scores)).sum())

    @cached_property
    def mean_scores(self) -> FloatArray:
        """By item, the mean score of its votes."""
        votes = self.annotations.votes
        return np.asarray(votes.item_entry_matrix @ self.label_scores[votes.label] / votes.item_weights)


def _count_unvoted_outputs(inputs: SystemInputs, systems: CodedColumn) -> FloatArray:
    """Count, by system, the outputs in `inputs.systems` or among the unvoted items that have no vote."""
    (codes, names), annotations = systems, inputs.annotations
    listed = to_label_series(to_pandas(inputs.systems), "systems").value_counts()
    voted_counts = np.bincount(codes)
    counts = np.append(listed.to_numpy(np.float64), 0)[find_indices(to_index(listed.index), names)]
    counts = np.maximum(counts, voted_counts)
    # A file's rows with an empty label lose their system. Systems usually share their prompts, so these outputs are
    # attributed first to the systems with the fewest.
    unattributed_count = max(len(annotations.all_items) - counts.sum(), 0)
    deficits = counts.max() - counts
    added = deficits * min(unattributed_count / max(deficits.sum(), 1), 1)
    return np.asarray(
        counts + added + max(unattributed_count - deficits.sum(), 0) / len(names) - voted_counts
    )


def encode_item_values(values: Any, annotations: Annotations, input_name: str) -> CodedColumn:
    """Encode `values`, which the error messages call `input_name`. Every item of `annotations` must have one."""
    series = align_values(values, annotations.items, annotations.all_items, input_name)
    codes, names = encode_values(series, input_name.removesuffix("s"))
    is_blank = np.append(names.astype(str).str.strip() == "", True)[codes]
    if is_blank.any():
        raise InputError(
            f"The {input_name} have no value for {format_count(int(is_blank.sum()), 'item')}: "
            f"{format_values(annotations.items[is_blank])}. Fill them in, or remove those items' votes."
        )
    return codes, names


def compute_log_lengths(lengths: Any, annotations: Annotations) -> FloatArray:
    """Return log2 of each item's length. `lengths` are numbers, or texts whose characters are counted."""
    series = align_values(lengths, annotations.items, annotations.all_items, "lengths")
    values = pd.to_numeric(series, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    if series.dtype.kind not in "iuf":
        character_counts = series.astype("string").str.strip().str.len().to_numpy(np.float64, na_value=0)
        if np.isnan(values[character_counts > 0]).any():
            values = np.where(character_counts > 0, character_counts, np.nan)
    if (is_invalid := (values < 0) | np.isinf(values)).any():
        raise InputError(
            f"lengths must be texts, or finite and >= 0; got {format_values(values[is_invalid])}."
        )
    return np.asarray(np.log2(np.maximum(values, 1)))


def has_class(annotations: Annotations, name: Any) -> bool:
    """Return whether `name` is an answer of `annotations`, or a member of one that is a label set."""
    classes = (
        each for answer in annotations.classes for each in (answer if isinstance(answer, tuple) else [answer])
    )
    return normalize_class(name) in map(normalize_class, classes)


def normalize_class(name: Any) -> str:
    """Fold `name` so that 1, 1.0, True and their texts match."""
    text = fold_text(str(name)).removesuffix(".0")
    return {"true": "1", "false": "0"}.get(text, text)
