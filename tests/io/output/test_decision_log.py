import pytest

import labelkit as lk
from labelkit.io.output.decision_log import Decision, DecisionLog, is_decision_log


def list_labels(log):
    return [(decision.item, decision.label) for decision in log.decisions.values()]


def test_log_keeps_last_decision_per_item_and_question(tmp_path):
    log = DecisionLog(tmp_path / "log.jsonl")
    for decision in [("", "a", "oak"), ("", "b\n\u2028é", "elm"), ("", "c", "ash"), ("size", "a", "3")]:
        log.append_decision(Decision(*decision))
    log.append_decision(Decision("", "a", "elm"))
    log.append_decision(Decision("", "c", None))
    expected = [("b\n\u2028é", "elm"), ("a", "3"), ("a", "elm")]
    assert list_labels(log) == list_labels(DecisionLog(log.path)) == expected
    log.path.write_text(
        log.path.read_text("utf-8"), "utf-8-sig", newline="\r\n"
    )  # as an editor on Windows does
    assert is_decision_log(log.path)
    assert list_labels(DecisionLog(log.path)) == expected


def test_log_keeps_other_decisions_when_truncated_at_any_byte(tmp_path):
    log = DecisionLog(tmp_path / "log.jsonl")
    log.append_decision(Decision("", "a", "oak"))
    complete_size = log.path.stat().st_size
    log.append_decision(Decision("", "b", "é"))
    contents = log.path.read_bytes()
    for size in range(complete_size + 1, len(contents) - 1, 7):
        log.path.write_bytes(contents[:size])
        DecisionLog(log.path).append_decision(Decision("", "c", "ash"))
        reopened = DecisionLog(log.path)
        assert list_labels(reopened) == [("a", "oak"), ("c", "ash")]
        assert reopened.invalid_line_numbers == [3]


def test_logs_see_each_others_decisions_when_sharing_file(tmp_path):
    first, second = DecisionLog(tmp_path / "log.jsonl"), DecisionLog(tmp_path / "log.jsonl")
    for number in range(6):
        (first, second)[number % 2].append_decision(Decision("", str(number), "oak"))
    first.refresh()
    assert list_labels(first) == list_labels(second) == [(str(number), "oak") for number in range(6)]


def test_log_refuses_users_own_file(tmp_path):
    (path := tmp_path / "decisions.jsonl").write_text('{"item": 1, "label": "oak"}\n')
    assert not is_decision_log(path)
    with pytest.raises(lk.InputError, match="not a decision log"):
        DecisionLog(path)
