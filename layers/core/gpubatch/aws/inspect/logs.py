"""CloudWatch Logs: the end of a job's log."""

from gpubatch.aws.inspect.reads import Reads
from gpubatch.aws.logs import last_lines


class LogReads(Reads):
    def log_tail(self, group: str, stream: str) -> list[str]:
        return last_lines(
            lambda **page: self._get("logs:GetLogEvents", logGroupName=group, logStreamName=stream, **page)
        )
