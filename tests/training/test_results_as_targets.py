"""Training on the result of an audit or a cleaning, and the state of a loaded model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import labelkit as lk
from labelkit.core.arrays import take_per_row
from labelkit.training.baselines import CrowdLayerMW
from labelkit.training.targets import align_targets
from labelkit.workflows.train import train_model
from tests.support import run

pytestmark = pytest.mark.filterwarnings("ignore::labelkit.InputWarning")


@pytest.fixture(scope="module")
def table():
    """Two separate clusters, with 15% of the labels flipped."""
    rng, truth = np.random.default_rng(0), np.arange(200) % 2
    labels = np.array(["cat", "dog"])[truth ^ (rng.random(200) < 0.15)]
    columns = {"size": truth * 8 + rng.normal(size=200), "site": rng.choice(["north", "south"], 200)}
    return pd.DataFrame(
        columns | {"label": labels}, pd.Index([f"i{row:03}" for row in range(200)], name="item")
    )


@pytest.mark.parametrize("policy", ["drop", "relabel"])
def test_targets_match_curated_rows_of_audit(table, policy):
    features = table[["size"]]
    votes = table["label"].reset_index().assign(annotator=np.arange(200) % 5)
    audit = lk.audit(votes, features=features, method="majority", policy=policy)
    assert not audit.curated["label"].equals(audit.items["label"])
    kept_features = features.loc[audit.curated.index]
    for input_features in (
        features,
        features[::-1],
        features.to_numpy(),
        kept_features,
        kept_features.to_numpy(),
    ):
        rows, targets = align_targets(lk.CrowdTeacher(), input_features, audit, None)
        np.testing.assert_array_equal(rows, kept_features)
        for codes in (targets.labels, targets.values.argmax(axis=1)):
            assert targets.classes[codes].tolist() == audit.curated["label"].tolist()
    CrowdLayerMW(recipe=lk.Recipe(epochs=1)).fit(features, audit)


@pytest.mark.parametrize("policy", ["drop", "relabel", "reweight"])
def test_targets_match_cleaned_table_without_ignored_columns(table, policy):
    cleaning = lk.clean(table, policy=policy, ignore=["site"])
    expected = cleaning.table
    assert not expected.equals(table)
    for input_features in (table, table.reset_index(), expected, table[["size"]].to_numpy()):
        rows, targets = align_targets(lk.CrowdTeacher(), input_features, cleaning, None)
        np.testing.assert_array_equal(rows, expected[["size"]])
        assert targets.classes[targets.labels].tolist() == expected["label"].tolist()
        probabilities = cleaning.probabilities.loc[expected.index, targets.classes].to_numpy()
        np.testing.assert_allclose(targets.values, probabilities, atol=1e-6)
        np.testing.assert_allclose(targets.certainty, take_per_row(probabilities, targets.labels), atol=1e-6)


def test_targets_of_cleaned_labels_have_weights_as_certainty(table):
    cleaned = lk.clean(table, policy="reweight").cleaned
    _, targets = align_targets(lk.CrowdTeacher(), table[["size"]], cleaned, None)
    np.testing.assert_array_equal(targets.certainty, cleaned.weights)
    assert targets.certainty.min() < 0.5


@pytest.fixture
def capture_targets(monkeypatch, tmp_path):
    """Return a function that runs `train` on its arguments, and returns the targets and the notes."""
    monkeypatch.chdir(tmp_path)
    captured = []

    def record_targets(*arguments):
        captured.append(align_targets(*arguments))
        return captured[-1]

    def capture(labels, features="table.csv"):
        result = train_model(Path(labels), Path(features), Path("model"), epochs=1)
        return captured[-1][1], " ".join(result.notes)

    monkeypatch.setattr("labelkit.training.estimator.align_targets", record_targets)
    return capture


def run_workflow(command, table, policy):
    """Run `audit` or `clean` with gold labels on the first 20 rows. Return the result and its file's stem."""
    table.to_csv("table.csv")
    gold = pd.Series(np.array(["cat", "dog"])[np.arange(20) % 2], table.index[:20], name="label")
    if command == "clean":
        return lk.clean("table.csv", policy=policy, gold=gold), "cleaned"
    votes = table["label"].reset_index().assign(annotator=np.arange(200) % 5)
    return lk.audit(votes, features=table[["size"]], policy=policy, gold=gold), "curated"


@pytest.mark.parametrize(
    ("command", "policy", "table_format"),
    [
        ("audit", "drop", "csv"),
        ("audit", "relabel", "parquet"),
        ("clean", "drop", "parquet"),
        ("clean", "relabel", "csv"),
        ("clean", "reweight", "csv"),
    ],
)
def test_train_on_output_directory_matches_fit_on_result(
    table, capture_targets, command, policy, table_format
):
    result, _ = run_workflow(command, table, policy)
    result.save("out", table_format)
    targets, notes = capture_targets("out")
    _, expected = align_targets(lk.CrowdTeacher(), table[["size"]], result, None)
    for name in ("labels", "values", "certainty", "priors", "is_gold"):
        np.testing.assert_allclose(getattr(targets, name), getattr(expected, name), atol=1e-5, err_msg=name)
    assert np.flatnonzero(targets.is_gold).tolist() == list(range(20))
    assert f"probabilities.{table_format}" in notes


