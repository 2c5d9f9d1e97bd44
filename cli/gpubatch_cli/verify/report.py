"""The report of a run, with nothing in it that identifies the account or gives access to it."""

import platform
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from gpubatch.domain.stack import StackFacts
from gpubatch_cli.verify.outcomes import Outcome
from gpubatch_cli.verify.trial import Trial

REPORT_FORMAT = 1
_JOB_FIELDS = "id status reason exit_code placement attempts history warnings diagnosis"

_URLS_AND_ARNS = {
    r"(https?://)[^\s\"'<>]+": r"\1<url>",
    r"(?i)(arn(?::|%3A)aws[a-z-]*(?::|%3A)[a-z0-9-]+)[^\s\"'<>]*": r"\1:<resource>",
}
_OTHER_SHAPES = {
    r"s3://[^/\s\"'<>]+": "s3://<bucket>",
    r"[\w.+%-]{1,64}@[\w-]+(\.[\w-]+)+": "<address>",
    r"\b(AKIA|ASIA|AROA|AIDA)[A-Z0-9]{12,}": "<key id>",
    r"(?<![\w.])(\d{1,3}\.){3}\d{1,3}(?![\w/]|\.\d)": "<ip>",  # A range, as in a route, stays.
    r"(?<![0-9a-f])(\d{12}|\d{4}-\d{4}-\d{4})(?![0-9a-f])": "<account>",  # Not within a longer id.
    # Such as a session token, a signature, or EC2's encoded reason for a refusal.
    r"(?i)((?:signature|token|credential|failure message)(?:=|: ?|>))[\w+/=%-]{20,}": r"\1<hidden>",
    r"[\w+/=-]{200,}": "<hidden>",
}


def build_report(trial: Trial, outcomes: list[Outcome], left: list[str]) -> dict[str, Any]:
    report = {
        "format": REPORT_FORMAT,
        "passed": passed(trial, outcomes),
        "at": datetime.now(UTC).isoformat(timespec="seconds"),
        "seconds": round(trial.seconds),
        "versions": {name: version(name) for name in ("gpubatch", "botocore")},
        "client": f"Python {platform.python_version()} on {platform.system()}",
        "region": trial.stack.region,
        "gpu": trial.gpu,
        "parameters": {name: _setting(value) for name, value in trial.parameters.items()},
        "interrupted": trial.interrupted,
        "stopped_by": trial.stopped_by and trial.stopped_by.model_dump(mode="json"),
        "checks": [one.model_dump(mode="json") for one in outcomes],
        "seconds_from_trigger": {name: timing._asdict() for name, timing in trial.timings.items()},
        "jobs": {
            purpose: {field: job.raw.get(field) for field in _JOB_FIELDS.split()}
            for purpose, job in trial.jobs.items()
        },
        "left_behind": left,
    }
    names = private_names(trial.stack, trial.parameters, trial.client.api.url)
    cleaned: dict[str, Any] = redacted(report, {**names, trial.secret: "<secret>"})
    return cleaned


def passed(trial: Trial, outcomes: Iterable[Outcome]) -> bool:
    ended_early = trial.interrupted or trial.stopped_by
    return not ended_early and all(one.state in ("held", "not_checked") for one in outcomes)


def private_names(stack: StackFacts, parameters: Mapping[str, str], api_url: str) -> dict[str, str]:
    """The private names that no pattern would find, each with its replacement."""
    own = (
        "AlertEmail",
        "SlackWebhookSecret",
        "DomainName",
        "HostedZoneId",
        "DataBuckets",
        "ReadOnlyBuckets",
        "FileSystems",
    )
    names = {part.strip(): f"<{name}>" for name in own for part in parameters.get(name, "").split(",")}
    names |= dict.fromkeys([stack.bucket, *stack.data_buckets], "<bucket>")
    names |= {stack.account: "<account>", urlsplit(api_url).netloc: "<api>", str(Path.home()): "~"}
    return {name: stand_in for name, stand_in in names.items() if len(name) > 2}


def redacted(value: Any, names: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: redacted(item, names) for key, item in value.items()}
    if isinstance(value, list):
        return [redacted(item, names) for item in value]
    if not isinstance(value, str):
        return value
    named = {_pattern_for(name): names[name] for name in sorted(names, key=len, reverse=True)}
    # URLs and ARNs go first: a stand-in within one would hide where it ends.
    for pattern, stand_in in (_URLS_AND_ARNS | named | _OTHER_SHAPES).items():
        value = re.sub(pattern, stand_in, value)
    return value


def _pattern_for(name: str) -> str:
    """A short name counts only as a whole word, or a bucket named `job` would garble the report."""
    return re.escape(name) if len(name) >= 12 else rf"(?<![A-Za-z0-9]){re.escape(name)}(?![A-Za-z0-9])"


def _setting(value: str) -> str:
    """Numbers and switches are shown. Of anything else, only that it is set."""
    return value if re.fullmatch(r"[\d.]{0,10}|true|false|off", value) else "<set>"
