"""The cleaning of numbers: `python -m benchmarks.numbers_cleaning [real|simulated|speed] [--encoder NAME]`."""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import RidgeCV
from sklearn.metrics import average_precision_score
from sklearn.model_selection import KFold

import labelkit as lk
from benchmarks.datasets import compute_calibration_error, print_table

THRESHOLDS = {"air_quality": 1, "body_weight": 8, "politeness": 7, "valence": 1}
MAX_GAP_ROWS = 4_000


def load_set(name):
    directory = Path(os.environ["LABELKIT_DATA"]) / "regression" / name
    features, given, truth = (
        pd.read_csv(directory / f"{stem}.csv", index_col="item") for stem in ("features", "given", "truth")
    )
    return features, given["label"], truth["label"]


def build_matrix(features, encoder):
    if "text" not in features:
        table = pd.get_dummies(features).astype(float)
        return (table - table.mean()) / table.std()
    if encoder:
        return pd.DataFrame(np.asarray(lk.embed(features["text"], encoder)), features.index)
    terms = TfidfVectorizer(min_df=2, sublinear_tf=True).fit_transform(features["text"])
    return pd.DataFrame(TruncatedSVD(200, random_state=0).fit_transform(terms), features.index)


def measure_gap(matrix, given, truth, tolerance):
    """Return the test RMSE of ridge regression by source of labels, and the quality of the checked estimates."""
    rows = []
    for seed, (train, test) in enumerate(KFold(4, shuffle=True, random_state=0).split(matrix[:MAX_GAP_ROWS])):
        features, labels, true_labels = matrix.iloc[train], given.iloc[train], truth.iloc[train]
        sample = true_labels.sample(frac=0.05, random_state=seed)
        table = features.rename(columns=str).assign(label=labels)
        default = lk.clean(table, "label", kind="rating", tolerance=tolerance)
        sampled = default.refit(random_gold=sample)
        checked = sampled.refit(true_labels[sampled.next_to_check.index[: len(sample)]], sample)
        sources = {
            "given": labels,
            "default": default.table["label"],
            "5%": sampled.table["label"],
            "10%": checked.table["label"],
            "true": true_labels,
        }
        row = {}
        for name, targets in sources.items():
            model = RidgeCV(np.geomspace(0.01, 1e4, 13)).fit(features.to_numpy(), targets)
            row[name] = np.sqrt(np.mean((model.predict(matrix.to_numpy()[test]) - truth.iloc[test]) ** 2))
        is_wrong, (low, high) = (labels - true_labels).abs() > tolerance, sampled.issues.error_range
        probabilities = sampled.issues.table["error_probability"].drop(sample.index)
        row["AP at 5%"] = average_precision_score(is_wrong.drop(sample.index), probabilities)
        row["ECE at 5%"] = compute_calibration_error(
            probabilities.to_numpy(), is_wrong.drop(sample.index).to_numpy()
        )
        rows.append(row | {"coverage": low <= is_wrong.mean() <= high})
    return pd.DataFrame(rows).mean()


def run_real(encoder):
    rows = {}
    for name, threshold in THRESHOLDS.items():
        features, given, truth = load_set(name)
        table = lk.find_label_issues(
            given, features=features, kind="rating", encoder=encoder if "text" in features else None
        ).table
        is_wrong = (given - truth).abs() > threshold
        clean = lk.find_label_issues(truth, features=features, kind="rating")
        gap = measure_gap(build_matrix(features, encoder), given, truth, threshold)
        rows[name] = {
            "AP": average_precision_score(is_wrong, table["error_probability"]),
            "ECE": compute_calibration_error(table["error_probability"].to_numpy(), is_wrong.to_numpy()),
            "gap / RMSE": 1 - gap["true"] / gap["given"],
            "RMSE ratio": gap["default"] / gap["given"],
            "gap at 5%": (gap["given"] - gap["5%"]) / (gap["given"] - gap["true"]),
            "gap at 10%": (gap["given"] - gap["10%"]) / (gap["given"] - gap["true"]),
            **gap[["AP at 5%", "ECE at 5%", "coverage"]],
            "clean flagged": clean.table["flagged"].mean(),
            "clean changed": (lk.apply_policy(clean).labels != truth).mean(),
        }
    print_table("Real errors", pd.DataFrame(rows).T)


