import numpy as np
import pytest

import labelkit as lk
from labelkit.simulate.paper import make_paper_data, simulate_paper_crowd
from tests.support import sample_truth

TRUTH = sample_truth(20_000, 2)


def test_annotators_match_skill_and_vote_once_per_item():
    votes = lk.simulate_crowd(TRUTH, [0.9, 0.5, 0.2, 0.7], 2).votes
    is_correct = (votes["label"] == votes["item"].map(TRUTH)).groupby(votes["annotator"])
    np.testing.assert_allclose(is_correct.mean(), [0.9, 0.5, 0.2, 0.7], atol=0.02)
    np.testing.assert_allclose(is_correct.size(), 10_000, rtol=0.03)
    assert not votes.duplicated(["item", "annotator"]).any()


@pytest.mark.parametrize("kind", ["uniform", "class", "instance"])
def test_noise_matches_rate_when_truth_has_same_seed(kind):
    features = np.random.default_rng(1).normal(size=(20_000, 2)) + TRUTH.to_numpy()[:, None]
    features = features if kind == "instance" else None
    assert (lk.add_label_noise(TRUTH, 0.2, kind, features=features) != TRUTH).mean() == pytest.approx(
        0.2, abs=0.01
    )


def test_paper_data_has_twenty_float_and_twenty_integer_columns():
    features, truth = make_paper_data(1_000)
    assert sorted(dtype.kind for dtype in features.dtypes) == ["f"] * 20 + ["i"] * 20
    assert truth.mean() == 0.25


@pytest.mark.parametrize("tau", [0.2, 0.6])
def test_paper_crowd_matches_vote_count_and_recall(tau):
    crowd = simulate_paper_crowd(TRUTH, tau, flip_rate=0)
    votes, positive = crowd.votes, crowd.votes["item"].map(TRUTH) == 1
    assert len(votes) / len(TRUTH) == pytest.approx(2.68 - 1.68 * tau, abs=0.02)
    np.testing.assert_allclose(votes[positive].groupby("annotator")["label"].mean(), crowd.skill, atol=0.03)
    assert votes.loc[~positive, "label"].mean() < 0.01
