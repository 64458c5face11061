"""Input for tests/kinds/test_contract.py."""

import numpy as np
import pandas as pd

GOLD_LABELS = ["left", "tie"]


def build_votes():
    rng = np.random.default_rng(0)
    left, right = np.repeat(np.nonzero(1 - np.eye(8)), 3, axis=1)
    difference = (left - right) / 3 + rng.logistic(size=len(left))
    return pd.DataFrame(
        {
            "annotator": rng.permutation(np.repeat(np.arange(6), 28)),
            "left": [f"id-{code}" for code in left],
            "right": [f"id-{code}" for code in right],
            "label": np.select([difference > 0.3, difference < -0.3], ["left", "right"], "tie"),
        }
    )
