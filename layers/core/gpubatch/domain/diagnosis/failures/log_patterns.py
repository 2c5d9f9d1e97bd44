"""Matches the end of a log against the rules in `gpu_rules.py` and `software_rules.py`."""

import re
from collections.abc import Iterable

from gpubatch.domain.base.causes import Cause, Finding
from gpubatch.domain.diagnosis.failures import gpu_rules, software_rules
from gpubatch.domain.diagnosis.failures.advice import FailureContext, advise
from gpubatch.domain.diagnosis.failures.log_ending import LogEnding
from gpubatch.domain.diagnosis.failures.rules import LogRule

# The first rule that matches wins, so a cause comes before its symptoms: an old driver also makes a framework say
# that it has no GPU, and a full /dev/shm also says "No space left on device".
LOG_RULES = (*gpu_rules.CAUSES, *software_rules.RULES, *gpu_rules.SYMPTOMS)
# Code that finds its GPU too old for a feature does without the feature, and still uses the GPU.
_MAY_RUN_ON_CPU = [
    rule
    for rule in LOG_RULES
    if rule.gpu
    and rule.cause in (Cause.DRIVER_TOO_OLD, Cause.GPU_NOT_USABLE)
    and rule.fault is not gpu_rules.TOO_OLD
]
# A line with one of these words reports a fault from which the program recovered.
_RECOVERED = re.compile(
    r"\b(?:retrying|reducing (?:the )?batch|skipping|recover(?:ing|ed)|not a failure|trying (?:a )?smaller"
    r"|fall(?:ing)? back)\b",
    re.IGNORECASE,
)


def match_log(ending: LogEnding, context: FailureContext) -> tuple[LogRule, str] | None:
    """The rule that explains the failure, and the phrase that it matched."""
    fatal = [line for line in ending.fatal if not _RECOVERED.search(line)]
    for rule in LOG_RULES:
        if not rule.applies_to(context):
            continue
        phrase = None if rule.only_then else _last_match(rule.phrases, fatal)
        if not phrase and rule.leads_to and _last_match([rule.leads_to], ending.fatal):
            phrase = _last_match(rule.phrases, [*ending.survived, *ending.fatal])
        if phrase:
            return rule, phrase
    return None


def explain_log(ending: LogEnding, context: FailureContext) -> Finding | None:
    found = match_log(ending, context)
    return found and advise(found[0].fault, [_says(found[1])], context)


def explain_run_on_cpu(ending: LogEnding, context: FailureContext) -> Finding | None:
    """A framework that can't use the GPU may only warn, so here every line counts."""
    for rule in _MAY_RUN_ON_CPU if context.gpus != 0 else ():
        if phrase := _last_match(rule.phrases, [*ending.survived, *ending.fatal]):
            evidence = [_says(phrase), "The job succeeded, but it may have run on the CPU."]
            return advise(rule.fault, evidence, context)
    return None


def _says(phrase: str) -> str:
    return f'The log says "{phrase}".'


def _last_match(phrases: Iterable[str], lines: list[str]) -> str | None:
    pattern = re.compile("|".join(phrases), re.IGNORECASE | re.ASCII)
    return next((found[0] for line in reversed(lines) if (found := pattern.search(line))), None)
