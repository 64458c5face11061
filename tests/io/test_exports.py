import json

import pytest

import labelkit as lk
from tests.io.samples import EXPORTS
from tests.support import list_vote_triples


@pytest.mark.parametrize("name", EXPORTS)
def test_export_yields_votes_gold_and_skip_counts_without_personal_data(tmp_path, name):
    content, skipped, gold = EXPORTS[name]
    (tmp_path / name).write_text(content)
    votes = lk.read_annotations(tmp_path / name)
    frame = votes.to_frame()
    assert list(zip(frame["item"].map(votes.content["text"]), frame["label"], strict=True)) == [
        ("p", "yes"),
        ("p", "no"),
        ("q", "yes"),
    ]
    assert len(votes.annotators) == 2
    assert votes.skipped == skipped
    assert (None if votes.gold is None else votes.gold.tolist()) == gold

    lk.audit(votes).save(tmp_path / "out")
    saved = b"".join(path.read_bytes() for path in (tmp_path / "out").iterdir())
    assert not any(private in saved for private in (b"example.com", b"192.0.2", b"Springfield"))


def test_sagemaker_worker_responses_use_directory_name_as_item(tmp_path):
    for item, label in enumerate(["yes", "no"]):
        (tmp_path / str(item)).mkdir()
        answers = [
            {"workerId": annotator, "answerContent": {"crowd-classifier": {"label": label}}}
            for annotator in "ab"
        ]
        (tmp_path / str(item) / "2024-01-01.json").write_text(json.dumps({"answers": answers}))
    assert list_vote_triples(lk.read_annotations(tmp_path)) == [
        (0, "a", "yes"),
        (0, "b", "yes"),
        (1, "a", "no"),
        (1, "b", "no"),
    ]


def test_mturk_batches_join_on_input_columns(tmp_path):
    header = "HITId,WorkerId,Input.text,Answer.verdict\n"
    (tmp_path / "a.csv").write_text(header + "H1,A,p,yes\nH2,B,q,no\n")
    (tmp_path / "b.csv").write_text(header + "H3,B,p,no\n")
    assert list_vote_triples(lk.read_annotations(tmp_path)) == [
        ("H1", "A", "yes"),
        ("H1", "B", "no"),
        ("H2", "B", "no"),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("HITId,WorkerId,Answer.a,Answer.b\nH,A,x,y\n", "--label.*'a', 'b'"),
        ("_unit_id,_trusted_judgments,verdict\n1,3,x\n", "aggregated report"),
        ('{"source": "p", "job": 0, "job-metadata": {}}', "output manifest"),
        ('[{"id": 1, "data": {}, "annotations": [5]}]', "Label Studio export, but"),
    ],
)
def test_export_raises_when_ambiguous_aggregated_or_malformed(tmp_path, content, message):
    (tmp_path / "export").write_text(content)
    with pytest.raises(lk.InputError, match=message):
        lk.read_annotations(tmp_path / "export")


@pytest.mark.parametrize(
    ("pattern", "label", "sizes", "skipped", "gold_count"),
    [
        ("mturk/*.csv", None, (176, 60, 28), {"rejected": 140}, 0),
        ("toloka/*.tsv", None, (236, 80, 21), {"expired": 19}, 20),
        ("prodigy/*.jsonl", None, (241, 81, 3), {"rejected": 2}, 0),
        ("crowdflower/RelDir*", "direction", (154, 22, 14), {}, 0),
        ("label_studio/*.csv", None, (40, 20, 2), {}, 0),
    ],
)
def test_real_export_has_expected_counts(real_data, pattern, label, sizes, skipped, gold_count):
    result = lk.audit(sorted((real_data.parent / "exports").glob(pattern)), label=label).summary
    assert (result["votes"], result["items"], result["annotators"]) == sizes
    assert (result["skipped"], result["gold"]) == (skipped, gold_count)


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("crowdflower/RelEx*", "several questions.*'relations', 'step_1_select_the_valid_relations'\\. "),
    ],
)
def test_real_export_raises_when_not_single_choice(real_data, pattern, message):
    with pytest.raises(lk.InputError, match=message):
        lk.read_annotations(list((real_data.parent / "exports").glob(pattern)))


def test_taxonomy_is_multilabel_and_branch_is_selectable(real_data):
    path = real_data.parent / "exports/label_studio/LEOKA_team_6.json"
    assert lk.read_annotations(path).kind == "multilabel"
    assert "Feloniously Killed" in lk.read_annotations(path, label="Category > Killed").classes


def test_batches_do_not_join_on_non_unique_content(tmp_path):
    header = "HITId,WorkerId,Input.source,Answer.verdict\n"
    (tmp_path / "a.csv").write_text(header + "H1,A,web,yes\nH2,B,web,no\n")
    (tmp_path / "b.csv").write_text(header + "H3,A,web,no\nH4,B,web,no\n")
    assert len(lk.read_annotations(tmp_path).items) == 4


@pytest.mark.parametrize(
    ("column", "cell", "ending"), [("", "", "annotations."), (",text", ",Hello", "--label.")]
)
def test_flat_label_studio_export_raises_without_answer_column(tmp_path, column, cell, ending):
    (tmp_path / "export.csv").write_text(f"id,annotator,annotation_id,lead_time{column}\n1,,,{cell}\n")
    with pytest.raises(lk.InputError, match="Label Studio export without a column of answers") as error:
        lk.read_annotations(tmp_path / "export.csv")
    assert str(error.value).endswith(ending)
