"""The terminal output of `--tasks`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from labelkit.cli.terminal import print_line
from labelkit.core.errors import format_count

CHECK_TASKS_FILE = "tasks_next_to_check.json"


def print_task_files(limit: int | None, output_directory: Path) -> None:
    """List the Label Studio task files in `output_directory`, unless `limit` (`--tasks`) is None.

    If its summary.json has the entry `progress`, also print whether more checks are likely to find errors.
    """
    if limit is None:
        return
    from labelkit.io.output.staging import SUMMARY_FILE

    names = sorted(str(path.relative_to(output_directory)) for path in output_directory.rglob("tasks_*.json"))
    if not names:
        print_line("No item needs a task.")
        return
    print_line(f"Import into Label Studio: {', '.join(names)}. For a new project, use label_config.xml.")
    print_line("If the answers will count as votes, turn off the project's setting that shows predictions.")
    if any(name.endswith(CHECK_TASKS_FILE) for name in names):
        print_line(
            f"To correct the most labels, import {CHECK_TASKS_FILE} instead of the flagged and spot check "
            "tasks, label its tasks in order, and pass its export as --gold."
        )
    summary = json.loads((output_directory / SUMMARY_FILE).read_text("utf-8"))
    if (progress := summary.get("progress")) and progress["gold_count"]:
        print_line(_format_progress(progress, is_applied=summary.get("policy") not in ("drop", "reweight")))


def _format_progress(progress: Mapping[str, Any], *, is_applied: bool) -> str:
    text = (
        f"So far, {format_count(progress['gold_count'], 'check')} {'corrected' if is_applied else 'would correct'} "
        f"{format_count(progress['corrected_count'], 'unchecked label')}"
    )
    before, after = progress["error_before"], progress["error_after"]  # each [value, low, high]
    if before and after:
        text += f" (verified error rate {before[0]:.1%} before, {after[0]:.1%} after)"
    return f"{text}. More checks are {'likely' if progress['is_worth_continuing'] else 'unlikely'} to be worthwhile."
