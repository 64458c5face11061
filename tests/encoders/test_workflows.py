"""From raw texts and images to findings and trained models."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import labelkit as lk
from labelkit.encoders.selection import ENGLISH_MODEL
from tests.pretrained import SMALL_IMAGE_MODEL, build_topic_table, draw_shape, open_checkpoint_or_skip
from tests.support import run

pytestmark = pytest.mark.xdist_group("encoders")
UNSEEN = {"I saw a donkey": "animal", "I saw a lasagne": "food", "I saw a lorry": "vehicle"}


def parse_review_queue(html):
    return json.loads(html.split('id="queue"')[1].split(">", 1)[1].split("</script>")[0])


def get_output(result):
    return " ".join(result.output.split())


@pytest.fixture(scope="module")
def model_file(english, tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    build_topic_table().to_csv(table := directory / "table.csv")
    result = run(
        "train", table, "--features", table, "--encoder", "auto", "--epochs", 30, "--out", directory / "m"
    )
    assert result.exit_code == 0, result.output
    return directory / "m"


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Discs and stripes, with one image misfiled, one copied and two damaged."""
    directory = tmp_path_factory.mktemp("photos")
    for shape in ("disc", "stripes"):
        for seed in range(20):
            draw_shape(directory / shape / f"{seed}.png", shape, seed)
        (directory / shape / "damaged.png").write_text(shape)
    draw_shape(directory / "disc/misfiled.png", "stripes", 99)
    shutil.copy(directory / "disc/0.png", directory / "disc/copy.png")
    return directory


def test_clean_flags_text_label_error_and_lists_neighbors(english):
    table = build_topic_table().assign(price=np.random.default_rng(0).normal(size=120))
    table.loc["t000", "label"], table.loc["t050", "text"] = "food", None
    cleaning = lk.clean(table, encoder=english.directory)
    assert cleaning.issues.table["error_probability"].idxmax() == "t000"
    assert "without content: 't050'" in " ".join(cleaning.issues.notes)
    assert list(cleaning.table) == list(table)
    queue = parse_review_queue(cleaning.to_html())
    neighbors = queue["items"][0]["neighbors"]
    assert [other["text"] for other in neighbors] == [table.loc[other["id"], "text"] for other in neighbors]
    labels = [queue["classes"][other["label"]][0] for other in neighbors]
    assert labels == [table.loc[other["id"], "label"] for other in neighbors]
    assert labels.count("animal") >= 2


def test_clean_suggests_encoder_without_importing_hub_client(tmp_path):
    build_topic_table().to_csv(tmp_path / "table.csv")
    code = (
        "import sys, labelkit as lk; print(lk.clean('table.csv').summary, 'huggingface_hub' in sys.modules)"
    )
    stdout = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True).stdout
    assert "--encoder auto" in stdout
    assert stdout.endswith("False\n")


def test_clean_accepts_precomputed_embeddings(tmp_path, blobs):
    features, labels = blobs
    noisy_labels = labels.mask(labels.index == features["a"].idxmax(), "cat")
    noisy_labels.rename("label").to_csv(tmp_path / "table.csv")
    np.save(tmp_path / "own.npy", features.to_numpy())
    result = run(
        "clean", tmp_path / "table.csv", "--features", tmp_path / "own.npy", "--out", tmp_path / "out"
    )
    assert result.exit_code == 0, result.output
    issues = pd.read_csv(tmp_path / "out/issues.csv", index_col="item")
    assert issues.loc[features["a"].idxmax(), "flagged"]


def test_encoder_is_rejected_without_embeddable_column(blobs, blob_votes):
    with pytest.raises(lk.InputError, match="column of text"):
        lk.find_outliers(blobs[0], encoder="auto")
    with pytest.raises(lk.InputError, match="column of text"):
        lk.audit(blob_votes, encoder="auto")


def test_audit_embeds_export_content(english, tmp_path):
    def vote(annotator, label):
        value = {"from_name": "topic", "to_name": "text", "type": "choices", "value": {"choices": [label]}}
        return {"completed_by": annotator, "result": [value]}

    tasks = [
        {
            "id": row,
            "data": {"text": text},
            "annotations": [vote(1, label if row else "food"), vote(2, label)],
        }
        for row, (text, label) in enumerate(build_topic_table().to_numpy())
    ]
    (tmp_path / "export.json").write_text(json.dumps(tasks))
    audit = lk.audit(tmp_path / "export.json", encoder=english.directory)
    assert audit.items["label"].iloc[0] == "animal"
    assert any(note.startswith("Embedded 'text'") for note in audit.notes)
    assert len(parse_review_queue(audit.to_html())["items"][0]["neighbors"]) == 3


