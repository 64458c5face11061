"""Training targets, and how those for classes are built from a consensus or from labels with certainties."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from labelkit.cleaning.policies import Cleaned
from labelkit.consensus.result import Consensus, get_posteriors_with_reference
from labelkit.core.arrays import BoolArray, FloatArray, IntArray, take_per_row
from labelkit.core.errors import InputError
from labelkit.data.alignment import (
    Features,
    find_rows,
    set_item_index,
    take_rows,
    to_features,
    validate_certainty,
)
from labelkit.data.codes import encode_labels, find_indices, to_index
from labelkit.data.soft_labels import SoftLabels
from labelkit.data.tables import to_pandas
from labelkit.data.votes import Votes
from labelkit.models.estimators import validate_features, validate_training_data
from labelkit.training.likelihoods import CATEGORICAL, Likelihood


@dataclass(frozen=True, eq=False, kw_only=True)
class Targets:
    """The targets of the training rows.

    Attributes:
        classes: The name of each output; empty for numbers.
        labels: The stratum of each cell, within which `Recipe.per_class` applies the forget rate. For classes, the
            index into `classes`, of shape (row_count,). For label sets, 2 * class_index + is_present, in the shape
            of `values`. For numbers, 0.
        values: Probabilities or standardized numbers, of shape (row_count, output_count).
        weights: Of shape (row_count,). They hold the uncertainty that `values` does not express.
        is_gold: Whether a person verified the row's label.
    """

    likelihood: Likelihood = CATEGORICAL
    classes: np.ndarray
    labels: IntArray
    certainty: FloatArray
    values: FloatArray
    weights: FloatArray
    is_gold: BoolArray


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassTargets(Targets):
    """One class per row. Plain labels are represented as the votes of one annotator.

    Attributes:
        priors: Class priors, of shape (class_count,).
    """

    priors: FloatArray
    votes: Votes


def align_targets(estimator: Any, X: Features, y: Any, certainty: Any) -> tuple[Features, ClassTargets]:
    """Validate the arguments of `NetworkClassifier.fit`, and return the training rows of `X` with their targets."""
    X, y, certainty = to_pandas(X), set_item_index(y), to_pandas(certainty)
    curated = None
    if not isinstance(y, pd.DataFrame | pd.Series):
        if hasattr(y, "curated"):
            y, curated = y.consensus, y.curated
        if isinstance(getattr(y, "cleaned", y), Cleaned):
            X, y = _select_cleaned_rows(X, y, certainty)
        elif not isinstance(y, Consensus) and hasattr(y, "annotators"):
            raise InputError(
                f"{type(estimator).__name__} requires one class per item; got {type(y).__name__}."
            )
    if isinstance(y, SoftLabels):
        X, labels = validate_training_data(estimator, X, y.table["label"])
        return to_features(X), _build_targets_from_soft_labels(labels, y)
    if isinstance(y, pd.DataFrame) and "label" in y:
        y, certainty = y["label"], y.get("certainty") if certainty is None else certainty
    if not isinstance(y, Consensus):
        X, labels = validate_training_data(estimator, X, y)
        return to_features(X), _build_targets_from_labels(labels, align_certainty(certainty, y))
    if certainty is not None:
        raise InputError("A consensus has its own certainty. Pass its labels to use another.")
    annotations = y.annotations
    if len(annotations.classes) < 2:
        raise InputError("Training needs at least two classes, but the consensus has only one class.")
    table = to_features(validate_features(estimator, X, reset=True))
    row_certainty = y.certainty.fillna(1.0).to_numpy()
    classes, labels = np.asarray(y.classes), find_indices(y.classes, to_index(y.labels))
    probabilities = np.array(y.probabilities, order="C")
    posteriors, _ = get_posteriors_with_reference(y)
    is_gold = np.concatenate(posteriors.gather(lambda pair: pair[0].partition.gold >= 0))
    priors = y.priors.to_numpy()
    targets = ClassTargets(
        classes=classes,
        labels=labels,
        certainty=row_certainty,
        values=probabilities,
        weights=np.ones(len(labels)),
        is_gold=is_gold,
        priors=priors,
        votes=annotations.votes,
    )
    is_kept = np.ones(len(labels), dtype=bool)
    if curated is not None:
        is_kept = find_indices(curated.index, annotations.items) >= 0
        targets = _apply_curation(
            targets, is_kept, find_indices(y.classes, to_index(curated["label"])), curated
        )
    return select_item_rows(table, annotations.items, annotations.all_items, is_kept), targets


def select_item_rows(table: Features, items: pd.Index, all_items: pd.Index, is_kept: BoolArray) -> Features:
    """Select the rows of `items[is_kept]`. `table` need not contain the other rows."""
    is_positional = not isinstance(table, pd.DataFrame | pd.Series)
    if is_positional and table.shape[0] != is_kept.sum():
        return take_rows(table, find_rows(table, items, all_items, "features")[0][: len(items)][is_kept])
    if not is_positional and table.index.equals(items):  # which may repeat an id
        return take_rows(table, np.flatnonzero(is_kept))
    return take_rows(table, find_rows(table, items[is_kept], all_items, "features")[0][: is_kept.sum()])


def _apply_curation(
    targets: ClassTargets, is_kept: BoolArray, labels: IntArray, curated: pd.DataFrame
) -> ClassTargets:
    """Apply an audit's policy. `labels` and `curated` have a row per kept item; relabeled rows are smoothed."""
    certainty, probabilities = curated["certainty"].fillna(1.0).to_numpy(), targets.values[is_kept]
    if (is_relabeled := labels != targets.labels[is_kept]).any():
        smoothed_labels = _smooth_labels(labels, certainty, len(targets.classes))
        probabilities[is_relabeled] = smoothed_labels[is_relabeled]
    votes = targets.votes
    is_kept_vote = is_kept[votes.item]
    votes = replace(
        votes,
        item=(is_kept.cumsum() - 1)[votes.item[is_kept_vote]],
        annotator=votes.annotator[is_kept_vote],
        label=votes.label[is_kept_vote],
        weight=votes.weight[is_kept_vote],
        item_count=len(labels),
    )
    return replace(
        targets,
        labels=labels,
        certainty=certainty,
        values=probabilities,
        weights=targets.weights[is_kept],
        is_gold=targets.is_gold[is_kept],
        votes=votes,
    )


