"""The scikit-learn estimators that CrowdTeacher and its baselines extend."""

from abc import abstractmethod
from copy import deepcopy
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from labelkit.core.arrays import FloatArray
from labelkit.core.backends import get_backend
from labelkit.core.device import select_device
from labelkit.core.errors import InputError
from labelkit.core.partitions import split_range
from labelkit.core.progress import report_progress
from labelkit.core.seeds import RandomState, create_generator
from labelkit.data.alignment import Features, take_rows, to_features
from labelkit.data.tables import to_pandas
from labelkit.models.columns import has_embeddings
from labelkit.models.estimators import validate_features
from labelkit.training.likelihoods import Likelihood
from labelkit.training.loop import Objective, train_networks
from labelkit.training.network import PREDICTION_BATCH_ROWS
from labelkit.training.recipe import Recipe, TrainingConfig, resolve_recipe
from labelkit.training.table import FeatureTable, Preprocessor
from labelkit.training.targets import Targets, align_targets


class NetworkEstimator(BaseEstimator):  # type: ignore[misc]
    """Encodes the features, trains by the subclass's objective, and predicts.

    Args:
        recipe: "default", "paper", or a `Recipe`.
        device: "auto" uses a GPU where there is one and the job is large. Or name a torch device.
        random_state: On the CPU, the same seed gives the same model.

    Attributes:
        history_: A row per epoch.
        n_features_in_: The number of columns in training.
        notes_: Messages about the training features.
    """

    _objective_type: type[Objective] = Objective
    _config = TrainingConfig()

    def __init__(
        self, *, recipe: str | Recipe = "paper", device: str = "auto", random_state: RandomState = 0
    ) -> None:
        self.recipe = recipe
        self.device = device
        self.random_state = random_state

    @report_progress("Training")
    def fit(self, X: Features, y: Any, certainty: Any = None) -> Self:
        """Train the networks.

        Args:
            X: The features. pandas inputs are matched to `y` by id if they have all of its ids, else by position.
            y: Labels, a curated table, a consensus, an `Audit` or a `Cleaning`. Rows that a result's policy
                dropped are excluded, and rows that it relabeled have their new labels.
            certainty: For plain labels, the probability that each is correct.

        Returns:
            The fitted estimator.
        """
        self._resolve_recipe()  # validates the options before the slow embedding step
        features, targets = self._align_targets(X, y, certainty)
        features, notes = self._embed_for_fit(features)
        recipe = self._resolve_recipe(has_embeddings(features))
        rng = create_generator(self.random_state)
        self._preprocessor, table = Preprocessor.fit(features, int(rng.integers(2**31)))
        with torch.inference_mode(False):  # enables autograd even inside the caller's `no_grad`
            objective = self._build_objective(table, targets, recipe, rng)
            self.history_ = train_networks(objective)
        self._networks = objective.networks.to("cpu")
        self._set_outputs(targets.likelihood, targets.classes)
        self.notes_ = [*notes, *self._preprocessor.encoder.notes]
        return self

    def _predict_means(self, X: Features) -> FloatArray:
        """Return the expected targets for `X`, of shape (row_count, output_count)."""
        check_is_fitted(self, "_networks")
        features = to_features(validate_features(self, to_pandas(X), reset=False))
        if not features.shape[0]:
            raise InputError("The features have no rows.")
        features = self._embed_for_prediction(features)
        # In double precision, so that a row's result does not depend on its batch. That doubles the cost.
        multiplication_count = 2 * features.shape[0] * sum(map(torch.numel, self._networks.parameters()))
        # A stored model may name a device that this machine lacks, and Apple's GPUs have no double precision.
        device = "cpu" if str(self.device) == "cpu" else select_device("auto", multiplication_count)
        networks = deepcopy(self._networks).to(device, torch.float64)
        means = np.empty((features.shape[0], networks.architecture.output_count))
        cells_per_row = sum(networks.hidden_weight.shape) + len(networks.output_bias)
        block_rows = get_backend(device).get_block_rows(PREDICTION_BATCH_ROWS, cells_per_row)
        for rows in split_range(len(means), block_rows):
            inputs = torch.from_numpy(self._preprocessor.transform(take_rows(features, rows)).build_inputs())
            torch.from_numpy(means[rows]).copy_(
                networks.predict_mean(inputs.to(device).double(), self._likelihood)
            )
        return means

    def feature_kinds(self) -> dict[str, str]:
        """Return the type of each training column: number, category, date, text or constant."""
        columns = self._preprocessor.encoder.columns
        return {
            column.name: column.column_type
            for column in columns
            if column.column_type not in ("id", "embedding")
        }

    def unreadable_columns(self, table: Features) -> list[str]:
        """Return the columns of `table` in which every value is missing or was unseen in training."""
        return self._preprocessor.encoder.find_unreadable_columns(
            self._restore_column_names(to_features(table))
        )

    @abstractmethod
    def _align_targets(self, X: Features, y: Any, certainty: Any) -> tuple[Features, Targets]:
        """Validate the arguments of `fit`, and return the training rows of `X` with their targets."""

    def _set_outputs(self, likelihood: Likelihood, classes: np.ndarray) -> None:
        self._likelihood = likelihood

    def _restore_column_names(self, features: Features) -> Features:
        return features

    def _embed_for_fit(self, features: Features) -> tuple[Features, list[str]]:
        return features, []

    def _embed_for_prediction(self, features: Features) -> Features:
        return features

    def _resolve_recipe(self, has_embeddings: bool = False) -> Recipe:
        return resolve_recipe(self.recipe, has_embeddings)

    def _build_objective(
        self, table: FeatureTable, targets: Targets, recipe: Recipe, rng: np.random.Generator
    ) -> Objective:
        return self._objective_type(table, targets, recipe, self._config, self.device, rng)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags


class NetworkClassifier(ClassifierMixin, NetworkEstimator):  # type: ignore[misc]
    """A `NetworkEstimator` for one class per row.

    Attributes:
        classes_: The sorted labels.
    """

    @report_progress("Predicting")
    def predict_proba(self, X: Features) -> FloatArray:
        """Return the class probabilities for `X`, of shape (row_count, class_count), in the order of `classes_`."""
        return self._predict_means(X)

    def predict(self, X: Features) -> np.ndarray:
        """Return the most probable class for each row of `X`."""
        class_codes = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[class_codes])

    def _align_targets(self, X: Features, y: Any, certainty: Any) -> tuple[Features, Targets]:
        return align_targets(self, X, y, certainty)

    def _set_outputs(self, likelihood: Likelihood, classes: np.ndarray) -> None:
        self._likelihood, self.classes_ = likelihood, classes
