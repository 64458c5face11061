"""Assignment designs and annotator populations, independent of the kind of answer."""

from dataclasses import astuple, dataclass
from itertools import product
from typing import NamedTuple
from zlib import crc32

import numpy as np

ASSIGNMENTS = (
    "random",
    "sorted_batches",
    "closed_teams",
    "tie_breaker",
    "adaptive_overlap",
    "dominant_annotator",
    "fixed_sides",
)
POPULATIONS = ("honest", "spammer", "constant", "duplicated", "biased")
ANNOTATOR_COUNT = 12
CONSTANT_ANSWER_RATE = 0.9


@dataclass(frozen=True)
class Cell:
    assignment: str
    population: str
    votes_per_item: int

    def __str__(self):
        return "-".join(map(str, astuple(self)))


CELLS = [Cell(*axes) for axes in product(ASSIGNMENTS, POPULATIONS, (2, 3))]


class Annotators(NamedTuple):
    """Arrays by annotator. The last annotator is the expert, who answers only to break ties.

    Attributes:
        noise: A multiplier of the kind's usual noise.
        spam_rate: The probability of a uniformly random answer.
        constant_rate: The probability of the kind's fixed answer.
        bias: From 0 to 1, the strength of the kind's one-sided error.
    """

    noise: np.ndarray
    spam_rate: np.ndarray
    constant_rate: np.ndarray
    bias: np.ndarray


class Votes(NamedTuple):
    item: np.ndarray
    annotator: np.ndarray
    answer: np.ndarray


def draw_annotators(population, rng):
    """Annotator 0 always has the population's fault, as the dominant and the duplicated annotator."""
    noise = np.append(rng.uniform(0.6, 1.4, ANNOTATOR_COUNT), 0.15)
    spam_rate, constant_rate, bias = np.zeros((3, ANNOTATOR_COUNT + 1))
    faulty = [0, *rng.choice(np.arange(1, ANNOTATOR_COUNT), 2, replace=False)]
    match population:
        case "spammer":
            spam_rate[faulty] = 1
        case "constant":
            constant_rate[faulty] = CONSTANT_ANSWER_RATE
        case "duplicated":
            noise[0] = 1.8
        case "biased":
            bias[:-1] = rng.uniform(0, 1, ANNOTATOR_COUNT) * (rng.random(ANNOTATOR_COUNT) < 0.6)
            bias[0] = 1
    return Annotators(noise, spam_rate, constant_rate, bias)


def assign_annotators(cell, sort_keys, rng):
    """Return items × slots: distinct annotators for each item, with two spare slots for further votes."""
    item_count, size = len(sort_keys), cell.votes_per_item
    slots = np.arange(size + 2)
    shuffled = rng.random((item_count, ANNOTATOR_COUNT)).argsort(axis=1)
    match cell.assignment:
        case "sorted_batches":  # overlapping ranges of a file that is sorted by the truth
            rank = np.lexsort((rng.random(item_count), sort_keys)).argsort()
            return (rank * (ANNOTATOR_COUNT - size + 1) // item_count)[:, None] + slots[:size]
        case "closed_teams":
            return rng.integers(ANNOTATOR_COUNT // size, size=(item_count, 1)) * size + slots[:size]
        case "dominant_annotator":
            others = shuffled[shuffled != 0].reshape(item_count, -1)
            return np.column_stack([np.zeros(item_count, int), others])[:, slots]
        case "fixed_sides":  # each slot has its own pool, whose members never share an item
            return rng.integers(ANNOTATOR_COUNT // size, size=(item_count, size)) * size + slots[:size]
    return shuffled[:, slots]


def simulate_votes(task_factory, cell, seed):
    """Return a task of `kinds.py` and its votes. The task's `rng` is the only source of randomness."""
    rng = np.random.default_rng([seed, crc32(str(cell).encode())])
    task = task_factory(rng, has_fixed_sides=cell.assignment == "fixed_sides")
    annotators, size = draw_annotators(cell.population, rng), cell.votes_per_item
    assigned = assign_annotators(cell, task.sort_keys, rng)
    item_count = len(assigned)
    difficulty = np.ones(item_count)
    if cell.assignment == "adaptive_overlap":
        difficulty = rng.choice([0.5, 2.0], item_count, p=[0.7, 0.3])

    def draw_votes(item, annotator):
        answer = task.draw_answers(
            item, annotators.noise[annotator] * difficulty[item], annotators.bias[annotator]
        )
        is_spam = rng.random(len(item)) < annotators.spam_rate[annotator]
        answer[is_spam] = task.draw_random_answers(is_spam.sum())
        answer[rng.random(len(item)) < annotators.constant_rate[annotator]] = task.constant_answer
        return Votes(item, annotator, answer)

    rounds = [draw_votes(np.arange(item_count).repeat(size), assigned[:, :size].ravel())]
    disputed = np.flatnonzero(task.is_disputed(rounds[0].answer.reshape(item_count, size)))
    if cell.assignment == "tie_breaker":
        rounds.append(draw_votes(disputed, np.full(len(disputed), ANNOTATOR_COUNT)))
    if cell.assignment == "adaptive_overlap":
        rounds.append(draw_votes(disputed.repeat(2), assigned[disputed, size:].ravel()))
    if cell.population == "duplicated":
        item, annotator, answer = map(np.concatenate, zip(*rounds, strict=True))
        is_copied = annotator == 0
        rounds.append(Votes(item[is_copied], annotator[is_copied] + ANNOTATOR_COUNT + 1, answer[is_copied]))
    return task, Votes(*map(np.concatenate, zip(*rounds, strict=True)))
