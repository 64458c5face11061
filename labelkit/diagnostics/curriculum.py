"""Ordering items by difficulty."""

import pandas as pd

from labelkit.confident.flags import Flags
from labelkit.consensus.result import Consensus
from labelkit.core.errors import InputError
from labelkit.core.progress import report_progress


@report_progress("Ordering rows")
def curriculum(result: Consensus | Flags) -> pd.Series:
    """Order the items by difficulty, which is the probability that the label is wrong.

    Args:
        result: From `aggregate` or `find_label_issues`.

    Returns:
        The difficulties by item, in ascending order.

    Examples:
        >>> import labelkit as lk
        >>> votes = lk.simulate_crowd(["oak", "elm"] * 50, skill=[0.8] * 3).votes
        >>> order = lk.curriculum(lk.aggregate(votes)).index
        >>> votes.groupby("item")["label"].nunique()[order[[0, -1]]].tolist()  # unanimous, disputed
        [1, 2]
    """
    if not isinstance(result, Consensus | Flags):
        raise InputError(
            f"result must come from aggregate or find_label_issues; got {type(result).__name__}."
        )
    difficulty = 1 - result.certainty if isinstance(result, Consensus) else result.table["error_probability"]
    if difficulty.isna().all():
        raise InputError("This result has no certainties to order the items by. See its notes for the cause.")
    return difficulty.rename("difficulty").sort_values(kind="stable")
