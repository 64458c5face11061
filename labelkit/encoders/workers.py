"""A pool of workers for tasks that hold the GIL too often to scale with threads."""

import multiprocessing
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import numpy as np
from joblib import cpu_count
from joblib.externals import loky

MAX_WORKER_COUNT = 16  # each may hold an image of `MAX_PIXELS`


@dataclass(frozen=True)
class WorkerPool:
    """Threads; or processes, which import the module of each function that they run, so it must load quickly."""

    executor: Executor
    directory: Path | None = None

    def map_arrays[Task, Details](
        self, step: Callable[[Task], tuple[np.ndarray, Details]], tasks: Sequence[Task]
    ) -> Iterator[tuple[np.ndarray, Details]]:
        """Yield `step(task)` in order. Processes return the array by a file, which is twice as fast as a pipe."""
        if self.directory is None:
            yield from self.executor.map(step, tasks)
            return
        for path, details in self.executor.map(partial(_save_array, step, self.directory), tasks):
            array = np.load(path, allow_pickle=False)
            path.unlink()
            yield array, details


@contextmanager
def open_worker_pool(use_processes: bool) -> Iterator[WorkerPool]:
    """Start a worker per core. They are threads without `use_processes`, or where a process cannot have children."""
    worker_count = min(cpu_count(), MAX_WORKER_COUNT)
    if not use_processes or multiprocessing.current_process().daemon:
        with ThreadPoolExecutor(worker_count) as threads:
            yield WorkerPool(threads)
        return
    # Unlike multiprocessing, loky neither forks the threads of CUDA nor runs the user's script again.
    processes = loky.ProcessPoolExecutor(
        worker_count,
        initializer=warnings.simplefilter,
        initargs=("ignore",),
        env={"OPENBLAS_NUM_THREADS": "1"},
    )
    with TemporaryDirectory(prefix="labelkit-", ignore_cleanup_errors=True) as directory:  # owner-only
        try:
            yield WorkerPool(processes, Path(directory))
        finally:
            processes.shutdown(wait=False)


def _save_array[Task, Details](
    step: Callable[[Task], tuple[np.ndarray, Details]], directory: Path, task: Task
) -> tuple[Path, Details]:
    array, details = step(task)
    np.save(path := directory / f"{uuid4().hex}.npy", array, allow_pickle=False)
    return path, details
