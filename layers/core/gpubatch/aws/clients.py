"""AWS clients, each made on first use, and the translation of their errors."""

from __future__ import annotations

import http.client
import re
import threading
import urllib.error
import urllib.request
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal

import botocore.session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from gpubatch.domain.base.errors import CallFailed

if TYPE_CHECKING:
    from botocore.credentials import Credentials

Timeouts = Literal["default", "no_retry", "short", "long"]

# Seconds to connect, seconds to read, and attempts. botocore's default of 60 seconds is longer than a function
# may run, so a call could outlast the lease on a launch.
_TIMEOUTS: dict[Timeouts, tuple[int, int, int]] = {
    "default": (3, 6, 4),
    "no_retry": (3, 10, 1),  # For a call that has no idempotency token.
    "short": (1, 3, 2),  # For a check that a job can do without.
    "long": (10, 60, 6),  # For file transfers and other slow work on the user's machine.
}
_OTHER_PARTITIONS = re.compile(r"cn-|eusc-|us-gov-|\w+-iso")


class Aws:
    """The clients for one account and Region."""

    def __init__(self, region: str | None = None, profile: str | None = None) -> None:
        self._session = botocore.session.Session(profile=profile)
        if region:
            self._session.set_config_variable("region", region)
        self._clients: dict[tuple[str, str | None, Timeouts, bool], Any] = {}
        self._lock = threading.Lock()  # Clients are thread-safe, but creating them is not.

    @property
    def region(self) -> str | None:
        region: str | None = self._session.get_config_variable("region")
        return region

    @property
    def is_commercial(self) -> bool:
        """False in China, GovCloud and the other partitions."""
        return not _OTHER_PARTITIONS.match(self.region or "")

    def credentials(self) -> Credentials | None:
        return self._session.get_credentials()

    def client(
        self, service: str, *, region: str | None = None, timeouts: Timeouts = "default", links: bool = False
    ) -> Any:
        """Annotate the result with its `mypy_boto3_*` type, under TYPE_CHECKING.

        `links` is for an S3 client that presigns. Otherwise botocore signs for S3's global name, which fails
        for a new bucket outside us-east-1, and for any in an opt-in Region.
        """
        key = (service, region, timeouts, links)
        with self._lock:
            if key not in self._clients:
                connect, read, attempts = _TIMEOUTS[timeouts]
                config = Config(
                    connect_timeout=connect,
                    read_timeout=read,
                    retries={"mode": "standard", "total_max_attempts": attempts},
                    max_pool_connections=32,
                    signature_version="s3v4" if service == "s3" else None,
                    s3={"addressing_style": "virtual"} if links else None,
                )
                self._clients[key] = self._session.create_client(service, region_name=region, config=config)
            return self._clients[key]


@contextmanager
def calling(action: str, *, ignoring: Collection[str | int] = ()) -> Iterator[None]:
    """Turns botocore's errors into `CallFailed`. `action` is the IAM name, such as `batch:ListJobs`.

    An error whose code or HTTP status is in `ignoring` only ends the block, as with `contextlib.suppress`.
    """
    try:
        yield
    except ClientError as error:
        details = error.response.get("Error", {})
        code, status = (
            details.get("Code", ""),
            error.response.get("ResponseMetadata", {}).get("HTTPStatusCode"),
        )
        if code not in ignoring and status not in ignoring:
            raise CallFailed(action, code, details.get("Message", ""), status) from error
    except BotoCoreError as error:
        raise CallFailed(action, type(error).__name__, str(error)) from error


def fetch(action: str, url: str, json_body: bytes | None = None) -> bytes:
    """Sends a GET, or a POST if there is a body. The URL is a credential, so no error quotes it."""
    try:
        request = urllib.request.Request(
            url, json_body, {"Content-Type": "application/json"} if json_body else {}
        )
        with urllib.request.urlopen(request, timeout=5) as answer:
            content: bytes = answer.read(4 * 1024 * 1024)
            return content
    except urllib.error.HTTPError as error:
        raise CallFailed(action, f"HTTP {error.code}", "the request was refused", error.code) from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise CallFailed(action, type(error).__name__, "no answer came") from None
