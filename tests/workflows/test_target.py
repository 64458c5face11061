"""`clean` and `evaluate` need nothing from a kind but its `TargetAdapter`."""

import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from labelkit.cleaning.policies import apply_policy
from labelkit.confident.flags import ErrorEstimate, FlaggedPartition, Flags
from labelkit.core.partitions import InMemoryPartitions
from labelkit.data.labels import build_labels
from labelkit.data.protocols.target import PredictionScores, TargetReport
from labelkit.data.registry import Kind, get_kind, register_kind


class PriceTarget:
    """Flags negative prices."""

    def clean_labels(self, inputs, policy):
        given = build_labels(inputs.labels)
        flagged = (inputs.labels < 0).to_numpy()
        estimate = ErrorEstimate(1.0 * flagged, given.codes, 0.0 * flagged, flagged)
        partition = FlaggedPartition(given, estimate, gold=np.full(len(flagged), -1))
        flags = Flags(given.classes, flagged.sum(), InMemoryPartitions([partition]))
        return flags, apply_policy(flags, policy)

    def score_predictions(self, predictions, truth, features, seed):
        residuals = (predictions - truth).abs()
        metrics = pd.DataFrame({"value": residuals.mean(), "low": np.nan, "high": np.nan}, ["mae"])
        return PredictionScores(metrics=metrics, errors=residuals > 1)

    def build_cleaning_report(self, *results):
        return TargetReport()

    build_evaluation_report = build_cleaning_report


@pytest.fixture
def price_kind():
    codec_loader = get_kind("choice").load_codec
    with register_kind(
        Kind(name="price", description="a price", load_codec=codec_loader, load_target=PriceTarget)
    ):
        yield "price"


def test_clean_uses_adapter_of_registered_kind(price_kind, tmp_path):
    table = pd.DataFrame({"weight_kg": np.arange(12.0), "label": [-9.5] * 5 + [2.5] * 7})
    cleaning = lk.clean(table, kind=price_kind, policy="reweight")
    cleaning.save(tmp_path)
    assert cleaning.issues.ranked.index.tolist() == [0, 1, 2, 3, 4]
    assert pd.read_csv(tmp_path / "cleaned.csv")["weight"].min() == 0


def test_evaluate_uses_adapter_of_registered_kind(price_kind, tmp_path):
    evaluation = lk.evaluate(pd.Series([1.5, 2.5]), pd.Series([1.25, 4.25]), kind=price_kind)
    evaluation.save(tmp_path)
    assert repr(evaluation) == "Evaluation(mae 1.000 on 2 items)"


@pytest.mark.parametrize("kind", ["pair", "unknown"])
def test_evaluate_refuses_kind_without_adapter(kind):
    with pytest.raises(lk.InputError, match=f"kind must be .* got '{kind}'"):
        lk.evaluate(["oak"], ["oak"], kind=kind)
