"""Test accuracy after cleaning, beside no cleaning and cleanlab's CleanLearning. Test labels are the truth."""

import warnings

import pandas as pd
from cleanlab.classification import CleanLearning
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

import labelkit as lk
from benchmarks.cleaning_cases import CORRECT_LABEL_CASES, generate_real_error_cases
from benchmarks.datasets import print_table
from benchmarks.peers import build_logistic_pipeline

SEEDS = 2
WITH_NOISE = ["digits", "breast cancer", "clusters"]
ESTIMATORS = {
    "logistic": LogisticRegression(max_iter=300),
    "forest": RandomForestClassifier(50, random_state=0),
}


def compare(X, given, truth, seed):
    """`truth` is -1 where it is not known; such rows only train."""
    _, test = train_test_split((truth >= 0).nonzero()[0], test_size=0.3, random_state=seed)
    train = pd.RangeIndex(len(given)).difference(test)
    for name, estimator in ESTIMATORS.items():
        models = {
            "none": clone(estimator),
            "cleanlab": CleanLearning(clone(estimator), seed=seed, find_label_issues_kwargs={"n_jobs": 1}),
            "labelkit": lk.CleanClassifier(estimator, random_state=seed),
        }
        for model in models.values():
            model.fit(X[train], given[train])
        yield {"estimator": name} | {
            key: (m.predict(X[test]) == truth[test]).mean() for key, m in models.items()
        }


def problems():
    for name, make in CORRECT_LABEL_CASES.items():
        X, truth = make()
        yield "no noise", name, scale(X), truth, truth
        for kind in ("uniform", "class", "instance") if name in WITH_NOISE else ():
            yield (
                f"20% {kind}",
                name,
                scale(X),
                lk.add_label_noise(truth, 0.2, kind, features=X if kind == "instance" else None).to_numpy(),
                truth,
            )
    for name, features, given, truth in generate_real_error_cases():
        yield "real errors", name, build_logistic_pipeline(features)[0].fit_transform(features), given, truth


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rows = [
        row | {"noise": noise, "data": name}
        for noise, name, *data in problems()
        for seed in range(SEEDS)
        for row in compare(*data, seed)
    ]
    by_set = pd.DataFrame(rows).groupby(["estimator", "noise", "data"]).mean()
    print_table("Mean test accuracy", by_set.groupby(["estimator", "noise"]).mean())
    changes = by_set[["cleanlab", "labelkit"]].sub(by_set["none"], axis=0)
    print_table("The worst change on any set", changes.groupby("estimator").min(), 4)
    print_table("The change on each set", changes.unstack("estimator"))
