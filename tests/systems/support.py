"""Simulated outputs of systems, and judges' votes on them."""

import numpy as np
import pandas as pd


def simulate_outputs(rates, prompt_count=600, seed=0):
    """Return, by item: system, prompt, the true `label` and a `length` that grows with quality."""
    rng = np.random.default_rng(seed)
    outputs = pd.DataFrame(
        {"system": list(rates) * prompt_count, "prompt": np.arange(prompt_count).repeat(len(rates))}
    ).rename_axis("item")
    is_passing = rng.random(len(outputs)) < outputs["system"].map(rates)
    length = (200 * np.exp(0.5 * rng.normal(size=len(outputs)) + 0.5 * is_passing)).astype(int)
    return outputs.assign(label=np.where(is_passing, "pass", "fail"), length=length)


def simulate_votes(outputs, judges=("judge",), accuracy=0.9, always_passes=None, seed=0):
    """Return votes with independent errors. `always_passes` maps a judge to a mask of the items that it passes."""
    rng, frames = np.random.default_rng(seed + 1), []
    for judge in judges:
        is_passing = (outputs["label"] == "pass") ^ (rng.random(len(outputs)) > accuracy)
        is_passing |= (always_passes or {}).get(judge, False)
        label = np.where(is_passing, "pass", "fail")
        frames.append(pd.DataFrame({"item": outputs.index, "annotator": judge, "label": label}))
    return pd.concat(frames, ignore_index=True)


def simulate_pairs(strengths, pairs, prompt_count=200, seed=0):
    """Return one judge's votes on each of `pairs` for every prompt, with random sides, and the true `winner`."""
    rng, rows = np.random.default_rng(seed), []
    for prompt in range(prompt_count):
        quality = {name: strength + rng.normal() for name, strength in strengths.items()}
        for pair in pairs:
            left, right = pair[:: rng.choice([1, -1])]
            lead = quality[left] - quality[right]
            label = left if lead + 0.3 * rng.normal() > 0 else right
            rows.append((prompt, "judge", left, right, label, left if lead > 0 else right))
    return pd.DataFrame(rows, columns=["item", "annotator", "left", "right", "label", "winner"])
