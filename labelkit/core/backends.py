"""Array backends, so that one kernel runs with NumPy on the CPU and with torch on a GPU.

A kernel uploads blocks of rows, computes with operators and the functions that both libraries share, and downloads
its results. Its device memory therefore does not grow with the row count.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from labelkit.core.device import fits_on_device, get_available_bytes, select_device
from labelkit.core.partitions import InMemoryPartitions, limit_blas_threads

type DeviceArray = Any
"""A NumPy array or a torch tensor."""

TORCH_IMPORT_MULTIPLICATIONS = 8e11  # the CPU computes about this many while torch is imported
MAX_DEVICE_BLOCK_CELLS = 2**27
DEVICE_BYTES_PER_BLOCK_CELL = 48  # a kernel's temporary arrays, with a margin for fragmentation
SELECTION_GROUP_SIZE = 32
TENSOR_CORE_ALIGNMENT = 8  # in cells


@dataclass(frozen=True)
class Backend:
    """NumPy on the CPU."""

    @property
    def xp(self) -> Any:
        """The array namespace."""
        return np

    def upload(self, array: DeviceArray) -> DeviceArray:
        """Return `array` on the device, without a copy if it is already there."""
        return array

    def upload_if_small(self, array: DeviceArray) -> DeviceArray:
        """Upload `array` if it fits on the device. In both cases, read the result by `upload(result[rows])`."""
        return array

    def download(self, array: DeviceArray) -> np.ndarray:
        return np.asarray(array)

    def get_block_rows(self, cpu_rows: int, column_count: int) -> int:
        """Return the rows per block: `cpu_rows`, or as many rows of `column_count` cells as keep a GPU busy."""
        return cpu_rows

    def map_tasks[Task, Result](self, step: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """Apply `step` to each of `tasks`: in threads on the CPU, and sequentially on a GPU to bound its memory."""
        with limit_blas_threads():
            return list(InMemoryPartitions(tasks).iterate_results(step))

    def build_scorer(self, references: DeviceArray) -> Callable[[DeviceArray], DeviceArray]:
        """Return a function from float32 `queries` to a positive multiple of `queries @ references.T`."""
        return lambda queries: queries @ references.T

    def find_smallest(self, matrix: DeviceArray, k: int) -> DeviceArray:
        """Return the column indices of the `k` smallest values in each row of `matrix`, in any order."""
        return np.argpartition(matrix, k - 1, axis=1)[:, :k]

    def sort_rows(self, matrix: DeviceArray) -> DeviceArray:
        return np.sort(matrix, axis=1)

    def take_columns(self, matrix: DeviceArray, columns: DeviceArray) -> DeviceArray:
        """Return `matrix[i, columns[i, j]]` for each i and j."""
        return np.take_along_axis(matrix, columns, axis=1)


@dataclass(frozen=True)
class TorchBackend(Backend):
    device: str

    @property
    def xp(self) -> Any:
        import torch

        return torch

    def upload(self, array: DeviceArray) -> DeviceArray:
        if isinstance(array, np.ndarray):
            array = np.require(array, requirements="W")  # torch warns of a read-only array
        return self.xp.as_tensor(array, device=self.device)

    def upload_if_small(self, array: DeviceArray) -> DeviceArray:
        return self.upload(array) if fits_on_device(array.nbytes, self.device) else array

    def download(self, array: DeviceArray) -> np.ndarray:
        # NumPy allocates huge pages, which are several times faster to fill than the result of `Tensor.cpu`.
        result = np.empty(array.shape, str(array.dtype).removeprefix("torch."))
        self.xp.from_numpy(result).copy_(array)
        return result

    def get_block_rows(self, cpu_rows: int, column_count: int) -> int:
        available_cells = get_available_bytes(self.device) / DEVICE_BYTES_PER_BLOCK_CELL
        return max(int(min(MAX_DEVICE_BLOCK_CELLS, available_cells)) // column_count, 1)

    def map_tasks[Task, Result](self, step: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        return list(map(step, tasks))

    def build_scorer(self, references: DeviceArray) -> Callable[[DeviceArray], DeviceArray]:
        """Use tensor cores, if any: three float16 products have 22 of the 24 bits of a slower float32 product."""
        torch, (row_count, column_count) = self.xp, references.shape
        if not (references.is_cuda and torch.cuda.get_device_capability(self.device) >= (8, 0)):
            return super().build_scorer(references)
        padding = 0, -column_count % TENSOR_CORE_ALIGNMENT

        def split_bits(matrix: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
            scaled = torch.nn.functional.pad(matrix, padding)
            scaled *= 2**15 / scaled.abs().amax().clip(min=1e-20)  # near the maximum of float16
            high = scaled.half()
            return high, scaled.sub_(high).half()

        high, low = split_bits(references)
        row_padding = 0, 0, 0, -row_count % TENSOR_CORE_ALIGNMENT
        right = torch.nn.functional.pad(torch.hstack([low, high, high]), row_padding).T

        def score_queries(queries: DeviceArray) -> DeviceArray:
            high, low = split_bits(queries)
            return torch.mm(torch.hstack([high, low, high]), right, out_dtype=torch.float32)[:, :row_count]

        return score_queries

    def find_smallest(self, matrix: DeviceArray, k: int) -> DeviceArray:
        """Search only the `k` groups of columns with the least minima, because `topk` reads its input many times."""
        row_count, column_count = matrix.shape
        group_count = column_count // SELECTION_GROUP_SIZE
        if group_count < 4 * k:
            return matrix.topk(k, largest=False, sorted=False).indices
        columns = self.xp.arange(column_count, device=self.device)
        grouped_count = group_count * SELECTION_GROUP_SIZE
        minima = matrix[:, :grouped_count].unflatten(1, (SELECTION_GROUP_SIZE, group_count)).amin(dim=1)
        groups = minima.topk(k, largest=False, sorted=False).indices
        members = (groups[:, :, None] + columns[:grouped_count:group_count]).flatten(1)
        candidates = self.xp.cat([members, columns[grouped_count:].expand(row_count, -1)], dim=1)
        return candidates.gather(1, matrix.gather(1, candidates).topk(k, largest=False, sorted=False).indices)

    def sort_rows(self, matrix: DeviceArray) -> DeviceArray:
        return matrix.sort(dim=1).values

    def take_columns(self, matrix: DeviceArray, columns: DeviceArray) -> DeviceArray:
        return matrix.gather(1, columns.long())


NUMPY = Backend()


def select_backend(multiplication_count: float) -> Backend:
    """Select CUDA if there is a device and a job of `multiplication_count` repays importing torch, else NumPy."""
    return get_backend(select_device("auto", multiplication_count - TORCH_IMPORT_MULTIPLICATIONS))


def get_backend(device: str) -> Backend:
    """Return the backend for the name of a torch device: torch for CUDA, and otherwise NumPy."""
    return TorchBackend(device) if device.startswith("cuda") else NUMPY
