"""The command that runs every stage on bundled data."""

from pathlib import Path

from labelkit.cli import summaries
from labelkit.cli.options import OutputDirectory, Seed
from labelkit.cli.terminal import report_progress_and_errors


def demo(out: OutputDirectory = Path("demo-output"), seed: Seed = 0) -> None:
    """Run every stage on real digits with simulated annotators, and score it on the true labels."""
    with report_progress_and_errors("Running the demo"):
        from labelkit.workflows.demo.run import run_demo

        result = run_demo(out, seed)
    summaries.print_demo(result, out)
