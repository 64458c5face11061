"""Coverage of the intervals, and false verdicts, on simulated Plackett-Luce rankings of known scores.

Each design is analysed as rankings, and as the same pairs taken to be independent. Counting a ranking as one
observation keeps the coverage, at the cost of fewer annotator verdicts where the true order varies by prompt.
"""

import argparse
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

import labelkit as lk
from labelkit.consensus.annotators.verdicts import POOR_VERDICTS


class Design(NamedTuple):
    """`score_deviation` is that of the candidates' scores, and `prompt_deviation` that of their shifts by prompt."""

    prompt_count: int
    annotator_count: int
    candidate_count: int
    score_deviation: float
    prompt_deviation: float = 0.0
    is_best_only: bool = False


DESIGNS = {
    "1 prompt, 8 equal": Design(1, 40, 8, 0.0),
    "1 prompt, 8 unequal": Design(1, 40, 8, 0.7),
    "1 prompt, best of 5": Design(1, 150, 5, 0.5, is_best_only=True),
    "4 prompts, 6 equal": Design(4, 12, 6, 0.0),
    "12 prompts, 8 equal": Design(12, 8, 8, 0.0),
    "30 prompts, 6 unequal": Design(30, 4, 6, 0.7),
    "30 prompts, best of 4": Design(30, 4, 4, 0.7, is_best_only=True),
    "30 prompts, 8 vary by prompt": Design(30, 5, 8, 0.0, 1.5),
}


def simulate_rankings(design: Design, scores: np.ndarray, rng: np.random.Generator) -> lk.Annotations:
    """Draw a ranking from each of several equally skilled annotators for each prompt of `design`."""
    rows = []
    for prompt in range(design.prompt_count):
        shifted = scores + rng.normal(0, design.prompt_deviation, len(scores))
        for annotator in range(design.annotator_count):
            order = [f"c{index}" for index in np.argsort(-shifted - rng.gumbel(size=len(scores)))]
            rows.append(
                (prompt, annotator, dict.fromkeys(order) | {order[0]: 1} if design.is_best_only else order)
            )
    return lk.Annotations.from_long(pd.DataFrame(rows, columns=["item", "annotator", "label"]), kind="pair")


def measure_design(design: Design, run_count: int) -> pd.DataFrame:
    """Return the mean of each figure over `run_count` simulations of `design`, by analysis."""
    rng = np.random.default_rng(0)
    scores = np.linspace(-1.7, 1.7, design.candidate_count) * design.score_deviation
    scores = rng.permutation(scores)
    population = simulate_rankings(design._replace(prompt_count=1500, annotator_count=4), scores, rng)
    rows = []
    for _ in range(run_count):
        ranked = simulate_rankings(design, scores, rng)
        for name, votes in {"rankings": ranked, "independent": replace(ranked, is_ranked=False)}.items():
            audit, alpha = lk.audit(votes), lk.krippendorff_alpha(votes)
            table = audit.consensus.scores.sort_index()
            rows.append(
                {
                    "analysis": name,
                    "score coverage": ((table["low"] <= scores) & (scores <= table["high"])).mean(),
                    "width": (table["high"] - table["low"]).mean(),
                    "alpha_low": alpha.low,
                    "alpha_high": alpha.high,
                    "poor verdicts": audit.annotators["verdict"].isin(POOR_VERDICTS).mean(),
                    "good verdicts": (audit.annotators["verdict"] == "good").mean(),
                    "copying": audit.summary["copying_pairs"] > 0,
                }
            )
    table = pd.DataFrame(rows)
    truth = table["analysis"].map(
        {
            "rankings": lk.krippendorff_alpha(population).value,
            "independent": lk.krippendorff_alpha(replace(population, is_ranked=False)).value,
        }
    )
    low, high = table.pop("alpha_low"), table.pop("alpha_high")
    table["alpha coverage"] = truth.between(low, high).astype(float).where(low.notna())
    return table.groupby("analysis", sort=False).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    run_count = parser.parse_args().runs
    print(
        pd.concat({name: measure_design(design, run_count) for name, design in DESIGNS.items()})
        .round(3)
        .to_string()
    )


if __name__ == "__main__":
    main()
