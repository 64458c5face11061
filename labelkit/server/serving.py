"""Start and stop the review server."""

import asyncio
import secrets
import signal
import socket
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import uvicorn

from labelkit.core.errors import InputError
from labelkit.server.app import create_app
from labelkit.server.guard import LOOPBACK_ADDRESS
from labelkit.server.session import ReviewSession
from labelkit.server.worker import lower_priority
from labelkit.workflows.run_record import find_result_directory

SHUTDOWN_TIMEOUT_SECONDS = 1


class ReviewServer:
    """A fitted `session` and a listening socket. Connections wait until `serve_requests` is called."""

    def __init__(self, session: ReviewSession, listener: socket.socket, runner: asyncio.Runner) -> None:
        self.session, self._listener, self._runner = session, listener, runner
        self._token, self._port = secrets.token_urlsafe(24), listener.getsockname()[1]

    @property
    def url(self) -> str:
        """The page's address, with the token."""
        return f"http://{LOOPBACK_ADDRESS}:{self._port}/{self._token}/"

    def serve_requests(self) -> None:
        """Serve and refit until SIGINT or SIGTERM."""
        config = uvicorn.Config(
            create_app(self.session, self._token, self._port),
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
        )
        # After its shutdown, uvicorn passes the signal on to these handlers.
        handlers = {
            number: signal.signal(number, signal.SIG_IGN) for number in (signal.SIGINT, signal.SIGTERM)
        }
        try:
            self._runner.run(self._serve(uvicorn.Server(config)))
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)

    def update_outputs(self) -> None:
        """Wait until the outputs reflect every decision, or `session.problems` says why they cannot."""
        self._runner.run(self.session.update_outputs())

    async def _serve(self, server: uvicorn.Server) -> None:
        follower = asyncio.create_task(self.session.follow_changes())
        await server.serve([self._listener])
        follower.cancel()
        with suppress(asyncio.CancelledError):
            await follower


@contextmanager
def open_server(directory: Path, port: int, executor: ProcessPoolExecutor) -> Iterator[ReviewServer]:
    """Repeat the run that `directory` records, and listen on `port` of the loopback interface (0 for any).

    `executor` is the result of `start_worker`.
    """
    session = ReviewSession(find_result_directory(directory), executor)
    with _listen(port) as listener, asyncio.Runner() as runner:
        try:
            runner.run(session.fit_decisions())
            executor.submit(lower_priority)
            yield ReviewServer(session, listener, runner)
        finally:
            session.stop_worker()


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((LOOPBACK_ADDRESS, port))
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port}: {error.strerror}. Leave out --port to use a free one."
        ) from error
    # Accepted sockets inherit this. Without it, a response waits 40 ms for a delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
