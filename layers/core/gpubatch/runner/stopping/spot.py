"""Asks the host's metadata service (IMDSv2) whether EC2 is about to take the host back."""

from __future__ import annotations

import json
import time
from typing import Mapping

from ..base.endpoints import NoAnswer, ask, parse_time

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
        self._url = f"{endpoint}/latest"
        self._token: str | None = None

    def look(self) -> float | None:
        """The time at which the host goes, once there is a notice. A service that fails gives none."""
        try:
            if self._token is None:
                lifetime = {"X-aws-ec2-metadata-token-ttl-seconds": str(TOKEN_SECONDS)}
                self._token = ask(f"{self._url}/api/token", lifetime, method="PUT").decode("latin-1")
            token = {"X-aws-ec2-metadata-token": self._token}
            answer = ask(f"{self._url}/meta-data/spot/instance-action", token)
        except NoAnswer as error:
            if error.status != 404:  # 404 means no notice, and 401 an expired token.
                self._token = None
            return None
        try:
            return parse_time(json.loads(answer)["time"])
        except (ValueError, KeyError, TypeError):
            return time.time() + NOTICE_SECONDS
