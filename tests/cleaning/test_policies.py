from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import labelkit as lk
from benchmarks import cleaning_cases as cases
from labelkit.models.out_of_sample import CrossValidator
from tests.support import sample_truth, simulate_probabilities

TRUTH = sample_truth(900, 3)
GIVEN = lk.add_label_noise(TRUTH, 0.2, "class", random_state=1)
PROBABILITIES = simulate_probabilities(TRUTH, 3.0, seed=2)
POLICIES = ["drop", "relabel", "reweight"]


@pytest.mark.parametrize("policy", POLICIES)
def test_policy_improves_labels_and_logs_every_change(policy):
    cleaned = lk.apply_policy(lk.find_label_issues(GIVEN, PROBABILITIES), policy)
    assert np.average(cleaned.labels == TRUTH[cleaned.labels.index], weights=cleaned.weights) > 0.93
    changed = cleaned.table.index[cleaned.table["action"] == policy]
    assert set(changed) <= set(cleaned.log.index)
    assert cleaned.log.loc[changed, "reason"].str.fullmatch(r"error probability \d+%").all()
    assert (cleaned.table["label"] == GIVEN).drop(changed).all()
    assert cleaned.table["kept"].all() == (policy != "drop")


def test_drop_policy_restores_class_prior():
    cleaned = lk.apply_policy(lk.find_label_issues(GIVEN, PROBABILITIES), "drop")
    prior = cleaned.weights.groupby(cleaned.labels).sum() / cleaned.weights.sum()
    np.testing.assert_allclose(prior, TRUTH.value_counts(normalize=True).sort_index(), atol=0.02)


@pytest.mark.parametrize("policy", ["auto", *POLICIES])
def test_policy_preserves_gold_labels(policy):
    gold = pd.concat([GIVEN[GIVEN != TRUTH][:5], TRUTH[GIVEN != TRUTH][5:10]])
    cleaned = lk.apply_policy(lk.find_label_issues(GIVEN, PROBABILITIES, gold=gold), policy)
    assert cleaned.labels[gold.index].tolist() == gold.tolist()


@pytest.mark.parametrize("policy", ["drop", "relabel"])
def test_policy_keeps_minimum_rows_per_class(policy):
    given = TRUTH.mask(TRUTH.index < 12, 3)
    probabilities = pd.DataFrame(np.eye(4)[TRUTH] * 0.9 + [0.1 / 3, 0.1 / 3, 0.1 / 3, 0])
    issues = lk.find_label_issues(given, probabilities, method="confident_joint")
    assert issues.table["flagged"][:12].all()
    assert (lk.apply_policy(issues, policy).labels == 3).sum() == 3


@parametrize_with_checks([lk.CleanClassifier(LogisticRegression())])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_classifier_improves_nearest_neighbor_accuracy(blobs):
    features, truth = blobs
    gains = []
    for seed in range(5):  # at 200 rows, about one noise sample in seven leaves the errors unproven
        given, nearest = lk.add_label_noise(truth[:200], 0.25, random_state=seed), KNeighborsClassifier(1)
        cleaned = lk.CleanClassifier(nearest).fit(features[:200], given).score(features[200:], truth[200:])
        gains.append(cleaned - nearest.fit(features[:200], given).score(features[200:], truth[200:]))
    assert min(gains) >= 0
    assert np.mean(gains) > 0.1


def test_classifier_refits_text_pipeline():
    texts = [f"{word} and so on {i}" for i in range(30) for word in ("good", "bad")]
    model = lk.CleanClassifier(make_pipeline(TfidfVectorizer(), LogisticRegression()))
    assert model.fit(texts, ["no", "no"] + ["yes", "no"] * 29).issues_.ranked.index.tolist() == [0]
    assert model.fit(texts[:40], [1, 0] * 20).issues_.n_flagged == 0
    assert model.predict(["good"]).tolist() == [1]


def test_classifier_keeps_proven_errors_without_validation_gain(blobs):
    model = lk.CleanClassifier(DummyClassifier(strategy="constant", constant=0))
    model.fit(blobs[0], lk.add_label_noise(pd.factorize(blobs[1])[0], 0.2).to_numpy())
    assert model.issues_.error_range[0] > 0.1
    assert model.cleaned_.table["kept"].all()
    assert "but dropping" in model.cleaned_.explanation
    assert len(model.cleaned_.log) == model.issues_.n_flagged


