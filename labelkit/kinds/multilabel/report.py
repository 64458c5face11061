"""The summary, findings and review entries of an audit of label sets."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from labelkit.consensus.answer_result import AnswerPosterior
from labelkit.core.errors import format_count
from labelkit.core.partitions import Table
from labelkit.data.protocols.auditor import TerminalText
from labelkit.io.parsing.cells import format_label_set
from labelkit.kinds.multilabel.consensus import MultiLabel, SetPosterior
from labelkit.report import review
from labelkit.report.answer_report import NO_OVERLAP_ADVICE, AnswerReport, ReviewOptions
from labelkit.report.findings.common import Finding
from labelkit.report.kind_sections import AnnotatorColumns


class MultilabelReport(AnswerReport):
    consensus: MultiLabel

    method = "pooled-classes"
    annotator_columns = AnnotatorColumns(
        "Quality is balanced accuracy over positive and negative labels.",
        "In annotators.csv, these rates are the columns misses and false_ticks.",
        {"misses": "{:.0%}", "false_ticks": "{:.1%}"},
        {"misses": "False negative rate", "false_ticks": "False positive rate"},
    )

    @staticmethod
    def build_item_table(posterior: AnswerPosterior) -> pd.DataFrame:
        table = posterior.build_table()
        codes, label_sets = pd.factorize(table["label"])
        table["label"] = pd.Index([format_label_set(names) for names in label_sets]).take(codes)
        return table

    @cached_property
    def tables(self) -> dict[str, Table]:
        return super().tables | {"probabilities": self.consensus.probabilities}

    @property
    def summary(self) -> dict[str, Any]:
        consensus = self.consensus
        return super().summary | {
            "error_range": list(consensus.error_range),
            "estimated_error_rate": consensus.mean_error,
            "estimated_errors": consensus.mean_error * consensus.n_items,
            "classes": list(consensus.classes),
        }

    @property
    def terminal_text(self) -> TerminalText:
        answer_count = format_count(len(self.consensus.classes), "class")
        return TerminalText(answer_count, self.annotator_columns.quality_description)

    @property
    def review_options(self) -> ReviewOptions:
        return ReviewOptions("several", self.consensus.classes, _build_evidence)

    def generate_findings(self) -> Iterator[Finding]:
        consensus = self.consensus
        if math.isnan(consensus.mean_error):
            yield Finding("The error rate of the label sets cannot be estimated.", NO_OVERLAP_ADVICE, "input")
            return
        yield self._build_error_rate_finding("a wrong or missing label")
        if len(table := consensus.annotators.dropna(subset="misses")):
            false_negative_rate, false_positive_rate = np.average(
                table[["misses", "false_ticks"]], axis=0, weights=table["votes"]
            )
            yield Finding(
                f"The annotators' mean false negative rate is {false_negative_rate:.0%}, and their false "
                f"positive rate is {false_positive_rate:.0%}.",
                "No action is needed: the consensus weights positive and negative votes by these rates.",
                "habits",
                needs_action=False,
                verification_status="estimated",
            )


def _build_evidence(posterior: SetPosterior, row: int, item: Any) -> review.Entry:
    probabilities = posterior.probabilities_before_gold[row]
    return {
        "label": np.flatnonzero(probabilities > 0.5).tolist(),
        "probabilities": review.select_top_probabilities(probabilities),
    }
