"""The Label Studio round trip without a server; `answer_tasks` simulates it. tests/label_studio uses a real one."""

import json
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from tests.correction.test_cleaning import TABLE, TRUTH
from tests.pretrained import draw_shape
from tests.support import run

ITEM_COUNT = 30


@pytest.fixture(autouse=True)
def _change_to_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def build_annotation(annotator, label, name="animal", seconds=20):
    result = {"from_name": name, "to_name": "photo", "type": "choices", "value": {"choices": [label]}}
    return {"completed_by": annotator, "result": [result], "lead_time": seconds}


def build_task_data(number):
    return {
        "image": f"/data/upload/1/0123abcd-{number}.jpg",
        "turns": [{"text": "é"}],
        "n": number,
        "code": f"{number:03}",
        "item": "[1]",
    }


def write_tasks(path, tasks):
    Path(path).write_text(json.dumps(tasks))
    return path


def write_export(path, annotators=(1, 2, 3), first_id=1):
    """Write a Label Studio export in which annotator 3 answers at random, in 1 second."""
    rng = np.random.default_rng(0)

    def build_answer(annotator, number):
        label = ["cat", "dog"][(number + (rng.random() < (0.5 if annotator == 3 else 0.2))) % 2]
        return build_annotation(annotator, label, seconds=1 if annotator == 3 else 20)

    tasks = [
        {
            "id": first_id + n,
            "data": build_task_data(n),
            "annotations": [build_answer(annotator, n) for annotator in annotators],
        }
        for n in range(ITEM_COUNT)
    ]
    return write_tasks(path, tasks)


def answer_tasks(tasks, *labels, name="animal", first_user=1):
    """Add one annotation per label to each of `tasks`, and renumber them as Label Studio does."""
    answers = [build_annotation(annotator, label, name) for annotator, label in enumerate(labels, first_user)]
    return [task | {"id": number, "annotations": answers} for number, task in enumerate(tasks, 1)]


def test_tasks_keep_original_data_and_only_flagged_have_predictions():
    audit = lk.audit(write_export("first.json"))
    for item, task in zip(audit.next_to_label.index[:5], audit.tasks("next", 5), strict=True):
        assert task == {"data": build_task_data(item - 1) | {"labelkit_item": str(item)}}
    assert [set(task) for task in audit.tasks("spot_check", 3)] == [{"data"}] * 3
    (task,) = replace(audit._build_task_exporter(), lists={"flagged": audit.items}).build_tasks("flagged", 1)
    item, (prediction,) = int(task["data"]["labelkit_item"]), task["predictions"]
    assert prediction["result"] == build_annotation(1, audit.items.loc[item, "label"])["result"]
    assert prediction["score"] == audit.items.loc[item, "certainty"]


@pytest.mark.filterwarnings("ignore::labelkit.InputWarning")
@pytest.mark.parametrize("classes", [["cat", "dog"], [0, 1]])
def test_tasks_and_spot_check_exclude_label_columns(classes):
    rng = np.random.default_rng(0)
    truth = np.arange(200) % 2
    noisy = truth ^ (rng.random(200) < 0.05)
    labels = np.array(classes)[truth]
    visible = {
        "size": rng.random(200),
        "smoker": rng.integers(2, size=200),
        "target": rng.choice(["x", "z"], 200),
    }
    hidden = {
        "Label": noisy[::-1],
        "earlier": np.array(classes)[noisy],
        "code": truth + 7,
        "old_class": noisy + 3,
    }
    features = pd.DataFrame(visible | hidden)
    audit = lk.audit(lk.Annotations.from_wide(np.stack([labels] * 3, axis=1)), features=features)
    cleaning = lk.clean(features.assign(animal=labels), "animal")
    for task in [*audit.tasks("next", 1), *audit.tasks("spot_check", 1), *cleaning.tasks("spot_check", 1)]:
        assert {key for key in task["data"] if not key.startswith("labelkit")} == set(visible)
    for content in (audit._review_content, cleaning._content):
        (entry,) = content.describe_items(features.index[:1], 1000, 1000, hide_labels=True)
        assert {name for name, _ in entry["values"]} == set(visible)


