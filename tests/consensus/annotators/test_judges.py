import numpy as np
import pandas as pd
import pytest
from scipy.stats import false_discovery_control, ttest_1samp

import labelkit as lk
from tests.support import add_annotator, sample_truth

TRUTH = sample_truth(300, 3)
HUMAN_VOTES = lk.simulate_crowd(TRUTH, [0.9, 0.85, 0.8, 0.7, 0.6], 3).votes


def run_reference_test(votes, judge, margin, closeness):
    wide = votes.pivot(index="item", columns="annotator", values="label")
    p_values, advantages = [], []
    for human in range(5):
        rows = wide.dropna(subset=[human, judge])
        others = rows[[other for other in range(5) if other != human]]
        differences = (closeness(others, rows[judge]) - closeness(others, rows[human])).round(9)
        p_values.append(
            ttest_1samp(1.0 * (differences <= 0) - (differences >= 0), margin, alternative="less").pvalue
        )
        advantages.append((differences >= 0).mean())
    return (false_discovery_control(p_values, method="by") <= 0.05).mean(), np.mean(advantages)


@pytest.mark.parametrize(
    ("kind", "closeness"),
    [
        ("choice", lambda others, answer: others.eq(answer, axis=0).sum(axis=1)),
        ("rating", lambda others, answer: -np.sqrt(others.sub(answer, axis=0).pow(2).mean(axis=1))),
    ],
)
def test_compare_judges_matches_reference_implementation(kind, closeness):
    votes = add_annotator(HUMAN_VOTES, 9, lk.add_label_noise(TRUTH, 0.2)[20:])
    result = lk.compare_judges(lk.Annotations.from_long(votes, kind=kind), range(5), margin=0.15).loc[9]
    assert 0 < result["winning_rate"] < 1
    assert (result["winning_rate"], result["advantage"]) == pytest.approx(
        run_reference_test(votes, 9, 0.15, closeness)
    )


def test_audit_reports_best_judge_and_bias():
    votes = add_annotator(add_annotator(HUMAN_VOTES, 8, TRUTH.replace(2, 0)), 9, TRUTH)
    audit = lk.audit(votes, humans=["0", 1, 2, 3, 4])
    assert audit.judges["replaces"].to_dict() == {9: True, 8: False}
    assert (audit.judges.loc[8, "leans_to"], audit.judges.loc[8, "lean"]) == (
        0,
        pytest.approx(0.33, abs=0.07),
    )
    assert "“9” is the judge with the highest agreement" in audit.to_html()


def test_replaces_is_false_for_random_judge_when_humans_are_noisy():
    result = lk.compare_judges(
        lk.simulate_crowd(sample_truth(1_500, 2), [0.7, 0.7, 0.7, 0.5], 4).votes, range(3)
    )
    assert (result.loc[3, "winning_rate"], result.loc[3, "replaces"]) == (1, False)


def test_winning_rate_is_nan_with_one_human():
    result = lk.compare_judges(HUMAN_VOTES, [0])
    assert result["winning_rate"].isna().all()
    assert result.index[0] == 1


@pytest.mark.parametrize(
    ("humans", "message"), [(["ann"], "not among"), (range(5), "at least one"), ([], "at least one")]
)
def test_compare_judges_rejects_invalid_humans(humans, message):
    with pytest.raises(lk.InputError, match=message):
        lk.compare_judges(HUMAN_VOTES, humans)


def test_compare_judges_matches_published_values(real_data):
    judges, humans = (
        pd.read_csv(real_data / "judges" / "wax" / f"{name}.csv") for name in ("annotations", "humans")
    )
    result = lk.compare_judges(pd.concat([judges, humans]), humans["annotator"].unique(), margin=0.1)
    published = {
        "gemini_flash": [0.38, 0.69],
        "gemini_pro": [0.5, 0.74],
        "llama-31": [0, 0.57],
        "mistral-v03": [0, 0.5],
    }
    np.testing.assert_allclose(
        result.loc[list(published), ["winning_rate", "advantage"]], list(published.values()), atol=0.0051
    )


@pytest.mark.parametrize("kind", ["choice", "multilabel"])
def test_replaces_is_false_when_judge_misses_rare_class(kind):
    rng = np.random.default_rng(0)
    is_rare = rng.random((600, 1)) < 0.1
    humans = is_rare ^ (rng.random((600, 3)) < 0.05)
    judges = is_rare & (rng.random((600, 2)) > [0.7, 0.1])
    answers = ["common", "rare"] if kind == "choice" else [("common",), ("common", "rare")]
    cells = pd.DataFrame(np.hstack([humans, judges]) * 1).map(answers.__getitem__)
    result = lk.compare_judges(lk.Annotations.from_wide(cells, kind=kind), range(3)).sort_index()
    assert result["winning_rate"].tolist() == [1, 1]
    assert result["replaces"].tolist() == [False, True]
    assert result["missed_class"].tolist() == ["rare", None]
