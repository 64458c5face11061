"""Chart specifications, which both matplotlib and the HTML report render."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from labelkit.core.arrays import FloatArray, normalize_rows

MAX_HEATMAP_CLASSES = 12
MAX_INTERVALS = 20
MAX_COLUMN_NAME_CHARACTERS = 14
HISTOGRAM_BIN_COUNT = 20
MAX_SCATTER_POINTS = 1_000
SCATTER_EXTREME_COUNT = 10


@dataclass(frozen=True, eq=False)
class Histogram:
    """The number of items in equal bins from 0 to 1."""

    counts: FloatArray
    x_label: str

    @classmethod
    def from_values(cls, values: pd.Series, x_label: str) -> Histogram:
        """Bin the non-missing `values`, clipped to [0, 1]."""
        return cls(
            np.histogram(values.dropna().clip(0, 1), HISTOGRAM_BIN_COUNT, (0, 1))[0].astype(np.float64),
            x_label,
        )

    def __add__(self, other: Histogram) -> Histogram:
        return Histogram(self.counts + other.counts, self.x_label)

    @property
    def y_max(self) -> int:
        """The upper limit of the y axis: an even, round number that is at least the largest count."""
        max_count = max(int(self.counts.max()), 1)
        unit = int(10 ** max(len(str(max_count)) - 2, 0))
        return next(step * unit for step in (2, 4, 10, 20, 30, 40, 60, 80, 100) if step * unit >= max_count)


@dataclass(frozen=True, eq=False)
class Heatmap:
    """A class-by-class matrix, limited to `MAX_HEATMAP_CLASSES` classes.

    Attributes:
        intensity: Each off-diagonal cell's proportion of its full row, divided by the largest (at least 0.2).
        class_count: The number of classes before truncation.
        is_proportion: Whether `cells` holds proportions of all items instead of counts.
    """

    cells: pd.DataFrame
    intensity: FloatArray
    y_label: str
    x_label: str
    class_count: int
    is_proportion: bool = False

    @classmethod
    def from_matrix(
        cls, matrix: pd.DataFrame, y_label: str, x_label: str, *, is_proportion: bool = False
    ) -> Heatmap:
        """Build a heatmap of the square `matrix`, keeping the classes of its largest off-diagonal cells."""
        values = matrix.to_numpy(np.float64)
        off_diagonal = values * (1 - np.eye(len(values)))
        row_order = np.argsort(-off_diagonal.max(axis=1), kind="stable")
        pairs = np.column_stack([row_order, off_diagonal.argmax(axis=1)[row_order]])
        kept_indices = np.sort(pd.unique(pairs.ravel())[:MAX_HEATMAP_CLASSES])
        proportions = (normalize_rows(values) * (off_diagonal > 0))[np.ix_(kept_indices, kept_indices)]
        intensity = proportions / max(proportions.max(), 0.2)
        return cls(
            matrix.iloc[kept_indices, kept_indices], intensity, y_label, x_label, len(values), is_proportion
        )

    @property
    def has_long_names(self) -> bool:
        return any(len(str(name)) > MAX_COLUMN_NAME_CHARACTERS for name in self.cells.columns)

    def format_cell(self, value: float) -> str:
        """Format `value` as a count or percentage, or as "" if it rounds to zero."""
        text = f"{value:.1%}" if self.is_proportion else f"{value:,.0f}"
        return "" if text in ("0", "0.0%") else text


@dataclass(frozen=True, eq=False)
class Intervals:
    """Point estimates with intervals. `rows` is indexed by name, with the proportions value, low and high."""

    rows: pd.DataFrame
    x_label: str

    @classmethod
    def from_table(cls, table: pd.DataFrame, column: str, x_label: str) -> Intervals:
        """Take the first `MAX_INTERVALS` complete rows of `column`, `{column}_low` and `{column}_high`."""
        rows = table[[column, f"{column}_low", f"{column}_high"]].set_axis(["value", "low", "high"], axis=1)
        return cls(rows.dropna().head(MAX_INTERVALS), x_label)


@dataclass(frozen=True, eq=False)
class Curve:
    """A curve with an interval band. `points` is indexed by x, with the proportions value, low and high.

    If `is_x_proportion`, the identity line is drawn as a reference; otherwise the x axis is logarithmic.
    """

    points: pd.DataFrame
    x_label: str
    y_label: str
    is_x_proportion: bool = True

    @classmethod
    def from_calibration(cls, bins: pd.DataFrame) -> Curve:
        """Build a reliability curve from `bins` with certainty, accuracy, accuracy_low and accuracy_high."""
        return cls(
            Intervals.from_table(bins.set_index("certainty"), "accuracy", "").rows, "Certainty", "Accuracy"
        )


@dataclass(frozen=True, eq=False)
class Scatter:
    """Points around the line y = 0. `points` has the columns x and y."""

    points: pd.DataFrame
    x_label: str
    y_label: str

    @classmethod
    def from_values(cls, x: FloatArray, y: FloatArray, x_label: str, y_label: str) -> Scatter:
        """Keep a fixed random sample of `MAX_SCATTER_POINTS` points, and those farthest from y = 0."""
        sample = np.random.default_rng(0).choice(len(x), min(len(x), MAX_SCATTER_POINTS), replace=False)
        rows = np.union1d(sample, np.abs(y).argsort()[-SCATTER_EXTREME_COUNT:])
        return cls(pd.DataFrame({"x": x[rows], "y": y[rows]}), x_label, y_label)

    @property
    def x_ticks(self) -> list[float]:
        """Five evenly spaced values that span x."""
        low, high = self.points["x"].min(), self.points["x"].max()
        margin = 0 if high > low else abs(low) or 1
        return [float(tick) for tick in np.linspace(low - margin, high + margin, 5)]

    @property
    def y_max(self) -> float:
        """The limit of the y axis, on both sides of 0."""
        return float(self.points["y"].abs().max()) or 1.0


type Chart = Histogram | Heatmap | Intervals | Curve | Scatter


def truncate_end(value: object, max_length: int = 40) -> str:
    """Convert `value` to at most `max_length` characters, replacing the end with an ellipsis."""
    text = str(value)
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def truncate_middle(name: object, max_length: int = 120) -> str:
    """Convert `name` to at most `max_length` characters, keeping the suffix, where similar names often differ."""
    text, half = str(name), max_length // 2
    return text if len(text) <= max_length else f"{text[: half - 1]}…{text[-half:]}"
