"""Simulated LLM judges that favor the worse of two systems."""

import numpy as np
import pandas as pd

PROMPT_COUNT = 1_000
PASS_RATES = {"new": 0.72, "old": 0.58}
JUDGE_ERROR_RATES = {"judge-a": 0.04, "judge-b": 0.06, "judge-c": 0.1}
# The proportion of each system's failures that all judges mistake for a pass.
SHARED_ERROR_RATES = {"new": 0.05, "old": 0.55}


def build_judge_tables(rng: np.random.Generator) -> dict[str, pd.DataFrame]:
    """Return each output's system and prompt, the judges' votes and the true labels, by file stem."""
    outputs = pd.MultiIndex.from_product([range(PROMPT_COUNT), PASS_RATES], names=["prompt", "system"])
    table = outputs.to_frame(index=False).rename_axis("item")

    def sample_by_system(rates: dict[str, float]) -> pd.Series:
        return table["system"].map(rates) > rng.random(len(table))

    def format_grades(is_pass: pd.Series) -> pd.DataFrame:
        return is_pass.map({True: "pass", False: "fail"}).to_frame("label")

    is_pass = sample_by_system(PASS_RATES)
    appears_to_pass = is_pass | sample_by_system(SHARED_ERROR_RATES)
    grades = {
        judge: format_grades(appears_to_pass ^ (rng.random(len(table)) < error_rate))
        for judge, error_rate in JUDGE_ERROR_RATES.items()
    }
    return {
        "outputs": table,
        "grades": pd.concat(grades, names=["annotator"]).swaplevel().sort_index().reset_index(),
        "outputs_truth": format_grades(is_pass),
    }
