"""Time and peak memory of every public function and command, against a peer and a single scan of the input.

Functions are warmed up, and their memory excludes their inputs. Commands are measured as whole processes, and
`labelkit review` until it prints its URL, without the CPU time and memory of its worker. Needs Linux.
"""

import argparse
import contextlib
import multiprocessing
import re
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import labelkit as lk
from benchmarks.sweep_cases import CASES, SMALL
from benchmarks.sweep_inputs import FILES, LAYOUT_WRITERS, Data, Shape, scan_input, write_input
from benchmarks.timing import measure_best_time

COMMAND = """
import atexit, shutil
atexit.register(shutil.copyfile, "/proc/self/status", "status")
from labelkit.__main__ import main
main()
"""
MAX_REPEATED_SECONDS = 0.2
PRELOADED_MODULES = ["__main__", "labelkit.workflows.clean", "labelkit.workflows.audit.run"]


class Measurement(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    scan_seconds: float


def read_memory_megabytes(field, status="/proc/self/status"):
    return int(re.search(rf"{field}:\s+(\d+)", Path(status).read_text())[1]) / 1024


def prepare_arguments(case, shape):
    """Build the arguments of `case`, writing any input files to the current directory."""
    data, words = Data(shape), case.arguments.split()
    files = [word for word in words if word in FILES or word in LAYOUT_WRITERS]
    for name in files:
        write_input(data, name)
    if "model" in words:
        lk.CrowdTeacher(epochs=1).fit(data.features[:SMALL], data.labels[:SMALL]).save("model")
    for directory, workflow, name in [("audited", lk.audit, "votes.csv"), ("cleaned", lk.clean, "table.csv")]:
        if directory in words:
            write_input(data, name)
            workflow(name).save(directory)
            files.append(name)
    return files or [attrgetter(word)(data) for word in words if case.function]


def measure_call(function, arguments):
    start, cpu_start = time.perf_counter(), time.process_time()
    function(*arguments)
    return time.perf_counter() - start, time.process_time() - cpu_start


def measure_function(name, shape, side):
    case = CASES[name]
    function = getattr(case, side)
    multiprocessing.set_start_method("fork", force=True)  # cleanlab's pool fails otherwise
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        function(*prepare_arguments(case, Shape(SMALL)))
    arguments = prepare_arguments(case, shape)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, times = read_memory_megabytes("VmRSS"), measure_call(function, arguments)
    added = read_memory_megabytes("VmHWM") - before
    if times[0] < MAX_REPEATED_SECONDS:
        times = min(times, *(measure_call(function, arguments) for _ in range(2)))
    return Measurement(*times, added, measure_best_time(lambda: list(map(scan_input, arguments)), 2))


def write_files(name, shape):
    files = prepare_arguments(CASES[name], shape)
    return measure_best_time(lambda: list(map(scan_input, files)), 2)


def read_child_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_command(name, shape):
    scan_seconds, words = run_in_new_process(write_files, name, shape), CASES[name].arguments.split()
    start, cpu_start = time.perf_counter(), read_child_cpu_seconds()
    command = [sys.executable, "-c", COMMAND, *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        is_serving = words[0] == "review" and process.stdout.readline().startswith("http")
        if is_serving:
            Path("status").write_text(Path(f"/proc/{process.pid}/status").read_text())
            process.kill()
        else:
            output = process.communicate()
        seconds = time.perf_counter() - start
    if process.returncode and not is_serving:
        raise RuntimeError(f"{name} exited with code {process.returncode}: {output[1]}")
    cpu_seconds = read_child_cpu_seconds() - cpu_start
    return Measurement(seconds, cpu_seconds, read_memory_megabytes("VmHWM", "status"), scan_seconds)


def run_in_directory(directory, function, *arguments):
    warnings.simplefilter("ignore")
    with contextlib.chdir(directory):
        return function(*arguments)


def run_in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(run_in_directory, Path.cwd(), function, *arguments).result()


def measure_case(name, shape, has_peers):
    case, peer_columns = CASES[name], ""
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        own = (
            run_in_new_process(measure_function, name, shape, "function")
            if case.function
            else measure_command(name, shape)
        )
        # The peers allocate annotators × classes² cells, or items × annotators.
        if has_peers and case.peer and shape.size <= case.peer_limit and not shape.variant:
            peer = run_in_new_process(measure_function, name, shape, "peer")
            peer_columns = f"{peer.seconds:>10.3f}{peer.megabytes:>8.0f}{peer.seconds / own.seconds:>8.1f}×"
    columns = f"{own.seconds:>9.3f}{own.cpu_seconds:>9.3f}{own.megabytes:>8.0f}{own.scan_seconds:>10.3f}"
    print(f"{name:<42}{shape!s:<46}{columns}{peer_columns}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "patterns", nargs="*", help='regular expressions that select rows, such as "audit.*string"'
    )
    parser.add_argument("--size", type=int, action="append", help="replaces each case's sizes, without peers")
    options = parser.parse_args()
    multiprocessing.set_forkserver_preload(PRELOADED_MODULES)
    run_in_new_process(int)  # starts the fork server in the project's directory
    print(f"{'':<88}{'seconds':>9}{'CPU':>9}{'MB':>8}{'one pass':>10}{'peer':>10}{'MB':>8}{'ratio':>9}")
    for name, case in CASES.items():
        has_sizes = options.size and len(case.shapes) > 1
        for shape in map(Shape, options.size) if has_sizes else case.shapes:
            if re.search("|".join(options.patterns), f"{name} {shape}"):
                measure_case(name, shape, has_peers=not options.size)
