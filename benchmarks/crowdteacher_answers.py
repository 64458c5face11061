"""CrowdTeacher on numbers and label sets, against tuned linear models: `python -m benchmarks.crowdteacher_answers`.

Each model trains on the given labels of three quarters of the rows, and is scored on the true labels of the rest.
The weight decay for regression on embeddings was chosen on the splits of politeness and valence.
"""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import average_precision_score, f1_score, root_mean_squared_error
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer

import labelkit as lk
from benchmarks import label_sets, numbers_cleaning


def load_numbers():
    """Yield the name, feature matrix, given numbers and true numbers of each data set."""
    for name in numbers_cleaning.THRESHOLDS:
        features, given, truth = numbers_cleaning.load_set(name)
        encoder = label_sets.ENGLISH_ENCODER if "text" in features else None
        matrix = numbers_cleaning.build_matrix(features, encoder)
        yield name, matrix.to_numpy(), given.to_numpy(), truth.to_numpy()


def load_label_sets():
    """Yield the name, feature matrix, given 0/1 matrix and true 0/1 matrix of each data set."""
    for name, texts, given, truth in label_sets.load_datasets():
        binarizer = MultiLabelBinarizer().fit(given)
        yield name, label_sets.embed_texts(name, texts), *map(binarizer.transform, (given, truth))


def measure_numbers(matrix, given, truth):
    features, test_features, labels, _, _, expected = train_test_split(matrix, given, truth, random_state=0)
    cleaning = lk.clean(pd.DataFrame({"label": labels}), features=pd.DataFrame(features), kind="rating")
    models = {
        "ridge": RidgeCV(np.geomspace(0.01, 1e4, 13)).fit(features, labels),
        "CrowdTeacher": lk.CrowdTeacherRegressor().fit(features, labels),
        "after clean": lk.CrowdTeacherRegressor().fit(features, cleaning),
    }
    return {
        name: root_mean_squared_error(expected, model.predict(test_features))
        for name, model in models.items()
    }


def measure_label_sets(matrix, given, truth):
    features, test_features, labels, _, _, expected = train_test_split(matrix, given, truth, random_state=0)
    table = pd.DataFrame({"label": [set(np.flatnonzero(row)) for row in labels]})
    search = GridSearchCV(
        LogisticRegression(), {"alpha": [0.01, 0.03, 0.1, 0.3, 1]}, scoring="neg_log_loss", cv=3
    )
    models = {
        "logistic": OneVsRestClassifier(search).fit(features, labels),
        "CrowdTeacher": lk.CrowdTeacher().fit(features, labels),
        "after clean": lk.CrowdTeacher().fit(features, lk.clean(table, features=pd.DataFrame(features))),
    }
    scores, is_scored = {}, expected.any(axis=0)
    for name, model in models.items():
        probabilities = model.predict_proba(test_features)
        scores[name, "micro F1"] = f1_score(expected, probabilities > 0.5, average="micro")
        scores[name, "macro AP"] = average_precision_score(
            expected[:, is_scored], probabilities[:, is_scored]
        )
    return scores


if __name__ == "__main__":
    for load, measure in [(load_numbers, measure_numbers), (load_label_sets, measure_label_sets)]:
        print(pd.DataFrame({name: measure(*arrays) for name, *arrays in load()}).round(3))
