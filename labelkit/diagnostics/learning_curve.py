"""Learning curves, and the training size that a target accuracy requires."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from labelkit.charts.display import Plottable, render_notebook_html
from labelkit.charts.specs import Chart, Curve
from labelkit.core.arrays import FloatArray, IntArray
from labelkit.core.errors import InputError
from labelkit.core.progress import report_progress, track_progress
from labelkit.core.seeds import RandomState, create_generator
from labelkit.data.alignment import Features, align_features, take_rows
from labelkit.data.labels import build_labels
from labelkit.data.tables import to_pandas
from labelkit.diagnostics.config import DEFAULT_CURVE_CONFIG, CurveConfig
from labelkit.diagnostics.extrapolation import extrapolate_power_law, extrapolate_saturating_power_law
from labelkit.encoders.features import EncoderName, add_embeddings
from labelkit.models.base_learners import build_linear_model
from labelkit.models.encoding import TableEncoder
from labelkit.models.folds import assign_duplicate_groups, assign_folds, hash_encoded_rows

type CurveShape = Literal["line", "saturating"]

MIN_ROWS = 100
MAX_REPEATED_CV_ROWS = 20_000  # up to this size, cross-validation is repeated twice
_EXTRAPOLATORS = {"line": extrapolate_power_law, "saturating": extrapolate_saturating_power_law}


class DataNeeded(NamedTuple):
    """The result of `LearningCurve.data_needed`.

    Attributes:
        verdict: "reached", "reachable", "not reachable" or "cannot tell".
        items: The estimated training size; infinite if beyond the extrapolation limit.
        low: The most optimistic estimate of `items`.
        high: The most pessimistic estimate of `items`.
        explanation: The verdict as a sentence.
    """

    verdict: str
    items: float
    low: float
    high: float
    explanation: str


@dataclass(frozen=True, eq=False, repr=False)
class LearningCurve(Plottable):
    """The result of `learning_curve`.

    Attributes:
        errors: Held-out errors, with a row per repeat and a column per training size.
        n_items: The number of labeled items.
        shape: The default extrapolation model of `predict`.

    Examples:
        >>> import labelkit as lk, sklearn.datasets
        >>> curve = lk.learning_curve(*sklearn.datasets.load_iris(return_X_y=True))
        >>> curve.predict([1_000]).columns.tolist()
        ['accuracy', 'low', 'high']
    """

    errors: pd.DataFrame
    n_items: int
    shape: CurveShape
    config: CurveConfig = DEFAULT_CURVE_CONFIG

    @property
    def table(self) -> pd.DataFrame:
        """By training size: the mean accuracy, and its standard error over the repeats."""
        return pd.DataFrame({"accuracy": 1 - self.errors.mean(), "standard_error": self.errors.sem()})

    def predict(self, sizes: Any, shape: CurveShape | None = None) -> pd.DataFrame:
        """Extrapolate the accuracy to the training `sizes`, with `shape` or else the curve's own.

        Returns:
            By size: `accuracy`, and `low` and `high`, an estimated range over both shapes that is not a bound.
        """
        query_sizes, measured = (
            np.atleast_1d(sizes).astype(np.float64),
            self.errors.columns.to_numpy(np.float64),
        )
        value = _EXTRAPOLATORS[shape or self.shape](
            measured, self.errors.mean().to_numpy()[None], query_sizes
        )[0]
        samples = [fit(measured, self._bootstrap_curves, query_sizes) for fit in _EXTRAPOLATORS.values()]
        worst = np.quantile(samples, 0.95, axis=1).max(axis=0)
        best = np.quantile(samples, 0.05, axis=1).min(axis=0)
        errors = {"accuracy": value, "low": np.maximum(worst, value), "high": np.minimum(best, value)}
        return (1 - pd.DataFrame(errors, pd.Index(query_sizes, name="size"))).clip(0, 1)

    def data_needed(self, target: float) -> DataNeeded:
        """Estimate the number of training items that reaches the accuracy `target`.

        Returns:
            The estimate as `items`, from `low` to `high`, and a `verdict`. It is "reached" if the current data
            suffices. Otherwise it is "reachable", "cannot tell" or "not reachable" if all, part or none of the
            estimated range reaches `target` within 100 times the data.
        """
        if not 0 < target < 1:
            raise InputError(f"target must be an accuracy between 0 and 1, such as 0.9; got {target}.")
        largest, accuracy = self.errors.columns[-1], self.table["accuracy"].iloc[-1]
        factor = self.config.max_extrapolation_factor
        smallest = self.errors.columns[0] if accuracy >= target else largest + 1
        curve = self.predict(np.geomspace(smallest, factor * largest, 300))
        items, low, high = (
            np.ceil(curve.index[curve[c] >= target].to_numpy().min(initial=np.inf))
            for c in ("accuracy", "high", "low")
        )
        if accuracy >= target:
            verdict, text = "reached", f"It is already reached: {largest:,} items give {accuracy:.1%}."
            items, low, high = (min(size, largest) for size in (items, low, high))
        elif np.isinf(low):
            verdict, best = "not reachable", curve["high"].iloc[-1]
            text = f"By the most optimistic extrapolation, {factor} times the data gives an estimated {best:.1%}."
        elif np.isinf(high):
            verdict = "cannot tell"
            text = f"The most optimistic estimate is {low:,.0f} items, but the curve may plateau below the target."
        else:
            verdict = "reachable"
            text = (
                f"It needs an estimated {items:,.0f} items. "
                f"Other extrapolations give {low:,.0f} to {high:,.0f}."
            )
        return DataNeeded(verdict, float(items), float(low), float(high), text)

    @property
    def charts(self) -> dict[str, Chart]:
        """The charts of `plot`: "accuracy", measured and extrapolated to ten times the training size."""
        measured = self.table["accuracy"]
        extrapolated = self.predict(measured.index[-1] * np.array([2, 5, 10])).rename(
            columns={"accuracy": "value"}
        )
        points = pd.concat([pd.DataFrame(dict.fromkeys(extrapolated, measured)), extrapolated])
        x_label = "Training items (shaded: extrapolated)"
        return {"accuracy": Curve(points, x_label, "Accuracy", is_x_proportion=False)}

    def __repr__(self) -> str:
        accuracy = self.table["accuracy"]
        return f"LearningCurve(accuracy {accuracy.iloc[-1]:.1%} at {accuracy.index[-1]:,} training items)"

    def _repr_html_(self) -> str:
        return render_notebook_html("Learning curve", {"By training size": self.table})

    @cached_property
    def _bootstrap_curves(self) -> FloatArray:
        """Mean curves of resampled repeats, plus binomial noise because all repeats share the same rows."""
        rng, errors = np.random.default_rng(0), self.errors.to_numpy()
        sample_count, final_error = self.config.bootstrap_sample_count, errors[:, -1].mean()
        means = errors[rng.integers(len(errors), size=(sample_count, len(errors)))].mean(axis=1)
        standard_error = np.sqrt(final_error * (1 - final_error) / self.n_items)
        return np.asarray(means + rng.normal(size=(sample_count, 1)) * standard_error)


@report_progress("Measuring the learning curve")
def learning_curve(
    features: Features,
    labels: Any,
    classifier: Any = None,
    *,
    shape: CurveShape = "saturating",
    encoder: EncoderName = None,
    random_state: RandomState = 0,
    config: CurveConfig = DEFAULT_CURVE_CONFIG,
) -> LearningCurve:
    """Measure the held-out accuracy of one classifier on repeated subsamples of increasing size.

    Args:
        features: A row per item.
        labels: A label per item.
        classifier: A scikit-learn classifier. The default is logistic regression on the encoded features.
        shape: "line", of log error on log size, or "saturating", a power law with a floor.
        encoder: Embeds the texts and images, as in `embed`.
        random_state: The seed.
        config: The training sizes, fold count and extrapolation limit.

    Returns:
        The curve, which can `predict` accuracies and tell the `data_needed`.

    Examples:
        >>> import labelkit as lk, sklearn.datasets
        >>> X, y = sklearn.datasets.load_iris(return_X_y=True)
        >>> lk.learning_curve(X, y).data_needed(0.9).verdict
        'reached'
    """
    if shape not in _EXTRAPOLATORS:
        raise InputError(f'shape must be "line" or "saturating"; got {shape!r}.')
    features = to_pandas(features)
    given = build_labels(labels, index_source=features)
    if len(given.codes) < MIN_ROWS or len(given.classes) < 2:
        raise InputError(f"A learning curve needs at least {MIN_ROWS} labeled rows and two classes.")
    table = align_features(features, given.items, given.all_items)
    table = add_embeddings(table, encoder, keep_text=False)
    encoded, rng = TableEncoder.fit(table).transform(table), create_generator(random_state)
    if classifier is None:
        table = encoded.to_matrix()
        classifier = build_linear_model(table)
    seeds = rng.integers(2**31, size=2 if len(given.codes) <= MAX_REPEATED_CV_ROWS else 1)
    groupings = (assign_duplicate_groups(hash_encoded_rows(encoded, int(seed))) for seed in seeds)
    folds = [assign_folds(groups, given.codes, config.fold_count) for groups in groupings]
    splits = [
        (np.flatnonzero(fold != f), np.flatnonzero(fold == f)) for fold in folds for f in np.unique(fold)
    ]
    largest = min(len(train) for train, _ in splits)
    smallest = min(max(largest / config.size_ratio, config.min_size), largest / 2)
    sizes = np.unique(np.geomspace(smallest, largest, config.size_count).round().astype(int))

    def measure_error(train: IntArray, test: IntArray) -> float:
        predicted = given.codes[train[0]]
        if (given.codes[train] != predicted).any():
            model = clone(classifier).fit(take_rows(table, train), given.codes[train])
            predicted = model.predict(take_rows(table, test))
        return float(np.mean(predicted != given.codes[test]))

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        errors = [
            [measure_error(rng.permutation(train)[:size], test) for size in sizes]
            for train, test in track_progress(splits, "Subsampling")
        ]
    return LearningCurve(
        pd.DataFrame(errors, columns=pd.Index(sizes, name="size")), len(given.codes), shape, config
    )
