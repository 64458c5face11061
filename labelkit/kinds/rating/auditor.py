"""The auditor of ratings."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from labelkit.consensus.agreement.calculator import AgreementCalculator
from labelkit.consensus.answer_history import AnswerHistory
from labelkit.consensus.base import VoteSource
from labelkit.data.annotations import Annotations
from labelkit.data.gold import GoldLabels
from labelkit.data.protocols.auditor import AuditInputs, Auditor, KindReport, TaskControl
from labelkit.kinds.rating.scale import RatingScale

if TYPE_CHECKING:
    from labelkit.kinds.rating.consensus import Ratings
    from labelkit.systems.scores import ScoredVotes, SystemInputs


class RatingAgreement(AgreementCalculator):
    """Omits the coefficients that count exact matches if the scale is continuous."""

    @property
    def is_discrete(self) -> bool:
        return _has_levels(self.annotations)


class RatingAuditor(Auditor):
    supported_options = frozenset({"features", "encoder", "groups", "previous"})
    agreement_calculator = RatingAgreement

    def aggregate_annotations(self, source: VoteSource, gold: GoldLabels, **options: Any) -> Ratings:
        from labelkit.kinds.rating.consensus import aggregate_ratings

        return aggregate_ratings(source, gold.selected, random_gold=gold.random_sample, **options)

    def run_audit(self, inputs: AuditInputs) -> KindReport:
        from labelkit.kinds.rating.report import RatingReport

        return RatingReport.from_inputs(self.aggregate_annotations, inputs)

    def score_votes(self, inputs: SystemInputs) -> ScoredVotes:
        from labelkit.kinds.rating.systems import score_rating_votes

        return score_rating_votes(inputs)

    def load_history(self, path: Path) -> AnswerHistory:
        return AnswerHistory.load(path)

    def describe_task_control(self, annotations: Annotations) -> TaskControl:
        default_type = None if _has_levels(annotations) else "number"
        return TaskControl(list(annotations.classes), default_type=default_type)


def _has_levels(annotations: Annotations) -> bool:
    return RatingScale.from_annotations(annotations).levels is not None


AUDITOR = RatingAuditor()
