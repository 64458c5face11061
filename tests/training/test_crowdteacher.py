import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import labelkit as lk
from labelkit.training import baselines
from labelkit.training.sdv_adapter import SDV_MODELS, SdvSynthesizer

FAST_RECIPE = lk.Recipe(width=16, epochs=30, learning_rate=0.02, weight_decay=0.1)
BASELINES = [
    baselines.BaseNetwork,
    baselines.CoTeaching,
    baselines.UniformPerturbation,
    baselines.MeanPerturbation,
    baselines.CrowdLayerMW,
    baselines.CrowdLayerVW,
    baselines.SimultaneousEM,
    baselines.DoctorNet,
]


@pytest.fixture(scope="module")
def mixed_features(blobs):
    features, truth = blobs
    return features.assign(
        a=features["a"].mask(np.arange(300) % 7 == 0),
        colour=np.tile(["red", "blue", None], 100),
        day=pd.date_range("2024-01-01", periods=300).astype(str),
        note=[f"it looks like a {name} to me, case {i}" for i, name in enumerate(truth)],
    )


@parametrize_with_checks([lk.CrowdTeacher(recipe=FAST_RECIPE), baselines.CrowdLayerMW(recipe=FAST_RECIPE)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_fit_aligns_consensus_by_id(blobs, blob_votes):
    features, truth = blobs
    model = lk.CrowdTeacher().fit(features[::-1], lk.aggregate(blob_votes))
    assert model.score(features, truth) > 0.96
    assert model.history_["loss"].iloc[-1] < model.history_["loss"].iloc[0]


@pytest.mark.parametrize("baseline", BASELINES)
def test_baseline_is_accurate_on_blobs(blobs, blob_votes, baseline):
    features, truth = blobs
    assert (
        baseline(recipe=FAST_RECIPE)
        .fit(features, lk.aggregate(blob_votes, "dawid-skene"))
        .score(features, truth)
        > 0.9
    )


@pytest.mark.skipif(find_spec("sdv") is None, reason="needs the [sdv] extra")
@pytest.mark.parametrize("model", SDV_MODELS)
def test_fit_is_accurate_with_sdv_synthesizer(blobs, mixed_features, model):
    features = mixed_features[["a", "b", "c", "colour"]]
    assert (
        lk.CrowdTeacher(recipe=FAST_RECIPE, synthesizer=SdvSynthesizer(model, 1))
        .fit(features, blobs[1])
        .score(features, blobs[1])
        > 0.9
    )


def test_fit_discounts_labels_with_low_certainty(blobs):
    features, truth = blobs
    is_wrong = (truth == "ant") & (np.arange(300) % 5 > 1)
    noisy_labels = truth.mask(is_wrong, "bee")
    assert lk.CrowdTeacher(recipe=FAST_RECIPE).fit(features, noisy_labels).score(features, truth) < 0.85
    assert (
        lk.CrowdTeacher(recipe=FAST_RECIPE)
        .fit(features, noisy_labels, np.where(is_wrong, 0.35, 1))
        .score(features, truth)
        > 0.93
    )


def test_fit_is_accurate_when_certainty_is_missing(blobs):
    features, truth = blobs
    consensus = lk.aggregate(lk.simulate_crowd(truth, [0.9], 1).votes)
    assert consensus.certainty.isna().all()
    assert lk.CrowdTeacher(recipe=FAST_RECIPE).fit(features, consensus).score(features, truth) > 0.9


def test_fit_is_seeded_and_preserves_global_state(blobs):
    state = torch.get_rng_state()
    first, repeated, other = (
        lk.CrowdTeacher(recipe=FAST_RECIPE, random_state=seed).fit(*blobs).predict_proba(blobs[0])
        for seed in (0, 0, 1)
    )
    assert (first == repeated).all()
    assert (first != other).any()
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_fit_is_unchanged_when_caller_disables_autograd(blobs, context):
    model = lk.CrowdTeacher(epochs=2)
    expected = model.fit(*blobs).predict_proba(blobs[0])
    with context():
        np.testing.assert_array_equal(model.fit(*blobs).predict_proba(blobs[0]), expected)


def test_estimator_supports_pipeline_and_grid_search(blobs):
    pipeline = make_pipeline(StandardScaler(), lk.CrowdTeacher(recipe=FAST_RECIPE))
    assert GridSearchCV(pipeline, {"crowdteacher__alpha": [0, 0.2]}, cv=2).fit(*blobs).best_score_ > 0.9


def test_predict_accepts_unseen_values_and_reordered_columns(blobs, mixed_features):
    model = lk.CrowdTeacher(recipe=FAST_RECIPE).fit(mixed_features, blobs[1])
    assert model.score(mixed_features.assign(colour="green", b=np.nan).iloc[:, ::-1], blobs[1]) > 0.9
    with pytest.raises(lk.InputError, match=r"lack columns.*'note'"):
        model.predict(mixed_features.drop(columns="note"))


def test_saved_model_predicts_identically_in_new_process(blobs, mixed_features, tmp_path):
    model = lk.CrowdTeacher(recipe=FAST_RECIPE).fit(mixed_features, blobs[1])
    model.save(tmp_path / "model")
    mixed_features.to_parquet(tmp_path / "rows.parquet")
    code = (
        "import labelkit as lk, numpy, pandas\n"
        "numpy.save('p', lk.CrowdTeacher.load('model').predict_proba(pandas.read_parquet('rows.parquet')))"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert (np.load(tmp_path / "p.npy") == model.predict_proba(mixed_features)).all()
    loaded = lk.CrowdTeacher.load(tmp_path / "model")
    assert loaded.get_params() == model.get_params()
    assert loaded.history_.equals(model.history_)
    assert (loaded.predict(mixed_features) == model.predict(mixed_features)).all()


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda data: data[:-9],
        lambda data: data[:-1] + bytes([data[-1] ^ 1]),
        lambda data: data.replace(b"ant", b"elk"),
        lambda _: b"",
    ],
)
def test_load_raises_input_error_when_file_is_corrupt(blobs, tmp_path, corrupt):
    lk.CrowdTeacher(recipe=FAST_RECIPE, epochs=1).fit(*blobs).save(tmp_path / "model")
    (tmp_path / "model").write_bytes(corrupt((tmp_path / "model").read_bytes()))
    with pytest.raises(lk.InputError, match="damaged"):
        lk.CrowdTeacher.load(tmp_path / "model")


def test_fit_reports_progress(blobs):
    progress_calls = []
    with lk.show_progress(
        lambda steps, description: progress_calls.append((len(steps), description)) or steps
    ):
        lk.CrowdTeacher(epochs=2).fit(*blobs)
    assert progress_calls == [(2, "Training")]


@pytest.mark.parametrize(
    ("options", "certainty", "message"),
    [
        ({"device": "abacus"}, None, "device"),
        ({"alpha": 2}, None, "alpha"),
        ({"synthesizer": "gan"}, None, "'ctgan'"),
        ({}, [80] * 300, "from 0 to 1"),
    ],
)
def test_fit_error_names_invalid_option(blobs, options, certainty, message):
    with pytest.raises(lk.InputError, match=message):
        lk.CrowdTeacher(**options).fit(*blobs, certainty)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("model_type", [lk.CrowdTeacher, *BASELINES])
def test_fit_is_accurate_on_gpu(blobs, blob_votes, model_type):
    assert (
        model_type(recipe=FAST_RECIPE, device="cuda").fit(blobs[0], lk.aggregate(blob_votes)).score(*blobs)
        > 0.9
    )


@pytest.mark.parametrize("model", [lk.CrowdTeacher(recipe=FAST_RECIPE), lk.CleanClassifier()])
def test_fit_aligns_shuffled_labels_by_id(blobs, model):
    features, truth = blobs
    assert model.fit(features, truth.sample(200, random_state=0)).score(features, truth) > 0.95
    with pytest.raises(lk.InputError, match="different order"):
        model.fit(
            features.reset_index(drop=True), truth.reset_index(drop=True).sample(frac=1, random_state=0)
        )


def test_fit_accepts_audit_and_curated_table(blobs, blob_votes):
    audit = lk.audit(blob_votes, policy="drop")
    assert all(
        lk.CrowdTeacher(recipe=FAST_RECIPE).fit(blobs[0], y).score(*blobs) > 0.95
        for y in (audit, audit.curated)
    )
