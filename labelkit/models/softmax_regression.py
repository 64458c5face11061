"""Multinomial logistic regression on a dense matrix, on either backend."""

from dataclasses import dataclass

import numpy as np
import scipy  # loads `optimize`, which is slow to import, on first use

from labelkit.core.arrays import FloatArray, IntArray
from labelkit.core.backends import Backend, DeviceArray


@dataclass(frozen=True)
class SoftmaxRegression:
    """The objective and stopping rule of scikit-learn's `LogisticRegression` with L-BFGS, in float32.

    Attributes:
        penalty: The factor of half the squared weights, which is added to the summed log loss.
        tolerance: Training stops when no component of the mean gradient is larger.
    """

    penalty: float
    max_iteration_count: int
    tolerance: float
    backend: Backend

    def fit_parameters(self, rows: DeviceArray, labels: IntArray) -> FloatArray:
        """Return the weights, of shape (class_count, column_count), with the biases as one more column."""
        backend, xp, row_count = self.backend, self.backend.xp, len(labels)
        shape = int(labels.max()) + 1, rows.shape[1] + 1
        label_cells = backend.upload(labels.astype(np.int64) * row_count + np.arange(row_count))

        def compute_loss_and_gradient(vector: FloatArray) -> tuple[float, FloatArray]:
            parameters = vector.reshape(shape)
            logits = self._compute_logits(parameters, rows)
            errors = xp.exp(logits)
            totals = errors.sum(axis=0)
            loss = float((xp.log(totals) - logits.reshape(-1)[label_cells]).sum(dtype=xp.float64))
            errors /= totals
            errors.reshape(-1)[label_cells] -= 1
            weights = parameters[:, :-1]
            gradient = np.column_stack(
                [
                    backend.download(errors @ rows) + self.penalty * weights,
                    backend.download(errors.sum(axis=1)),
                ]
            )
            return (
                loss + self.penalty / 2 * np.square(weights).sum()
            ) / row_count, gradient.ravel() / row_count

        options = {
            "maxiter": self.max_iteration_count,
            "maxls": 50,
            "gtol": self.tolerance,
            "ftol": 64 * np.finfo(float).eps,
        }
        solution = scipy.optimize.minimize(
            compute_loss_and_gradient, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B", options=options
        )
        return np.asarray(solution.x).reshape(shape)

    def predict_probabilities(self, parameters: FloatArray, rows: DeviceArray) -> DeviceArray:
        """Return probabilities of shape (len(rows), class_count), given the result of `fit_parameters`."""
        weights = self.backend.xp.exp(self._compute_logits(parameters, rows))
        return (weights / weights.sum(axis=0)).T

    def _compute_logits(self, parameters: FloatArray, rows: DeviceArray) -> DeviceArray:
        """Return classes × rows, so that reductions run along long rows, with a maximum of 0 per column."""
        uploaded = self.backend.upload(parameters.astype(np.float32))
        logits = uploaded[:, :-1] @ rows.T
        logits += uploaded[:, -1:]
        logits -= self.backend.xp.amax(logits, axis=0)
        return logits
