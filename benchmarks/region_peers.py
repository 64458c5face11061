"""The plain methods with which the consensus of regions is compared. Item ids must be 0, 1, 2 and so on."""

import copy

import numpy as np
import pandas as pd

from labelkit.consensus.answers import AnswerSource, GoldRows
from labelkit.data.registry import get_kind
from labelkit.regions.array import expand_ranges
from labelkit.regions.consensus.clusters import Clusters
from labelkit.regions.consensus.config import RegionConfig
from labelkit.regions.consensus.marks import Marks
from labelkit.regions.texts import tokenize_texts


def load_marks(votes, geometry):
    partitions = AnswerSource.from_votes(votes, geometry.kind).split_answers().gather(lambda answers: answers)
    no_gold = GoldRows(np.zeros(0, int), np.zeros(0, object))
    return Marks.from_partitions(geometry, partitions, [no_gold] * len(partitions))


def cluster_with_majority(votes, kind):
    """Cluster at IoU 0.5, and keep the clusters that most annotators marked. One with exactly half has weight 0.5."""
    geometry = copy.copy(get_kind(kind).codec.geometry)
    geometry.min_cluster_iou = 0.5
    marks = load_marks(votes, geometry)
    clusters = Clusters.from_marks(marks, RegionConfig())
    options = clusters.list_options(marks.regions.labels[:, None])
    labels = marks.regions.labels[options.examples[options.select_best(np.bincount(options.choices) * 1.0)]]
    edges = geometry.fuse_edges(marks.regions.edges, marks.weights, clusters.codes)
    table = pd.DataFrame(geometry.from_edges(edges), columns=geometry.columns).assign(
        item=clusters.items,
        label=marks.regions.classes[labels],
        weight=(np.sign(2 * clusters.sizes - np.diff(marks.vote_offsets)[clusters.items]) + 1) / 2,
    )
    return table[table["weight"] > 0]


class TokenVotes:
    """Spans as a BIO tag per token and annotator, in crowd-kit's columns. O is 0, B is odd, and I is the next code."""

    def __init__(self, votes, texts):
        marks = load_marks(votes, get_kind("span").codec.geometry)
        self.tokens, self.classes = tokenize_texts(texts), marks.regions.classes
        first, stop = self.tokens.find_token_ranges(marks.by_item)
        counts = np.diff(self.tokens.offsets)[marks.vote_items]
        vote_starts = self.tokens.offsets[marks.vote_items]
        positions = first + (counts.cumsum() - counts - vote_starts)[marks.regions.rows]
        tags = np.zeros(counts.sum(), int)
        tags[expand_ranges(positions, stop - first)] = (2 * marks.regions.labels + 2).repeat(stop - first)
        tags[positions[stop > first]] = (2 * marks.regions.labels + 1)[stop > first]
        self.table = pd.DataFrame(
            {
                "task": expand_ranges(vote_starts, counts),
                "worker": marks.vote_annotators.repeat(counts),
                "label": tags,
            }
        )

    def decode_tags(self, tags):
        """Convert a tag by token to a table of spans. An I after another class starts a span."""
        tags = tags.sort_index().to_numpy(int)
        labels, tokens = (tags - 1) // 2, self.tokens
        is_continued = (
            (tags % 2 == 0) & (np.diff(labels, prepend=-1) == 0) & (np.diff(tokens.rows, prepend=-1) == 0)
        )
        first = np.flatnonzero((tags > 0) & ~is_continued)
        stop = np.flatnonzero((tags > 0) & ~np.append(is_continued[1:], False)) + 1
        spans = pd.DataFrame(tokens.get_coordinates(first, stop), columns=["start", "end"])
        return spans.assign(item=tokens.rows[first], label=self.classes[labels[first]])
