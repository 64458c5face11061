import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import labelkit as lk
from benchmarks.simulated_kinds import f1, label_sets, pairs, ratings
from labelkit.cli.app import app

INPUTS = Path(__file__).parents[1] / "fixtures" / "inputs"


def run_command(*arguments, code=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return " ".join(result.output.split())


def join_label_sets(votes):
    return votes.assign(label=["|".join(f"c{k}" for k in names) for names in votes["label"]])


def read_review_queue(output_directory):
    return json.loads(
        re.search(r'id="queue">(.*?)</script>', (output_directory / "report.html").read_text())[1]
    )


CASES = {
    "levels": (lambda: ratings(levels=True)[0], ["--level", "ordinal"], "rating", "one", "4"),
    "decimals": (lambda: ratings()[0], [], "rating", "number", "2.5"),
    "sets": (lambda: join_label_sets(label_sets()[0]), [], "multilabel", "several", "[]"),
    "pairs": (lambda: pairs(n_things=15, tie=0.5)[0], [], "pair", "pair", "tie"),
}


@pytest.mark.parametrize("case", CASES)
def test_audit_accepts_review_decisions_as_gold(case, tmp_path):
    simulate, options, kind, answer, decision = CASES[case]
    votes, out = tmp_path / "votes.csv", tmp_path / "out"
    simulate().to_csv(votes, index=False)
    run_command("audit", votes, *options, "--out", out, "--tasks", 3)
    queue = read_review_queue(out)
    assert (queue["answerFormat"], bool(queue["items"])) == (answer, True)
    assert set(pd.read_csv(out / "annotators.csv")["verdict"]) <= {"good", "unknown"}
    assert len(pd.read_csv(out / "next_to_label.csv")) == len(pd.read_csv(out / "curated.csv"))

    checks = queue["spotCheck"][:21]
    selected = next(
        item["cell"] for item in queue["items"] if item["cell"] not in {each["cell"] for each in checks}
    )
    rows = [
        (selected, decision, ""),
        *((each["cell"], decision * (each["draw"] != 2), each["draw"]) for each in checks),
    ]
    pd.DataFrame(rows, columns=["item", "label", "draw"]).to_csv(tmp_path / "decisions.csv", index=False)
    run_command("audit", votes, *options, "--gold", tmp_path / "decisions.csv", "--out", out)
    summary = json.loads((out / "summary.json").read_text())
    assert [summary[key] for key in ("kind", "verified", "random_checks", "gold")] == [kind, True, 20, 21]
    curated = pd.read_csv(out / "curated.csv", dtype=str, keep_default_na=False).set_index("item")
    assert curated.loc[selected, ["label", "certainty"]].tolist() == [decision.strip("[]"), "1"]
    assert len(read_review_queue(out)["previousGold"]) == 22
    features = tmp_path / "features.csv"
    pd.DataFrame({"size": np.arange(len(curated)) % 7}, curated.index).to_csv(features)
    arguments = "train", out, "--features", features, "--epochs", 1, "--out", tmp_path / "m"
    if kind == "pair":
        assert "train does not take" in run_command(*arguments, code=2)
    else:
        assert "uncertainty that was saved" in run_command(*arguments)


def test_rating_hint_appears_only_for_ordered_integers():
    votes, _ = ratings(levels=True)
    audit = lk.audit(votes)
    assert audit.summary["kind"] == "choice"
    assert "--kind rating" in audit.notes[-1]
    codes = lk.simulate_crowd(np.arange(300) % 5, [0.7] * 4).votes
    assert not any("--kind" in note for note in lk.audit(codes).notes)
    stated = lk.audit(votes, kind="choice", level="interval")
    assert (stated.summary["kind"], "icc" in stated.summary["agreement"]) == ("choice", True)


def test_multilabel_audit_rejects_method_and_drops_flagged_items():
    votes, _ = label_sets()
    with pytest.raises(lk.InputError, match="--kind choice"):
        lk.audit(votes, method="majority")
    audit = lk.audit(votes, policy="drop")
    assert 0 < audit.summary["flagged"] == 300 - len(audit.curated)


def test_audit_ranks_candidates_of_arena_table(tmp_path):
    assert "win rate" in run_command("audit", INPUTS / "arena.csv", "--out", tmp_path)
    assert pd.read_csv(tmp_path / "scores.csv")["rank"].is_monotonic_increasing


@pytest.mark.parametrize("kind", ["rating", "multilabel"])
@pytest.mark.parametrize("rows", [[[3]], [[3, 3], [3, 3]], [[3, 1, 3]], [[1, None], [None, 2]]])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_audit_saves_report_for_minimal_input(kind, rows, tmp_path):
    audit = lk.audit(lk.Annotations.from_wide(rows), kind=kind)
    audit.save(tmp_path)
    assert audit.items["label"].notna().all()
    assert set(audit.annotators["verdict"]) == {"unknown"}


def test_audit_writes_overview_and_directory_per_question(tmp_path):
    votes, out = ratings(n_items=60, per_item=3, levels=True)[0], tmp_path / "out"
    answers = {
        "../Stars": votes["label"],
        "stars": np.where(votes["label"] > 3, "many", "few"),
        "tags": join_label_sets(label_sets(n_items=60)[0])["label"],
    }
    parts = [votes.assign(question=name, label=labels) for name, labels in answers.items()]
    pd.concat(parts).to_csv(tmp_path / "votes.csv", index=False)
    arguments = "audit", tmp_path / "votes.csv", "--kind", "../Stars=rating", "--out", out
    run_command(*arguments)
    overview = pd.read_csv(out / "questions.csv")
    assert overview["kind"].tolist() == ["rating", "choice", "multilabel"]
    assert overview["folder"].tolist() == ["Stars", "stars-2", "tags"]
    assert 'href="stars-2/report.html"' in (out / "report.html").read_text()
    assert "tags: alpha>0.99" in run_command(*arguments, "--require", "alpha>0.99", code=3)
    assert "--label" in run_command(*arguments, "--gold", out / "tags" / "curated.csv", code=2)
    assert "several questions" in run_command(
        "audit", tmp_path / "votes.csv", "--label", "tags", "--out", out, code=2
    )
    run_command(*arguments[:-1], tmp_path / "ordered", "--order", "stars=few,many")
    assert pd.read_csv(tmp_path / "ordered" / "questions.csv")["kind"][1] == "rating"

    curated = out / "tags" / "curated.csv"
    curated.write_text(curated.read_text().replace("c1", "c2"))
    assert "edited" in run_command(*arguments, code=2)


def test_pair_audit_accepts_unnamed_candidates_and_ac1_ignores_unused_tie():
    assert len(lk.audit(INPUTS / "ls_pairwise.json").items) == 4
    sides = np.random.default_rng(0).choice(["left", "right"], 600)
    votes = pd.DataFrame(
        {"annotator": np.arange(600) % 3, "left": np.arange(600) // 3, "right": -1, "label": sides}
    )
    assert abs(lk.audit(votes, kind="pair").agreement.table["value"]["gwet_ac1"]) < 0.15


def test_rating_hint_distinguishes_wide_scale_from_class_codes():
    rng = np.random.default_rng(0)
    guesses = rng.uniform(20, 200, (100, 1)) * rng.lognormal(0, 0.7, (100, 6))
    assert "--kind rating" in lk.audit(lk.Annotations.from_wide(guesses.astype(int))).notes[-1]
    codes = lk.simulate_crowd(np.arange(600) % 40, [0.7] * 4).votes
    assert not any("--kind" in note for note in lk.audit(codes).notes)


def test_overview_reports_annotator_who_is_poor_on_one_question():
    truth = np.arange(200) % 3
    reliable, unreliable = (lk.simulate_crowd(truth, [0.9, 0.9, 0.9, last]).votes for last in (0.9, 0.34))
    assert "1 annotator has low quality" in lk.audit({"a": reliable, "b": unreliable}).findings[-1].headline


def test_rating_audit_improves_scores_with_features_file(tmp_path):
    votes, truth = ratings(per_item=2)
    truth.rename("height").rename_axis("item").to_csv(tmp_path / "features.csv")
    baseline, with_features = lk.audit(votes), lk.audit(votes, tmp_path / "features.csv", policy="relabel")
    assert with_features.items["score"].corr(truth) > baseline.items["score"].corr(truth) + 0.02
    assert with_features.curated["label"].equals(with_features.items["label"])


def test_multilabel_audit_improves_labels_with_features():
    votes, truth = label_sets(per_item=2)
    baseline, with_features = lk.audit(votes), lk.audit(votes, truth.astype(float).rename(columns=str))
    assert f1(with_features.consensus.labels, truth) > f1(baseline.consensus.labels, truth) + 0.02


@pytest.mark.parametrize(
    "column",
    [[f"{item}.png" for item in range(40)], ["7.png oak"] * 40, ["7.png", "oak"] * 10],
    ids=["images", "constant", "partial"],
)
def test_rating_audit_displays_features_that_no_model_can_use(column):
    votes, _ = ratings(n_items=40)
    audit = lk.audit(votes, pd.DataFrame({"shown": column}))
    assert "7.png" in audit.to_html()
    pd.testing.assert_frame_equal(audit.items, lk.audit(votes).items)


def test_train_names_exported_files_when_labels_are_spans(tmp_path):
    (tmp_path / "spans.csv").write_text("item,annotator,start,end,label\n1,ann,0,3,PER\n1,bob,0,7,PER\n")
    (tmp_path / "texts.csv").write_text("item,text\n1,Ann Lee\n")
    lk.audit(tmp_path / "spans.csv").save(tmp_path / "audit")
    options = "--features", tmp_path / "texts.csv", "--out", tmp_path / "model"
    for labels in ("audit", "spans.csv"):
        assert "curated.conll" in run_command("train", tmp_path / labels, *options, code=2)
