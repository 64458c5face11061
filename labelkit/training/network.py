"""Independent networks with one hidden layer, evaluated together by one matrix product per layer."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from labelkit.core.arrays import FloatArray
from labelkit.training.likelihoods import CATEGORICAL, Likelihood

PREDICTION_BATCH_ROWS = 20_000


@dataclass(frozen=True)
class Architecture:
    """The layer sizes of a `NetworkEnsemble`.

    Attributes:
        output_count: Outputs of each head, such as one per class.
        hidden_widths: Hidden units of each network.
        heads_per_network: Output layers that share one hidden layer.
    """

    input_count: int
    output_count: int
    hidden_widths: list[int]
    heads_per_network: int


@dataclass(frozen=True, eq=False)
class DenseNetwork:
    """A fitted network: logits = relu(inputs @ hidden_weight + hidden_bias) @ output_weight + output_bias."""

    hidden_weight: FloatArray
    hidden_bias: FloatArray
    output_weight: FloatArray
    output_bias: FloatArray


class NetworkEnsemble(nn.Module):
    """ReLU networks on the same inputs. The parameters are uninitialized until `initialize_parameters`.

    Attributes:
        output_mask: Block-diagonal, in the shape of `output_weight`. It connects each network's hidden units
            to its own heads only.
        head_weights: Of shape (head_count,): the weight of each head in `predict_mean`.
    """

    output_mask: Tensor
    head_weights: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        head_count = architecture.heads_per_network * len(architecture.hidden_widths)
        outputs_per_network = architecture.heads_per_network * architecture.output_count
        blocks = [torch.ones(width, outputs_per_network) for width in architecture.hidden_widths]
        self.output_mask = nn.Buffer(torch.block_diag(*blocks))  # type: ignore[no-untyped-call]
        self.head_weights = nn.Buffer(torch.full((head_count,), 1 / head_count))
        hidden_count, output_count = self.output_mask.shape
        # Model files store the parameters as one vector, in this order and layout.
        self.hidden_weight = nn.Parameter(torch.empty(architecture.input_count, hidden_count))
        self.output_weight = nn.Parameter(torch.empty(hidden_count, output_count))
        self.hidden_bias = nn.Parameter(torch.empty(hidden_count))
        self.output_bias = nn.Parameter(torch.empty(output_count))

    @torch.no_grad()
    def initialize_parameters(self, seed: int, bias: FloatArray | None = None) -> None:
        """Sample from U(-b, b) with b = fan_in ** -0.5, as `nn.Linear` does, but not from the global generator.

        `bias`, of shape (output_count,), is the output bias of every head. It is 0 by default.
        """
        generator = torch.Generator().manual_seed(seed)
        bound = self.architecture.input_count**-0.5
        self.hidden_weight.uniform_(-bound, bound, generator=generator)
        self.hidden_bias.uniform_(-bound, bound, generator=generator)
        self.output_weight.uniform_(-1, 1, generator=generator)
        self.output_weight.mul_(self.output_mask / self.output_mask.sum(dim=0).sqrt())
        self.output_bias.view(len(self.head_weights), -1)[:] = (
            0 if bias is None else torch.tensor(bias, dtype=torch.float32)
        )

    @torch.no_grad()
    def add_network(self, network: DenseNetwork, weight: float) -> NetworkEnsemble:
        """Return a copy on the CPU with `network` as the last head, which has `weight` in the predictions."""
        widths = [*self.architecture.hidden_widths, len(network.hidden_bias)]
        ensemble = NetworkEnsemble(replace(self.architecture, hidden_widths=widths))
        for name, parameter in self.named_parameters():
            parts = parameter.cpu(), torch.from_numpy(getattr(network, name)).float()
            joined = torch.block_diag(*parts) if name == "output_weight" else torch.cat(parts, dim=-1)  # type: ignore[no-untyped-call]
            ensemble.get_parameter(name).copy_(joined)
        ensemble.head_weights[:-1], ensemble.head_weights[-1] = self.head_weights.cpu() * (1 - weight), weight
        return ensemble

    def forward(self, inputs: Tensor) -> Tensor:
        """Map inputs of shape (row_count, input_count) to logits of shape (row_count, head_count, output_count)."""
        hidden = torch.addmm(self.hidden_bias, inputs, self.hidden_weight).relu_()
        logits = torch.addmm(self.output_bias, hidden, self.output_weight * self.output_mask)
        return logits.view(len(inputs), len(self.head_weights), self.architecture.output_count)

    @torch.no_grad()
    def predict_mean(self, inputs: Tensor, likelihood: Likelihood = CATEGORICAL) -> Tensor:
        """Return the weighted mean of the heads' expected targets, of shape (row_count, output_count)."""
        means = likelihood.compute_mean(self(inputs))
        return torch.einsum("nhk,h->nk", means, self.head_weights) / self.head_weights.sum()
