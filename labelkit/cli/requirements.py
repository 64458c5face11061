"""`--require`: requirements are parsed before the workflow runs, and evaluated after its results are saved."""

from typing import TYPE_CHECKING

import typer

from labelkit.cli.terminal import print_error, print_line

if TYPE_CHECKING:
    from labelkit.workflows.results import WorkflowResult

EXIT_REQUIREMENT_NOT_MET = 3


def validate_requirements(expressions: list[str] | None, command: str) -> None:
    """Raise `InputError` unless all `expressions` are valid requirements for `command`."""
    from labelkit.workflows.requirements import parse_requirements

    parse_requirements(expressions or [], command)


def enforce_requirements(expressions: list[str] | None, result: WorkflowResult) -> None:
    """Print the `expressions` that `result` fails, and exit with `EXIT_REQUIREMENT_NOT_MET` if there are any."""
    if not expressions:
        return
    failures = result.unmet(*expressions)
    for failure in failures:
        print_error("Not met", failure)
    if failures:
        raise typer.Exit(EXIT_REQUIREMENT_NOT_MET)
    print_line(f"Met: {', '.join(expressions)}", "bold")
