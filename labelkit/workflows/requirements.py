"""Rules on the metrics in summary.json, such as "alpha>=0.6", for a gate in CI."""

import math
import operator
import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

from labelkit.core.errors import InputError, format_values

_COMPARISONS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    ">": operator.gt,
    "<": operator.lt,
}
_RULE = re.compile(
    rf"\s*(\w+)(?:\((.*)\))?\s*({'|'.join(_COMPARISONS)})\s*([-+]?(?:\d+\.?\d*|\.\d+))\s*(%?)\s*", re.ASCII
)
_SYSTEM = "SYSTEM"  # in a path, the next name between a rule's parentheses


class SummaryMetric(NamedTuple):
    """A metric's key path in summary.json, and its range. `default_value` replaces a missing last key."""

    path: tuple[str | int, ...]
    min_value: float = 0
    max_value: float = math.inf
    default_value: float = math.nan
    is_count: bool = False
    requires_verdicts: bool = False
    requires_spot_check: bool = False

    def is_unverified_bound(self, summary: Mapping[str, Any]) -> bool:
        return self.requires_spot_check and not summary.get("verified")

    def bind_systems(self, names: list[str]) -> SummaryMetric:
        """Replace the placeholders in `path` by `names`."""
        remaining = iter(names)
        return self._replace(path=tuple(next(remaining) if key == _SYSTEM else key for key in self.path))

    def get_value(self, summary: Mapping[str, Any]) -> float:
        """Return the metric's value in `summary`, or NaN if it was not measured."""
        node: Any = summary
        if self.requires_verdicts and set(summary["verdicts"]) <= {"unknown"}:
            return math.nan
        try:
            for key in self.path[:-1]:
                node = node[key]
        except KeyError, TypeError:
            return math.nan
        try:
            return float(node[self.path[-1]])
        except KeyError, TypeError:
            return math.nan if node is None else self.default_value


def _build_count_metrics(*names: str) -> dict[str, SummaryMetric]:
    return {name: SummaryMetric((name,), is_count=True) for name in names}


def _build_interval_metrics(
    name: str, *path: str, min_value: float = 0, max_value: float = 1
) -> dict[str, SummaryMetric]:
    bounds = {name: "value", f"{name}_low": "low", f"{name}_high": "high"}
    return {name: SummaryMetric((*path, bound), min_value, max_value) for name, bound in bounds.items()}


def _build_system_metrics(name: str, *path: str) -> dict[str, SummaryMetric]:
    metrics = _build_interval_metrics(name, "systems", *path, min_value=-math.inf, max_value=math.inf)
    return {key: metric._replace(requires_spot_check=key != name) for key, metric in metrics.items()}


def _build_category_count_metrics(table: str, **keys: str) -> dict[str, SummaryMetric]:
    return {
        name: SummaryMetric((table, key), default_value=0, is_count=True, requires_verdicts=True)
        for name, key in keys.items()
    }


_ERROR_METRICS = {
    "error_rate": SummaryMetric(("estimated_error_rate",), max_value=1),
    "error_rate_low": SummaryMetric(("error_range", 0), max_value=1, requires_spot_check=True),
    "error_rate_high": SummaryMetric(("error_range", 1), max_value=1, requires_spot_check=True),
    "estimated_errors": SummaryMetric(("estimated_errors",), is_count=True),
}
_COEFFICIENTS = {
    "alpha": "krippendorff_alpha",
    **{name: name for name in ("raw_agreement", "fleiss_kappa", "cohen_kappa", "gwet_ac1")},
    **{name: name for name in ("weighted_kappa", "gwet_ac2", "icc", "f1_exact", "f1_overlap")},
}
_PROPORTION_METRICS = (
    *("accuracy", "balanced_accuracy", "auroc", "auprc", "calibration_error"),
    *("micro_f1", "macro_f1", "exact_match", "micro_average_precision", "macro_average_precision"),
)

