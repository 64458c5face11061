"""Confident learning with each correction of `ConfidentConfig` disabled in turn."""

import warnings
from dataclasses import fields, replace

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.tree import DecisionTreeClassifier

import labelkit as lk
from benchmarks import cleaning_cases as cases
from benchmarks.datasets import DATA, compute_f1, print_table
from labelkit.confident.config import DEFAULT_CONFIG
from labelkit.confident.find import find_issues_from_probabilities
from labelkit.data.labels import build_labels
from labelkit.data.probabilities import align_probabilities


def predict_case(features, truth, given=None, model=None):
    """Return the given labels, the true labels and out-of-sample probabilities."""
    given = truth if given is None else np.asarray(given)
    model = LogisticRegression() if model is None else model
    return given, truth, cross_val_predict(model, features, given, cv=3, method="predict_proba")


def generate_noisy_cases():
    for path in sorted((DATA / "label-errors").glob("*.npz")):
        archive = np.load(path)
        yield archive["given"].astype(int), archive["truth"], archive["pred_probs"].astype(float)
    tables = [
        cases.simulate_gaussians(3_000, 4, 4),
        cases.simulate_gaussians(300, 3, 3),
        cases.simulate_gaussians(2_500, 70, 5),
    ]
    for features, truth in [*tables, cases.simulate_clusters(), load_digits(return_X_y=True)]:
        for noise_type in ("uniform", "class"):
            yield predict_case(features, truth, lk.add_label_noise(truth, 0.2, noise_type))
    features, truth = cases.simulate_gaussians(4_000, 2, 4)
    yield predict_case(features, truth, np.where(np.arange(4_000) % 4 == 0, 1, truth))
    features, truth = cases.simulate_gaussians(6_000, 3, 3, shares=[0.496, 0.496, 0.008])
    features[:, :2] += np.array([[2, 0], [0, 2], [5, 0]])[truth]
    yield predict_case(features, truth, np.where((truth < 2) & (np.arange(6_000) % 5 == 0), 1 - truth, truth))


def generate_correct_cases():
    for build_case in [*cases.CORRECT_LABEL_CASES.values(), *cases.FALSE_PLATEAUS]:
        yield predict_case(*build_case())
    for seed in range(4):
        for features, labels in cases.simulate_random_outcomes(1_000, seed).values():
            yield predict_case(features, labels)
    yield predict_case(*cases.simulate_rare_positives(), model=LogisticRegression(class_weight="balanced"))
    yield predict_case(*cases.simulate_gaussians(20_000, 2, 3 / np.sqrt(2), 3, [0.998, 0.002]))
    yield predict_case(*cases.simulate_gaussians(3_000, 2, 1.5), model=DecisionTreeClassifier(max_depth=1))


def score_case(config, given, truth, values):
    labels, is_wrong = build_labels(given), given != truth
    probabilities = align_probabilities(values, labels.items, labels.items, labels.classes)
    issues = find_issues_from_probabilities(
        labels, probabilities, "auto", is_out_of_sample=True, config=config
    )
    table, is_dropped = issues.table, ~lk.apply_policy(issues).table["kept"]
    return {
        "f1": compute_f1(table["flagged"], is_wrong) if is_wrong.any() else np.nan,
        "brier": ((table["error_probability"] - is_wrong) ** 2).mean(),
        "lower bound": issues.error_range[0],
        "worst class flagged": table["flagged"][~is_wrong].groupby(given[~is_wrong]).mean().max(),
        "worst class dropped": is_dropped[~is_wrong].groupby(given[~is_wrong]).mean().max(),
        "above 0.9": (table["error_probability"][~is_wrong] > 0.9).mean(),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    configs = {"default": DEFAULT_CONFIG} | {
        each.name: replace(DEFAULT_CONFIG, **{each.name: each.metadata["disabled"]})
        for each in fields(DEFAULT_CONFIG)
        if each.metadata
    }
    for title, generate_cases in [("Noisy", generate_noisy_cases), ("Correct", generate_correct_cases)]:
        rows = [
            {"disabled": name, **score_case(config, *case)}
            for case in generate_cases()
            for name, config in configs.items()
        ]
        means = pd.DataFrame(rows).groupby("disabled", sort=False).mean()
        print_table(f"{title} labels: means in percent over {len(rows) // len(configs)} cases", 100 * means)