@pytest.mark.filterwarnings("ignore::labelkit.InputWarning")
def test_tasks_reference_images_for_class_directories():
    for index in range(40):
        draw_shape(Path("photos", ("cat", "dog")[index % 2], f"{index}.png"), "disc", index)
    np.save("embeddings.npy", np.random.default_rng(0).normal(size=(40, 4)))
    lk.clean("photos", features="embeddings.npy").save("out", tasks=3)
    tasks = json.loads(Path("out/tasks_spot_check.json").read_text("utf-8"))
    assert [Path("photos", task["data"]["image"]).is_file() for task in tasks] == [True] * 3
    assert ElementTree.parse("out/label_config.xml").find("Image").get("value") == "$image"


def test_answers_merge_when_files_are_joined_by_content():
    files = [write_export("ann.json", [1]), write_export("bob.json", [1], first_id=101)]
    tasks = lk.audit(files).tasks("next", 4)
    after = lk.audit([write_tasks("a.json", answer_tasks(tasks, "cat")), *files])
    exported_items = [int(task["data"]["labelkit_item"]) for task in tasks]
    assert after.items["votes"].to_dict() == {
        item: 2 + (item in exported_items) for item in range(1, ITEM_COUNT + 1)
    }


def test_round_trip_keeps_table_annotators_distinct_from_label_studio_users():
    Path("votes.csv").write_text("id,who,label\n007,1,cat\n007,2,dog\n7,1,cat\n7,2,cat\n")
    options = {"item": "id", "annotator": "who"}
    tasks = lk.audit("votes.csv", **options).tasks("next", 1)
    after = lk.audit(
        ["votes.csv", write_tasks("back.json", answer_tasks(tasks, "dog", name="label"))], **options
    )
    assert after.items["votes"].to_dict() == {"007": 3, "7": 2}
    assert list(after.annotators.index) == ["1", "2", "Label Studio 1"]
    export_only_audit = lk.audit("back.json")
    assert list(export_only_audit.annotators.index) == ["Label Studio 1"]
    second_export = write_tasks(
        "again.json", answer_tasks(export_only_audit.tasks("next", 1), "dog", name="label")
    )
    assert list(lk.read_annotations(second_export).annotators) == ["Label Studio 1"]


def test_tasks_exclude_ignored_columns():
    table = pd.DataFrame({"size": np.arange(40) % 7, "email": "someone", "label": ["cat", "dog"] * 20})
    (task,) = lk.clean(table, "label", ignore=["email"]).tasks("spot_check", 1)
    assert set(task["data"]) == {"size", "labelkit_item", "labelkit_draw"}


@pytest.mark.parametrize("role", ["votes", "gold", "random_gold"])
def test_spot_check_export_is_random_gold_for_any_parameter(role):
    first = lk.audit(write_export("first.json"))
    tasks = first.tasks("spot_check", 8)
    skipped = tasks[6] | {"id": 7, "annotations": [build_annotation(1, "cat") | {"was_cancelled": True}]}
    unanswered = tasks[7] | {"id": 8, "annotations": []}
    write_tasks("back.json", [*answer_tasks(tasks[:6], "dog", "cat", "dog"), skipped, unanswered])
    options = {"votes": "first.json"} | {role: ["first.json"] * (role == "votes") + ["back.json"]}
    after = lk.audit(**options)
    assert (after.summary["random_checks"], after.summary["votes"]) == (6, first.summary["votes"])
    assert after.spot_check["label"].head(8).fillna("").tolist() == ["dog"] * 6 + [""] * 2
    assert after.tasks("spot_check", 8)[0]["data"]["labelkit_draw"] > 6


def test_single_export_combines_votes_and_spot_check():
    first = lk.audit(write_export("first.json"))
    tasks = answer_tasks(first.tasks("next", 9) + first.tasks("spot_check", 6), "dog", first_user=4)
    write_tasks("all.json", json.loads(Path("first.json").read_text()) + tasks)
    summary = lk.audit("all.json").summary
    assert [summary[name] for name in ("items", "votes", "gold", "random_checks")] == [ITEM_COUNT, 99, 6, 6]


def test_selected_items_are_not_random_gold_and_ties_are_dropped():
    tasks = lk.audit(write_export("first.json")).tasks("next", 4)
    write_tasks("back.json", answer_tasks(tasks[:3], "dog") + answer_tasks(tasks[3:], "dog", "cat"))
    with pytest.raises(lk.InputError, match=r"None of the rows .* spot check. Pass them with --gold"):
        lk.audit("first.json", random_gold="back.json")
    summary = lk.audit("first.json", gold="back.json").summary
    assert (summary["gold"], summary["random_checks"]) == (3, 0)


