"""Find errors in one labelling of spans or boxes: ranking, calibration, harm, gold labels, ablations and speed.

The constants of `RegionCleaningConfig` were chosen on these sets, so none is held out.

Usage: python -m benchmarks.region_cleaning [accuracy | gold | ablation | speed]
"""

import sys
import tempfile
import time
from dataclasses import fields, replace
from typing import NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

import labelkit as lk
from benchmarks.datasets import DATA, compute_calibration_error, print_table
from labelkit.data.registry import get_kind
from labelkit.regions.array import align_classes
from labelkit.regions.cells import format_cells, parse_cells
from labelkit.regions.cleaning.config import RegionCleaningConfig
from labelkit.regions.cleaning.correction import count_errors
from labelkit.regions.matching import find_overlaps_within
from labelkit.regions.table import parse_region_table

REAL_SETS = ("spans/conll_test", "boxes/kitti")
CROWD_SETS = ("spans/conll_crowd", "spans/pico_participants", "boxes/pedestrians", "boxes/photo_objects")


class Case(NamedTuple):
    kind: str
    given: pd.DataFrame
    predictions: pd.DataFrame | None
    truth: pd.DataFrame
    texts: pd.DataFrame | None

    @property
    def geometry(self):
        return get_kind(self.kind).codec.geometry

    def clean(self, **options):
        return lk.clean(
            self.given, features=self.texts, pred_probs=self.predictions, kind=self.kind, **options
        )

    def get_true_cells(self):
        regions, keys, _ = parse_region_table(self.truth, self.geometry, ["item"])
        return format_cells(regions).set_axis(keys["item"])

    def find_wrong_items(self, cells):
        truth = self.get_true_cells().reindex(cells.index)
        return (
            count_errors(*align_classes(*(parse_cells(each, self.geometry) for each in (cells, truth)))) > 0
        )


def load_case(name):
    """Of a crowd, one random annotator per item is the labelling, and the others' vote proportions are the model."""
    tables = {
        path.stem: pd.read_csv(path, keep_default_na=False, na_values="")
        for path in (DATA / name).glob("*.csv")
    }
    case = Case(
        "span" if name.startswith("spans") else "box",
        tables.get("given"),
        tables.get("predictions"),
        tables["truth"],
        tables.get("features"),
    )
    if case.given is not None:
        return case
    votes = tables["annotations"]
    votes = votes[
        votes["item"].isin(case.truth["item"]) & (votes.groupby("item")["annotator"].transform("nunique") > 3)
    ]
    answers = votes[["item", "annotator"]].drop_duplicates().sample(frac=1, random_state=0)
    is_given = votes["annotator"] == votes["item"].map(answers.groupby("item")["annotator"].first())
    return case._replace(
        given=votes[is_given].drop(columns="annotator"),
        predictions=score_by_votes(votes[~is_given], case.geometry),
        truth=case.truth[case.truth["item"].isin(votes["item"])],
    )


def score_by_votes(votes, geometry):
    """Score each region by the proportion of its item's annotators who drew a matching one."""
    regions, _, rows = parse_region_table(votes, geometry, ["item"])
    first, second, iou = find_overlaps_within(regions.rows, regions.edges)
    is_match = (iou >= geometry.min_correct_iou) & (regions.labels[first] == regions.labels[second])
    counts = 1 + np.bincount(np.append(first[is_match], second[is_match]), minlength=len(rows))
    totals = votes.groupby("item")["annotator"].transform("nunique").to_numpy()[rows]
    table = votes.iloc[rows].drop(columns="annotator").assign(score=np.minimum(counts / totals, 1))
    closeness = np.bincount(
        np.append(first[is_match], second[is_match]), np.tile(iou[is_match], 2), len(rows)
    )
    ranks = np.argsort(np.lexsort((closeness, counts)))
    is_repeat = np.isin(np.arange(len(rows)), np.where(ranks[first] < ranks[second], first, second)[is_match])
    return table[~is_repeat]


def add_noise(case, rate=0.1, seed=0):
    """Remove `rate` of the true regions, move half as many, and give half as many a random class."""
    rng, table = np.random.default_rng(seed), case.truth.copy()
    draws = pd.Series(rng.random(len(table)) / rate, table.index).where(table["label"].notna())
    table.loc[draws.between(1, 1.5), "label"] = rng.choice(
        table["label"].dropna(), draws.between(1, 1.5).sum()
    )
    if case.kind == "span":
        table.loc[draws.between(1.5, 2), "end"] -= 1
    else:
        table.loc[draws.between(1.5, 2), "x"] += 0.6 * table["width"]
    table.loc[draws < 1, table.columns[1:]] = np.nan
    return case._replace(given=table)


