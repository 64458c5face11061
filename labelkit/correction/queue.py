"""What to check next: the items whose class is least certain, with enough random draws among them."""

from collections import deque
from collections.abc import Hashable

import numpy as np
import pandas as pd

from labelkit.core.arrays import BoolArray, FloatArray, IntArray, compute_row_max, take_per_row
from labelkit.correction.evidence import compute_item_keys

FIRST_SAMPLE_SIZE = 100  # without any random check, a ranking knows nothing of the systematic errors
MIN_SAMPLE_SIZE = 30
CHECKS_PER_DRAW = 3  # in the long run, one check in this many is random
MAX_MIXED_ROWS = 10_000  # later rows are ordered by gain alone


def build_gain_rows(
    items: pd.Index, probabilities: FloatArray, labels: IntArray, has_gold: BoolArray
) -> pd.DataFrame:
    """Rate each item without gold by the expected gain from checking it.

    The gain is (1 - margin) / 2, for the margin of the current label over the best other class. A check with a small
    margin is the most likely to change its own label, and moves the class boundary for the others.

    Args:
        items: The ids.
        probabilities: Items × classes.
        labels: The class code that each item has now, after any correction.
        has_gold: The mask of the items to leave out.

    Returns:
        By item: `gain`, and the `error_probability` of its current label.
    """
    certainty, others = take_per_row(probabilities, labels).astype(np.float64), probabilities.copy()
    others[np.arange(len(others)), labels] = 0
    tie_breaker = 1e-9 * compute_item_keys(items)
    gain = (1 - certainty + compute_row_max(others)) / 2 + tie_breaker
    return pd.DataFrame({"gain": gain, "error_probability": 1 - certainty}, items)[~has_gold]


def build_check_queue(
    ranked: pd.DataFrame, spot_check: pd.DataFrame, sample_size: int, gold_count: int
) -> pd.DataFrame:
    """Mix the next random draws into a ranking, so that every prefix keeps the random sample large enough.

    Args:
        ranked: From `build_gain_rows`, with the highest gain first.
        spot_check: The items in the order of the draw, beginning with those that were drawn already.
        sample_size: The number of gold labels in the random sample.
        gold_count: The number of all gold labels.

    Returns:
        By item: an empty `label`; `draw`, which is missing for a selected item; and the columns of `ranked`.
    """
    last_checked = np.flatnonzero(spot_check["label"].notna()).max(initial=-1)
    draws = spot_check["draw"].iloc[last_checked + 1 :].head(MAX_MIXED_ROWS)
    min_sample_size = MIN_SAMPLE_SIZE if sample_size else FIRST_SAMPLE_SIZE
    pending_draws, pending_items = deque(draws.items()), deque(ranked.index[:MAX_MIXED_ROWS])
    draw_by_item: dict[Hashable, int | None] = {}
    while pending_items and len(draw_by_item) < MAX_MIXED_ROWS:
        required_size = max(min_sample_size, (gold_count + len(draw_by_item) + 1) / CHECKS_PER_DRAW)
        is_due = bool(pending_draws) and sample_size < required_size
        item, draw = pending_draws.popleft() if is_due else (pending_items.popleft(), None)
        if item not in draw_by_item:
            draw_by_item[item] = draw
            sample_size += is_due
    head_items = pd.Index(list(draw_by_item), dtype=ranked.index.dtype, tupleize_cols=False)
    ranked = ranked[~ranked.index.duplicated()]
    queue = pd.concat([ranked.reindex(head_items), ranked[~ranked.index.isin(head_items)]]).rename_axis(
        "item"
    )
    queue.insert(
        0, "draw", pd.Series(list(draw_by_item.values()), dtype="Int64").reindex(range(len(queue))).array
    )
    queue.insert(0, "label", None)
    return queue