def test_tasks_option_writes_tasks_and_configuration():
    result = run("audit", write_export("first.json"), "--out", "out", "--tasks", 7)
    assert "tasks_next.json" in result.output
    assert len(json.loads(Path("out/tasks_spot_check.json").read_text("utf-8"))) == 7
    view = ElementTree.parse("out/label_config.xml")
    assert view.find("Image").attrib == {"name": "photo", "value": "$image"}
    assert view.find("Choices").attrib == {"name": "animal", "toName": "photo", "choice": "single"}
    assert (
        "no answers yet" in run("audit", "first.json", "--gold", "out/tasks_next.json", "--out", "b").output
    )
    assert "no answers yet" in run("audit", "first.json", "out/tasks_next.json", "--out", "b").output
    assert run("audit", "first.json", "--out", "out").exit_code == 0
    assert not list(Path("out").glob("tasks_*"))


def test_clean_task_has_suggestion_and_omits_given_label():
    size = np.arange(100) % 2 * 10 + np.random.default_rng(0).random(100)
    table = pd.DataFrame({"body size": size, "animal": ["cat", "dog"] * 50})
    table.loc[4, "animal"] = "dog"
    (task,) = lk.clean(table, "animal").tasks("flagged")
    assert task["data"] == {"body_size": str(size[4]), "labelkit_item": "4"}
    assert task["predictions"][0]["result"][0]["value"] == {"choices": ["cat"]}


@pytest.mark.parametrize("arguments", [("newest", 5), ("next", 0), ("next", 2.5)])
def test_tasks_rejects_invalid_arguments(arguments):
    with pytest.raises(lk.InputError, match="tasks"):
        lk.audit(write_export("first.json")).tasks(*arguments)


def test_lead_time_marks_annotator_too_fast():
    audit = lk.audit(write_export("first.json"))
    assert audit.annotators["too_fast"].to_dict() == {1: False, 2: False, 3: True}
    headline = "1 annotator answers implausibly fast: “3” (median 1 s, against a typical 20 s)."
    assert headline in [finding.headline for finding in audit.findings]
    assert audit.unmet("too_fast==0") == ["too_fast==0: too_fast is 1."]


def test_unanswered_spot_check_is_ignored():
    first = lk.audit(write_export("first.json"))
    write_tasks(
        "back.json",
        answer_tasks(first.tasks("next", 3), "dog", first_user=4)
        + answer_tasks(first.tasks("spot_check", 3)),
    )
    summary = lk.audit(["first.json", "back.json"]).summary
    assert (summary["votes"], summary["random_checks"]) == (93, 0)


def test_saved_task_lists_are_disjoint():
    rng = np.random.default_rng(0)
    labels = np.where(
        rng.random((100, 3)) < 0.35, rng.integers(3, size=(100, 3)), np.arange(100)[:, None] % 3
    )
    table = pd.DataFrame(labels).stack().rename_axis(["item", "annotator"]).reset_index(name="label")
    audit = lk.audit(table)
    audit.save("out", tasks=20)

    def get_item_ids(tasks):
        return [task["data"]["labelkit_item"] for task in tasks]

    used_items = []
    for list_name in ("spot_check", "flagged", "next"):
        candidates = get_item_ids(audit.tasks(list_name, 100))
        saved = get_item_ids(json.loads(Path(f"out/tasks_{list_name}.json").read_text("utf-8")))
        assert saved == [item for item in candidates if item not in used_items][:20]
        assert list_name == "spot_check" or saved != candidates[:20]
        used_items += saved


def build_vote_rows(labels):
    """Build three votes per item from `labels`, with 30% noise."""
    rng = np.random.default_rng(0)
    rows = [
        (f"i{n}", f"p{annotator}", labels[(n + (rng.random() < 0.3)) % len(labels)])
        for n in range(ITEM_COUNT)
        for annotator in range(3)
    ]
    return pd.DataFrame(rows, columns=["item", "annotator", "label"])


def write_answer_export(tasks, answers, suffix, name="label"):
    """Write an export in which each task has one answer: a list of choices, or a number."""
    records = []
    for number, (task, answer) in enumerate(zip(tasks, answers, strict=True), 1):
        control = "choices" if isinstance(answer, list) else "number"
        value = {control: answer}
        if suffix == "json":
            result = [{"from_name": name, "to_name": "text", "type": control, "value": value}]
            annotations = [{"completed_by": 1, "result": result if answer else []}]
            records.append(task | {"id": number, "annotations": annotations})
        else:
            cell = (
                json.dumps([value])
                if control == "number"
                else json.dumps(value)
                if answer[1:]
                else "".join(answer)
            )
            metadata = {"id": number, "annotator": 1, "annotation_id": number, "lead_time": 5}
            records.append(task["data"] | metadata | {name: cell})
    if suffix == "json":
        return write_tasks("back.json", records)
    pd.DataFrame(records).to_csv("back.csv", index=False)
    return "back.csv"


