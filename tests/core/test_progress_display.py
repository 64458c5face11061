import io
import os
import re
import select
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import pytest
from rich.console import Console

from labelkit.core.progress import ProgressTask
from labelkit.core.progress_display import render_tasks

PRELUDE = """
import sys
from labelkit.core import progress
from labelkit.core.progress import report_progress, track_progress
"""
NO_DELAY = "progress.DISPLAY_DELAY_SECONDS = 0\n"


def emulate_terminal(output):
    """Return the lines that a terminal shows after `output`, without the trailing empty ones."""
    lines, row, column = [[] for _ in range(100)], 0, 0
    for token in re.findall(r"\x1b\[[\d;?]*[A-Za-z]|.", output, re.DOTALL):
        match token:
            case "\r":
                column = 0
            case "\n":
                row += 1
            case "\x1b[1A":
                row -= 1
            case "\x1b[2K":
                lines[row] = []
            case _ if len(token) == 1:
                lines[row] += " " * (column + 1 - len(lines[row]))
                lines[row][column] = token
                column += 1
    return "\n".join("".join(line).rstrip() for line in lines).rstrip().splitlines()


class TerminalProcess:
    def __init__(self, process, descriptor):
        self.process, self._descriptor, self.output = process, descriptor, b""

    def read_until(self, text=None):
        """Read until a line contains `text`, or else until the process exits. Return the lines."""
        with suppress(OSError):  # Linux raises EIO at the end
            while text is None or text not in "\n".join(self.get_lines()):
                assert select.select([self._descriptor], [], [], 60)[0], self.output
                if not (data := os.read(self._descriptor, 65536)):
                    break
                self.output += data
        return self.get_lines()

    def get_lines(self):
        return emulate_terminal(self.output.decode(errors="ignore"))

    def resume_program(self):
        self.process.stdin.close()


@contextmanager
def run_in_terminal(code, stdout=None):
    pty = pytest.importorskip("pty")
    controller, terminal = pty.openpty()
    pytest.importorskip("termios").tcsetwinsize(terminal, (24, 80))
    environment = {"PYTHONPATH": os.pathsep.join(sys.path), "TERM": "xterm", "PYTHONUTF8": "1"}
    command = [sys.executable, "-c", PRELUDE + code]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=stdout or terminal, stderr=terminal, env=environment
    ) as process:
        os.close(terminal)
        try:
            yield TerminalProcess(process, controller)
        finally:
            process.kill()
            os.close(controller)


def test_short_call_writes_nothing_and_does_not_import_rich():
    code = "with report_progress('Working'): list(track_progress([1, 2], 'Counting'))\nprint('rich' in sys.modules)"
    with run_in_terminal(code) as terminal:
        terminal.read_until()
    assert terminal.output == b"False\r\n"


def test_bar_is_transient_and_does_not_modify_streams():
    code = """
print("start")
with report_progress("Working"):
    for step in track_progress(range(3), "Counting"):
        if step == 1:
            sys.stdin.read()
            assert (sys.stdout, sys.stderr) == (sys.__stdout__, sys.__stderr__)
            assert "write" not in vars(sys.stdout) | vars(sys.stderr)
print("end")
"""
    with run_in_terminal(NO_DELAY + code) as terminal:
        first_line, bar = terminal.read_until("1/3")
        assert first_line == "start"
        assert bar.startswith("Working: Counting ━")
        terminal.resume_program()
        assert terminal.read_until() == ["start", "end"]


def test_output_during_call_is_not_erased():
    code = (
        "with report_progress('Working'): sys.stdin.read(); print('first'); print('second', file=sys.stderr)"
    )
    with run_in_terminal(NO_DELAY + code) as terminal:
        assert terminal.read_until("Working")
        terminal.resume_program()
        assert [line.split()[-1] for line in terminal.read_until()] == ["first", "second"]


def test_piped_stdout_is_unchanged_while_bar_is_shown():
    code = "with report_progress('Working'): sys.stdin.read(); print('[bold]data')"
    with run_in_terminal(NO_DELAY + code, stdout=subprocess.PIPE) as terminal:
        assert terminal.read_until("Working")
        terminal.resume_program()
        assert terminal.read_until() == []
        assert terminal.process.stdout.read() == b"[bold]data\n"


def test_interrupt_erases_bar():
    code = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    with report_progress("Working"):
        steps = iter(track_progress(range(3), "Counting"))
        next(steps)
        sys.stdin.read()
except KeyboardInterrupt:
    print("x")
"""
    with run_in_terminal(NO_DELAY + code) as terminal:
        assert terminal.read_until("Working")
        terminal.process.send_signal(signal.SIGINT)
        assert terminal.read_until() == ["x"]


def test_tqdm_bar_is_restored_after_call():
    code = "import tqdm\nfor _ in tqdm.trange(1, desc='User'):\n with report_progress('Working'): sys.stdin.read()"
    with run_in_terminal(NO_DELAY + code) as terminal:
        assert terminal.read_until("Working")
        terminal.resume_program()
        [line] = terminal.read_until()
    assert line.startswith("User: 100%")


@pytest.mark.parametrize("width", [50, 120])
def test_line_has_outermost_count_and_omits_new_tasks(width):
    start_time = time.monotonic() - 65
    tasks = [
        ProgressTask("Cleaning [bold]", start_time=start_time),
        ProgressTask("Fitting models", 3, 1, start_time),
        ProgressTask("", 5, 4, start_time),
        ProgressTask("New", start_time=time.monotonic() + 60),
    ]
    console = Console(width=width, file=io.StringIO())
    console.print(render_tasks(tasks))
    [line] = console.file.getvalue().splitlines()
    assert len(line) <= width
    assert line.startswith("Cleaning [bold]: Fitting models"[: width - 34])
    assert re.search(r" 1/3 0:01:\d\d $", line)
