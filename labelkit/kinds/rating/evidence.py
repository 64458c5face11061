"""The assessment of numeric labels before gold labels, which is all that a refit needs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from labelkit.core.arrays import FloatArray
from labelkit.core.errors import InputError, emit_warning, format_count, format_values
from labelkit.data.alignment import align_features, align_groups, find_rows, set_item_index
from labelkit.data.protocols.target import CleaningInputs
from labelkit.data.tables import to_pandas
from labelkit.kinds.rating.cleaning_config import NumberConfig
from labelkit.kinds.rating.entry_errors import count_decimals, find_special_values
from labelkit.kinds.rating.error_model import NumberErrors, estimate_number_errors
from labelkit.kinds.rating.regressor import OutOfFoldRegressor
from labelkit.kinds.rating.residuals import ResidualModel, fit_residual_model
from labelkit.models.components import KernelComponents

METHODS = ("auto", "cleanlab")
MAX_OUTRE_ROWS = 5_000  # cleanlab's default score stores the distances from each row to half of the others
MAX_SAMPLE_ROWS = 5_000


@dataclass(frozen=True, eq=False, kw_only=True)
class NumberEvidence:
    """Arrays cover the items that have a label.

    Attributes:
        labels: The given labels of all items, with missing values.
        values: Those that are not missing.
        model: The distribution of a correct label.
        decimals: The decimals of the labels, or None if they are not rounded.
        tolerance: The user's largest difference from the true value that is not an error.
        components: The features for the correction. None without features.
    """

    labels: pd.Series
    values: FloatArray
    model: ResidualModel
    errors: NumberErrors
    decimals: int | None
    method: str
    tolerance: float | None
    components: KernelComponents | None
    notes: tuple[str, ...]
    config: NumberConfig

    @property
    def items(self) -> pd.Index:
        return self.labels.dropna().index

    @property
    def predictions(self) -> FloatArray:
        return self.model.transform.invert(self.model.location)

    @property
    def typical_errors(self) -> FloatArray:
        """By item, the scale of the model's residual in the units of the labels."""
        return self.model.scale / self.model.transform.compute_slope(self.predictions)


def assess_numbers(inputs: CleaningInputs, config: NumberConfig) -> NumberEvidence:
    """Predict each label out of fold, or take `inputs.predictions`, and estimate its error probability."""
    if inputs.method not in METHODS:
        raise InputError(
            f"For numbers, method must be one of {format_values(METHODS)}; got {inputs.method!r}."
        )
    labels, present = inputs.labels, inputs.labels.dropna()
    values, notes = present.to_numpy(np.float64), list[str]()
    if len(values) < config.min_row_count:
        raise InputError(f"Cleaning numbers needs at least {config.min_row_count} labels; got {len(values)}.")
    if missing_count := len(labels) - len(values):
        notes.append(f"Skipped {format_count(missing_count, 'item')} without a label.")
    sentinel_probability, is_at_limit = find_special_values(values, config)
    is_regular, decimals = (sentinel_probability == 0) & ~is_at_limit, count_decimals(values)
    if is_at_limit.any():
        notes.append(
            f"The {int(is_at_limit.sum()):,} labels of exactly {format_values(np.unique(values[is_at_limit]))} "
            "were treated as censored at a floor or ceiling, and were not assessed."
        )
    source: OutOfFoldRegressor | FloatArray
    if inputs.predictions is not None:
        if inputs.estimator is not None or inputs.groups is not None:
            raise InputError("classifier and groups apply to features, which pred_probs replace. Omit them.")
        source, components = _align_predictions(inputs.predictions, present.index, labels.index), None
    elif inputs.features is None:
        raise InputError("Pass features, or a model's out-of-fold predictions as pred_probs.")
    else:
        features = align_features(inputs.features, present.index, labels.index)
        if inputs.estimator is None and (copies := _find_label_copies(features, values)):
            features = features.drop(columns=copies)
            notes.append(
                emit_warning(f"Left out of the model, because of target leakage: {format_values(copies)}.")
            )
        groups = align_groups(inputs.groups, present.index, labels.index)
        source = OutOfFoldRegressor(
            features, is_regular, groups, inputs.estimator, inputs.seed, config.regressor
        )
        components, notes = source.components, [*notes, *source.notes]
    resolution = 0.0 if decimals is None else 10.0**-decimals
    model = fit_residual_model(values, is_regular, source, resolution, config)
    # The regression does not describe a floor or a ceiling, so such a label is its own prediction.
    model = replace(model, location=np.where(is_at_limit, model.transform.apply(values), model.location))
    errors = estimate_number_errors(values, model, is_regular, sentinel_probability, decimals, config)
    evidence = NumberEvidence(
        labels=labels,
        values=values,
        model=model,
        errors=errors,
        decimals=decimals,
        method=inputs.method,
        tolerance=inputs.tolerance,
        components=components,
        notes=tuple(notes),
        config=config,
    )
    return evidence if inputs.tolerance is None else _apply_tolerance(evidence, inputs.tolerance)


