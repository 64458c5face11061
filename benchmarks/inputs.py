"""Simulated inputs of any size, for timing."""

import numpy as np
import pandas as pd
from scipy.special import softmax

import labelkit as lk


def sample_labels(item_count, class_count, seed=0):
    return np.random.default_rng(seed).integers(class_count, size=item_count)


def simulate_shuffled_votes(item_count, annotator_count, class_count, votes_per_item):
    """Simulate votes, and return them in random order with the true labels."""
    truth, skill = sample_labels(item_count, class_count), np.linspace(0.4, 0.95, annotator_count)
    votes = lk.simulate_crowd(truth, skill, votes_per_item).votes
    return votes.sample(frac=1, random_state=0, ignore_index=True), truth


def convert_ids_to_strings(votes):
    return pd.DataFrame({name: name + "-" + column.astype(str) for name, column in votes.items()})


def simulate_probabilities(truth, class_count):
    scores = np.random.default_rng(1).normal(size=(len(truth), class_count))
    scores[np.arange(len(truth)), truth] += np.log(class_count) + 1
    return softmax(scores, axis=1)


def simulate_features(truth, column_count=20):
    rng = np.random.default_rng(2)
    centroids = rng.normal(scale=0.5, size=(truth.max() + 1, column_count))
    return pd.DataFrame(centroids[truth] + rng.normal(size=(len(truth), column_count))).add_prefix("x")
