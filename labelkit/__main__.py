"""The entry point of the command line."""

import gc
import sys

# Imports allocate long-lived objects. At the default threshold, garbage collection takes 20% of a small job.
GC_THRESHOLD_ALLOCATIONS = 1_000_000


def main() -> None:
    gc.set_threshold(GC_THRESHOLD_ALLOCATIONS)
    from labelkit.cli.app import app

    try:
        app(prog_name="labelkit")
    finally:
        # Freezing skips the garbage collection at exit. triton, which transformers imports, reports
        # every object that is left uncollected as a leak.
        if "triton" not in sys.modules:
            gc.freeze()


if __name__ == "__main__":
    main()
