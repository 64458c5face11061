import numpy as np
import pytest

import labelkit as lk
from labelkit.training.cuda_graphs import GraphedFunction


@pytest.mark.parametrize("kind", ["classes", "label sets", "numbers"])
def test_graphed_training_matches_eager_and_streamed_training(cuda_backend, kind, rng, monkeypatch):
    rows = rng.normal(size=(3_001, 8))  # the batches have two sizes
    labels = {"classes": rows.argmax(axis=1), "label sets": (rows[:, :3] > 0) * 1, "numbers": rows[:, 0]}[
        kind
    ]
    model = (lk.CrowdTeacherRegressor if kind == "numbers" else lk.CrowdTeacher)(epochs=4, device="cuda")

    def fit_outputs():
        return np.r_[model.fit(rows, labels)._predict_means(rows).ravel(), model.history_["loss"]]

    graphed = fit_outputs()
    monkeypatch.delattr(GraphedFunction, "map_batches")
    with pytest.raises(AttributeError, match="map_batches"):
        fit_outputs()
    monkeypatch.setattr("labelkit.training.loop.MIN_GRAPHED_BATCH_COUNT", np.inf)
    np.testing.assert_allclose(fit_outputs(), graphed, atol=1e-6)
    monkeypatch.setattr("labelkit.core.device.MAX_RESIDENT_PROPORTION", 0)
    np.testing.assert_allclose(fit_outputs(), graphed, atol=1e-4)
