"""A model's own settings are applied or rejected. The files are written as sentence-transformers 6 writes them."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file

import labelkit as lk
from labelkit.encoders.checkpoints import Checkpoint
from labelkit.encoders.embed import embed_cells
from labelkit.encoders.records import EncoderRecord, relocate_encoders
from tests.pretrained import draw_shape

pytestmark = pytest.mark.xdist_group("encoders")

TEXT = "Where is my card?"
POOLING = "1_Pooling/config.json"
PROMPT = {
    "config_sentence_transformers.json": {"prompts": {"query": "query: "}, "default_prompt_name": "query"}
}
# Exits before either library loads, with 0 only if its telemetry is off by then.
TELEMETRY_PROBE = """
import os, sys, labelkit as lk
def exit_on_import(event, arguments):
    if event == "import" and arguments[0] in ("onnxruntime", "huggingface_hub"):
        os._exit({os.environ.get(name) for name in ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY")} != {"1"})
sys.addaudithook(exit_on_import)
lk.embed(["text"], sys.argv[1])
sys.exit(2)
"""


def list_modules(*layer_types):
    types = ["Transformer", "Pooling", *layer_types]
    return [
        {"path": f"{index}_{name}" if index else "", "type": f"sentence_transformers.base.modules.{name}"}
        for index, name in enumerate(types)
    ]


def normalize(vector):
    return vector / np.linalg.norm(vector)


@pytest.fixture
def write_model(english, tmp_path, monkeypatch):
    monkeypatch.setenv("LABELKIT_CACHE", str(tmp_path / "cache"))
    directory = tmp_path / "model"
    directory.mkdir()
    for path in (english.directory / "tokenizer.json", english.weight_paths[0]):
        (directory / ("model.onnx" if path.suffix == ".onnx" else path.name)).symlink_to(path)

    def write(files):
        defaults = {
            "modules.json": list_modules(),
            POOLING: {"pooling_mode": "mean"},
            "tokenizer_config.json": {"model_max_length": 512},
        }
        for name, content in (defaults | files).items():
            (directory / name).parent.mkdir(exist_ok=True)
            (directory / name).write_text(json.dumps(content))
        return directory

    return write


@pytest.fixture(scope="module")
def compute_states(english):
    import onnxruntime
    from tokenizers import Tokenizer

    session = onnxruntime.InferenceSession(english.weight_paths[0])
    tokenizer = Tokenizer.from_file(str(english.directory / "tokenizer.json"))
    tokenizer.no_padding()

    def compute(text, max_tokens=512):
        tokenizer.enable_truncation(max_tokens)
        ids = np.array([tokenizer.encode(text).ids])
        return session.run(
            None, {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        )[0][0]

    return compute


@pytest.mark.parametrize(
    ("files", "prefix", "pool"),
    [
        (
            {POOLING: {"pooling_mode": "weightedmean"}},
            "",
            lambda states: np.arange(1, len(states) + 1) @ states,
        ),
        (
            {POOLING: {"pooling_mode": ["max", "cls"]}},
            "",
            lambda states: np.r_[states.max(axis=0), states[0]],
        ),
        (
            {POOLING: {"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": True}},
            "",
            lambda states: np.r_[states[0], states.mean(axis=0)],
        ),
        (
            {"config_sentence_transformers.json": {"truncate_dim": 8}},
            "",
            lambda states: states.mean(axis=0)[:8],
        ),
        (PROMPT, "query: ", lambda states: states.mean(axis=0)),
        (PROMPT | {POOLING: {"include_prompt": False}}, "query: ", lambda states: states[3:].mean(axis=0)),
    ],
)
def test_pooling_and_prompts_are_applied(write_model, compute_states, files, prefix, pool):
    expected = normalize(pool(compute_states(prefix + TEXT)))
    np.testing.assert_allclose(lk.embed([TEXT], write_model(files))[0], expected, atol=1e-5)


def test_dense_layer_is_applied_and_changes_digest(write_model, compute_states):
    dense = {"activation_function": "torch.nn.modules.activation.Tanh"}
    directory = write_model(
        {"modules.json": list_modules("Dense", "Normalize"), "2_Dense/config.json": dense}
    )
    for seed in range(2):
        weight = np.random.default_rng(seed).normal(size=(8, 384)).astype(np.float32) / 10
        save_file(
            {"linear.weight": weight, "linear.bias": weight[0, :8]}, directory / "2_Dense/model.safetensors"
        )
        expected = normalize(np.tanh(weight @ compute_states(TEXT).mean(axis=0) + weight[0, :8]))
        np.testing.assert_allclose(lk.embed([TEXT], directory)[0], expected, atol=1e-5)


def test_token_limit_follows_recorded_digest(write_model, compute_states):
    text, checkpoint = "word " * 260 + "cat " * 100, Checkpoint.from_name(write_model({}))
    for digest, max_tokens in [(checkpoint.digest, 512), (checkpoint.basic_digest, 256)]:
        record = EncoderRecord(checkpoint.name, None, digest, "text")
        assert relocate_encoders({"text": record}, checkpoint.directory) == {"text": record}
        vectors, _ = embed_cells([text], pd.RangeIndex(1), record.open_checkpoint())
        np.testing.assert_allclose(
            vectors[0], normalize(compute_states(text, max_tokens).mean(axis=0)), atol=1e-5
        )


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({POOLING: {"pooling_mode": "median"}}, "median"),
        ({POOLING: {"pooling_mode_median_tokens": True}}, "median"),
        ({"modules.json": list_modules("LayerNorm")}, "LayerNorm"),
        ({"modules.json": list_modules("Dense")}, "model.safetensors"),
        ({"modules.json": [1]}, "malformed"),
        ({"sentence_bert_config.json": {"transformer_task": "fill-mask"}}, "fill-mask"),
    ],
)
def test_embed_rejects_unsupported_settings(write_model, files, message):
    with pytest.raises(lk.InputError, match=message):
        lk.embed([TEXT], write_model(files))


@pytest.mark.usefixtures("english")
def test_clip_embeds_images_with_nested_processor(tmp_path, monkeypatch):
    from transformers import CLIPConfig, CLIPModel

    monkeypatch.setenv("LABELKIT_CACHE", str(tmp_path / "cache"))
    tower = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    CLIPModel(CLIPConfig(text_config=tower, vision_config=tower, projection_dim=8)).save_pretrained(tmp_path)
    processor = {"image_processor": {"image_processor_type": "CLIPImageProcessor"}}
    (tmp_path / "processor_config.json").write_text(json.dumps(processor))
    (tmp_path / "tokenizer.json").write_text("{}")
    paths = [draw_shape(tmp_path / "disc.png", "disc", 0)]
    assert lk.embed(paths, tmp_path).shape == (1, 16)
    with pytest.raises(lk.InputError, match="encoder of images"):
        lk.embed([TEXT], tmp_path)
    (tmp_path / "modules.json").write_text(json.dumps(list_modules()[:1]))
    assert lk.embed(paths, tmp_path).shape == (1, 8)


def test_telemetry_is_disabled_before_library_import(write_model):
    environment = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    subprocess.run([sys.executable, "-c", TELEMETRY_PROBE, write_model({})], env=environment, check=True)
