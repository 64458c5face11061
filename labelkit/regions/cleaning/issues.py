"""`RegionIssues`: the result of `find_label_issues` for spans and boxes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from labelkit.cleaning.actions import Policy
from labelkit.cleaning.partial_edits import apply_edit_policy
from labelkit.cleaning.policies import Cleaned
from labelkit.confident.issues import BaseIssues
from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.core.errors import InputError, format_count
from labelkit.correction.evidence import compute_item_keys
from labelkit.io.parsing.cells import TEXT_DTYPE
from labelkit.regions.array import Regions
from labelkit.regions.cleaning.edits import Edits, Issue
from labelkit.regions.cleaning.evidence import RegionEvidence
from labelkit.regions.texts import slice_texts

ISSUE_NAMES = pd.Index([issue.name.lower() for issue in Issue])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RegionIssues(BaseIssues):
    """The result of `find_label_issues` for spans and boxes: a row per region in `regions`, and per item in `table`.

    An item's label is its regions as JSON. It is wrong if a given or a true region has no match of the same class:
    with equal offsets for spans, and an IoU of at least 0.5 for boxes.

    Attributes:
        method: The method that made the flags.
        estimated_errors: An estimate of how many items are wrong. Unless `verified`, it omits most errors that
            the model shares, and is NaN without a model, as are most items' error probabilities.
        error_range: Bounds on the proportion of wrong items. If `verified`, a 95% interval.
        n_fixed: How many wrong items have a gold label.
        n_checked: The size of the random sample of gold labels.

    Examples:
        >>> import labelkit as lk, pandas as pd
        >>> boxes = pd.DataFrame({"item": 1, "x": [0, 0], "y": 0, "width": 8, "height": 5, "label": "cat"})
        >>> lk.find_label_issues(boxes).regions["issue"].tolist()
        ['duplicate']
    """

    _evidence: RegionEvidence
    _given: Regions
    _edits: Edits  # those that `regions` lists
    _is_flagged_edit: BoolArray
    _auto_labels: IntArray  # the codes of the cells after the policy "auto"
    _remaining_probability: FloatArray  # of an error in those cells

    @cached_property
    def regions(self) -> pd.DataFrame:
        """A row per region that may be wrong or missing, the most probable error first.

        The columns are item, issue, error_probability and flagged; the given region's coordinates and label, and
        `text` for spans; and the same with the prefix `suggested_` for the region to put in its place.
        """
        table = self._build_edit_table(self._edits)
        table.insert(3, "flagged", self._is_flagged_edit)
        return table.sort_values(
            ["error_probability", "flagged"], ascending=False, kind="stable", ignore_index=True
        )

    @cached_property
    def inconsistent_phrases(self) -> pd.DataFrame:
        """The phrases that have another label at least as often in the same context, in the columns of `regions`."""
        edits = self._evidence.inconsistencies
        edits = self._edits.filter_edits(np.arange(0)) if edits is None else edits
        table = self._build_edit_table(edits, self._evidence.given)
        table = table.sort_values("error_probability", ascending=False, kind="stable", ignore_index=True)
        return table.drop(columns=["issue", "error_probability"])

    @cached_property
    def by_issue(self) -> pd.DataFrame:
        """By type of issue, in the items without gold: the regions that are flagged, and the expected errors."""
        edits = self._edits
        is_open = self._partition.gold[edits.rows] < 0
        columns = {
            "flagged": np.bincount(edits.issues[is_open & self._is_flagged_edit], minlength=len(Issue)),
            "expected": np.bincount(edits.issues, special.expit(edits.log_odds) * is_open, len(Issue)),
        }
        table = pd.DataFrame(columns, ISSUE_NAMES.rename("issue"))
        return table[table["expected"] > 0].sort_values(["flagged", "expected"], ascending=False)

    @property
    def probabilities(self) -> pd.DataFrame:
        """Raises `InputError`, since an item has no class."""
        raise InputError(
            "Regions have no class probabilities by item. See error_probability in issues.regions."
        )

    def apply_policy(self, policy: Policy) -> Cleaned:
        """Implement `labelkit.apply_policy`. "auto" repairs empty, reversed and repeated regions."""
        auto_reason = "each row had an empty, reversed or duplicate region"
        return apply_edit_policy(self._partition, self._auto_labels, policy, "regions", auto_reason)

    def _build_gain_rows(self) -> pd.DataFrame:
        """The `gain` is the probability that the item's current regions have an error."""
        items, error = self._partition.given.items, self._remaining_probability
        columns = {"gain": error + 1e-9 * compute_item_keys(items), "error_probability": error}
        return pd.DataFrame(columns, items)[self._partition.gold < 0]

    def _build_edit_table(self, edits: Edits, given: Regions | None = None) -> pd.DataFrame:
        """Describe `edits`, whose class codes are those of `given`."""
        given, content = self._given if given is None else given, self._evidence.content
        geometry, names = given.geometry, pd.Series(given.classes).convert_dtypes().array
        blank = np.full((1, len(geometry.columns)), np.nan)
        sides = {
            "": (
                np.vstack([given.coordinates, blank])[edits.given_indices],
                np.append(given.labels, -1)[edits.given_indices],
            ),
            "suggested_": (edits.coordinates, edits.labels),
        }
        columns = {
            "item": self._partition.given.items[edits.rows].to_flat_index(),
            "issue": ISSUE_NAMES[edits.issues],
            "error_probability": special.expit(edits.log_odds),
        }
        for prefix, (coordinates, labels) in sides.items():
            for name, values in zip(geometry.columns, coordinates.T, strict=True):
                columns[prefix + name] = pd.Series(values).astype("Int64") if geometry.is_discrete else values
            columns[f"{prefix}label"] = names.take(labels, allow_fill=True)
            if geometry.is_discrete and "text" in content:
                texts = content["text"].to_numpy(object, na_value="")
                phrases = slice_texts(texts[edits.rows], np.nan_to_num(coordinates).astype(np.int64))
                columns[f"{prefix}text"] = pd.Series(phrases, dtype=TEXT_DTYPE).where(labels >= 0)
        return pd.DataFrame(columns)

    def _get_notebook_tables(self) -> dict[str, pd.DataFrame]:
        return {"Top label issues": self.regions, "Issue types": self.by_issue}

    def __repr__(self) -> str:
        sizes = (
            format_count(len(self._given), "item"),
            format_count(self._given.region_count, self._given.geometry.kind),
        )
        return (
            f"RegionIssues({self.method}: {', '.join(sizes)}, {format_count(self.n_flagged, 'item')} flagged)"
        )
