import json
from dataclasses import fields
from pathlib import Path

import pytest
from safetensors import safe_open

from labelkit.training.storage import FIELDS_BY_STORED_KEY, read_model_state, write_model_state

FORMAT_2_MODEL = Path(__file__).parents[1] / "fixtures/format-2/text-model"


def read_stored_content(path):
    with safe_open(path, "numpy") as file:
        names, header = file.keys(), json.loads(file.metadata()["labelkit"])
        return json.loads(header["state"]) | {name: file.get_tensor(name).tobytes() for name in names}


@pytest.mark.parametrize("stored_type", FIELDS_BY_STORED_KEY)
def test_every_field_has_stored_key(stored_type):
    assert set(FIELDS_BY_STORED_KEY[stored_type].values()) == {field.name for field in fields(stored_type)}


def test_rewritten_model_preserves_stored_keys_and_values(tmp_path):
    write_model_state(read_model_state(FORMAT_2_MODEL), tmp_path / "model")
    expected, rewritten = map(read_stored_content, (FORMAT_2_MODEL, tmp_path / "model"))
    assert {key: rewritten[key] for key in expected} == expected
