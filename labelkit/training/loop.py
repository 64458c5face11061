"""The training loop. Each method supplies its loss as an `Objective`."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from labelkit.core.arrays import IntArray
from labelkit.core.device import fits_on_device, select_device
from labelkit.core.errors import InputError
from labelkit.core.progress import track_progress
from labelkit.training.cuda_graphs import GraphedFunction
from labelkit.training.network import Architecture, NetworkEnsemble
from labelkit.training.optimizer import AdamW
from labelkit.training.recipe import Recipe, TrainingConfig
from labelkit.training.table import FeatureTable
from labelkit.training.targets import Targets

MIN_GRAPHED_BATCH_COUNT = 20  # per epoch, which repays capturing its graphs
INPUT_COPY_COUNT = 4  # while an epoch's rows are perturbed


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_size: int
    weight_decay: float

    @classmethod
    def from_recipe(
        cls, recipe: Recipe, config: TrainingConfig, row_count: int, class_count: int
    ) -> Schedule:
        """Scale `recipe` by growth = max(row_count / base_row_count, 1).

        Weight decay is divided by growth * sqrt(class_count / 2). Unless `recipe.epochs` is set, the batch size
        and the step count increase with powers of growth.
        """
        growth = max(row_count / config.base_row_count, 1)
        weight_decay = recipe.weight_decay / (growth * math.sqrt(class_count / 2))
        if recipe.epochs is not None:
            return cls(recipe.epochs, recipe.batch_size, weight_decay)
        scaled_batch_size = round(recipe.batch_size * growth**config.batch_size_exponent)
        batch_size = max(recipe.batch_size, min(scaled_batch_size, config.max_batch_size))
        step_count = config.base_step_count * growth**config.step_count_exponent
        return cls(math.ceil(step_count / max(round(row_count / batch_size), 1)), batch_size, weight_decay)


@dataclass(eq=False, repr=False)
class Objective:
    """Cross-entropy on the labels. Subclasses change the heads, the inputs of an epoch, or the loss.

    Attributes:
        extra_parameters: Trainable tensors outside `networks`. They have no weight decay.
        storage_device: Holds the matrices with a row per item: `device`, or the CPU if they are too large for it.
        is_capturable: Whether `compute_loss` meets the requirements of `GraphedFunction` during an epoch.
    """

    is_capturable: ClassVar[bool] = False

    table: FeatureTable
    targets: Targets
    recipe: Recipe
    config: TrainingConfig
    device: str
    rng: np.random.Generator

    def __post_init__(self) -> None:
        row_count, feature_count = self.table.values.shape
        output_count, inputs = self.targets.values.shape[1], self.table.build_inputs()
        self.schedule = Schedule.from_recipe(self.recipe, self.config, row_count, max(output_count, 2))
        widths = self.get_hidden_widths(self.recipe.width or max(feature_count // 4, 2))
        self.device = select_device(self.device, inputs.size * sum(widths) * self.schedule.epochs)
        architecture = Architecture(inputs.shape[1], output_count, widths, self.get_heads_per_network())
        self.networks = NetworkEnsemble(architecture)
        bias = self.targets.likelihood.compute_initial_bias(self.targets.values)
        self.networks.initialize_parameters(int(self.rng.integers(2**63)), bias)
        self.networks.to(self.device)
        byte_count = (
            INPUT_COPY_COUNT * inputs.nbytes + self.targets.values.nbytes + self.targets.labels.nbytes
        )
        self.storage_device = self.device if fits_on_device(byte_count, self.device) else "cpu"
        self.inputs, self.labels = self.store_array(inputs), self.store_array(self.targets.labels)
        self.extra_parameters: list[Tensor] = []

    def get_hidden_widths(self, width: int) -> list[int]:
        """Return the number of hidden units of each network, given the recipe's `width`."""
        return [width]

    def get_heads_per_network(self) -> int:
        return 1

    def start_epoch(self, epoch: int) -> dict[str, float]:
        """Prepare an epoch, and return extra columns for its row of the history."""
        return {}

    def get_training_rows(self) -> IntArray:
        """Return the indices of the rows that the current epoch trains on."""
        return np.arange(len(self.labels))

    def prepare_batches(self, batches: list[IntArray]) -> None:
        """Draw the random numbers for an epoch, given the row indices of each of its `batches`."""

    def compute_loss(self, rows: Tensor) -> Tensor:
        """Return the scalar to minimize on the batch with the indices `rows`."""
        return torch.nn.functional.cross_entropy(
            self.compute_logits(rows)[:, 0], self.load_rows(self.labels, rows)
        )

    def get_reported_loss(self, loss: Tensor) -> Tensor:
        """Return the history's loss for the latest batch, given the result of `compute_loss`."""
        return loss

    def finish_training(self) -> None:
        """Run any step that follows the last epoch."""

    def compute_logits(self, rows: Tensor) -> Tensor:
        """Return the logits for the indices `rows`, of shape (len(rows), head_count, class_count)."""
        logits: Tensor = self.networks(self.load_rows(self.inputs, rows))
        return logits

    def to_tensor(self, values: Any) -> Tensor:
        """Convert an array to a float32 or int64 tensor on `device`."""
        return _convert_to_tensor(values).to(self.device)

    def store_array(self, values: Any) -> Tensor:
        """Convert an array or tensor with a row per item to a tensor on `storage_device`."""
        return (values if isinstance(values, Tensor) else _convert_to_tensor(values)).to(self.storage_device)

    def load_rows(self, stored: Tensor, rows: Tensor) -> Tensor:
        """Return the `rows` of a result of `store_array`, on `device`."""
        if self.storage_device == self.device:
            return stored.index_select(0, rows)
        return stored.index_select(0, rows.cpu()).to(self.device)


