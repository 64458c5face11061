"""Co-teaching (Han et al. 2018): each network trains on the rows for which the other has a small loss."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from labelkit.core.arrays import EPSILON, BoolArray, FloatArray, IntArray
from labelkit.core.backends import get_backend
from labelkit.training.loop import Objective
from labelkit.training.perturbation import Perturbation
from labelkit.training.ridge import RidgeConfig, estimate_blend_weight, fit_ridge_network
from labelkit.training.synthesizers import Synthesizer
from labelkit.training.targets import ClassTargets


class CoTeachingObjective(Objective):
    """Two networks of equal width, on unperturbed rows."""

    is_capturable = True

    def __post_init__(self) -> None:
        super().__post_init__()
        recipe, targets = self.recipe, self.targets
        self.likelihood, output_count = targets.likelihood, targets.values.shape[1]
        self.values, self.class_weights = targets.values, np.ones(output_count)
        if not recipe.soft_targets:
            self.values = self.likelihood.build_hard_targets(targets.values, targets.labels)
        if recipe.match_priors and isinstance(targets, ClassTargets):
            proportions = np.maximum(self.values.mean(axis=0), 1 / len(self.values))
            self.class_weights = targets.priors / proportions
        self.target_values = self.store_array(self.values * self.class_weights)
        self.is_gold = targets.is_gold & recipe.trust_gold
        self.row_weights = compute_row_weights(
            targets.certainty, self.is_gold, max(output_count, 2), self.config.max_gold_weight
        ) * (targets.weights / targets.weights.mean())
        self._cells_per_row = targets.labels.size // len(targets.labels)
        self._gold_mask = self._expand_to_cells(self.is_gold).bool() if self.is_gold.any() else None
        self._loss_weights = self._expand_to_cells(self.row_weights)
        self._stratum_count = int(targets.labels.max()) + 1

    def get_hidden_widths(self, width: int) -> list[int]:
        return [width, width]

    def start_epoch(self, epoch: int) -> dict[str, float]:
        warmup_epochs = max(self.config.warmup_proportion * self.schedule.epochs - 1, 1)
        self.forget_rate = self._compute_final_forget_rate() * min(1, epoch / warmup_epochs)
        return {"forget_rate": self.forget_rate}

    def prepare_batches(self, batches: list[IntArray]) -> None:
        mixup_weights, rounding_offsets = np.zeros((2, len(self.labels)), np.float32)
        for rows in batches:
            if self.recipe.mixup:
                mixup_weights[rows] = self.rng.uniform(0, self.config.max_mixup_weight, len(rows))
            if self.recipe.per_class:
                rounding_offsets[rows[0]] = self.rng.random()
        self._mixup_weights, self._rounding_offsets = map(self.to_tensor, (mixup_weights, rounding_offsets))

    def compute_loss(self, rows: Tensor) -> Tensor:
        """Sum each network's losses on the rows that the other selects, and divide by the batch size."""
        inputs, targets = self.load_rows(self.inputs, rows), self.load_rows(self.target_values, rows)
        if self.recipe.mixup:
            weights = self._mixup_weights.index_select(0, rows)[:, None]
            inputs, targets = (batch.lerp(batch.roll(1, 0), weights) for batch in (inputs, targets))
        losses, entropy = self.likelihood.compute_losses(self.networks(inputs), targets)
        self._cell_losses = losses.detach()
        if self.recipe.soft_targets or self.recipe.mixup:
            # The KL divergence, so that a target with high entropy does not count as a large loss.
            self._cell_losses = self._cell_losses - entropy
        is_selected = self.select_rows(rows, self._cell_losses).flip(1)
        weights = is_selected * self._loss_weights.index_select(0, rows).view(-1, 1)
        return (losses * (weights / len(rows))).sum()

    def select_rows(self, rows: Tensor, losses: Tensor) -> Tensor:
        """Return each network's mask of the gold cells and the small-loss cells, in the shape of `losses`.

        A label set's cell is selected by itself, at a rate that excludes one cell in `forget_rate` of the rows.
        """
        is_gold = None if self._gold_mask is None else self._gold_mask.index_select(0, rows).view(-1, 1)
        if is_gold is not None:  # ranked last, so that the other rows make up the forget rate
            losses = losses.masked_fill(is_gold, -torch.inf)
        forget_rate = self.forget_rate / self._cells_per_row
        if self.recipe.per_class:
            is_selected = select_small_loss_rows_per_class(
                losses,
                self.load_rows(self.labels, rows).flatten(),
                self._stratum_count,
                forget_rate,
                self._rounding_offsets.index_select(0, rows[:1]),
            )
        else:
            is_selected = select_small_loss_rows(losses, forget_rate)
        return is_selected if is_gold is None else is_selected | is_gold

    def get_reported_loss(self, loss: Tensor) -> Tensor:
        """Return the mean over all cells, which does not depend on the forget rate."""
        return self._cell_losses.mean()

    def _expand_to_cells(self, values: FloatArray | BoolArray) -> Tensor:
        return self.to_tensor(values)[:, None].expand(-1, self._cells_per_row)

    def _compute_final_forget_rate(self) -> float:
        if self.recipe.forget_rate is not None:
            return self.recipe.forget_rate
        certainty = self.targets.certainty
        error_rate = self.config.assumed_error_rate if certainty.min() == 1 else float(1 - certainty.mean())
        return min(self.recipe.forget_scale * error_rate, self.config.max_forget_rate)


