"""Compare how the occurrences of each labeled phrase are labeled."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.kinds.span.hashes import combine_hashes, hash_codes
from labelkit.regions.array import Regions, compute_offsets, expand_ranges
from labelkit.regions.cleaning.edits import Edits, Issue
from labelkit.regions.texts import Tokens

MAX_PHRASE_TOKENS = 8


@dataclass(frozen=True, eq=False)
class Occurrences:
    """Each occurrence of a phrase that is a span somewhere, unless a given span with other boundaries overlaps it.

    Attributes:
        first: Its first token.
        stop: The token after its last.
        phrases: A code for its words.
        contexts: A code for its words and the token on either side; -1 if no given span has them.
        given_indices: The index of the given span that it is, or -1.
        labels: That span's class code, or -1.
    """

    given: Regions
    tokens: Tokens
    first: IntArray
    stop: IntArray
    phrases: IntArray
    contexts: IntArray
    given_indices: IntArray
    labels: IntArray

    @classmethod
    def from_spans(cls, given: Regions, tokens: Tokens) -> Occurrences:
        """Search `tokens` for the phrases of `given`, up to `MAX_PHRASE_TOKENS` long."""
        span_first, span_stop = tokens.find_token_ranges(given)
        lengths = span_stop - span_first
        is_covered = np.zeros(len(tokens.words), dtype=bool)
        is_covered[expand_ranges(span_first, lengths)] = True
        covered_counts = compute_offsets(is_covered)
        # A span is left out if it shares its first token with another of its length, as for two classes.
        span_keys = pd.Index(span_first * (MAX_PHRASE_TOKENS + 1) + lengths)
        spans = np.flatnonzero(
            (lengths > 0) & (lengths <= MAX_PHRASE_TOKENS) & ~span_keys.duplicated(keep=False)
        )
        first, stop, hashes = _search_phrases(tokens, span_first[spans], lengths[spans])
        positions = span_keys[spans].get_indexer(pd.Index(first * (MAX_PHRASE_TOKENS + 1) + stop - first))
        indices = np.append(spans, -1)[positions]
        is_comparable = (indices >= 0) | (covered_counts[stop] == covered_counts[first])
        first, stop, hashes, indices = (array[is_comparable] for array in (first, stop, hashes, indices))
        words, rows = np.append(tokens.words, -1), np.append(tokens.rows, -1)
        before, after = (np.where(rows[side] == rows[first], words[side], -1) for side in (first - 1, stop))
        context_hashes = combine_hashes(hashes, hash_codes(before), hash_codes(after))
        phrases, contexts = (_encode_hashes(each, indices >= 0) for each in (hashes, context_hashes))
        return cls(
            given, tokens, first, stop, phrases, contexts, indices, np.append(given.labels, -1)[indices]
        )

    def compute_evidence(self, edits: Edits) -> FloatArray:
        """Compute for each of `edits` the proportion of its phrase's occurrences whose labels support the edit."""
        labelled = np.flatnonzero(self.given_indices >= 0)
        keys = self._get_keys(self.phrases[labelled], self.labels[labelled])
        totals, key_counts = np.bincount(self.phrases)[self.phrases], pd.Series(keys).value_counts()
        against_given = np.zeros(self.given.region_count + 1)
        against_given[self.given_indices[labelled]] = (
            1 - key_counts.reindex(keys).to_numpy() / totals[labelled]
        )
        evidence = np.where(edits.given_indices >= 0, against_given[edits.given_indices], 0)
        missing = np.flatnonzero(edits.given_indices < 0)
        added, order = edits.filter_edits(missing).build_added_regions(self.given)
        first, stop = self.tokens.find_token_ranges(added)
        matches = self._find_occurrences(first, stop)
        order, labels, matches = (array[matches >= 0] for array in (order, added.labels, matches))
        queries = self._get_keys(self.phrases[matches], labels)
        evidence[missing[order]] = key_counts.reindex(queries, fill_value=0).to_numpy() / totals[matches]
        return evidence

    def find_inconsistencies(self) -> Edits:
        """Suggest for each occurrence the most frequent other label of its phrase in the same context.

        The odds of an error are the count of that label, over 1 more than the count of the occurrence's own.
        """
        candidates = np.flatnonzero(self.contexts >= 0)
        codes, keys = pd.factorize(self._get_keys(self.contexts[candidates], self.labels[candidates]))
        counts, (contexts, labels) = np.bincount(codes), np.divmod(keys, len(self.given.classes) + 1)
        order = np.lexsort((labels, -counts, contexts))
        top = contexts[order].searchsorted(contexts)
        others = np.append(order, -1)[top + (order[top] == np.arange(len(keys)))]
        is_conflict = (others >= 0) & (contexts[others] == contexts) & (counts[others] >= counts)
        rows, own = candidates[is_conflict[codes]], codes[is_conflict[codes]]
        other = others[own]
        coordinates = self.tokens.get_coordinates(self.first[rows], self.stop[rows])
        coordinates[labels[other] == 0] = np.nan
        return Edits(
            self.tokens.rows[self.first[rows]],
            self.given_indices[rows],
            coordinates,
            labels[other] - 1,
            np.full(len(rows), Issue.INCONSISTENT.value),
            np.log(counts[other] / (counts[own] + 1)),
        )

    def _find_occurrences(self, first: IntArray, stop: IntArray) -> IntArray:
        """Return the index of the occurrence with each token range `first:stop`, or -1."""
        # `_search_phrases` sorts the occurrences by length and then by first token.
        stride = len(self.tokens.words) + 1
        keys, queries = (self.stop - self.first) * stride + self.first, (stop - first) * stride + first
        indices = keys.searchsorted(queries)
        return np.where(np.append(keys, -1)[indices] == queries, indices, -1)

    def _get_keys(self, groups: IntArray, labels: IntArray) -> IntArray:
        return groups * (len(self.given.classes) + 1) + labels + 1


