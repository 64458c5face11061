"""Runs the code samples of the manual and the scripts in examples/."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

import labelkit as lk
from labelkit.io.output.files import write_with_checksum
from labelkit.workflows.demo.files import write_demo_files
from tests.support import run

ROOT = Path(__file__).parents[1]
CODE_BLOCK_PATTERN = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
QUOTED_OUTPUT_PATTERN = re.compile(r"^```text\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if "```python" in page.read_text("utf-8")
]


def normalize_output(text):
    """Mask the digits in `text`, which vary between platforms, and collapse its whitespace."""
    return re.sub(r"\d+", "#", " ".join(text.split()))


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """The demo's files, and the other files that the manual's samples read."""
    demo_directory = tmp_path_factory.mktemp("demo")
    tables, directory = write_demo_files(demo_directory), demo_directory / "data"
    tables["truth"].head(5).to_csv(directory / "decisions.csv")
    tables["votes"].head(30).assign(item=range(30)).to_csv(directory / "batch2.csv", index=False)
    for name in ("predictions", "new", "old"):
        write_with_checksum(directory / f"{name}.csv", tables["test_truth"].to_csv)
    return directory


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_manual_code_blocks_run_and_print_quoted_output(page, data_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(data_directory, tmp_path / "data"))
    (tmp_path / "images").symlink_to(data_directory.parent / "images")
    monkeypatch.setenv("MPLBACKEND", "agg")
    namespace, markdown, output = {"__name__": "__main__"}, page.read_text("utf-8"), ""
    for language, code in CODE_BLOCK_PATTERN.findall(markdown):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        # `review` serves until it is interrupted, so tests/server covers it.
        for line in re.findall(r"^labelkit (?!review)(.*)", code, re.MULTILINE):
            result = run(*shlex.split(line, comments=True))
            assert result.exit_code == 0, result.output
            output += result.output
    for line in "".join(QUOTED_OUTPUT_PATTERN.findall(markdown)).splitlines():
        assert normalize_output(line) in normalize_output(output)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.name)
def test_example_script_runs_and_beats_baseline(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(script)
    output = capsys.readouterr().out
    accuracies = [float(accuracy) for accuracy in re.findall(r"accuracy ([\d.]+)%", output)]
    assert accuracies[1] > accuracies[0] if accuracies else "accuracy" in output


def test_api_reference_lists_every_public_name():
    assert set(lk.__all__) <= set(
        re.findall(r"::: labelkit[\w.]*\.(\w+)", (ROOT / "docs/api.md").read_text())
    )
