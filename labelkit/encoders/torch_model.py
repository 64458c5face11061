"""A transformers model on the fastest available device."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from labelkit.core.device import select_device
from labelkit.core.errors import InputError, format_values, require_extra
from labelkit.encoders.checkpoints import Checkpoint

with require_extra("embed"):
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from transformers import AutoModel
    from transformers.utils import logging

# Without cuDNN, which builds a plan for each new batch shape.
ATTENTION_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@dataclass(frozen=True, eq=False)
class TorchModel:
    """`has_pooler` is false where the checkpoint lacks those weights, which are then random."""

    module: Any
    has_pooler: bool
    image_projection: Any = None

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> TorchModel:
        device, dtype = select_device_and_dtype()
        with suppress_logging():
            module, loading_info = AutoModel.from_pretrained(
                checkpoint.directory,
                dtype=dtype,
                use_safetensors=True,
                trust_remote_code=False,
                local_files_only=True,
                output_loading_info=True,
            )
        if missing_keys := sorted(key for key in loading_info["missing_keys"] if "pooler" not in key):
            raise InputError(f"it lacks the weights {format_values(missing_keys, 2)}")
        if module.config.is_encoder_decoder:
            module = module.get_encoder()
        is_projected = checkpoint.modality == "image" and checkpoint.has_image_projection
        projection = module.visual_projection.to(device).requires_grad_(False) if is_projected else None
        return cls(
            getattr(module, "vision_model", module).to(device), not loading_info["missing_keys"], projection
        )

    @property
    def is_on_cuda(self) -> bool:
        return bool(self.module.device.type == "cuda")

    def __call__(self, **arrays: Any) -> Any:
        tensors = {name: torch.as_tensor(array, device=self.module.device) for name, array in arrays.items()}
        for name, tensor in tensors.items():
            if tensor.is_floating_point():
                tensors[name] = tensor.to(self.module.dtype)
        with torch.inference_mode(), sdpa_kernel(ATTENTION_BACKENDS):
            return self.module(**tensors)


def select_device_and_dtype() -> tuple[str, torch.dtype]:
    """Select the fastest device, with bfloat16 only if it is native: emulated, it is slower than float32."""
    device = select_device()
    if device == "cuda":
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_bfloat16 = device == "cpu" and torch.cpu._is_avx512_bf16_supported()  # no public equivalent
    return device, torch.bfloat16 if has_bfloat16 else torch.float32


@contextmanager
def suppress_logging() -> Iterator[None]:
    """Disable the warnings and progress bars of transformers inside the block."""
    verbosity, had_progress_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity(logging.ERROR)
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bars:
            logging.enable_progress_bar()
