from functools import cache

import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from benchmarks.datasets import compute_calibration_error
from benchmarks.region_peers import cluster_with_majority
from benchmarks.simulated_regions import RegionDesign, compute_true_iou, score_regions, simulate_regions
from tests.regions.support import AGGREGATORS, build_truth_table, simulate_crowd

for_both_kinds = pytest.mark.parametrize("kind", ["span", "box"])


@cache
def aggregate_crowd(kind):
    return AGGREGATORS[kind](simulate_crowd(kind)[0])


def build_spans(*answers):
    """Build the votes on one item, with a list of (start, end, label) for each annotator."""
    rows = [(0, name, *span) for name, spans in enumerate(answers) for span in spans or [(None, None, None)]]
    return pd.DataFrame(rows, columns=["item", "annotator", "start", "end", "label"])


def list_spans(consensus):
    return list(consensus.regions[["start", "end", "label"]].itertuples(index=False, name=None))


@for_both_kinds
def test_consensus_beats_clustering_with_majority(kind):
    votes, simulator = simulate_crowd(kind)
    tables = aggregate_crowd(kind).regions, cluster_with_majority(votes, kind)
    assert np.subtract(*(score_regions(table, simulator.truth) for table in tables)) > 0.03


@for_both_kinds
def test_certainty_is_close_to_accuracy(kind):
    regions, truth = aggregate_crowd(kind).regions, simulate_crowd(kind)[1].truth
    is_correct = compute_true_iou(regions, truth) >= truth.geometry.min_correct_iou
    assert compute_calibration_error(regions["certainty"], is_correct) < 0.07
    assert regions["certainty"][is_correct].mean() > regions["certainty"][~is_correct].mean() + 0.2


@for_both_kinds
def test_annotator_rates_match_simulated_rates(kind):
    table = aggregate_crowd(kind).annotators
    noise = np.geomspace(2, 0.4, 12)[1:]
    assert table["verdict"][0] in ("spammer", "weak")
    assert (table["verdict"][5:] == "good").all()
    np.testing.assert_allclose(table["missed"][1:], 0.2 * noise, atol=0.1)
    np.testing.assert_allclose(table["wrong_class"][1:], 0.1 * noise, atol=0.07)
    assert table["spurious"].idxmax() == table["boundary_precision"].idxmin() == 0


def test_nested_spans_and_shared_ranges_are_kept():
    outer, inner, alias = (0, 20, "ORG"), (0, 8, "LOC"), (0, 20, "NAME")
    votes = build_spans([outer, inner, alias], [outer, inner, alias], [inner, alias], [outer, inner])
    assert list_spans(lk.aggregate_spans(votes)) == [inner, alias, outer]


def test_consensus_is_flat_when_no_annotator_overlaps_spans():
    whole, parts = [(0, 14, "ORG")], [(0, 8, "ORG"), (9, 14, "ORG")]
    assert list_spans(lk.aggregate_spans(build_spans(whole, parts, whole, parts))) in (whole, parts)


def test_empty_answers_outvote_span_but_absent_annotators_do_not():
    span, agreed = (0, 5, "PER"), build_spans(*[[(9, 12, "PER")]] * 5).assign(item=1)
    for others, expected in [([], [0, 1]), ([[]] * 4, [1])]:
        votes = pd.concat([build_spans([span], *others), agreed])
        assert lk.aggregate_spans(votes).regions["item"].tolist() == expected


def test_regions_are_kept_without_certainty_when_no_item_has_two_annotators():
    consensus = lk.aggregate_spans(build_spans([(0, 5, "PER"), (3, 9, "PER")]))
    assert list_spans(consensus) == [(0, 5, "PER"), (3, 9, "PER")]
    assert consensus.regions["certainty"].isna().all()
    assert consensus.annotators["verdict"].tolist() == ["unknown"]


@for_both_kinds
def test_audit_has_no_region_when_nothing_is_marked(kind):
    audit = lk.audit(pd.DataFrame({"item": [1, 1, 2], "annotator": [1, 2, 1], "label": "[]"}), kind=kind)
    assert audit.consensus.regions.empty
    assert audit.curated.index.tolist() == [1, 2]
    assert audit.to_html()


def test_copies_of_poor_annotator_do_not_outvote_others():
    votes, simulator = simulate_regions(RegionDesign("box"), item_count=100, annotator_count=4, per_item=4)
    copies = [votes[votes["annotator"] == 0].assign(annotator=name) for name in (4, 5)]
    results = (lk.aggregate_boxes(each).regions for each in (votes, pd.concat([votes, *copies])))
    assert np.subtract(*(score_regions(regions, simulator.truth) for regions in results)) < 0.02


@for_both_kinds
def test_random_gold_replaces_its_items_and_bounds_error_rate(kind):
    votes, simulator = simulate_crowd(kind)
    truth = build_truth_table(simulator)
    sample = truth[truth["item"] % 3 == 0]
    consensus = AGGREGATORS[kind](votes, random_gold=sample)
    regions = consensus.regions
    pd.testing.assert_frame_equal(
        regions[regions["item"] % 3 == 0].reset_index(drop=True),
        sample.dropna().assign(certainty=1.0).reset_index(drop=True),
        check_dtype=False,
    )
    is_correct = compute_true_iou(regions, simulator.truth) >= simulator.geometry.min_correct_iou
    counts = [np.bincount(regions["item"], weights, 300) for weights in (is_correct, None)]
    error_rate = np.mean(2 * counts[0] < counts[1] + simulator.truth.counts)
    assert consensus.error_range[0] <= error_rate <= consensus.error_range[1]


def test_previous_batch_decides_between_two_annotators():
    batch = build_spans([(0, 5, "c0")], [(0, 5, "c1")]).assign(item="new")
    for names, expected in [([0, 11], "c1"), ([11, 0], "c0")]:
        consensus = lk.aggregate_spans(batch.assign(annotator=names), previous=aggregate_crowd("span"))
        assert list_spans(consensus) == [(0, 5, expected)]


def test_item_with_too_many_overlapping_regions_raises_input_error():
    votes = pd.DataFrame({"item": 0, "annotator": range(8_000), "start": 0, "end": 5, "label": "PER"})
    with pytest.raises(lk.InputError, match="8,000 regions"):
        lk.aggregate_spans(votes)


def test_consensus_matches_majority_when_most_marks_are_spurious():
    votes, simulator = simulate_regions(RegionDesign(prevalence=0.02), per_item=5)
    tables = lk.aggregate_spans(votes).regions, cluster_with_majority(votes, "span")
    assert np.subtract(*(score_regions(table, simulator.truth) for table in tables)) > -0.015
