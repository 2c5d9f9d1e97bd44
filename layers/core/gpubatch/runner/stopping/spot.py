"""Asks the host's metadata service (IMDSv2) whether EC2 is about to take the host back."""

from __future__ import annotations

import json
import time
import urllib.request
from http.client import HTTPException
from typing import Mapping

from ..s3.credentials import parse_time

DEFAULT_ENDPOINT = "http://169.254.169.254"
TOKEN_SECONDS = 6 * 3600
NOTICE_SECONDS = 120


def metadata_endpoint(environ: Mapping[str, str]) -> str | None:
    """The same two variables that AWS's SDKs obey."""
    if environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true":
        return None
    return (environ.get("AWS_EC2_METADATA_SERVICE_ENDPOINT") or DEFAULT_ENDPOINT).rstrip("/")


class SpotNotices:
    def __init__(self, endpoint: str) -> None:
        self._endpoint = endpoint
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        self._token: str | None = None

    def poll(self) -> float | None:
        """The time at which the host goes, once there is a notice. A service that fails gives none."""
        try:
            if self._token is None:
                lifetime = {"X-aws-ec2-metadata-token-ttl-seconds": str(TOKEN_SECONDS)}
                self._token = self._ask("PUT", "api/token", lifetime)
            answer = self._ask(
                "GET", "meta-data/spot/instance-action", {"X-aws-ec2-metadata-token": self._token}
            )
        except (OSError, HTTPException, ValueError) as error:
            if getattr(error, "code", None) != 404:  # 404 means no notice, and 401 an expired token.
                self._token = None
            return None
        try:
            return parse_time(json.loads(answer)["time"])
        except (ValueError, KeyError, TypeError):
            return time.time() + NOTICE_SECONDS

    def wait(self, poll_seconds: float) -> float:
        while True:
            goes_at = self.poll()
            if goes_at is not None:
                return goes_at
            time.sleep(poll_seconds)

    def _ask(self, method: str, path: str, headers: dict[str, str]) -> str:
        request = urllib.request.Request(f"{self._endpoint}/latest/{path}", headers=headers, method=method)
        with self._opener.open(request, timeout=2) as response:
            return str(response.read().decode())
