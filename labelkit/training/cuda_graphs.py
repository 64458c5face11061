"""Replay of a training step as a CUDA graph.

A step of a small network launches about a hundred short kernels, and the launches take longer than the kernels.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby

import torch
from torch import Tensor


@dataclass(eq=False)
class GraphedFunction:
    """Runs `function` on batches of row indices by replaying its kernels. It must not synchronize with the host."""

    function: Callable[[Tensor], tuple[Tensor, ...]]
    _graph: torch.cuda.CUDAGraph | None = None

    def map_batches(self, batches: Iterable[Tensor]) -> Iterator[tuple[Tensor, ...]]:
        """Yield `function(rows)` for each of `batches`. Each result overwrites the previous one.

        During the iteration, the tensors that `function` reads may change in place, but must not be replaced.
        """
        for _, group in groupby(batches, len):
            equal_batches = list(group)
            graph_rows = equal_batches[0].clone()
            graph, results = self._capture_graph(graph_rows)
            for rows in equal_batches:
                graph_rows.copy_(rows)
                graph.replay()
                yield results

    def _capture_graph(self, rows: Tensor) -> tuple[torch.cuda.CUDAGraph, tuple[Tensor, ...]]:
        """Capture into the previous graph's memory pool. `torch.cuda.graph` would empty the allocator's cache."""
        graph, stream = torch.cuda.CUDAGraph(), _get_capture_stream(rows.device)
        torch.cuda.synchronize(rows.device)
        with torch.cuda.stream(stream):
            if self._graph is None:
                self.function(rows)  # initializes cuBLAS, which a capture does not allow
                stream.synchronize()
            pool = None if self._graph is None else self._graph.pool()
            graph.capture_begin(pool, capture_error_mode="thread_local")
            try:
                results = self.function(rows)
            finally:
                graph.capture_end()
        self._graph = graph
        return graph, results


@cache
def _get_capture_stream(device: torch.device) -> torch.cuda.Stream:
    """Return one stream per device, because cuBLAS keeps a workspace for each stream."""
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
