"""AdamW through torch's functional interface.

Constructing a `torch.optim.Optimizer` imports `torch._dynamo` and triton, which takes longer than a small
training run.
"""

from typing import cast

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class AdamW:
    """The update of `torch.optim.AdamW(parameters, fused=True)`, with its default betas and epsilon."""

    def __init__(self, parameters: list[Tensor], weight_decay: float = 0.0) -> None:
        self._parameters = parameters
        self._weight_decay = weight_decay
        self._first_moments = [torch.zeros_like(parameter) for parameter in parameters]
        self._second_moments = [torch.zeros_like(parameter) for parameter in parameters]
        self._step_counts = [parameter.new_zeros(()) for parameter in parameters]

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Update each parameter in place from its `grad`, then clear the `grad`."""
        adamw(
            self._parameters,
            [cast(Tensor, parameter.grad) for parameter in self._parameters],
            self._first_moments,
            self._second_moments,
            max_exp_avg_sqs=[],
            state_steps=self._step_counts,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=learning_rate,
            weight_decay=self._weight_decay,
            eps=1e-8,
            maximize=False,
        )
        for parameter in self._parameters:
            parameter.grad = None
