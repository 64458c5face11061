import shutil
from functools import partial

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import labelkit as lk
from labelkit.core.backends import NUMPY
from labelkit.encoders.cache import MAX_STATEMENT_ROWS, EmbeddingCache, Embeddings
from labelkit.encoders.pooling import POOLING_FUNCTIONS
from labelkit.encoders.selection import ENGLISH_MODEL, IMAGE_MODEL, estimate_non_english_proportion
from tests.pretrained import SMALL_IMAGE_MODEL, build_topic_table, draw_shape, open_checkpoint_or_skip

pytestmark = pytest.mark.xdist_group("encoders")


@pytest.fixture(autouse=True)
def _use_empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LABELKIT_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def embed(english):
    return partial(lk.embed, encoder=english.directory)


@pytest.fixture
def computed(english, monkeypatch):
    """The texts that reach the model. It is interrupted at the text "stop here, please"."""
    from labelkit.encoders.texts import TextEncoder

    embedded_texts, prepare_inputs = [], TextEncoder.prepare_inputs

    def spy(self, texts):
        if "stop here, please" in texts:
            raise KeyboardInterrupt
        embedded_texts.extend(texts)
        return prepare_inputs(self, texts)

    monkeypatch.setattr(TextEncoder, "prepare_inputs", spy)
    monkeypatch.setattr(TextEncoder, "chunk_size", 2)
    return embedded_texts


def test_onnx_and_torch_match_transformers_mean_pooling(embed):
    directory, texts = (
        open_checkpoint_or_skip(ENGLISH_MODEL).directory,
        ["Where is my card?", "A longer text about an exchange rate."],
    )
    from transformers import AutoModel, AutoTokenizer

    model, tokenizer = AutoModel.from_pretrained(directory), AutoTokenizer.from_pretrained(directory)
    means = np.array([model(**tokenizer(t, return_tensors="pt"))[0][0].mean(dim=0).tolist() for t in texts])
    expected = means / np.linalg.norm(means, axis=1, keepdims=True)
    assert (lk.embed(texts, directory) * expected).sum(axis=1).min() > 0.999
    assert (embed(texts) * expected).sum(axis=1).min() > 0.98
    assert embed(texts).dtype == np.float32


def test_embedding_is_independent_of_batch(embed, tmp_path):
    texts = build_topic_table()["text"][::10].tolist()
    batch_vectors = embed(texts)
    shutil.rmtree(tmp_path / "cache")
    np.testing.assert_array_equal(embed(texts[:2][::-1]), batch_vectors[:2][::-1])


def test_embed_resumes_from_cache_after_interrupt(embed, computed):
    with pytest.raises(KeyboardInterrupt):
        embed(["one", "two", "one", "three", "stop here, please"])
    assert sorted(computed) == ["one", "two"]
    embed(["three", "two", "one"])
    assert computed[2:] == ["three"]


def test_embed_warns_and_succeeds_when_cache_is_corrupt(embed, tmp_path):
    expected = embed(["some text"])
    next((tmp_path / "cache").rglob("*.sqlite")).write_text("not a database" * 100)
    with pytest.warns(lk.InputWarning, match="not cached"):
        np.testing.assert_array_equal(embed(["some text"]), expected)


def test_embed_warns_of_empty_and_truncated_texts_when_cached(embed):
    texts = pd.Series(
        {"fine": "a lone \ud800", "blank": " ", "gap": None, "long": "word " * 10**6}, dtype=object
    )
    for _ in range(2):
        with pytest.warns(lk.InputWarning) as caught:
            vectors = embed(texts)
        assert [str(warning.message).split(": ")[1] for warning in caught] == ["'blank', 'gap'.", "'long'."]
        np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), [1, 0, 0, 1], atol=1e-5)


@pytest.mark.parametrize(
    ("text", "is_foreign"),
    [
        ("Where is the card that I ordered?", False),
        ("red leather shoes size nine", False),
        ("Thrombocytopenia with splenomegaly and hepatotoxicity", False),
        ("¿Dónde está la tarjeta que pedí?", True),
        ("Je n'ai pas encore reçu ma nouvelle carte bancaire", True),
        ("Wo ist die Karte, die ich bestellt habe?", True),
        ("我的卡在哪里", True),
    ],
)
def test_language_detection_identifies_non_english_text(text, is_foreign, english):
    assert estimate_non_english_proportion([text], english) == is_foreign


@pytest.mark.parametrize("values", ["one text", [], [1, 2], np.zeros((2, 2)), None])
def test_embed_rejects_input_without_text_column(values):
    with pytest.raises(lk.InputError, match="texts"):
        lk.embed(values)


def test_embed_rejects_invalid_encoder(english, tmp_path):
    (tmp_path / "pytorch_model.bin").touch()
    with pytest.raises(lk.InputError, match="no safetensors or ONNX"):
        lk.embed(["text"], tmp_path)
    with pytest.raises(lk.InputError, match="not a directory"):
        lk.embed(["text"], "./absent")
    with pytest.raises(lk.InputError, match="encoder of text"):
        lk.embed(["cat.png"], english.directory)
    shutil.copy(english.directory / "tokenizer.json", tmp_path)
    (tmp_path / "model.onnx").write_text("half a download")
    with pytest.raises(lk.InputError, match="cannot be loaded"):
        lk.embed(["text"], tmp_path)


