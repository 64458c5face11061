import os
import subprocess
import sys

import pytest

SCRIPT = """
import resource, sys
from labelkit.core.compiled import compile_kernel

@compile_kernel
def get_constant():
    return {}

resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)
print(get_constant())
"""


@pytest.mark.skipif(sys.platform == "win32", reason="RLIMIT_FSIZE simulates a full disk")
def test_kernel_runs_current_code_when_cache_write_fails(tmp_path):
    def run_script(max_file_bytes):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, tmp_path / "script.py", str(max_file_bytes)]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout

    (tmp_path / "script.py").write_text(SCRIPT.format(1))
    assert run_script(2**30) == "1\n"
    [index] = tmp_path.rglob("*.nbi")
    (tmp_path / "script.py").write_text(SCRIPT.format(22))
    assert run_script(index.stat().st_size + 200) == "22\n"  # only the index file fits
    assert run_script(2**30) == "22\n"
