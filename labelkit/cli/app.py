"""The Typer application, with its commands in the order that `--help` lists them."""

from importlib.metadata import version
from typing import Annotated

import typer
from typer import Option

from labelkit.cli.commands.demo import demo
from labelkit.cli.commands.models import evaluate, predict, train
from labelkit.cli.commands.review import review
from labelkit.cli.commands.tables import clean, curve
from labelkit.cli.commands.votes import audit, inspect
from labelkit.cli.runs import RecordingCommand
from labelkit.cli.terminal import print_line

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (audit, inspect, clean, review, train, predict, evaluate, curve, demo):
    app.command(cls=RecordingCommand)(command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print_line(f"labelkit {version('labelkit')}")
        raise typer.Exit


@app.callback()
def main(
    _: Annotated[bool, Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Audit, clean and train on labels from crowds, experts and LLM judges."""
