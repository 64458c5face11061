"""Each vectorised step against a loop over the votes."""

import numpy as np
import pytest

import labelkit as lk
from labelkit.consensus.auto import confusion_model
from labelkit.consensus.auto.accuracy_model import AccuracyModel
from labelkit.consensus.auto.class_prior import ClassPrior
from labelkit.consensus.auto.config import AutoConfig
from labelkit.consensus.auto.confusion_model import ConfusionModel
from labelkit.consensus.auto.labeling_functions import LabelingFunctions
from labelkit.consensus.auto.shared_errors import compute_residuals
from labelkit.consensus.base import Problem, VoteSource
from labelkit.consensus.partition import GoldCodes
from labelkit.consensus.posterior import Posterior
from labelkit.core.partitions import InMemoryPartitions
from tests.support import sample_truth, simulate_probabilities

CONFIG = AutoConfig()
TRUTH = sample_truth(40, 3)
NO_FUNCTIONS = LabelingFunctions(np.zeros(4, dtype=bool), 0.8)


@pytest.fixture(scope="module")
def posterior():
    annotations = lk.Annotations.from_long(lk.simulate_crowd(TRUTH, [0.9, 0.7, 0.6, 0.8], 3, lure=0.2).votes)
    (partition,) = Problem(
        VoteSource(annotations), GoldCodes.from_unlabelled_items(annotations.items)
    ).partitions.gather(lambda partition: partition)
    return Posterior(partition, simulate_probabilities(TRUTH))


def fit_model(model, posterior):
    return model(posterior.partition.columns, posterior.compute_expected_counts().votes, NO_FUNCTIONS, CONFIG)


def iterate_votes(votes):
    """Yield each vote with a mask of its annotator's votes on other items."""
    for vote, (item, annotator, label) in enumerate(
        zip(votes.item, votes.annotator, votes.label, strict=True)
    ):
        yield vote, annotator, label, (votes.annotator == annotator) & (votes.item != item)


def test_confusion_likelihoods_are_leave_one_out(posterior):
    model = fit_model(ConfusionModel, posterior)
    votes, truth = posterior.partition.votes, posterior.probabilities_before_gold
    likelihoods = model.compute_likelihoods(posterior.partition, truth)
    for vote, annotator, label, others in iterate_votes(votes):
        prior = model.compute_prior_counts(np.full(3, annotator), np.arange(3))
        np.testing.assert_allclose(prior.sum(axis=0), model.row_prior_strength[annotator, 0])
        same = truth[votes.item[others & (votes.label == label)]].sum(axis=0) + prior[label]
        np.testing.assert_allclose(
            likelihoods[vote], same / (truth[votes.item[others]].sum(axis=0) + prior.sum(axis=0))
        )


def test_approximate_likelihoods_are_close_to_exact(monkeypatch):
    votes = lk.simulate_crowd(sample_truth(2_000, 3), [0.85, 0.33] * 20, 4).votes
    votes.loc[votes["annotator"] % 2 == 1, "label"] = 0
    exact = lk.aggregate(votes).probabilities
    monkeypatch.setattr(confusion_model, "MAX_EXACT_VOTES", 0)
    assert 0 < (lk.aggregate(votes).probabilities - exact).abs().to_numpy().mean() < 0.01


def test_accuracy_likelihoods_are_leave_one_out(posterior):
    model = fit_model(AccuracyModel, posterior)
    votes, truth = posterior.partition.votes, posterior.probabilities_before_gold
    likelihoods = model.compute_likelihoods(posterior.partition, truth)
    for vote, _, label, others in iterate_votes(votes):
        correct_count = truth[votes.item[others], votes.label[others]].sum()
        accuracy = (correct_count + CONFIG.skill_prior_strength * model.crowd_accuracy) / (
            others.sum() + CONFIG.skill_prior_strength
        )
        np.testing.assert_allclose(
            likelihoods[vote], np.where(np.arange(3) == label, accuracy, (1 - accuracy) / 2)
        )
    summed = votes.item_entry_matrix @ np.log(likelihoods) - model.compute_log_likelihood(
        posterior.partition, truth, votes.weight
    )
    np.testing.assert_allclose(summed.std(axis=1), 0, atol=1e-12)


def test_item_prior_equals_mean_of_annotator_priors(posterior):
    partition, votes = posterior.partition, posterior.partition.votes
    # Annotator 0 sees only class 0, so that the annotators' class priors differ.
    truth = np.eye(3)[np.where(np.isin(TRUTH.index, votes.item[votes.annotator == 0]), 0, 1)]
    class_prior = ClassPrior.fit(
        partition.columns,
        Posterior(partition, truth).compute_expected_counts(),
        NO_FUNCTIONS,
        NO_FUNCTIONS.is_labeling_function,
        CONFIG,
        is_uniform=False,
    )
    annotator_priors = [
        (truth[votes.item[others]].sum(axis=0) + class_prior.concentration * class_prior.pooled)
        / (others.sum() + class_prior.concentration)
        for _, _, _, others in iterate_votes(votes)
    ]
    np.testing.assert_allclose(
        class_prior.compute_item_priors(partition, truth, votes.weight),
        votes.item_entry_matrix @ annotator_priors / 3,
        atol=1e-5,
    )


def test_residual_products_match_the_sum_over_pairs(posterior):
    model, votes, total = fit_model(ConfusionModel, posterior), posterior.partition.votes, 0
    errors = model.columns.sum_confusion_counts(model.counts) * (1 - np.eye(3))
    for item, true in np.ndindex(40, 3):
        own = votes.item == item
        wrong = np.eye(3)[votes.label[own]] * (np.arange(3) != true)
        residuals = wrong - np.outer(
            1 - model.recall[votes.annotator[own], true], errors[true] / errors[true].sum()
        )
        products = residuals @ residuals.T
        total += posterior.probabilities_before_gold[item, true] * (products.sum() - products.trace())
    assert compute_residuals(model, InMemoryPartitions([posterior]), np.ones(4)).products == pytest.approx(
        total
    )
