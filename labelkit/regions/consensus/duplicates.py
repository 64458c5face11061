"""Give annotators whose regions are near copies, such as two runs of one model, one vote between them."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from labelkit.consensus.annotators.duplicates import find_duplicate_annotators
from labelkit.consensus.answers import AnswerPartition
from labelkit.core.arrays import BoolArray, FloatArray, count_code_pairs
from labelkit.core.partitions import InMemoryPartitions
from labelkit.regions.array import compute_offsets
from labelkit.regions.consensus.clusters import Clusters

VECTOR_WIDTH = 16


def merge_duplicate_annotators(clusters: Clusters) -> Clusters:
    """Return `clusters` with the weights of confirmed duplicates divided among them."""
    marks = clusters.marks
    votes = np.flatnonzero(~marks.is_gold_vote)
    answers = AnswerPartition(
        items=pd.RangeIndex(marks.item_count),
        rows=slice(0, marks.item_count),
        starts=compute_offsets(~marks.is_gold_vote)[marks.vote_offsets],
        annotator=marks.vote_annotators[votes],
        answer=votes,
        sets=None,
        fractions=marks.vote_weights[votes],
        annotator_count=marks.annotator_count,
    )
    encode = partial(_encode_votes, clusters)
    groups = find_duplicate_annotators(InMemoryPartitions([answers]), encode, VECTOR_WIDTH).confirmed
    if groups is None:
        return clusters
    weights = marks.vote_weights.copy()
    weights[votes] = replace(answers, groups=groups).independent_weight
    return replace(clusters, marks=replace(marks, vote_weights=weights))


def _encode_votes(clusters: Clusters, answers: AnswerPartition, is_selected: BoolArray) -> FloatArray:
    """Sum signed unit vectors over a vote's marks: one for the cluster and class, and one for the exact coordinates."""
    regions, votes = clusters.marks.regions, answers.answer[is_selected]
    indices, rows = regions.find_region_indices(votes), regions.take_rows(votes).rows
    marks = pd.DataFrame({"cluster": clusters.codes[indices], "label": regions.labels[indices]})
    vectors = np.zeros((len(votes), VECTOR_WIDTH))
    for keys in (marks, marks.join(pd.DataFrame(regions.coordinates[indices]))):
        hashes = pd.util.hash_pandas_object(keys, index=False).to_numpy().view(np.int64)
        signs = np.where(hashes < 0, -1.0, 1.0)
        vectors += count_code_pairs(rows, hashes % VECTOR_WIDTH, (len(votes), VECTOR_WIDTH), signs)
    return vectors
