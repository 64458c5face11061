"""Labels with the probabilities that `audit` or `clean` estimated for them."""

from dataclasses import dataclass

import pandas as pd

from labelkit.core.arrays import BoolArray


@dataclass(frozen=True, eq=False)
class SoftLabels:
    """Training labels with a probability for each class. The rows of all fields are in the same order.

    Attributes:
        table: The columns `label` and `certainty`. A missing certainty is the probability of the label.
        probabilities: A column per class; none for numbers. A row of NaN stands for its label and certainty alone.
        is_gold: Whether a human verified the label.
        priors: By class, the prior of the consensus model, if there is one.
    """

    table: pd.DataFrame
    probabilities: pd.DataFrame
    is_gold: BoolArray
    priors: pd.Series | None = None
