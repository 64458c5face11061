from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import false_discovery_control

import labelkit as lk
from benchmarks.trend import BASELINE, UNCHANGED_CASES, Batch, simulate_trends
from labelkit.stats.multiple_testing import select_discoveries
from tests.support import build_long_table

FIXTURE_DIRECTORY = Path(__file__).parents[2] / "fixtures" / "format-1"
LARGE = Batch(item_count=5000)


def simulate_batch(accuracies, seed, item_count=600):
    recall = np.repeat(np.array(accuracies)[:, None], 4, axis=1)
    return Batch(item_count, votes_per_item=4).simulate_votes(recall, np.random.default_rng(seed))


def test_trend_and_finding_identify_changed_annotators(tmp_path):
    lk.audit(simulate_batch([0.65, 0.55, 0.8, 0.8, 0.7, 0.75], 0)).save(tmp_path)
    second = lk.audit(simulate_batch([0.38, 0.85, 0.8, 0.8, 0.7, 0.75, 0.8], 1), previous=tmp_path)
    table = second.annotators
    assert table["trend"].fillna("new").tolist() == ["worse", "better", *["steady"] * 4, "new"]
    assert table.loc[0, ["accuracy_before", "accuracy_now"]].tolist() == pytest.approx([0.65, 0.38], abs=0.06)
    headlines = [finding.headline for finding in second.findings]
    assert headlines[1].startswith("The accuracy of 1 annotator got worse: “0” (from 6")
    assert any(headline.startswith("The accuracy of 1 annotator got better: “1”") for headline in headlines)
    assert second.summary["trends"] == {"steady": 4, "worse": 1, "better": 1}
    assert "Change over time" in second.to_html()


@pytest.mark.parametrize(
    ("before", "now", "verdict", "trend", "advice"),
    [(0.45, 0.85, "weak", "better", "“0” improved"), (0.85, 0.55, "good", "worse", "hide a recent decrease")],
)
def test_verdict_advice_depends_on_trend(before, now, verdict, trend, advice):
    earlier = lk.audit(simulate_batch([before, *[0.8] * 5], 0, 2000))
    audit = lk.audit(simulate_batch([now, *[0.8] * 5], 1, 400), previous=earlier)
    assert audit.annotators.loc[0, ["verdict", "trend"]].tolist() == [verdict, trend]
    (step,) = (finding.step for finding in audit.findings if finding.section == "annotators")
    assert advice in step
    assert "retrain" not in step.lower()


def test_trend_is_missing_without_previous():
    audit = lk.audit(simulate_batch([0.8] * 4, 0, 50))
    assert audit.annotators["trend"].isna().all()
    assert audit.summary["trends"] is None


@pytest.mark.parametrize(
    "batches",
    [
        (Batch(5000, class_priors=(0.7, 0.1, 0.1, 0.1)), Batch(5000, class_priors=(0.1, 0.1, 0.1, 0.7))),
        (LARGE, Batch(5000, guessed=0.3)),
        (LARGE, Batch(5000, obvious=0.4)),
        (LARGE, Batch(5000, harder=1)),
        (Batch(15_000), Batch(15_000, hard_queue="lower odds")),
        UNCHANGED_CASES["a new class"],
    ],
)
def test_trend_is_steady_when_only_items_change(batches):
    assert set(simulate_trends(*batches, seed=1)) == {"steady"}


@pytest.mark.parametrize(
    "batches",
    [
        (Batch(3000, hard_queue="much lower odds"), Batch(3000)),
        (Batch(3000), Batch(10_000, hard_queue="all are guesses")),
        (Batch(3000), Batch(10_000, hard_queue="skill is irrelevant")),
    ],
)
def test_trend_is_steady_when_one_annotator_gets_hard_items(batches):
    assert [simulate_trends(*batches, seed)[0] for seed in range(3)] == ["steady"] * 3


def test_trend_is_unclear_when_no_item_has_two_peers():
    rng, recall = np.random.default_rng(0), np.full((8, 4), 0.85)
    earlier = lk.aggregate(Batch(2000, votes_per_item=2).simulate_votes(recall, rng))
    audit = lk.audit(
        Batch(2000, votes_per_item=2, hard_queue="much lower odds").simulate_votes(recall, rng),
        previous=earlier,
    )
    assert audit.annotators["trend"].tolist() == ["unclear", *["steady"] * 7]
    assert any("difficulty of their items did: “0”" in finding.headline for finding in audit.findings)
    assert audit.unmet("unclear==0")


def test_trend_of_cumulative_export_uses_only_new_votes():
    first, second = simulate_batch([0.8] * 6, 0, 2000), simulate_batch([0.45, *[0.8] * 5], 1, 200)
    cumulative = pd.concat([first, second.assign(item=second["item"] + 2000)])
    table = lk.aggregate(cumulative, previous=lk.aggregate(first)).annotators
    assert table["trend"].tolist() == ["worse", *["steady"] * 5]
    assert table.loc[0, "accuracy_now"] == pytest.approx(0.45, abs=0.08)


def test_trend_false_positive_rate_is_low():
    assert sum((simulate_trends(BASELINE, BASELINE, seed) != "steady").any() for seed in range(20)) <= 2


def test_trend_detects_decrease_in_harder_batch():
    assert simulate_trends(LARGE, Batch(5000, harder=0.5), 0, change=(0.85, 0.5))[0] == "worse"


def test_trend_is_invariant_to_row_order_and_ids():
    first, second = (
        simulate_batch([0.7, 0.8, 0.8, 0.7, 0.75], 0),
        simulate_batch([0.35, 0.8, 0.8, 0.7, 0.75], 1),
    )
    plain = lk.aggregate(second, previous=lk.aggregate(first)).annotators
    first, second = (votes.assign(annotator=9 - votes["annotator"])[::-1] for votes in (first, second))
    renamed = lk.aggregate(second, previous=lk.aggregate(first)).annotators[::-1]
    assert renamed["trend"].tolist() == plain["trend"].tolist()
    np.testing.assert_allclose(renamed["accuracy_now"], plain["accuracy_now"], atol=1e-6)


def test_trend_is_computed_from_format_1_history():
    votes = pd.read_csv(FIXTURE_DIRECTORY / "votes.csv")
    assert set(lk.audit(votes, previous=FIXTURE_DIRECTORY / "audit").annotators["trend"]) == {"steady"}


def test_trend_is_steady_for_single_vote_batch():
    audit = lk.audit(build_long_table(("new", "careful", "emu")), previous=FIXTURE_DIRECTORY / "audit")
    assert not audit.annotators["trend"].isin(["better", "worse"]).any()


def test_select_discoveries_matches_scipy():
    p_values = np.random.default_rng(0).random(50) ** 4
    found = select_discoveries(np.append(p_values, [np.nan] * 50))
    assert found.tolist() == [*(false_discovery_control(p_values) <= 0.05), *[False] * 50]
