"""Gold labels: a selected sample and a random sample. Only the random sample supports inference on other items."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from labelkit.core.arrays import BoolArray
from labelkit.core.errors import InputError, format_count
from labelkit.data.alignment import AlignedGold, align_gold, set_item_index, to_label_series
from labelkit.data.codes import find_indices, to_index
from labelkit.data.tables import to_pandas
from labelkit.stats.sampling import MIN_RANDOM_SAMPLE_SIZE

MAX_OMITTED_PROPORTION = 0.25  # of a random sample; more suggests that only the wrong labels were filled in
MAX_OMITTED_COUNT = 10  # allowed beside that proportion, so that a small sample may skip a few items


class GoldLabels(NamedTuple):
    """Labels by item, or None. A missing value in `random_sample` is an item that was sampled and then skipped."""

    selected: Any
    random_sample: Any

    @classmethod
    def from_inputs(cls, gold: Iterable[Any], random_gold: Iterable[Any]) -> GoldLabels:
        """Merge the inputs `gold` and `random_gold`. Later labels win, and a `draw` column marks the sampled rows."""
        selected = random_sample = None
        inputs = [(labels, False) for labels in gold] + [(labels, True) for labels in random_gold]
        expects_sample = is_misplaced = False
        draw_numbers: set[float] = set()
        for labels, is_random in inputs:
            table = set_item_index(labels)
            if isinstance(table, pd.DataFrame) and "draw" in table:
                draws = pd.to_numeric(table["draw"], errors="coerce").to_numpy(np.float64, na_value=np.nan)
                order = np.argsort(draws, kind="stable")
                rows = to_label_series(table.drop(columns="draw"), "gold labels").iloc[order]
                is_sampled = ~np.isnan(draws[order])
                selected = _merge_labels(selected, rows[~is_sampled])
                sample = _trim_trailing_missing(rows[is_sampled])
                random_sample = _merge_labels(random_sample, sample)
                draw_numbers.update(draws[order][: 0 if sample is None else len(sample)])
                expects_sample |= is_random and bool(is_sampled.any())
                is_misplaced |= is_random and len(rows) > 0 and not is_sampled.any()
            elif is_random:
                random_sample = _merge_labels(random_sample, _trim_trailing_missing(table))
                expects_sample |= labels is not None
            else:
                selected = _merge_labels(selected, table)
        if random_sample is None and is_misplaced:
            raise InputError(
                "None of the rows given as random gold is from the spot check. "
                "Pass them with --gold (gold= in Python)."
            )
        if random_sample is None and expects_sample:
            raise InputError("The random sample has no label. Fill in its first rows.")
        _validate_draw_numbers(draw_numbers, selected)
        return cls(selected, random_sample)

    def convert_labels(self, convert: Callable[[pd.Series], pd.Series], items: pd.Index) -> GoldLabels:
        """Apply `convert` to both parts as Series by id. Labels without ids must have a value for each of `items`."""

        def convert_part(labels: Any) -> pd.Series | None:
            if (labels := to_pandas(labels)) is None:
                return None
            series = to_label_series(labels, "gold labels")
            if isinstance(labels, pd.Series | pd.DataFrame | Mapping):
                return convert(series)
            if len(series) != len(items):
                raise InputError(
                    f"There are {len(series):,} gold labels for {len(items):,} items. "
                    "Pass a Series or a dict by item id to give gold for only some items."
                )
            return convert(series.set_axis(items).dropna())

        return GoldLabels(*map(convert_part, self))

    def align_to_items(self, items: pd.Index, classes: pd.Index) -> tuple[AlignedGold, BoolArray]:
        """Encode the labels as `align_gold` does.

        Args:
            items: The item ids.
            classes: The classes of the votes. Classes that only the gold labels use are added.

        Returns:
            All gold labels, and a mask over `items` of the random sample. Selected items are excluded from the
            mask, so that it is a random sample of the remaining items.
        """
        selected = align_gold(self.selected, items, classes)
        if self.random_sample is None:
            return selected, np.zeros(len(items), dtype=bool)
        sampled = align_gold(self.random_sample, items, selected.classes)
        is_selected, has_sample_label = selected.codes >= 0, sampled.codes >= 0
        codes = np.where(is_selected, selected.recode_labels(sampled.classes), sampled.codes)
        if (is_selected & has_sample_label).sum() > is_selected.sum() / 2 or not (
            has_sample_label & ~is_selected
        ).any():
            # These were selected from the sample, for example as corrections, so they stay in it.
            is_selected &= ~has_sample_label
        is_sampled, notes = has_sample_label, selected.notes + sampled.notes
        if isinstance(self.random_sample, pd.Series):
            is_sampled = find_indices(to_index(self.random_sample.index).unique(), items) >= 0
        skipped_count = int((is_sampled & (codes < 0)).sum())
        if omits_too_many(skipped_count, int(has_sample_label.sum())):
            raise InputError(
                f"The random sample has {format_count(skipped_count, 'missing value')} before its last label, and only "
                f"{format_count(int(has_sample_label.sum()), 'label')}. "
                "A missing value is an item that was sampled and skipped. Fill in the rows from the top, also those "
                "whose label was right; or, if those items were never sampled, remove them, as with .dropna()."
            )
        if skipped_count:
            notes += (
                f"The spot check skipped {format_count(skipped_count, 'item')}, which widens its intervals.",
            )
        if conflict_count := int((has_sample_label & (codes != sampled.codes)).sum()):
            notes += (
                f"The gold labels override the random sample's labels for {format_count(conflict_count, 'item')}.",
            )
        return AlignedGold(codes, sampled.classes, notes), is_sampled & ~is_selected


def omits_too_many(omitted_count: int, present_count: int) -> bool:
    """Return whether a sample omits so many of its items that the others may have been selected by their outcome."""
    max_count = max(MAX_OMITTED_COUNT, MAX_OMITTED_PROPORTION * (omitted_count + present_count))
    return omitted_count > min(present_count, max_count)


def _validate_draw_numbers(draw_numbers: set[float], selected: Any) -> None:
    """Raise `InputError` if many numbers are absent between the lowest and the highest of `draw_numbers`.

    Each label in `selected` may explain one, because `next_to_check` omits the draw of an item that it listed earlier.
    """
    if len(draw_numbers) < MIN_RANDOM_SAMPLE_SIZE:
        return
    first, last = int(min(draw_numbers)), int(max(draw_numbers))
    omitted_count = last - first + 1 - len(draw_numbers)
    selected_count = (
        0 if selected is None else int(_has_label(to_label_series(selected, "gold labels")).sum())
    )
    if omits_too_many(omitted_count - selected_count, len(draw_numbers)):
        raise InputError(
            f"The gold labels omit {omitted_count:,} of the draws {first:,} to {last:,}, so they are not a random "
            "sample. Pass every row that you checked, also those whose label was right. To use these rows as "
            "selected gold labels, remove the column 'draw' and pass them with --gold (gold= in Python)."
        )


def _has_label(labels: pd.Series) -> BoolArray:
    return np.asarray(labels.notna() & (labels.astype(str).str.strip() != ""))


def _trim_trailing_missing(labels: Any) -> Any:
    """Drop the unreviewed rows after the last label. A plain sequence covers all items, and is returned as it is."""
    if labels is None or isinstance(labels, np.ndarray | list | tuple):
        return labels
    series = to_label_series(labels, "random gold labels")
    labeled_rows = np.flatnonzero(_has_label(series))
    return series.iloc[: labeled_rows[-1] + 1] if len(labeled_rows) else None


def _merge_labels(earlier: Any, later: Any) -> Any:
    """Override `earlier` with `later`. Missing values sort first, so they count as skipped and replace no label."""
    if later is None or not len(later):
        return earlier
    if earlier is None:
        return later
    earlier, later = to_label_series(earlier, "gold labels"), to_label_series(later, "gold labels")
    merged = pd.concat(
        [earlier[find_indices(later.index[_has_label(later)].unique(), earlier.index) < 0], later]
    )
    return merged.iloc[np.argsort(_has_label(merged), kind="stable")]
