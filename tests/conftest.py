import gc

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs

import labelkit as lk
from benchmarks.datasets import DATA
from labelkit.encoders.selection import ENGLISH_INT8_MODEL
from tests.pretrained import open_checkpoint_or_skip


def pytest_collection_finish():
    """Exempt the imported libraries from garbage collection, which would traverse them in every full pass."""
    gc.freeze()


@pytest.fixture
def real_data():
    """The directory of third-party data sets, which is not part of the project."""
    if not DATA.is_dir():
        pytest.skip("the real data sets are absent; set LABELKIT_DATA")
    return DATA


@pytest.fixture(scope="session", autouse=True)
def _isolate_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LABELKIT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def english():
    return open_checkpoint_or_skip(ENGLISH_INT8_MODEL)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture(scope="session")
def blobs():
    """Features and true labels for 300 items in three classes that barely overlap."""
    points, codes = make_blobs(300, 4, centers=4 * np.eye(3, 4), random_state=0)
    items = pd.Index([f"item-{number:03}" for number in range(300)], name="item")
    return pd.DataFrame(points, items, list("abcd")), pd.Series(np.array(["ant", "bee", "cat"])[codes], items)


@pytest.fixture(scope="session")
def blob_votes(blobs):
    return lk.simulate_crowd(blobs[1], np.linspace(0.5, 0.9, 8), 3).votes


@pytest.fixture
def torch_backend(monkeypatch):
    """The backend of a GPU, with tensors on the CPU and blocks small enough that inputs need several."""
    import torch

    from labelkit.core import backends

    class RejectMixedOperands(torch.overrides.TorchFunctionMode):
        """Fails where a tensor meets a NumPy array, which works only on the CPU."""

        def __torch_function__(self, function, types, arguments=(), options=None):
            name = function.__name__
            operands = {"as_tensor": (), "tensor": (), "__getitem__": (), "__setitem__": arguments[2:]}.get(
                name, arguments
            )
            assert name != "__array__"
            assert not any(isinstance(operand, np.ndarray) for operand in operands), name
            return function(*arguments, **options or {})

    monkeypatch.setattr(backends, "MAX_DEVICE_BLOCK_CELLS", 2_000)
    with RejectMixedOperands():
        yield backends.TorchBackend("cpu")


@pytest.fixture
def cuda_backend():
    from labelkit.core.backends import TorchBackend
    from labelkit.core.device import has_cuda

    return TorchBackend("cuda") if has_cuda() else pytest.skip("needs a CUDA GPU")


@pytest.fixture(params=["numpy", "torch", "torch streamed", "cuda", "cuda streamed"])
def backend(request, torch_backend, monkeypatch):
    """Each backend. A streamed one treats every input as larger than the device."""
    from labelkit.core import backends

    monkeypatch.setattr(backends, "fits_on_device", lambda *_: "streamed" not in request.param)
    if "cuda" in request.param:
        return request.getfixturevalue("cuda_backend")
    return backends.NUMPY if request.param == "numpy" else torch_backend
