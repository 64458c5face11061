"""Each correction in `AutoConfig` has simulated data on which the result is worse without it."""

import pickle
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from benchmarks.ablation import score_config
from benchmarks.grid.design import Cell, simulate_votes
from benchmarks.grid.kinds import TASKS
from benchmarks.projects import Design, Project, simulate, simulate_missed_positives
from labelkit.consensus.auto.config import AutoConfig, get_disabled_values
from labelkit.consensus.result import get_posteriors_with_reference
from tests.support import sample_truth


def simulate_design(*axes, item_count=1_000):
    return simulate(Design(*axes, item_count=item_count))


def simulate_experts_in_biased_crowd():
    """The crowd shares an error on a third of the items, so the experts resemble copiers."""
    truth = sample_truth(600, 2)
    lured = truth.mask(truth.index % 3 == 0, 1 - truth)
    crowd = lk.simulate_crowd(lured, [0.7] * 8, 8).votes
    experts = lk.simulate_crowd(truth, [0.93] * 4, 4).votes
    return Project(pd.concat([crowd, experts.assign(annotator=experts["annotator"] + 8)]), truth, None)


def simulate_feature_dependent_errors():
    features = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 4)))
    truth, seen = features[0] > 0, features[0] + 0.4 * features[1] > 0
    return Project(lk.simulate_crowd(seen, [0.8] * 6, 3).votes, truth, features)


def simulate_extra_votes_on_contested_items():
    """A fifth of the items are guessed, and only items whose first two votes differ get four more."""
    truth = sample_truth(1_000, 5)
    votes = lk.simulate_crowd(truth, [0.9] * 12, 6, hard_share=0.2, lure=0.1).votes.sample(
        frac=1, random_state=0
    )
    is_early = votes.groupby("item").cumcount() < 2
    is_contested = votes[is_early].groupby("item")["label"].nunique() > 1
    return Project(votes[is_early | votes["item"].map(is_contested)], truth, None)


def simulate_grid_cell(task_name, *axes):
    task, votes = simulate_votes(TASKS[task_name], Cell(*axes), seed=0)
    return Project(task.build_frame(votes), pd.Series(task.truth), None)


CASES = {
    "unproven_weight": (
        partial(simulate_grid_cell, "choice-imbalanced", "sorted_batches", "biased", 3),
        "accuracy",
    ),
    "contested_weight": (
        partial(simulate_grid_cell, "choice-imbalanced", "dominant_annotator", "biased", 3),
        "accuracy",
    ),
    "min_reference_proportion": (
        partial(simulate_grid_cell, "choice-multiclass", "dominant_annotator", "constant", 2),
        "accuracy",
    ),
    "min_class_informedness": (partial(simulate_missed_positives, votes_per_item=5), "accuracy"),
    "symmetric_confusion_weight": (partial(simulate_design, "random", "lured", 5, 0.005, 2), "accuracy"),
    "max_uniform_log_prior_std": (partial(simulate_design, "skipping", "biased", 5, None, 5), "ece"),
    "reference_concentration": (partial(simulate_design, "sorted", "biased", 2, None, 2), "accuracy"),
    "anchor_weight": (partial(simulate_design, "skipping", "lured", 2, None, 5), "ece"),
    "accuracy_model_weight": (partial(simulate_design, "skipping", "lured", 2, 0.005, 3), "accuracy"),
    "vote_damping": (partial(simulate_design, "random", "lured", 2, None, 20), "ece"),
    "max_vote_proportion_weight": (partial(simulate_design, "random", "lured", 2, None, 20), "ece"),
    "vote_count_exponent": (simulate_extra_votes_on_contested_items, "ece"),
    "min_duplicate_copy_rate": (simulate_experts_in_biased_crowd, "accuracy"),
    "refuted_weight": (partial(simulate_design, "sorted", "mixed", 2, 0.005, 20), "accuracy"),
    "vote_proportion_model_exponent": (
        partial(simulate_design, "random", "lured", 5, None, 5, 2.0, item_count=600),
        "ece",
    ),
    "trained_model_temperature": (simulate_feature_dependent_errors, "ece"),
}


@pytest.mark.parametrize(("name", "disabled_value"), get_disabled_values().items())
def test_score_is_worse_when_correction_is_disabled(name, disabled_value):
    simulate_project, metric = CASES[name]
    project = simulate_project()
    disabled = replace(AutoConfig(), **{name: disabled_value})
    assert score_config(project, disabled)[metric] < score_config(project, AutoConfig())[metric] - 0.01


def test_config_reaches_partition_steps_after_pickling():
    """Dask workers receive the averaging step by pickle."""
    config = AutoConfig(vote_damping=0.5)
    result = lk.aggregate(simulate(Design(item_count=100)).votes, lk.Auto(config=config))
    assert pickle.loads(pickle.dumps(get_posteriors_with_reference(result)[1].average)).config == config
