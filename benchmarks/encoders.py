"""Pretrained encoders: speed, label errors, harm to right labels, and training.

CrowdTeacher's settings for embeddings were chosen on other splits of the two sets in `training`.

Usage: python -m benchmarks.encoders [texts] [images] [errors] [harm] [training]
"""

import os
import sys
import tempfile
import time
import warnings
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict, train_test_split
from sklearn.preprocessing import normalize

import labelkit as lk
from benchmarks.datasets import DATA, compute_f1, print_table
from labelkit.encoders.selection import ENGLISH_MODEL, IMAGE_MODEL

PHOTOS = DATA / "images/cifar10/photos"
PENALTIES = [1 / 0.3, 1, 1 / 3, 0.1]


def read_column(name, file):
    return pd.read_csv(DATA / "text" / name / f"{file}.csv", index_col="item").iloc[:, 0]


def flip_to_similar_class(texts, truth, noise_rate, seed):
    """Flip a `noise_rate` proportion of the labels to the class with the most similar TF-IDF centroid."""
    codes, classes = pd.factorize(truth, sort=True)
    tfidf = TfidfVectorizer(sublinear_tf=True).fit_transform(texts.fillna(""))
    centroids = normalize(np.eye(len(classes))[codes].T @ tfidf)
    most_similar_class = (centroids @ centroids.T - 2 * np.eye(len(classes))).argmax(axis=1)
    is_flipped = np.random.default_rng(seed).random(len(codes)) < noise_rate
    return pd.Series(classes[np.where(is_flipped, most_similar_class[codes], codes)], truth.index)


def load_text_set(name, seed=0):
    """The texts, their noisy labels and the truth."""
    texts, truth = read_column(name, "features"), read_column(name, "truth")
    texts = texts[truth.index]
    given = (
        flip_to_similar_class(texts, truth, 0.1, seed) if name == "banking77" else read_column(name, "given")
    )
    return texts, given[truth.index], truth


def load_image_set():
    truth = pd.read_csv(PHOTOS.parent / "truth.csv", index_col="item")["label"]
    paths = pd.Series([str(PHOTOS / item) for item in truth.index], truth.index, name="image")
    return paths, pd.Series(truth.index.str.split("/").str[0], truth.index), truth


def measure_time(function):
    wall, cpu = time.perf_counter(), time.process_time()
    return function(), time.perf_counter() - wall, time.process_time() - cpu


def compare_speed(title, values, peer):
    """Both sides load their model inside the timing, after a small run has done the imports and downloads."""
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, LABELKIT_CACHE=f"{folder}/first"):
        lk.embed(values[:8]), peer(values[:8])
        os.environ["LABELKIT_CACHE"] = folder
        functions = {"peer": peer, "labelkit": lk.embed, "labelkit, cached": lk.embed}
        runs = {name: measure_time(partial(function, values)) for name, function in functions.items()}
    table = pd.DataFrame({name: run[1:] for name, run in runs.items()}, ["seconds", "CPU seconds"]).T
    print_table(title, table.join((table.loc["peer"] / table).add_prefix("ratio of ")), 2)
    cosines = (normalize(runs["peer"][0]) * runs["labelkit"][0]).sum(axis=1)
    print(f"Cosine with the peer: mean {cosines.mean():.4f}, lowest {cosines.min():.4f}")


def benchmark_texts():
    from sentence_transformers import SentenceTransformer

    values = read_column("banking77", "features").fillna("?").tolist()
    compare_speed(
        "10,000 short texts",
        values,
        lambda texts: SentenceTransformer(ENGLISH_MODEL, device="cpu").encode(texts),
    )


def benchmark_images():
    import torch
    from PIL import Image
    from transformers import AutoImageProcessor, AutoModel

    from labelkit.encoders.torch_model import select_device_and_dtype

    @torch.inference_mode()
    def peer(paths):
        processor, model = (
            AutoImageProcessor.from_pretrained(IMAGE_MODEL),
            AutoModel.from_pretrained(IMAGE_MODEL),
        )
        batches = (
            [Image.open(path) for path in paths[start : start + 16]] for start in range(0, len(paths), 16)
        )
        return np.vstack([model(**processor(batch, return_tensors="pt")).pooler_output for batch in batches])

    values = load_image_set()[0].tolist()[: int(os.environ.get("N_IMAGES", 1_000))]
    compare_speed(f"{len(values):,} images; labelkit uses {select_device_and_dtype()}", values, peer)