def test_default_image_encoder_matches_transformers_in_both_dtypes(tmp_path, monkeypatch):
    directory, path = (
        open_checkpoint_or_skip(IMAGE_MODEL).directory,
        draw_shape(tmp_path / "disc.png", "disc", 0),
    )
    import torch
    from transformers import AutoImageProcessor, AutoModel

    pixels = AutoImageProcessor.from_pretrained(directory)(Image.open(path), return_tensors="pt")
    expected = torch.nn.functional.normalize(
        AutoModel.from_pretrained(directory)(**pixels).pooler_output
    ).detach()
    for dtype, tolerance in [(torch.float32, 1e-5), (torch.bfloat16, 0.01)]:
        monkeypatch.setattr(
            "labelkit.encoders.torch_model.select_device_and_dtype", lambda dtype=dtype: ("cpu", dtype)
        )
        assert lk.embed([path])[0] @ expected[0].numpy() > 1 - tolerance
        shutil.rmtree(tmp_path / "cache")


def test_embed_warns_and_continues_when_image_is_unreadable(tmp_path, monkeypatch):
    directory, valid_path = (
        open_checkpoint_or_skip(SMALL_IMAGE_MODEL).directory,
        draw_shape(tmp_path / "sound.png", "disc", 0),
    )
    monkeypatch.setattr("labelkit.io.formats.images.MAX_PIXELS", 100_000)
    (tmp_path / "cut.png").write_bytes(valid_path.read_bytes()[:90])
    Image.new("L", (400, 400)).save(tmp_path / "huge.png")
    Image.new("L", (1, 90_000)).save(tmp_path / "strip.png")
    names = ["sound", "absent", "cut", "huge", "strip"]
    with pytest.warns(lk.InputWarning) as caught:
        vectors = lk.embed(pd.Series({name: tmp_path / f"{name}.png" for name in names}), directory)
    assert vectors.any(axis=1).tolist() == [True, False, False, False, True]
    for warning, expected_message in zip(
        caught, ["not found: 'absent'", "decoded: 'cut'", "megapixels: 'huge'"], strict=True
    ):
        assert expected_message in str(warning.message)
    draw_shape(valid_path, "stripes", 0)  # the cache goes by content, not by name
    assert lk.embed([valid_path], directory)[0] @ vectors[0] < 0.95


@pytest.mark.parametrize("mode", POOLING_FUNCTIONS)
def test_pooling_of_batch_matches_pooling_of_each_text(backend, mode, rng):
    states, pool = rng.normal(size=(3, 5, 4)).astype(np.float32), POOLING_FUNCTIONS[mode]
    expected = np.vstack([pool(text_states[None], 2, NUMPY) for text_states in states])
    np.testing.assert_allclose(
        backend.download(pool(backend.upload(states), 2, backend)), expected, atol=1e-6
    )


@pytest.mark.parametrize("size", [(500, 375), (333, 517), (31, 30)])
def test_center_crop_matches_processor(size, rng):
    directory = open_checkpoint_or_skip(IMAGE_MODEL).directory
    from transformers import AutoImageProcessor

    from labelkit.encoders.images import _parse_center_crop

    image = Image.fromarray(rng.integers(256, size=(*size, 3), dtype=np.uint8))
    processor = AutoImageProcessor.from_pretrained(directory, backend="pil")
    expected = processor(image, do_rescale=False, do_normalize=False)["pixel_values"][0]
    differences = abs(_parse_center_crop(processor)(image) - expected.transpose(1, 2, 0).astype(int))
    assert differences.max() <= 2  # each of the two passes rounds to a byte
    assert differences.mean() < 0.001
    processor.size.shortest_edge = 200  # the processor then pads the crop
    assert _parse_center_crop(processor) is None


def test_cache_returns_all_embeddings_when_they_need_several_statements(tmp_path):
    keys = [index.to_bytes(2) for index in range(MAX_STATEMENT_ROWS + 2)]
    cache = EmbeddingCache(tmp_path / "cache.sqlite")
    vectors = np.array([[*key] for key in keys[1:]])
    cache.write_embeddings(Embeddings(keys[1:], vectors, vectors[:, 1] == 1))
    rows = [row for batch in cache.read_embeddings(keys) for row in zip(*batch, strict=True)]
    assert {key: (*vector, is_truncated) for key, vector, is_truncated in rows} == {
        key: (*key, key[1] == 1) for key in keys[1:]
    }


def test_cuda_batches_give_the_same_embeddings_in_any_row_order(english, tmp_path, monkeypatch):
    from transformers import BertConfig, BertModel

    layers = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    BertModel(BertConfig(**layers)).save_pretrained(tmp_path)
    shutil.copy(english.directory / "tokenizer.json", tmp_path)

    def embed_without_cache(texts):
        shutil.rmtree(tmp_path / "cache", ignore_errors=True)
        return lk.embed(texts, tmp_path)

    monkeypatch.setattr("labelkit.encoders.torch_model.select_device_and_dtype", lambda: ("cpu", "float32"))
    monkeypatch.setattr("labelkit.encoders.texts.MAX_BATCH_TEXTS", 1)
    texts = build_topic_table()["text"][::3].tolist()
    expected = embed_without_cache(texts)
    monkeypatch.setattr("labelkit.encoders.torch_model.TorchModel.is_on_cuda", True)
    monkeypatch.setattr("labelkit.core.backends.MAX_DEVICE_BLOCK_CELLS", 8_000)
    vectors = embed_without_cache(texts)
    np.testing.assert_allclose(vectors, expected, atol=1e-5)
    np.testing.assert_array_equal(embed_without_cache(texts[::-1]), vectors[::-1])
