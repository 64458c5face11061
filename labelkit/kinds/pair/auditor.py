"""The auditor of pairs: a choice of left, right or tie on each comparison, and a ranking of the candidates."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from labelkit.consensus.base import VoteSource
from labelkit.data.gold import GoldLabels
from labelkit.data.protocols.auditor import AnnotatorHistory, AuditInputs, Auditor, KindReport
from labelkit.kinds.choice.auditor import AUDITOR as CHOICE_AUDITOR
from labelkit.kinds.pair.comparisons import MergedComparisons, has_candidate_names
from labelkit.kinds.pair.dependence import PairAgreementCalculator
from labelkit.kinds.pair.outcomes import OUTCOMES, parse_outcome

if TYPE_CHECKING:
    from labelkit.data.annotations import Annotations
    from labelkit.kinds.pair.consensus import Pairs
    from labelkit.systems.scores import ScoredVotes, SystemInputs


@dataclass(frozen=True, eq=False)
class _MergedSource(VoteSource):
    merged: MergedComparisons


class PairAuditor(Auditor):
    supported_options = CHOICE_AUDITOR.supported_options
    rejects_unusable_features = True
    agreement_calculator = PairAgreementCalculator

    def aggregate_annotations(self, source: VoteSource, gold: GoldLabels, **options: Any) -> Pairs:
        from labelkit.kinds.pair.consensus import aggregate_pairs

        return aggregate_pairs(source.annotations, gold.selected, random_gold=gold.random_sample, **options)

    def prepare_source(self, source: VoteSource) -> VoteSource:
        """Merge "a vs b" with "b vs a". Without the candidates' names, the outcomes are plain classes."""
        annotations = source.annotations
        if not has_candidate_names(annotations):
            return replace(source, annotations=replace(annotations, kind="choice"))
        merged = MergedComparisons.from_annotations(annotations)
        return _MergedSource(replace(merged.votes, content=annotations.content), merged)

    def run_audit(self, inputs: AuditInputs) -> KindReport:
        if not isinstance(inputs.source, _MergedSource):
            return CHOICE_AUDITOR.run_audit(replace(inputs, gold=_parse_sides(inputs.gold)))
        from labelkit.kinds.pair.consensus import aggregate_pairs, attach_verdicts
        from labelkit.kinds.pair.report import PairReport

        merged = inputs.source.merged
        gold = GoldLabels(*map(merged.recode_gold, inputs.gold))
        outcomes = CHOICE_AUDITOR.run_audit(replace(inputs, gold=gold))
        pairs = attach_verdicts(aggregate_pairs(merged.original), merged, outcomes.consensus)
        return PairReport(pairs, merged.original, outcomes)

    def score_votes(self, inputs: SystemInputs) -> ScoredVotes:
        if not has_candidate_names(inputs.annotations):
            return CHOICE_AUDITOR.score_votes(
                inputs._replace(
                    annotations=replace(inputs.annotations, kind="choice"), gold=_parse_sides(inputs.gold)
                )
            )
        from labelkit.kinds.pair.systems import score_pair_votes

        return score_pair_votes(inputs)

    def has_own_systems(self, annotations: Annotations) -> bool:
        from labelkit.kinds.pair.systems import has_recurring_systems

        return has_candidate_names(annotations) and has_recurring_systems(annotations)

    def load_history(self, path: Path) -> AnnotatorHistory:
        return CHOICE_AUDITOR.load_history(path)


def _parse_sides(gold: GoldLabels) -> GoldLabels:
    """Convert words such as "A" to outcomes, for votes that name no candidate. Other labels are unchanged."""

    def parse_label(label: Any) -> Any:
        return label if (outcome := parse_outcome(label)) < 0 else OUTCOMES[outcome]

    return GoldLabels(
        *(
            labels.map(parse_label, na_action="ignore") if isinstance(labels, pd.Series) else labels
            for labels in gold
        )
    )


AUDITOR = PairAuditor()
