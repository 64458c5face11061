"""The output directory after a kill at each step, and under concurrent writers."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from threading import Barrier

import pytest

import labelkit as lk
from labelkit.io.output import staging
from labelkit.io.output.exchange import exchange_directories
from labelkit.io.output.files import validate_output_directory, write_directory

# Forks a writer for each copy of the directory, and kills writer N before its Nth change to the file system.
KILLED_WRITERS_SCRIPT = """
import itertools, os, shutil, signal, sys
from pathlib import Path
from labelkit.io.output.files import write_directory

root = Path(sys.argv[1])
files = dict.fromkeys(["both.csv", "new.csv"], lambda path: path.write_text("new"))
write_directory(root / "warm-up", files, {"command": "audit"})
for kill_index in itertools.count():
    directory = shutil.copytree(root / "initial", root / "runs" / str(kill_index) / "out")
    if not os.fork():
        counter = itertools.count()
        def kill_on_change(event, arguments):
            if event in ("os.rename", "os.link", "os.mkdir", "os.rmdir", "os.remove") and next(counter) == kill_index:
                os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(kill_on_change)
        write_directory(directory, files, {"command": "audit"})
        os._exit(0)
    if not os.WIFSIGNALED(status := os.wait()[1]):
        sys.exit(status != 0)
"""


def write_result(directory, version, hook=lambda: None):
    def write(path):
        hook()
        path.write_text(version)

    write_directory(directory, dict.fromkeys(["both.csv", f"{version}.csv"], write), {"command": "audit"})


def read_tables(directory):
    return {path.name: path.read_text() for path in directory.glob("*.csv")}


def is_complete(directory):
    tables, summary = read_tables(directory), directory / "summary.json"
    return (
        len(set(tables.values())) == 1
        and summary.exists()
        and set(json.loads(summary.read_text())["files"]) == set(tables)
    )


def supports_exchange(directory):
    paths = [directory / "first", directory / "second"]
    for path in paths:
        path.mkdir()
    try:
        exchange_directories(*paths)
    except OSError:
        return False
    return True


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
@pytest.mark.parametrize("has_user_file", [False, True])
def test_write_directory_leaves_one_result_when_killed_at_any_step(tmp_path, monkeypatch, has_user_file):
    monkeypatch.setattr(staging, "MAX_STAGE_SETUP_SECONDS", 0)
    write_result(tmp_path / "initial", "old")
    user_files = ["notes.txt"] * has_user_file
    for name in user_files:
        (tmp_path / "initial" / name).write_text("mine")
    subprocess.run([sys.executable, "-c", KILLED_WRITERS_SCRIPT, tmp_path], check=True)
    is_atomic = not has_user_file and supports_exchange(tmp_path)
    directories = list(tmp_path.glob("runs/*/out"))
    assert len(directories) > 10
    for directory in directories:
        assert len(set(read_tables(directory).values())) <= 1
        if is_atomic or (directory / "summary.json").exists():
            assert is_complete(directory)
        validate_output_directory(directory, "audit")
        assert is_complete(directory)
        write_result(directory, "rerun")
        expected = {"both.csv", "rerun.csv", "summary.json", *user_files}
        assert {path.name for path in directory.iterdir()} == expected
        assert list(directory.parent.iterdir()) == [directory]


def test_rollback_keeps_file_modified_after_kill(tmp_path):
    directory, scratch = tmp_path / "out", tmp_path / "out" / ".labelkit-killed"
    write_result(scratch / "old-output", "old")
    write_result(scratch / "new-output", "new")
    shutil.move(scratch / "new-output" / "both.csv", directory)
    (directory / "both.csv").write_text("mine")
    with pytest.raises(lk.InputError, match="has been edited"):
        write_result(directory, "new")
    assert read_tables(directory) == {"both.csv": "mine", "old.csv": "old"}


def test_concurrent_writers_leave_one_result(tmp_path):
    for attempt in range(5):
        directory, barrier = tmp_path / str(attempt), Barrier(4, timeout=60)
        with ThreadPoolExecutor(4) as executor:
            list(executor.map(partial(write_result, directory, hook=barrier.wait), "abcd"))
        assert is_complete(directory)
        assert len(list(directory.iterdir())) == 3


def test_write_directory_keeps_user_file_created_during_write(tmp_path):
    with pytest.raises(lk.InputError, match="did not write it"):
        write_result(tmp_path, "new", lambda: (tmp_path / "new.csv").write_text("mine"))
    assert read_tables(tmp_path) == {"new.csv": "mine"}


def test_swap_keeps_inode_mode_and_concurrently_created_file(tmp_path, monkeypatch):
    directory, replace = tmp_path / "out", Path.replace
    directory.mkdir(0o750)
    before = directory.stat()

    def create_file_and_replace(source, target):
        if source.name == "both.csv":
            (directory / "notes.txt").write_text("mine")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", create_file_and_replace)
    write_result(directory, "new")
    assert (directory.stat().st_ino, directory.stat().st_mode) == (before.st_ino, before.st_mode)
    assert (directory / "notes.txt").read_text() == "mine"
