"""Finding and dropping wrong labels beside cleanlab: on right labels, injected noise and real errors."""

import warnings

import numpy as np
import pandas as pd
from cleanlab import count, filter
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

import labelkit as lk
from benchmarks.cleaning_cases import (
    CORRECT_LABEL_CASES,
    generate_real_error_cases,
    load_banking77,
    simulate_random_outcomes,
)
from benchmarks.datasets import DATA, compute_f1, print_table
from benchmarks.peers import predict_logistic_probabilities

RULES = ["confident_joint", "prune_by_class", "prune_by_noise_rate"]
MODELS = {
    "logistic": LogisticRegression(),
    "forest": RandomForestClassifier(30, random_state=0),
    "neighbours": KNeighborsClassifier(25),
    "naive Bayes": GaussianNB(),
}


def flag_with_cleanlab(given, probabilities, **options):
    return filter.find_label_issues(given, probabilities, n_jobs=1, **options)


def measure_correct_labels():
    rows = {}
    for name, build_case in (CORRECT_LABEL_CASES | {"banking77": load_banking77}).items():
        features, labels = build_case()
        issues = lk.find_label_issues(labels, features=features)
        changed = lk.apply_policy(issues).table["action"] != "keep"
        peer = pd.Series(
            flag_with_cleanlab(labels, predict_logistic_probabilities(pd.DataFrame(features), labels))
        )
        rows[name] = {
            "changed": changed.mean(),
            "worst class": changed.groupby(labels).mean().max(),
            "above 0.9": (issues.table["error_probability"] > 0.9).mean(),
            "low": issues.error_range[0],
            "estimate": issues.error_rate,
            "flagged": issues.table["flagged"].mean(),
            "cleanlab drops": peer.mean(),
            "its worst class": peer.groupby(labels).mean().max(),
        }
    return pd.DataFrame(rows).T


def count_false_drops():
    """In how many tables of each kind the default drops any row: from features, and from a model's pred_probs."""
    rows = []
    for seed, row_count in enumerate([300, 600, 1_000, 2_000] * 3):
        for name, (features, labels) in simulate_random_outcomes(row_count, seed).items():
            found = {"features": lk.find_label_issues(labels, features=features)}
            for key, model in MODELS.items():
                probabilities = cross_val_predict(model, features, labels, method="predict_proba")
                found[key] = lk.find_label_issues(labels, probabilities)
            drops = {key: not lk.apply_policy(issues).table["kept"].all() for key, issues in found.items()}
            rows.append({"kind": name, "tables": 1} | drops)
    return pd.DataFrame(rows).groupby("kind").sum()


def measure_injected_noise():
    rows = {}
    for path in sorted((DATA / "label-errors").glob("*.npz")):
        archive = np.load(path)
        given, probabilities = archive["given"].astype(int), archive["pred_probs"].astype(float)
        is_wrong, issues = given != archive["truth"], lk.find_label_issues(given, probabilities)
        rules = {rule: lk.find_label_issues(given, probabilities, method=rule) for rule in RULES}
        rows[path.stem] = {
            "auto": compute_f1(issues.table["flagged"], is_wrong),
            "gap": abs(issues.error_rate - is_wrong.mean()),
            **{rule: compute_f1(found.table["flagged"], is_wrong) for rule, found in rules.items()},
            "cleanlab": compute_f1(flag_with_cleanlab(given, probabilities), is_wrong),
            "its joint": compute_f1(
                flag_with_cleanlab(given, probabilities, filter_by="confident_learning"), is_wrong
            ),
            "its gap": abs(1 - np.trace(count.estimate_joint(given, probabilities)) - is_wrong.mean()),
        }
    return pd.DataFrame(rows).T


def measure_real_errors():
    rows = {}
    for name, features, given, truth in generate_real_error_cases():
        has_truth, issues = truth >= 0, lk.find_label_issues(given, features=features)
        is_wrong, table = (given != truth)[has_truth], issues.table[has_truth]
        probabilities = predict_logistic_probabilities(features, given)
        error_scores = 1 - probabilities[np.arange(len(given)), given]
        rows[name] = {
            "average precision": average_precision_score(is_wrong, table["error_probability"]),
            "precision": is_wrong[table["flagged"]].mean(),
            "recall": table["flagged"][is_wrong].mean(),
            "low": issues.error_range[0],
            "estimate": issues.error_rate,
            "wrong": is_wrong.mean(),
            "cleanlab AP": average_precision_score(is_wrong, error_scores[has_truth]),
            "its precision": is_wrong[flag_with_cleanlab(given, probabilities)[has_truth]].mean(),
            "its recall": flag_with_cleanlab(given, probabilities)[has_truth][is_wrong].mean(),
        }
    return pd.DataFrame(rows).T


def measure_noisy_digits():
    pixels, digits = load_digits(return_X_y=True, as_frame=True)
    rows = {}
    for kind in ("uniform", "class", "instance"):
        given = lk.add_label_noise(digits, 0.2, kind, features=pixels if kind == "instance" else None)
        is_wrong, is_dropped = given != digits, ~lk.clean(pixels.assign(label=given)).cleaned.table["kept"]
        peer = flag_with_cleanlab(given.to_numpy(), predict_logistic_probabilities(pixels, given))
        rows[kind] = {
            "wrong gone": is_dropped[is_wrong].mean(),
            "right gone": is_dropped[~is_wrong].mean(),
            "cleanlab: wrong gone": peer[is_wrong].mean(),
            "cleanlab: right gone": peer[~is_wrong].mean(),
        }
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    warnings.simplefilter("ignore", lk.InputWarning)
    print_table("Right labels, as shares of the rows", measure_correct_labels())
    print_table("Random outcomes: tables that lose a row", count_false_drops())
    print_table("Digits with 20% noise", measure_noisy_digits())
    for title, table in [
        ("F1 on CIFAR-10 with injected noise", measure_injected_noise()),
        ("Real errors", measure_real_errors()),
    ]:
        print_table(title, pd.concat([table, table.mean().to_frame("mean").T]))
