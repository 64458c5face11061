import numpy as np
from scipy.stats import betabinom

import labelkit as lk
from benchmarks.region_peers import cluster_with_majority
from benchmarks.simulated_regions import RegionDesign, score_regions, simulate_regions
from labelkit.regions.consensus.config import RegionConfig
from labelkit.regions.consensus.singletons import compute_singleton_ratios


def test_singleton_ratios_match_beta_binomial_distribution():
    vote_counts, config = np.arange(2, 12), RegionConfig(error_correlation=0.2, min_crowd_recall=0.75)
    distribution = betabinom(vote_counts, 3, 1)
    expected = distribution.pmf(1) / distribution.sf(1)
    np.testing.assert_allclose(compute_singleton_ratios(vote_counts, config), expected)


def test_consensus_beats_majority_when_most_singletons_are_spurious():
    votes, simulator = simulate_regions(RegionDesign(prevalence=0.1), 600, per_item=3)
    tables = lk.aggregate_spans(votes).regions, cluster_with_majority(votes, "span")
    assert np.subtract(*(score_regions(table, simulator.truth) for table in tables)) > 0.02


def test_singletons_are_kept_when_other_annotators_have_low_recall(rng):
    votes, simulator = simulate_regions(RegionDesign(miss_rate=0.1, spurious_rate=0.02), 200, 3, 3)
    is_dropped = (votes["annotator"] < 2) & (rng.random(len(votes)) < 0.65)
    votes = votes[["item", "annotator"]].drop_duplicates().merge(votes[~is_dropped], how="left")
    assert score_regions(lk.aggregate_spans(votes).regions, simulator.truth) > 0.75
