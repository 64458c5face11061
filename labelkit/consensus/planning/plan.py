"""A plan of votes under the user's ids."""

from collections.abc import Hashable, Sequence
from numbers import Integral

import numpy as np
import pandas as pd
from scipy import sparse

from labelkit.consensus.annotators.verdicts import UNINFORMATIVE_VERDICTS
from labelkit.consensus.planning.assignment import AssignmentProblem, PlannedVote, assign_votes
from labelkit.consensus.planning.config import PlanningConfig
from labelkit.consensus.planning.values import VoteValues
from labelkit.core.arrays import IntArray
from labelkit.core.errors import InputError, format_values
from labelkit.data.codes import find_indices, match_name_spelling, to_index

type Availability = pd.DataFrame | Sequence[Hashable] | None

MAX_BUDGET_VOTES = 1_000_000


def build_vote_plan(
    values: VoteValues,
    budget: int,
    available: Availability,
    min_gain: float,
    seed: int,
    config: PlanningConfig = PlanningConfig(),  # noqa: B008 (frozen)
) -> pd.DataFrame:
    """Plan `budget` votes from `values`. The other arguments and the result are those of `plan_votes`."""
    validate_budget(budget)
    annotations, known = values.annotations, values.annotators
    if annotations.is_anonymous:
        raise InputError(
            "A vote plan needs annotator names, and these votes have none. Add an annotator column; or omit budget, "
            "and use the audit's next_to_label, which ranks the items."
        )
    items, _ = _extend_ids(annotations.items, values.item_gains.index)
    item_gains = np.full(len(items), np.nan)
    item_gains[find_indices(items, values.item_gains.index)] = values.item_gains
    annotators, is_allowed = annotations.annotators, None
    is_listed = np.ones(len(annotators), dtype=bool)
    if available is not None:
        table = to_availability_table(available)
        names = match_name_spelling(annotators, to_index(table["annotator"]))
        annotators, annotator_codes = _extend_ids(annotators, names)
        is_listed = np.bincount(annotator_codes, minlength=len(annotators)) > 0
        if "item" in table:
            items, item_codes = _extend_ids(items, table["item"])
            is_allowed = _build_mask(item_codes, annotator_codes, (len(items), len(annotators)))
    new_item_count, new_annotator_count = len(items) - len(item_gains), len(annotators) - len(known)
    is_poor = np.pad(known["verdict"].isin(UNINFORMATIVE_VERDICTS), (0, new_annotator_count))
    votes = annotations.votes
    has_voted = _build_mask(votes.item, votes.annotator, (len(items), len(annotators)))
    item_gains = np.pad(item_gains, (0, new_item_count), constant_values=values.new_item_gain)
    if not values.is_measured:  # rank by vote count alone
        item_gains = np.where(np.isnan(item_gains), np.nan, config.repeat_discount ** has_voted.sum(axis=1))
    problem = AssignmentProblem(
        item_gains=item_gains,
        efficiency=np.pad(known["efficiency"], (0, new_annotator_count), constant_values=1.0),
        is_eligible=is_listed & ~is_poor,
        has_voted=has_voted,
        is_allowed=is_allowed,
    )
    plan = pd.DataFrame(assign_votes(problem, budget, config, seed), columns=PlannedVote._fields)
    gains = plan["expected_gain"].astype(np.float64) * (1 if values.is_measured else np.nan)
    # Overlap and trials measure the annotators, so a weak one's vote is kept if the item is worth a typical vote.
    typical_gains = plan.pop("typical_gain").astype(np.float64).where(plan["reason"] != "gain", 0)
    return plan.assign(
        item=items.take(plan["item"].astype(np.int64)),
        annotator=annotators.take(plan["annotator"].astype(np.int64)),
        expected_gain=gains,
        worthwhile=~((gains < min_gain) & (typical_gains < min_gain)),
    )


def validate_budget(budget: int) -> None:
    """Raise `InputError` unless `budget` is an integer from 0 to `MAX_BUDGET_VOTES`."""
    if not isinstance(budget, Integral) or not 0 <= int(budget) <= MAX_BUDGET_VOTES:
        raise InputError(
            f"budget must be an integer number of votes from 0 to {MAX_BUDGET_VOTES:,}; got {budget!r}."
        )


def to_availability_table(available: pd.DataFrame | Sequence[Hashable]) -> pd.DataFrame:
    """Return a table with the column annotator, and item if `available` lists pairs."""
    if isinstance(available, pd.DataFrame):
        table = available
    elif len(available) and all(isinstance(row, tuple | list) and len(row) == 2 for row in available):
        table = pd.DataFrame(list(available), columns=["item", "annotator"])
    else:
        table = pd.DataFrame({"annotator": list(available)})
    # An unrecognized column may hold the items, and ignoring it would allow every pair.
    if "annotator" not in table or ("item" not in table and table.shape[1] > 1):
        raise InputError(
            "available needs the columns 'item' and 'annotator', or 'annotator' alone; "
            f"got {format_values(table.columns)}."
        )
    table = table.filter(["item", "annotator"])
    if (has_missing_id := table.isna().any(axis=1)).any():
        raise InputError(
            f"available has a missing id in the rows {format_values(table.index[has_missing_id])}."
        )
    return table


def _extend_ids(ids: pd.Index, query_ids: pd.Index | pd.Series) -> tuple[pd.Index, IntArray]:
    """Append those of `query_ids` that are not in `ids`. Return all ids, and the index of each of `query_ids`."""
    codes, distinct = pd.factorize(to_index(query_ids))
    indices = find_indices(ids, distinct)
    if (is_new := indices < 0).any():
        indices = np.where(is_new, len(ids) + np.cumsum(is_new) - 1, indices)
        ids = ids.append(to_index(distinct[is_new]))
    return ids, indices[codes]


def _build_mask(rows: IntArray, columns: IntArray, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.coo_array((np.ones(len(rows), dtype=bool), (rows, columns)), shape).tocsr()
