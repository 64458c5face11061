"""The simulated task for spans and boxes. An answer is a JSON cell."""

import pandas as pd

import labelkit as lk
from benchmarks.region_peers import cluster_with_majority
from benchmarks.simulated_regions import RegionSimulator, score_regions
from labelkit.regions.cells import format_cells


class RegionTask:
    """Scored by F1 against clustering with majority. A biased annotator misses regions; a constant one marks none."""

    constant_answer = "[]"

    def __init__(self, rng, design, has_fixed_sides, item_count=150):
        self.simulator = RegionSimulator(design, item_count, rng)
        self.sort_keys = self.simulator.truth.counts

    def draw_answers(self, item, noise, bias):
        return format_cells(self.simulator.draw_answers(item, noise, bias)).to_numpy(object)

    def draw_random_answers(self, count):
        return format_cells(self.simulator.draw_random_answers(count)).to_numpy(object)

    def is_disputed(self, answers):
        """Compare the numbers of regions."""
        return pd.DataFrame(answers).map(lambda cell: cell.count("{")).nunique(axis=1).to_numpy() > 1

    def compute_scores(self, votes):
        kind = self.simulator.design.kind
        frame = pd.DataFrame({"item": votes.item, "annotator": votes.annotator, "label": votes.answer})
        annotations = lk.Annotations.from_long(frame, kind=kind)
        default = {"span": lk.aggregate_spans, "box": lk.aggregate_boxes}[kind](annotations).regions
        plain = cluster_with_majority(annotations, kind)
        return tuple(score_regions(table, self.simulator.truth) for table in (default, plain))
