"""`aggregate_regions`: align the inputs, fit the model, and wrap the estimate."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from labelkit.consensus.answer_problem import AnswerEncoding, AnswerProblem
from labelkit.consensus.answer_result import AnswerEstimate, resolve_history
from labelkit.consensus.answers import AnswerPartition, AnswerSource
from labelkit.core.errors import InputError, format_count, format_values
from labelkit.core.partitions import InMemoryPartitions
from labelkit.data.annotations import Annotations
from labelkit.data.gold import GoldLabels
from labelkit.regions.cells import decode_cells
from labelkit.regions.codec import RegionCodec
from labelkit.regions.consensus.annotators import build_annotator_table
from labelkit.regions.consensus.clusters import Clusters
from labelkit.regions.consensus.config import RegionConfig
from labelkit.regions.consensus.duplicates import merge_duplicate_annotators
from labelkit.regions.consensus.marks import Marks
from labelkit.regions.consensus.model import BoundaryModel, build_regions, fit_regions, select_clusters
from labelkit.regions.consensus.result import RegionConsensus, RegionPosterior
from labelkit.regions.geometry import Geometry

MAX_MISMATCHED_TEXT_PROPORTION = 0.05


def aggregate_regions(
    source: AnswerSource, gold: GoldLabels, previous: object, fitter: RegionFitter
) -> RegionConsensus:
    """Aggregate the votes in `source`. `previous` is an earlier result, its history, or None."""
    parse_gold = partial(_parse_gold, source.annotations, fitter.geometry)
    encoding = AnswerEncoding(pd.Index([]), 1, parse_gold, pd.Index.to_numpy)
    history = resolve_history(previous, fitter.geometry.kind)
    problem = AnswerProblem.from_inputs(source, encoding, gold, history, None)
    return RegionConsensus(problem, fitter.fit_problem, fitter.fit_problem(problem))


@dataclass(frozen=True, eq=False)
class RegionFitter:
    """The settings of a fit. `texts` has a text or a missing value for each item of the current batch."""

    geometry: Geometry
    boundary_model: type[BoundaryModel]
    texts: pd.Series | None
    config: RegionConfig

    def fit_problem(self, problem: AnswerProblem) -> AnswerEstimate[RegionPosterior]:
        """Fit the model to all batches of `problem`, and estimate the items of the current one."""
        answers = _build_single_partition(problem.source.annotations)
        partitions = [answers]
        if problem.history is not None:
            batches = problem.split_answers().gather(lambda each: each)
            partitions += [each for each in batches if each.stored_gold is not None]
        gold = [problem.gold.select_partition(each) for each in partitions]
        marks = Marks.from_partitions(self.geometry, partitions, gold)
        texts, notes = _mask_mismatched_texts(self.texts, marks)
        clusters = merge_duplicate_annotators(Clusters.from_marks(marks, self.config))
        fit = fit_regions(clusters, self.boundary_model(clusters, texts))

        candidates, codes = build_regions(fit, len(answers))
        is_measured = bool(marks.is_comparable.any())
        posterior = RegionPosterior(
            answers,
            gold[0],
            marks.regions.take_rows(np.flatnonzero(~marks.is_gold_vote)[: len(answers.answer)]),
            candidates,
            select_clusters(fit)[codes] | (not is_measured),
            fit.existence[codes],
            fit.certainty[codes],
            fit.unmarked_counts[: len(answers)],
            self.texts,
        )
        if not is_measured:
            posterior = replace(
                posterior,
                certainty=np.full(len(codes), np.nan),
                unmarked_counts=np.full(len(answers), np.nan),
            )
        annotators = problem.index_annotator_table(build_annotator_table(fit, marks))
        return AnswerEstimate(
            InMemoryPartitions([posterior]),
            annotators,
            fit.iteration_count,
            fit.converged,
            is_measured,
            notes=notes,
        )


def _parse_gold(annotations: Annotations, geometry: Geometry, cells: pd.Series) -> pd.Index:
    if not cells.empty:
        cells = RegionCodec(geometry).normalize_gold(
            cells, decode_cells(annotations.classes, geometry).classes
        )
    if cells.hasnans:
        raise InputError(
            'A gold label is blank. Write "[]" for an item without regions, or leave the item out.'
        )
    return pd.Index(cells, dtype=object)


def _build_single_partition(annotations: Annotations) -> AnswerPartition:
    votes, items = annotations.votes, annotations.items
    return AnswerPartition(
        items,
        slice(0, len(items)),
        votes.starts,
        votes.annotator,
        votes.label,
        annotations.classes,
        votes.weight,
        votes.annotator_count,
    )


def _mask_mismatched_texts(texts: pd.Series | None, marks: Marks) -> tuple[pd.Series | None, tuple[str, ...]]:
    """Remove the `texts` that end before one of their spans, with notes. Raise `InputError` if there are many."""
    if texts is None:
        return None, ()
    spans, ends = marks.by_item, np.zeros(marks.item_count)
    np.maximum.at(ends, spans.rows, spans.edges[:, 1])
    ends = ends[: len(texts)]
    is_short = ends > texts.str.len().to_numpy(np.float64, na_value=np.nan)
    mismatch = (
        f"Spans end after the text in {format_count(int(is_short.sum()), 'item')}: "
        f"{format_values(texts.index[is_short])}."
    )
    if is_short.sum() > max(MAX_MISMATCHED_TEXT_PROPORTION * np.count_nonzero(ends), 1):
        raise InputError(
            f"{mismatch} Check that the texts are the annotated ones, and that start and end count code points, "
            "not bytes or UTF-16 units."
        )
    notes = [f"{mismatch} Those texts were not used."] * bool(is_short.any())
    if missing_count := int(texts.isna().sum()):
        notes.append(f"There is no text for {format_count(missing_count, 'item')}.")
    return texts.mask(is_short), tuple(notes)
