"""What `audit` and `clean` do for the review: record the command line, and use the directory's decisions."""

from pathlib import Path
from typing import Any

from typer.core import TyperCommand

COMMAND_LINE_KEY = "labelkit.command_line"


class RecordingCommand(TyperCommand):
    """A command that keeps its arguments as they were typed, under `COMMAND_LINE_KEY` in the context's `meta`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta[COMMAND_LINE_KEY] = [self.name, *args]
        return super().parse_args(ctx, args)


def add_review_decisions(
    output_directory: Path, gold: list[Any] | None, **arguments: Any
) -> list[Any] | None:
    """Return `gold` with any decisions in `output_directory`. `arguments` are as in `read_directory_decisions`."""
    from labelkit.workflows.run_record import read_directory_decisions

    decisions = read_directory_decisions(output_directory, arguments | {"gold": gold})
    return [*(gold or []), decisions] if decisions.records else gold
