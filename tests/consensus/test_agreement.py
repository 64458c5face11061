import krippendorff
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score
from statsmodels.stats import inter_rater

import labelkit as lk
from tests.support import build_long_table, sample_truth

FULL = lk.simulate_crowd(sample_truth(150, 4, shares=[0.4, 0.3, 0.2, 0.1]), [0.9, 0.8, 0.6, 0.7], 4).votes
SPARSE = FULL.sample(frac=0.6, random_state=0).replace({"label": {3: 9}})


def compute_coefficient(votes, name):
    return lk.agreement(votes).table.loc[name, "value"]


@pytest.mark.parametrize("level", ["nominal", "ordinal", "interval"])
def test_alpha_matches_the_krippendorff_package(level):
    matrix = SPARSE.pivot(index="annotator", columns="item", values="label").to_numpy()
    assert lk.krippendorff_alpha(SPARSE, level).value == pytest.approx(
        krippendorff.alpha(matrix, level_of_measurement=level)
    )


def test_ordinal_alpha_uses_order_of_named_levels():
    names = {0: "low", 1: "mid", 2: "high", 9: "top"}
    named = SPARSE.assign(label=SPARSE["label"].map(names))
    assert lk.krippendorff_alpha(named, "ordinal", list(names.values())) == pytest.approx(
        lk.krippendorff_alpha(SPARSE, "ordinal")
    )
    with pytest.raises(lk.InputError, match="needs a position"):
        lk.agreement(named, "ordinal")


def test_fleiss_matches_statsmodels():
    assert compute_coefficient(FULL, "fleiss_kappa") == pytest.approx(
        inter_rater.fleiss_kappa(pd.crosstab(FULL["item"], FULL["label"]))
    )


def test_cohen_matches_scikit_learn_and_its_interval_statsmodels():
    pair = SPARSE[SPARSE["annotator"] < 2]
    both = pair.pivot(index="item", columns="annotator", values="label").dropna()
    actual, expected = (
        lk.agreement(pair).table.loc["cohen_kappa"],
        inter_rater.cohens_kappa(pd.crosstab(both[0], both[1])),
    )
    assert actual["value"] == pytest.approx(cohen_kappa_score(both[0], both[1]))
    assert [actual["low"], actual["high"]] == pytest.approx(
        [expected.kappa_low, expected.kappa_upp], abs=0.005
    )


def test_raw_agreement_and_gwet_match_their_definitions():
    counts = pd.crosstab(SPARSE["item"], SPARSE["label"]).to_numpy()
    counts = counts[counts.sum(axis=1) > 1]
    sizes = counts.sum(axis=1, keepdims=True)
    observed, proportions = (
        (counts * (counts - 1) / (sizes * (sizes - 1))).sum(axis=1).mean(),
        (counts / sizes).mean(axis=0),
    )
    chance = (proportions * (1 - proportions)).sum() / 3
    assert compute_coefficient(SPARSE, "raw_agreement") == pytest.approx(observed)
    assert compute_coefficient(SPARSE, "gwet_ac1") == pytest.approx((observed - chance) / (1 - chance))


def test_intervals_match_sampling_standard_deviation():
    tables = [
        lk.agreement(
            lk.simulate_crowd(
                sample_truth(200, 3, seed, [0.6, 0.3, 0.1]), [0.8] * 5, 3, random_state=seed + 999
            ).votes
        ).table
        for seed in range(120)
    ]
    standard_deviation = np.std([table["value"] for table in tables], axis=0)
    standard_error = np.mean([table["high"] - table["low"] for table in tables], axis=0) / 3.92
    np.testing.assert_allclose(standard_error, standard_deviation, rtol=0.2)


def test_raw_agreement_excludes_repeats_of_one_annotator():
    assert (
        compute_coefficient(
            build_long_table((1, "a", "x"), (1, "a", "y"), (1, "b", "y"), (2, "a", "x"), (2, "a", "x")),
            "raw_agreement",
        )
        == 0.5
    )


def test_explanation_mentions_ac1_when_classes_are_imbalanced():
    result = lk.agreement(
        lk.simulate_crowd(sample_truth(1_000, 2, shares=[0.995, 0.005]), [0.97] * 3, 3).votes
    )
    assert result.table.loc["fleiss_kappa", "value"] < 0.3 < 0.9 < result.table.loc["gwet_ac1", "value"]
    assert "AC1" in result.explanation


def test_agreement_is_undefined_without_overlap():
    result = lk.agreement(build_long_table((1, "a", "x"), (2, "b", "y")))
    assert result.table["value"].isna().all()
    assert result.explanation == "Agreement: Undefined: no item has votes from two annotators."
