"""Cleaning of spans."""

import warnings

import numpy as np
import pandas as pd

from labelkit.core.errors import InputError
from labelkit.data.alignment import align_groups
from labelkit.data.labels import Labels
from labelkit.data.protocols.target import CleaningInputs, TargetAdapter
from labelkit.kinds.span.geometry import GEOMETRY
from labelkit.kinds.span.phrases import Occurrences
from labelkit.regions.array import Regions, expand_ranges
from labelkit.regions.cleaning.disagreements import Predictions
from labelkit.regions.cleaning.evidence import CleanlabFlags
from labelkit.regions.cleaning.issues import RegionIssues
from labelkit.regions.cleaning.target import ContentEvidence, RegionTarget
from labelkit.regions.texts import read_texts, tokenize_texts
from labelkit.stats.sampling import compute_sampling_keys


class SpanTarget(RegionTarget):
    """Adds the evidence of the texts: a tagger's predictions, and the labels of equal phrases."""

    def assess_content(self, inputs: CleaningInputs, labels: Labels, given: Regions) -> ContentEvidence:
        if (texts := read_texts(inputs.features, labels.items)) is None:
            return ContentEvidence(pd.DataFrame(index=labels.items), np.full((len(given), 1), np.nan))
        tokens, predictions = tokenize_texts(texts), None
        if inputs.predictions is None and len(tokens.words) and given.region_count:
            from labelkit.kinds.span.tagger import TaggerConfig, predict_spans  # numba is slow to import

            keys = compute_sampling_keys(labels.items, inputs.seed + 1)
            if (groups := align_groups(inputs.groups, labels.items, labels.all_items)) is not None:
                keys = pd.Series(keys).groupby(groups).transform("first").to_numpy()
            predictions = predict_spans(given, tokens, keys, TaggerConfig())
        occurrences = Occurrences.from_spans(given, tokens)
        lengths = np.where(texts.isna(), np.nan, np.diff(tokens.text_starts) - 1)
        return ContentEvidence(
            texts.to_frame(),
            lengths[:, None],
            predictions,
            occurrences.find_inconsistencies(),
            occurrences.compute_evidence,
        )

    def run_cleanlab(self, given: Regions, predictions: Predictions, content: pd.DataFrame) -> CleanlabFlags:
        """A token's probability of a class is the sum of the scores of that class's spans over it."""
        from cleanlab.token_classification import filter, rank  # slow to import

        if "text" not in content:
            raise InputError('method="cleanlab" needs the texts as features.')
        tokens = tokenize_texts(content["text"])
        labels, probabilities = (
            np.zeros(len(tokens.words), int),
            np.zeros((len(tokens.words), len(given.classes) + 1)),
        )
        first, stop = tokens.find_token_ranges(given)
        labels[expand_ranges(first, stop - first)] = given.labels.repeat(stop - first) + 1
        first, stop = tokens.find_token_ranges(predictions.regions)
        cells = expand_ranges(first, stop - first), predictions.regions.labels.repeat(stop - first) + 1
        np.add.at(probabilities, cells, predictions.scores.repeat(stop - first))
        probabilities[:, 0] = (1 - probabilities.sum(axis=1)).clip(min=0)
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        rows = np.flatnonzero(np.diff(tokens.offsets))
        splits = tokens.offsets[rows[1:]]
        arguments = [part.tolist() for part in np.split(labels, splits)], np.split(probabilities, splits)
        flags = CleanlabFlags(np.zeros(len(given), dtype=bool), np.zeros(len(given)))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about rare classes
            flags.is_flagged[rows[[row for row, _ in filter.find_label_issues(*arguments, n_jobs=1)]]] = True
            flags.error_scores[rows] = 1 - rank.get_label_quality_scores(*arguments)[0]
        return flags


TARGET: TargetAdapter[RegionIssues] = SpanTarget(GEOMETRY)
