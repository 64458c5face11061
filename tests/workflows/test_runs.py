import json
import shlex
import shutil
import socket
from html import unescape
from pathlib import Path

import pandas as pd
import pytest

import labelkit as lk
from labelkit.io.output import files
from labelkit.io.output.decision_log import Decision, DecisionLog
from labelkit.workflows.decisions import Decisions, compute_row_hashes
from labelkit.workflows.run_record import compute_input_checksum, format_command_line, read_repeatable_record
from tests.support import run, simulate_probabilities

AUDIT = ("audit", "votes.csv", "--out", "out")


@pytest.fixture(autouse=True)
def project(tmp_path, blob_votes, monkeypatch):
    (directory := tmp_path / "project").mkdir()
    monkeypatch.chdir(directory)
    blob_votes.head(120).to_csv("votes.csv", index=False)
    assert run(*AUDIT).exit_code == 0
    return directory


def log_decisions(*decisions, directory="out"):
    log = DecisionLog(Path(directory, "decisions.jsonl"))
    for decision in decisions:
        log.append_decision(Decision("", *decision))


def get_error(*arguments):
    result = run(*arguments)
    assert result.exit_code == 2, result.output
    return " ".join(result.output.split())


def read_summary():
    return json.loads(Path("out/summary.json").read_text())


def test_review_names_input_when_moved_or_changed():
    Path("votes.csv").rename("moved.csv")
    assert "votes.csv has been moved or deleted" in get_error("review", "out")
    Path("votes.csv").write_text(Path("moved.csv").read_text().replace("ant", "elk"))
    assert "votes.csv has changed" in (message := get_error("review", "out"))
    assert message.endswith("labelkit audit votes.csv --out out")


def test_record_finds_inputs_when_output_or_project_has_moved(project, tmp_path):
    shutil.copytree(project, tmp_path / "copy")
    shutil.move(project / "out", tmp_path / "out")
    for directory, expected in [(tmp_path / "copy/out", tmp_path / "copy"), (tmp_path / "out", project)]:
        assert read_repeatable_record(directory).list_input_paths(directory) == [expected / "votes.csv"]


def test_review_explains_directory_that_cannot_be_refitted(blob_votes):
    assert "is not a directory" in get_error("review", "votes.csv")
    assert "holds no result" in get_error("review", ".")
    lk.audit(blob_votes).save("memory")
    assert "data in memory" in get_error("review", "memory")
    Path("out/run.json").unlink()
    assert "an older labelkit" in get_error("review", "out")


def test_review_names_port_when_it_is_in_use():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert f"Cannot listen on port {port}" in get_error("review", "out", "--port", port)


def test_record_is_stale_when_input_changes_before_save():
    audit = lk.audit("votes.csv")
    Path("votes.csv").write_text("item,annotator,label\n")
    audit.save("out")
    assert "has changed" in get_error("review", "out")


def test_report_has_whole_rerun_command():
    assert run(*AUDIT, "--method", "majority", "--missing", "no answer").exit_code == 0
    command = (
        "labelkit audit votes.csv --out out --method majority --missing 'no answer' --gold decisions.csv"
    )
    assert command in unescape(Path("out/report.html").read_text())
    Path("decisions.csv").write_text("item,label\nitem-001,ant\n")
    assert run(*shlex.split(command)[1:]).exit_code == 0
    assert f"{command}<" in unescape(Path("out/report.html").read_text())


def test_rerun_prefers_decisions_to_gold_files():
    Path("gold.csv").write_text("item,label\nitem-001,ant\nitem-002,ant\n")
    log_decisions(("item-001", "bee"), ("item-003", "cat", 1), ("item-004", "", 2))
    assert run(*AUDIT, "--gold", "gold.csv").exit_code == 0
    labels = pd.read_csv("out/items.csv", index_col="item").query("gold")["label"]
    assert labels.to_dict() == {"item-001": "bee", "item-002": "ant", "item-003": "cat"}
    assert lk.audit("votes.csv", gold=["gold.csv", "out/reviewed.csv"]).summary["random_checks"] == 1


def test_rerun_prefers_random_check_to_selected_gold_label():
    Path("gold.csv").write_text("item,label\nitem-001,ant\n")
    log_decisions(("item-001", "bee", 1), ("item-002", "cat", 2))
    assert run(*AUDIT, "--gold", "gold.csv").exit_code == 0
    assert pd.read_csv("out/items.csv", index_col="item")["label"]["item-001"] == "bee"
    assert read_summary()["random_checks"] == 2


def test_review_advises_current_output_directory_when_it_has_moved(project):
    Path("out").rename("moved")
    Path("votes.csv").write_text(Path("votes.csv").read_text().replace("ant", "elk"))
    assert get_error("review", "moved").endswith("labelkit audit votes.csv --out moved")


@pytest.mark.parametrize("has_content", [False, True])
def test_audit_refuses_decisions_when_rows_without_ids_are_sorted(has_content):
    table = pd.DataFrame({f"rater{number}": ["ant", "bee", "cat"] * 4 for number in (1, 2, 3)})
    table.loc[5, "rater1"] = "ant"
    if has_content:
        table["text"] = [
            f"This is the sentence number {min(number, 10)} of the table." for number in range(12)
        ]
    table.to_csv("wide.csv", index=False)
    log_decisions(("0", "cat", None, compute_row_hashes(lk.audit("wide.csv")._numbered_rows)["0"]))
    table.loc[5, "rater2"] = "ape"
    table.to_csv("wide.csv", index=False)
    assert lk.audit("wide.csv", gold="out/decisions.jsonl").items["label"][0] == "cat"
    table[::-1].to_csv("wide.csv", index=False)
    with pytest.raises(lk.InputError, match="the rows '0' have changed"):
        lk.audit("wide.csv", gold="out/decisions.jsonl")


