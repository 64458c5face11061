"""The command that serves a result for review in the browser."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from labelkit.cli.terminal import print_error, print_line, report_progress_and_errors
from labelkit.core.errors import format_count


def review(
    directory: Annotated[Path, Argument(help="The output directory of an audit or a clean.", metavar="DIR")],
    port: Annotated[
        int,
        Option(
            min=0, max=65535, help="The port on 127.0.0.1. By default, any free port.", show_default=False
        ),
    ] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the page's URL.")] = False,
) -> None:
    """Check labels in the browser. Each decision is saved in DIR, and the outputs are updated."""
    with ExitStack() as stack:
        with report_progress_and_errors("Preparing the review"):
            from labelkit.server.worker import start_worker

            executor = start_worker()
            stack.callback(executor.kill_workers)
            from labelkit.server.serving import open_server

            server = stack.enter_context(open_server(directory, port, executor))
        session = server.session
        typer.echo(server.url)  # print_line would wrap it on a narrow terminal
        print_line(f"Decisions are saved in {session.log.path}. Press Ctrl+C to stop.")
        if not no_browser:
            import threading
            import webbrowser

            # A browser in the terminal does not return until it is closed.
            threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        server.serve_requests()
        if session.is_refitting:
            print_line("All decisions are saved. Updating the outputs; press Ctrl+C again to skip that.")
            server.update_outputs()
    decisions = format_count(len(session.log.decisions), "decision")
    for problem in session.problems:
        print_error("Warning", problem)
    if not session.problems:
        print_line(f"The outputs in {directory} are up to date with {decisions}.")
