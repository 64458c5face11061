"""The auditor of boxes."""

from labelkit.kinds.box.boundaries import BoxBoundaries
from labelkit.kinds.box.geometry import GEOMETRY
from labelkit.regions.agreement import RegionAgreement
from labelkit.regions.auditor import RegionAuditor


class BoxAgreement(RegionAgreement):
    geometry = GEOMETRY
    min_overlap_iou = GEOMETRY.min_correct_iou
    exact_description = f"at an IoU of {GEOMETRY.min_exact_iou}"
    overlap_description = f"at {min_overlap_iou}"


class BoxAuditor(RegionAuditor):
    geometry = GEOMETRY
    boundary_model = BoxBoundaries
    agreement_calculator = BoxAgreement


AUDITOR = BoxAuditor()
