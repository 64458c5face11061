"""`plan_votes`: which annotator should label which item next."""

from collections.abc import Hashable, Sequence
from typing import Any

import pandas as pd

from labelkit.consensus.planning.config import DEFAULT_MIN_GAIN
from labelkit.consensus.planning.plan import (
    Availability,
    build_vote_plan,
    to_availability_table,
    validate_budget,
)
from labelkit.consensus.planning.values import VoteValueEstimator
from labelkit.core.errors import InputError, prefix_errors
from labelkit.core.progress import report_progress
from labelkit.core.seeds import RandomState, resolve_seed
from labelkit.data.gold import GoldLabels
from labelkit.data.protocols.auditor import ConsensusResult
from labelkit.data.registry import get_kind
from labelkit.data.tables import to_pandas
from labelkit.io.formats.sources import read_source
from labelkit.io.layouts.names import find_role_columns
from labelkit.io.parsing.ids import parse_item_index
from labelkit.workflows.annotations import load_annotations
from labelkit.workflows.inputs import PathInput, VotesInput, is_path
from labelkit.workflows.results import WorkflowResult

type AvailabilityInput = pd.DataFrame | Sequence[Hashable] | PathInput


@report_progress("Planning votes")
def plan_votes(
    votes: VotesInput | ConsensusResult | WorkflowResult,
    budget: int,
    available: AvailabilityInput | None = None,
    *,
    kind: str | None = None,
    min_gain: float = DEFAULT_MIN_GAIN,
    random_state: RandomState = 0,
) -> pd.DataFrame:
    """Assign the next `budget` votes to items and annotators.

    Uncertain items go to accurate annotators. No annotator gets more than twice the mean workload while others are
    available, and spammers get none. Plan a few small rounds rather than a large one, as each uses the votes before it.

    Args:
        votes: The votes so far, of classes, ratings, label sets or pairs. To use gold labels or features, pass the
            result of `audit`, `aggregate`, `aggregate_ratings`, `aggregate_multilabel` or `aggregate_pairs`.
        budget: The number of votes to plan.
        available: A list of annotators; or a table or file with the column annotator and, to allow only some
            pairs, item. It may name new annotators and new items. By default, all who have voted.
        kind: As in `audit`.
        min_gain: The expected gain from which a vote is `worthwhile`. The default is one corrected label in 100 votes.
        random_state: The seed for the random assignments.

    Returns:
        A row per vote, in descending order of priority; fewer than `budget` if no other pair is allowed.

        - `item` and `annotator`.
        - `expected_gain`: the estimated number of labels that the vote corrects; for ratings, the decrease in squared
            error as a proportion of the scores' variance. It is missing while no item has two votes.
        - `reason`: "gain" for the best annotator, "overlap" for a random one on an item's first two votes, or "trial"
            for one with fewer than 20 votes.
        - `worthwhile`: whether the gain reaches `min_gain`; for overlap and trials, a typical annotator's gain also
            counts. Stop collecting votes when no row is worthwhile.

    Examples:
        >>> import labelkit as lk
        >>> votes = lk.Annotations.from_wide([["oak", "oak", "oak"], ["elm", "oak", None], ["elm", "elm", None]])
        >>> lk.plan_votes(votes, 1)[["item", "annotator"]].values.tolist()
        [[1, 2]]
    """
    validate_budget(budget)
    consensus: Any = getattr(votes, "consensus", votes) if isinstance(votes, WorkflowResult) else votes
    if not isinstance(consensus, ConsensusResult):
        source = load_annotations(consensus, kind)
        auditor = get_kind(source.annotations.kind).auditor
        consensus = auditor.aggregate_annotations(source, GoldLabels.from_inputs([], []))
    if not isinstance(consensus, VoteValueEstimator):
        raise InputError(
            "Votes can be planned for classes, ratings, label sets and pairs. For other kinds, an audit's "
            "next_to_label ranks the items."
        )
    return build_vote_plan(
        consensus.estimate_vote_values(),
        budget,
        read_available(available),
        min_gain,
        resolve_seed(random_state),
    )


def read_available(available: Any, encoding: str | None = None) -> Availability:
    """Read the id columns of `available` if it is a path, and convert other libraries' tables."""
    if not is_path(available):
        return to_pandas(available)
    with prefix_errors(available):
        source = read_source(available, encoding)
        table = source.frame
        for role in ("item", "annotator"):
            if len(names := find_role_columns(table.columns, role)) == 1:
                ids = parse_item_index(table[names[0]], typed=source.typed)
                table = table.drop(columns=names).assign(**{role: ids})
        return to_availability_table(table.set_axis(pd.RangeIndex(1, len(table) + 1)))