def remove_spaces(case):
    """Replace each word by one or two Chinese characters, to give a text without spaces."""
    words = case.texts.set_index("item")["text"].str.split(" ").explode()
    codes, _ = pd.factorize(words)
    symbols = pd.Series(
        [chr(0x4E00 + code % 3000) + chr(0x6000 + code // 3000) * (code >= 3000) for code in codes.tolist()],
        words.index,
    )
    old, new = (lengths.groupby(level=0).cumsum() for lengths in (words.str.len() + 1, symbols.str.len()))
    offsets = dict(zip(zip(words.index, old, strict=True), new, strict=True))

    def convert_table(table):
        start, end = (
            [offsets.get(key, 0) for key in zip(table["item"], column, strict=True)]
            for column in (table["start"], table["end"] + 1)
        )
        return table.assign(
            start=np.where(table["start"].isna(), np.nan, start),
            end=np.where(table["end"].isna(), np.nan, end),
        )

    texts = symbols.groupby(level=0).agg("".join).to_frame("text")
    return Case("span", convert_table(case.given), None, convert_table(case.truth), texts)


def load_cases():
    cases = {name.partition("/")[2]: load_case(name) for name in (*REAL_SETS, *CROWD_SETS)}
    cases |= {f"{name}, simulated errors": add_noise(cases[name]) for name in ("conll_test", "kitti")}
    for name in ("conll_test", "conll_crowd", "pico_participants"):
        cases[f"{name}, tagger"] = cases[name]._replace(predictions=None)
    return cases | {"conll_crowd, tagger, no spaces": remove_spaces(cases["conll_crowd"])}


def score_issues(case, issues):
    table = issues.table.fillna({"error_probability": 0})
    is_wrong = case.find_wrong_items(table["given"])
    highest = issues.regions.groupby("item")["error_probability"].max().reindex(table.index, fill_value=0)
    return {
        "AP, top region": average_precision_score(is_wrong, highest),
        "AP, item": average_precision_score(is_wrong, table["error_probability"]),
        "wrong": is_wrong.mean(),
        "estimated": issues.error_rate,
        "ECE": compute_calibration_error(table["error_probability"].to_numpy(), is_wrong),
        "flagged": table["flagged"].mean(),
        "precision": is_wrong[table["flagged"]].mean() if issues.n_flagged else np.nan,
    }


def run_accuracy():
    rows = {}
    for name, case in load_cases().items():
        rows[name] = score_issues(case, case.clean().issues)
        if not np.isnan(rows[name]["estimated"]):
            rows[name]["AP, cleanlab"] = score_issues(case, case.clean(method="cleanlab").issues)["AP, item"]
        of_truth = case._replace(given=case.truth).clean()
        rows[name]["truth flagged"] = of_truth.issues.table["flagged"].mean()
        rows[name]["truth changed"] = (of_truth.cleaned.table["action"] != "keep").mean()
    print_table("Without gold labels", pd.DataFrame(rows).T)


def run_gold(sample_size=100, seed_count=10):
    rows = []
    cases = load_cases()
    cases |= {
        f"{name}, truth": cases[name]._replace(given=cases[name].truth) for name in ("conll_test", "kitti")
    }
    for name, case in cases.items():
        cleaning, truth = case.clean(), case.get_true_cells()
        is_wrong = case.find_wrong_items(cleaning.issues.table["given"])
        for seed in range(seed_count):
            refit = cleaning.refit(random_gold=truth.sample(sample_size, random_state=seed))
            is_open, (low, high) = ~refit.issues.is_gold.to_numpy(), refit.issues.error_range
            probabilities = refit.issues.table["error_probability"].to_numpy()
            rows.append(
                {
                    "set": name,
                    "wrong before": is_wrong[is_open].mean(),
                    "wrong after": case.find_wrong_items(refit.cleaned.table["label"])[is_open].mean(),
                    "ECE": compute_calibration_error(probabilities[is_open], is_wrong[is_open]),
                    "coverage": low - 1e-9 <= is_wrong.mean() <= high,
                }
            )
    print_table(
        f"With {sample_size} random gold labels", pd.DataFrame(rows).groupby("set", sort=False).mean()
    )


def run_ablation():
    default, cases, rows = RegionCleaningConfig(), load_cases(), {}
    changes = {
        field.name: {field.name: field.metadata["disabled"]} for field in fields(default) if field.metadata
    }
    for term, change in ({"default": {}} | changes).items():
        for name, case in cases.items():
            with mock.patch.dict(vars(get_kind(case.kind).target), config=replace(default, **change)):
                rows[term, name] = score_issues(case, case.clean().issues)
    for metric in ("AP, top region", "ECE"):
        print_table(f"{metric}, without each term", pd.DataFrame(rows).loc[metric].unstack(0))


def run_speed():
    rows = {}
    for name, has_model in [("spans/conll_test", True), ("spans/conll_test", False), ("boxes/kitti", True)]:
        case = load_case(name)
        for region_count in (250_000, 1_000_000):
            copies = range(region_count // case.given["label"].count() + 1)
            predictions = case.predictions[case.predictions["score"] > 0.2] if has_model else None
            if case.kind == "box":  # most images are empty
                given = case.given.dropna()
                case, predictions = (
                    case._replace(given=given),
                    predictions[predictions["item"].isin(given["item"])],
                )
            given, predictions, texts = (
                None
                if table is None
                else pd.concat(
                    [table.assign(item=table["item"] + 10_000 * copy) for copy in copies], ignore_index=True
                )
                for table in (case.given, predictions, case.texts)
            )
            start = time.process_time()
            cleaning = Case(case.kind, given, predictions, None, texts).clean()
            middle = time.process_time()
            with tempfile.TemporaryDirectory() as directory:
                cleaning.save(directory)
            rows[f"{case.kind}, {'predictions' if has_model else 'tagger'}, {region_count:,}"] = {
                "clean": middle - start,
                "save": time.process_time() - middle,
            }
    print_table("CPU seconds", pd.DataFrame(rows).T, 1)


if __name__ == "__main__":
    STUDIES = {"accuracy": run_accuracy, "gold": run_gold, "ablation": run_ablation, "speed": run_speed}
    for study in sys.argv[1:] or STUDIES:
        STUDIES[study]()