METRICS_BY_COMMAND = {
    "audit": {
        **{
            name: metric
            for short, key in _COEFFICIENTS.items()
            for name, metric in _build_interval_metrics(short, "agreement", key, min_value=-1).items()
        },
        **_ERROR_METRICS,
        "mean_certainty": SummaryMetric(("mean_certainty",), max_value=1),
        **_build_count_metrics("regions"),
        "mean_error": SummaryMetric(("mean_error",)),
        "mean_error_low": SummaryMetric(("mean_error_range", 0)),
        "mean_error_high": SummaryMetric(("mean_error_range", 1)),
        **_build_count_metrics(
            "votes", "items", "annotators", "flagged", "tied", "random_checks", "too_fast"
        ),
        "copying_pairs": SummaryMetric(("copying_pairs",), is_count=True, requires_verdicts=True),
        **_build_category_count_metrics(
            "verdicts", good="good", weak="weak", spammers="spammer", adversarial="adversarial"
        ),
        **_build_category_count_metrics("trends", better="better", worse="worse", unclear="unclear"),
        **_build_system_metrics("score", "scores", _SYSTEM),
        **_build_system_metrics("difference", "differences", _SYSTEM, _SYSTEM),
        "open_comparisons": SummaryMetric(
            ("systems", "open_comparisons"), is_count=True, requires_spot_check=True
        ),
        "biased_judges": SummaryMetric(("systems", "biased_judges"), is_count=True),
    },
    "clean": {
        **_ERROR_METRICS,
        # A model's predictions give a lower bound without a spot check.
        "error_rate_low": SummaryMetric(("error_range", 0), max_value=1),
        **_build_count_metrics("items", "flagged", "random_checks"),
    },
    "evaluate": {
        **{
            name: metric
            for key in _PROPORTION_METRICS
            for name, metric in _build_interval_metrics(key, "metrics", key).items()
        },
        **_build_interval_metrics("log_loss", "metrics", "log_loss", max_value=math.inf),
        **_build_interval_metrics("mae", "metrics", "mae", max_value=math.inf),
        **_build_interval_metrics("rmse", "metrics", "rmse", max_value=math.inf),
        **_build_interval_metrics("r2", "metrics", "r2", min_value=-math.inf),
        **_build_count_metrics("items"),
    },
}
# The names that summary.json uses work too.
_METRIC_ALIASES = {"krippendorff_alpha": "alpha", "estimated_error_rate": "error_rate"}


class Requirement(NamedTuple):
    """A parsed `rule`: the metric `name`, a `comparison` operator and a `threshold`."""

    rule: str
    name: str
    metric: SummaryMetric
    comparison: str
    threshold: float

    @classmethod
    def from_rule(cls, rule: str, command: str) -> Requirement:
        """Parse `rule`, such as "alpha>=0.6", against the metrics of `command`."""
        if not (parts := _RULE.fullmatch(rule)):
            raise InputError(
                f"The condition {rule!r} is not a metric, one of {' '.join(_COMPARISONS)}, and a number. Write "
                'it in quotes, so that the shell does not interpret >: --require "items>=100".'
            )
        name, arguments, comparison, number, percent = parts.groups()
        name, metrics = name.lower(), METRICS_BY_COMMAND[command]
        for long, short in _METRIC_ALIASES.items():
            name = name.replace(long, short)
        if name not in metrics:
            suggestion = "".join(f" Did you mean {close}?" for close in get_close_matches(name, metrics, 1))
            names = ", ".join(name for name in metrics if not name.endswith(("_low", "_high")))
            raise InputError(
                f"The condition {rule!r} names no metric of {command}.{suggestion} There are: {names}."
            )
        metric, threshold = metrics[name], float(number + "e-2" * bool(percent))
        systems = [] if arguments is None else [each.strip() for each in arguments.split(",")]
        if len(systems) != (expected_count := metric.path.count(_SYSTEM)):
            usage = f"{name}({','.join([_SYSTEM] * expected_count)})".removesuffix("()")
            raise InputError(f"In the condition {rule!r}, write {usage}.")
        metric = metric.bind_systems(systems)
        if percent and metric.is_count:
            raise InputError(
                f"In the condition {rule!r}, {name} is a count. Give a number, not a percentage."
            )
        if not metric.min_value <= threshold <= metric.max_value:
            value_range = (
                f"{metric.min_value:g} or more"
                if math.isinf(metric.max_value)
                else f"from {metric.min_value:g} to 1"
            )
            raise InputError(
                f"The condition {rule!r} is always true or always false: {name} is {value_range}."
            )
        return cls(rule.strip(), name, metric, comparison, threshold)

    def describe_failure(self, summary: Mapping[str, Any]) -> str | None:
        """Return why `summary` fails the rule, or None if it passes. An unmeasured metric fails."""
        value, compare = self.metric.get_value(summary), _COMPARISONS[self.comparison]
        if self.metric.is_unverified_bound(summary):
            return (
                f"{self.rule}: {self.name} could not be measured on this input. It needs a spot check, passed as "
                "--random-gold (random_gold= in Python)."
            )
        if math.isnan(value) and self.metric.path[0] == "systems" and (systems := summary.get("systems")):
            names = format_values(systems["scores"], 10)
            return f"{self.rule}: {self.name} could not be measured on this input. The systems are {names}."
        if math.isnan(value):
            return f"{self.rule}: {self.name} could not be measured on this input."
        if compare(value, self.threshold):
            return None
        rounded = round(value, 3)
        formatted = str(value if compare(rounded, self.threshold) else rounded).removesuffix(".0")
        return f"{self.rule}: {self.name} is {formatted}."


def parse_requirements(rules: Iterable[str], command: str) -> list[Requirement]:
    """Parse `rules` on the metrics of `command`, raising `InputError` for an invalid one."""
    return [Requirement.from_rule(rule, command) for rule in rules]
