"""Rows with a gold label in CrowdTeacher's training."""

import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from labelkit.data.soft_labels import SoftLabels
from labelkit.training.coteaching import CoTeachingObjective, compute_row_weights


def build_soft_labels(labels, certainty, is_gold):
    table = pd.DataFrame({"label": labels, "certainty": np.where(is_gold, 1.0, certainty)})
    return SoftLabels(table, pd.DataFrame(index=table.index), is_gold)


@pytest.mark.parametrize("per_class", [True, False])
@pytest.mark.parametrize("trust_gold", [True, False])
def test_gold_rows_with_large_loss_are_selected_only_if_trusted(monkeypatch, per_class, trust_gold):
    features, is_gold = np.random.default_rng(0).normal(size=(200, 2)), np.arange(200) < 10
    labels = build_soft_labels((features[:, 0] > 0) ^ is_gold, 0.9, is_gold)
    select_rows, masks = CoTeachingObjective.select_rows, []

    def record_selection(objective, rows, row_losses):
        is_selected = select_rows(objective, rows, row_losses)
        masks.append(is_selected[rows.argsort()].numpy())
        return is_selected

    monkeypatch.setattr(CoTeachingObjective, "select_rows", record_selection)
    recipe = lk.Recipe(batch_size=200, per_class=per_class, trust_gold=trust_gold, ridge=False)
    lk.CrowdTeacher(recipe=recipe, epochs=10, forget_rate=0.3).fit(features, labels)
    assert np.array(masks)[:, is_gold].all() == trust_gold
    assert masks[-1].mean() == pytest.approx(0.7, abs=0.011)


@pytest.mark.parametrize(("certainty", "expected_ratio"), [(1.0, 1), (0.9, 1 / 0.64), (0.75, 4), (0.4, 5)])
def test_gold_weight_rises_with_error_rate_of_other_rows(certainty, expected_ratio):
    is_gold = np.arange(10) < 2
    weights = compute_row_weights(np.where(is_gold, 1, certainty), is_gold, 2, max_gold_weight=5)
    assert (weights[0] / weights[-1], weights.mean()) == pytest.approx((expected_ratio, 1))


def test_gold_rows_correct_systematic_errors():
    rng = np.random.default_rng(0)
    features, is_gold = rng.normal(size=(1_600, 2)), np.arange(600) < 90
    truth = features[:, 0] > 0
    labels = build_soft_labels(np.where(is_gold, truth[:600], features[:600, 0] > 0.8), 0.75, is_gold)
    trusting, ignoring = (
        lk.CrowdTeacher(recipe=lk.Recipe(trust_gold=trust_gold), epochs=30)
        .fit(features[:600], labels)
        .score(features[600:], truth[600:])
        for trust_gold in (True, False)
    )
    assert trusting > ignoring + 0.03
