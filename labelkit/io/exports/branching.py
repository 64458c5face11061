"""Detect a form's branching logic from its answers, because exports do not include the form's configuration."""

import pandas as pd

MAX_P_VALUE = 0.05


def find_hidden_rows(is_answered: pd.Series, other_answers: pd.DataFrame) -> pd.Series:
    """Return a mask of the rows in which a conditional question was not displayed.

    These rows share a value in `other_answers` (a text column per question) with which `is_answered` is never true,
    and are too many for that to be chance.
    """
    is_hidden = pd.Series(False, is_answered.index)
    for _, answers in other_answers.items():
        groups = is_answered.astype(bool).groupby(answers)
        is_displayed = groups.transform("any")
        skip_rate = 1 - is_answered.sum() / (is_displayed.sum() + 1)
        is_hidden |= ~is_displayed & (skip_rate ** groups.transform("size") < MAX_P_VALUE)
    return is_hidden