def score_with_cleanlab(evidence: NumberEvidence) -> FloatArray:
    """Return 1 minus cleanlab's label quality score for the predictions of `evidence`."""
    from cleanlab.regression.rank import get_label_quality_scores  # slow to import

    method = "outre" if len(evidence.values) <= MAX_OUTRE_ROWS else "residual"
    # The residual score is exp(-|residual|), which underflows in large units.
    scale = 1.0 if method == "outre" else evidence.values.std() or 1.0
    return np.asarray(
        1 - get_label_quality_scores(evidence.values / scale, evidence.predictions / scale, method=method)
    )


def _apply_tolerance(evidence: NumberEvidence, tolerance: float) -> NumberEvidence:
    """Multiply each error probability by the probability that the error exceeds `tolerance`."""
    errors, scale = evidence.errors, evidence.typical_errors
    distance = np.abs(evidence.values - errors.replacement)
    exceedance = stats.norm.cdf(distance - tolerance, scale=scale) + stats.norm.cdf(
        -distance - tolerance, scale=scale
    )
    errors = replace(
        errors,
        probability=errors.probability * exceedance,
        repair_probability=errors.repair_probability * exceedance,
    )
    return replace(evidence, errors=errors)


def _align_predictions(predictions: Any, items: pd.Index, all_items: pd.Index) -> FloatArray:
    table = set_item_index(to_pandas(predictions))
    table = table if isinstance(table, pd.Series | pd.DataFrame) else np.asarray(table)
    if isinstance(table, pd.DataFrame) and table.shape[1] > 1:
        table = table[table.columns.intersection(["prediction", "label"])[:1]]
    if table.ndim == 0 or table.shape[1:] not in ((), (1,)):
        raise InputError("For numbers, pred_probs must be one column, with a predicted value per item.")
    rows = find_rows(table, items, all_items, "predictions")[0][: len(items)]
    values = pd.to_numeric(pd.Series(np.ravel(table)[rows]), errors="coerce").to_numpy(np.float64)
    if not (is_finite := np.isfinite(values)).all():
        raise InputError(f"pred_probs has no finite number for the items {format_values(items[~is_finite])}.")
    return np.asarray(values)


def _find_label_copies(features: Any, values: FloatArray) -> list[Any]:
    """Find the numeric columns that are a monotonic function of `values`, errors included."""
    if not isinstance(features, pd.DataFrame) or not np.ptp(values):
        return []
    rows = slice(None, None, 1 + len(values) // MAX_SAMPLE_ROWS)
    ranks = features.iloc[rows].select_dtypes("number").rank().to_numpy(np.float64, na_value=np.nan)
    is_copy = (ranks == stats.rankdata(values[rows])[:, None]).all(axis=0)
    return (
        list(features.select_dtypes("number").columns[is_copy]) if features.shape[1] > is_copy.sum() else []
    )
