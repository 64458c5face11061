import subprocess
import sys
import tracemalloc

import pytest

import labelkit as lk
from labelkit.io.formats import delimited
from labelkit.io.formats.contents import FileContents
from labelkit.io.output.files import validate_output_directory, write_directory
from tests.support import run

BLOCKING_WRITER_SCRIPT = """
import sys, time
from pathlib import Path
from labelkit.io.output.files import write_directory

def write(path):
    path.write_text("half")
    print("writing", flush=True)
    time.sleep(60)

write_directory(Path(sys.argv[1]), {"items.csv": write}, {"command": "audit"})
"""


def write_and_list_result(directory):
    write_directory(directory, {"items.csv": lambda path: path.write_text("whole")}, {"command": "audit"})
    return sorted(path.name for path in directory.iterdir())


def test_staging_directory_is_removed_only_after_writer_is_killed(tmp_path, blob_votes):
    blob_votes.to_csv(tmp_path / "votes.csv", index=False)
    with subprocess.Popen(
        [sys.executable, "-c", BLOCKING_WRITER_SCRIPT, tmp_path], stdout=subprocess.PIPE
    ) as writer:
        try:
            writer.stdout.readline()
            write_and_list_result(tmp_path)
            assert [path.read_text() for path in tmp_path.glob(".labelkit-*/*/items.csv")] == ["half"]
            assert len(lk.read_annotations(tmp_path)) == len(blob_votes)
        finally:
            writer.kill()
    assert write_and_list_result(tmp_path) == ["items.csv", "summary.json", "votes.csv"]


@pytest.mark.parametrize("files", [["notes.txt"], ["new-output/summary.json", "old-output/items.csv"]])
def test_cleanup_keeps_user_directory_and_interrupted_swap(tmp_path, files):
    paths = [tmp_path / ".labelkit-settings" / name for name in files]
    for path in paths:
        path.parent.mkdir(parents=True)
        path.touch()
    write_and_list_result(tmp_path)
    assert all(path.exists() for path in paths)


def test_validate_output_directory_creates_no_files(tmp_path):
    validate_output_directory(tmp_path / "a" / ".." / "b" / "c", "audit")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "command", ["audit absent", "clean absent", "train absent --features absent", "predict absent absent"]
)
@pytest.mark.parametrize(
    ("out", "message"),
    [("file/a/out", "is a file"), (f"a/{'x' * 300}", "Cannot write")],
    ids=["file", "name"],
)
def test_command_rejects_unwritable_output_before_reading_input(tmp_path, command, out, message):
    (tmp_path / "file").touch()
    result = run(*command.split(), "--out", tmp_path / out)
    assert result.exit_code == 2
    assert message in " ".join(result.output.split())


@pytest.mark.parametrize("prefix", ["c", "a-name-that-makes-the-header-long-"])
def test_read_delimited_rejects_too_many_columns_before_parsing_body(prefix, monkeypatch):
    monkeypatch.delattr(delimited.arrow_csv, "read_csv")  # tracemalloc cannot see Arrow's memory
    data = (",".join(f"{prefix}{n}" for n in range(110_001)) + ("\n" + "10," * 110_000 + "1") * 40).encode()
    tracemalloc.start()
    try:
        with pytest.raises(lk.InputError, match="110,001 columns"):
            delimited.read_delimited(FileContents(data))
        assert tracemalloc.get_traced_memory()[1] < 60e6
    finally:
        tracemalloc.stop()
