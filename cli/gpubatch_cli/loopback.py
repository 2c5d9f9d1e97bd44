"""Ports on this machine, which no other machine can reach."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit

from gpubatch_cli.errors import CommandError
from gpubatch_cli.output import warn

LOOPBACK = "127.0.0.1"


def is_local(api_url: str) -> bool:
    """Whether the API is that of the local stack."""
    return urlsplit(api_url).hostname in (LOOPBACK, "localhost")


def listen(port: int, option: str) -> socket.socket:
    """0 takes any free port. `option` is the one that chooses another."""
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError:
        raise CommandError(
            f"Port {port} is in use, or not open to you.", f"Pass another {option}, or none for any free one."
        ) from None


def relay(listener: socket.socket, port: int) -> None:
    """Joins each connection to another port of this machine, until the listener is closed."""
    with suppress(OSError):
        while True:
            near, _ = listener.accept()
            threading.Thread(target=_join, args=(near, port), daemon=True).start()


def _join(near: socket.socket, port: int) -> None:
    with near:
        try:
            far = socket.create_connection((LOOPBACK, port))
        except OSError:
            warn(f"The job is not listening on port {port} yet.")
            return
        with far:
            back = threading.Thread(target=_pump, args=(far, near), daemon=True)
            back.start()
            _pump(near, far)
            back.join()


def _pump(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
