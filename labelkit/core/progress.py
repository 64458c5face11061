"""Progress reporting: calls and loops register tasks, which a display or the user's listener shows."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from multiprocessing import parent_process
from threading import Event, Thread, current_thread, main_thread
from typing import Any, Literal

type ProgressListener = Callable[[Sequence[Any], str], Iterable[Any]]
type DisplayTarget = Literal["terminal", "notebook"]

DISPLAY_DELAY_SECONDS = 1.0


@dataclass(eq=False)
class ProgressTask:
    """A running call or loop. `step_count` is None for a call."""

    description: str
    step_count: int | None = None
    completed_count: int = 0
    start_time: float = field(default_factory=time.monotonic)


_listener: ContextVar[ProgressListener | Literal["auto"] | None] = ContextVar("listener", default="auto")
# Outermost first. None unless an enclosing `report_progress` block has a display.
_tasks: ContextVar[list[ProgressTask] | None] = ContextVar("tasks", default=None)


def show_progress(
    listener: ProgressListener | Literal["auto"] | None = "auto",
) -> AbstractContextManager[object]:
    """Set how progress is shown, until the next call or the end of the `with` block.

    Args:
        listener: With "auto", the default, a call that lasts more than a second shows a transient bar in a
            terminal or a Jupyter notebook. Pipes, CI, worker processes and threads other than the main one get
            none. None shows nothing. A function, such as `rich.progress.track` or `tqdm.tqdm`, replaces the bar:
            each long loop iterates over `listener(steps, description)`.

    Returns:
        A context manager that restores the previous setting.

    Examples:
        >>> import labelkit as lk, sklearn.datasets
        >>> with lk.show_progress(lambda steps, description: print(description) or steps):
        ...     curve = lk.learning_curve(*sklearn.datasets.load_iris(return_X_y=True))
        Subsampling
    """
    if not (callable(listener) or listener in ("auto", None)):
        raise TypeError(f'listener must be a function, "auto" or None; got {listener!r}.')
    stack = ExitStack()
    stack.callback(_listener.set, _listener.get())
    _listener.set(listener)
    return stack


@contextmanager
def report_progress(description: str) -> Iterator[None]:
    """Show `description` while the block or the decorated function runs. The outermost one owns the display."""
    with _open_display(), _register_task(ProgressTask(description)):
        yield


def track_progress[Step](steps: Sequence[Step], description: str) -> Iterable[Step]:
    """Report the iteration over `steps` to the user's listener, or else to the display.

    Args:
        steps: The elements to iterate over.
        description: The text to show.

    Returns:
        An iterable of the same elements.
    """
    listener = _listener.get()
    return listener(steps, description) if callable(listener) else count_steps(steps, len(steps), description)


def count_steps[Step](steps: Iterable[Step], step_count: int, description: str = "") -> Iterator[Step]:
    """Yield `steps`, and count them on the display only. It suits lazy results, and loops that are often short."""
    with _register_task(ProgressTask(description, step_count)) as task:
        for step in steps:
            yield step
            task.completed_count += 1


@contextmanager
def _register_task(task: ProgressTask) -> Iterator[ProgressTask]:
    tasks = _tasks.get()
    if tasks is None or _listener.get() != "auto":
        tasks = []
    tasks.append(task)
    try:
        yield task
    finally:
        tasks.remove(task)


@contextmanager
def _open_display() -> Iterator[None]:
    """Run a display thread during the block, unless one is running or there is no target for it."""
    if _tasks.get() is not None or _listener.get() != "auto" or (target := _detect_display_target()) is None:
        yield
        return
    tasks: list[ProgressTask] = []
    finished = Event()

    def draw_after_delay() -> None:
        if not finished.wait(DISPLAY_DELAY_SECONDS):
            from labelkit.core.progress_display import draw_until_finished

            draw_until_finished(tasks, target, finished)

    # A Jupyter kernel reads the context to route the thread's output to the running cell.
    thread = Thread(target=draw_after_delay, name="labelkit-progress", daemon=True, context=copy_context())
    with _tasks.set(tasks):
        try:
            thread.start()
            yield
        finally:
            finished.set()
            if thread.is_alive():
                thread.join()


def _detect_display_target() -> DisplayTarget | None:
    """Return where a user would see a bar; None in CI, in a worker thread or process, or if stderr is redirected."""
    if os.environ.get("CI") or current_thread() is not main_thread() or parent_process() is not None:
        return None
    if (ipython := sys.modules.get("IPython")) and hasattr(ipython.get_ipython(), "kernel"):
        return "notebook"
    stream = sys.__stderr__  # a bar of the user's own, such as rich's, replaces sys.stderr
    return "terminal" if stream and stream is sys.stderr and not stream.closed and stream.isatty() else None
