"""Cleaning of label sets against cleanlab: `python -m benchmarks.label_sets [detection] [training] [speed]`."""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from cleanlab.multilabel_classification import filter, rank
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import average_precision_score, f1_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer

import labelkit as lk
from benchmarks.datasets import DATA, compute_calibration_error

ENGLISH_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
ENGLISH_DATASETS = {"open_relations"}


def load_datasets():
    """Yield the name, texts, given label sets and true label sets of each data set."""
    for directory in sorted((DATA / "multilabel-targets").iterdir()):
        texts, *labels = (
            pd.read_csv(directory / f"{name}.csv", index_col="item", keep_default_na=False)
            for name in ("features", "given", "truth")
        )
        sets = [
            table["label"].map(lambda text: tuple(sorted(set(text.split("|")) - {""}))) for table in labels
        ]
        yield directory.name, texts, *sets


def run_cleanlab(matrix, indicators, alpha):
    """Return cleanlab's flags and error scores, from 5-fold logistic regression with the L2 penalty `alpha`."""
    model = OneVsRestClassifier(LogisticRegression(alpha=alpha))
    probabilities = cross_val_predict(model, matrix, indicators, cv=5, method="predict_proba")
    labels = [np.flatnonzero(row).tolist() for row in indicators]
    is_flagged = filter.find_label_issues(labels, probabilities, n_jobs=1)
    return is_flagged, 1 - rank.get_label_quality_scores(labels, probabilities)


def measure_detection():
    rows = {}
    for name, texts, given, truth in load_datasets():
        is_wrong, issues = given != truth, lk.find_label_issues(given, features=texts)
        matrix = TfidfVectorizer(sublinear_tf=True).fit_transform(texts["text"])
        peer_flags, peer_scores = run_cleanlab(matrix, MultiLabelBinarizer().fit_transform(given), alpha=0.1)
        errors = issues.table["error_probability"]
        rows[name] = {
            "average precision": average_precision_score(is_wrong, errors),
            "cleanlab's": average_precision_score(is_wrong, peer_scores),
            "flag precision": is_wrong[issues.table["flagged"]].mean(),
            "cleanlab's flags": is_wrong[peer_flags].mean(),
            "ece": compute_calibration_error(errors, is_wrong),
            "changed in clean table": (lk.clean(texts.assign(label=truth)).table["label"] != truth).mean(),
        }
    return pd.DataFrame(rows)


def embed_texts(name, texts):
    if name in ENGLISH_DATASETS:
        return np.asarray(lk.embed(texts, ENGLISH_ENCODER))
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), min_df=3, sublinear_tf=True)
    return TruncatedSVD(300, random_state=0).fit_transform(vectorizer.fit_transform(texts["text"]))


def generate_training_labels(matrix, given, truth):
    """Yield the name and labels of each treatment. The checks are a random 5%, and then 5% from `next_to_check`."""
    yield "given", given
    yield "true", truth
    cleaning = lk.clean(given.to_frame("label"), features=matrix)
    yield "default", cleaning.table["label"]
    batch_size = len(given) // 20
    sample = truth[cleaning.spot_check.index[:batch_size]]
    cleaning = cleaning.refit(random_gold=sample)
    yield "5% checked", cleaning.table["label"]
    batch = cleaning.next_to_check.head(batch_size)
    yield "10% checked", cleaning.refit(batch.assign(label=truth), sample).table["label"]


def measure_training():
    """Score ridge regression on each treatment's labels against the true labels of four test folds."""
    rows = []
    for name, texts, given, truth in load_datasets():
        matrix, binarizer = embed_texts(name, texts), MultiLabelBinarizer().fit([*given, *truth])
        for train, test in KFold(4, shuffle=True, random_state=0).split(matrix):
            expected = binarizer.transform(truth.iloc[test])
            for treatment, labels in generate_training_labels(
                matrix[train], given.iloc[train], truth.iloc[train]
            ):
                model = RidgeCV().fit(matrix[train], binarizer.transform(labels))
                is_predicted = model.predict(matrix[test]) > 0.5
                f1, error = (
                    f1_score(expected, is_predicted, average="micro"),
                    np.mean(expected != is_predicted),
                )
                label_f1 = f1_score(*map(binarizer.transform, (truth.iloc[train], labels)), average="macro")
                scores = {"micro F1": f1, "cell error": error, "labels' macro F1": label_f1}
                rows.append({"data": name, "treatment": treatment, **scores})
    table = pd.DataFrame(rows).groupby(["treatment", "data"], sort=False).mean().unstack("data")
    for metric in ("micro F1", "cell error"):
        means = table[metric].mean(axis=1)
        table[metric, "gap closed"] = (means - means["given"]) / (means["true"] - means["given"])
    return table.sort_index(axis=1)


def measure_speed(row_count=100_000, column_count=30, class_count=10):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(row_count, column_count))
    is_true = matrix @ rng.normal(size=(column_count, class_count)) > 0.8 * np.sqrt(column_count)
    indicators = (is_true ^ (rng.random(is_true.shape) < 0.02)).astype(int)
    is_wrong, rows = (indicators != is_true).any(axis=1), {}
    methods = {
        "labelkit": lambda: lk.find_label_issues(indicators, features=matrix).table["error_probability"],
        "cleanlab": lambda: run_cleanlab(matrix, indicators, alpha=10)[1],
    }
    for name, compute_scores in methods.items():
        start, cpu_start = time.perf_counter(), time.process_time()
        scores = compute_scores()
        rows[name] = {"seconds": time.perf_counter() - start, "CPU seconds": time.process_time() - cpu_start}
        rows[name]["average precision"] = average_precision_score(is_wrong, scores)
    return pd.DataFrame(rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    measurements = {"detection": measure_detection, "training": measure_training, "speed": measure_speed}
    for measurement in sys.argv[1:] or measurements:
        print(measurements[measurement]().round(4).to_string(), end="\n\n")