def _encode_hashes(hashes: IntArray, is_given: BoolArray) -> IntArray:
    """Number the `hashes` that occur where `is_given` holds, and map the others to -1."""
    return np.asarray(pd.Index(pd.unique(hashes[is_given])).get_indexer(pd.Index(hashes)))


def _search_phrases(
    tokens: Tokens, starts: IntArray, lengths: IntArray
) -> tuple[IntArray, IntArray, IntArray]:
    """Find all token ranges whose words equal those of a range of `starts` and `lengths`, by growing prefixes.

    Returns:
        The first token, the token after the last, and a hash of the words.
    """
    words, found = tokens.words, []
    is_first_word = np.bincount(words[starts], minlength=len(tokens.vocabulary)) > 0
    first = np.flatnonzero(is_first_word[words])
    hashes: IntArray = np.zeros_like(first)
    prefixes = np.zeros_like(starts)
    for length in range(1, MAX_PHRASE_TOKENS + 1):
        starts, prefixes, lengths = (array[lengths >= length] for array in (starts, prefixes, lengths))
        prefixes = combine_hashes(prefixes, hash_codes(words[starts + length - 1]))
        is_within_text = first + length <= tokens.offsets[tokens.rows[first] + 1]
        first = first[is_within_text]
        hashes = combine_hashes(hashes[is_within_text], hash_codes(words[first + length - 1]))
        is_phrase = pd.Index(hashes).isin(pd.unique(prefixes[lengths == length]))
        found.append((first[is_phrase], first[is_phrase] + length, hashes[is_phrase]))
        is_prefix = pd.Index(hashes).isin(pd.unique(prefixes[lengths > length]))
        first, hashes = first[is_prefix], hashes[is_prefix]
    first, stop, hashes = map(np.concatenate, zip(*found, strict=True))
    return first, stop, hashes
