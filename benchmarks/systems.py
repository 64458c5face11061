"""Coverage, width and false winners of `compare_systems`, on simulated panels and on real ones.

A real panel is split into systems at random, with a known gap; each run draws its items with replacement. Widths are
ratios to ppi-python's power-tuned interval on the mean vote, and to the normal interval of the checks alone. Both
are computed per system, and their margins for a difference are added in quadrature.

Usage: python -m benchmarks.systems [RUN_COUNT [SCENARIO ...]]
"""

import sys
import warnings
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pandas as pd
from ppi_py import ppi_mean_ci
from scipy.special import ndtr, ndtri

import labelkit as lk
from benchmarks.datasets import load_dataset, print_table
from labelkit.stats.calibration import Z_SCORE_95

PEER_RUN_COUNT = 40  # widths vary far less than coverage


@dataclass(frozen=True)
class Panel:
    """A simulated panel for pass rates.

    Attributes:
        rates: Each system's true pass rate.
        prompt_shares: The proportion of the prompts that each system answers.
        favor: The probability that all judges pass a failing output of the last system.
        checks_prompts: Whether the random sample is of whole prompts.
    """

    rates: tuple = (0.7, 0.6)
    prompt_count: int = 1000
    outputs_per_prompt: int = 1
    prompt_shares: tuple | None = None
    judge_count: int = 1
    accuracy: float = 0.9
    favor: float = 0.0
    check_count: int = 200
    checks_prompts: bool = False

    def draw(self, rng):
        """Return the arguments of `compare_systems`, and the true scores."""
        shape = self.prompt_count, len(self.rates), self.outputs_per_prompt
        prompt, system, _ = np.indices(shape).reshape(3, -1)
        is_answered = prompt < self.prompt_count * np.array(self.prompt_shares or [1] * shape[1])[system]
        prompt, system = prompt[is_answered], system[is_answered]
        # The variance is that of the prompt, of the system on the prompt, and of the output.
        latent = 0.6 * rng.normal(size=shape[0])[prompt] + 0.48 * rng.normal(size=shape[:2])[prompt, system]
        truth = latent + 0.64 * rng.normal(size=len(prompt)) < ndtri(self.rates)[system]
        perceived = truth | (rng.random(len(truth)) < self.favor * (system == shape[1] - 1))
        labels = perceived[:, None] ^ (rng.random((len(truth), self.judge_count)) > self.accuracy)
        keys = rng.random(shape[0])[prompt] if self.checks_prompts else rng.random(len(truth))
        gold = pd.Series(1 * truth).iloc[np.argsort(keys)[: self.check_count]]
        votes = lk.Annotations.from_wide(1 * labels)
        return (votes, pd.Series(system), pd.Series(prompt), gold if len(gold) else None), np.array(
            self.rates
        )


def draw_ratings(rng, prompt_count=500, check_count=100):
    """Draw ratings from 1 to 5 by three judges, who add half a point to the second system."""
    prompt, system = np.indices((prompt_count, 2)).reshape(2, -1)
    means = np.array([3.6, 3.4])
    latent = means[system] + 0.6 * rng.normal(size=prompt_count)[prompt] + 0.8 * rng.normal(size=len(prompt))
    labels = (latent + 0.5 * system)[:, None] + 0.7 * rng.normal(size=(len(prompt), 3))
    gold = pd.Series(latent.round().clip(1, 5)).sample(check_count, random_state=rng)
    votes = lk.Annotations.from_wide(labels.round().clip(1, 5), kind="rating")
    return (votes, pd.Series(system), pd.Series(prompt), gold), 1 + ndtr(
        means[:, None] - np.arange(1.5, 5)
    ).sum(1)


