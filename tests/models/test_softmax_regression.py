import numpy as np
from sklearn.linear_model import LogisticRegression

from labelkit.models.softmax_regression import SoftmaxRegression


def test_probabilities_match_scikit_learn(backend, rng):
    labels = rng.choice(3, 300, p=[0.7, 0.2, 0.1])
    rows = (rng.normal(size=(300, 8)) + np.eye(3, 8)[labels]).astype(np.float32)
    model, uploaded = SoftmaxRegression(20.0, 60, 1e-3, backend), backend.upload(rows)
    probabilities = model.predict_probabilities(model.fit_parameters(uploaded, labels), uploaded)
    expected = LogisticRegression(alpha=20.0, tol=1e-3).fit(rows, labels).predict_proba(rows)
    np.testing.assert_allclose(backend.download(probabilities), expected, atol=1e-4)
