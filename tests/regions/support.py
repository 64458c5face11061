from functools import cache

import pandas as pd

import labelkit as lk
from benchmarks.simulated_regions import RegionDesign, simulate_regions
from labelkit.regions.table import build_region_table

AGGREGATORS = {"span": lk.aggregate_spans, "box": lk.aggregate_boxes}


@cache
def simulate_crowd(kind):
    """Return 300 items with four votes each, and their simulator. Annotator 0 is a spammer, and 11 is the best."""
    return simulate_regions(RegionDesign(kind), spammer_count=1)


def build_truth_table(simulator):
    return build_region_table(simulator.truth, pd.DataFrame({"item": range(len(simulator.truth))}))


def build_cell_votes(kind):
    table, _ = simulate_regions(RegionDesign(kind), item_count=40, annotator_count=6, per_item=3)
    votes = lk.Annotations.from_long(table, kind=kind).to_frame()
    return votes.assign(item=votes["item"].map("id-{:02}".format))
