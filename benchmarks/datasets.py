"""Loading of the real data sets from `LABELKIT_DATA`, and evaluation metrics."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

DATA = Path(os.environ.get("LABELKIT_DATA", Path(__file__).parents[2] / "shared" / "data"))


@dataclass
class Dataset:
    name: str
    votes: pd.DataFrame
    truth: pd.Series
    features: pd.DataFrame | None = None


def load_dataset(directory):
    """Load the data set in `directory`, relative to `DATA`, keeping the truth of the items that have votes."""
    directory = DATA / directory
    features = directory / "features.csv"
    votes = pd.read_csv(directory / "annotations.csv")
    truth = pd.read_csv(directory / "truth.csv", index_col="item")["label"]
    return Dataset(
        directory.name,
        votes,
        truth[truth.index.isin(votes["item"])],
        pd.read_csv(features, index_col="item") if features.exists() else None,
    )


def load_datasets(group):
    return [load_dataset(directory) for directory in sorted((DATA / group).iterdir())]


def compute_accuracy(labels, truth):
    return float((labels.loc[truth.index] == truth).mean())


def compute_calibration_error(probability, outcome):
    """Compute the expected calibration error of `probability` against `outcome`, with 10 equal-width bins."""
    probability, outcome = np.asarray(probability, float), np.asarray(outcome, float)
    bins = np.minimum((probability * 10).astype(int), 9)
    return float(np.abs(np.bincount(bins, probability - outcome)).sum() / len(outcome))


def score_labels(labels, certainty, truth):
    """Compute the accuracy and expected calibration error on the items of `truth`."""
    is_correct = labels.loc[truth.index] == truth
    return {
        "accuracy": is_correct.mean(),
        "ece": compute_calibration_error(certainty.loc[truth.index], is_correct),
    }


def compute_f1(flagged, is_wrong):
    flagged, is_wrong = np.asarray(flagged), np.asarray(is_wrong)
    return 2 * (flagged & is_wrong).sum() / (flagged.sum() + is_wrong.sum())


def print_table(title, table, digits=3):
    print(f"\n{title}\n{table.round(digits).to_string()}", flush=True)
