"""CloudWatch Logs: what jobs printed."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from gpubatch.aws.clients import Aws, calling
from gpubatch.services.ports import LogEnd

if TYPE_CHECKING:
    from mypy_boto3_logs import CloudWatchLogsClient

TAIL_LINES = 200
MAX_TAIL_PAGES = 10


def last_lines(get_events: Callable[..., Any]) -> list[str]:
    return [line for _, line in _read_back(get_events, TAIL_LINES).lines]


def _read_back(get_events: Callable[..., Any], count: int) -> LogEnd:
    """A page may be short, or empty, though there are earlier lines. Only a token that repeats is the start."""
    lines: list[tuple[int, str]] = []
    position: dict[str, str] = {}
    onward = None
    for _ in range(MAX_TAIL_PAGES):
        page = get_events(limit=count, startFromHead=False, **position)
        lines[:0] = [(event.get("timestamp", 0), event["message"]) for event in page.get("events", [])]
        onward = onward or page.get("nextForwardToken")
        token = page.get("nextBackwardToken")
        at_start = not token or token == position.get("nextToken")
        if len(lines) >= count or at_start:
            break
        position = {"nextToken": token}
    return LogEnd(lines[-count:], onward, at_start and len(lines) <= count)


class AwsLogs:
    def __init__(self, aws: Aws, group: str) -> None:
        self._aws, self._group = aws, group

    def page(
        self, stream: str, token: str | None, limit: int | None = None
    ) -> tuple[list[tuple[int, str]], str | None]:
        options = {name: value for name, value in (("nextToken", token), ("limit", limit)) if value}
        answer = self._events(stream, startFromHead=True, **options)
        lines = [(event["timestamp"], event["message"]) for event in answer.get("events", [])]
        return lines, answer.get("nextForwardToken", token)

    def tail(self, stream: str) -> list[str]:
        return last_lines(lambda **page: self._events(stream, **page))

    def end(self, stream: str, count: int) -> LogEnd:
        return _read_back(lambda **page: self._events(stream, **page), count)

    def _events(self, stream: str, **options: Any) -> Any:
        client: CloudWatchLogsClient = self._aws.client("logs")
        with calling("logs:GetLogEvents", ignoring=["ResourceNotFoundException"]):
            return client.get_log_events(logGroupName=self._group, logStreamName=stream, **options)
        return {}  # The container never started.
