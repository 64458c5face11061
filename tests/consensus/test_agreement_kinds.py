import itertools

import krippendorff
import numpy as np
import pandas as pd
import pytest
from nltk.metrics import masi_distance
from nltk.metrics.agreement import AnnotationTask
from sklearn.metrics import cohen_kappa_score

import labelkit as lk
from benchmarks.simulated_kinds import label_sets, ratings
from labelkit.kinds.multilabel import agreement as multilabel_agreement

# Shrout and Fleiss (1979), table 2.
JUDGES = np.array([[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]])
LEVELS = ratings(n_items=200, n_annotators=5, per_item=3, habits=0.4, levels=True)[0].sample(
    frac=0.85, random_state=0
)
WIDE = LEVELS.pivot(index="item", columns="annotator", values="label")


def test_intraclass_correlations_match_pingouin():
    table = lk.agreement(lk.Annotations.from_wide(JUDGES, kind="rating")).table
    actual = table.loc[["icc", "icc_absolute", "icc_consistency", "icc_of_mean"], ["value", "low", "high"]]
    expected = [[0.1657, -0.13, 0.72], [0.2898, 0.02, 0.76], [0.7148, 0.34, 0.95], [0.4428, -0.88, 0.91]]
    assert actual.to_numpy() == pytest.approx(np.array(expected), abs=0.006)


def test_gwets_ac2_matches_irrcac():
    table = lk.agreement(lk.Annotations.from_wide(JUDGES, kind="rating")).table
    assert table["value"][["gwet_ac2", "weighted_kappa"]].tolist() == pytest.approx(
        [0.31511, 0.25372], abs=1e-5
    )


def test_weighted_kappa_and_the_table_by_pair_match_scikit_learn():
    nominal, weighted = (
        lk.agreement(LEVELS, level).by_pair.set_index(["first", "second"]) for level in (None, "ordinal")
    )
    for pair in weighted.index:
        first, second = WIDE[list(pair)].dropna().to_numpy().T
        quadratic = cohen_kappa_score(first, second, weights="quadratic", labels=range(1, 6))
        expected = [len(first), (first == second).mean(), cohen_kappa_score(first, second)]
        assert nominal.loc[pair].tolist() == pytest.approx(expected)
        assert weighted["kappa"][pair] == pytest.approx(quadratic)
    pair_only = lk.agreement(LEVELS[LEVELS["annotator"].isin(pair)], "interval")
    assert pair_only.table["value"]["weighted_kappa"] == pytest.approx(quadratic)


def test_alpha_by_class_and_on_decimals_matches_krippendorff():
    for label, alpha in lk.agreement(LEVELS).by_class["alpha"].items():
        indicators = (label == WIDE).astype(float).where(WIDE.notna())
        assert alpha == pytest.approx(krippendorff.alpha(indicators.T, level_of_measurement="nominal"))
    decimals = ratings(n_items=20)[0]
    matrix = decimals.pivot(index="annotator", columns="item", values="label")
    assert lk.krippendorff_alpha(decimals).value == pytest.approx(krippendorff.alpha(matrix))


def test_alpha_on_sets_matches_nltk(monkeypatch):
    votes = label_sets(n_items=80, share=0.5)[0].loc[lambda rows: rows["label"].map(len) > 0]
    votes = votes[votes.duplicated("item", keep=False)]
    task = AnnotationTask(
        [(r.annotator, r.item, frozenset(r.label)) for r in votes.itertuples()], masi_distance
    )
    assert lk.krippendorff_alpha(votes).value == pytest.approx(task.alpha(), abs=0.002)
    monkeypatch.setattr(multilabel_agreement, "MAX_EXACT_SET_COUNT", 30)
    assert lk.krippendorff_alpha(votes).value == pytest.approx(task.alpha(), abs=0.02)


def test_agreement_excludes_pairs_of_one_annotators_repeats():
    votes = pd.DataFrame(itertools.product(range(6), "ab"), columns=["item", "annotator"]).eval(
        "label = item"
    )
    votes.loc[len(votes)] = [0, "a", 1]
    result = lk.agreement(votes, "interval")
    assert result.table["value"]["raw_agreement"] == pytest.approx(1 - 0.5 / 6)
    assert result.by_class["agreement"][0] == pytest.approx(1 - 0.5 / 1.5)


def test_alpha_has_no_interval_for_two_items():
    alpha = lk.krippendorff_alpha(lk.Annotations.from_wide([["a", "b"], ["b", "a"]]))
    assert np.isnan([alpha.low, alpha.high]).all()
    assert "interval needs at least" in alpha.reason
    constant = lk.krippendorff_alpha(lk.Annotations.from_wide([["a", "b"], ["b", "a"]] * 3))
    assert constant.high - constant.low > 0.5
