"""The job role's credentials, from the container's endpoint.

Keys in the environment are ignored on purpose: they may be the user's, for another account.
"""

from __future__ import annotations

import json
import threading
import time
from typing import Mapping

from ..base.endpoints import NoAnswer, ask, parse_time
from .signing import Credentials

ECS_ENDPOINT = "http://169.254.170.2"
REFRESH_MARGIN_SECONDS = 300
ASK_AGAIN_SECONDS = 10


def credentials_url(environ: Mapping[str, str]) -> str:
    relative = environ.get("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")
    return ECS_ENDPOINT + relative if relative else environ["AWS_CONTAINER_CREDENTIALS_FULL_URI"]


class ContainerCredentials:
    def __init__(self, environ: Mapping[str, str]) -> None:
        token = environ.get("AWS_CONTAINER_AUTHORIZATION_TOKEN")
        self._url = credentials_url(environ)
        self._headers = {"Authorization": token} if token else {}
        self._lock = threading.Lock()
        self._current: Credentials | None = None
        self._expires_at = 0.0
        self._refresh_at = 0.0

    def get(self) -> Credentials:
        """Raises ConnectionError when there are none to be had just now."""
        with self._lock:
            now = time.time()
            if self._current is None or now >= min(self._refresh_at, self._expires_at):
                try:
                    self._current, self._expires_at = self._fetch()
                except (NoAnswer, ValueError, KeyError) as error:
                    if self._current is None or now >= self._expires_at:
                        raise ConnectionError(f"no credentials for the job's role: {error}") from error
                self._refresh_at = max(self._expires_at - REFRESH_MARGIN_SECONDS, now + ASK_AGAIN_SECONDS)
            return self._current

    def forget(self) -> None:
        with self._lock:
            self._current = None

    def _fetch(self) -> tuple[Credentials, float]:
        answer = json.loads(ask(self._url, self._headers, timeout=10))
        expires_at = parse_time(answer["Expiration"])
        return Credentials(answer["AccessKeyId"], answer["SecretAccessKey"], answer["Token"]), expires_at