def select_cleaned_features(X: Features, result: Any) -> tuple[Features, BoolArray]:
    """Return the features of the labeled rows that a `Cleaning` or a `Cleaned` keeps, and the mask of those rows."""
    cleaned_table, table = getattr(result, "cleaned", result).table, to_features(X)
    is_kept = (cleaned_table["kept"] & cleaned_table["label"].notna()).to_numpy()
    if isinstance(table, pd.DataFrame):
        if cleaned_table.index.name in table.columns:
            table = table.set_index(cleaned_table.index.name)
        table = table.drop(columns=getattr(result, "_non_feature_columns", []), errors="ignore")
    return select_item_rows(table, cleaned_table.index, cleaned_table.index, is_kept), is_kept


def _select_cleaned_rows(X: Features, result: Any, certainty: Any) -> tuple[Features, SoftLabels]:
    """Select the features and labels of the rows that a `Cleaning` or a `Cleaned` keeps."""
    if certainty is not None:
        raise InputError("A cleaning has its own certainty. Pass its labels to use another.")
    table, is_kept = select_cleaned_features(X, result)
    kept_rows = getattr(result, "cleaned", result).table[is_kept]
    labels = pd.DataFrame({"label": to_index(kept_rows["label"].tolist()), "certainty": np.nan})
    if isinstance(table, pd.DataFrame | pd.Series):
        table = table.reset_index(drop=True)  # so that `labels` match by position
    if isinstance(result, Cleaned):  # which has no probabilities
        labels["certainty"] = np.where(kept_rows["action"] == "reweight", kept_rows["weight"], 1.0)
        return table, SoftLabels(labels, pd.DataFrame(index=labels.index), np.zeros(len(labels), dtype=bool))
    return table, SoftLabels(labels, result.probabilities[is_kept], result.issues.is_gold.to_numpy()[is_kept])


