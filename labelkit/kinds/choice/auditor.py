"""The auditor of answers that choose one class."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from labelkit.consensus.agreement.calculator import AgreementCalculator
from labelkit.consensus.agreement.nominal import NominalAgreement
from labelkit.consensus.agreement.numeric import NumericAgreement
from labelkit.consensus.annotators.history import History
from labelkit.consensus.base import VoteSource
from labelkit.data.annotations import Annotations
from labelkit.data.gold import GoldLabels
from labelkit.data.protocols.auditor import AuditInputs, Auditor

if TYPE_CHECKING:
    from labelkit.consensus.result import Consensus
    from labelkit.kinds.choice.report import ChoiceReport
    from labelkit.systems.scores import ScoredVotes, SystemInputs

MAX_HINT_ITEMS = 5_000


@dataclass(frozen=True)
class RatingHintConfig:
    """Thresholds for suggesting that numeric classes are ratings.

    Attributes:
        max_level_count: With more classes, the confidence intervals of the two alphas must be disjoint.
        max_disagreement_ratio: With fewer, the upper limit of (1 − interval alpha) / (1 − nominal alpha).
    """

    max_level_count: int = 21
    max_disagreement_ratio: float = 0.75


@dataclass(frozen=True)
class ChoiceAuditor(Auditor):
    hint_config: RatingHintConfig = RatingHintConfig()

    supported_options = frozenset(
        {"features", "encoder", "pred_probs", "previous", "method", "queue", "classifier", "groups"}
    )
    rejects_unusable_features = True
    agreement_calculator = AgreementCalculator

    def aggregate_annotations(self, source: VoteSource, gold: GoldLabels, **options: Any) -> Consensus:
        from labelkit.consensus.aggregate import aggregate

        return aggregate(source, gold=gold.selected, random_gold=gold.random_sample, **options)

    def run_audit(self, inputs: AuditInputs) -> ChoiceReport:
        from labelkit.kinds.choice.report import ChoiceReport

        consensus = self.aggregate_annotations(
            inputs.source,
            inputs.gold,
            method=inputs.method,
            features=inputs.features if inputs.pred_probs is None else None,
            pred_probs=inputs.pred_probs,
            previous=inputs.previous,
            classifier=inputs.classifier,
            groups=inputs.groups,
            random_state=inputs.seed,
        )
        return ChoiceReport.from_consensus(consensus, inputs)

    def score_votes(self, inputs: SystemInputs) -> ScoredVotes:
        from labelkit.kinds.choice.systems import score_class_votes

        return score_class_votes(inputs)

    def load_history(self, path: Path) -> History:
        return History.load(path)

    def suggest_other_kind(self, annotations: Annotations) -> Iterator[str]:
        """Suggest ratings if alpha on the ranks of numeric classes clearly exceeds nominal alpha."""
        classes, config = annotations.classes, self.hint_config
        if classes.dtype.kind not in "iuf" or len(classes) < 3:
            return
        item_count = min(MAX_HINT_ITEMS, len(annotations.items))
        sample = NominalAgreement(annotations.votes.slice_items(slice(0, item_count)))
        ranks = classes.to_numpy(np.float64).argsort().argsort().astype(np.float64)  # robust to outliers
        nominal = sample.compute_nominal_alpha()
        interval = NumericAgreement.from_values(sample, ranks).compute_alpha()
        if len(classes) > config.max_level_count:
            is_ordered = interval.low > nominal.high
        else:
            max_disagreement = config.max_disagreement_ratio * (1 - nominal.value)
            is_ordered = 1 - interval.value < max_disagreement and interval.low > nominal.value
        if is_ordered:
            yield (
                "The labels are whole numbers, and annotators who disagree mostly give adjacent values. They "
                "were read as unordered classes. If they are ratings, pass --kind rating."
            )


AUDITOR = ChoiceAuditor()
