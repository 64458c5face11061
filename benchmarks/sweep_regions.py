"""Simulated spans and boxes for `benchmarks.sweep`, as tables and in the tools' formats."""

import json
from functools import cached_property

import numpy as np
import pandas as pd

import labelkit as lk
from benchmarks.simulated_regions import RegionDesign, RegionSimulator, simulate_regions
from labelkit.regions.array import expand_ranges
from labelkit.regions.cells import format_cells
from labelkit.regions.table import build_region_table

IMAGE_SIZE = 1_000
WORD_COUNT = 20_000


def list_true_tokens(simulator):
    """Return the item, the position and the class of each token of a true span."""
    truth, width = simulator.truth, simulator.design.token_width
    first, stop = ((truth.edges + 1) // width).astype(int).T
    counts = stop - first
    return truth.rows.repeat(counts), expand_ranges(first, counts), truth.labels.repeat(counts)


def simulate_texts(simulator):
    """Draw words with Zipf frequencies. Most words of a true span start with a capital that depends on its class."""
    rng, width = np.random.default_rng(0), simulator.design.token_width
    words = rng.integers(ord("a"), ord("z") + 1, (WORD_COUNT, width), np.uint32)
    words[:, -1] = ord(" ")
    token_count = int(simulator.edges.max()) + simulator.design.max_length
    characters = words[rng.zipf(1.2, (simulator.item_count, token_count)) % WORD_COUNT]
    items, positions, labels = list_true_tokens(simulator)
    characters[items, positions, 0] = ord("A") + labels + (rng.random(len(labels)) < 0.1)
    texts = characters.reshape(simulator.item_count, -1).view(f"U{token_count * width}").ravel()
    return pd.DataFrame({"item": range(len(texts)), "text": pd.Series(texts).str.rstrip()})


def group_records(table, keys):
    """Return the regions in `table` as dicts, by the tuple of their `keys`."""
    groups = {}
    for record in table.to_dict("records"):
        regions = groups.setdefault(tuple(record.pop(key) for key in keys), [])
        if isinstance(record["label"], str):
            regions.append(record)
    return groups


class RegionInputs:
    """The votes of a crowd, and one labelling with predictions. Each has about `region_count` regions."""

    def __init__(self, kind, region_count):
        self.design, self.region_count = RegionDesign(kind), region_count

    @cached_property
    def crowd(self):
        return simulate_regions(self.design, self.region_count // 8, 50)

    @cached_property
    def votes(self):
        return self.crowd[0]

    @cached_property
    def vote_texts(self):
        return simulate_texts(self.crowd[1])

    @cached_property
    def simulator(self):
        return RegionSimulator(self.design, int(self.region_count / 2.4), np.random.default_rng(0))

    @cached_property
    def texts(self):
        return simulate_texts(self.simulator)

    @cached_property
    def labels(self):
        return self.draw_labelling(0)

    @cached_property
    def predictions(self):
        table = self.draw_labelling(1).dropna()
        return table.assign(score=np.random.default_rng(2).beta(6, 1, len(table)).round(3))

    @cached_property
    def gold(self):
        return format_cells(self.simulator.truth).sample(200, random_state=0)

    @cached_property
    def cleaning(self):
        texts = self.texts if self.design.kind == "span" else None
        return lk.clean(self.labels, features=texts, pred_probs=self.predictions)

    def draw_labelling(self, seed):
        items, self.simulator.rng = np.arange(self.simulator.item_count), np.random.default_rng([seed, 1])
        regions = self.simulator.draw_answers(items, np.full(len(items), 0.2))
        return build_region_table(regions, pd.DataFrame({"item": items}))

    def format_label_studio(self):
        is_span, tasks = self.design.kind == "span", {}
        texts = self.vote_texts["text"].tolist() if is_span else None
        for (item, annotator), regions in group_records(self.votes, ["item", "annotator"]).items():
            data = {"text": texts[item]} if is_span else {"image": f"{item}.jpg"}
            results = [
                {"id": f"r{index}", "from_name": "label", "to_name": next(iter(data))}
                | (format_span_result(region, texts[item]) if is_span else format_box_result(region))
                for index, region in enumerate(regions)
            ]
            task = tasks.setdefault(item, {"id": item + 1, "data": data, "annotations": []})
            task["annotations"].append({"completed_by": annotator + 1, "result": results})
        return json.dumps(list(tasks.values()))

    def format_span_records(self):
        texts = self.texts["text"].tolist()
        return "".join(
            json.dumps({"id": item, "text": texts[item], "spans": spans}) + "\n"
            for (item,), spans in group_records(self.labels, ["item"]).items()
        )

    def format_conll(self):
        texts, width, lines = self.texts["text"].tolist(), self.design.token_width, []
        for (item,), spans in group_records(self.labels, ["item"]).items():
            tokens = texts[item].split()
            tags = ["O"] * len(tokens)
            for span in spans:
                first, stop = span["start"] // width, (span["end"] + 1) // width
                tags[first:stop] = [f"B-{span['label']}"] + [f"I-{span['label']}"] * (stop - first - 1)
            lines += [*map(" ".join, zip(tokens, tags, strict=True)), ""]
        return "\n".join(lines)

    def format_coco(self):
        size = {"width": IMAGE_SIZE, "height": IMAGE_SIZE}
        images = [
            {"id": item, "file_name": f"{item}.jpg", **size} for item in range(self.simulator.item_count)
        ]
        categories = [{"id": code, "name": name} for code, name in enumerate(self.simulator.classes)]
        return json.dumps(
            {"images": images, "annotations": list_coco_records(self.labels), "categories": categories}
        )

    def format_coco_results(self):
        return json.dumps(list_coco_records(self.predictions))

    def format_yolo(self):
        files = {"classes.txt": "\n".join(self.simulator.classes)}
        for (item,), boxes in group_records(self.labels, ["item"]).items():
            files[f"{item}.txt"] = "".join(map(format_yolo_line, boxes))
        return files


def format_span_result(span, text):
    start, end = span["start"], span["end"]
    return {
        "type": "labels",
        "value": {"start": start, "end": end, "text": text[start:end], "labels": [span["label"]]},
    }


def format_box_result(box):
    value = {key: 100 * box[key] / IMAGE_SIZE for key in ("x", "y", "width", "height")}
    return {
        "type": "rectanglelabels",
        "original_width": IMAGE_SIZE,
        "original_height": IMAGE_SIZE,
        "value": value | {"rotation": 0, "rectanglelabels": [box["label"]]},
    }


def list_coco_records(table):
    return [
        {
            "image_id": box.pop("item"),
            "category_id": int(box.pop("label")[1:]),
            "bbox": [box.pop(key) for key in ("x", "y", "width", "height")],
        }
        | box
        for box in table.dropna().to_dict("records")
    ]


def format_yolo_line(box):
    numbers = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, box["width"], box["height"]
    return " ".join([box["label"][1:], *(f"{number / IMAGE_SIZE:.6f}" for number in numbers)]) + "\n"