def generate_cleanlab_flags(values, given):
    """With the better of two penalties, as judged by the truth."""
    from cleanlab.filter import find_label_issues

    codes, vectors = pd.factorize(given)[0], lk.embed(values)
    for penalty in (1 / 3, 0.1):
        model = LogisticRegression(alpha=penalty, max_iter=1_000)
        probabilities = cross_val_predict(model, vectors, codes, cv=5, method="predict_proba")
        yield find_label_issues(codes, probabilities, n_jobs=1)


def clean_column(values, labels, encoder="auto"):
    return lk.clean(pd.DataFrame({values.name: values, "label": labels}), "label", encoder=encoder)


def benchmark_errors():
    sets = {"banking77": load_text_set("banking77"), "cifar10": load_image_set()}
    rows = {}
    for name, (values, given, truth) in sets.items():
        score = partial(compute_f1, is_wrong=given != truth)
        cleaning, seconds, _ = measure_time(partial(clean_column, values, given))
        rows[name] = {
            "labelkit": score(cleaning.issues.table["flagged"]),
            "words alone": score(clean_column(values, given, None).issues.table["flagged"])
            if name != "cifar10"
            else None,
            "cleanlab": max(map(score, generate_cleanlab_flags(values, given))),
            "seconds": seconds,
        }
    print_table("F1 of the flags", pd.DataFrame(rows, dtype=float).T)


def benchmark_harm():
    """The published labels stand for right ones. Then the test accuracy that default cleaning costs or gains."""
    sets = {name: load_text_set(name) for name in ("banking77", "noisy_ag_news", "hausa_news")} | {
        "cifar10": load_image_set()
    }
    rows = {}
    for name, (values, given, truth) in sets.items():
        vectors = pd.DataFrame(lk.embed(values), values.index)
        train, test = train_test_split(truth.index.to_numpy(), test_size=0.2, random_state=0)

        def compute_accuracy(labels, vectors=vectors, truth=truth[test]):
            model = LogisticRegression(alpha=0.1, max_iter=1_000).fit(vectors.loc[labels.index], labels)
            return 100 * model.score(vectors.loc[truth.index], truth)

        for kind, labels in {"right": truth[train], "noisy": given[train]}.items():
            cleaning = clean_column(values[train], labels)
            is_changed = cleaning.table["label"].reindex(train) != labels
            rows[name, kind] = {
                "changed": is_changed.mean(),
                "of one class": is_changed.groupby(labels).mean().max(),
                "above 0.9": (cleaning.issues.table["error_probability"] > 0.9).mean(),
                "low end": cleaning.issues.error_range[0],
                "wrong": (labels != truth[train]).mean(),
                "points gained": compute_accuracy(cleaning.table["label"]) - compute_accuracy(labels),
            }
    print_table("Default cleaning with an encoder", pd.DataFrame(rows).T)


def benchmark_training():
    """The regression's penalty is tuned by cross-validation on the noisy labels."""
    rows = {}
    for name in ("noisy_ag_news", "banking77"):
        for seed in range(2):
            texts, given, truth = load_text_set(name, seed)
            train, test = train_test_split(truth.index.to_numpy(), test_size=0.2, random_state=seed)
            vectors = pd.DataFrame(lk.embed(texts), texts.index)
            models = {
                "CrowdTeacher": (lk.CrowdTeacher(encoder="auto"), texts),
                "on lk.embed's array": (lk.CrowdTeacher(), vectors),
                "regression": (
                    GridSearchCV(LogisticRegression(max_iter=1_000), {"alpha": PENALTIES}, cv=3),
                    vectors,
                ),
            }
            rows[name, seed] = {
                title: 100
                * model.fit(features.loc[train], given[train]).score(features.loc[test], truth[test])
                for title, (model, features) in models.items()
            }
    print_table("Test accuracy, mean of two splits", pd.DataFrame(rows).T.groupby(level=0).mean(), 1)


if __name__ == "__main__":
    warnings.simplefilter("ignore", lk.InputWarning)
    for name in sys.argv[1:] or ["texts", "images", "errors", "harm", "training"]:
        globals()[f"benchmark_{name}"]()
