"""The keys that labelkit adds to generated tasks, to identify them in any Label Studio export.

`ITEM_KEY` holds the item id, because Label Studio renumbers imported tasks. `DRAW_KEY` holds the position in the random
sample. `PREFIX_KEY` holds a prefix that distinguishes Label Studio's numbered users from the earlier annotators.
"""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from labelkit.io.parsing.cells import to_text

# They are in the task's data, because the flat exports keep nothing else.
ITEM_KEY, DRAW_KEY, PREFIX_KEY = TASK_KEYS = "labelkit_item", "labelkit_draw", "labelkit_user_prefix"
SPOT_CHECK_SKIP_REASON = "spot-check answer"


def extract_task_keys(frame: pd.DataFrame) -> pd.DataFrame | None:
    """Return the text columns item, draw and prefix for each record; None if `frame` has no generated task."""
    data = extract_task_data(frame, TASK_KEYS)
    return None if data is None else data.set_axis(["item", "draw", "prefix"], axis=1)


def extract_task_data(frame: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame | None:
    """Extract task data from the records of a Label Studio file.

    Args:
        frame: A flat or nested export.
        keys: The keys of the task data to extract, starting with `ITEM_KEY`.

    Returns:
        A text column per key under the index of `frame`, or None if labelkit generated none of the tasks.
    """
    if "annotation_id" in frame:
        data = frame
    elif _is_nested(frame, "data") or (_is_nested(frame, "task") and "result" in frame):
        records = frame["data"] if "data" in frame else frame["task"].map(_get_task_data)
        generated_flags = [isinstance(record, dict) and ITEM_KEY in record for record in records]
        if not any(generated_flags):
            return None
        rows: list[Any] = [
            record if is_generated else {}
            for record, is_generated in zip(records, generated_flags, strict=True)
        ]
        data = pd.DataFrame(rows, frame.index, list(keys), object)
    else:
        return None
    if ITEM_KEY not in data:
        return None
    data = data.reindex(columns=list(keys))
    return pd.DataFrame({name: to_text(column) for name, column in data.items()})


def is_generated_task_export(frame: pd.DataFrame) -> bool:
    """Return whether labelkit generated every task in `frame`, so that item ids need no matching."""
    keys = extract_task_keys(frame)
    return keys is not None and bool((keys["item"] != "").all())


def restore_item_ids(items: pd.Series, keys: pd.DataFrame | None) -> pd.Series:
    """Replace `items` by the original ids in `keys`, the result of `extract_task_keys`, where it has them."""
    if keys is None:
        return items
    original_ids = keys["item"].set_axis(items.index)
    return original_ids.where(original_ids != "", to_text(items))


def _is_nested(frame: pd.DataFrame, column: str) -> bool:
    return column in frame and pd.api.types.is_object_dtype(frame[column])


def _get_task_data(task: Any) -> Any:
    return task.get("data") if isinstance(task, dict) else None
