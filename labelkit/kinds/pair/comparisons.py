"""Each comparison as an item with three classes, with both orders of its candidates merged."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from labelkit.core.arrays import BoolArray, IntArray
from labelkit.core.errors import InputError, format_values
from labelkit.data.alignment import to_label_series
from labelkit.data.annotations import Annotations
from labelkit.data.codes import find_indices, to_index
from labelkit.kinds.pair.outcomes import (
    MIRRORED_OUTCOMES,
    OUTCOMES,
    TIE,
    extract_prompt_ids,
    find_mirror_indices,
    parse_outcome,
)


def has_candidate_names(votes: Annotations) -> bool:
    """Return whether `votes` name both candidates. A tool may record only the side that won."""
    return votes.compared is not None and bool(votes.compared.notna().all(axis=None))


@dataclass(frozen=True, eq=False)
class MergedComparisons:
    """The comparisons "a vs b" and "b vs a", merged under the id that sorts first.

    Attributes:
        original: The votes as they were given.
        canonical_indices: For each of their items, the index of the item that represents both orders.
    """

    original: Annotations
    canonical_indices: IntArray

    @classmethod
    def from_annotations(cls, original: Annotations) -> MergedComparisons:
        """Find the mirror of each comparison in `original`, which must name its candidates."""
        assert original.compared is not None
        indices, mirror_indices = np.arange(len(original.items)), find_mirror_indices(original.compared)
        return cls(original, np.where(mirror_indices >= 0, np.minimum(indices, mirror_indices), indices))

    @cached_property
    def rows(self) -> IntArray:
        """By merged comparison, its index among the items of `original`."""
        return np.flatnonzero(np.bincount(self.canonical_indices))

    @property
    def compared(self) -> pd.DataFrame:
        """By merged comparison, the left and the right candidate."""
        assert self.original.compared is not None
        return self.original.compared.iloc[self.rows]

    @cached_property
    def votes(self) -> Annotations:
        """The merged votes. An annotator who saw both orders has one vote, split if the answers differ."""
        original, votes = self.original, self.original.votes
        entries = np.arange(len(votes)).repeat(1 if original.times_given is None else original.times_given)
        item, label = votes.item[entries], votes.label[entries]
        merged = Annotations.from_codes(
            (self.canonical_indices[item], original.items),
            (votes.annotator[entries], original.annotators),
            (np.where(self.canonical_indices[item] == item, label, MIRRORED_OUTCOMES[label]), OUTCOMES),
            "count" if votes.weight.max() > 1 else "share",
            pd.RangeIndex(len(entries)),
        )
        merged = replace(merged, all_items=merged.items, gold=self.recode_gold(original.gold))
        if original.is_ranked:  # agreement needs the prompts and the kind
            return replace(merged, kind=original.kind, compared=self.compared, is_ranked=True)
        return merged

    @cached_property
    def prompt_ids(self) -> pd.Series:
        """By merged comparison, the value of the user's item column as text."""
        return extract_prompt_ids(self.compared)

    def align_outcomes(self, items: pd.Index, outcomes: IntArray) -> IntArray:
        """Return the `outcomes` of the merged `items` by comparison as it was shown, with -1 for a missing one."""
        outcomes = outcomes[find_indices(items, self.original.items)[self.canonical_indices]]
        is_mirrored = (self.canonical_indices != np.arange(len(self.canonical_indices))) & (outcomes >= 0)
        return np.where(is_mirrored, MIRRORED_OUTCOMES[outcomes], outcomes)

    def recode_gold(self, gold: Any) -> pd.Series | None:
        """Convert `gold`, sides or winners by item id or winners by prompt, to sides of the merged comparisons."""
        if gold is None:
            return None
        assert self.original.compared is not None
        gold_labels = to_label_series(gold, "gold labels")
        rows = find_indices(self.original.items, to_index(gold_labels.index))
        if is_by_prompt := bool((rows < 0).all() and self.prompt_ids.is_unique):
            prompt_rows = find_indices(pd.Index(self.prompt_ids), to_index(gold_labels.index))
            rows = np.append(self.rows, -1)[prompt_rows]
        candidates = self.original.compared.astype(str).to_numpy()[rows]
        sides, has_side_words = _parse_winners(
            gold_labels, candidates, (rows >= 0) & gold_labels.notna().to_numpy()
        )
        if is_by_prompt and has_side_words:
            raise InputError(
                f"Gold labels need the comparisons' ids, such as {format_values(self.prompt_ids.index[:2])}; or the "
                "prompts' ids with the winner's name or 'tie', since a side is ambiguous. "
                f"Got {format_values(gold_labels.dropna().unique())} for {format_values(gold_labels.index, 2)}."
            )
        if (is_invalid := (sides < 0) & (rows >= 0) & gold_labels.notna().to_numpy()).any():
            raise InputError(
                f"The gold for {format_values(gold_labels.index[is_invalid])} is neither of the two "
                'candidates. It must be the winner, "left", "right" or "tie".'
            )
        labels = OUTCOMES.take(
            np.where(self.canonical_indices[rows] == rows, sides, MIRRORED_OUTCOMES[sides])
        ).where(gold_labels.notna())
        ids = [
            self.original.items[self.canonical_indices[row]] if row >= 0 else name
            for name, row in zip(gold_labels.index, rows, strict=True)
        ]
        return pd.Series(labels, to_index(ids, "item"))


def decode_bundled_gold(annotations: Annotations) -> Annotations:
    """Convert the gold labels that came with the votes to outcomes. An unrecognized label is unchanged."""
    if (gold := annotations.gold) is None or annotations.compared is None:
        return annotations
    candidates = annotations.compared.reindex(gold.index).astype(str).to_numpy()
    outcomes, _ = _parse_winners(gold, candidates, gold.notna().to_numpy())
    return replace(
        annotations, gold=gold.astype(object).mask(outcomes >= 0, pd.Series(OUTCOMES[outcomes], gold.index))
    )


def _parse_winners(labels: pd.Series, candidates: Any, is_used: BoolArray) -> tuple[IntArray, bool]:
    """Decode `labels` against each row's two `candidates`, which may have the names of sides, such as A and B.

    Returns:
        The outcomes, with -1 for an unrecognized label; and whether a row in `is_used` names a side.
    """
    codes, texts = pd.factorize(np.array([str(label) for label in labels], dtype=object))
    by_word = np.array([parse_outcome(text) for text in texts], np.int64)[codes]
    is_named = candidates == texts[codes, None]
    has_name = is_named.any(axis=1)
    has_side_words = bool((is_used & ~has_name & (by_word != TIE)).any())
    if has_side_words and (by_word[is_used] >= 0).all():
        return by_word, True
    return np.where(has_name, is_named.argmax(axis=1), by_word), has_side_words
