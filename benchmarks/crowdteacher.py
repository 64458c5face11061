"""CrowdTeacher's defaults on real crowds. With the argument `ablation`, also each setting switched off."""

import sys
import warnings
from dataclasses import replace

import pandas as pd
from sklearn.metrics import average_precision_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline

import labelkit as lk
from benchmarks.datasets import DATA, load_datasets, print_table
from benchmarks.peers import build_logistic_pipeline
from labelkit.simulate.paper import make_paper_data, simulate_paper_crowd

ABLATIONS = {
    "no perturbation": {"alpha": 0.0},
    "no forgetting": {"forget_rate": 0.0},
    "forget the whole error rate": {"forget_scale": 1.0},
    "hard targets": {"soft_targets": False},
    "forget across classes": {"per_class": False},
    "fixed partners": {"fresh_partners": False},
    "no class matching": {"match_priors": False},
    "no mixup": {"mixup": False},
    "no weight decay": {"weight_decay": 0.0},
    "no ridge regression": {"ridge": False},
}
PENALTIES = [1_000, 300, 100, 30, 10, 3, 1, 0.3, 0.1, 0.03, 0.01]


def generate_splits():
    """Five runs per set: name, training votes and features, test features and truth."""
    for data in load_datasets("features"):
        if data.name == "music_genre":
            directory = DATA / "features" / data.name
            test = pd.read_csv(directory / "test_features.csv", index_col="item")
            truth = pd.read_csv(directory / "test_truth.csv", index_col="item")["label"][test.index]
            yield from [(data.name, data.votes, data.features, test, truth)] * 5
            continue
        for _, rows in KFold(5, shuffle=True, random_state=0).split(data.truth):
            truth = data.truth.iloc[rows]
            votes = data.votes[~data.votes["item"].isin(truth.index)]
            yield data.name, votes, data.features.drop(truth.index), data.features.loc[truth.index], truth
    for seed in range(5):
        features, truth = make_paper_data(3_600, random_state=100 + seed)
        votes = simulate_paper_crowd(truth[:1_600], tau=0.6, random_state=seed).votes
        yield "synthetic (AUPRC)", votes, features[:1_600], features[1_600:], truth[1_600:]


def fit_tuned_logistic(features, labels):
    """Fit logistic regression with the penalty of least cross-validated log loss on the noisy `labels`."""
    encoder, classifier = (step for _, step in build_logistic_pipeline(features).steps)
    folds = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(
        classifier.set_params(tol=1e-3), {"alpha": PENALTIES}, scoring="neg_log_loss", cv=folds
    )
    return make_pipeline(encoder, search).fit(features.loc[labels.index], labels)


def measure_scores(name, votes, features, test, truth, seed, ablations):
    def score_model(model):
        if "AUPRC" in name:
            return average_precision_score(truth, model.predict_proba(test)[:, 1])
        return (model.predict(test) == truth).mean()

    consensus, labels = lk.aggregate(votes, features=features), lk.aggregate(votes, "dawid-skene").labels
    row = {
        "set": name,
        "logistic on Dawid-Skene": score_model(
            build_logistic_pipeline(features).fit(features.loc[labels.index], labels)
        ),
        "tuned logistic on the consensus": score_model(fit_tuned_logistic(features, consensus.labels)),
    }
    for setting, change in {"CrowdTeacher": {}, **ablations}.items():
        model = lk.CrowdTeacher(recipe=replace(lk.Recipe(), **change), random_state=seed)
        row[setting] = score_model(model.fit(features, consensus))
    return row


if __name__ == "__main__":
    warnings.simplefilter("ignore", lk.InputWarning)
    ablations = ABLATIONS if "ablation" in sys.argv else {}
    rows = [measure_scores(*split, run % 5, ablations) for run, split in enumerate(generate_splits())]
    table = pd.DataFrame(rows).groupby("set").mean().T
    print_table("Test accuracy, mean of 5 runs", table.assign(mean=table.mean(axis=1)))
