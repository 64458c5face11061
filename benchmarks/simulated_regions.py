"""Simulated spans and boxes with a known truth, and the scores of a labelling against it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.simulated_kinds import assign_annotators
from labelkit.data.registry import get_kind
from labelkit.regions.array import Regions
from labelkit.regions.matching import is_at_least, match_regions
from labelkit.regions.table import build_region_table, parse_region_table

SLOT_COUNT = 6
BOX_IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)


@dataclass(frozen=True)
class RegionDesign:
    """Each item has `SLOT_COUNT` slots, some of which hold a true region.

    Attributes:
        max_length: Of a span, in tokens.
        token_width: In characters, with the space. A width of 1 gives text without spaces.
        is_nested: Whether every second slot's region lies inside that of the slot before it.
    """

    kind: str = "span"
    class_count: int = 3
    prevalence: float = 0.4
    max_length: int = 3
    token_width: int = 5
    is_nested: bool = False
    miss_rate: float = 0.2
    spurious_rate: float = 0.05
    class_error_rate: float = 0.1
    boundary_error_rate: float = 0.1
    edge_error: float = 0.06


class RegionSimulator:
    """Draws the true regions, and then answers. Spans are drawn in tokens, and boxes in pixels."""

    def __init__(self, design, item_count, rng):
        self.design, self.item_count, self.rng = design, item_count, rng
        self.geometry = get_kind(design.kind).codec.geometry
        self.classes = pd.Index([f"c{code}" for code in range(design.class_count)])
        self.is_true, self.edges, self.labels = self._draw_slots(item_count)
        self.truth = self._build_regions(self.is_true, self.edges, self.labels)

    def draw_answers(self, item, noise, bias=0.0):
        """`noise` multiplies all error rates. An annotator with a `bias` of 1 misses another 60% of the regions."""
        design, rng, edges = self.design, self.rng, self.edges[item]
        noise, bias, shape = noise[:, None], np.reshape(bias, (-1, 1)), self.labels[item].shape
        recall = (1 - np.minimum(design.miss_rate * noise, 0.6)) * (1 - 0.6 * bias)
        is_marked = rng.random(shape) < np.where(self.is_true[item], recall, design.spurious_rate * noise)
        is_confused = rng.random(shape) < design.class_error_rate * noise
        offsets = rng.integers(1, max(design.class_count, 2), shape)
        labels = (self.labels[item] + is_confused * offsets) % design.class_count
        if self.geometry.is_discrete:
            shifts = rng.choice([-1, 1], edges.shape) * rng.integers(
                1, 2 + design.max_length // 3, edges.shape
            )
            moved = edges + shifts * (rng.random(edges.shape) < design.boundary_error_rate * noise[..., None])
            edges = np.where(moved[..., 1:] > moved[..., :1], moved, edges)
        else:
            extents = np.tile(edges[..., 2:] - edges[..., :2], 2)
            errors = design.edge_error * noise[..., None] * rng.standard_normal(edges.shape)
            edges = (edges + extents * errors.clip(-0.45, 0.45)).round(1)
        return self._build_regions(is_marked, edges, labels)

    def draw_random_answers(self, count):
        return self._build_regions(*self._draw_slots(count))

    def draw_texts(self):
        """Return random texts, which say nothing about the spans."""
        width = self.design.token_width
        alphabet = (0x4E00, 0x4E00 + 500) if width == 1 else (ord("a"), ord("d"))
        characters = self.rng.integers(
            *alphabet, (self.item_count, SLOT_COUNT * self._slot_size, width), np.uint32
        )
        if width > 1:
            characters[..., -1] = ord(" ")
        characters = characters.reshape(self.item_count, -1)
        return pd.Series(characters.view(f"U{characters.shape[1]}").ravel())

    @property
    def _slot_size(self):
        return 3 * self.design.max_length + 2 if self.geometry.is_discrete else 100

    def _draw_slots(self, count):
        design, rng, size = self.design, self.rng, self._slot_size
        shape = (count, SLOT_COUNT, len(self.geometry.columns) // 2)
        max_extent = design.max_length if self.geometry.is_discrete else size
        lower = np.arange(SLOT_COUNT)[:, None] * size + size // 4 + rng.integers(size // 4 + 1, size=shape)
        extents = rng.integers(1 + max_extent // 4, max_extent + 1, shape)
        if design.is_nested:
            extents[:, 1::2] = (extents[:, ::2] + 1) // 2
            lower[:, 1::2] = lower[:, ::2]
        labels = rng.integers(design.class_count, size=shape[:2])
        if design.is_nested:
            labels[:, 1::2] = (labels[:, ::2] + 1) % design.class_count
        return (
            rng.random(shape[:2]) < design.prevalence,
            np.dstack([lower, lower + extents]).astype(float),
            labels,
        )

    def _build_regions(self, is_present, edges, labels):
        edges, width = edges[is_present], self.design.token_width
        coordinates = (
            edges * width - [0, width > 1] if self.geometry.is_discrete else self.geometry.from_edges(edges)
        )
        rows = np.nonzero(is_present)[0]
        return Regions.from_rows(
            self.geometry, rows, len(is_present), coordinates, labels[is_present], self.classes
        )[0]


def simulate_regions(design, item_count=300, annotator_count=12, per_item=4, spammer_count=0, seed=0):
    """Return the long table of the votes, and the simulator. The first annotators are the spammers."""
    rng = np.random.default_rng(seed)
    simulator = RegionSimulator(design, item_count, rng)
    item, annotator = assign_annotators(rng, item_count, annotator_count, per_item)
    answers = [
        simulator.draw_answers(item, np.geomspace(2, 0.4, annotator_count)[annotator]),
        simulator.draw_random_answers(len(item)),
    ]
    regions = Regions.from_arrays(answers).take_rows(
        np.arange(len(item)) + len(item) * (annotator < spammer_count)
    )
    return build_region_table(regions, pd.DataFrame({"item": item, "annotator": annotator})), simulator


def compute_true_iou(table, truth):
    """Return each row's IoU with its one-to-one match in `truth`, whose row indices are the item ids; or 0."""
    regions, keys, source_rows = parse_region_table(table, truth.geometry, ["item"])
    matches = match_regions(
        regions.recode_classes(truth.classes),
        truth.take_rows(keys["item"].to_numpy()),
        0.5,
        requires_same_class=True,
    )
    iou = np.zeros(len(table))
    iou[source_rows[matches.first]] = matches.iou
    return iou


def score_regions(table, truth):
    """Return the micro F1 of exact spans, or for boxes its mean over IoU thresholds. A column `weight` scales rows."""
    iou, weights = compute_true_iou(table, truth), np.asarray(table.get("weight", np.ones(len(table))))
    thresholds = [1.0] if truth.geometry.is_discrete else BOX_IOU_THRESHOLDS
    return (
        2
        * np.mean([weights @ is_at_least(iou, each) for each in thresholds])
        / (weights.sum() + truth.region_count)
    )
