import os
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from labelkit.encoders.image_files import CenterCrop, decode_images
from labelkit.encoders.workers import open_worker_pool


def test_processes_return_ordered_results_and_leave_no_files(tmp_path, monkeypatch):
    monkeypatch.setattr("labelkit.encoders.workers.MAX_WORKER_COUNT", 1)
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (9, 6), (1, 2, 3)).save("valid.png")
    decode = partial(decode_images, CenterCrop(4, 3, 2, Image.Resampling.BICUBIC))
    with open_worker_pool(use_processes=True) as pool:
        (pixels, statuses), (_, absent_statuses) = pool.map_arrays(decode, [["valid.png"], ["absent.png"]])
        assert pool.executor.submit(os.getpid).result() != os.getpid()
        assert not any(pool.directory.iterdir())
        with pytest.raises(ValueError, match="invalid literal"):
            list(pool.map_arrays(int, ["text"]))
    assert (statuses, absent_statuses) == ([""], ["damaged"])
    np.testing.assert_array_equal(pixels, np.full((1, 2, 3, 3), [1, 2, 3]))
    assert not pool.directory.exists()


def test_pool_uses_threads_in_daemon_process(monkeypatch):
    monkeypatch.setattr("multiprocessing.current_process", lambda: SimpleNamespace(daemon=True))
    with open_worker_pool(use_processes=True) as pool:
        assert pool.executor.submit(os.getpid).result() == os.getpid()


def test_worker_modules_do_not_import_pandas():
    code = "import sys, labelkit.encoders.workers, labelkit.encoders.image_files; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
