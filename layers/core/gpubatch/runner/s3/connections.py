"""Keep-alive HTTP connections, shared between threads."""

from __future__ import annotations

import contextlib
import http.client
import ssl
import threading
import time
from typing import Iterator

TIMEOUT_SECONDS = 60
MAX_IDLE_SECONDS = 5  # S3 hangs up on idle connections without notice


class Connections:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: dict[tuple[str, str], list[tuple[float, http.client.HTTPConnection]]] = {}
        self._tls: ssl.SSLContext | None = None

    @contextlib.contextmanager
    def to(self, scheme: str, host: str) -> Iterator[http.client.HTTPConnection]:
        """The response must be read to its end, unless the block raises."""
        connection = self._take(scheme, host)
        try:
            yield connection
        except BaseException:
            connection.close()
            raise
        with self._lock:
            self._idle[scheme, host].append((time.monotonic(), connection))

    def _take(self, scheme: str, host: str) -> http.client.HTTPConnection:
        with self._lock:
            idle = self._idle.setdefault((scheme, host), [])
            while idle:
                since, connection = idle.pop()
                if time.monotonic() - since < MAX_IDLE_SECONDS:
                    return connection
                connection.close()
            if scheme == "http":
                return http.client.HTTPConnection(host, timeout=TIMEOUT_SECONDS)
            self._tls = self._tls or ssl.create_default_context()
            return http.client.HTTPSConnection(host, timeout=TIMEOUT_SECONDS, context=self._tls)
