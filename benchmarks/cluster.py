"""An audit of simulated Parquet files on two Dask workers of 2 GB each. Arguments are millions of votes.

Each size runs in a new process, which holds the client and the scheduler. Needs Linux.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import labelkit as lk
from benchmarks.inputs import simulate_shuffled_votes
from benchmarks.sweep import read_memory_megabytes, run_in_new_process
from labelkit.distributed.cluster import connect

ANNOTATOR_COUNT, CLASS_COUNT, VOTES_PER_ITEM = 2_000, 5, 5
BLOCK_ITEMS = 1_000_000


def write_votes(directory, millions):
    """Each item's votes are spread over five files. Every block of items repeats the same votes."""
    votes, _ = simulate_shuffled_votes(BLOCK_ITEMS, ANNOTATOR_COUNT, CLASS_COUNT, VOTES_PER_ITEM)
    for file_index in range(millions):
        block, vote_index = divmod(file_index, VOTES_PER_ITEM)
        shard = votes[vote_index::VOTES_PER_ITEM]
        shard.assign(item=shard["item"] + block * BLOCK_ITEMS).to_parquet(
            directory / f"{file_index}.parquet", index=False
        )


def measure_audit(directory):
    with connect("local", n_workers=2, memory_limit="2GB") as client:
        workers, start = set(client.nthreads()), time.perf_counter()
        result = lk.audit(directory / "votes", on_dask=True)
        result.save(directory / "out")
        worker_pids = client.run(os.getpid)
        return {
            "seconds": time.perf_counter() - start,
            "iterations": result.consensus.n_iter,
            "client CPU seconds": time.process_time(),
            "client MB": read_memory_megabytes("VmHWM"),
            "worker MB": max(
                read_memory_megabytes("VmHWM", f"/proc/{pid}/status") for pid in worker_pids.values()
            ),
            "workers lost": len(workers - set(worker_pids)),
            "statistic MB": result.consensus.history.counts.data.nbytes / 2**20,
        }


if __name__ == "__main__":
    rows = {}
    for millions in map(int, sys.argv[1:] or [10, 30, 100]):
        with tempfile.TemporaryDirectory() as name:
            (Path(name) / "votes").mkdir()
            run_in_new_process(write_votes, Path(name) / "votes", millions)
            rows[f"{millions}M votes"] = run_in_new_process(measure_audit, Path(name))
    print(pd.DataFrame(rows).T.round(1).to_string())
