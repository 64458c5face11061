"""CrowdTeacher (Sotoodeh, Xiong and Ho 2021)."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from labelkit.core.arrays import FloatArray
from labelkit.core.errors import InputError, emit_warning
from labelkit.core.progress import report_progress
from labelkit.core.seeds import RandomState
from labelkit.data.alignment import Features
from labelkit.data.registry import DEFAULT_KIND
from labelkit.encoders.features import convert_to_frame, embed_features, resolve_image_paths
from labelkit.encoders.records import (
    EncoderRecord,
    embed_with_records,
    relocate_encoders,
    restore_column_names,
)
from labelkit.training.answer_targets import (
    LABEL_SET_KIND,
    NUMBER_KIND,
    align_label_set_targets,
    align_number_targets,
)
from labelkit.training.coteaching import CrowdTeacherObjective
from labelkit.training.estimator import NetworkClassifier, NetworkEstimator
from labelkit.training.likelihoods import Bernoulli, Gaussian, Likelihood
from labelkit.training.loop import Objective
from labelkit.training.recipe import EMBEDDING_RECIPE, EMBEDDING_REGRESSION_RECIPE, Recipe, resolve_recipe
from labelkit.training.storage import ModelState, read_model_state, write_model_state
from labelkit.training.synthesizers import Synthesizer, resolve_synthesizer
from labelkit.training.table import FeatureTable
from labelkit.training.targets import Targets


class BaseCrowdTeacher(NetworkEstimator):
    """The options, encoders, objective and model file that `CrowdTeacher` and `CrowdTeacherRegressor` share."""

    kind_: str
    _embedding_recipe = EMBEDDING_RECIPE

    def __init__(
        self,
        *,
        alpha: float | None = None,
        width: int | None = None,
        epochs: int | None = None,
        forget_rate: float | None = None,
        synthesizer: str | Synthesizer = "copula",
        recipe: str | Recipe = "default",
        encoder: str | Path | None = None,
        device: str = "auto",
        random_state: RandomState = 0,
    ) -> None:
        super().__init__(recipe=recipe, device=device, random_state=random_state)
        self.alpha = alpha
        self.width = width
        self.epochs = epochs
        self.forget_rate = forget_rate
        self.synthesizer = synthesizer
        self.encoder = encoder

    @classmethod
    def paper(cls, **options: Any) -> Self:
        """Create the published configuration, which the paper trains on the Dawid-Skene consensus."""
        return cls(recipe="paper", **options)

    @report_progress("Saving")
    def save(self, path: str | Path) -> None:
        """Write the model and its preprocessing to the safetensors file `path`."""
        check_is_fitted(self, "_networks")
        state = ModelState(
            kind=self.kind_,
            options=self.get_params(deep=False),
            likelihood=self._likelihood,
            classes=getattr(self, "classes_", np.empty(0)),
            preprocessor=self._preprocessor,
            networks=self._networks,
            encoders=self.encoders_,
            raw_columns=self._raw_columns,
            feature_count=getattr(self, "n_features_in_", None),
            feature_names=list(getattr(self, "feature_names_in_", ())),
            history=self.history_,
            notes=self.notes_,
        )
        write_model_state(state, Path(path))

    @classmethod
    @report_progress("Loading the model")
    def load(cls, path: str | Path, encoder: str | Path | None = None) -> Self:
        """Read a file that `save` wrote. Loading never runs code from it.

        Args:
            path: The model file.
            encoder: For a model whose encoder is not on this machine: "auto" downloads it, or pass its directory.
                Any other encoder raises `InputError`.
        """
        state = read_model_state(Path(path))
        model = cls(**state.options)
        model._set_outputs(state.likelihood, state.classes)
        model.kind_ = state.kind
        model._preprocessor, model._networks = state.preprocessor, state.networks
        model.history_, model.notes_ = state.history, state.notes
        model.encoders_ = state.encoders if encoder is None else relocate_encoders(state.encoders, encoder)
        model._raw_columns, model.n_features_in_ = state.raw_columns, state.feature_count
        if state.feature_names:
            model.feature_names_in_ = np.array(state.feature_names, dtype=object)
        return model

    def feature_kinds(self) -> dict[str, str]:
        """Return the type of each training column: number, category, date, text, image or constant."""
        return super().feature_kinds() | {name: record.modality for name, record in self.encoders_.items()}

    def _embed_for_fit(self, features: Features) -> tuple[Features, list[str]]:
        embedded = embed_features(features, self.encoder)
        self.encoders_ = {
            name: EncoderRecord.from_checkpoint(checkpoint)
            for name, checkpoint in embedded.checkpoints.items()
        }
        self._raw_columns = (
            list(resolve_image_paths(convert_to_frame(features), ())) if self.encoders_ else []
        )
        return embedded.features, [*embedded.info_messages, *map(emit_warning, embedded.warning_messages)]

    def _restore_column_names(self, features: Features) -> Features:
        return restore_column_names(features, self._raw_columns) if self.encoders_ else features

    def _embed_for_prediction(self, features: Features) -> Features:
        if not self.encoders_:
            return features
        embedded = embed_with_records(self._restore_column_names(features), self.encoders_)
        for message in embedded.warning_messages:
            emit_warning(message)
        return embedded.features

    def _resolve_recipe(self, has_embeddings: bool = False) -> Recipe:
        overrides = {name: getattr(self, name) for name in ("alpha", "width", "epochs", "forget_rate")}
        return replace(
            resolve_recipe(self.recipe, has_embeddings, self._embedding_recipe),
            **{name: value for name, value in overrides.items() if value is not None},
        )

    def _build_objective(
        self, table: FeatureTable, targets: Targets, recipe: Recipe, rng: np.random.Generator
    ) -> Objective:
        objective = CrowdTeacherObjective(table, targets, recipe, self._config, self.device, rng)
        objective.configure_perturbation(
            resolve_synthesizer(self.synthesizer), self._compute_perturbation_scale(targets)
        )
        return objective

    def _compute_perturbation_scale(self, targets: Targets) -> FloatArray:
        return targets.certainty


class CrowdTeacher(BaseCrowdTeacher, NetworkClassifier):
    """Co-teaching with two networks of unequal width, on rows that are perturbed in proportion to their certainty.

    By default, its predictions are averaged with those of a ridge regression on random features.
    It accepts arrays, sparse matrices, and tables of numbers, categories, dates, text and missing values. With an
    encoder, it also accepts image paths.

    For label sets, `y` is a 0/1 matrix with a column per class, a collection of classes per row, or a result for
    label sets. `predict` then returns a 0/1 matrix, and `predict_proba` the probability that each class applies.

    Args:
        alpha: How far a row with certainty 1 moves toward its synthetic partner.
        width: Hidden units of the wider network.
        epochs: Passes over the rows.
        forget_rate: The proportion of each batch that co-teaching excludes.
        synthesizer: "copula"; SDV's "sdv-copula", "ctgan" or "tvae"; or your own `Synthesizer`.
        recipe: "default", "paper", or a `Recipe`. It supplies the parameters above that are None.
        encoder: Embeds the texts and images, as in `embed`. The fitted model records its identity.
        device: "auto" uses a GPU where there is one and the job is large. Or name a torch device.
        random_state: On the CPU, the same seed gives the same model.

    Attributes:
        classes_: The sorted classes, or the columns of a 0/1 matrix.
        encoders_: By embedded column: the encoder's `name`, `revision`, `modality` and the `digest` of its files.
        kind_: The kind of the labels, by which `labelkit predict` selects its output.

    Examples:
        >>> import labelkit as lk, sklearn.datasets
        >>> X, y = sklearn.datasets.load_iris(return_X_y=True)
        >>> model = lk.CrowdTeacher(epochs=30).fit(X, y, certainty=[0.9] * 150)
        >>> model.predict(X[[0, 120]]).tolist()
        [0, 2]
    """

    @report_progress("Predicting")
    def predict(self, X: Features) -> np.ndarray:
        """Return the most probable class for each row of `X`; or for label sets, a 0/1 column per class."""
        check_is_fitted(self, "classes_")
        if isinstance(self._likelihood, Bernoulli):
            return (self.predict_proba(X) > 0.5).astype(np.int64)
        return super().predict(X)

    def _align_targets(self, X: Features, y: Any, certainty: Any) -> tuple[Features, Targets]:
        return align_label_set_targets(self, X, y, certainty) or super()._align_targets(X, y, certainty)

    def _set_outputs(self, likelihood: Likelihood, classes: np.ndarray) -> None:
        if isinstance(likelihood, Gaussian):
            raise InputError("The model predicts numbers. Load it with CrowdTeacherRegressor.load.")
        super()._set_outputs(likelihood, classes)
        self.kind_ = LABEL_SET_KIND if isinstance(likelihood, Bernoulli) else DEFAULT_KIND

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class CrowdTeacherRegressor(RegressorMixin, BaseCrowdTeacher):  # type: ignore[misc]
    """`CrowdTeacher` for numbers, with the same parameters. It minimizes squared error, weighted by certainty.

    `y` holds numbers, or is a `Ratings`, or an `Audit` or a `Cleaning` of numbers.

    Examples:
        >>> import labelkit as lk, sklearn.datasets
        >>> X, y = sklearn.datasets.load_diabetes(return_X_y=True)
        >>> lk.CrowdTeacherRegressor(epochs=30).fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.45
        True
    """

    _likelihood: Gaussian
    _embedding_recipe = EMBEDDING_REGRESSION_RECIPE

    @report_progress("Predicting")
    def predict(self, X: Features) -> FloatArray:
        """Return the expected number for each row of `X`, in the units of the training labels."""
        return self._predict_means(X)[:, 0] * self._likelihood.scale + self._likelihood.offset

    def _align_targets(self, X: Features, y: Any, certainty: Any) -> tuple[Features, Targets]:
        return align_number_targets(self, X, y, certainty)

    def _set_outputs(self, likelihood: Likelihood, classes: np.ndarray) -> None:
        if not isinstance(likelihood, Gaussian):
            raise InputError("The model predicts classes. Load it with CrowdTeacher.load.")
        self._likelihood, self.kind_ = likelihood, NUMBER_KIND
