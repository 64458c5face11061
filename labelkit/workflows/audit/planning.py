"""The options `budget` and `available` of `audit`."""

from dataclasses import replace
from typing import NamedTuple, Self

import pandas as pd

from labelkit.consensus.planning.plan import to_availability_table, validate_budget
from labelkit.core.errors import InputError
from labelkit.data.codes import find_indices, match_name_spelling, to_index
from labelkit.workflows.audit.result import Audit
from labelkit.workflows.inputs import InputReader, is_path
from labelkit.workflows.plan import AvailabilityInput, plan_votes, read_available


class PlanningOptions(NamedTuple):
    """The arguments of `audit` of the same names, with `available` read."""

    budget: int | None
    available: pd.DataFrame | None

    @classmethod
    def from_arguments(
        cls, budget: int | None, available: AvailabilityInput | None, inputs: InputReader
    ) -> Self:
        """Validate the arguments, and register the path of `available` with `inputs`."""
        if budget is not None:
            validate_budget(budget)
        if available is None:
            return cls(budget, None)
        if budget is None:
            raise InputError("available needs a budget: pass --budget (budget= in Python).")
        if is_path(available):
            inputs.register_path(str(available))
        return cls(budget, to_availability_table(read_available(available, inputs.encoding)))

    def attach_vote_plan(self, audit: Audit, excluded: pd.Index, seed: int) -> Audit:
        """Return `audit` with its `vote_plan`, which assigns no vote to `excluded`; or unchanged without a budget."""
        if self.budget is None:
            return audit
        available = self.available
        if available is not None:
            names = match_name_spelling(excluded, to_index(available["annotator"]))
            available = available[find_indices(excluded, names) < 0]
        return replace(
            audit, vote_plan=plan_votes(audit.consensus, self.budget, available, random_state=seed)
        )
