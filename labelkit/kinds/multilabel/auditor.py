"""The auditor of label sets."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from labelkit.consensus.answer_history import AnswerHistory
from labelkit.consensus.base import VoteSource
from labelkit.data.annotations import Annotations
from labelkit.data.gold import GoldLabels
from labelkit.data.protocols.auditor import AuditInputs, Auditor, KindReport, TaskControl
from labelkit.kinds.multilabel.agreement import MultilabelAgreement

if TYPE_CHECKING:
    from labelkit.kinds.multilabel.consensus import MultiLabel
    from labelkit.systems.scores import ScoredVotes, SystemInputs


class MultilabelAuditor(Auditor):
    supported_options = frozenset({"features", "encoder", "groups", "previous"})
    agreement_calculator = MultilabelAgreement

    def aggregate_annotations(self, source: VoteSource, gold: GoldLabels, **options: Any) -> MultiLabel:
        from labelkit.kinds.multilabel.consensus import aggregate_multilabel

        return aggregate_multilabel(source, gold.selected, random_gold=gold.random_sample, **options)

    def run_audit(self, inputs: AuditInputs) -> KindReport:
        from labelkit.kinds.multilabel.report import MultilabelReport

        return MultilabelReport.from_inputs(self.aggregate_annotations, inputs)

    def score_votes(self, inputs: SystemInputs) -> ScoredVotes:
        from labelkit.kinds.multilabel.systems import score_label_set_votes

        return score_label_set_votes(inputs)

    def load_history(self, path: Path) -> AnswerHistory:
        return AnswerHistory.load(path)

    def describe_task_control(self, annotations: Annotations) -> TaskControl:
        classes = {name for label_set in annotations.classes for name in label_set}
        return TaskControl(sorted(classes, key=str), is_multilabel=True)


AUDITOR = MultilabelAuditor()
