"""What `doctor` found in the account and the stack."""

from gpubatch.domain.base.causes import Cause, Finding
from gpubatch.domain.base.wording import listed
from gpubatch.domain.diagnosis.waiting.readiness import Checkup, Pool
from gpubatch.domain.hardware.resources import MARKETS
from gpubatch_cli.output import Piece, show, show_table
from gpubatch_cli.views.diagnosis import show_finding, show_fix, show_not_checked

_STYLES = {"ok": "green", "warning": "yellow", "fault": "red"}


def show_checkup(checkup: Checkup) -> None:
    show((f"Could a job start in {checkup.region}?\n", "bold"))
    by_gpu: dict[str, list[Pool]] = {}
    for pool in checkup.pools:
        by_gpu.setdefault(pool.gpu, []).append(pool)
    rows: list[list[Piece]] = [
        [
            gpu,
            *(_answer([pool for pool in pools if pool.market == market]) for market in MARKETS),
        ]
        for gpu, pools in by_gpu.items()
    ]
    show_table(["GPU", "Spot", "On-Demand"], rows, indent=2)
    show()
    show_table(
        ["", "", ""], [[c.name, (c.state, _STYLES[c.state]), c.summary] for c in checkup.checks], indent=2
    )
    for check in checkup.checks:
        if check.fix:
            show((f"\n{check.name}", "bold"))
            show_fix(check.fix)
    for finding, pools in _grouped(checkup.pools):
        show()
        show_finding(finding, heading="Every pool" if len(pools) == len(checkup.pools) else _named(pools))
    show_not_checked(checkup.not_checked)


def _named(pools: list[Pool]) -> str:
    """A model's name alone stands for both its markets."""
    gpus = [pool.gpu for pool in pools]
    return listed((one.gpu if gpus.count(one.gpu) > 1 else f"{one.gpu} {one.market}" for one in pools), 8)


def _answer(pools: list[Pool]) -> Piece:
    if not pools:
        return ("-", "dim")
    [pool] = pools
    if pool.can_start is None:
        return ("not checked", "dim")
    if pool.can_start:
        return (f"yes, but {pool.findings[0].code}", "yellow") if pool.findings else ("yes", "green")
    first = pool.findings[0]
    return (f"no: {first.code}", "dim" if first.cause is Cause.GPU_NOT_ENABLED else "red")


def _grouped(pools: list[Pool]) -> list[tuple[Finding, list[Pool]]]:
    """One entry for each thing to do: a missing route, say, stops every pool."""
    groups: dict[tuple[str, str], tuple[Finding, list[Pool]]] = {}
    for pool in pools:
        for finding in pool.findings:
            groups.setdefault((finding.code, finding.fix), (finding, []))[1].append(pool)
    return list(groups.values())
