import pytest
import torch

from labelkit.core.device import MIN_GPU_MULTIPLICATIONS, select_device


@pytest.mark.parametrize(
    ("has_cuda", "has_mps", "multiplication_count", "expected"),
    [
        (True, False, 2 * MIN_GPU_MULTIPLICATIONS, "cuda"),
        (True, False, 1, "cpu"),
        (True, False, None, "cuda"),
        (False, True, 2 * MIN_GPU_MULTIPLICATIONS, "cpu"),
        (False, True, None, "mps"),
        (False, False, None, "cpu"),
    ],
)
def test_auto_device_depends_on_hardware_and_job_size(
    monkeypatch, has_cuda, has_mps, multiplication_count, expected
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: has_mps)
    assert select_device("auto", multiplication_count) == expected
