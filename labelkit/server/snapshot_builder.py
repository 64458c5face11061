"""Convert the result of `audit` or `clean` to a `Snapshot`, through members that every kind has."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from labelkit.data.registry import get_kind
from labelkit.report.findings.common import replace_table_extensions
from labelkit.report.page import Page
from labelkit.report.review import format_csv_cells
from labelkit.server.snapshot import AnswerSpace, Entry, GoldRow, QuestionSnapshot, Snapshot
from labelkit.stats.sampling import MIN_RANDOM_SAMPLE_SIZE
from labelkit.workflows.audit.questions import Audits
from labelkit.workflows.audit.result import Audit
from labelkit.workflows.clean import Cleaning
from labelkit.workflows.decisions import Decisions, compute_row_hashes

QUEUE_LENGTH = 200
MAX_PENDING_DRAWS = 2 * QUEUE_LENGTH
ENTRY_BATCH_SIZE = 50  # the entries of a batch share one budget for their texts

type QuestionResult = Audit | Cleaning[Any]
type ReviewedResult = QuestionResult | Audits


class SnapshotBuilder:
    """Builds the snapshots of successive fits of the same inputs, and omits what it has built before."""

    def __init__(self) -> None:
        self._items_by_question: dict[str, dict[str, Any]] = {}
        self._described_items: set[tuple[str, str]] = set()
        self._images: dict[str, Path] = {}

    def build_snapshot(
        self, result: ReviewedResult, decisions: Decisions, problems: list[str], table_format: str
    ) -> Snapshot:
        """Build the pages and queues of `result`, without the items of `decisions` in the queues."""

        def render_page(page: Page) -> str:
            findings = replace_table_extensions(page.findings, table_format)
            return replace(page, findings=findings).render_html(is_live=True)

        self._images, questions = {}, {}
        pages = {"": render_page(result._build_page())} if isinstance(result, Audits) else {}
        for name in result if isinstance(result, Audits) else [""]:
            directory = result.overview["folder"][name] if isinstance(result, Audits) else ""
            question = _select_question(result, name)
            page = question._build_page()
            questions[name] = self._build_question(
                question, name, directory, page, decisions.select_questions(name)
            )
            pages[directory] = render_page(replace(page, queue=questions[name].queue))
        return Snapshot(questions, pages, self._images, problems)

    def build_entries(
        self, result: ReviewedResult, name: str, cells: list[str]
    ) -> tuple[list[Entry], dict[str, Path]]:
        """Build the entries of the item `cells` of the question `name`, and list the images that they link to."""
        self._images = {}
        return self._describe_items(_select_question(result, name), name, cells), self._images

    def _link_image(self, path: Path) -> str:
        image_id = hashlib.sha256(bytes(path)).hexdigest()[:32]
        self._images[image_id] = path
        return f"images/{image_id}"

    def _build_question(
        self, result: QuestionResult, name: str, directory: str, page: Page, decisions: Decisions
    ) -> QuestionSnapshot:
        assert page.queue is not None
        answer_space = None if name in self._items_by_question else self._build_answer_space(result, name)
        logged_cells = {each.item for each in decisions.records}
        input_gold = {
            cell: GoldRow(label, int(draw) if draw else None)
            for cell, label, draw in page.queue["previousGold"] or []
            if cell not in logged_cells
        }
        spot_check = result.spot_check
        sample_size = int(np.flatnonzero(spot_check["label"].notna()).max(initial=-1)) + 1
        pending_draws = spot_check.index[sample_size:][: MAX_PENDING_DRAWS + len(logged_cells)]
        drawn = sorted((each.draw, each.item) for each in decisions.records if each.draw is not None)
        new_cells = [
            each.item for each in decisions.records if (name, each.item) not in self._described_items
        ]
        self._described_items = {key for key in self._described_items if key[0] != name} | {
            (name, cell) for cell in logged_cells
        }
        items = self._build_queue_entries(result, name, logged_cells | input_gold.keys())
        return QuestionSnapshot(
            directory=directory,
            queue=page.queue | {"items": items, "spotCheck": [], "previousGold": [], "otherItems": []},
            random_order=[cell for _, cell in drawn] + format_csv_cells(pending_draws),
            next_draw=sample_size + 1,
            input_gold=input_gold,
            decided_entries=self._describe_items(result, name, new_cells),
            figures=_build_figures(result),
            answer_space=answer_space,
        )

    def _build_answer_space(self, result: QuestionResult, name: str) -> AnswerSpace:
        items, answers, validate_gold = result._gold_domain
        self._items_by_question[name] = dict(zip(format_csv_cells(items), items, strict=True))
        kind, rows = result.summary["kind"], result._numbered_rows
        return AnswerSpace(
            kind=kind,
            answers=get_kind(kind).codec.get_vocabulary(answers),
            classes=result._build_review_entries(items[:1]).classes,
            row_hashes=dict.fromkeys(self._items_by_question[name])
            if rows is None
            else compute_row_hashes(rows),
            validate_gold=validate_gold,
        )

    def _build_queue_entries(self, result: QuestionResult, name: str, decided_cells: set[str]) -> list[Entry]:
        """Build the entries of the top of `next_to_check`. Those of random draws hold only the content."""
        top = result.next_to_check["draw"].head(QUEUE_LENGTH + len(decided_cells))
        pending = [
            pair
            for pair in zip(format_csv_cells(top.index), top, strict=True)
            if pair[0] not in decided_cells
        ]
        cells = [cell for cell, _ in pending[:QUEUE_LENGTH]]
        draws = {cell: int(draw) for cell, draw in pending[:QUEUE_LENGTH] if pd.notna(draw)}
        entries = self._describe_items(result, name, [cell for cell in cells if cell not in draws])
        entries += [
            entry | {"draw": draws[entry["cell"]]}
            for entry in self._describe_items(result, name, list(draws), is_blind=True)
        ]
        return sorted(entries, key=lambda entry: cells.index(entry["cell"]))

    def _describe_items(
        self, result: QuestionResult, name: str, cells: list[str], *, is_blind: bool = False
    ) -> list[Entry]:
        item_by_cell = self._items_by_question[name]
        items = pd.Index([item_by_cell[cell] for cell in cells if cell in item_by_cell], tupleize_cols=False)
        batches = (
            items[start : start + ENTRY_BATCH_SIZE] for start in range(0, len(items), ENTRY_BATCH_SIZE)
        )
        described = (
            result._build_review_entries(each, self._link_image, is_blind=is_blind) for each in batches
        )
        return [entry for each in described for entry in each.entries]


def _select_question(result: ReviewedResult, name: str) -> QuestionResult:
    return result[name] if isinstance(result, Audits) else result


def _build_figures(result: QuestionResult) -> dict[str, Any]:
    """Build the verified error rates, which are None without a large enough random sample, and the counts."""
    summary = result.summary
    progress: Mapping[str, Any] = summary.get("progress") or {}
    is_proportion = "mean_error" not in summary
    if progress:
        before, after = progress["error_before"], progress["error_after"]
    elif is_proportion:
        before, after = None, (summary["estimated_error_rate"], *summary["error_range"])
    else:
        before, after = None, (summary["mean_error"], *summary["mean_error_range"])

    def format_rate(rate: tuple[float, float, float] | None) -> dict[str, Any] | None:
        if (
            rate is None
            or summary["random_checks"] < MIN_RANDOM_SAMPLE_SIZE
            or not all(map(math.isfinite, rate))
        ):
            return None
        return dict(zip(("value", "low", "high"), map(float, rate), strict=True)) | {
            "isProportion": is_proportion
        }

    corrected_count = progress.get("corrected_count")
    if corrected_count is None and isinstance(result, Audit):
        corrected_count = result._report.count_corrected_labels()
    return {
        "errorRate": format_rate(after),
        "errorRateBefore": format_rate(before),
        "randomCheckCount": int(summary["random_checks"]),
        "correctedCount": None if corrected_count is None else int(corrected_count),
    }