def test_classifier_equals_estimator_on_correct_labels():
    features, labels = cases.simulate_gaussians(300, 3, 1.3)
    forest = RandomForestClassifier(5, random_state=0)
    model = lk.CleanClassifier(forest).fit(features, labels)
    np.testing.assert_array_equal(
        model.predict_proba(features), forest.fit(features, labels).predict_proba(features)
    )


def test_nested_probabilities_ignore_held_out_labels(blobs):
    rows = CrossValidator(blobs[0], pd.factorize(blobs[1])[0]).validation_sample
    _, test, probabilities = next(rows.iter_nested_splits(3))
    labels = rows.labels.copy()
    labels[test] = 0
    np.testing.assert_array_equal(next(replace(rows, labels=labels).iter_nested_splits(3))[2], probabilities)


@pytest.mark.parametrize("weighted", [False, True])
def test_validation_reuses_only_equivalent_cross_validation_fits(weighted, blobs, monkeypatch):
    features, labels = blobs[0], lk.add_label_noise(blobs[1], 0.2)
    row_counts, fit = [], DecisionTreeClassifier.fit

    def record_fit(self, X, y, sample_weight=None):
        row_counts.append(len(y))
        return fit(self, X, y, sample_weight)

    monkeypatch.setattr(DecisionTreeClassifier, "fit", record_fit)
    model = lk.CleanClassifier(DecisionTreeClassifier())
    weights = np.linspace(0.5, 1.5, len(labels)) if weighted else None
    explanation = model.fit(features, labels, sample_weight=weights).cleaned_.explanation
    fit_count = len(row_counts)
    monkeypatch.setattr("labelkit.cleaning.classifier._HeldOutScorer.record_fit", lambda *_: None)
    assert model.fit(features, labels, sample_weight=weights).cleaned_.explanation == explanation
    assert "held-out accuracy" in explanation
    assert (len(row_counts) == 2 * fit_count) == weighted


def test_classifier_passes_sample_weights_to_estimator(blobs):
    features, truth = blobs
    weights = truth.map({"ant": 1.0, "bee": 20.0, "cat": 1.0}).mask(np.arange(300) < 10, 0)
    model = lk.CleanClassifier().fit(features, truth, sample_weight=weights[::-1])
    plain = LogisticRegression(max_iter=1000).fit(features, truth, sample_weight=weights)
    np.testing.assert_allclose(model.predict_proba(features), plain.predict_proba(features), atol=0.01)
    assert model.issues_.table.index.equals(truth.index[10:])
    with pytest.raises(lk.InputError, match="needs sample_weight"):
        lk.CleanClassifier(KNeighborsClassifier()).fit(features, truth, sample_weight=weights)


def test_classifier_improves_accuracy_with_overlapping_classes():
    features, truth = cases.simulate_clusters()
    held_out, gains = (features[1_400:], truth[1_400:]), []
    for seed in range(4):  # on many noise samples, no gain is proven and every row is kept
        given = lk.add_label_noise(truth, 0.2, "class", random_state=seed).to_numpy()
        cleaned = lk.CleanClassifier().fit(features[:1_400], given[:1_400])
        plain = LogisticRegression().fit(features[:1_400], given[:1_400])
        gains.append(cleaned.score(*held_out) - plain.score(*held_out))
    assert min(gains) >= 0
    assert np.mean(gains) > 0.02


@pytest.mark.parametrize("names", [["no", "yes"], [1, 2]])
def test_class_weights_match_by_name_in_cross_validation(names):
    features, codes = cases.simulate_gaussians(300, 2, 1)
    labels = np.array(names)[codes]
    weighted = make_pipeline(LogisticRegression(class_weight={names[0]: 1, names[1]: 50}))
    assert lk.find_label_issues(labels, features=features, classifier=weighted).thresholds[names[1]] > 0.9
    assert (lk.CleanClassifier(weighted).fit(features, labels).predict(features) == names[1]).mean() > 0.9


@pytest.mark.parametrize("rare_row_count", [2, 5])
def test_classifier_calibrates_estimator_with_rare_class(rare_row_count, blobs):
    features, labels = blobs[0], blobs[1].mask(np.arange(300) < rare_row_count, "dog")
    model = lk.CleanClassifier(SVC()).fit(features, labels)
    assert model.cleaned_.table["kept"].all()
    assert model.score(features, labels) > 0.9


def test_classifier_rejects_blank_labels(blobs):
    features, labels = blobs
    with pytest.raises(lk.InputError, match="blank in 5 rows"):
        lk.CleanClassifier().fit(features, labels.mask(np.arange(len(labels)) < 5, ""))
