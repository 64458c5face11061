"""A small synthetic export of each tool. In each, items p and q get the votes yes, no and yes."""

import json

import pandas as pd


def _build_choice_result(label):
    return [{"from_name": "verdict", "type": "choices", "value": {"choices": [label]}}]


def _format_table(columns, rows, separator=","):
    return pd.DataFrame(rows, columns=columns.split()).to_csv(index=False, sep=separator)


def _format_json_lines(records):
    return "\n".join(map(json.dumps, records))


_SPAN = {"from_name": "entity", "type": "labels", "value": {"start": 0, "end": 1, "labels": ["X"]}}
_PRODIGY = {"_view_id": "choice", "answer": "accept"}

# name: (content, records that are not votes, gold)
EXPORTS = {
    "label-studio.json": (
        json.dumps(
            [
                {
                    "id": 1,
                    "data": {"text": "p"},
                    "predictions": [{"result": _build_choice_result("no")}],
                    "drafts": [{"result": _build_choice_result("no")}],
                    "annotations": [
                        {
                            "completed_by": {"id": 1, "email": "ann@example.com"},
                            "result": [_SPAN, *_build_choice_result("yes")],
                        },
                        {"completed_by": 2, "result": _build_choice_result("no")},
                        {"completed_by": 3, "result": [], "was_cancelled": True},
                        {"completed_by": 4, "result": _build_choice_result("yes"), "ground_truth": True},
                    ],
                },
                {
                    "id": 2,
                    "data": {"text": "q"},
                    "annotations": [{"completed_by": 1, "result": _build_choice_result("yes")}],
                },
            ]
        ),
        {"draft": 1, "model suggestion": 1, "skipped": 1, "gold answer": 1},
        ["yes"],
    ),
    "label-studio-min.json": (
        json.dumps(
            [
                {"text": "p", "id": 1, "choice": "yes", "annotator": "ann@example.com", "annotation_id": 1},
                {"text": "p", "id": 1, "choice": "no", "annotator": "bob@example.com", "annotation_id": 2},
                {"text": "q", "id": 2, "choice": "yes", "annotator": "ann@example.com", "annotation_id": 3},
                {"text": "r", "id": 3, "annotator": None},
            ]
        ),
        {"empty label": 1},
        None,
    ),
    "mturk.csv": (
        "HITId,WorkerId,AssignmentStatus,Input.text,Answer.verdict.label,Approve,Reject\n"
        "H1,A,Approved,p,yes\nH1,B,Submitted,p,no\nH1,C,Rejected,p,no\nH2,A,Approved,q,yes\n",
        {"rejected": 1},
        None,
    ),
    "mturk-radio.csv": (
        "HITId,WorkerId,Input.text,Answer.verdict.yes,Answer.verdict.no\nH1,A,p,true,false\nH1,B,p,false,true\nH2,A,q,true,false\n",
        {},
        None,
    ),
    "mturk-form.csv": (
        _format_table(
            "HITId WorkerId Input.text Answer.taskAnswers",
            [
                (hit, annotator, text, json.dumps([{"verdict": {"label": label}}]))
                for hit, annotator, text, label in [
                    ("H1", "A", "p", "yes"),
                    ("H1", "B", "p", "no"),
                    ("H2", "A", "q", "yes"),
                ]
            ],
        ),
        {},
        None,
    ),
    "mturk-numbered.csv": (
        "HITId,WorkerId,Input.text1,Input.text2,Answer.verdict2,Answer.verdict1\nH,A,p,q,yes,yes\nH,B,p,q,,no\n",
        {"empty label": 1},
        None,
    ),
    "toloka.tsv": (
        _format_table(
            "INPUT:text OUTPUT:verdict GOLDEN:verdict ASSIGNMENT:worker_id ASSIGNMENT:status",
            [
                ("p", "yes", "no", "A", "APPROVED"),
                ("p", "no", "no", "B", "SUBMITTED"),
                ("q", "yes", "", "A", "APPROVED"),
                ("q", "no", "", "C", "REJECTED"),
            ],
            "\t",
        ),
        {"rejected": 1},
        ["no"],
    ),
    "prodigy.jsonl": (
        _format_json_lines(
            [
                _PRODIGY | {"text": "p", "_input_hash": 1, "_annotator_id": "a", "accept": ["yes"]},
                _PRODIGY | {"text": "p", "_input_hash": 1, "_session_id": "b", "accept": ["no"]},
                _PRODIGY | {"text": "q", "_input_hash": 2, "_annotator_id": "a", "accept": ["yes"]},
                _PRODIGY
                | {"text": "q", "_input_hash": 2, "_annotator_id": "b", "accept": ["no"], "answer": "ignore"},
            ]
        ),
        {"skipped": 1},
        None,
    ),
    "argilla.json": (
        json.dumps(
            [
                {
                    "id": "1",
                    "fields": {"text": "p"},
                    "responses": {
                        "verdict": [{"value": "yes", "user_id": "a"}, {"value": "no", "user_id": "b"}]
                    },
                    "suggestions": {"verdict": {"value": "no"}},
                },
                {
                    "id": "2",
                    "fields": {"text": "q"},
                    "responses": {"verdict": [{"value": "yes", "user_id": "a"}]},
                },
                {"id": "3", "fields": {"text": "r"}, "responses": {}},
            ]
        ),
        {"model suggestion": 1},
        None,
    ),
    "argilla-flat.jsonl": (
        _format_json_lines(
            {
                "id": item,
                "text": text,
                "v.responses": labels,
                "v.responses.users": ["a", "b"],
                "v.responses.status": statuses,
            }
            for item, text, labels, statuses in [
                (1, "p", ["yes", "no"], ["submitted"] * 2),
                (2, "q", ["yes", "no"], ["submitted", "draft"]),
            ]
        ),
        {"draft": 1},
        None,
    ),
    "appen.csv": (
        "_unit_id,_tainted,_worker_id,_city,_ip,verdict,text,verdict_gold\n"
        "1,false,7,Springfield,192.0.2.1,yes,p,yes\n1,false,8,Springfield,192.0.2.2,no,p,yes\n"
        "2,false,7,Springfield,192.0.2.1,yes,q,\n2,true,9,Springfield,192.0.2.3,no,q,\n",
        {"tainted": 1},
        ["yes"],
    ),
    "sagemaker.json": (
        json.dumps(
            [
                {
                    "datasetObjectId": item,
                    "dataObject": {"content": text},
                    "annotations": [
                        {
                            "workerId": annotator,
                            "annotationData": {"content": json.dumps({"crowd-classifier": {"label": label}})},
                        }
                        for annotator, label in answers.items()
                    ],
                }
                for item, text, answers in [("0", "p", {"a": "yes", "b": "no"}), ("1", "q", {"a": "yes"})]
            ]
        ),
        {},
        None,
    ),
}
