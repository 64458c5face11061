"""The simulated inputs of `benchmarks.sweep`, in memory and as files."""

import json
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

import labelkit as lk
from benchmarks import inputs, layouts, simulated_kinds
from benchmarks.sweep_regions import RegionInputs


class Shape(NamedTuple):
    """`size` counts regions or votes where the input has them, and items elsewhere."""

    size: int
    class_count: int = 5
    annotator_count: int = 0
    variant: str = ""

    def __str__(self):
        return ", ".join(filter(None, [f"{self.size:,}", self.variant]))


class Data:
    """The inputs of one `Shape`, each generated on first access."""

    def __init__(self, shape):
        self.shape = shape

    @cached_property
    def votes(self):
        size, class_count, annotator_count, variant = self.shape
        annotator_count = annotator_count or min(size // 50, 2_000)
        is_skewed = variant == "one item with half"
        votes, _ = inputs.simulate_shuffled_votes(
            size // (10 if is_skewed else 5), annotator_count, class_count, 5
        )
        if is_skewed:
            labels = inputs.sample_labels(annotator_count, class_count)
            shared_item_votes = pd.DataFrame(
                {"item": size, "annotator": range(annotator_count), "label": labels}
            )
            votes = pd.concat([votes, shared_item_votes], ignore_index=True)
        return inputs.convert_ids_to_strings(votes) if variant == "string ids" else votes

    @cached_property
    def ratings(self):
        return simulated_kinds.ratings(0, self.shape.size // 5, min(self.shape.size // 50, 2_000), 5)[0]

    @cached_property
    def spans(self):
        return RegionInputs("span", self.shape.size)

    @cached_property
    def boxes(self):
        return RegionInputs("box", self.shape.size)

    @cached_property
    def label_sets(self):
        return simulated_kinds.label_sets(0, self.shape.size // 5, min(self.shape.size // 50, 2_000), 5)[0]

    @cached_property
    def pairs(self):
        return simulated_kinds.pairs(0, 100, min(self.shape.size // 50, 2_000), self.shape.size)[0]

    @cached_property
    def vote_probabilities(self):
        truth = inputs.sample_labels(self.shape.size // 5, self.shape.class_count)
        return inputs.simulate_probabilities(truth, self.shape.class_count)

    @cached_property
    def consensus(self):
        return lk.aggregate(self.votes)

    @cached_property
    def truth(self):
        return inputs.sample_labels(self.shape.size, self.shape.class_count)

    @cached_property
    def labels(self):
        return lk.add_label_noise(self.truth, 0.2).to_numpy()

    @cached_property
    def probabilities(self):
        return inputs.simulate_probabilities(self.truth, self.shape.class_count)

    @cached_property
    def issues(self):
        return lk.find_label_issues(self.labels, self.probabilities)

    @cached_property
    def features(self):
        return inputs.simulate_features(self.truth)

    @cached_property
    def errors(self):
        return (self.labels != self.truth) | (self.features["x0"] > 2).to_numpy()

    @cached_property
    def weak_slice(self):
        return lk.find_slices(self.features, self.features["x0"] > 1).iloc[0]

    @cached_property
    def table(self):
        return self.features.assign(label=self.labels)

    @cached_property
    def random_gold(self):
        return pd.Series(self.truth).sample(200, random_state=0)

    @cached_property
    def cleaning(self):
        return lk.clean(self.table)

    @cached_property
    def true_numbers(self):
        return 3 * np.sin(self.features["x0"]) + self.features["x1"] * self.features["x2"]

    @cached_property
    def numbers(self):
        """The true numbers with noise, of which 3% are ten times too large."""
        rng, size = np.random.default_rng(3), self.shape.size
        return (self.true_numbers + rng.normal(0, 0.5, size)) * np.where(rng.random(size) < 0.03, 10, 1)

    @cached_property
    def number_table(self):
        return self.features.assign(label=self.numbers)

    @cached_property
    def number_gold(self):
        return self.true_numbers.sample(200, random_state=0)

    @cached_property
    def number_cleaning(self):
        return lk.clean(self.number_table)

    @cached_property
    def set_probabilities(self):
        return (1 / (1 + np.exp(4 - 4 * self.features.iloc[:, :8]))).rename(columns=lambda name: f"t{name}")

    @cached_property
    def sets(self):
        """Lists of classes, drawn from `set_probabilities`."""
        probabilities = self.set_probabilities
        is_positive = np.random.default_rng(4).random(probabilities.shape) < probabilities.to_numpy()
        return pd.Series([probabilities.columns.to_numpy()[row].tolist() for row in is_positive])

    @cached_property
    def set_table(self):
        return self.features.assign(label=self.sets.map(json.dumps))

    @cached_property
    def set_gold(self):
        return self.sets.sample(200, random_state=0)

    @cached_property
    def set_cleaning(self):
        return lk.clean(self.set_table)

    @cached_property
    def outputs(self):
        """By item of `votes`, one of four systems and the prompt."""
        items = pd.RangeIndex(self.shape.size // 5, name="item")
        return pd.DataFrame({"system": "system" + (items % 4).astype(str), "prompt": items // 4}, items)

    @cached_property
    def vote_gold(self):
        truth = inputs.sample_labels(self.shape.size // 5, self.shape.class_count)
        return pd.Series(truth, self.outputs.index, name="label").sample(
            min(400, len(truth) // 2), random_state=0
        )


def index_by_item(values):
    table = values if isinstance(values, pd.DataFrame) else pd.DataFrame({"label": values})
    return table.rename(columns=str).reset_index(names="item")


# By file name, a function of `Data` that returns a table, a text, or the texts of a directory by name.
FILES = {
    "votes.csv": lambda data: data.votes,
    "ratings.csv": lambda data: data.ratings,
    "label_sets.csv": lambda data: data.label_sets.assign(label=data.label_sets["label"].map(json.dumps)),
    "pairs.csv": lambda data: data.pairs,
    "outputs.csv": lambda data: index_by_item(data.outputs),
    "vote_gold.csv": lambda data: index_by_item(data.vote_gold),
    "table.csv": lambda data: index_by_item(data.table),
    "features.csv": lambda data: index_by_item(data.features),
    "labels.csv": lambda data: index_by_item(data.labels),
    "predictions.csv": lambda data: index_by_item(pd.DataFrame(data.probabilities)),
    "number_table.csv": lambda data: index_by_item(data.number_table),
    "numbers.csv": lambda data: index_by_item(data.numbers),
    "number_predictions.csv": lambda data: index_by_item(data.true_numbers.to_frame("prediction")),
    "set_table.csv": lambda data: index_by_item(data.set_table),
    "sets.csv": lambda data: index_by_item(data.set_table["label"]),
    "set_predictions.csv": lambda data: index_by_item(data.set_probabilities),
    "span_votes.csv": lambda data: data.spans.votes,
    "span_vote_texts.csv": lambda data: data.spans.vote_texts,
    "span_votes.label_studio.json": lambda data: data.spans.format_label_studio(),
    "spans.csv": lambda data: data.spans.labels,
    "span_texts.csv": lambda data: data.spans.texts,
    "span_predictions.csv": lambda data: data.spans.predictions,
    "spans.conll": lambda data: data.spans.format_conll(),
    "spans.jsonl": lambda data: data.spans.format_span_records(),
    "box_votes.csv": lambda data: data.boxes.votes,
    "box_votes.label_studio.json": lambda data: data.boxes.format_label_studio(),
    "boxes.csv": lambda data: data.boxes.labels,
    "box_predictions.csv": lambda data: data.boxes.predictions,
    "boxes.coco.json": lambda data: data.boxes.format_coco(),
    "box_predictions.coco.json": lambda data: data.boxes.format_coco_results(),
    "boxes.yolo": lambda data: data.boxes.format_yolo(),
}
LAYOUT_WRITERS = {f"{write.__name__.removeprefix('write_')}.layout": write for write in layouts.WRITERS}


def write_input(data, name):
    """Write the input `name`, a key of `FILES` or of `LAYOUT_WRITERS`, to the current directory."""
    path = Path(name)
    if name in LAYOUT_WRITERS:
        votes = inputs.convert_ids_to_strings(
            inputs.simulate_shuffled_votes(data.shape.size // 5, 8, 5, 5)[0]
        )
        path.mkdir(exist_ok=True)
        LAYOUT_WRITERS[name](np.random.default_rng(0), votes, {role: role for role in votes}, path)
    elif isinstance(contents := FILES[name](data), pd.DataFrame):
        csv.write_csv(pa.Table.from_pandas(contents, preserve_index=False), path)
    elif isinstance(contents, str):
        path.write_text(contents, encoding="utf-8")
    else:
        path.mkdir(exist_ok=True)
        for member, text in contents.items():
            (path / member).write_text(text, encoding="utf-8")


def scan_input(value):
    """Do the minimum work of any method: parse the file, factorize the ids, or sum the numbers."""
    if isinstance(value, str | Path):
        path = Path(value)
        if path.is_dir():
            return list(map(scan_input, path.iterdir()))
        if path.suffix == ".csv":
            return csv.read_csv(path)
        contents = path.read_bytes()
        if path.suffix == ".json":
            return json.loads(contents)
        return list(map(json.loads, contents.splitlines())) if path.suffix == ".jsonl" else contents.split()
    if isinstance(value, pd.DataFrame):
        if "annotator" in value:
            return [pd.factorize(column) for _, column in value.items()]
        value = value.select_dtypes("number")
    return np.asarray(value).sum() if isinstance(value, pd.DataFrame | np.ndarray) else None
