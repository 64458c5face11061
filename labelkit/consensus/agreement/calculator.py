"""Selection of the agreement coefficients that apply to a set of annotations."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from labelkit.consensus.agreement import tables
from labelkit.consensus.agreement.nominal import NominalAgreement
from labelkit.consensus.agreement.numeric import NumericAgreement
from labelkit.consensus.agreement.ratio import Coefficient
from labelkit.core.arrays import FloatArray
from labelkit.data.annotations import Annotations

# Above both, the explanation attributes a low alpha to class imbalance.
MIN_AC1_EXCESS = 0.25
MIN_IMBALANCE_RATIO = 2


@dataclass(frozen=True, eq=False)
class AgreementCalculator:
    """Agreement on single classes. A kind with another distance between answers subclasses it.

    Attributes:
        level: "nominal", "ordinal" or "interval".
        class_values: The number of each of `annotations.classes`; None at the nominal level.
        class_formats: The report's columns of `Agreement.by_class`, with their formats. The last orders the rows.
        pair_formats: The same for `Agreement.by_pair`.
    """

    class_formats: ClassVar = {"votes": "{:,}", "agreement": "{:.0%}", "alpha": "{:z.2f}"}
    pair_formats: ClassVar = {"kappa": "{:z.2f}"}

    annotations: Annotations
    level: str = "nominal"
    class_values: FloatArray | None = None

    @cached_property
    def nominal(self) -> NominalAgreement:
        return NominalAgreement(self.annotations.votes)

    @cached_property
    def numeric(self) -> NumericAgreement | None:
        values = self.class_values
        return None if values is None else NumericAgreement.from_values(self.nominal, values)

    @property
    def is_discrete(self) -> bool:
        """Whether an exact match of two answers is meaningful."""
        return True

    @property
    def distance_description(self) -> str:
        """The phrase that names alpha's distance in the explanation; empty for the nominal distance."""
        return "" if self.numeric is None else f"at the {self.level} level"

    @cached_property
    def class_indicators(self) -> tuple[pd.Index, sparse.csr_array]:
        """The classes, and an indicator matrix of shape (distinct_answer_count, class_count)."""
        answers = self.annotations.classes
        classes = answers if self.is_discrete else answers[:0]
        return classes, sparse.eye_array(len(answers), len(classes), format="csr")

    def compute_alpha(self) -> Coefficient:
        """Compute Krippendorff's alpha at `level`."""
        if self.numeric is None:
            return self.nominal.compute_nominal_alpha()
        return (self.numeric.to_midranks() if self.level == "ordinal" else self.numeric).compute_alpha()

    def compute_coefficients(self) -> dict[str, Coefficient]:
        """Compute the rows of `Agreement.table`, by name."""
        nominal, numeric = self.nominal, self.numeric
        coefficients = {"krippendorff_alpha": self.compute_alpha()}
        if self.is_discrete:
            coefficients = {
                "raw_agreement": nominal.compute_raw_agreement(),
                **coefficients,
                "fleiss_kappa": nominal.compute_fleiss_kappa(),
                "cohen_kappa": nominal.compute_cohen_kappa(),
                "gwet_ac1": nominal.compute_gwet_ac1(),
            }
        if numeric is not None:
            coefficients["weighted_kappa"] = numeric.compute_weighted_kappa()
            if self.is_discrete:
                coefficients["gwet_ac2"] = numeric.compute_gwet_ac2()
            coefficients |= numeric.compute_intraclass_correlations()
        return coefficients

    def compute_prevalence(self) -> pd.Series:
        """Compute `Agreement.prevalence`."""
        classes, indicators = self.class_indicators
        answer_totals = self.annotations.votes.item_class_matrix.sum(axis=0)
        return pd.Series(answer_totals @ indicators / answer_totals.sum(), classes, name="prevalence")

    def build_class_table(self) -> pd.DataFrame:
        """Build `Agreement.by_class`."""
        classes, indicators = self.class_indicators
        return tables.compute_class_agreement(self.annotations.votes, indicators, classes)

    def build_pair_table(self) -> pd.DataFrame:
        """Build `Agreement.by_pair`."""
        positions = None if self.numeric is None else self.numeric.positions
        return tables.compute_pairwise_agreement(
            self.annotations.votes, self.annotations.annotators, positions
        )

    def format_explanation(self, coefficients: dict[str, Coefficient], prevalence: pd.Series) -> str:
        """Write `Agreement.explanation`."""
        alpha = coefficients["krippendorff_alpha"]
        if np.isnan(alpha.value):
            return f"Agreement: {alpha.reason}"
        if distance := self.distance_description:
            return (
                f"Krippendorff's alpha {distance} is {alpha.value:z.2f}, where 0 is chance and 1 is perfect."
            )
        raw, gwet = coefficients["raw_agreement"], coefficients["gwet_ac1"]
        text = f"Two votes on one item agree {raw.value:.0%} of the time. Krippendorff's alpha is {alpha.value:z.2f}"
        if (
            gwet.value - alpha.value > MIN_AC1_EXCESS
            and prevalence.max() > MIN_IMBALANCE_RATIO * prevalence.nlargest(2).min()
        ):
            return (
                f"{text}, but {prevalence.max():.0%} of votes are for one class, which lowers alpha and kappa. "
                f"Gwet's AC1 is robust to class imbalance and is {gwet.value:z.2f}."
            )
        return f"{text}, where 0 is chance and 1 is perfect."
