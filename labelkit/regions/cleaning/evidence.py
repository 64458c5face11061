"""`RegionEvidence`: what is known of a labeling's errors without gold labels."""

from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from labelkit.core.arrays import BoolArray, FloatArray
from labelkit.data.labels import Labels
from labelkit.regions.array import Regions
from labelkit.regions.cleaning.config import RegionCleaningConfig
from labelkit.regions.cleaning.disagreements import Predictions
from labelkit.regions.cleaning.edits import Edits


class CleanlabFlags(NamedTuple):
    """By item, cleanlab's flag and 1 minus its label quality score."""

    is_flagged: BoolArray
    error_scores: FloatArray


@dataclass(frozen=True, eq=False, kw_only=True)
class RegionEvidence:
    """All that a refit with other gold labels needs. Arrays by item cover the items that have a label.

    Attributes:
        labels: The items, with codes into their distinct JSON cells.
        given: The same labeling as an array.
        edits: The possible errors, with their log odds before gold labels.
        inconsistencies: The edits of phrases that are labeled differently in the same context.
        unseen_counts: By item, the expected number of errors that no edit describes.
        predictions: None if there is no model, or if it matches no region.
        max_distinct_iou: Two regions with a higher IoU are alternatives for one object.
        content: By item, its `text`, or its `image_width` and `image_height`, where they are known.
    """

    labels: Labels
    given: Regions
    edits: Edits
    inconsistencies: Edits | None
    unseen_counts: FloatArray
    predictions: Predictions | None
    max_distinct_iou: float
    content: pd.DataFrame
    cleanlab_flags: CleanlabFlags | None
    config: RegionCleaningConfig
    notes: tuple[str, ...]
    seed: int
