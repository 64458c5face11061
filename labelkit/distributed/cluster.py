"""Start or join a Dask cluster."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from labelkit.core.errors import InputError, require_extra

with require_extra("dask"):
    import dask
    from distributed import Client, KilledWorker, LocalCluster, Security, Worker, WorkerPlugin

LOOPBACK_HOST = "127.0.0.1"
CONNECT_TIMEOUT_SECONDS = 10
LOCAL_CONFIG: dict[str, object] = {
    # With Dask's default, the allocator releases and zeroes the pages of every temporary array.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    "distributed.worker.profile.enabled": False,
    "distributed.worker.http.routes": [],
}


class StopHttpServer(WorkerPlugin):  # type: ignore[misc]
    """Dask opens an HTTP port without authentication on each worker, even without a dashboard."""

    def setup(self, worker: Worker) -> None:
        worker.http_server.stop()


@contextmanager
def connect(address: str, **options: object) -> Iterator[Client]:
    """Make a cluster the current one.

    Args:
        address: "local" for a new cluster of processes, or a scheduler's address. A local cluster listens on
            loopback, and accepts only connections that have its temporary TLS key.
        **options: For `distributed.LocalCluster`, such as `n_workers` and `memory_limit`. There is a dashboard
            only with `dashboard_address`, such as ":8787".
    """
    with ExitStack() as stack:
        target = _start_local_cluster(stack, options) if address == "local" else address
        try:
            client = stack.enter_context(
                Client(target, timeout=CONNECT_TIMEOUT_SECONDS, security=_find_security(address))
            )
        except TypeError as error:  # Dask's error for a TLS address without credentials
            raise InputError(
                f"The scheduler at {address!r} requires TLS credentials. Set distributed.comm.tls in Dask's "
                "configuration."
            ) from error
        except (OSError, ValueError) as error:
            raise InputError(
                f'No Dask scheduler answers at {address!r}. Give "local", or an address such as tcp://HOST:8786.'
            ) from error
        if address == "local":
            client.register_plugin(StopHttpServer())
        try:
            yield client
        except KilledWorker as error:
            raise InputError(
                "The same task killed several workers, probably by exceeding memory_limit. Give the workers more, or "
                "split the largest files."
            ) from error


def _find_security(address: str) -> Security | None:
    """Return the credentials of this process's current client, if its scheduler is at `address`."""
    with suppress(ValueError):  # there is no client
        client = Client.current()
        if client.scheduler is not None and client.scheduler.address == address:
            return client.security
    return None


def _start_local_cluster(stack: ExitStack, options: dict[str, Any]) -> LocalCluster:
    dashboard_address = options.get("dashboard_address")
    has_dashboard = dashboard_address is not None
    port = str(dashboard_address).rpartition(":")[2] if has_dashboard else 0
    loopback_options = {
        "host": LOOPBACK_HOST,
        "dashboard_address": f"{LOOPBACK_HOST}:{port}",
        "worker_dashboard_address": None,
        "scheduler_kwargs": {**options.get("scheduler_kwargs", {}), "dashboard": has_dashboard},
    }
    settings = (
        {"threads_per_worker": 1, "silence_logs": logging.CRITICAL, "security": True}
        | options
        | loopback_options
    )
    routes: dict[str, list[str]] = {} if has_dashboard else {"distributed.scheduler.http.routes": []}
    stack.enter_context(dask.config.set(LOCAL_CONFIG | routes))
    with require_extra("dask"):
        import cryptography  # noqa: F401  # Dask's own error does not name the extra
    cluster: LocalCluster = stack.enter_context(LocalCluster(**settings))
    if not has_dashboard:
        cluster.loop.add_callback(cluster.scheduler.http_server.stop)
    return cluster
