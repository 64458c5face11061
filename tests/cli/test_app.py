import json

import pandas as pd
import pytest

import labelkit as lk
from benchmarks.datasets import compute_accuracy
from tests.support import build_long_table, run, sample_truth


def read_labels(path):
    return pd.read_csv(path, index_col="item")["label"]


def test_audit_train_predict_reach_accuracy_on_real_data(real_data, tmp_path):
    data = real_data / "features" / "music_genre"
    assert (
        run(
            "audit", data / "annotations.csv", "--features", data / "features.csv", "--out", tmp_path
        ).exit_code
        == 0
    )
    assert (
        run(
            "train",
            tmp_path / "curated.csv",
            "--features",
            data / "features.csv",
            "--out",
            tmp_path / "model",
        ).exit_code
        == 0
    )
    assert (
        run("predict", tmp_path / "model", data / "test_features.csv", "--out", tmp_path / "p.csv").exit_code
        == 0
    )
    assert compute_accuracy(read_labels(tmp_path / "items.csv"), read_labels(data / "truth.csv")) >= 0.77
    assert compute_accuracy(read_labels(tmp_path / "p.csv"), read_labels(data / "test_truth.csv")) >= 0.66


def test_demo_beats_baseline_at_every_stage(tmp_path):
    result = run("demo", "--out", tmp_path)
    assert "simulated" in result.stdout
    assert "report.html" in result.stdout
    assert "100 checks fixed" in result.stdout
    stage_names = " audit", " clean", " correct", " retrain", " train"
    stages = [line for line in result.stdout.splitlines() if line.startswith(stage_names)]
    assert len(stages) == len(stage_names)
    for line in stages:
        before, after = (float(word[:-1]) for word in line.split() if word.endswith("%"))
        assert after > before
    assert (
        compute_accuracy(
            read_labels(tmp_path / "data" / "test_truth.csv"), read_labels(tmp_path / "predictions.csv")
        )
        > 0.95
    )


def test_train_and_predict_overwrite_only_generated_files(tmp_path, blobs, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blobs[0].to_csv("features.csv")
    blobs[1].rename("label").to_csv("labels.csv")
    train, predict = (
        ["train", "labels.csv", "--features", "features.csv", "--epochs", 1],
        ["predict", "model", "features.csv"],
    )
    assert [run(*train, "--out", out).exit_code for out in ("model", "model", "labels.csv")] == [0, 0, 2]
    assert [
        run(*predict, "--out", out).exit_code for out in ("p.csv", "p.csv", "labels.csv", "features.csv")
    ] == [0, 0, 2, 2]


def test_clean_prints_flagged_item(tmp_path, blobs):
    features, truth = blobs
    features.assign(
        y=truth.mask(truth.index == "item-007", "cat" if truth["item-007"] != "cat" else "ant")
    ).to_csv(tmp_path / "t.csv")
    assert "item-007" in run("clean", tmp_path / "t.csv", "--label", "y", "--out", tmp_path / "out").stdout


def test_evaluate_aligns_by_id_and_reports_weak_slice(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    truth = sample_truth(2_000, 2).map({0: "no", 1: "yes"}).rename("label").rename_axis("item")
    site = sample_truth(2_000, 4, seed=1).map(dict(enumerate("ABCD"))).rename("site").rename_axis("item")
    truth.to_csv("truth.csv")
    site.to_csv("features.csv")
    truth.mask(site == "B", "no")[::-1].str.upper().to_csv("p.csv", sep=";")
    result = run("evaluate", "p.csv", "--truth", "truth.csv", "--features", "features.csv", "--out", "out")
    assert "The error rate is higher in the slice site = B" in result.stdout
    metrics = json.loads((tmp_path / "out" / "summary.json").read_text())["metrics"]
    assert metrics["accuracy"]["value"] == pytest.approx(1 - ((site == "B") & (truth == "yes")).mean())
    assert "site = B" in (tmp_path / "out" / "report.html").read_text()


def test_train_uses_weights_as_certainty_after_reweight(tmp_path, blobs, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blobs[0].assign(label=lk.add_label_noise(blobs[1], 0.1)).to_csv("t.csv")
    blobs[0].assign(d=None).to_csv("new.csv")
    run("clean", "t.csv", "--policy", "reweight", "--out", "out")
    result = run("train", "out/cleaned.csv", "--features", "out/cleaned.csv", "--epochs", 1, "--out", "model")
    assert "no certainty" not in result.stdout
    assert "not seen in training: 'd'" in run("predict", "model", "new.csv", "--out", "p.csv").stdout


def test_curve_reports_whether_target_is_reachable(tmp_path, blobs):
    blobs[0].assign(label=lk.add_label_noise(blobs[1], 0.3)).to_csv(tmp_path / "t.csv")
    assert "50.0%: reached" in run("curve", tmp_path / "t.csv", "--target", 0.5).stdout
    assert "99.0%: not reachable" in run("curve", tmp_path / "t.csv", "--target", 0.99).stdout
    assert run("curve", tmp_path / "t.csv", "--target", 90).exit_code == 2


@pytest.mark.parametrize("command", ["audit", "clean"])
def test_invalid_input_exits_2_with_one_message_and_no_output(tmp_path, command):
    result = run(command, tmp_path / "absent.csv", "--out", tmp_path / "out")
    assert result.exit_code == 2
    assert result.stderr.count("\n") == 1
    assert "absent.csv" in result.stderr
    assert not list(tmp_path.iterdir())


def test_terminal_output_escapes_markup_and_control_characters(tmp_path):
    markup_name = "[red]\x1b[2Jx"
    rows = [
        (i, annotator, "xy"[i % 2] if annotator != markup_name else "x")
        for i in range(200)
        for annotator in ("a", "b", "c", markup_name)
    ]
    build_long_table(*rows).to_csv(tmp_path / "votes.csv", index=False)
    output = run("audit", tmp_path / "votes.csv", "--out", tmp_path / "out").stdout
    assert "[red]\\x1b[2Jx" in output
    assert "\x1b" not in output


def test_train_excludes_label_column_and_keeps_string_codes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    codes, labels = ["007", "12", "1.50", "3"] * 30, ["b", "a"] * 3 + ["a", "b"] * 57
    pd.DataFrame({"code": codes, "kind": labels}).rename_axis("id").to_csv("t.csv")
    pd.DataFrame({"code": ["12", "1.50"]}).rename_axis("id").to_csv("new.csv")
    assert (
        "'kind'" in run("train", "t.csv", "--features", "t.csv", "--label", "kind", "--out", "model").stdout
    )
    assert run("predict", "model", "new.csv", "--out", "p.csv").exit_code == 0
    assert read_labels("p.csv").tolist() == ["b", "a"]
