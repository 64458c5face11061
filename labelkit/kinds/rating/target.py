"""Cleaning and evaluation of numbers.

The modules of cleaning are imported on first use, as they load scikit-learn, which evaluation does not need.
"""

from typing import TYPE_CHECKING

from labelkit.cleaning.actions import Policy
from labelkit.cleaning.policies import Cleaned
from labelkit.data.gold import GoldLabels
from labelkit.data.protocols.target import CleaningInputs, TargetAdapter, TargetReport
from labelkit.kinds.rating import evaluation, evaluation_report
from labelkit.kinds.rating.cleaning_config import NumberConfig

if TYPE_CHECKING:
    from labelkit.kinds.rating.issues import NumberIssues


class RatingTarget:
    """Finds wrong numbers by their out-of-fold residuals."""

    score_predictions = staticmethod(evaluation.score_predictions)
    build_evaluation_report = staticmethod(evaluation_report.build_evaluation_report)

    def find_issues(self, inputs: CleaningInputs) -> NumberIssues:
        from labelkit.kinds.rating.evidence import assess_numbers
        from labelkit.kinds.rating.gold import build_number_issues

        return build_number_issues(assess_numbers(inputs, NumberConfig()), inputs.gold, inputs.seed)

    def clean_labels(self, inputs: CleaningInputs, policy: Policy) -> tuple[NumberIssues, Cleaned]:
        issues = self.find_issues(inputs)
        return issues, issues.apply_policy(policy)

    def refit_labels(
        self, issues: NumberIssues, gold: GoldLabels, policy: Policy
    ) -> tuple[NumberIssues, Cleaned]:
        from labelkit.kinds.rating.gold import build_number_issues

        issues = build_number_issues(issues._evidence, gold, issues._seed)
        return issues, issues.apply_policy(policy)

    def build_cleaning_report(self, issues: NumberIssues, cleaned: Cleaned) -> TargetReport:
        from labelkit.kinds.rating.cleaning_report import build_cleaning_report

        return build_cleaning_report(issues, cleaned)


TARGET: TargetAdapter[NumberIssues] = RatingTarget()
