"""`RegionAuditor`: the audit of spans or of boxes."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from labelkit.consensus.answer_history import AnswerHistory
from labelkit.consensus.answers import AnswerSource
from labelkit.consensus.base import VoteSource
from labelkit.data.annotations import Annotations
from labelkit.data.gold import GoldLabels
from labelkit.data.protocols.auditor import AuditInputs, Auditor, KindReport, TaskControl
from labelkit.regions.cells import parse_cells
from labelkit.regions.consensus.aggregate import RegionFitter, aggregate_regions
from labelkit.regions.consensus.config import RegionConfig
from labelkit.regions.consensus.model import BoundaryModel
from labelkit.regions.consensus.result import RegionConsensus
from labelkit.regions.formats.base import get_formats
from labelkit.regions.geometry import Geometry

if TYPE_CHECKING:
    import pandas as pd


class RegionAuditor(Auditor):
    """A subclass sets `geometry`, `boundary_model` and `agreement_calculator`."""

    supported_options = frozenset({"previous"})
    geometry: Geometry
    boundary_model: type[BoundaryModel]

    def aggregate_annotations(self, source: VoteSource, gold: GoldLabels, **options: Any) -> RegionConsensus:
        assert isinstance(source, AnswerSource)
        texts = self.select_texts(source.annotations, options.get("features"))
        fitter = RegionFitter(
            self.geometry, self.boundary_model, texts, options.get("config", RegionConfig())
        )
        return aggregate_regions(source, gold, options.get("previous"), fitter)

    def run_audit(self, inputs: AuditInputs) -> KindReport:
        from labelkit.regions.report import RegionReport

        return RegionReport.from_inputs(self.aggregate_annotations, inputs)

    def describe_task_control(self, annotations: Annotations) -> TaskControl:
        classes = parse_cells(annotations.classes, self.geometry).classes
        return TaskControl(list(classes), default_type=get_formats(self.geometry).control.result_type)

    def load_history(self, path: Path) -> AnswerHistory:
        return AnswerHistory.load(path)

    def select_texts(self, annotations: Annotations, features: Any) -> pd.Series | None:
        """Return the text to which each item's coordinates refer, if there is one."""
        return None
