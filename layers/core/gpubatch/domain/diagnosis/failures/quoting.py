"""What a diagnosis may repeat of a job's log. It is stored and sent, and a log may hold secrets.

Only the runner knows the values of a job's `secrets`. So the log of a job that has any is quoted from the runner's
copy, in which they are masked. Without that copy, only the exception's class is named.
"""

import re

from gpubatch.domain.base.wording import quoted
from gpubatch.domain.diagnosis.failures.log_ending import LogEnding

_LONGEST_QUOTE = 400
# A credential can also reach a job in its code, its input or a URL. The first group is kept.
_CREDENTIALS = (
    r"(://)[^/\s]{1,600}(?=@)",
    r"([?&][\w-]{1,40}=)[^\s&'\"]{1,1600}",
    r"(\b(?:Bearer|Basic) )[\w.+/=-]{8,1600}",
    r"((?:token|secret|passw(?:or)?d|[_-]key|apikey|authorization)['\"]?(?: ?= ?|: ?)['\"]?)[^\s'\"]{1,1600}",
    r"(--[\w-]{0,40}(?:token|secret|password|key)(?: |', '))[^\s'\"]{1,1600}",
    r"()\b(?:hf_|gh[opsu]_|github_pat_|sk-|xox[a-z]-|A[KS]IA)[\w-]{16,1600}",
    r"()\b(?=[a-z]{0,1600}\d)[a-z\d]{20,1600}",
)


def masked(text: str) -> str:
    """One short line, without what looks like a credential."""
    text = quoted(text, 4 * _LONGEST_QUOTE)
    for pattern in _CREDENTIALS:
        text = re.sub(pattern, r"\1***", text, flags=re.IGNORECASE)
    return quoted(text, _LONGEST_QUOTE)


def last_error(ending: LogEnding, *, may_hold_secrets: bool) -> str | None:
    if may_hold_secrets:
        return ending.exception_class
    return ending.exception and masked(ending.exception)


def quotes(ending: LogEnding, *, may_hold_secrets: bool) -> list[str]:
    """Lines of evidence."""
    if may_hold_secrets:
        name = ending.exception_class
        return (
            [f"The last exception is {name}. Its text is left out, since it may hold a secret."]
            if name
            else []
        )
    parts = {
        "The last exception": ending.exception,
        "The first exception": ending.first_exception,
        "Near its end, the log says": ending.last_words,
    }
    return [f"{label}: {masked(text)}" for label, text in parts.items() if text]
