"""`compare_systems`, and the columns by which it and `audit` name systems, prompts and lengths."""

from collections.abc import Hashable, Sequence
from typing import Any

import pandas as pd

from labelkit.core.errors import InputError
from labelkit.core.progress import report_progress
from labelkit.data.alignment import set_item_index
from labelkit.data.annotations import Annotations
from labelkit.data.registry import get_kind
from labelkit.data.tables import to_pandas
from labelkit.io.annotations.votes import read_annotations
from labelkit.io.layouts.names import normalize_name, parse_names, resolve_columns
from labelkit.systems.comparison import SystemComparison
from labelkit.systems.scores import SystemInputs
from labelkit.workflows.annotations import load_annotations
from labelkit.workflows.inputs import InputReader, LabelsInput, TableInput, VotesInput, is_dask


@report_progress("Comparing systems")
def compare_systems(
    votes: VotesInput,
    systems: LabelsInput | None = None,
    groups: LabelsInput | None = None,
    random_gold: LabelsInput | None = None,
    positive: Hashable | Sequence[Hashable] = None,
    *,
    lengths: TableInput | None = None,
) -> SystemComparison:
    """Compare the systems whose outputs were judged, by pass rate, mean rating or win rate.

    The intervals are for new prompts from the same distribution. With `random_gold`, they hold for biased judges.

    Args:
        votes: Classes, ratings, label sets or pairs, as in `aggregate`, in memory. An item is one system's
            output on one prompt.
        systems: Each item's system: a Series by item id, or the name of a column of `votes`. Pairs name their own.
        groups: Each item's prompt, in the same forms. Items that share one are one cluster, so differences are
            paired. For pairs, it defaults to their item column.
        random_gold: Gold labels of a random sample of the items, or of all items of a random sample of the prompts.
        positive: The class, or the classes, that count as a pass. It is needed unless there are two classes such as
            "pass" and "fail", or 1 and 0. Without it, other numbers are ratings. A label set passes if it has
            any of them.
        lengths: Each output's length or text, in the forms of `systems`, for `biases`. For pairs, two columns.

    Returns:
        The scores, every paired difference, and the judges' biases.

    Examples:
        >>> import pandas as pd, labelkit as lk
        >>> votes = pd.DataFrame({"item": range(80), "annotator": "judge", "label": [1, 0] * 30 + [1, 1] * 10})
        >>> votes = votes.assign(system=["new", "old"] * 40, prompt=votes["item"] // 2)
        >>> differences = lk.compare_systems(votes, "system", "prompt").differences
        >>> differences[["first", "second", "difference", "settled"]].to_numpy().tolist()
        [['new', 'old', 0.75, True]]
    """
    if is_dask(votes):
        raise InputError(
            "compare_systems needs the votes in memory; got a Dask collection. Call .compute() on it."
        )
    inputs, columns = InputReader(), {"systems": systems, "groups": groups, "lengths": lengths}
    if files := inputs.list_vote_files(votes, [random_gold]):
        votes = read_annotations(files, keep=list_column_names(**columns))
    votes = to_pandas(votes)
    if systems is None and isinstance(votes, pd.DataFrame) and {"left", "right"} <= set(votes):
        annotations = Annotations.from_pairs(votes, item="item" if "item" in votes else None)
    else:
        annotations = load_annotations(votes, None).annotations
    values = {
        option: select_columns(value, option, [annotations.content, votes])
        for option, value in columns.items()
    }
    gold = inputs.read_gold(None, random_gold, annotations.items, annotations.classes, annotations.kind)
    return run_comparison(SystemInputs(annotations, gold, positive=positive, **values))


def run_comparison(inputs: SystemInputs) -> SystemComparison:
    """Score the votes by their kind, and compare the systems."""
    return SystemComparison.from_scored_votes(get_kind(inputs.annotations.kind).auditor.score_votes(inputs))


def list_column_names(**options: Any) -> list[str]:
    """List the column names among the values of `options`. A string may join several with commas."""
    return [name for value in options.values() if isinstance(value, str) for name in parse_names(value)]


def select_columns(value: Any, option: str, tables: Sequence[Any]) -> Any:
    """Resolve an argument that may name columns.

    Args:
        value: Column names joined by commas. Any other value stands for itself.
        option: The argument's name, for the error message.
        tables: Tables by item, of which the first that has the columns is used. Other objects are skipped.

    Returns:
        A Series for one name, and a DataFrame for several. Equal rows of one item, as in a table of votes, are merged.
    """
    if not isinstance(value, str):
        return _drop_repeated_rows(value) if isinstance(value, pd.Series | pd.DataFrame) else value
    for frame in map(set_item_index, tables):
        if isinstance(frame, pd.DataFrame) and {*map(normalize_name, parse_names(value, frame))} <= {
            *map(normalize_name, frame)
        }:
            names = resolve_columns(frame, value, option)
            return _drop_repeated_rows(frame[names[0] if len(names) == 1 else names])
    raise InputError(f"{option}={value!r} names no column of the votes or the features.")


def _drop_repeated_rows[Values: (pd.Series, pd.DataFrame)](values: Values) -> Values:
    if values.index.is_unique:
        return values
    return values[~pd.DataFrame(values).reset_index(allow_duplicates=True).duplicated().to_numpy()]
