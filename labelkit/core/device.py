"""Selection of the torch device. torch is imported only where the result depends on it."""

import math
import shutil
import sys
from importlib.util import find_spec

from labelkit.core.errors import InputError

MIN_GPU_MULTIPLICATIONS = 2e11  # below this, initializing a GPU takes longer than it saves
MAX_RESIDENT_PROPORTION = 0.25  # of the free device memory


def has_cuda() -> bool:
    """Return whether torch can use a CUDA device."""
    # Importing torch takes seconds, which a machine without the NVIDIA driver is spared.
    if "torch" not in sys.modules and not (shutil.which("nvidia-smi") and find_spec("torch")):
        return False
    import torch

    return torch.cuda.is_available()


def get_available_bytes(device: str) -> float:
    """Return the bytes that torch can still allocate on `device`. Only CUDA devices have a memory of their own."""
    if not device.startswith("cuda"):
        return math.inf
    import torch

    with torch.cuda.device(device):
        free_bytes, total_bytes = torch.cuda.mem_get_info()
        process_limit = torch.cuda.get_per_process_memory_fraction() * total_bytes
        return min(free_bytes + torch.cuda.memory_reserved(), process_limit) - torch.cuda.memory_allocated()


def fits_on_device(byte_count: int, device: str) -> bool:
    """Return whether `byte_count` bytes may stay on `device`."""
    return byte_count <= MAX_RESIDENT_PROPORTION * get_available_bytes(device)


def select_device(device: str = "auto", multiplication_count: float | None = None) -> str:
    """Resolve a `device` option to the name of a usable torch device, or raise `InputError`.

    Args:
        device: "auto", or the name of a torch device.
        multiplication_count: The size of the job, for which "auto" selects CUDA above
            `MIN_GPU_MULTIPLICATIONS` and the CPU otherwise. With None, it selects any GPU, Apple's included.
    """
    if device == "auto" and multiplication_count is not None:
        return "cuda" if multiplication_count > MIN_GPU_MULTIPLICATIONS and has_cuda() else "cpu"
    import torch

    if device == "auto":
        return "cuda" if has_cuda() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        return str(torch.empty(0, device=device).device)
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise InputError(f'device={device!r} is not available. Use "cpu" or "auto".') from error
