"""False alarms and power of `trend`, on two batches from simulated crowds: python -m benchmarks.trend [RUNS]"""

import sys
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import labelkit as lk
from benchmarks.datasets import DATA, load_datasets

# Each maps (accuracy by item and vote, a uniform number by item, the class count) to the accuracy on hard items.
HARD_ITEM_MODELS = {
    "lower odds": lambda accuracy, *_: expit(logit(accuracy) - 1.2),
    "much lower odds": lambda accuracy, *_: expit(logit(accuracy) - 2),
    "half are guesses": lambda accuracy, uniform, count: np.where(uniform < 0.5, 1 / count, accuracy),
    "all are guesses": lambda accuracy, _, count: np.full_like(accuracy, 1 / count),
    "skill is irrelevant": lambda accuracy, _, count: np.full_like(accuracy, 0.3 + 0.7 / count),
}


@dataclass(frozen=True)
class Batch:
    """`guessed` and `obvious` are the proportions of items with chance or perfect accuracy. `harder` is in log odds."""

    item_count: int = 1000
    votes_per_item: int = 3
    class_priors: tuple[float, ...] = (0.25, 0.25, 0.25, 0.25)
    guessed: float = 0.0
    obvious: float = 0.0
    harder: float = 0.0
    misleading: float = 0.0  # the proportion of items on which most annotators give the same wrong answer
    present: slice | None = None
    hard_queue: str = (
        ""  # a key of `HARD_ITEM_MODELS`; the first annotator labels all such items, and no others
    )

    def simulate_votes(self, recall: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
        """`recall` is annotators × classes."""
        class_count, annotators = len(self.class_priors), np.arange(len(recall))[self.present or slice(None)]
        truth, uniform = (
            rng.choice(class_count, self.item_count, p=self.class_priors),
            rng.random(self.item_count),
        )
        order = rng.random((self.item_count, len(annotators)))
        is_queued = bool(self.hard_queue) & (rng.random(self.item_count) < 0.15)
        if self.hard_queue:
            order[:, 0] = np.where(is_queued, -1, 2)
        assigned = annotators[order.argsort(axis=1)[:, : self.votes_per_item]]
        perceived = np.where(rng.random(self.item_count) < self.misleading, (truth + 1) % class_count, truth)[
            :, None
        ]
        accuracy = expit(logit(recall[assigned, perceived]) - self.harder)
        if self.hard_queue:
            accuracy[is_queued] = HARD_ITEM_MODELS[self.hard_queue](accuracy, uniform[:, None], class_count)[
                is_queued
            ]
        accuracy[uniform < self.guessed], accuracy[uniform > 1 - self.obvious] = 1 / class_count, 1
        wrong = (perceived + rng.integers(1, class_count, assigned.shape)) % class_count
        labels = np.where(rng.random(assigned.shape) < accuracy, perceived, wrong)
        items = np.arange(self.item_count).repeat(self.votes_per_item)
        return pd.DataFrame({"item": items, "annotator": assigned.ravel(), "label": labels.ravel()})


BASELINE = Batch()
BINARY = Batch(class_priors=(0.5, 0.5))
UNCHANGED_CASES = {
    "the same": (BASELINE, BASELINE),
    "two classes": (BINARY, BINARY),
    "two votes an item": (Batch(votes_per_item=2), Batch(votes_per_item=2)),
    "a short record": (Batch(item_count=100), Batch(item_count=3000)),
    "a small batch": (Batch(item_count=3000), Batch(item_count=100)),
    "20,000 items": (Batch(item_count=20_000), Batch(item_count=20_000)),
    "class shares move": (Batch(class_priors=(0.7, 0.1, 0.1, 0.1)), Batch(class_priors=(0.1, 0.1, 0.1, 0.7))),
    "two classes' shares move": (Batch(class_priors=(0.85, 0.15)), Batch(class_priors=(0.2, 0.8))),
    "a new class": (Batch(class_priors=(0.4, 0.3, 0.3)), BASELINE),
    "30% become guesses": (BASELINE, Batch(guessed=0.3)),
    "30% were guesses": (Batch(guessed=0.3), BASELINE),
    "40% become obvious": (BASELINE, Batch(obvious=0.4)),
    "all are harder": (BASELINE, Batch(harder=1)),
    "all are harder, 20,000 items": (Batch(item_count=20_000), Batch(item_count=20_000, harder=1)),
    "all are harder, two classes": (BINARY, replace(BINARY, harder=0.7)),
    "20% mislead": (BASELINE, Batch(misleading=0.2)),
    **{
        f"one gets the hard items: {name}": (Batch(3000), Batch(3000, hard_queue=name))
        for name in HARD_ITEM_MODELS
    },
    "one gets the hard items, two classes": (
        replace(BINARY, item_count=3000),
        replace(BINARY, item_count=3000, hard_queue="lower odds"),
    ),
    "one gets the hard items, five votes an item": (
        Batch(2000, 5),
        Batch(2000, 5, hard_queue="much lower odds"),
    ),
    "one had the hard items": (Batch(3000, hard_queue="much lower odds"), Batch(3000)),
    "half the crowd is replaced": (Batch(present=slice(10)), Batch(present=slice(5, 15))),
}
CHANGED_CASES = {
    "65% to 38%, 200 votes a batch": (BASELINE, 0.65, 0.38),
    "65% to 38%, 200 votes, five an item": (Batch(item_count=600, votes_per_item=5), 0.65, 0.38),
    "65% to 38%, 60 votes": (Batch(item_count=300), 0.65, 0.38),
    "60% to 85%, 200 votes": (BASELINE, 0.6, 0.85),
    "85% to 70%, 600 votes": (Batch(item_count=3000), 0.85, 0.7),
    "85% to 55%, two classes, 200 votes": (BINARY, 0.85, 0.55),
}


def simulate_trends(
    first: Batch, second: Batch, seed: int, change: tuple[float, float] | None = None
) -> pd.Series:
    """15 annotators, each with strong and weak classes; the last one guesses. `change` is the first one's."""
    rng, class_count = np.random.default_rng(seed), len(second.class_priors)
    recall = expit(rng.normal(1.3, 0.6, (15, 1)) + rng.normal(0, 0.6, (15, class_count)))
    recall[-1] = 1 / class_count
    result = None
    for batch, accuracy in zip((first, second), change or (None, None), strict=True):
        recall[0] = accuracy or recall[0]
        result = lk.aggregate(batch.simulate_votes(recall, rng), previous=result)
    return result.annotators["trend"].dropna()


def compare_halves(votes: pd.DataFrame, seed: int) -> pd.Series:
    """Compute trends between two random halves of the items, for which every change is a false positive."""
    items = np.random.default_rng(seed).permutation(votes["item"].unique())
    is_first = votes["item"].isin(items[::2])
    return lk.aggregate(votes[~is_first], previous=lk.aggregate(votes[is_first])).annotators["trend"].dropna()


def print_real_false_positives() -> None:
    runs = [
        compare_halves(data.votes, seed) != "steady" for data in load_datasets("votes") for seed in range(3)
    ]
    marked = pd.concat(runs)
    print(f"\n{len(runs)} random halvings of real votes: {marked.sum()} of {len(marked):,} annotators marked")


def main(run_count: int) -> None:
    print("| Nobody changes | Runs with a false alarm | Annotators marked |\n|---|---|---|")
    for name, batches in UNCHANGED_CASES.items():
        marked = [simulate_trends(*batches, seed) != "steady" for seed in range(run_count)]
        print(f"| {name} | {np.mean([run.any() for run in marked]):.0%} | {pd.concat(marked).mean():.1%} |")
    print("\n| One changes | Found | Others marked |\n|---|---|---|")
    for name, (batch, before, now) in CHANGED_CASES.items():
        runs = pd.DataFrame([simulate_trends(batch, batch, seed, (before, now)) for seed in range(run_count)])
        found = runs.pop(0) == ("better" if now > before else "worse")
        print(f"| {name} | {found.mean():.0%} | {runs.isin(['better', 'worse']).mean(axis=None):.1%} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
    if DATA.exists():
        print_real_false_positives()
