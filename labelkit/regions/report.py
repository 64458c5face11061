"""The tables, findings and review entries of an audit of spans or boxes."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from labelkit.charts.specs import truncate_middle
from labelkit.core.errors import format_count
from labelkit.core.partitions import Table
from labelkit.data.forms import Form
from labelkit.data.protocols.auditor import TerminalText
from labelkit.regions.consensus.result import RegionConsensus, RegionPosterior, get_posterior
from labelkit.regions.formats.base import RegionFormats, Writers, get_formats
from labelkit.regions.formats.table import RegionTable
from labelkit.regions.review import add_region_attributes, format_region_entries
from labelkit.report import review
from labelkit.report.answer_report import NO_OVERLAP_ADVICE, AnswerReport, ReviewOptions
from labelkit.report.content import Content
from labelkit.report.findings.common import Finding
from labelkit.report.kind_sections import AnnotatorColumns

MAX_ENTRY_LAYERS = 20
ERROR_RATE_COLUMNS = ["missed", "spurious", "wrong_class"]


class RegionReport(AnswerReport):
    consensus: RegionConsensus

    method = "clustered-dawid-skene"
    annotator_columns = AnnotatorColumns(
        "Quality is the estimated F1 against the true regions.",
        "Missed is a proportion of the true regions, spurious of the annotator's regions, and wrong class of "
        "the matched regions. Boundary precision is their mean IoU with the consensus.",
        dict.fromkeys(ERROR_RATE_COLUMNS, "{:.0%}") | {"boundary_precision": "{:.2f}"},
    )

    @cached_property
    def tables(self) -> dict[str, Table]:
        tables = super().tables
        regions = self._posterior.build_long_table(includes_empty=True).set_index("item")
        return tables | {"curated": regions[regions.index.isin(tables["curated"].index)]}

    @property
    def summary(self) -> dict[str, Any]:
        consensus, certainty = self.consensus, self.consensus.regions["certainty"]
        return super().summary | {
            "error_range": list(consensus.error_range),
            "estimated_error_rate": consensus.mean_error,
            "estimated_errors": consensus.mean_error * consensus.n_items,
            "classes": list(consensus.classes),
            "regions": len(certainty),
            "mean_certainty": float(certainty.mean()),
        }

    @property
    def terminal_text(self) -> TerminalText:
        regions = format_count(len(self.consensus.regions), f"consensus {self.annotations.kind}")
        answer_count = f"{regions} in {format_count(len(self.consensus.classes), 'class')}"
        return TerminalText(answer_count, self.annotator_columns.quality_description)

    @property
    def review_options(self) -> ReviewOptions:
        return ReviewOptions(self.annotations.kind, self.consensus.classes, self._build_evidence)

    def extend_content(self, content: Content) -> Content:
        return add_region_attributes(self._select_content(content), content)

    def build_file_writers(self, content: Content) -> Writers:
        form = self.annotations._form or Form()
        regions = cast("pd.DataFrame", self.tables["curated"]).reset_index()
        table = RegionTable(regions, self._select_content(content), form=form, class_names=form.class_ids)
        return self._formats.build_writers(table, "curated", content.image_directories)

    @property
    def _formats(self) -> RegionFormats:
        return get_formats(self._posterior.candidates.geometry)

    def _select_content(self, content: Content) -> pd.DataFrame:
        return self._formats.select_content([*content.tables, self._posterior.texts], self.annotations.items)

    def generate_findings(self) -> Iterator[Finding]:
        consensus, kind = self.consensus, self.annotations.kind
        if math.isnan(consensus.mean_error):
            yield Finding(
                f"The proportion of items with a wrong {kind} cannot be estimated.",
                NO_OVERLAP_ADVICE,
                "input",
            )
            return
        yield self._build_error_rate_finding(f"a wrong or missing {kind}")
        table = consensus.annotators.dropna(subset=ERROR_RATE_COLUMNS)
        if len(table):
            missed, spurious, wrong_class = np.average(
                table[ERROR_RATE_COLUMNS], axis=0, weights=table["votes"]
            )
            class_errors = f", and assign the wrong class to {wrong_class:.0%}" * (len(consensus.classes) > 1)
            yield Finding(
                f"Annotators miss an estimated {missed:.0%} of the true regions{class_errors}. Of the regions "
                f"that they mark, {spurious:.0%} are spurious.",
                f"No action is needed: the consensus weights votes by these rates, so it can keep a {kind} "
                "that a minority marked.",
                "habits",
                needs_action=False,
                verification_status="estimated",
            )

    @property
    def _posterior(self) -> RegionPosterior:
        return get_posterior(self.consensus)

    def _build_evidence(self, posterior: RegionPosterior, row: int, item: Any) -> review.Entry:
        """List the consensus regions, the rejected candidates and each annotator's regions of the item in `row`."""
        answers, indices = posterior.answers, np.arange(*posterior.candidates.offsets[row : row + 2])
        certainty = [
            None if np.isnan(each) else round(float(each), 3) for each in posterior.certainty[indices]
        ]
        (candidates,) = format_region_entries(
            posterior.candidates.take_rows(np.array([row])), certainty=certainty
        )
        pairs = list(zip(candidates, posterior.is_selected[indices], strict=True))
        votes = np.arange(*answers.starts[row : row + 2])[:MAX_ENTRY_LAYERS]
        names = self.annotations.annotators[answers.annotator[votes]]
        layers = zip(names, format_region_entries(posterior.votes.take_rows(votes)), strict=True)
        return {
            "votes": [],
            "label": [region for region, is_selected in pairs if is_selected],
            "candidates": [region for region, is_selected in pairs if not is_selected],
            "layers": [{"name": truncate_middle(name), "regions": regions} for name, regions in layers],
        }
