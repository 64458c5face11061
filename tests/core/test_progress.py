import inspect
import io
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import pytest

import labelkit as lk
from labelkit.core import progress, progress_display
from labelkit.core.partitions import InMemoryPartitions
from labelkit.core.progress import report_progress, track_progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def attach_terminal(monkeypatch):
    """Return a function that makes stderr a terminal. pytest replaces sys.stderr after the fixtures have run."""
    monkeypatch.delenv("CI", raising=False)

    def attach():
        monkeypatch.setattr(sys, "stderr", Terminal())
        monkeypatch.setattr(sys, "__stderr__", sys.stderr)

    return attach


def count_display_threads():
    return sum(thread.name == "labelkit-progress" for thread in threading.enumerate())


count_threads_in_call = report_progress("Working")(count_display_threads)


def test_nested_calls_share_one_display_that_ends_with_the_outermost(attach_terminal):
    attach_terminal()
    with report_progress("Outer"):
        assert count_threads_in_call() == 1
        assert count_display_threads() == 1
    assert count_display_threads() == 0
    assert sys.__stderr__.getvalue() == ""


@pytest.mark.parametrize("condition", ["pipe", "redirected", "closed", "no stderr", "CI", "worker process"])
def test_call_has_no_display(condition, attach_terminal, monkeypatch):
    attach_terminal()
    match condition:
        case "pipe":
            monkeypatch.setattr(sys.stderr, "isatty", lambda: False)
        case "redirected":
            monkeypatch.setattr(sys, "stderr", Terminal())
        case "closed":
            sys.stderr.close()
        case "no stderr":
            monkeypatch.setattr(sys, "stderr", None)
            monkeypatch.setattr(sys, "__stderr__", None)
        case "CI":
            monkeypatch.setenv("CI", "true")
        case "worker process":
            monkeypatch.setattr("multiprocessing.process._parent_process", object())
    assert count_threads_in_call() == 0


def test_call_has_no_display_in_worker_thread(attach_terminal):
    attach_terminal()
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(count_threads_in_call).result() == 0


def test_show_progress_none_disables_display_as_block_or_statement(attach_terminal):
    attach_terminal()
    with lk.show_progress(None):
        assert count_threads_in_call() == 0
    assert count_threads_in_call() == 1
    with lk.show_progress("auto"):
        lk.show_progress(None)
        assert count_threads_in_call() == 0
        lk.show_progress("auto")
        assert count_threads_in_call() == 1


def test_listener_replaces_display_and_gets_only_tracked_loops(attach_terminal):
    attach_terminal()
    descriptions = []
    with lk.show_progress(lambda steps, description: descriptions.append(description) or steps):
        assert count_threads_in_call() == 0
        assert list(track_progress([1, 2], "Counting")) == [1, 2]
        assert InMemoryPartitions([1, 2]).sum(abs) == 3
    assert descriptions == ["Counting"]


def test_show_progress_rejects_boolean():
    with pytest.raises(TypeError, match="got False"):
        lk.show_progress(False)


def test_notebook_output_counts_thread_pool_steps_and_is_cleared(monkeypatch):
    updates, is_drawn = [], threading.Event()

    def update(content, raw=False):
        updates.append(content)
        if not raw and "1/2" in content._repr_mimebundle_((), ())["text/plain"]:
            is_drawn.set()

    ipython = types.SimpleNamespace(
        get_ipython=lambda: types.SimpleNamespace(kernel=object()),
        display=lambda *_, **__: types.SimpleNamespace(update=update),
    )
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    monkeypatch.setitem(sys.modules, "IPython.display", ipython)
    monkeypatch.delenv("CI", raising=False)
    monkeypatch.setattr(progress, "DISPLAY_DELAY_SECONDS", 0)
    monkeypatch.setattr(progress_display, "MIN_TASK_SECONDS", 0)
    monkeypatch.setattr(progress_display, "REFRESH_INTERVAL_SECONDS", 0.01)
    with report_progress("Working"):
        assert InMemoryPartitions([0, 1]).sum(lambda index: index == 0 or is_drawn.wait(30)) == 2
    assert updates[-1] == {"text/plain": ""}


def test_every_public_function_reports_progress():
    wrapper_code = report_progress("")(print).__code__
    functions = {name: getattr(lk, name) for name in lk.__all__ if inspect.isfunction(getattr(lk, name))}
    functions |= {
        method.__qualname__: method
        for method in (lk.CleanClassifier.fit, lk.CrowdTeacher.fit, lk.Cleaning.refit, lk.Audit.save)
    }
    silent_names = {name for name, function in functions.items() if function.__code__ is not wrapper_code}
    assert silent_names == {"show_progress", "assume_date_order"}


def test_input_warning_names_the_callers_file():
    with pytest.warns(lk.InputWarning) as caught:
        lk.evaluate(["oak", "Oak"], ["oak", "Oak"])
    assert {warning.filename for warning in caught} == {__file__}
