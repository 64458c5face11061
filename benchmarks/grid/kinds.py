"""A simulated task for each kind of answer, with the scores of the default and of the plain method."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import spearmanr
from sklearn.linear_model import LogisticRegression

import labelkit as lk
from benchmarks.grid.regions import RegionTask
from benchmarks.simulated_regions import RegionDesign


class Task:
    """A subclass draws its truth, and sets `sort_keys`, by item, and `constant_answer`."""

    def is_disputed(self, answers):
        """`answers` is items × votes."""
        return (answers != answers[:, :1]).any(axis=1)

    def build_frame(self, votes):
        return pd.DataFrame({"item": votes.item, "annotator": votes.annotator, "label": votes.answer})


class ChoiceTask(Task):
    """Scored by accuracy. A biased annotator gives class 0 to items of the other classes."""

    def __init__(self, rng, class_priors, has_fixed_sides, item_count=900):
        self.rng, self.class_count = rng, len(class_priors)
        self.truth = self.sort_keys = rng.choice(self.class_count, item_count, p=class_priors)
        self.constant_answer = rng.integers(self.class_count)

    def draw_answers(self, item, noise, bias):
        offset = self.rng.integers(1, self.class_count, len(item))
        is_wrong = self.rng.random(len(item)) < np.minimum(0.17 * noise, 0.5)
        answer = (self.truth[item] + is_wrong * offset) % self.class_count
        return np.where(self.rng.random(len(item)) < 0.6 * bias, 0, answer)

    def draw_random_answers(self, count):
        return self.rng.integers(self.class_count, size=count)

    def compute_scores(self, votes):
        """Majority vote gets the expected accuracy of a random tie-break."""
        counts = np.zeros((len(self.truth), self.class_count))
        np.add.at(counts, (votes.item, votes.answer), 1)
        is_top = counts == counts.max(axis=1, keepdims=True)
        plain = is_top[np.arange(len(counts)), self.truth] / is_top.sum(axis=1)
        return (lk.aggregate(self.build_frame(votes)).labels.sort_index() == self.truth).mean(), plain.mean()


class RatingTask(Task):
    """Scored by Spearman's correlation, on five levels. A biased annotator is lenient."""

    constant_answer = 4

    def __init__(self, rng, mean, has_fixed_sides, item_count=400):
        self.rng = rng
        self.truth = self.sort_keys = rng.normal(mean, 1, item_count)

    def draw_answers(self, item, noise, bias):
        return (self.truth[item] + bias + self.rng.normal(0, 0.6 * noise)).round().clip(1, 5).astype(int)

    def draw_random_answers(self, count):
        return self.rng.integers(1, 6, count)

    def is_disputed(self, answers):
        return np.ptp(answers, axis=1) > 1

    def compute_scores(self, votes):
        frame = self.build_frame(votes)
        scores = (
            lk.aggregate_ratings(frame).scores["score"].sort_index(),
            frame.groupby("item")["label"].mean(),
        )
        return tuple(spearmanr(score, self.truth)[0] for score in scores)


class MultilabelTask(Task):
    """Scored by F1 over cells. An answer is a bit mask. A biased annotator misses positive labels."""

    constant_answer = 1

    def __init__(self, rng, prevalence, has_fixed_sides, item_count=400, class_count=6):
        self.rng, self.bits = rng, 2 ** np.arange(class_count)
        self.truth = rng.random((item_count, class_count)) < prevalence
        self.sort_keys = self.truth @ self.bits

    def draw_answers(self, item, noise, bias):
        recall = (1 - np.minimum(0.2 * noise, 0.6)) * (1 - 0.6 * bias)
        probability = np.where(self.truth[item], recall[:, None], 0.05 * noise[:, None])
        return (self.rng.random(probability.shape) < probability) @ self.bits

    def draw_random_answers(self, count):
        return (self.rng.random((count, len(self.bits))) < 0.3) @ self.bits

    def compute_scores(self, votes):
        """Majority vote counts each tied cell as half a positive."""
        is_positive = (votes.answer[:, None] & self.bits) > 0
        frame = self.build_frame(votes).assign(
            label=[tuple(np.flatnonzero(row).tolist()) for row in is_positive]
        )
        default = lk.aggregate_multilabel(frame).labels.sort_index()
        default = default.reindex(columns=range(len(self.bits)), fill_value=False).to_numpy(float)
        plain = (np.sign(pd.DataFrame(is_positive).groupby(votes.item).mean().to_numpy() - 0.5) + 1) / 2
        return tuple(
            2 * (labels * self.truth).sum() / (labels + self.truth).sum() for labels in (default, plain)
        )


class PairTask(Task):
    """Scored by the proportion of candidate pairs in the true order. An answer is 1 if the left candidate wins.

    With fixed sides, the later of two nearby versions is always on the left. A biased annotator prefers the left.
    """

    constant_answer = 1

    def __init__(self, rng, candidate_count, has_fixed_sides, item_count=600):
        self.rng, self.truth = rng, rng.normal(0, 1, candidate_count)
        self.left = rng.integers(candidate_count, size=item_count)
        self.right = (self.left + rng.integers(1, candidate_count, item_count)) % candidate_count
        if has_fixed_sides:
            self.truth = np.sort(self.truth)
            self.left = rng.integers(1, candidate_count, item_count)
            self.right = np.maximum(self.left - rng.integers(1, 3, item_count), 0)
        self.sort_keys = self.truth[self.left] - self.truth[self.right]

    def draw_answers(self, item, noise, bias):
        return 1 * (self.rng.random(len(item)) < expit(self.sort_keys[item] / noise + 1.5 * bias))

    def draw_random_answers(self, count):
        return self.rng.integers(2, size=count)

    def build_frame(self, votes):
        left, right = self.left[votes.item], self.right[votes.item]
        return (
            super()
            .build_frame(votes)
            .assign(left=left, right=right, label=np.where(votes.answer, left, right))
        )

    def compute_scores(self, votes):
        """The plain method is Bradley-Terry with a weak ridge penalty."""
        identity = np.eye(len(self.truth))
        design = identity[self.left[votes.item]] - identity[self.right[votes.item]]
        plain = (
            LogisticRegression(fit_intercept=False, alpha=0.1, max_iter=500)
            .fit(design, votes.answer)
            .coef_[0]
        )
        default = lk.aggregate_pairs(self.build_frame(votes)).scores["score"].reindex(range(len(self.truth)))
        is_better = self.truth[:, None] > self.truth
        return tuple((scores[:, None] > scores)[is_better].mean() for scores in (default.to_numpy(), plain))


TASKS = {
    "choice-balanced": partial(ChoiceTask, class_priors=[0.5, 0.5]),
    "choice-imbalanced": partial(ChoiceTask, class_priors=[0.8, 0.2]),
    "choice-multiclass": partial(ChoiceTask, class_priors=[0.45, 0.25, 0.2, 0.1]),
    "rating-centered": partial(RatingTask, mean=3.0),
    "rating-ceiling": partial(RatingTask, mean=4.8),
    "multilabel-dense": partial(MultilabelTask, prevalence=0.25),
    "multilabel-sparse": partial(MultilabelTask, prevalence=0.06),
    "pair-few": partial(PairTask, candidate_count=10),
    "pair-many": partial(PairTask, candidate_count=40),
    "span": partial(RegionTask, design=RegionDesign("span")),
    "box": partial(RegionTask, design=RegionDesign("box")),
}
