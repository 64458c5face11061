"""Items with identical votes and gold labels, merged so that EM computes their common posterior once.

A panel of few annotators, or a single vote per item, has far fewer such patterns than items.
"""

from dataclasses import replace

import numpy as np

from labelkit.consensus.posterior import Posterior


def merge_identical_items(posterior: Posterior) -> Posterior:
    """Keep one item of each pattern in `posterior`, or return `posterior` if few patterns repeat.

    Items with the same pattern must have the same probabilities.
    """
    partition = posterior.partition
    if (codes := partition.pattern_codes) is None:
        return posterior
    multiplicity = np.bincount(codes)
    rows = np.empty_like(multiplicity)
    rows[codes] = np.arange(len(codes))
    votes = partition.build_matrix()[rows]
    merged = replace(
        partition,
        items=partition.items[rows],
        starts=votes.indptr,
        column=votes.indices,
        fractions=None if partition.fractions is None else votes.data,
        gold=partition.gold[rows],
        is_sampled=partition.is_sampled[rows],
        multiplicity=multiplicity.astype(np.float64),
    )
    return Posterior(merged, posterior.probabilities_before_gold[rows])


def expand_merged_items(pair: tuple[Posterior, Posterior]) -> Posterior:
    """Invert `merge_identical_items`. `pair` is a merged posterior, and one of the original items."""
    merged, partition = pair[0], pair[1].partition
    if (codes := partition.pattern_codes) is None:
        return merged
    return Posterior(partition, merged.probabilities_before_gold.take(codes, axis=0))
