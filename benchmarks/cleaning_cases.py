"""Tables to clean: with right labels that a cleaner is tempted to change, and with real errors."""

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits, make_classification

from benchmarks.datasets import DATA


def simulate_gaussians(row_count, class_count, distance, seed=0, shares=None):
    rng = np.random.default_rng(seed)
    labels = rng.choice(class_count, row_count, p=shares)
    return rng.normal(size=(row_count, class_count + 2)) + distance * np.eye(class_count, class_count + 2)[
        labels
    ], labels


def load_binarized_diabetes():
    features, progression = load_diabetes(return_X_y=True)
    return features, (progression > np.median(progression)).astype(int)


def simulate_inseparable_class(row_count=600):
    features, labels = simulate_gaussians(row_count, 3, 4)
    return features, np.where(np.arange(row_count) < 30, 3, labels)


def simulate_rare_positives():
    """20,000 rows, 0.2% of them positive, with means four deviations apart."""
    return simulate_gaussians(20_000, 2, 4 / np.sqrt(2), shares=[0.998, 0.002])


def simulate_binned_measurement(row_count=1_200):
    """The inner classes never get to full agreement, as each has a neighbour on both sides."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(row_count, 3))
    return features, pd.qcut(features[:, 0] + 0.2 * rng.normal(size=row_count), 6, labels=False)


def simulate_predictive_flag(row_count=600):
    """An outcome that follows a yes-or-no column four times in five."""
    rng = np.random.default_rng(0)
    flag = rng.integers(2, size=row_count)
    return np.column_stack([flag, rng.normal(size=(row_count, 3))]), flag ^ (rng.random(row_count) < 0.2)


def simulate_clusters(row_count=2_000):
    return make_classification(row_count, 20, n_informative=8, n_classes=3, flip_y=0, random_state=0)


def simulate_random_outcomes(row_count, seed):
    """Tables whose labels are right, though no features could predict them, by name."""
    rng = np.random.default_rng(seed)
    even, normal = rng.uniform(-1, 1, (row_count, 3)), rng.normal(size=(row_count, 3))
    flags, levels = rng.integers(2, size=(row_count, 4)), rng.integers(5, size=(row_count, 3))
    skewed = rng.exponential(size=(row_count, 2))
    log_odds = {
        "a bounded feature": (even[:, :1], 1.5 * even[:, 0]),
        "a stronger one": (even, 2.5 * even[:, 0]),
        "a skewed feature": (skewed, 1.5 * skewed[:, 0] - 2),
        "four binary features": (flags, (2 * flags - 1) @ rng.uniform(0.5, 1, 4)),
        "three categories": (
            np.eye(5)[levels].reshape(row_count, -1),
            rng.normal(size=5)[levels].sum(axis=1),
        ),
        "an uncommon outcome": (normal, 1.2 * normal[:, 0] - 2),
    }
    tables = {name: (X, (rng.random(row_count) < expit(z)).astype(int)) for name, (X, z) in log_odds.items()}
    return tables | {"ordinal classes": (even, pd.qcut(even[:, 0] + 0.3 * normal[:, 0], 4, labels=False))}


def simulate_heavy_tails():
    labels = np.random.default_rng(0).integers(3, size=4_000)
    return np.random.default_rng(1).standard_t(2, (4_000, 4)) + 3 * np.eye(3, 4)[labels], labels


def simulate_bounded_feature():
    rng = np.random.default_rng(0)
    feature = rng.uniform(-2, 2, 20_000)
    return feature[:, None], (rng.random(20_000) < expit(feature)).astype(int)


def simulate_misleading_features():
    """As with real texts, a model that often errs is also sure of a few of its mistakes."""
    features, labels = simulate_gaussians(20_000, 2, 1.5)
    features[:800] = features[800:1_600]
    return features, labels


def simulate_coincident_classes():
    features, labels = simulate_gaussians(12_000, 3, 4)
    return features, np.where((labels == 0) & (np.arange(12_000) % 5 < 2), 3, labels)


# Correct labels whose agreement curve resembles the plateau of label noise.
FALSE_PLATEAUS = [
    simulate_heavy_tails,
    simulate_bounded_feature,
    simulate_misleading_features,
    simulate_coincident_classes,
]
CORRECT_LABEL_CASES = {
    "digits": lambda: load_digits(return_X_y=True),
    "breast cancer": lambda: load_breast_cancer(return_X_y=True),
    "clusters": simulate_clusters,
    "diabetes": load_binarized_diabetes,
    "five overlapping classes": lambda: simulate_gaussians(1_500, 5, 1.3),
    "forty classes": lambda: simulate_gaussians(1_200, 40, 4),
    "sixty rows": lambda: simulate_gaussians(60, 2, 1.2),
    "binned measurement": simulate_binned_measurement,
    "one telling flag": simulate_predictive_flag,
    "inseparable class": simulate_inseparable_class,
    "rare positives": simulate_rare_positives,
}


def _read(path):
    return pd.read_csv(path, index_col="item")


def load_banking77():
    features = _read(DATA / "text/banking77/features.csv")
    labels = _read(DATA / "text/banking77/truth.csv")["label"][features.index]
    return features, pd.factorize(labels, sort=True)[0]


def generate_real_error_cases():
    """Name, features, given codes and true codes, -1 where unknown. On LLMBar no model beats chance."""
    for path in sorted([*DATA.glob("features/*/annotations.csv"), *DATA.glob("text/*/given.csv")]):
        if path.parent.name != "llmbar_judges":
            first = pd.read_csv(path).drop_duplicates("item").set_index("item")["label"]
            given, classes = pd.factorize(first, sort=True)
            truth = classes.get_indexer(_read(path.parent / "truth.csv")["label"].reindex(first.index))
            yield path.parent.name, _read(path.parent / "features.csv").loc[first.index], given, truth
