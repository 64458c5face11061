"""`aggregate`: validate and align the inputs, run a method, and wrap its estimate."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from labelkit.consensus.annotators.history import History
from labelkit.consensus.annotators.overlap import BatchOverlap
from labelkit.consensus.auto.method import Auto
from labelkit.consensus.base import Method, Problem, VoteSource
from labelkit.consensus.em import format_convergence_warning
from labelkit.consensus.gold import warn_on_gold_mismatch
from labelkit.consensus.methods.classifier import ClassifierVote
from labelkit.consensus.methods.crowdlab import Crowdlab
from labelkit.consensus.methods.dawid_skene import DawidSkene
from labelkit.consensus.methods.majority import MajorityVote
from labelkit.consensus.partition import GoldCodes
from labelkit.consensus.predictors import FeatureModel, GivenProbabilities, Predictor
from labelkit.consensus.result import Consensus
from labelkit.core.errors import InputError, format_values
from labelkit.core.seeds import RandomState, resolve_seed
from labelkit.data.alignment import Features, align_gold
from labelkit.data.annotations import Annotations, to_annotations
from labelkit.data.codes import merge_classes
from labelkit.data.gold import GoldLabels
from labelkit.data.labels import warn_similar_classes
from labelkit.data.probabilities import reject_model_options

METHODS: dict[str, Method] = {
    method.name: method for method in (Auto(), MajorityVote(), ClassifierVote(), Crowdlab(), DawidSkene())
}
MAX_CELLS = 400_000_000


def aggregate(
    votes: Annotations | pd.DataFrame | VoteSource,
    method: str | Method = "auto",
    features: Features = None,
    pred_probs: Any = None,
    gold: Any = None,
    *,
    random_gold: Any = None,
    previous: Consensus | History | None = None,
    classifier: Any = None,
    groups: Any = None,
    random_state: RandomState = 0,
) -> Consensus:
    """Estimate each item's label and its certainty, from inputs that are already read.

    The arguments and the result are those of `labelkit.workflows.aggregate.aggregate`, without paths and `encoder`.
    `votes` may also be a `VoteSource`, as for a cluster, and `previous` a `History`.
    """
    resolved_method, seed = resolve_method(method), resolve_seed(random_state)
    source = votes if isinstance(votes, VoteSource) else VoteSource(to_annotations(votes))
    reject_model_options(pred_probs, features, classifier, groups)
    if features is None and not (classifier is None and groups is None):
        raise InputError("A classifier and groups apply to features, and there are none.")
    annotations, history = source.annotations, _resolve_history(previous, resolved_method)
    classes = annotations.classes if history is None else merge_classes(history.classes, annotations.classes)
    gold_labels = GoldLabels.from_inputs([gold], [random_gold])
    items = source.find_labelled_items([annotations.gold, *gold_labels])
    embedded_gold = align_gold(annotations.gold, items, classes)
    given_gold, is_sampled = gold_labels.align_to_items(items, embedded_gold.classes)
    annotations = annotations.recode_classes(given_gold.classes)

    predictor: Predictor | None = None
    if pred_probs is not None:
        predictor = GivenProbabilities.from_pred_probs(pred_probs, annotations)
        annotations = annotations.recode_classes(predictor.classes)
    elif features is not None:
        predictor = FeatureModel.from_features(features, annotations, classifier, groups, seed)
    _validate_size(annotations)
    classes = annotations.classes
    codes = np.where(
        given_gold.codes >= 0, given_gold.recode_labels(classes), embedded_gold.recode_labels(classes)
    )
    problem = Problem(
        replace(source, annotations=annotations),
        GoldCodes(items, codes, is_sampled),
        predictor,
        None if history is None else history.recode_ids(annotations.annotators, classes),
        seed,
    )
    notes = [
        *warn_similar_classes(classes),
        *embedded_gold.notes,
        *given_gold.notes,
        *(predictor.notes if predictor else ()),
    ]
    overlap = None if history is None else BatchOverlap.from_problem(problem)
    if overlap is not None:
        notes += overlap.notes
        if overlap.remaining is not problem.history:
            problem = replace(problem, history=overlap.remaining)
    estimate = resolved_method.estimate(problem)
    notes += [*estimate.notes, *warn_on_gold_mismatch(problem)]
    if not estimate.converged:
        notes.append(format_convergence_warning(estimate.n_iter))
    return Consensus(resolved_method, problem, estimate, tuple(notes), overlap)


def resolve_method(method: str | Method) -> Method:
    """Return the method that `method` names in `METHODS`, or `method` itself if it is a method object."""
    if isinstance(method, str) and method in METHODS:
        return METHODS[method]
    if isinstance(method, Method) and not isinstance(method, type):
        return method
    raise InputError(
        f"Unknown method {method!r}. Choose from {format_values(METHODS)}, or pass a method object."
    )


def _resolve_history(previous: Consensus | History | None, method: Method) -> History | None:
    if previous is None:
        return None
    if not isinstance(previous, Consensus | History):
        raise InputError(f"previous must be the result of `aggregate`, not {type(previous).__name__}.")
    if not isinstance(method, Auto):
        raise InputError(f'Only the method "auto" can continue from previous; got method={method.name!r}.')
    history = previous.history if isinstance(previous, Consensus) else previous
    if history is None:
        raise InputError(
            "The previous batch has no estimates of annotator quality, so there is no history to reuse."
        )
    return history


def _validate_size(annotations: Annotations) -> None:
    class_count = len(annotations.classes)
    for name, size in [("items", len(annotations.items)), ("annotators", len(annotations.annotators))]:
        if size * class_count > MAX_CELLS:
            raise InputError(
                f"{size:,} {name} × {class_count:,} classes is over the limit of {MAX_CELLS:,} cells. "
                "Check the label column, or aggregate in batches or on Dask."
            )
