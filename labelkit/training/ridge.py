"""Ridge regression on the inputs and on random features of them, expressed as a ReLU network.

On a small table with noisy labels, this closed-form fit has a lower variance than the co-taught networks, and
leave-one-out predictions tune it without further fits.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from labelkit.core.arrays import EPSILON, FloatArray
from labelkit.core.backends import NUMPY, Backend, DeviceArray
from labelkit.training.likelihoods import CATEGORICAL, Likelihood
from labelkit.training.network import DenseNetwork


@dataclass(frozen=True, kw_only=True)
class RidgeConfig:
    """The hyperparameters of `fit_ridge_network`. The inputs are centered, and scaled to a total variance of 1.

    Attributes:
        max_row_count: A larger table is sampled.
        random_feature_count: The number of features |w · x + b|, with w ~ N(0, I) and b ~ N(0, bias_scale²).
        random_feature_scale: The features are multiplied by this, over the square root of their number.
        penalties: The candidates, as multiples of the total variance of the design matrix.
        calibration_penalty: The L2 penalty on the slope and the biases, which keeps them finite.
        held_out_proportion: The proportion of the sample on which the blend weight is estimated.
        held_out_epoch_proportion: The co-taught networks see those rows only after this proportion of the epochs.
        prior_concentration: Both parameters of the beta prior on the blend weight.
    """

    max_row_count: int = 5_000
    random_feature_count: int = 512
    random_feature_scale: float = 1.5
    bias_scale: float = 0.5
    penalties: tuple[float, ...] = tuple(10 ** (exponent / 4) for exponent in range(-8, 11))
    calibration_penalty: float = 0.01
    held_out_proportion: float = 0.2
    held_out_epoch_proportion: float = 0.6
    prior_concentration: float = 4.0


def fit_ridge_network(
    inputs: FloatArray,
    targets: FloatArray,
    row_weights: FloatArray,
    config: RidgeConfig,
    rng: np.random.Generator,
    likelihood: Likelihood = CATEGORICAL,
    backend: Backend = NUMPY,
) -> tuple[DenseNetwork, FloatArray]:
    """Regress `targets` on `inputs` and their random features, and calibrate the scores as outputs.

    Args:
        inputs: Of shape (row_count, input_count).
        targets: `Targets.values`, of shape (row_count, output_count).
        row_weights: Of shape (row_count,).
        config: The hyperparameters.
        rng: Samples the random features.
        likelihood: Defines the outputs.
        backend: Solves the regression, in double precision.

    Returns:
        A network that computes the outputs from unscaled `inputs`, by |z| = 2 relu(z) - z and
        z = relu(z) - relu(-z); and the leave-one-out outputs, in the shape of `targets`.
    """
    center = inputs.mean(axis=0, dtype=np.float64)
    input_scale = 1 / np.sqrt(inputs.var(axis=0, dtype=np.float64).sum() + EPSILON)
    projection = rng.normal(size=(inputs.shape[1], config.random_feature_count)) * input_scale
    offset = rng.normal(size=config.random_feature_count) * config.bias_scale - center @ projection
    feature_scale = config.random_feature_scale / np.sqrt(max(config.random_feature_count, 1))
    design = np.hstack(
        [np.abs(inputs @ projection + offset) * feature_scale, (inputs - center) * input_scale]
    )
    design_mean = np.average(design, axis=0, weights=row_weights)
    coefficients, held_out_scores = _fit_ridge(
        design - design_mean, targets, row_weights, config.penalties, backend
    )
    slope, bias = likelihood.fit_calibration(
        held_out_scores, targets, row_weights, config.calibration_penalty
    )
    coefficients *= slope
    random_weight = coefficients[: config.random_feature_count] * feature_scale
    input_weight = coefficients[config.random_feature_count :] * input_scale
    linear_weight, identity = input_weight - projection @ random_weight, np.eye(len(bias))
    network = DenseNetwork(
        hidden_weight=np.hstack([projection, linear_weight, -linear_weight]),
        hidden_bias=np.pad(offset, (0, 2 * len(bias))),
        output_weight=np.vstack([2 * random_weight, identity, -identity]),
        output_bias=bias - design_mean @ coefficients - center @ input_weight - offset @ random_weight,
    )
    return network, slope * held_out_scores + bias


def estimate_blend_weight(
    ridge_means: FloatArray,
    other_means: FloatArray,
    targets: FloatArray,
    row_weights: FloatArray,
    likelihood: Likelihood,
    config: RidgeConfig,
) -> float:
    """Return the posterior mean of w, given `targets` with the mean w * `ridge_means` + (1 - w) * `other_means`.

    Those have the shape (row_count, output_count), and neither model may have trained on their rows.
    """
    grid = np.linspace(0.01, 0.99, 50)
    blends = (weight * ridge_means + (1 - weight) * other_means for weight in grid)
    log_likelihood = np.array(
        [likelihood.compute_log_likelihood(blend, targets, row_weights) for blend in blends]
    )
    log_prior = (config.prior_concentration - 1) * np.log(grid * (1 - grid))
    return float(grid @ softmax(log_likelihood + log_prior))


def _fit_ridge(
    design: FloatArray,
    targets: FloatArray,
    row_weights: FloatArray,
    penalties: tuple[float, ...],
    backend: Backend = NUMPY,
) -> tuple[FloatArray, FloatArray]:
    """Fit weighted ridge regression on a centered `design`, with the penalty of least leave-one-out error.

    Returns:
        The coefficients, and the leave-one-out predictions of the centered `targets`.
    """
    xp, root_weights = backend.xp, np.sqrt(row_weights)[:, None]
    design, intercept_leverage = (
        backend.upload(design * root_weights),
        backend.upload(row_weights / row_weights.sum()),
    )
    targets = backend.upload((targets - np.average(targets, axis=0, weights=row_weights)) * root_weights)
    if len(design) < design.shape[1]:  # decompose the smaller Gram matrix
        eigenvalues, eigenvectors = xp.linalg.eigh(design @ design.T)
        components = eigenvectors * xp.sqrt(eigenvalues.clip(min=0))
    else:
        eigenvalues, eigenvectors = xp.linalg.eigh(design.T @ design)
        components = design @ eigenvectors
    projected_targets, squared_components = components.T @ targets, components**2
    total_variance = float(eigenvalues.sum()) / float(row_weights.sum()) + EPSILON

    def compute_residuals(penalty: float) -> tuple[DeviceArray, DeviceArray]:
        """Return the training residuals, and the leave-one-out residuals: those over 1 - leverage."""
        shrinkage = 1 / (eigenvalues + penalty)
        residuals = targets - components @ (projected_targets * shrinkage[:, None])
        leverage = squared_components @ shrinkage + intercept_leverage
        return residuals, residuals / (1 - leverage)[:, None]

    penalty = min(
        (multiple * total_variance for multiple in penalties),
        key=lambda candidate: float(xp.square(compute_residuals(candidate)[1]).sum()),
    )
    residuals, held_out_residuals = compute_residuals(penalty)
    coefficients = backend.download(design.T @ residuals / penalty)
    return coefficients, backend.download(targets - held_out_residuals) / root_weights