def _convert_to_tensor(values: np.ndarray) -> Tensor:
    return torch.from_numpy(np.require(values, np.float32 if values.dtype.kind == "f" else np.int64, "W"))


def train_networks(objective: Objective) -> pd.DataFrame:
    """Minimize `objective` with AdamW, and return the history: one row per epoch, with the mean `loss`."""
    recipe, schedule, networks = objective.recipe, objective.schedule, objective.networks
    weights: list[Tensor] = [networks.hidden_weight, networks.output_weight]
    other_parameters = [networks.hidden_bias, networks.output_bias, *objective.extra_parameters]
    optimizers = [AdamW(weights, schedule.weight_decay), AdamW(other_parameters)]
    parameters = [*weights, *other_parameters]

    def compute_loss_and_gradients(rows: Tensor) -> tuple[Tensor, ...]:
        loss = objective.compute_loss(rows)
        # The fused optimizer needs gradients in the layout of their parameters.
        gradients = (gradient.contiguous() for gradient in torch.autograd.grad(loss, parameters))
        return objective.get_reported_loss(loss).detach(), *gradients

    batch_count = max(round(len(objective.labels) / schedule.batch_size), 1)
    is_resident = objective.storage_device.startswith("cuda")
    map_batches = (
        GraphedFunction(compute_loss_and_gradients).map_batches
        if is_resident and objective.is_capturable and batch_count >= MIN_GRAPHED_BATCH_COUNT
        else partial(map, compute_loss_and_gradients)
    )
    history = []
    for epoch in track_progress(range(schedule.epochs), "Training"):
        metrics, losses = objective.start_epoch(epoch), []
        order = objective.rng.permutation(objective.get_training_rows())
        objective.prepare_batches(np.array_split(order, min(batch_count, len(order))))
        batches = objective.to_tensor(order).tensor_split(min(batch_count, len(order)))
        for batch_index, (loss, *gradients) in enumerate(map_batches(batches)):
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.grad = gradient
            remaining = 1 - (epoch + batch_index / batch_count) / schedule.epochs
            decay_factor = min(1, remaining / (1 - objective.config.decay_start_proportion))
            for optimizer in optimizers:
                optimizer.step(recipe.learning_rate * decay_factor)
            losses.append(loss.clone())
        history.append({"loss": float(torch.stack(losses).mean())} | metrics)
    has_finite_parameters = all(parameter.isfinite().all() for parameter in networks.parameters())
    if not (math.isfinite(history[-1]["loss"]) and has_finite_parameters):
        raise InputError(f"Training diverged with learning_rate={recipe.learning_rate}. Use a lower one.")
    objective.finish_training()
    return pd.DataFrame(history).rename_axis("epoch")