def simulate_targets(row_count, seed=0):
    """Return features, and correct targets of several distributions by name."""
    rng = np.random.default_rng(seed)
    features = pd.DataFrame(rng.normal(size=(row_count, 6))).add_prefix("x")
    x0, x1, x2, x3 = features.to_numpy().T[:4]
    signal, noise = 0.7 * x0 + 0.5 * x1 + 0.3 * np.sin(2 * x2), rng.normal(size=row_count)
    targets = {
        "normal": (170 + 12 * signal + 3 * noise).round(1),
        "log-normal": np.exp(10 + signal + 0.3 * noise).round(),
        "growing noise": ((100 + 25 * signal).clip(5) * (1 + 0.1 * noise)).round(2),
        "noise by feature": (50 + 10 * signal + np.where(x3 > 1, 8, 1) * noise).round(2),
        "Poisson": rng.poisson(np.exp(signal)),
        "overdispersed": rng.poisson(np.exp(2 + signal) * rng.gamma(2, 0.5, row_count)),
        "zero-inflated": (np.exp(4 + signal + 0.5 * noise) * (rng.random(row_count) < 0.4)).round(2),
        "heavy tails": (20 * signal + 3 * rng.standard_t(3, row_count)).round(2),
        "no signal": rng.exponential(100, row_count).round(1),
    }
    return features, {name: pd.Series(values, dtype=float) for name, values in targets.items()}


def run_simulated():
    features, targets = simulate_targets(3_000)
    rng, rows = np.random.default_rng(1), {}
    for name, truth in targets.items():
        clean = lk.find_label_issues(truth, features=features, kind="rating")
        corruptions = [truth * 10, truth * 2.20462, -999, rng.permutation(truth)]
        given = pd.Series(
            np.choose(rng.choice(5, len(truth), p=[0.92, *[0.02] * 4]), [truth, *corruptions])
        ).round(2)
        issues = lk.find_label_issues(given, features=features, kind="rating")
        is_wrong, table = given != truth, issues.table
        rows[name] = {
            "clean flagged": clean.table["flagged"].mean(),
            "clean changed": (lk.apply_policy(clean).labels != truth).mean(),
            "AP": average_precision_score(is_wrong, table["error_probability"]),
            "precision": is_wrong[table["flagged"]].mean(),
            "ECE": compute_calibration_error(table["error_probability"].to_numpy(), is_wrong.to_numpy()),
            "right changed": (lk.apply_policy(issues).labels != given)[~is_wrong].mean(),
            "wrong changed": (lk.apply_policy(issues).labels != given)[is_wrong].mean(),
        }
    print_table("Simulated tables, clean and with 8% errors", pd.DataFrame(rows).T)


def run_speed():
    from cleanlab.regression.learn import CleanLearning

    features, targets = simulate_targets(100_000)
    matrix, labels = features.to_numpy(), targets["normal"].to_numpy()
    boosting = HistGradientBoostingRegressor(random_state=0)
    calls = {
        "labelkit": lambda: lk.find_label_issues(labels, features=matrix, kind="rating").table,
        "CleanLearning, linear": lambda: CleanLearning(seed=0).find_label_issues(matrix, labels),
        "CleanLearning, boosting": lambda: CleanLearning(boosting, seed=0).find_label_issues(matrix, labels),
    }
    lk.find_label_issues(labels[:100], features=matrix[:100], kind="rating")  # imports
    for name, call in calls.items():
        start = time.process_time()
        call()
        print(f"{name}: {time.process_time() - start:.1f} CPU seconds", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["real", "simulated", "speed"])
    parser.add_argument("--encoder")
    arguments = parser.parse_args()
    {"real": lambda: run_real(arguments.encoder), "simulated": run_simulated, "speed": run_speed}[
        arguments.part
    ]()
