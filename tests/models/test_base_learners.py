import numpy as np
import pandas as pd
import pytest

from labelkit.models import base_learners
from labelkit.models.out_of_sample import CrossValidator


@pytest.mark.parametrize("prefix", ["x", "text:embedding:"])
def test_default_model_predicts_the_same_on_device(torch_backend, prefix, rng, monkeypatch):
    monkeypatch.setattr(base_learners, "MAX_SMALL_TABLE_ROWS", 100)
    monkeypatch.setattr(base_learners, "MAX_TREE_COLUMNS", 10)
    labels = np.r_[np.arange(199) % 4, 4]  # one training fold lacks the last class
    features = pd.DataFrame(rng.normal(size=(220, 16))).add_prefix(prefix)
    features.iloc[:200] += 2 * np.eye(5, 16)[labels]
    expected = CrossValidator(features, labels).predict_probabilities(np.eye(5)[labels])
    monkeypatch.setattr(base_learners, "select_backend", lambda _: torch_backend)
    probabilities = CrossValidator(features, labels).predict_probabilities(np.eye(5)[labels])
    assert not np.array_equal(probabilities, expected)
    np.testing.assert_allclose(probabilities, expected, atol=1e-3)