def draw_pairs(rng, strengths, prompt_count=400, check_count=150):
    """Draw a round robin on each prompt, with one judge who favors the left side and the last system."""
    strengths = np.array(strengths)
    pairs = np.tile(np.triu_indices(len(strengths), 1), prompt_count)
    prompt = np.arange(prompt_count).repeat(pairs.shape[1] // prompt_count)
    left, right = np.where(rng.random(len(prompt)) < 0.5, pairs, pairs[::-1])
    quality = strengths + rng.normal(size=(prompt_count, len(strengths)))
    lead = quality[prompt, left] - quality[prompt, right]
    favor = 0.5 * (1 * (left == len(strengths) - 1) - (right == len(strengths) - 1))
    label = np.where(lead + favor + 0.2 + 0.4 * rng.normal(size=len(lead)) > 0, "left", "right")
    frame = pd.DataFrame(
        {"item": range(len(lead)), "annotator": "judge", "left": left, "right": right, "label": label}
    )
    gold = pd.Series(np.where(lead > 0, "left", "right")).sample(check_count, random_state=rng)
    wins = ndtr((strengths[:, None] - strengths) / np.sqrt(2)).sum(axis=1) - 0.5
    return (frame, None, pd.Series(prompt), gold), wins / (len(strengths) - 1)


@cache
def split_real_panel(directory, positive):
    """Split a real set into two systems. The first gets more of the good items, and the second more overrated ones."""
    data = load_dataset(directory)
    wide = data.votes.pivot_table("label", "item", "annotator", aggfunc="first").loc[data.truth.index]
    truth = data.truth
    if positive:
        wide, truth = (1.0 * wide.isin(positive)).where(wide.notna()), 1 * truth.isin(positive)
    errors = wide.mean(axis=1) - truth
    keys = 0.1 * (errors - errors.mean()) / errors.std() - 0.05 * (truth - truth.mean()) / truth.std()
    system = 1 * (keys + np.random.default_rng(0).normal(size=len(truth)) > 0).to_numpy()
    return wide.to_numpy(float), truth.to_numpy(), system


def draw_real_panel(rng, directory, positive=None, item_count=2000, check_count=200):
    wide, truth, system = split_real_panel(directory, positive)
    rows = rng.integers(len(truth), size=item_count)
    votes = lk.Annotations.from_wide(wide[rows], kind="choice" if positive else "rating")
    arguments = votes, pd.Series(system[rows]), None, pd.Series(truth[rows][:check_count])
    return arguments, np.bincount(system, truth) / np.bincount(system)


BASE = Panel()
SCENARIOS = {
    "one judge": BASE.draw,
    "three judges": replace(BASE, judge_count=3).draw,
    "favored system": replace(BASE, favor=0.25).draw,
    "equal, one favored": replace(BASE, rates=(0.6, 0.6), favor=0.25).draw,
    "checked by prompt": replace(BASE, checks_prompts=True).draw,
    "1,000 checks": replace(BASE, prompt_count=5000, check_count=1000).draw,
    "60 checks": replace(BASE, check_count=60).draw,
    "24 checks": replace(BASE, check_count=24, favor=0.25).draw,
    "unbalanced": replace(BASE, prompt_shares=(1, 0.15), favor=0.25).draw,
    "judge 98% right": replace(BASE, accuracy=0.98).draw,
    "perfect but favors": replace(BASE, rates=(0.6, 0.6), prompt_count=5000, accuracy=1, favor=0.12).draw,
    "rates near 1": replace(BASE, rates=(0.97, 0.94)).draw,
    "12 prompts": replace(BASE, prompt_count=12, outputs_per_prompt=30).draw,
    "30 prompts": replace(BASE, prompt_count=30, outputs_per_prompt=10).draw,
    "6 equal systems": replace(BASE, rates=(0.6,) * 6, favor=0.25, check_count=400, prompt_count=500).draw,
    "no gold, equal": replace(BASE, rates=(0.5, 0.5), prompt_count=200, check_count=0).draw,
    "ratings": draw_ratings,
    "pairs": partial(draw_pairs, strengths=(0.3, 0)),
    "pairs, 4 equal": partial(draw_pairs, strengths=(0,) * 4, check_count=300),
    "real: framing": partial(draw_real_panel, directory="judges/framing", positive=("yes",)),
    "real: trec_relevance": partial(draw_real_panel, directory="judges/trec_relevance", positive=(2, 3)),
    "real: summeval_llm": partial(draw_real_panel, directory="ratings/summeval_llm"),
}


def compute_peer_margins(votes, systems, gold):
    """Return the margins of ppi-python and of the checks alone, each of shape (system_count,)."""
    means = votes.to_frame().groupby("item")["label"].mean()
    margins = []
    for _, items in systems.groupby(systems):
        checked = gold[gold.index.isin(items.index)]
        columns = checked, means[checked.index], means[items.index.difference(checked.index)]
        low, high = ppi_mean_ci(*(column.to_numpy(float) for column in columns), alpha=0.05)
        margins.append((np.ravel(high - low)[0] / 2, Z_SCORE_95 * checked.sem()))
    return np.transpose(margins)


def measure_run(draw, rng, has_peers):
    (votes, systems, groups, gold), truth = draw(rng)
    comparison = lk.compare_systems(votes, systems, groups, gold)
    scores, differences = comparison.scores.sort_index(), comparison.differences
    gaps = truth[differences["first"]] - truth[differences["second"]]
    row = {
        "score coverage": ((scores["low"] <= truth) & (truth <= scores["high"])).mean(),
        "difference coverage": ((differences["low"] <= gaps) & (gaps <= differences["high"])).all(),
        "false winners": (differences["settled"] & (gaps <= 1e-9)).any(),
    }
    if has_peers and systems is not None and gold is not None and len(truth) == 2:
        row |= {"score": (scores["high"] - scores["low"]).mean() / 2}
        row |= {"difference": (differences["high"] - differences["low"]).mean() / 2}
        for peer, margins in zip(("ppi", "checks"), compute_peer_margins(votes, systems, gold), strict=True):
            row |= {f"score / {peer}": margins.mean(), f"difference / {peer}": np.hypot(*margins)}
    return row


def measure_scenario(draw, run_count):
    rng = np.random.default_rng(0)
    means = (
        pd.DataFrame([measure_run(draw, rng, run < PEER_RUN_COUNT) for run in range(run_count)])
        .astype(float)
        .mean()
    )
    for name in means.index[means.index.str.contains("/")]:
        means[name] = means[name.partition(" /")[0]] / means[name]
    return means.drop(["score", "difference"], errors="ignore")


def main(run_count=400, *names):
    warnings.simplefilter("ignore")
    for name in names or SCENARIOS:
        print_table(name, measure_scenario(SCENARIOS[name], int(run_count)).to_frame("").T)


if __name__ == "__main__":
    main(*sys.argv[1:])
