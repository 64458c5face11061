"""Start the worker process. This module imports no slow library, so that the worker can load them beside the server."""

import gc
import os
import signal
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from importlib import import_module
from multiprocessing import parent_process
from threading import Thread

WORKER_NICENESS = 5


def start_worker() -> ProcessPoolExecutor:
    """Return an executor whose one process has started to import `labelkit.server.fitting`."""
    executor = ProcessPoolExecutor(1, initializer=_initialize_worker)
    executor.submit(int)  # the process starts with the first task
    return executor


def lower_priority() -> None:
    """Give the server's requests priority over the worker, in which this runs. The first fit precedes all requests."""
    with suppress(AttributeError):  # Windows has no nice
        os.nice(WORKER_NICENESS)


def _initialize_worker() -> None:
    """Leave interrupts to the server, exit when it does, and forbid downloads."""
    os.environ["HF_HUB_OFFLINE"] = "1"  # the recorded encoder may be someone else's choice
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=_exit_with_parent, daemon=True).start()
    gc.disable()  # imports allocate only long-lived objects
    import_module("labelkit.server.fitting")
    gc.freeze()
    gc.enable()
    warnings.simplefilter("ignore")  # the results have them as notes


def _exit_with_parent() -> None:
    parent = parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
