"""Requests to the host's own endpoints: the role's credentials, and ECS's and EC2's metadata."""

from __future__ import annotations

import calendar
import contextlib
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Mapping
from urllib.parse import urlsplit


class NoAnswer(Exception):
    """The endpoint refused, or (with status 0) could not be reached."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


def ask(url: str, headers: Mapping[str, str] = {}, *, method: str = "GET", timeout: float = 2) -> bytes:
    """Not with urllib, which would use the image's proxy, and from Python 3.12 loads every certificate first."""
    try:
        scheme, host, path, query, _ = urlsplit(url)
        connect = HTTPSConnection if scheme == "https" else HTTPConnection
        with contextlib.closing(connect(host, timeout=timeout)) as connection:
            connection.request(method, f"{path}?{query}" if query else path, headers=headers)
            response = connection.getresponse()
            body = response.read()
    except (OSError, HTTPException, ValueError) as error:
        raise NoAnswer(str(error)) from error
    if response.status != 200:
        raise NoAnswer(f"HTTP {response.status} {response.reason}", response.status)
    return body


def parse_time(text: str) -> float:
    """Reads 2026-01-31T23:59:59Z. strptime would cost an import at every start."""
    return calendar.timegm(tuple(map(int, text[:19].replace("T", "-").replace(":", "-").split("-"))))
