"""Utilities and data builders shared by the tests."""

import os

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from typer.testing import CliRunner

from labelkit.cli.app import app


def run(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


def skip_unless_ci(reason):
    """Skip a test whose download or browser is unavailable. CI provides both, so there the test fails."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def build_long_table(*rows):
    return pd.DataFrame(rows, columns=["item", "annotator", "label"])


def sample_truth(n_items, n_classes, seed=0, shares=None):
    return pd.Series(np.random.default_rng(seed).choice(n_classes, n_items, p=shares))


def simulate_probabilities(truth, strength=2.0, seed=0):
    """Simulate the probabilities of a calibrated model, for balanced classes coded from 0."""
    truth = np.asarray(truth)
    scores = np.random.default_rng(seed).normal(size=(len(truth), truth.max() + 1))
    scores[np.arange(len(truth)), truth] += strength
    return softmax(strength * scores, axis=1)


def add_annotator(votes, name, labels):
    """Append the votes of an annotator `name`, from `labels` indexed by item."""
    added = pd.DataFrame({"item": labels.index, "annotator": name, "label": labels.to_numpy()})
    return pd.concat([votes, added], ignore_index=True)


def list_vote_triples(annotations):
    return sorted(annotations.to_frame().itertuples(index=False, name=None))
