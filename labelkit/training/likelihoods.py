"""What the networks' outputs mean: the logits of one class, a logit per class of a label set, or a number."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy  # loads `optimize`, which is slow to import, on first use
import torch
from torch import Tensor

from labelkit.core.arrays import EPSILON, FloatArray, IntArray, encode_one_hot


class Likelihood(ABC):
    """The distribution of a row's target, given the outputs. Targets have the shape (row_count, output_count).

    A cell is what co-teaching selects or excludes: a row, or one class of a row's label set.

    Attributes:
        name: Identifies the class in a model file.
    """

    name: ClassVar[str]

    @abstractmethod
    def compute_mean(self, outputs: Tensor) -> Tensor:
        """Map `outputs`, whose last axis has the length output_count, to the expected targets."""

    @abstractmethod
    def compute_losses(self, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Compute the negative log-likelihood of each cell.

        Args:
            outputs: Of shape (row_count, head_count, output_count).
            targets: Of shape (row_count, output_count).

        Returns:
            The losses, of shape (cell_count, head_count) with each row's cells adjacent; and the entropy of the
            targets, of shape (cell_count, 1), which is the minimum of the loss.
        """

    @abstractmethod
    def compute_log_likelihood(self, means: FloatArray, targets: FloatArray, weights: FloatArray) -> float:
        """Sum the log-likelihood of `targets` under the predicted `means`, with one of `weights` per row."""

    @abstractmethod
    def fit_calibration(
        self, scores: FloatArray, targets: FloatArray, weights: FloatArray, penalty: float
    ) -> tuple[FloatArray | float, FloatArray]:
        """Return the slope and bias that map `scores`, which predict the centered `targets`, to outputs.

        `weights` has one value per row, and `penalty` is the L2 penalty on both results.
        """

    def compute_initial_bias(self, targets: FloatArray) -> FloatArray:
        """Return the output bias with which training starts, of shape (output_count,)."""
        return np.zeros(targets.shape[1])

    def build_hard_targets(self, targets: FloatArray, labels: IntArray) -> FloatArray:
        """Return `targets` without their uncertainty. `labels` is `Targets.labels`."""
        return targets


@dataclass(frozen=True)
class Categorical(Likelihood):
    """One class per row: softmax and cross-entropy."""

    name = "categorical"

    def compute_mean(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(dim=-1)

    def compute_losses(self, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        class_axis = -1 if outputs.is_cuda else 0  # the CPU is slow to reduce over a short last axis
        log_probabilities = outputs.movedim(-1, class_axis).log_softmax(dim=class_axis)
        targets = targets[:, None].movedim(-1, class_axis)
        losses = (log_probabilities * -targets).sum(dim=class_axis)
        return losses, -torch.xlogy(targets, targets).sum(dim=class_axis)

    def compute_log_likelihood(self, means: FloatArray, targets: FloatArray, weights: FloatArray) -> float:
        return float(np.vdot(targets * weights[:, None], np.log(means + EPSILON)))

    def fit_calibration(
        self, scores: FloatArray, targets: FloatArray, weights: FloatArray, penalty: float
    ) -> tuple[float, FloatArray]:
        """Minimize the cross-entropy of softmax(slope * scores + bias), with slope >= 0."""
        targets = targets * weights[:, None]
        row_totals = targets.sum(axis=1, keepdims=True)

        def compute_loss(parameters: FloatArray) -> tuple[float, FloatArray]:
            log_probabilities = scipy.special.log_softmax(parameters[0] * scores + parameters[1:], axis=1)
            errors = np.exp(log_probabilities) * row_totals - targets
            loss = penalty / 2 * parameters @ parameters - np.vdot(targets, log_probabilities)
            return float(loss), np.r_[np.vdot(errors, scores), errors.sum(axis=0)] + penalty * parameters

        bounds = [(0, None)] + [(None, None)] * targets.shape[1]
        solution = scipy.optimize.minimize(
            compute_loss, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds
        ).x
        return float(solution[0]), solution[1:]

    def build_hard_targets(self, targets: FloatArray, labels: IntArray) -> FloatArray:
        return encode_one_hot(labels, targets.shape[1])


CATEGORICAL = Categorical()


@dataclass(frozen=True)
class Bernoulli(Likelihood):
    """Any number of classes per row: a sigmoid and binary cross-entropy for each class."""

    name = "bernoulli"

    def compute_mean(self, outputs: Tensor) -> Tensor:
        return outputs.sigmoid()

    def compute_losses(self, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        logits, targets = outputs.transpose(1, 2).flatten(0, 1), targets.reshape(-1, 1)
        entropy = -torch.xlogy(targets, targets) - torch.xlogy(1 - targets, 1 - targets)
        return torch.nn.functional.softplus(logits) - targets * logits, entropy

    def compute_log_likelihood(self, means: FloatArray, targets: FloatArray, weights: FloatArray) -> float:
        present = CATEGORICAL.compute_log_likelihood(means, targets, weights)
        return present + CATEGORICAL.compute_log_likelihood((1 - means).clip(min=0), 1 - targets, weights)

    def fit_calibration(
        self, scores: FloatArray, targets: FloatArray, weights: FloatArray, penalty: float
    ) -> tuple[FloatArray, FloatArray]:
        """Calibrate each class as a choice between absent and present, since rare classes need steeper slopes."""
        slopes, biases = np.empty((2, targets.shape[1]))
        for index, (score, target) in enumerate(zip(scores.T, targets.T, strict=True)):
            slope, bias = CATEGORICAL.fit_calibration(
                np.c_[-score, score], np.c_[1 - target, target], weights, penalty
            )
            slopes[index], biases[index] = 2 * slope, bias[1] - bias[0]
        return slopes, biases

    def compute_initial_bias(self, targets: FloatArray) -> FloatArray:
        """Return the log-odds of each class, which the optimizer would need many steps to reach."""
        return np.log((targets.sum(axis=0) + 0.5) / ((1 - targets).sum(axis=0) + 0.5))

    def build_hard_targets(self, targets: FloatArray, labels: IntArray) -> FloatArray:
        return (labels % 2).astype(np.float64)


@dataclass(frozen=True)
class Gaussian(Likelihood):
    """One number per row, with squared error. The targets are (number - offset) / scale."""

    name = "gaussian"
    offset: float
    scale: float

    def compute_mean(self, outputs: Tensor) -> Tensor:
        return outputs

    def compute_losses(self, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        return (outputs[:, :, 0] - targets).square() / 2, torch.zeros_like(targets)

    def compute_log_likelihood(self, means: FloatArray, targets: FloatArray, weights: FloatArray) -> float:
        """Use the maximum-likelihood variance, and omit the constant."""
        return float(-len(targets) / 2 * np.log(weights @ np.square(means - targets)[:, 0] + EPSILON))

    def fit_calibration(
        self, scores: FloatArray, targets: FloatArray, weights: FloatArray, penalty: float
    ) -> tuple[float, FloatArray]:
        return 1.0, np.average(targets, axis=0, weights=weights)


LIKELIHOODS_BY_NAME: dict[str, type[Likelihood]] = {
    likelihood.name: likelihood for likelihood in (Categorical, Bernoulli, Gaussian)
}
