import numpy as np
import pytest
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

import labelkit as lk
from labelkit.models.threads import is_parallelizable


@pytest.mark.parametrize(
    ("classifier", "expected"),
    [
        (RandomForestClassifier(), True),
        (make_pipeline(TfidfVectorizer(), LogisticRegression()), True),
        (RandomForestClassifier(n_jobs=-1), False),
        (LogisticRegression(solver="liblinear"), False),
        (make_pipeline(FunctionTransformer(lambda rows: rows), LogisticRegression()), False),
        (SVC(), False),
    ],
)
def test_is_parallelizable_accepts_only_known_classifiers(classifier, expected):
    assert is_parallelizable(classifier) is expected


def test_issues_are_reproducible_with_unseeded_forest(blobs):
    forest = RandomForestClassifier(5)
    first, second = (lk.CleanClassifier(forest).fit(*blobs) for _ in range(2))
    np.testing.assert_array_equal(*(m.issues_.table["error_probability"] for m in (first, second)))
    assert first.estimator_.random_state is None


def test_threads_inherit_sklearn_config(blobs):
    by_name = make_column_transformer((StandardScaler(), ["a"]), remainder="passthrough")
    pipeline = make_pipeline(SimpleImputer(), by_name, LogisticRegression())
    with config_context(transform_output="pandas"):
        assert lk.CleanClassifier(pipeline).fit(*blobs).score(*blobs) > 0.8