def _smooth_labels(codes: IntArray, certainty: FloatArray, class_count: int) -> FloatArray:
    """Give each label the probability `certainty`, and the other classes the remainder in proportion to size."""
    class_sizes = np.bincount(codes, minlength=class_count).clip(min=1)
    probabilities = class_sizes / (class_sizes.sum() - class_sizes[codes]).clip(min=1)[:, None]
    probabilities *= (1 - certainty)[:, None]
    probabilities[np.arange(len(codes)), codes] = certainty
    return np.asarray(probabilities)


def _build_targets_from_labels(labels: np.ndarray, certainty: Any) -> ClassTargets:
    codes, classes = encode_labels(pd.Series(labels))
    if (codes < 0).any():
        raise InputError("Some labels are blank. Leave those rows out.")
    row_count, class_count = len(codes), len(classes)
    row_certainty = parse_certainty(certainty, row_count)
    probabilities = _smooth_labels(codes, row_certainty, class_count)
    votes = Votes(
        np.arange(row_count),
        np.zeros(row_count, dtype=np.int64),
        codes,
        np.ones(row_count),
        row_count,
        1,
        class_count,
    )
    return ClassTargets(
        classes=np.asarray(classes, dtype=labels.dtype),
        labels=codes,
        certainty=row_certainty,
        values=probabilities,
        weights=np.ones(row_count),
        is_gold=np.zeros(row_count, dtype=bool),
        priors=probabilities.mean(axis=0),
        votes=votes,
    )


def _build_targets_from_soft_labels(labels: np.ndarray, soft_labels: SoftLabels) -> ClassTargets:
    """Use the probabilities of the classes in `labels`, renormalized. Rows without them get smoothed labels."""
    certainty = soft_labels.table["certainty"].to_numpy(float)
    targets = _build_targets_from_labels(labels, np.nan_to_num(certainty, nan=1.0))
    # The appended column serves the index -1 of a class that has no probabilities.
    columns = find_indices(soft_labels.probabilities.columns, to_index(targets.classes))
    saved = np.pad(soft_labels.probabilities.to_numpy(float), ((0, 0), (0, 1)))[:, columns]
    totals = saved.sum(axis=1, keepdims=True)
    is_saved = (totals > 0) & (columns[targets.labels, None] >= 0)
    probabilities = np.divide(saved, totals, out=targets.values, where=is_saved)
    priors = probabilities.mean(axis=0)
    if soft_labels.priors is not None and (columns >= 0).all():
        priors = soft_labels.priors.to_numpy()[columns] / soft_labels.priors.iloc[columns].sum()
    certainty = np.where(np.isnan(certainty), take_per_row(probabilities, targets.labels), certainty)
    return replace(
        targets, certainty=certainty, values=probabilities, priors=priors, is_gold=soft_labels.is_gold
    )


def align_certainty(certainty: Any, y: Any) -> Any:
    """Reorder `certainty` to the index of `y`, if both are Series."""
    if isinstance(certainty, pd.Series) and isinstance(y, pd.Series) and not certainty.index.equals(y.index):
        return certainty.iloc[find_rows(certainty, y.index, y.index, "certainties")[0][: len(y)]]
    return certainty


def parse_certainty(certainty: Any, row_count: int) -> FloatArray:
    """Validate `certainty`, and replace missing values with the mean of the others, or with 1."""
    if certainty is None:
        return np.ones(row_count)
    values = validate_certainty(pd.Series(certainty))
    if len(values) != row_count:
        raise InputError(f"There must be a certainty from 0 to 1 for each of the {row_count:,} labels.")
    present_values = values[~np.isnan(values)]
    return np.where(np.isnan(values), present_values.mean() if len(present_values) else 1.0, values)
