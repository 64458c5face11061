"""The progress bar: one line that rich renders, drawn in a terminal or a notebook."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from threading import Event

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from labelkit.core.progress import DisplayTarget, ProgressTask

REFRESH_INTERVAL_SECONDS = 0.2
MIN_TASK_SECONDS = 0.3  # shorter tasks would flicker
BAR_WIDTH = 20

type DrawLine = Callable[[Table], None]


def draw_until_finished(tasks: list[ProgressTask], target: DisplayTarget, finished: Event) -> None:
    """Draw `tasks`, which another thread updates, on `target` until `finished` is set. Then erase the line."""
    open_line = _open_notebook_line if target == "notebook" else _open_terminal_line
    with suppress(OSError), open_line() as draw_line:  # a terminal can be closed while the job continues
        while not finished.is_set():
            if running_tasks := tasks.copy():
                draw_line(render_tasks(running_tasks))
            finished.wait(REFRESH_INTERVAL_SECONDS)


def render_tasks(tasks: Sequence[ProgressTask]) -> Table:
    """Render the first and last description, the outermost loop's bar and the elapsed time."""
    now = time.monotonic()
    visible = [tasks[0], *(task for task in tasks[1:] if now - task.start_time >= MIN_TASK_SECONDS)]
    descriptions = [task.description for task in visible if task.description]
    loop = next((task for task in visible if (task.step_count or 0) > 1), ProgressTask(""))
    count = f"{loop.completed_count:,}/{loop.step_count:,} " if loop.step_count else ""
    line = Table.grid(Column(), Column(no_wrap=True), Column(no_wrap=True), padding=(0, 1))
    line.add_row(
        Text(": ".join(dict.fromkeys(descriptions[:1] + descriptions[-1:])), no_wrap=True, overflow="crop"),
        ProgressBar(loop.step_count, loop.completed_count, BAR_WIDTH),
        f"{count}[progress.elapsed]{timedelta(seconds=int(now - tasks[0].start_time))} ",
    )
    return line


@contextmanager
def _open_terminal_line() -> Iterator[DrawLine]:
    """Leave the caller's streams in place, although what it prints meanwhile then follows a copy of the line."""
    with Live(
        console=Console(file=sys.__stderr__),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as live:
        yield partial(live.update, refresh=True)


@contextmanager
def _open_notebook_line() -> Iterator[DrawLine]:
    """Use a display handle, because `Live` needs ipywidgets in a notebook."""
    from IPython.display import display  # type: ignore[import-not-found, unused-ignore]

    handle = display({"text/plain": ""}, raw=True, display_id=True)
    try:
        yield handle.update
    finally:
        handle.update({"text/plain": ""}, raw=True)
