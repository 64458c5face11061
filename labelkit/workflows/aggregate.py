"""The public `aggregate` functions. Every input may be an object or a path, and the votes may be on Dask."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from labelkit.consensus.base import Method
from labelkit.consensus.result import Consensus
from labelkit.core.progress import report_progress
from labelkit.core.seeds import RandomState
from labelkit.data.annotations import Annotations
from labelkit.data.kinds import LevelOrder
from labelkit.data.registry import get_kind
from labelkit.workflows.annotations import load_annotations
from labelkit.workflows.audit.result import HISTORY_FILE
from labelkit.workflows.features import load_model_inputs
from labelkit.workflows.inputs import (
    InputReader,
    LabelsInput,
    PathInput,
    TableInput,
    VotesInput,
    is_dask,
    is_path,
    reject_dask_options,
)

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from labelkit import MultiLabel, Pairs, Ratings, RegionConsensus


@report_progress("Aggregating votes")
def aggregate(
    votes: VotesInput,
    method: str | Method = "auto",
    features: TableInput | None = None,
    pred_probs: TableInput | None = None,
    gold: LabelsInput | None = None,
    *,
    random_gold: LabelsInput | None = None,
    encoder: PathInput | None = None,
    previous: Consensus | PathInput | None = None,
    classifier: BaseEstimator | None = None,
    groups: TableInput | None = None,
    random_state: RandomState = 0,
) -> Consensus:
    """Estimate each item's label and its certainty, and assess the annotators.

    Every input may be an object or a path. pandas inputs and files are matched by item id and class name. Arrays
    have a row for each of `votes.items` and a column for each sorted class.

    Args:
        votes: `Annotations`; a long table with the columns item, annotator and label; files, as in
            `read_annotations`; or a Dask DataFrame or array, which is processed by partition.
        method: "auto", "majority", "classifier", "crowdlab", "dawid-skene", or an object that carries
            options, such as `DawidSkene(max_iter=20)`.
        features: A row per item, from which labelkit makes out-of-fold probabilities.
        pred_probs: Your own out-of-fold probabilities, or a list of them for several models. Give
            these or `features`.
        gold: Gold labels by item id. They override their items' labels and inform the annotators' quality.
        random_gold: Gold labels of a random sample, such as `spot_check` with its first rows filled in. They
            do what `gold` does, validate the correction, and verify `error_range`, `shares` and the annotators'
            accuracy. An item without a label, before the last one with a label, counts as skipped.
        encoder: Embeds the texts and images among the features, or else in the votes, as in `embed`.
        previous: The result for an earlier batch, or an audit's directory. What it learned about its annotators
            carries over. A vote that it shares with `votes` counts once, with its latest label.
        classifier: A scikit-learn classifier to use on `features` in place of the default model.
        groups: A value per item, or the name of a column of the features. Each group stays in one fold.
        random_state: The seed for the folds, the default model and the order of the spot check.

    Returns:
        The consensus. For votes on Dask it is a `DaskConsensus`.

    Examples:
        >>> import pandas as pd, labelkit as lk
        >>> votes = {"item": [1, 1, 1, 2, 2], "annotator": list("abcab"), "label": ["oak", "oak", "elm", "elm", "elm"]}
        >>> lk.aggregate(pd.DataFrame(votes)).labels.to_dict()
        {1: 'oak', 2: 'elm'}
    """
    consensus, notes = _aggregate_kind(
        "choice",
        votes,
        gold,
        random_gold,
        method=method,
        features=features,
        pred_probs=pred_probs,
        encoder=encoder,
        previous=previous,
        classifier=classifier,
        groups=groups,
        random_state=random_state,
    )
    consensus = replace(consensus, notes=(*notes, *consensus.notes)) if notes else consensus
    if not is_dask(votes):
        return cast(Consensus, consensus)
    from labelkit.distributed.consensus import to_dask_consensus

    return to_dask_consensus(consensus)


@report_progress("Aggregating votes")
def aggregate_ratings(
    votes: VotesInput,
    gold: LabelsInput | None = None,
    *,
    random_gold: LabelsInput | None = None,
    order: LevelOrder = None,
    features: TableInput | None = None,
    encoder: PathInput | None = None,
    previous: Ratings | PathInput | None = None,
    groups: TableInput | None = None,
    random_state: RandomState = 0,
) -> Ratings:
    """Score each item from ordinal or continuous ratings, with a bias, a scale and a variance per annotator.

    Ratings in words have levels, as do numbers on an even grid of up to 21 steps. An item keeps the order of its plain
    mean if annotator effects are not identifiable, if the correction is under half the gap between possible means,
    or if all its ratings are at one end of the scale.

    Args:
        votes: As in `aggregate`.
        gold: Gold ratings by item id. They override their items' scores and inform the annotators' quality.
        random_gold: The same for a random sample of the items, which also measures the error, and moves the
            other scores to its scale as far as it shows a significant difference.
        order: The levels from lowest to highest, where they are not numbers.
        features: A row per item, from which a model predicts the scores out of fold.
        encoder: As in `aggregate`.
        previous: As in `aggregate`.
        groups: As in `aggregate`.
        random_state: The seed for the folds and the model.

    Returns:
        The scores with estimated ranges, the nearest levels, and the annotators.

    Examples:
        >>> import labelkit as lk
        >>> votes = lk.Annotations.from_wide([[0.1, 0.2, 0.1], [0.8, 0.9, None], [0.5, 0.4, 0.6]])
        >>> lk.aggregate_ratings(votes).scores["score"].rank().tolist()
        [1.0, 3.0, 2.0]
    """
    ratings, _ = _aggregate_kind(
        "rating",
        votes,
        gold,
        random_gold,
        order=order,
        features=features,
        encoder=encoder,
        previous=previous,
        groups=groups,
        random_state=random_state,
    )
    return cast("Ratings", ratings)


@report_progress("Aggregating votes")
def aggregate_multilabel(
    votes: VotesInput,
    gold: LabelsInput | None = None,
    *,
    random_gold: LabelsInput | None = None,
    features: TableInput | None = None,
    encoder: PathInput | None = None,
    previous: MultiLabel | PathInput | None = None,
    groups: TableInput | None = None,
    random_state: RandomState = 0,
) -> MultiLabel:
    """Estimate which classes apply to each item, where an answer may select any number of them.

    Majority vote decides where annotators do not correlate with their peers, or where the model's lead is within its
    sampling error. A class that an annotator selects regardless of the item does not count as their vote.

    Args:
        votes: As in `aggregate`. A label is a set, list or tuple, or joined text. An empty set is the answer
            "none of them".
        gold: Gold sets by item id. They override their items' labels and inform the annotators' rates.
        random_gold: The same for a random sample of the items, which also measures the error.
        features: A row per item, from which a model predicts the classes out of fold.
        encoder: As in `aggregate`.
        previous: As in `aggregate`.
        groups: As in `aggregate`.
        random_state: The seed for the folds and the model.

    Returns:
        The labels and probabilities by item and class, and the annotators.

    Examples:
        >>> import labelkit as lk
        >>> votes = lk.Annotations.from_wide([[{"oak", "elm"}] * 3, [{"oak"}] * 3, [set()] * 3])
        >>> lk.aggregate_multilabel(votes).labels.sum().to_dict()
        {'elm': 1, 'oak': 2}
    """
    label_sets, _ = _aggregate_kind(
        "multilabel",
        votes,
        gold,
        random_gold,
        features=features,
        encoder=encoder,
        previous=previous,
        groups=groups,
        random_state=random_state,
    )
    return cast("MultiLabel", label_sets)


@report_progress("Aggregating votes")
def aggregate_pairs(
    votes: VotesInput,
    gold: LabelsInput | None = None,
    *,
    random_gold: LabelsInput | None = None,
    features: TableInput | None = None,
    encoder: PathInput | None = None,
    random_state: RandomState = 0,
) -> Pairs:
    """Rank candidates from pairwise comparisons, allowing for noisy annotators, ties and position bias.

    Args:
        votes: `Annotations.from_pairs`; or a table or files with the columns annotator, left, right and label,
            which is the winner, its side or "tie". A column named item distinguishes prompts. A Dask DataFrame is
            collected on the client.
        gold: Gold winners or sides by comparison, such as "oak vs elm". They replace the votes on those
            comparisons.
        random_gold: The same for a random sample of the comparisons. It also corrects the scores, and measures the
            annotators.
        features: A row per comparison, by its id. They inform `comparisons`, and not the scores.
        encoder: As in `aggregate`.
        random_state: The seed for the folds and the model.

    Returns:
        Scores and ranks with their ranges, the comparisons' verdicts, and the annotators.

    Examples:
        >>> import pandas as pd, labelkit as lk
        >>> frame = pd.DataFrame({"annotator": 1, "left": ["ash", "elm"], "right": ["elm", "oak"], "label": "right"})
        >>> lk.aggregate_pairs(frame).scores["rank"].to_dict()
        {'oak': 1, 'elm': 2, 'ash': 3}
    """
    pairs, notes = _aggregate_kind(
        "pair", votes, gold, random_gold, features=features, encoder=encoder, random_state=random_state
    )
    return replace(cast("Pairs", pairs), _input_notes=notes)


@report_progress("Aggregating votes")
def aggregate_spans(
    frame: VotesInput,
    texts: TableInput | Mapping[Any, str] | None = None,
    gold: LabelsInput | None = None,
    *,
    random_gold: LabelsInput | None = None,
    previous: RegionConsensus | PathInput | None = None,
) -> RegionConsensus:
    """Estimate the true spans of each text from those of several annotators. Spans may overlap or nest.

    Args:
        frame: A table or files with the columns item, annotator, start, end and label. Offsets count code points,
            and `end` is exclusive. A row without offsets says that the annotator saw the item and marked nothing.
        texts: Each item's text: a Series or a dict by item id, or a table with the column `text`. The model then
            learns which words and word shapes surround a span.
        gold: The true spans of some items, in the same columns without annotator; or a JSON list by item id.
            They replace their items' estimates and inform the annotators' rates.
        random_gold: The same for a random sample of the items, which also measures the error.
        previous: As in `aggregate`.

    Returns:
        The spans with their certainty, and the annotators.

    Examples:
        >>> import pandas as pd, labelkit as lk
        >>> frame = pd.DataFrame({"item": 1, "annotator": [1, 2, 3], "start": 0, "end": [5, 5, 9], "label": "PER"})
        >>> lk.aggregate_spans(frame).regions[["start", "end", "label"]].to_numpy().tolist()
        [[0, 5, 'PER']]
    """
    spans, _ = _aggregate_kind(
        "span", frame, gold, random_gold, features=texts, encoder=None, previous=previous
    )
    return cast("RegionConsensus", spans)


@report_progress("Aggregating votes")
def aggregate_boxes(
    frame: VotesInput,
    gold: LabelsInput | None = None,
    *,
    random_gold: LabelsInput | None = None,
    previous: RegionConsensus | PathInput | None = None,
) -> RegionConsensus:
    """Estimate the true boxes in each image from those of several annotators.

    Args:
        frame: A table or files with the columns item, annotator, x, y, width, height and label. A row without
            coordinates says that the annotator saw the item and marked nothing.
        gold: As in `aggregate_spans`.
        random_gold: As in `aggregate_spans`.
        previous: As in `aggregate`.

    Returns:
        The boxes with their certainty, and the annotators.

    Examples:
        >>> import pandas as pd, labelkit as lk
        >>> boxes = {"x": [10, 12], "y": 5, "width": 40, "height": 80, "label": "oak"}
        >>> lk.aggregate_boxes(pd.DataFrame({"item": 1, "annotator": [1, 2], **boxes})).regions["x"].tolist()
        [11.0]
    """
    boxes, _ = _aggregate_kind(
        "box", frame, gold, random_gold, features=None, encoder=None, previous=previous
    )
    return cast("RegionConsensus", boxes)


def _aggregate_kind(
    kind: str,
    votes: VotesInput,
    gold: LabelsInput | None,
    random_gold: LabelsInput | None,
    *,
    encoder: PathInput | None,
    order: LevelOrder = None,
    **options: Any,
) -> tuple[Any, tuple[str, ...]]:
    """Read the inputs and aggregate them with the kind's `options`. Return its result and the notes on the inputs."""
    auditor = get_kind(kind).auditor
    inputs = InputReader(keeps_text="texts" in auditor.supported_options)
    files = inputs.list_vote_files(votes, [gold, random_gold, *options.values()])
    source = load_annotations(files or votes, kind, order)
    annotations = source.annotations
    items = annotations.items if source.is_in_memory else None
    if items is None:
        names = "features", "pred_probs", "classifier", "groups"
        reject_dask_options(**{name: options.get(name) for name in names}, encoder=encoder)
    elif encoder is not None and options["features"] is None:
        options["features"] = (
            pd.DataFrame(index=items) if annotations.content is None else annotations.content
        )
    options |= load_model_inputs(inputs, options, encoder, items, annotations.classes, files)
    if is_path(options.get("previous")):
        options["previous"] = auditor.load_history(Path(options["previous"]) / HISTORY_FILE)
    content = [annotations.content, options.get("features")]
    gold_labels = inputs.read_gold(gold, random_gold, items, annotations.classes, kind, content)
    result = auditor.aggregate_annotations(source, gold_labels, **options)
    return result, (*(() if isinstance(votes, Annotations) else annotations.notes), *inputs.notes)
