"""A diagnosis: what happened, how we know, and what to do."""

from textwrap import fill

from rich.console import Console

from gpubatch.domain.base.causes import HEALTHY, Diagnosis, Finding
from gpubatch_cli.output import out, styled


def show_diagnosis(diagnosis: Diagnosis, *, heading: str = "", console: Console = out) -> None:
    show_finding(diagnosis, heading=heading, console=console)
    for other in diagnosis.others:
        console.print()
        show_finding(other, heading="Also", console=console)
    show_not_checked(diagnosis.not_checked, console)


def show_not_checked(checks: list[str], console: Console = out) -> None:
    if checks:
        console.print(styled(("\nNot checked:", "dim")))
    for check in checks:
        console.print(styled((wrapped(check, console, "  "), "dim")))


def show_finding(finding: Finding, *, heading: str = "", console: Console = out) -> None:
    colour = "bold green" if finding.cause in HEALTHY else "bold red"
    lead = f"{heading}: " if heading else ""
    console.print(styled((lead, colour), (finding.summary, "bold"), (f" ({finding.code})", "dim")))
    if finding.evidence:
        console.print()
    for fact in finding.evidence:
        console.print(styled(wrapped(fact, console, "  ", "    ")))
    if finding.fix:
        console.print()
    show_fix(finding.fix, console)


def show_fix(fix: str, console: Console = out) -> None:
    """Commands are never wrapped, so that they can be pasted."""
    for line in fix.splitlines():
        console.print(styled((line, "cyan") if line.startswith("  ") else wrapped(line, console)))


def wrapped(text: str, console: Console, indent: str = "", hanging: str | None = None) -> str:
    """Wrapped on a terminal; elsewhere lines stay whole, for grep."""
    return "\n".join(
        fill(
            line,
            min(console.width, 110),
            initial_indent=indent,
            subsequent_indent=hanging or indent,
            break_long_words=False,
            break_on_hyphens=False,
        )
        if console.is_terminal
        else indent + line
        for line in text.split("\n")
    )
