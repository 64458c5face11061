"""Cleaning of boxes."""

import warnings

import numpy as np
import pandas as pd

from labelkit.data.labels import Labels
from labelkit.data.protocols.target import CleaningInputs, TargetAdapter
from labelkit.kinds.box.formats.shapes import SIZE_COLUMNS, parse_image_sizes
from labelkit.kinds.box.geometry import GEOMETRY
from labelkit.regions.array import Regions
from labelkit.regions.cleaning.disagreements import Predictions
from labelkit.regions.cleaning.evidence import CleanlabFlags
from labelkit.regions.cleaning.issues import RegionIssues
from labelkit.regions.cleaning.target import ContentEvidence, RegionTarget


class BoxTarget(RegionTarget):
    """Uses only the size of each image, since labelkit trains no detector."""

    def assess_content(self, inputs: CleaningInputs, labels: Labels, given: Regions) -> ContentEvidence:
        content = inputs.features if isinstance(inputs.features, pd.DataFrame) else pd.DataFrame()
        sizes = parse_image_sizes(content.reindex(labels.items, columns=SIZE_COLUMNS))
        return ContentEvidence(pd.DataFrame(sizes, labels.items, SIZE_COLUMNS), sizes)

    def run_cleanlab(self, given: Regions, predictions: Predictions, content: pd.DataFrame) -> CleanlabFlags:
        from cleanlab.object_detection import rank  # slow to import

        predicted, class_count = predictions.regions, len(given.classes)
        labels = [
            {"bboxes": edges, "labels": codes}
            for edges, codes in zip(
                *(np.split(array, given.offsets[1:-1]) for array in (given.edges, given.labels)), strict=True
            )
        ]
        scored, by_item = np.column_stack([predicted.edges, predictions.scores]), []
        for boxes, codes in zip(
            *(np.split(array, predicted.offsets[1:-1]) for array in (scored, predicted.labels)), strict=True
        ):
            by_class = (boxes[codes == code] for code in range(class_count))
            by_item.append(np.fromiter(by_class, object, class_count))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about classes without a confident prediction
            scores = rank.get_label_quality_scores(labels, by_item, verbose=False)
        # cleanlab's other way to flag images, filter.find_label_issues, starts a process pool.
        return CleanlabFlags(np.isin(np.arange(len(given)), rank.issues_from_scores(scores)), 1 - scores)


TARGET: TargetAdapter[RegionIssues] = BoxTarget(GEOMETRY)
