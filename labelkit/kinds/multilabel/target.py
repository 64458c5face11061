"""Cleaning and evaluation of label sets.

The modules of cleaning are imported on first use, as they load scikit-learn, which evaluation does not need.
"""

from typing import TYPE_CHECKING

from labelkit.cleaning.actions import Policy
from labelkit.cleaning.policies import Cleaned
from labelkit.data.gold import GoldLabels
from labelkit.data.protocols.target import CleaningInputs, TargetAdapter, TargetReport
from labelkit.kinds.multilabel import evaluation, evaluation_report

if TYPE_CHECKING:
    from labelkit.kinds.multilabel.cleaning.issues import LabelSetIssues


class MultilabelTarget:
    """Finds and corrects extra and missing classes."""

    score_predictions = staticmethod(evaluation.score_predictions)
    build_evaluation_report = staticmethod(evaluation_report.build_evaluation_report)

    def find_issues(self, inputs: CleaningInputs) -> LabelSetIssues:
        from labelkit.kinds.multilabel.cleaning.find import find_set_issues

        return find_set_issues(inputs)

    def clean_labels(self, inputs: CleaningInputs, policy: Policy) -> tuple[LabelSetIssues, Cleaned]:
        issues = self.find_issues(inputs)
        return issues, issues.apply_policy(policy)

    def refit_labels(
        self, issues: LabelSetIssues, gold: GoldLabels, policy: Policy
    ) -> tuple[LabelSetIssues, Cleaned]:
        from labelkit.kinds.multilabel.cleaning.find import apply_gold_sets

        issues = apply_gold_sets(issues._evidence, gold)
        return issues, issues.apply_policy(policy)

    def build_cleaning_report(self, issues: LabelSetIssues, cleaned: Cleaned) -> TargetReport:
        from labelkit.kinds.multilabel.cleaning.report import build_cleaning_report

        return build_cleaning_report(issues, cleaned)


TARGET: TargetAdapter[LabelSetIssues] = MultilabelTarget()