def test_rerun_ignores_log_when_output_is_inside_directory_of_votes():
    log_decisions(("item-001", "bee"))
    result = run("audit", ".", "--out", "out")
    assert result.exit_code == 0, result.output
    assert (read_summary()["votes"], read_summary()["gold"]) == (120, 1)


def test_directory_checksum_covers_label_files_and_omits_results():
    Path("0.txt").write_text("0 0.5 0.5 0.1 0.1")
    checksum = compute_input_checksum(Path())
    assert run(*AUDIT, "--seed", 1, "--tasks", 1).exit_code == 0
    assert compute_input_checksum(Path()) == checksum
    Path("0.txt").write_text("1 0.5 0.5 0.1 0.1")
    assert compute_input_checksum(Path()) != checksum


def test_rerun_verifies_nothing_when_most_draws_are_skipped():
    log_decisions(("item-001", "", 1), ("item-002", "", 2), ("item-003", "cat", 3))
    assert "2 of the review's 3 random draws were skipped" in run(*AUDIT).output
    assert (read_summary()["gold"], read_summary()["verified"]) == (1, False)


def test_rerun_refuses_decisions_on_other_file_unless_named(blob_votes):
    log_decisions(("item-001", "bee"))
    shutil.copy("votes.csv", "renamed.csv")
    assert run("audit", "renamed.csv", "--out", "out").exit_code == 0
    Path("other").mkdir()
    blob_votes.head(90).to_csv("other/renamed.csv", index=False)
    assert "1 review decision on another file" in get_error("audit", "other/renamed.csv", "--out", "out")
    assert run("audit", "other/renamed.csv", "--out", "out", "--gold", "out/decisions.jsonl").exit_code == 0
    assert run("audit", "other/renamed.csv", "--out", "out").exit_code == 0
    assert read_summary()["gold"] == 1


def test_save_warns_and_keeps_decisions_that_result_does_not_use():
    log_decisions(("item-001", "bee"))
    with pytest.warns(lk.InputWarning, match="does not use the 1 decision"):
        lk.audit("votes.csv").save("out")
    assert lk.audit("votes.csv", gold="out/decisions.jsonl").summary["gold"] == 1


def test_rerun_refuses_decisions_when_numbered_rows_have_shifted():
    table = pd.DataFrame({"size": range(100, 160), "label": [0, 1] * 30})
    probabilities = pd.DataFrame(simulate_probabilities(table["label"]))
    table.to_csv("table.csv", index=False)
    cleaning = lk.clean("table.csv", pred_probs=probabilities)
    log_decisions(("5", "0", None, compute_row_hashes(cleaning._numbered_rows)["5"]))
    table.assign(size=table["size"].mask(table.index == 9, 0.5)).to_csv("table.csv", index=False)
    assert lk.clean("table.csv", pred_probs=probabilities, gold="out/decisions.jsonl").table["label"][5] in (
        0,
        "0",
    )
    table.assign(size=table["size"] + 1).to_csv("table.csv", index=False)
    with pytest.raises(lk.InputError, match="the rows '5' have changed"):
        lk.clean("table.csv", pred_probs=probabilities, gold="out/decisions.jsonl")


@pytest.mark.skipif(not Path("/proc").is_dir(), reason="only Linux exchanges directories")
def test_directory_has_whole_result_and_log_during_swap(monkeypatch):
    log_decisions(("item-001", "bee"))
    replace_path, observed = Path.replace, set()

    def observe_and_replace(path, target):
        observed.add(
            ("items.csv" in files.list_generated_files(Path("out")), Path("out/decisions.jsonl").exists())
        )
        return replace_path(path, target)

    monkeypatch.setattr(Path, "replace", observe_and_replace)
    assert run(*AUDIT).exit_code == 0
    assert observed == {(True, True)}


def test_review_creates_no_file_when_log_is_symlink(tmp_path):
    Path("out/decisions.jsonl").symlink_to(tmp_path / "profile")
    assert "It is a symbolic link" in get_error("review", "out")
    assert not (tmp_path / "profile").exists()


def test_recovery_moves_no_file_when_stage_has_symlink(tmp_path):
    (tmp_path / "private.txt").write_text("private")
    Path("out/.labelkit-stage/new-output").mkdir(parents=True)
    shutil.copy("out/summary.json", "out/.labelkit-stage/new-output")
    Path("out/.labelkit-stage/old-output").symlink_to(tmp_path)
    read_repeatable_record(Path("out"))
    assert (tmp_path / "private.txt").exists()


def test_command_line_omits_home_directory(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ann")
    arguments = ["/home/ann/a b.csv", "--gold=/home/ann/c.csv", "tree=/home/ann/d.csv", "/mnt/home/ann/e"]
    assert format_command_line(arguments) == (
        """labelkit ~/'a b.csv' --gold="$HOME"/c.csv tree="$HOME"/d.csv /mnt/home/ann/e"""
    )


def test_refit_stays_repeatable_when_gold_names_decision_log():
    table = pd.DataFrame({"id": range(60), "label": [0, 1] * 30})
    table.to_csv("table.csv", index=False)
    pd.DataFrame(simulate_probabilities(table["label"])).to_csv("probabilities.csv", index_label="id")
    log_decisions(("5", "0"))
    cleaning = lk.clean("table.csv", pred_probs="probabilities.csv", gold="out/decisions.jsonl")
    cleaning.refit(["out/decisions.jsonl", Decisions((Decision("", "6", "1"),))]).save("cleaned")
    assert read_repeatable_record(Path("cleaned")).arguments["gold"] == "out/decisions.jsonl"