@pytest.mark.parametrize("command", ["audit", "clean"])
def test_train_uses_edited_labels_and_saved_probabilities_of_other_rows(table, capture_targets, command):
    result, stem = run_workflow(command, table, "drop")
    result.save("out")
    saved, _ = capture_targets("out")
    rows = pd.read_csv(f"out/{stem}.csv")
    rows.loc[[0, 30], "label"] = rows["label"][[0, 30]].map({"cat": "dog", "dog": "cat"})
    rows[:-1][::-1].to_csv(f"out/{stem}.csv", index=False)
    targets, notes = capture_targets(f"out/{stem}.csv")
    expected = saved.values[:-1].copy()
    expected[[0, 30]] = np.eye(2)[1 - saved.labels[[0, 30]]]
    np.testing.assert_allclose(targets.values[::-1], expected)
    assert np.flatnonzero(targets.is_gold[::-1]).tolist() == list(range(1, 20))
    assert "except for 2 rows" in notes


def test_train_matches_rows_without_ids_until_one_is_removed(table, capture_targets):
    table.to_csv("table.csv", index=False)
    cleaning = lk.clean("table.csv", policy="drop")
    cleaning.save("out")
    targets, _ = capture_targets("out", "out/cleaned.csv")
    assert len(targets.labels) < len(table)
    expected = cleaning.probabilities.loc[cleaning.table.index, targets.classes]
    np.testing.assert_allclose(targets.values, expected, atol=1e-5)
    pd.read_csv("out/cleaned.csv")[1:].to_csv("out/cleaned.csv", index=False)
    targets, notes = capture_targets("out", "out/cleaned.csv")
    assert targets.certainty.min() == 1
    assert "rows without ids" in notes


def test_train_ignores_edited_probabilities(table, capture_targets):
    run_workflow("clean", table, "drop")[0].save("out")
    Path("out/probabilities.csv").write_text("item\n")
    targets, notes = capture_targets("out")
    assert targets.certainty.min() == 1
    assert "probabilities.csv was edited" in notes


def test_train_command_excludes_columns_ignored_by_clean(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table.to_csv("table.csv")
    lk.clean("table.csv", ignore=["site"]).save("out")
    pd.read_csv("out/cleaned.csv")[1:].to_csv("out/cleaned.csv", index=False)
    for features in ("out/cleaned.csv", "table.csv"):
        assert (
            run("train", "out/cleaned.csv", "--features", features, "--epochs", 1, "--out", "m").exit_code
            == 0
        )
        assert list(lk.CrowdTeacher.load("m").feature_names_in_) == ["size"]


def test_fit_rejects_rating_audit():
    ratings = np.random.default_rng(0).normal(size=(20, 3))
    votes = pd.DataFrame(ratings).stack().rename_axis(["item", "annotator"]).reset_index(name="label")
    audit = lk.audit(votes, kind="rating")
    assert not any(hasattr(audit, name) for name in ("flags", "cleaned", "issues"))
    with pytest.raises(lk.InputError, match="Use CrowdTeacherRegressor"):
        lk.CrowdTeacher().fit(ratings, audit)


@pytest.mark.parametrize(
    "name",
    ["alpha", "width", "epochs", "batch_size", "learning_rate", "weight_decay", "forget_scale", "mixup"],
)
@pytest.mark.parametrize("value", [-1, np.nan, np.inf, "1"])
def test_recipe_rejects_invalid_value(name, value):
    with pytest.raises(lk.InputError, match=name):
        lk.Recipe(**{name: value})


def test_fit_raises_when_loss_diverges(table):
    recipe = lk.Recipe(learning_rate=1e30, weight_decay=0, epochs=3)
    with pytest.raises(lk.InputError, match="diverged"):
        lk.CrowdTeacher(recipe=recipe).fit(table[["size"]], table["label"])


@pytest.mark.parametrize("create_generator", [np.random.RandomState, np.random.default_rng])
def test_load_restores_feature_names_and_random_state(table, tmp_path, create_generator):
    features, labels = table[["size", "site"]], table["label"]
    model = lk.CrowdTeacher(epochs=1, random_state=create_generator(3)).fit(features, labels)
    model.save(tmp_path / "model")
    loaded = lk.CrowdTeacher.load(tmp_path / "model")
    assert list(loaded.feature_names_in_) == ["size", "site"]
    np.testing.assert_array_equal(
        *(estimator.fit(features, labels).predict_proba(features) for estimator in (model, loaded))
    )


def test_documented_pytorch_loop_is_more_accurate_than_given_labels(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/crowdteacher.md").read_text("utf-8")
    code = page.split("## Use your own PyTorch loop")[1].split("```")[1].removeprefix("python")
    monkeypatch.chdir(tmp_path)
    features = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 2))).rename_axis("item")
    truth, given = ((features[0] > cut).map({True: "dog", False: "cat"}).rename("label") for cut in (0, 0.7))
    truth.to_csv("truth.csv")
    given.to_csv("votes.csv")
    namespace = {"pd": pd, "lk": lk, "features": features}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        exec(code, namespace)
    accuracy = (namespace["predictions"] == truth[namespace["probabilities"].index]).mean()
    assert accuracy > (given == truth).mean() + 0.1
