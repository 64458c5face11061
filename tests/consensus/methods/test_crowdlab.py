import numpy as np
import pandas as pd
import pytest
from cleanlab import multiannotator

import labelkit as lk
from benchmarks.datasets import compute_f1, load_dataset
from benchmarks.peers import to_cleanlab_table
from labelkit.consensus import active_learning
from tests.support import sample_truth, simulate_probabilities

PUBLISHED = lk.Crowdlab("published")


def simulate_inputs(class_count):
    truth = sample_truth(200, class_count, seed=class_count)
    votes = lk.simulate_crowd(truth, np.linspace(0.55, 0.95, 7), 4).votes
    votes = votes[
        (votes.groupby("item").cumcount() == 0) | (np.random.default_rng(0).random(len(votes)) < 0.6)
    ]
    return truth, votes, to_cleanlab_table(votes)[0]


def assert_matches(result, expected):
    assert result.labels.tolist() == expected["label_quality"]["consensus_label"].tolist()
    np.testing.assert_allclose(
        result.certainty, expected["label_quality"]["consensus_quality_score"], atol=1e-9
    )
    quality = expected["annotator_stats"]["annotator_quality"].sort_index()
    np.testing.assert_allclose(result.annotators["crowdlab_quality"], quality, atol=1e-9)


@pytest.mark.parametrize("class_count", [2, 3, 5])
def test_published_weighting_matches_cleanlab(class_count):
    truth, votes, wide = simulate_inputs(class_count)
    model = simulate_probabilities(truth)
    expected = multiannotator.get_label_quality_multiannotator(wide, model, verbose=False)
    assert_matches(lk.aggregate(votes, PUBLISHED, pred_probs=model), expected)


def test_several_models_match_cleanlab():
    truth, votes, wide = simulate_inputs(3)
    models = [simulate_probabilities(truth, strength, seed=strength) for strength in (1, 2)]
    expected = multiannotator.get_label_quality_multiannotator_ensemble(wide, np.array(models), verbose=False)
    assert_matches(lk.aggregate(votes, PUBLISHED, pred_probs=models), expected)


def test_activelab_matches_cleanlab_at_one_temperature(monkeypatch):
    truth, votes, wide = simulate_inputs(3)
    monkeypatch.setattr(active_learning, "apply_temperature_scaling", lambda probabilities, _: probabilities)
    monkeypatch.setattr(multiannotator, "find_best_temp_scaler", lambda *_: 1.0)
    model, unlabelled = simulate_probabilities(truth), simulate_probabilities(truth[:30], seed=5)
    expected = np.concatenate(multiannotator.get_active_learning_scores(wide, model, unlabelled))
    all_probabilities = pd.DataFrame(np.vstack([model, unlabelled]))
    ranked = lk.aggregate(votes, pred_probs=all_probabilities).next_to_label("activelab")
    np.testing.assert_allclose(1 - ranked["value"].sort_index(), expected, atol=1e-9)


def test_pruning_selects_reliable_vote_over_two_spammers():
    truth = sample_truth(1_000, 4)
    votes = lk.simulate_crowd(truth, [0.9] * 4 + [0.25] * 4, 3).votes
    model = simulate_probabilities(truth, 1.5)

    def accuracy(method):
        return (lk.aggregate(votes, method, pred_probs=model).labels == truth).mean()

    assert accuracy(lk.Crowdlab(prune=0.3)) > accuracy("majority") + 0.03
    assert accuracy(lk.Crowdlab(prune=1e-9)) == pytest.approx(accuracy("majority"), abs=0.02)


@pytest.mark.parametrize("model", [[0.5, 0.5], [0.88, 0.12]])
def test_chance_weighting_keeps_positives_when_imbalanced(real_data, model):
    data = load_dataset("votes/product")
    positive = data.truth.value_counts().idxmin()
    probabilities = np.tile(model[:: 1 if positive else -1], (data.votes["item"].nunique(), 1))

    def score(method, **inputs):
        return compute_f1(
            lk.aggregate(data.votes, method, **inputs).labels[data.truth.index] == positive,
            data.truth == positive,
        )

    assert score("crowdlab", pred_probs=probabilities) >= score("majority")
