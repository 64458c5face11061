"""Corrupt files may raise only `InputError`. Set LABELKIT_FUZZ_RUNS for a longer run."""

import gzip
import io
import json
import os
import random
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from labelkit.io.item_tables.features import read_features
from labelkit.io.item_tables.labels import read_item_labels
from tests.io.samples import EXPORTS
from tests.support import build_long_table

RUN_COUNT = int(os.environ.get("LABELKIT_FUZZ_RUNS", 25))
TOKENS = [
    b",",
    b"\n",
    b'"',
    b"\t",
    b"[",
    b"{",
    b"null",
    b"-1",
    b"\xff",
    b"\0",
    b"1e999",
    b"item",
    b"\r",
    b" ",
]
VALUES = [None, [], {}, "", 0, -1.5, True, [[]], [None], {"x": {}}, "\ud800", 10**30]
FRAME = build_long_table((1, "a", "x"), (1, "b", "y"), (2, "a", "x"))


def capture_bytes(save):
    buffer = io.BytesIO()
    save(buffer)
    return buffer.getvalue()


CORPUS = {name: content.encode() for name, (content, _, _) in EXPORTS.items()} | {
    "long.csv": FRAME.to_csv(index=False).encode(),
    "wide.csv": b"id,r1,r2\n1,0,1\n2,1,1\n3,,0\n",
    "long.csv.gz": gzip.compress(FRAME.to_csv().encode(), mtime=0),
    "long.json": FRAME.to_json(orient="records").encode(),
    "long.parquet": capture_bytes(FRAME.to_parquet),
    "long.xlsx": capture_bytes(FRAME.to_excel),
    "matrix.npy": capture_bytes(lambda file: np.save(file, np.eye(3))),
    "matrix.npz": capture_bytes(lambda file: np.savez(file, items=[1, 2], values=np.eye(2))),
}


def mutate_bytes(data, rng):
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(data) + 1)
        data = (
            data[:start]
            + rng.choice([b"", rng.randbytes(1), *TOKENS])
            + data[start + rng.choice([0, 1, 1, 8, 60]) :]
        )
    return data


def mutate_values(node, rng):
    if rng.random() < 0.04:
        return rng.choice(VALUES)
    if isinstance(node, dict):
        return {key: mutate_values(value, rng) for key, value in node.items() if rng.random() > 0.02}
    return [mutate_values(value, rng) for value in node] if isinstance(node, list) else node


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CORPUS)
def test_readers_raise_only_input_error_on_corrupt_file(tmp_path, name):
    rng, path, items = random.Random(name), tmp_path / name, pd.Index([1, 2])
    for run in range(RUN_COUNT):
        if name.endswith(".json") and run % 2:
            path.write_text(json.dumps(mutate_values(json.loads(CORPUS[name]), rng)))
        else:
            path.write_bytes(mutate_bytes(CORPUS[name], rng))
        with suppress(lk.InputError):
            assert len(lk.read_annotations(path).to_frame())
        with suppress(lk.InputError):
            read_features(path, items)
        with suppress(lk.InputError):
            read_item_labels(path, items, pd.Index(["x", "y"]))