def test_diagnostics_use_embeddings(english):
    table, options = build_topic_table(), {"encoder": english.directory}
    texts = table["text"].copy()
    texts["twin"], texts["odd"] = "I saw a DOG", "Quarterly inflation forecasts worry central bankers"
    assert lk.find_duplicates(texts, **options)["group"].dropna().index.tolist() == ["t000", "twin"]
    assert lk.find_outliers(texts, **options)["score"].idxmax() == "odd"
    assert lk.find_leakage(texts[:120], texts[120:], **options)["train_item"].to_dict() == {"twin": "t000"}
    assert lk.compare_samples(texts[:40], texts[40:80], **options).auc > 0.95
    parts = lk.split(texts, 0.5, **options)
    assert ("twin" in parts.test) == ("t000" in parts.test)
    noisy_labels = table["label"].mask(table.index == "t000", "food")
    assert lk.value_data(table["text"], noisy_labels, **options).idxmin() == "t000"
    curve = lk.learning_curve(table["text"], table["label"], LogisticRegression(alpha=0.03), **options)
    assert curve.data_needed(0.9).verdict == "reached"


def test_model_predicts_text_with_unseen_words(model_file, english, tmp_path):
    model = lk.CrowdTeacher.load(model_file)
    assert model.predict(list(UNSEEN)).tolist() == list(UNSEEN.values())
    assert (model.encoders_["text"].name, model.encoders_["text"].revision) == (
        english.name,
        english.revision,
    )
    pd.DataFrame({"item": list("abcd"), "text": [*UNSEEN, ""]}).to_csv(tmp_path / "new.csv", index=False)
    result = run("predict", model_file, tmp_path / "new.csv", "--out", tmp_path / "out.csv")
    assert "without content: 'd'" in get_output(result)
    assert pd.read_csv(tmp_path / "out.csv")["label"][:3].tolist() == list(UNSEEN.values())
    with pytest.warns(lk.InputWarning, match="without content"):
        assert model.predict_proba([""]).sum() == pytest.approx(1)


def test_load_accepts_only_encoder_with_matching_digest(model_file, english, tmp_path):
    copy = shutil.copytree(english.directory, tmp_path / "copy")
    for matching_encoder in ("auto", ENGLISH_MODEL, copy):
        model = lk.CrowdTeacher.load(model_file, matching_encoder)
    assert model.predict(list(UNSEEN)).tolist() == list(UNSEEN.values())
    (copy / "sentence_bert_config.json").write_text('{"max_seq_length": 4}')
    with pytest.raises(lk.InputError, match="not those of the encoder"):
        model.predict(list(UNSEEN))
    for other in (copy, "intfloat/e5-small-v2"):
        with pytest.raises(lk.InputError, match="a different one"):
            lk.CrowdTeacher.load(model_file, other)


def test_load_does_not_download_by_default(model_file, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(lk.InputError, match="--encoder auto"):
        lk.CrowdTeacher.load(model_file).predict(list(UNSEEN))
    assert not list(tmp_path.rglob("*.onnx"))


def test_clean_requires_encoder_for_image_directory(photos, tmp_path):
    result = run("clean", photos, "--out", tmp_path / "out")
    assert result.exit_code == 2
    assert "--encoder auto" in get_output(result)


def test_clean_train_and_predict_accept_class_directories(photos, tmp_path):
    encoder, out = ["--encoder", open_checkpoint_or_skip(SMALL_IMAGE_MODEL).directory], tmp_path / "out"
    before = {path: path.read_bytes() for path in photos.rglob("*") if path.is_file()}
    assert "could not be decoded" in get_output(run("clean", photos, *encoder, "--out", out))
    issues = pd.read_csv(out / "issues.csv", index_col="item")
    assert issues.index[issues["flagged"]].tolist() == ["disc/misfiled.png"]
    duplicates = pd.read_csv(out / "duplicates.csv").query("exact")
    assert duplicates["item"].tolist() == ["disc/0.png", "disc/copy.png"]
    entry = parse_review_queue((out / "report.html").read_text("utf-8"))["items"][0]
    assert all(
        url.startswith("data:image/")
        for url in [entry["images"][0]["url"], *(each["image"] for each in entry["neighbors"])]
    )

    trained = run(
        "train", out / "cleaned.csv", "--features", photos, *encoder, "--epochs", 20, "--out", out / "m"
    )
    assert trained.exit_code == 0, trained.output
    for shape in ("disc", "stripes"):
        draw_shape(tmp_path / "new" / f"{shape}.png", shape, 50)
    (tmp_path / "new.csv").write_text("id,photo\n1,new/disc.png\n2,new/stripes.png\n")
    for source in ("new", "new.csv"):
        result = run("predict", out / "m", tmp_path / source, "--out", tmp_path / "predicted.csv")
        assert result.exit_code == 0, result.output
        assert pd.read_csv(tmp_path / "predicted.csv")["label"].tolist() == ["disc", "stripes"]
    assert {path: path.read_bytes() for path in photos.rglob("*") if path.is_file()} == before
