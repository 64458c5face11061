"""Timing of labelkit against a peer library in the same run."""

import time


def measure_best_time(function, repeats=3):
    """Return the minimum wall time of `repeats` calls of `function`, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def print_timing(name, own_seconds, peer_seconds):
    print(
        f"{name:<52}{own_seconds:>9.3f} s{peer_seconds:>9.2f} s{peer_seconds / own_seconds:>8.1f}×",
        flush=True,
    )


def print_header():
    print(f"{'':<52}{'labelkit':>11}{'peer':>11}{'ratio':>9}")
