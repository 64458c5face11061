from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
import torch

import labelkit as lk
from labelkit.training import baselines
from labelkit.training.coteaching import CrowdTeacherObjective, select_small_loss_rows_per_class
from labelkit.training.network import Architecture, NetworkEnsemble
from labelkit.training.optimizer import AdamW
from labelkit.training.perturbation import Perturbation, sample_partners
from labelkit.training.recipe import PAPER, TrainingConfig
from labelkit.training.sdv_adapter import SDV_MODELS, SdvSynthesizer
from labelkit.training.synthesizers import GaussianCopula
from labelkit.training.table import FeatureTable
from labelkit.training.targets import _build_targets_from_labels

RNG = np.random.default_rng(0)


def build_mixed_table(row_count):
    x = RNG.normal(size=row_count)
    kind = np.where(np.arange(row_count) < row_count // 100, "rare", np.where(x > 0, "high", "low"))
    return pd.DataFrame(
        {"baseline1": x, "y": np.exp(x + 0.3 * RNG.normal(size=row_count)), "kind": pd.Categorical(kind)}
    )


def test_copula_preserves_marginals_correlation_and_rare_categories():
    table = build_mixed_table(2_000)
    samples = GaussianCopula().sample(table, 1_000, 0)
    assert (samples["kind"] == "rare").sum() == 10
    np.testing.assert_allclose(
        samples["y"].quantile([0.1, 0.5, 0.9]), table["y"].quantile([0.1, 0.5, 0.9]), rtol=0.03
    )
    assert samples["baseline1"].corr(samples["y"], "spearman") == pytest.approx(
        table["baseline1"].corr(table["y"], "spearman"), abs=0.03
    )
    assert samples.loc[samples["kind"] == "high", "baseline1"].mean() > 0.4


def test_copula_preserves_category_effects_when_not_monotonic():
    rng = np.random.default_rng(0)
    first, second = (pd.Categorical(rng.choice(list("abc"), 3_000)) for _ in range(2))
    effects = {"x": 20 * (first == "b"), "y": 20 * (second == "b")}
    table = (pd.DataFrame(effects) + rng.normal(size=(3_000, 2))).assign(first=first, second=second)
    samples = GaussianCopula().sample(table, 2_000, 0)
    for category, number in [("first", "x"), ("second", "y")]:
        np.testing.assert_allclose(
            samples.groupby(category, observed=True)[number].mean(), [0, 20, 0], atol=2.5
        )
    assert GaussianCopula().sample(table[["first"]], 30, 0)["first"].nunique() == 3


class RejectFloat64Mode(torch.overrides.TorchFunctionMode):
    """Fails on any float64 result, which Apple's GPUs do not support."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **options or {})
        assert getattr(result, "dtype", None) != torch.float64, function
        return result


@pytest.mark.parametrize(
    "name", ["CrowdTeacher", "CoTeaching", "CrowdLayerMW", "CrowdLayerVW", "SimultaneousEM", "DoctorNet"]
)
def test_fit_creates_no_float64_tensor(name, blobs, blob_votes):
    consensus = lk.aggregate(blob_votes, "majority")
    model = getattr(baselines, name)(recipe=lk.Recipe(epochs=2, per_class=name == "CrowdTeacher"))
    with RejectFloat64Mode():
        model.fit(blobs[0], consensus)
    assert len(model.history_) == 2


@pytest.mark.skipif(find_spec("sdv") is None, reason="needs the [sdv] extra")
@pytest.mark.parametrize("model", SDV_MODELS)
def test_sdv_is_seeded_and_restores_global_state(model):
    table, synthesizer = build_mixed_table(200), SdvSynthesizer(model, epochs=1)
    numpy_state, torch_state = np.random.get_state()[1].copy(), torch.get_rng_state()  # noqa: NPY002
    first, repeated, other = (synthesizer.sample(table, 50, seed) for seed in (0, 0, 1))
    assert first.dtypes.equals(table.dtypes)
    assert first.equals(repeated)
    assert not first.equals(other)
    assert (np.random.get_state()[1] == numpy_state).all()  # noqa: NPY002
    assert torch.equal(torch.get_rng_state(), torch_state)


def test_partners_are_uniform_over_nearest_neighbors(rng):
    rows, synthetic = rng.normal(size=(300, 5)), rng.normal(size=(100, 5))
    ranks = np.linalg.norm(rows[:, None] - synthetic, axis=2).argsort().argsort()
    samples = np.bincount(
        np.take_along_axis(ranks, sample_partners(rows, synthetic, 30, 10, rng), axis=1).ravel()
    )
    np.testing.assert_allclose(samples, [900] * 10, rtol=0.15)


def test_perturbation_matches_published_equations(rng):
    certainty = np.array([0.5, 0.68, 0.69, 1.0])
    table = FeatureTable(np.ones((4, 22), dtype=np.float32), np.arange(22) >= 2, [])
    perturbed = Perturbation(
        table, np.full((1, 22), 3.0), np.zeros((4, 1), dtype=int), 0.11 * certainty
    ).perturb_rows(rng)
    np.testing.assert_allclose(perturbed[:, 0], (1 - 0.11 * certainty) + 0.11 * certainty * 3)
    assert (perturbed[:, 2:] == 3).sum(axis=1).tolist() == [1, 1, 2, 2]
    assert np.isin(perturbed[:, 2:], [1, 3]).all()


def test_ensemble_gradient_is_zero_for_other_network():
    networks = NetworkEnsemble(Architecture(5, 3, [4, 2], 1))
    networks.initialize_parameters(0)
    networks(torch.randn(7, 5, generator=torch.Generator().manual_seed(0)))[:, 0].sum().backward()
    assert networks.hidden_weight.grad[:, :4].any()
    assert not networks.hidden_weight.grad[:, 4:].any()
    assert not networks.output_weight.grad[4:].any()


def test_adamw_matches_reference_formula():
    parameter = torch.tensor([1.0, -2.0], requires_grad=True)
    optimizer, expected, first_moment, second_moment = AdamW([parameter], 0.5), np.array([1.0, -2.0]), 0, 0
    for step in (1, 2, 3):
        (parameter**2 / 2).sum().backward()
        optimizer.step(0.1)
        first_moment = 0.9 * first_moment + 0.1 * expected
        second_moment = 0.999 * second_moment + 0.001 * expected**2
        update = first_moment / (1 - 0.9**step) / np.sqrt(second_moment / (1 - 0.999**step))
        expected = expected * (1 - 0.1 * 0.5) - 0.1 * update
    np.testing.assert_allclose(parameter.detach(), expected, rtol=1e-5)


def test_coteaching_gradient_uses_small_loss_rows_of_other_network(rng):
    labels = np.arange(10) % 2
    table = FeatureTable(rng.normal(size=(10, 40)).astype(np.float32), np.zeros(40, dtype=bool), [])
    objective = CrowdTeacherObjective(
        table,
        _build_targets_from_labels(labels, None),
        replace(PAPER, forget_rate=0.3),
        TrainingConfig(),
        "cpu",
        rng,
    )
    objective.configure_perturbation(GaussianCopula(), np.ones(10))
    assert objective.networks.architecture.hidden_widths == [10, 5]
    assert [objective.start_epoch(epoch)["forget_rate"] for epoch in (0, 3, 9, 50)] == pytest.approx(
        [0, 0.1, 0.3, 0.3]
    )

    logits = objective.networks(objective.inputs)
    losses = [
        torch.nn.functional.cross_entropy(logits[:, n], torch.tensor(labels), reduction="none")
        for n in (0, 1)
    ]
    loss = losses[0][losses[1].argsort()[:7]].sum() + losses[1][losses[0].argsort()[:7]].sum()
    parameters = list(objective.networks.parameters())
    torch.testing.assert_close(
        torch.autograd.grad(objective.compute_loss(torch.arange(10)), parameters),
        torch.autograd.grad(loss / 10, parameters),
    )


def test_per_class_selection_keeps_rare_class_with_largest_losses():
    labels = torch.tensor([0] * 8 + [1] * 4)
    selected = select_small_loss_rows_per_class(
        torch.arange(12.0)[:, None], labels, 2, 0.25, rounding_offset=0.5
    )
    assert torch.nonzero(~selected[:, 0]).ravel().tolist() == [6, 7, 11]


def test_default_recipe_changes_when_rows_are_unit_vectors():
    wide = np.random.default_rng(0).normal(size=(60, 128))
    unit, labels = wide / np.linalg.norm(wide, axis=1, keepdims=True), [0, 1] * 30
    rates = [lk.CrowdTeacher(epochs=3).fit(X, labels).history_["forget_rate"].max() for X in (wide, unit)]
    assert rates == pytest.approx([0.025, 0.1])


def test_fit_gives_the_same_model_when_kernels_use_torch(torch_backend, monkeypatch):
    table = build_mixed_table(200)
    model, labels = lk.CrowdTeacher(epochs=3, alpha=0.6, width=8), table["y"] > 1
    expected = model.fit(table, labels).predict_proba(table)
    monkeypatch.setattr("labelkit.training.coteaching.get_backend", lambda _: torch_backend)
    np.testing.assert_allclose(model.fit(table, labels).predict_proba(table), expected, atol=1e-5)
