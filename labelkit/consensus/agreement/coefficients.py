"""`agreement`: the coefficients that suit a kind of answer, with intervals."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from labelkit.consensus.agreement.calculator import AgreementCalculator
from labelkit.consensus.agreement.ratio import Coefficient
from labelkit.core.arrays import FloatArray
from labelkit.core.errors import InputError, format_values
from labelkit.core.progress import report_progress
from labelkit.data.annotations import Annotations, to_annotations
from labelkit.data.codes import find_indices, to_index
from labelkit.data.kinds import LevelOrder
from labelkit.data.registry import get_kind

type MeasurementLevel = Literal["nominal", "ordinal", "interval"]


@dataclass(frozen=True, eq=False, repr=False)
class Agreement:
    """Inter-annotator agreement, on the items with votes from at least two.

    Attributes:
        table: value, low, high and reason for raw_agreement, krippendorff_alpha, fleiss_kappa, cohen_kappa
            and gwet_ac1. Ratings add weighted_kappa, gwet_ac2, icc and icc_of_mean; and icc_absolute and
            icc_consistency if everyone rated everything. Sets and continuous ratings have only those that apply.
            Spans and boxes have f1_exact and f1_overlap instead, here and in `by_class` and `by_pair`.
        prevalence: Each class's proportion of all votes.
        explanation: A one-sentence interpretation of the coefficients.

    Examples:
        >>> import labelkit as lk
        >>> votes = lk.Annotations.from_wide([["oak", "oak"], ["elm", "elm"], ["oak", "elm"], ["elm", "elm"]])
        >>> lk.agreement(votes).prevalence.to_dict()
        {'elm': 0.625, 'oak': 0.375}
    """

    table: pd.DataFrame
    prevalence: pd.Series
    explanation: str
    _calculator: AgreementCalculator

    @property
    def alpha(self) -> float:
        """Krippendorff's alpha; NaN where it is undefined, as for spans and boxes."""
        return float(self.table["value"].get("krippendorff_alpha", float("nan")))

    @cached_property
    def by_class(self) -> pd.DataFrame:
        """By class: its compared `votes`, the `agreement` of a second vote with one for it, and its own `alpha`."""
        return self._calculator.build_class_table()

    @cached_property
    def by_pair(self) -> pd.DataFrame:
        """By pair of the 100 annotators with most votes: shared items, exact agreement and Cohen's kappa.

        For ratings, kappa has quadratic weights.
        """
        return self._calculator.build_pair_table()

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={value:.3f}" for name, value in self.table["value"].items())
        return f"{type(self).__name__}({values})"


def get_table_formats(result: Agreement) -> tuple[Mapping[str, str], Mapping[str, str]]:
    """Return the formats of the columns of `result.by_class` and `result.by_pair` that a report shows."""
    return result._calculator.class_formats, result._calculator.pair_formats


@report_progress("Measuring agreement")
def agreement(
    votes: Annotations | pd.DataFrame, level: MeasurementLevel | None = None, order: LevelOrder = None
) -> Agreement:
    """Compute raw agreement, Krippendorff's alpha, Fleiss' and Cohen's kappa, Gwet's AC1 and AC2, and the ICC.

    With more than two annotators, Cohen's kappa is Conger's extension: chance agreement comes from the
    label frequencies of each pair with shared items.

    Args:
        votes: The votes.
        level: How alpha measures the distance between labels. By default it is interval for decimals, ordinal
            for other ratings, MASI for sets and nominal for the rest. Ordinal and interval add the coefficients
            for ratings, whose weights are quadratic.
        order: The classes from lowest to highest, for ordinal labels that are not numbers.

    Returns:
        The coefficients with 95% intervals, and their interpretation.

    Examples:
        >>> import labelkit as lk
        >>> votes = lk.Annotations.from_wide([["oak", "oak"], ["elm", "elm"], ["oak", "elm"], ["elm", "elm"]])
        >>> float(lk.agreement(votes).table.loc["raw_agreement", "value"])
        0.75
    """
    calculator = _create_calculator(votes, level, order)
    coefficients, prevalence = calculator.compute_coefficients(), calculator.compute_prevalence()
    table = pd.DataFrame(coefficients.values(), pd.Index(list(coefficients), name="coefficient"))
    return Agreement(table, prevalence, calculator.format_explanation(coefficients, prevalence), calculator)


@report_progress("Measuring agreement")
def krippendorff_alpha(
    votes: Annotations | pd.DataFrame, level: MeasurementLevel | None = None, order: LevelOrder = None
) -> Coefficient:
    """Compute only Krippendorff's alpha.

    Args:
        votes: As in `agreement`.
        level: The level of measurement, as in `agreement`.
        order: As in `agreement`.

    Returns:
        Its `value`, with a 95% interval from `low` to `high`.

    Examples:
        >>> import labelkit as lk
        >>> votes = lk.Annotations.from_wide([["oak", "oak"], ["elm", "elm"], ["oak", "elm"], ["elm", "elm"]])
        >>> round(lk.krippendorff_alpha(votes).value, 2)
        0.53
    """
    return _create_calculator(votes, level, order).compute_alpha()


def _create_calculator(
    votes: Annotations | pd.DataFrame, level: MeasurementLevel | None, order: LevelOrder
) -> AgreementCalculator:
    if level not in (None, "nominal", "ordinal", "interval"):
        raise InputError(f'level must be "nominal", "ordinal" or "interval", not {level!r}.')
    if level == "nominal" and order is not None:
        raise InputError('An order only matters at the level "ordinal" or "interval"; got level="nominal".')
    annotations = to_annotations(votes, "choice" if level == "nominal" or order is not None else None)
    calculator_type, values = get_kind(annotations.kind).auditor.agreement_calculator, annotations.values
    if level is None and (order is not None or values is not None):
        level = "interval" if order is None and annotations.classes.dtype.kind == "f" else "ordinal"
    if level is None or level == "nominal":
        return calculator_type(annotations)
    if values is None:
        values = _compute_class_positions(annotations.classes, level, order)
    return calculator_type(annotations, level, values)


def _compute_class_positions(classes: pd.Index, level: MeasurementLevel, order: LevelOrder) -> FloatArray:
    if order is None:
        positions = pd.to_numeric(classes, errors="coerce").to_numpy(np.float64, copy=True)
    else:
        indices = find_indices(to_index(list(dict.fromkeys(order))), classes)
        positions = np.where(indices >= 0, indices, np.nan)
    if np.isnan(positions).any():
        raise InputError(
            f"The {level} level needs a position for the labels {format_values(classes[np.isnan(positions)])}. "
            "Use numbers, or list all classes from lowest to highest as the order."
        )
    return np.asarray(positions)
