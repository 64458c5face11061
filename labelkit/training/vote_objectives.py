"""Losses on the raw votes: the crowd layer, simultaneous EM and Dr. Net."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from labelkit.consensus.columns import VoteColumns
from labelkit.core.arrays import compute_safe_log, compute_softmax, encode_one_hot
from labelkit.training.loop import Objective
from labelkit.training.network import PREDICTION_BATCH_ROWS
from labelkit.training.optimizer import AdamW
from labelkit.training.targets import ClassTargets

MAX_HEAD_WEIGHT_ROWS = 5_000


class BatchVotes(NamedTuple):
    """The votes on a batch. `row` is an index into the batch."""

    row: Tensor
    annotator: Tensor
    label: Tensor
    weight: Tensor

    def compute_cross_entropy(self, logits: Tensor) -> Tensor:
        losses = torch.nn.functional.cross_entropy(logits, self.label, reduction="none")
        return losses @ self.weight / self.weight.sum()


class _VoteObjective(Objective):
    targets: ClassTargets

    def get_batch_votes(self, rows: Tensor) -> BatchVotes:
        votes, items = self.targets.votes, rows.cpu().numpy()
        start_indices, vote_counts = votes.starts[items], votes.starts[items + 1] - votes.starts[items]
        row = np.arange(len(items)).repeat(vote_counts)
        vote_indices = np.arange(len(row)) + (start_indices - np.cumsum(vote_counts) + vote_counts)[row]
        return BatchVotes(
            *map(
                self.to_tensor,
                (row, votes.annotator[vote_indices], votes.label[vote_indices], votes.weight[vote_indices]),
            )
        )


class MatrixCrowdLayer(_VoteObjective):
    """Rodrigues and Pereira (2018), MW: each annotator's matrix acts on the network's probabilities."""

    def __post_init__(self) -> None:
        super().__post_init__()
        initial_weights = self.build_initial_weights(len(self.targets.classes)).to(self.device)
        self.extra_parameters = [
            initial_weights.expand(self.targets.votes.annotator_count, *initial_weights.shape)
            .clone()
            .requires_grad_()
        ]

    def build_initial_weights(self, class_count: int) -> Tensor:
        return torch.eye(class_count)

    def compute_activations(self, weights: Tensor, probabilities: Tensor) -> Tensor:
        return (weights * probabilities[:, None]).sum(dim=2)

    def compute_loss(self, rows: Tensor) -> Tensor:
        votes = self.get_batch_votes(rows)
        weights = self.extra_parameters[0].index_select(0, votes.annotator)
        probabilities = self.compute_logits(rows)[:, 0].softmax(dim=1).index_select(0, votes.row)
        return votes.compute_cross_entropy(self.compute_activations(weights, probabilities))


class VectorCrowdLayer(MatrixCrowdLayer):
    """VW: a weight per annotator and class."""

    def build_initial_weights(self, class_count: int) -> Tensor:
        return torch.ones(class_count)

    def compute_activations(self, weights: Tensor, probabilities: Tensor) -> Tensor:
        return weights * probabilities


class SimultaneousEmObjective(Objective):
    """AggNet (Albarqouni et al. 2016): one epoch of training between each two steps of Dawid-Skene."""

    targets: ClassTargets

    def __post_init__(self) -> None:
        super().__post_init__()
        votes = self.targets.votes
        self.columns, column = VoteColumns.factorize_pairs(
            votes.annotator, votes.label, votes.annotator_count, votes.class_count
        )
        self.vote_matrix = votes.build_sparse_matrix(column, len(self.columns))
        self.posterior = encode_one_hot(votes.count_by_item_and_class().argmax(axis=1), votes.class_count)

    def start_epoch(self, epoch: int) -> dict[str, float]:
        if epoch:
            counts = self.vote_matrix.T @ self.posterior
            annotator_totals = (self.columns.annotator_indicator @ counts)[self.columns.annotator]
            log_likelihood = self.vote_matrix @ np.log(
                (counts + 1) / (annotator_totals + self.columns.class_count)
            )
            blocks = (block.to(self.device) for block in torch.split(self.inputs, PREDICTION_BATCH_ROWS))
            prior = (
                torch.cat([self.networks.predict_mean(block).cpu() for block in blocks]).numpy().astype(float)
            )
            self.posterior = compute_softmax(compute_safe_log(prior) + log_likelihood)
        self.target_probabilities = self.store_array(self.posterior)
        return {}

    def compute_loss(self, rows: Tensor) -> Tensor:
        return torch.nn.functional.cross_entropy(
            self.compute_logits(rows)[:, 0], self.load_rows(self.target_probabilities, rows)
        )


class DoctorNetObjective(_VoteObjective):
    """Guan et al. (2018): a head per annotator on shared features, then weights for averaging the heads."""

    def get_heads_per_network(self) -> int:
        return self.targets.votes.annotator_count

    def compute_loss(self, rows: Tensor) -> Tensor:
        votes, logits = self.get_batch_votes(rows), self.compute_logits(rows)
        return votes.compute_cross_entropy(
            logits.flatten(0, 1).index_select(0, votes.row * logits.shape[1] + votes.annotator)
        )

    def finish_training(self) -> None:
        """Match the mean head of the annotators who did not label an item to the votes of those who did."""
        rows = self.to_tensor(self.rng.permutation(len(self.labels))[:MAX_HEAD_WEIGHT_ROWS])
        votes = self.get_batch_votes(rows)
        head_probabilities = self.compute_logits(rows).detach().softmax(dim=2)
        is_absent = torch.ones(head_probabilities.shape[:2], device=self.device)
        is_absent[votes.row, votes.annotator] = 0
        weight_logits = torch.zeros(head_probabilities.shape[1], device=self.device, requires_grad=True)
        optimizer = AdamW([weight_logits])
        for _ in range(self.config.head_weight_step_count):
            weighted_sum = torch.einsum(
                "nhk,nh->nk", head_probabilities, is_absent * weight_logits.softmax(dim=0)
            )
            loss = votes.compute_cross_entropy((weighted_sum + 1e-9).log().index_select(0, votes.row))
            loss.backward()  # type: ignore[no-untyped-call]
            optimizer.step(self.config.head_weight_learning_rate)
        self.networks.head_weights.copy_(weight_logits.detach().softmax(dim=0))
