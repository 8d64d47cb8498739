import gc
import logging
import socket
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from perfwatch.cli import options, output
from perfwatch.errors import PerfwatchError

if TYPE_CHECKING:
    from perfwatch.store.database import Database

DRAIN_SECONDS = 30  # for the requests that are under way at SIGTERM


def serve(
    port: options.Port = options.DEFAULT_PORT,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Other machines need a token.")
    ] = "127.0.0.1",
) -> None:
    """Serve the API and the dashboard."""
    with output.reporting_errors():
        from perfwatch.settings import Settings
        from perfwatch.store.database import Database

        serve_on(listen(host, port), Database.open(Settings().database_url, serving=True))


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise PerfwatchError(
            f"cannot listen on {host}:{port}: {error.strerror}. Try another --port"
        ) from None


def serve_on(listener: socket.socket, database: "Database", *, quietly: bool = False) -> None:
    """`quietly` is for a person who has just been shown something, which lines of the log would push away."""
    import uvicorn

    from perfwatch.server.app import create_app
    from perfwatch.settings import Settings
    from perfwatch.tracking.logs.writing import Unblocking, logging_to

    # asyncio sets this only on sockets that it made itself; without it each answer waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        create_app(database),
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    gc.freeze()  # or reading a long history would have the collector go through every module
    host, port = listener.getsockname()[:2]
    address = f"http://{f'[{host}]' if ':' in host else host}:{port}/"
    logger = logging.getLogger(__name__)
    logger.setLevel(logging.INFO)  # at any level, since nothing else tells a port that was left open
    with logging_to(Unblocking(), Settings(log_level="warning") if quietly else Settings()):
        logger.info("Serving %s at %s (Ctrl-C stops it)", database, address)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
        logger.info("Stopped")
