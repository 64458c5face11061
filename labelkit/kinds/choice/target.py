"""Cleaning and evaluation of class labels."""

from labelkit.cleaning.actions import Policy
from labelkit.cleaning.policies import Cleaned, apply_policy
from labelkit.confident.find import find_label_issues, refit_label_issues
from labelkit.confident.result import LabelIssues
from labelkit.data.gold import GoldLabels
from labelkit.data.protocols.target import CleaningInputs, TargetAdapter
from labelkit.kinds.choice import cleaning_report, evaluation, evaluation_report


class ChoiceTarget:
    """Finds wrong labels by confident learning, and scores predictions with classification metrics."""

    build_cleaning_report = staticmethod(cleaning_report.build_cleaning_report)
    score_predictions = staticmethod(evaluation.score_predictions)
    build_evaluation_report = staticmethod(evaluation_report.build_evaluation_report)

    def find_issues(self, inputs: CleaningInputs) -> LabelIssues:
        return find_label_issues(
            inputs.labels,
            inputs.predictions,
            inputs.features if inputs.predictions is None else None,
            inputs.method,
            inputs.gold.selected,
            random_gold=inputs.gold.random_sample,
            classifier=inputs.estimator,
            groups=inputs.groups,
            random_state=inputs.seed,
        )

    def clean_labels(self, inputs: CleaningInputs, policy: Policy) -> tuple[LabelIssues, Cleaned]:
        issues = self.find_issues(inputs)
        return issues, apply_policy(issues, policy)

    def refit_labels(
        self, issues: LabelIssues, gold: GoldLabels, policy: Policy
    ) -> tuple[LabelIssues, Cleaned]:
        issues = refit_label_issues(issues, gold)
        return issues, apply_policy(issues, policy)


TARGET: TargetAdapter[LabelIssues] = ChoiceTarget()