def read_sorted_votes(files, options):
    frame = lk.read_annotations(files, **options).to_frame()
    return sorted(zip(frame["item"].astype(str), frame["annotator"], frame["label"], strict=True), key=str)


def run_round_trip(table, answers, suffix, name="label", **options):
    """Export tasks, import `answers`, assert that other votes are unchanged, and return the parsed answers."""
    table.to_csv("votes.csv", index=False)
    before = lk.audit("votes.csv", **options)
    tasks = before.tasks("next", len(answers))
    files = ["votes.csv", write_answer_export(tasks, answers, suffix, name)]
    after, votes = lk.audit(files, **options), read_sorted_votes(files, options)
    assert [vote for vote in votes if vote[1] != "Label Studio 1"] == read_sorted_votes("votes.csv", options)
    assert after.summary.get("kind") == before.summary.get("kind")
    assert not [note for note in after.notes if "Merged" in note]
    task_data = [
        {task["data"]["labelkit_item"]: task["data"] for task in audit.tasks("spot_check", 99)}
        for audit in (before, after)
    ]
    assert task_data[0] == task_data[1]
    new_labels = {item: label for item, annotator, label in votes if annotator == "Label Studio 1"}
    return [new_labels.get(task["data"]["labelkit_item"]) for task in tasks]


parametrize_export_format = pytest.mark.parametrize("suffix", ["json", "csv"])


@parametrize_export_format
def test_choices_round_trip(suffix):
    assert run_round_trip(build_vote_rows(["fox", "owl"]), [["fox"], ["owl"], []], suffix) == [
        "fox",
        "owl",
        None,
    ]


@parametrize_export_format
@pytest.mark.parametrize(
    ("labels", "answers"),
    [
        (["a|b", "", "a", "b|c", "c"], [["a", "b"], [], ["c"]]),
        (["a; b", "", "a", "b; c", "c"], [["a"], []]),
        (["a|b", "", "a", "b"], [[], []]),
        (["a|b, c", "", "a", "b, c"], [["b, c"], ["a", "b, c"]]),
        (['["a", "b"]', "[]", '["b, c"]'], [["b, c"], []]),
    ],
)
def test_label_sets_round_trip(suffix, labels, answers):
    assert run_round_trip(build_vote_rows(labels), answers, suffix) == [tuple(answer) for answer in answers]


def test_label_sets_round_trip_with_one_row_per_label():
    table = pd.concat([build_vote_rows(["a", "b"]), build_vote_rows(["c"])[::2]])
    assert run_round_trip(table, [["a", "c"], []], "json", kind="multilabel") == [("a", "c"), ()]


def test_ambiguous_delimited_text_is_rejected_when_combined_with_lists():
    build_vote_rows(["yes, partly", "no"]).to_csv("text.csv", index=False)
    build_vote_rows(['["no", "never"]']).assign(annotator=["x", "y", "z"] * ITEM_COUNT).to_csv(
        "lists.csv", index=False
    )
    with pytest.raises(lk.InputError, match="could be several classes"):
        lk.audit(["text.csv", "lists.csv"])


@parametrize_export_format
@pytest.mark.parametrize(
    ("labels", "options", "answers", "expected"),
    [
        ([1, 2, 3, 4], {"kind": "rating"}, [["2"], [], ["4"]], [2, None, 4]),
        ([1, 1.5, 2, 2.5], {}, [["1.5"], ["2"]], [1.5, 2]),
        (["1", "1,5", "2", "2,5"], {"kind": "rating"}, [["1.5"], ["2"]], [1.5, 2]),
        (["bad", "fair", "good"], {"order": ["bad", "fair", "good"]}, [["good"], []], ["good", None]),
        (["1 - bad", "2", "3 - good"], {"kind": "rating"}, [["3 - good"], ["2"]], ["3 - good", "2"]),
        (list(np.linspace(0.13, 9.7, 29).round(2)), {}, [3.25, 7, []], [3.25, 7, None]),
    ],
)
def test_ratings_round_trip(suffix, labels, options, answers, expected):
    assert run_round_trip(build_vote_rows(labels), answers, suffix, **options) == expected


