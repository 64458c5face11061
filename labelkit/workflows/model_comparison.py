"""The result of `evaluate` for several models."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from math import comb
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from labelkit.data.protocols.scores import ComparableScores
from labelkit.report.evaluation import (
    build_verification_finding,
    build_winner_finding,
    generate_comparison_sections,
)
from labelkit.report.findings.common import Finding
from labelkit.report.page import Page
from labelkit.workflows.results import WorkflowResult

if TYPE_CHECKING:
    from labelkit.workflows.evaluate import Evaluation


@dataclass(frozen=True, eq=False, repr=False)
class ModelComparison(WorkflowResult):
    """The result of `evaluate` for several models, on the items that all of them predict.

    Models are named after their files. Differences are paired by item, so they can be significant although the
    models' own intervals overlap. They cover every metric that both models have, except calibration error. `save`
    writes differences.csv, metrics.csv and, except for numbers, classes.csv.

    Attributes:
        models: Each model's `Evaluation`, by name.
        differences: A row per metric and pair: metric, first, second, difference (first minus second), low, high,
            better (a name, or missing if the interval contains 0) and verified. A metric's 95% intervals hold for
            all pairs together. With `random_gold`, only a verified row names a better model, and the column `given`
            has the difference against the given labels.
        omitted_item_count: The number of labeled items that some model does not predict.
        notes: How the inputs were interpreted, and what was not scored.
        input_paths: The files that were read, which `save` never replaces.

    Examples:
        >>> import labelkit as lk
        >>> truth = ["oak", "elm"] * 20
        >>> comparison = lk.evaluate({"new": truth, "old": ["oak"] * 40}, truth)
        >>> comparison.best, comparison.differences["difference"].tolist()
        ('new', [0.5, 0.5])
    """

    models: Mapping[str, Evaluation]
    differences: pd.DataFrame
    omitted_item_count: int
    notes: tuple[str, ...]
    input_paths: tuple[Path, ...]

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """`Evaluation.metrics`, by model and metric."""
        return pd.concat({name: model.metrics for name, model in self.models.items()}, names=["model"])

    @property
    def best(self) -> str | None:
        """The model that is better than every other in the main metric, or None if none is significantly better."""
        win_count = (self._main_differences["better"] == self._leader).sum()
        return self._leader if win_count == len(self.models) - 1 else None

    @property
    def spot_check(self) -> pd.DataFrame:
        """As `Evaluation.spot_check`."""
        return self._first_model.spot_check

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The contents of summary.json."""
        return {
            "command": "evaluate",
            "items": len(self._first_model.errors),
            "omitted_items": self.omitted_item_count,
            "random_checks": self._first_model.random_check_count,
            "best": self.best,
            "headline": self.findings[0].headline,
            "differences": self.differences.to_dict("records"),
            "models": {
                name: {key: value for key, value in model.summary.items() if key not in ("command", "notes")}
                for name, model in self.models.items()
            },
            "notes": list(self.notes),
        }

    @property
    def findings(self) -> list[Finding]:
        """What the result means, most important first. Each has a `headline` and a next `step`."""
        return [
            build_winner_finding(self._main_differences, self._leader),
            build_verification_finding(
                self._first_model, self.metrics.droplevel("model"), self._first_model.random_check_count
            ),
        ]

    def unmet(self, *rules: str) -> list[str]:
        """Return a line for each of `rules` and each model that fails it."""
        return [f"{name}: {line}" for name, model in self.models.items() for line in model.unmet(*rules)]

    @property
    def _first_model(self) -> Evaluation:
        return next(iter(self.models.values()))

    @property
    def _main_differences(self) -> pd.DataFrame:
        return self.differences[self.differences["metric"] == self.differences["metric"].iloc[0]]

    @property
    def _leader(self) -> str:
        """The model with the most significant wins, and then the best value of the main metric."""
        winners = self._main_differences["better"]
        scores = self._first_model._scores
        sign = (
            -1
            if isinstance(scores, ComparableScores) and scores.metrics.index[0] in scores.loss_metrics
            else 1
        )
        return max(
            self.models,
            key=lambda name: ((winners == name).sum(), sign * self.models[name].metrics["value"].iloc[0]),
        )

    def _build_page(self) -> Page:
        sections = list(generate_comparison_sections(self.differences, self.metrics.reset_index()))
        for index, (name, model) in enumerate(self.models.items()):
            sections += [
                replace(section, name=f"slices-{index}", title=f"{section.title}: {name}")
                for section in model._slice_sections
            ]
        sizes = {"Models": len(self.models), "Items": len(self._first_model.errors)}
        return Page("Model comparison", self.input_paths, sizes, self.findings, sections, self.notes)

    def _get_tables(self) -> Mapping[str, pd.DataFrame]:
        classes = pd.concat({name: model.by_class for name, model in self.models.items()}, names=["model"])
        return {
            "differences": self.differences,
            "metrics": self.metrics.reset_index(),
            **({"classes": classes.reset_index()} if len(classes) else {}),
            "spot_check": self.spot_check,
        }

    def __repr__(self) -> str:
        verdict = "no significant best" if self.best is None else f"best {self.best!r}"
        return f"ModelComparison({len(self.models)} models on {len(self._first_model.errors):,} items, {verdict})"


def build_difference_table(scores: Mapping[str, ComparableScores]) -> pd.DataFrame:
    """Build `ModelComparison.differences` from the `scores` of each model, by name."""
    tables = []
    for first, second in combinations(scores, 2):
        table = scores[first].estimate_differences(scores[second], comb(len(scores), 2))
        signs, first_metrics = table.pop("sign"), scores[first].metrics
        is_significant = (table["low"] > 0) | (table["high"] < 0)
        better = (signs * table["difference"] > 0).map({True: first, False: second})
        table = table.assign(
            better=better.where(is_significant), verified=first_metrics.get("verified", False)
        )
        if "given" in first_metrics:
            table["given"] = first_metrics["given"] - scores[second].metrics["given"]
            table["better"] = table["better"].where(table["verified"])
        table.insert(0, "first", first)
        table.insert(1, "second", second)
        tables.append(table)
    differences = pd.concat(tables)
    return differences.loc[differences.index.unique()].reset_index()
