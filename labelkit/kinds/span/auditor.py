"""The auditor of spans."""

from typing import Any

import pandas as pd

from labelkit.core.errors import InputError
from labelkit.data.annotations import Annotations
from labelkit.kinds.span.boundaries import SpanBoundaries
from labelkit.kinds.span.geometry import GEOMETRY
from labelkit.regions.agreement import RegionAgreement
from labelkit.regions.auditor import RegionAuditor
from labelkit.regions.texts import read_texts


class SpanAgreement(RegionAgreement):
    geometry = GEOMETRY
    min_overlap_iou = 0.0
    exact_description = "for identical ranges"
    overlap_description = "for overlapping ones"


class SpanAuditor(RegionAuditor):
    supported_options = RegionAuditor.supported_options | {"texts"}
    geometry = GEOMETRY
    boundary_model = SpanBoundaries
    agreement_calculator = SpanAgreement

    def select_texts(self, annotations: Annotations, features: Any) -> pd.Series | None:
        """Take the texts from `features`, or else from the content that came with the votes."""
        if features is None:
            content = annotations.content
            return (
                None
                if content is None or "text" not in content
                else read_texts(content[["text"]], annotations.items)
            )
        if (texts := read_texts(features, annotations.items)) is None:
            raise InputError(
                'The texts must be a Series or a dict by item, or a table with a column named "text".'
            )
        return texts


AUDITOR = SpanAuditor()