def compute_row_weights(
    certainty: FloatArray, is_gold: BoolArray, class_count: int, max_gold_weight: float
) -> FloatArray:
    """Weight a gold row by 1 / signal² relative to the others, and scale the weights to a mean of 1.

    With signal = 1 - error_rate * class_count / (class_count - 1), a label with uniform noise at the other rows'
    expected error_rate has signal² of the information of a correct label (Natarajan et al. 2013).
    """
    error_rate = (1 - certainty[~is_gold]).sum() / max(int((~is_gold).sum()), 1)
    signal = max(1 - error_rate * class_count / (class_count - 1), max_gold_weight**-0.5)
    weights = np.where(is_gold, signal**-2, 1.0)
    return np.asarray(weights / weights.mean())


def select_small_loss_rows(row_losses: Tensor, forget_rate: float) -> Tensor:
    """Return a mask of shape (row_count, network_count) without the `forget_rate` largest `row_losses`."""
    selected_count = max(int((1 - forget_rate) * len(row_losses)), 1)
    return row_losses <= row_losses.sort(dim=0).values[selected_count - 1]


def select_small_loss_rows_per_class(
    row_losses: Tensor, labels: Tensor, class_count: int, forget_rate: float, rounding_offset: Tensor | float
) -> Tensor:
    """Exclude the floor(forget_rate * class_size + rounding_offset) largest losses of each class.

    Args:
        row_losses: Of shape (row_count, network_count).
        labels: Class codes, of shape (row_count,).
        class_count: An upper bound of the codes.
        forget_rate: The proportion to exclude.
        rounding_offset: A uniform sample from [0, 1), which makes the rounding unbiased.

    Returns:
        A mask of the selected rows, in the shape of `row_losses`.
    """
    class_sizes = labels.new_zeros(class_count).scatter_add_(
        0, labels, torch.ones_like(labels)
    )  # bincount synchronizes
    by_loss = row_losses.argsort(dim=0, descending=True, stable=True)
    sorted_labels, by_label = labels.int()[by_loss].sort(dim=0, stable=True)
    excluded_counts = (forget_rate * class_sizes + rounding_offset).long()
    first_selected = class_sizes.cumsum(0) - class_sizes + excluded_counts
    is_selected = torch.arange(len(labels), device=labels.device)[:, None] >= first_selected[sorted_labels]
    return is_selected.scatter(0, by_loss.gather(0, by_label), is_selected)


class CrowdTeacherObjective(CoTeachingObjective):
    """A full-width and a half-width network, on rows that are perturbed toward synthetic rows."""

    perturbation: Perturbation | None = None
    ridge_config = RidgeConfig()

    def __post_init__(self) -> None:
        """Sample the ridge regression's rows, gold rows first, and hold out some of them that are not gold."""
        super().__post_init__()
        config, row_count = self.ridge_config, len(self.is_gold)
        self._is_held_out = np.zeros(row_count, dtype=bool)
        if not self.recipe.ridge:
            return
        self._ridge_rows = np.argsort(self.rng.random(row_count) - self.is_gold)[: config.max_row_count]
        self._held_out_epoch_count = int(config.held_out_epoch_proportion * self.schedule.epochs)
        candidates = self._ridge_rows[~self.is_gold[self._ridge_rows]]
        held_out_count = (
            int(config.held_out_proportion * len(candidates)) if self._held_out_epoch_count else 0
        )
        self._held_out_rows = candidates[:held_out_count]
        self._is_held_out[self._held_out_rows] = True

    def get_hidden_widths(self, width: int) -> list[int]:
        return [width, max(width // 2, 1)]

    def configure_perturbation(self, synthesizer: Synthesizer, certainty: FloatArray) -> None:
        """Sample partners from `synthesizer`. Each row's perturbation has the strength alpha * `certainty`."""
        if self.recipe.alpha:
            self.perturbation = Perturbation.from_table(
                self.table,
                self.recipe.alpha * certainty,
                synthesizer,
                self.config.partner_count if self.recipe.fresh_partners else 1,
                self.config.neighbor_proportion,
                self.rng,
                get_backend(self.device),
                get_backend(self.storage_device),
            )

    def start_epoch(self, epoch: int) -> dict[str, float]:
        if self.perturbation is not None and (epoch == 0 or self.recipe.fresh_partners):
            values = self.perturbation.perturb_rows(self.rng)
            self.inputs = self.store_array(self.table.build_inputs(values, self.perturbation.backend))
        if self.recipe.ridge and epoch == self._held_out_epoch_count:
            inputs = self.to_tensor(self.table.build_inputs(self.table.values[self._held_out_rows]))
            self._held_out_means = self.networks.predict_mean(inputs, self.likelihood).cpu().numpy()
            self._is_held_out[:] = False
        return super().start_epoch(epoch)

    def get_training_rows(self) -> IntArray:
        return np.flatnonzero(~self._is_held_out)

    def finish_training(self) -> None:
        """Add the ridge network, which is fitted on unperturbed rows, to `networks`."""
        if not self.recipe.ridge:
            return
        rows, config = self._ridge_rows, self.ridge_config
        if self.table.has_terms:  # new rows have smaller SVD components, which would bias |w · x + b|
            config = replace(config, random_feature_count=0)
        inputs = self.table.build_inputs(self.table.values[rows])
        network, outputs = fit_ridge_network(
            inputs,
            self.values[rows],
            self.row_weights[rows],
            config,
            self.rng,
            self.likelihood,
            get_backend(self.device),
        )
        log_class_weights = np.log(self.class_weights + EPSILON)
        held_out_outputs = self.to_tensor(outputs[np.isin(rows, self._held_out_rows)] + log_class_weights)
        weight = estimate_blend_weight(
            self.likelihood.compute_mean(held_out_outputs).cpu().numpy(),
            self._held_out_means,
            self.values[self._held_out_rows] * self.class_weights,
            self.targets.weights[self._held_out_rows],
            self.likelihood,
            config,
        )
        network = replace(network, output_bias=network.output_bias + log_class_weights)
        self.networks = self.networks.add_network(network, weight)
