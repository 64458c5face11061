"""Image files to embeddings."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from PIL import Image

from labelkit.core.arrays import FloatArray
from labelkit.core.backends import TorchBackend
from labelkit.core.partitions import split_range
from labelkit.core.progress import track_progress
from labelkit.encoders.checkpoints import Checkpoint
from labelkit.encoders.image_files import CenterCrop, DecodedImages, decode_images, hash_files
from labelkit.encoders.workers import MAX_WORKER_COUNT, open_worker_pool

MAX_CUDA_CHUNK_SIZE = 256
DEVICE_CELLS_PER_IMAGE = 2**18  # at 224 × 224 pixels, in the cells of `Backend.get_block_rows`
HASHED_CHUNK_SIZE = 64
MIN_PROCESS_IMAGE_COUNT = 1_000  # repays starting the processes
# These resize the shorter side, crop the center, rescale and normalize.
CENTER_CROP_PROCESSORS = {"BitImageProcessor", "CLIPImageProcessor"}


class ImageEncoder:
    """Its workers run until `resources` closes."""

    modality = "image"
    chunk_size = 16

    def __init__(self, checkpoint: Checkpoint, image_count: int, resources: ExitStack) -> None:
        self._checkpoint, self._resources = checkpoint, resources
        self._workers = resources.enter_context(open_worker_pool(image_count >= MIN_PROCESS_IMAGE_COUNT))

    def compute_cache_keys(self, paths: Sequence[str]) -> list[bytes | str]:
        """Return the SHA-256 of each file, or a key of `WARNING_TEMPLATES` if it cannot be read."""
        chunks = [paths[chunk] for chunk in split_range(len(paths), HASHED_CHUNK_SIZE)]
        keys = self._workers.executor.map(hash_files, chunks)
        return [key for _ in track_progress(chunks, "Reading images") for key in next(keys)]

    def load_model(self) -> None:
        from labelkit.encoders.torch_model import TorchModel, suppress_logging  # noqa: I001  # names a missing extra
        from transformers import AutoImageProcessor

        with suppress_logging():
            self._processor = AutoImageProcessor.from_pretrained(
                self._checkpoint.directory, trust_remote_code=False
            )
        self._model = TorchModel.from_checkpoint(self._checkpoint)
        self._backend = TorchBackend(str(self._model.module.device))
        self._center_crop = _parse_center_crop(self._processor)
        if self._center_crop is None:  # each process would have to import transformers
            self._workers = self._resources.enter_context(open_worker_pool(use_processes=False))
        if self._model.is_on_cuda:
            block_rows = self._backend.get_block_rows(self.chunk_size, DEVICE_CELLS_PER_IMAGE)
            self.chunk_size = min(block_rows, MAX_CUDA_CHUNK_SIZE)

    def prepare_inputs(self, paths: Sequence[str]) -> DecodedImages:
        tasks = [paths[task] for task in split_range(len(paths), len(paths) // MAX_WORKER_COUNT)]
        decode = partial(decode_images, self._center_crop or self._apply_processor)
        arrays, statuses = zip(*self._workers.map_arrays(decode, tasks), strict=True)
        pixels = np.concatenate([array for array in arrays if len(array)] or arrays)
        return DecodedImages(pixels, list(chain.from_iterable(statuses)))

    def __call__(self, images: DecodedImages) -> tuple[FloatArray, list[str]]:
        """Return the vectors of the decoded images, and the status of each image."""
        return self._embed_pixels(images.pixels) if len(images.pixels) else np.zeros((0, 0)), images.statuses

    def _apply_processor(self, image: Image.Image) -> np.ndarray:
        return np.asarray(self._processor(image, return_tensors="np")["pixel_values"][0])

    def _embed_pixels(self, pixels: np.ndarray) -> FloatArray:
        inputs, processor = self._backend.upload(pixels), self._processor
        if self._center_crop:
            means, deviations = self._backend.upload(
                np.array([processor.image_mean, processor.image_std], np.float32)
            )
            inputs = (
                ((inputs * processor.rescale_factor - means) / deviations).permute(0, 3, 1, 2).contiguous()
            )
        output = self._model(pixel_values=inputs)
        pooled = output.get("pooler_output") if self._model.has_pooler else None
        vectors = output.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1)
        if self._model.image_projection is not None:
            vectors = self._model.image_projection(vectors)
        return self._backend.download(vectors.float())


def _parse_center_crop(processor: Any) -> CenterCrop | None:
    """Return the crop that can replace `processor`, which is slower; or None if it has other steps."""
    is_center_crop = (
        type(processor).__name__.removesuffix("Pil") in CENTER_CROP_PROCESSORS
        and all(
            getattr(processor, f"do_{step}") for step in ("resize", "center_crop", "rescale", "normalize")
        )
        and not processor.size.longest_edge
        and (processor.size.shortest_edge or 0) >= max(processor.crop_size.height, processor.crop_size.width)
    )
    if not is_center_crop:
        return None
    crop = processor.crop_size
    return CenterCrop(processor.size.shortest_edge, crop.width, crop.height, int(processor.resample))
