"""The comparison of systems within an audit, whose columns are in the votes or among the features."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from labelkit.consensus.base import VoteSource
from labelkit.core.errors import InputError, format_values
from labelkit.data.alignment import set_item_index
from labelkit.data.codes import to_list
from labelkit.data.gold import GoldLabels
from labelkit.data.registry import get_kind
from labelkit.io.layouts.names import normalize_name
from labelkit.systems.comparison import SystemComparison
from labelkit.systems.scores import MissingPositiveError, SystemInputs, has_class
from labelkit.workflows.systems import run_comparison, select_columns


class ComparisonOptions(NamedTuple):
    """The arguments of `audit` that only a comparison uses. `vote_table` is the `votes`, if they are a DataFrame.

    With `is_optional`, a question whose classes do not show which of them pass is audited without a comparison.
    """

    systems: Any = None
    positive: Any = None
    lengths: Any = None
    vote_table: Any = None
    is_optional: bool = False

    def select_question(self, question: str, sources: Mapping[str, VoteSource]) -> ComparisonOptions:
        """Return the options for one of the several `sources`, with the classes in `positive` that apply to it."""
        if self.systems is None:
            return self
        positive = []
        for value in to_list(self.positive):
            prefix, _, name = str(value).partition("=")
            targets = [each for each in sources if name and normalize_name(each) == normalize_name(prefix)]
            if not targets:
                name = value
                targets = [each for each, source in sources.items() if has_class(source.annotations, value)]
            # A class that no question has is kept, so that the comparison reports it.
            if question in targets or not targets:
                positive.append(name)
        return self._replace(positive=positive or None, is_optional=True)


class ComparedInputs(NamedTuple):
    """A comparison, and the audit's inputs without the columns that only the comparison uses."""

    comparison: SystemComparison | None
    features: Any
    groups: Any
    content: pd.DataFrame | None
    notes: tuple[str, ...] = ()


def compare_audited_systems(
    source: VoteSource, gold: GoldLabels | None, features: Any, groups: Any, options: ComparisonOptions
) -> ComparedInputs:
    """Compare the systems that `options` or the votes name, if there are any.

    Args:
        source: The votes as they were given.
        gold: The audit's gold labels; or None to skip the comparison, and only separate its columns.
        features: The features, read but not embedded; or None.
        groups: As in `audit`.
        options: The other arguments of `audit`.
    """
    annotations = source.annotations
    if options.systems is None and not get_kind(annotations.kind).auditor.has_own_systems(annotations):
        if given := [name for name in ("positive", "lengths") if getattr(options, name) is not None]:
            raise InputError(
                f"{format_values(given)} can only be used to compare systems. Pass --systems (systems= in Python); "
                "pairs need a column that names the prompt."
            )
        return ComparedInputs(None, features, groups, annotations.content)
    arguments = {"systems": options.systems, "groups": groups, "lengths": options.lengths}
    tables = [features, annotations.content, options.vote_table]
    values = {option: select_columns(value, option, tables) for option, value in arguments.items()}
    comparison: SystemComparison | None = None
    notes: tuple[str, ...] = ()
    try:
        if gold is not None:
            comparison = run_comparison(SystemInputs(annotations, gold, positive=options.positive, **values))
            notes = comparison.notes
    except MissingPositiveError as error:
        if not options.is_optional:
            raise
        notes = (f"The systems were not compared. {error}",)
    # A reviewer who sees the system's name is not blind to it. The outputs' texts stay.
    columns = {
        option: pd.DataFrame(values[option]) for option, value in arguments.items() if isinstance(value, str)
    }
    if "lengths" in columns:
        columns["lengths"] = columns["lengths"].select_dtypes("number")
    features = _drop_columns(features, [name for frame in columns.values() for name in frame])
    content = _drop_columns(annotations.content, list(columns.get("systems", ())))
    return ComparedInputs(
        comparison, features, None if features is None else values["groups"], content, notes
    )


def _drop_columns(table: Any, names: list[Any]) -> Any:
    """Drop `names` from `table` if it is a DataFrame. Return None if that leaves no column."""
    if not isinstance(table, pd.DataFrame) or not table.columns.isin(names).any():
        return table
    remaining = set_item_index(table).drop(columns=names, errors="ignore")
    return remaining if remaining.shape[1] else None
