"""CrowdTeacher on numbers and label sets."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

import labelkit as lk
from labelkit.training.answer_targets import align_label_set_targets, align_number_targets
from labelkit.training.coteaching import CoTeachingObjective
from labelkit.training.recipe import TrainingConfig
from labelkit.training.table import Preprocessor
from tests.support import run

FAST_RECIPE = lk.Recipe(width=16, epochs=15, learning_rate=0.02, weight_decay=0.1)
ROW_COUNT = 200
CLASSES = np.array(["ash", "elm", "oak"])
FEATURES = pd.DataFrame(
    np.random.default_rng(0).normal(size=(ROW_COUNT, 3)),
    pd.Index([f"item{index:03}" for index in range(ROW_COUNT)], name="item"),
    ["a", "b", "c"],
)
NUMBERS = (500 + 30 * FEATURES["a"] - 20 * FEATURES["b"]).round(2)
INDICATORS = (FEATURES > 0.3).set_axis(CLASSES, axis=1)
LABEL_SETS = pd.Series([set(CLASSES[row].tolist()) for row in INDICATORS.to_numpy()], FEATURES.index)
TRUTH = {"rating": NUMBERS, "multilabel": LABEL_SETS}
ALIGNERS = {"rating": align_number_targets, "multilabel": align_label_set_targets}
MODEL_TYPES = {"rating": lk.CrowdTeacherRegressor, "multilabel": lk.CrowdTeacher}
GOLD_COUNT = 10

for_each_kind = pytest.mark.parametrize("kind", TRUTH)


def add_noise(kind, rng):
    if kind == "rating":
        return (NUMBERS + rng.normal(0, 8, ROW_COUNT)).round(2)
    flipped = INDICATORS.to_numpy() ^ (rng.random(INDICATORS.shape) < 0.1)
    return pd.Series([set(CLASSES[row].tolist()) for row in flipped], FEATURES.index)


def build_audit(kind, **options):
    rng = np.random.default_rng(1)
    votes = pd.concat(add_noise(kind, rng).to_frame("label").assign(annotator=name) for name in "xyz")
    votes = votes.reset_index().sample(frac=0.8, random_state=0).sort_values("item")
    return lk.audit(votes, kind=kind, gold=TRUTH[kind][:GOLD_COUNT], **options)


def build_cleaning(kind, **options):
    labels = add_noise(kind, np.random.default_rng(1))
    if kind == "rating":
        labels.iloc[20:24] = [700.0, 720.0, 290.0, 260.0]
    table = FEATURES.assign(answer=labels)
    return lk.clean(table, "answer", kind=kind, gold=TRUTH[kind][:GOLD_COUNT], **options)


def get_unscaled_values(targets):
    return targets.values * getattr(targets.likelihood, "scale", 1) + getattr(targets.likelihood, "offset", 0)


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FEATURES.to_csv("features.csv")
    return tmp_path


@pytest.fixture
def train_from_files(directory, monkeypatch):
    """Return a function that runs `labelkit train`, and returns the targets of the fit."""
    captured = []

    def record_targets(self, table, targets, recipe, rng):
        captured.append(targets)
        return CoTeachingObjective(table, targets, recipe, TrainingConfig(), "cpu", rng)

    monkeypatch.setattr("labelkit.training.crowdteacher.BaseCrowdTeacher._build_objective", record_targets)

    def train(path):
        result = run("train", path, "--features", "features.csv", "--epochs", 1, "--out", "model")
        assert result.exit_code == 0, result.output
        return captured.pop()

    return train


@parametrize_with_checks([lk.CrowdTeacherRegressor(recipe=FAST_RECIPE)])
def test_regressor_passes_scikit_learn_checks(estimator, check):
    check(estimator)


def test_regressor_predicts_in_label_units_and_ignores_rows_without_certainty():
    is_wrong = np.arange(ROW_COUNT) % 5 == 0
    labels, certainty = NUMBERS.mask(is_wrong, -999), pd.Series(1.0 - is_wrong, NUMBERS.index)
    model = lk.CrowdTeacherRegressor(recipe=FAST_RECIPE).fit(FEATURES[::-1], labels, certainty[::-1])
    assert model.score(FEATURES, NUMBERS) > 0.95


@pytest.mark.parametrize(
    "labels",
    [
        INDICATORS.to_numpy(int),
        INDICATORS.to_numpy(int).tolist(),
        sparse.csr_array(INDICATORS.to_numpy()),
        INDICATORS[::-1],
        LABEL_SETS.tolist(),
        LABEL_SETS.map(sorted).tolist(),
        LABEL_SETS.map(sorted).map("|".join),
    ],
    ids=["array", "nested list", "sparse", "frame", "sets", "lists", "joined"],
)
def test_classifier_predicts_indicator_matrix_for_label_sets(labels):
    model = lk.CrowdTeacher(recipe=FAST_RECIPE).fit(FEATURES, labels)
    assert model.classes_.tolist() in (CLASSES.tolist(), [0, 1, 2])
    assert (model.predict(FEATURES) == INDICATORS.to_numpy()).mean() > 0.95


@pytest.mark.parametrize(
    ("model_type", "labels", "message"),
    [
        (lk.CrowdTeacher, INDICATORS * 2, "0 or 1 for each class"),
        (lk.CrowdTeacher, [None, *LABEL_SETS[1:]], "missing in 1 row"),
        (lk.CrowdTeacher, [set()] * ROW_COUNT, "every label set is empty"),
        (lk.CrowdTeacherRegressor, NUMBERS.mask(NUMBERS.max() == NUMBERS), "finite numbers.* 1 row"),
        (lk.CrowdTeacherRegressor, LABEL_SETS, "finite numbers"),
    ],
)
def test_fit_rejects_invalid_labels(model_type, labels, message):
    with pytest.raises(lk.InputError, match=message):
        model_type().fit(FEATURES, labels)


def test_fit_rejects_result_of_another_kind():
    with pytest.raises(lk.InputError, match="kind='rating'; got one for 'multilabel'"):
        lk.CrowdTeacherRegressor().fit(FEATURES, build_audit("multilabel"))
    for result in (build_audit("rating"), build_cleaning("rating")):
        with pytest.raises(lk.InputError, match="CrowdTeacherRegressor"):
            lk.CrowdTeacher().fit(FEATURES, result)


@for_each_kind
def test_audit_supplies_estimates_and_gold_for_kept_rows(kind):
    audit = build_audit(kind, policy="drop")
    consensus, items = audit.consensus, audit.curated.index
    rows, targets = ALIGNERS[kind](MODEL_TYPES[kind](), FEATURES[::-1], audit, None)
    expected = consensus.scores[["score"]] if kind == "rating" else consensus.probabilities
    np.testing.assert_allclose(get_unscaled_values(targets), expected.loc[items])
    np.testing.assert_array_equal(rows, FEATURES.loc[items])
    np.testing.assert_array_equal(targets.is_gold, items.isin(FEATURES.index[:GOLD_COUNT]))


def test_rating_weight_increases_with_vote_count():
    audit = build_audit("rating")
    _, targets = align_number_targets(lk.CrowdTeacherRegressor(), FEATURES, audit.consensus, None)
    weights = (
        pd.Series(targets.weights, audit.items.index)[~targets.is_gold].groupby(audit.items["votes"]).mean()
    )
    assert weights[1] < weights[2] < weights[3] < 1


def test_cleaning_lowers_weight_of_suspect_numbers():
    cleaning = build_cleaning("rating")
    rows, targets = align_number_targets(lk.CrowdTeacherRegressor(), cleaning.table, cleaning, None)
    assert list(rows) == list(FEATURES)
    assert targets.weights[20:24].max() < 0.2 < 0.8 < np.median(targets.weights)


@for_each_kind
def test_gold_rows_are_selected_despite_largest_loss(kind):
    rows, targets = ALIGNERS[kind](MODEL_TYPES[kind](), FEATURES, build_cleaning(kind), None)
    table = Preprocessor.fit(rows, 0)[1]
    objective = CoTeachingObjective(
        table, targets, lk.Recipe(), TrainingConfig(), "cpu", np.random.default_rng(0)
    )
    objective.forget_rate = 0.5
    objective.prepare_batches([np.arange(ROW_COUNT)])
    losses = torch.arange(targets.labels.size, 0, -1.0)[:, None].repeat(1, 2)
    is_selected = objective.select_rows(torch.arange(ROW_COUNT), losses).view(ROW_COUNT, -1)
    assert is_selected[:GOLD_COUNT].all()
    assert not is_selected[GOLD_COUNT].any()


@for_each_kind
@pytest.mark.parametrize(
    ("build_result", "policy"), [(build_audit, "drop"), (build_cleaning, "auto"), (build_cleaning, "relabel")]
)
def test_train_reads_same_targets_from_directory_as_from_result(kind, build_result, policy, train_from_files):
    result = build_result(kind, policy=policy)
    result.save("out")
    _, expected = ALIGNERS[kind](MODEL_TYPES[kind](), FEATURES, result, None)
    targets = train_from_files("out")
    for name in ("values", "weights", "certainty", "is_gold"):
        np.testing.assert_allclose(getattr(targets, name), getattr(expected, name), atol=1e-3, err_msg=name)


@pytest.mark.parametrize(
    ("kind", "cell", "expected"), [("rating", "7.5", [7.5]), ("multilabel", "ash|oak", [1, 0, 1])]
)
def test_train_uses_edited_label(kind, cell, expected, train_from_files):
    build_audit(kind).save("out")
    curated = pd.read_csv("out/curated.csv", dtype=str, keep_default_na=False)
    row = curated.index[curated["label"] != cell][-1]
    curated.loc[row, "label"] = cell
    curated.to_csv("out/curated.csv", index=False)
    targets = train_from_files("out")
    np.testing.assert_allclose(get_unscaled_values(targets)[row], expected)
    assert targets.weights[row] == 1


def test_train_uses_scores_for_named_levels(train_from_files):
    levels = ["poor", "fair", "good"]
    labels = pd.qcut(NUMBERS, 3, labels=levels)
    votes = pd.concat(labels.to_frame("label").assign(annotator=name) for name in "xy").reset_index()
    lk.audit(votes).save("out")
    np.testing.assert_allclose(
        get_unscaled_values(train_from_files("out"))[:, 0], labels.cat.codes + 1, atol=0.3
    )


@pytest.mark.parametrize(
    ("labels", "options", "kind"),
    [
        (NUMBERS.to_frame("price"), ["--label", "price"], "rating"),
        ((NUMBERS // 50).astype(int).to_frame("label"), ["--kind", "rating"], "rating"),
        (LABEL_SETS.map(sorted).map("|".join).to_frame("label"), [], "multilabel"),
        (INDICATORS.astype(int), ["--label", "ash,elm,oak"], "multilabel"),
    ],
)
def test_train_and_predict_select_model_by_kind(labels, options, kind, directory):
    FEATURES.join(labels).to_csv("table.csv")
    result = run("train", "table.csv", "--features", "table.csv", "--epochs", 5, "--out", "model", *options)
    assert result.exit_code == 0, result.output
    assert run("predict", "model", "features.csv", "--out", "predictions.csv").exit_code == 0
    predictions = pd.read_csv("predictions.csv", index_col="item", keep_default_na=False)
    model = MODEL_TYPES[kind].load("model")
    assert list(model.feature_kinds()) == list(FEATURES)
    if kind == "rating":
        np.testing.assert_allclose(predictions, model.predict(FEATURES)[:, None], rtol=1e-5)
    else:
        assert list(predictions) == ["label", *CLASSES]
        assert predictions["label"].tolist() == [
            "|".join(CLASSES[row == 1]) for row in model.predict(FEATURES)
        ]


@for_each_kind
def test_loaded_model_predicts_as_saved_and_other_estimator_rejects_it(kind, directory):
    model = MODEL_TYPES[kind](recipe=FAST_RECIPE).fit(FEATURES, TRUTH[kind])
    model.save("model")
    np.testing.assert_array_equal(type(model).load("model").predict(FEATURES), model.predict(FEATURES))
    (other_type,) = set(MODEL_TYPES.values()) - {type(model)}
    with pytest.raises(lk.InputError, match=f"with {type(model).__name__}.load"):
        other_type.load("model")


@pytest.mark.parametrize(("kind", "metric"), [("rating", "r2"), ("multilabel", "micro_f1")])
def test_commands_chain_from_clean_to_evaluate(kind, metric, directory):
    def format_labels(labels):
        return labels if kind == "rating" else labels.map(sorted).map("|".join)

    FEATURES.assign(answer=format_labels(add_noise(kind, np.random.default_rng(1)))).to_csv("table.csv")
    format_labels(TRUTH[kind]).rename("label").to_csv("truth.csv")
    for arguments in [
        ("clean", "table.csv", "--label", "answer", "--out", "out"),
        ("train", "out", "--features", "table.csv", "--epochs", 30, "--out", "model"),
        ("predict", "model", "features.csv", "--out", "predictions.csv"),
        ("evaluate", "predictions.csv", "--truth", "truth.csv", "--out", "scores"),
    ]:
        result = run(*arguments)
        assert result.exit_code == 0, result.output
    assert lk.evaluate("predictions.csv", "truth.csv").metrics.loc[metric, "value"] > 0.85