@parametrize_export_format
@pytest.mark.parametrize(
    ("context", "uses_candidate_names"),
    [(None, True), (None, False), ("item", True), ("prompt", True), ("prompt", False)],
)
def test_pairs_round_trip(suffix, context, uses_candidate_names):
    table = build_vote_rows(["model_a", "model_b", "tie"]).rename(columns={"label": "winner"})
    number = table.index // 3
    table = table.assign(model_a=[f"m{n % 4}" for n in number], model_b=[f"m{4 + n % 3}" for n in number])
    if uses_candidate_names:
        table["winner"] = [row.get(row["winner"], "tie") for row in table.to_dict("records")]
    if context != "item":
        table = table.drop(columns="item")
    if context == "prompt":
        table = table.assign(
            prompt=[f"Question {n % 5}" for n in number],
            response_a=[f"Yes {n}" for n in number],
            response_b=[f"No {n}" for n in number],
        )
    answers = [["left"], ["right"], ["tie"], []]
    assert run_round_trip(table, answers, suffix, "winner") == ["left", "right", "tie", None]


def test_half_step_predictions_match_configured_choices():
    build_vote_rows([1, 1.5, 2, 2.5]).to_csv("votes.csv", index=False)
    audit = lk.audit("votes.csv")
    audit.save("out", tasks=1)
    offered = [choice.get("value") for choice in ElementTree.parse("out/label_config.xml").iter("Choice")]
    all_flagged = replace(audit._build_task_exporter(), lists={"flagged": audit.items})
    results = [task["predictions"][0]["result"][0] for task in all_flagged.build_tasks("flagged", ITEM_COUNT)]
    assert offered == ["1", "1.5", "2", "2.5"]
    assert {result["value"]["choices"][0] for result in results} == set(offered)


def answer_with_truth(tasks):
    labels = [str(TRUTH[int(task["data"]["labelkit_item"])]) for task in tasks]
    return [
        task | {"id": number, "annotations": [build_annotation(1, label, "label")]}
        for number, (task, label) in enumerate(zip(tasks, labels, strict=True), 1)
    ]


@pytest.mark.parametrize("command", ["clean", "audit"])
def test_next_to_check_tasks_return_as_gold_with_their_draws(command):
    if command == "clean":
        TABLE.rename_axis("item").to_csv("input.csv")
    else:
        lk.simulate_crowd(TABLE["label"], [0.9] * 3, 3).votes.to_csv("input.csv", index=False)
    gold_options, draw_count = [], 0
    for round_number in (1, 2):
        result = run(command, "input.csv", *gold_options, "--out", "out", "--tasks", 150)
        assert ("So far" in result.output) == bool(gold_options)
        tasks = json.loads(Path("out/tasks_next_to_check.json").read_text("utf-8"))
        queue = pd.read_csv("out/next_to_check.csv").head(150)
        assert [set(task) for task in tasks] == [{"data"}] * 150
        assert [int(task["data"]["labelkit_item"]) for task in tasks] == queue["item"].tolist()
        assert [task["data"].get("labelkit_draw", 0) for task in tasks] == queue["draw"].fillna(0).tolist()
        draw_count += queue["draw"].count()
        gold_options += ["--gold", write_tasks(f"checks{round_number}.json", answer_with_truth(tasks))]
    output = " ".join(run(command, "input.csv", *gold_options, "--out", "out", "--tasks", 150).output.split())
    summary = json.loads(Path("out/summary.json").read_text("utf-8"))
    progress = summary["progress"]
    assert 100 <= summary["random_checks"] == draw_count < progress["gold_count"] == 300
    assert (
        f"So far, 300 checks corrected {progress['corrected_count']} unchecked labels (verified error rate "
        f"{progress['error_before'][0]:.1%} before, {progress['error_after'][0]:.1%} after). More checks are"
    ) in output


@parametrize_export_format
def test_next_to_check_export_separates_random_and_selected_checks(suffix):
    cleaning = lk.clean(TABLE[:300])
    tasks = cleaning.tasks("next_to_check", 120)
    answers = [[str(TRUTH[int(task["data"]["labelkit_item"])])] for task in tasks]
    checked = cleaning.refit(gold=write_answer_export(tasks, answers, suffix))
    assert (checked.issues.n_checked, checked.progress.gold_count) == (100, 120)
