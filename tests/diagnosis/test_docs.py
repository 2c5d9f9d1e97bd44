"""The troubleshooting page and the doctor's policy stay in step with the code."""

import json
import re
from pathlib import Path

from gpubatch.domain.alerts.watched import NOT_WATCHED
from gpubatch.domain.base.causes import SETUP_FAILED, SIDECAR_FAILED, Cause
from gpubatch.domain.diagnosis.failures.log_patterns import LOG_RULES
from gpubatch.domain.diagnosis.failures.reason_rules import REASON_RULES
from gpubatch.domain.diagnosis.waiting.launch_refusals import REFUSALS
from tests.diagnosis.account import Account
from tests.diagnosis.broken import BROKEN
from tests.diagnosis.test_checkup import deploy, examine
from tests.diagnosis.test_failures import FAILURES, ended
from tests.diagnosis.test_waits import starting

ROOT = Path(__file__).parents[2]
POLICY = json.loads((ROOT / "docs/doctor-policy.json").read_text())
ALLOWED = {statement["Sid"]: set(statement["Action"]) for statement in POLICY["Statement"]}


def test_troubleshooting_has_one_entry_for_each_cause_and_no_other():
    page = (ROOT / "docs/troubleshooting.md").read_text()

    entries = re.findall(r"^### `(\w+)`\n((?:(?!#).*\n)+)", page, re.MULTILINE)

    assert sorted(name for name, _ in entries) == sorted(Cause)
    assert [name for name, text in entries if "**Fix.**" not in text] == []


def test_troubleshooting_has_a_row_for_each_code_of_a_failure_and_no_other():
    section = (ROOT / "docs/troubleshooting.md").read_text().partition("## Failed\n")[2].partition("###")[0]
    codes = {getattr(rule.fault, "code", "") for rule in (*LOG_RULES, *REASON_RULES)} - {""}

    rows = re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE)

    assert sorted(rows) == sorted(codes | {SETUP_FAILED, SIDECAR_FAILED})


def test_troubleshooting_has_each_code_of_a_wait():
    page = (ROOT / "docs/troubleshooting.md").read_text()
    codes = {one.code or one.cause for one in REFUSALS} | {"host_fault", "host_lacks_capability", NOT_WATCHED}

    assert [code for code in codes if f"`{code}`" not in page] == []


def test_each_cause_that_batch_can_show_has_a_broken_account():
    before_batch = {"gpu_not_enabled", "over_cost_limit", "concurrency_limit", "budget_exhausted"}
    healthy = {"scaling_up", "queue_busy", "waiting_for_dependency"}

    covered = {cause for _, cause, _ in BROKEN} | {failure.values[2] for failure in FAILURES}

    assert covered == set(Cause) - before_batch - healthy


def test_the_policy_allows_exactly_the_calls_that_doctor_makes():
    accounts = [starting(40), Account(), *(Account() for _ in BROKEN)]
    ended(accounts[1])
    for account, (build, _, _) in zip(accounts[2:], BROKEN, strict=True):
        build(account)
    for account in accounts:
        account.diagnose()
    with_stack = Account()
    deploy(with_stack)
    examine(with_stack)

    assert {call for account in accounts for call in account.calls} == ALLOWED["DiagnoseAnyBatchJob"]
    assert set(with_stack.calls) - ALLOWED["DiagnoseAnyBatchJob"] == ALLOWED["CheckAGpubatchStack"]


def test_the_policy_names_every_action_in_the_inspector_and_only_reads():
    adapters = ROOT / "layers/core/gpubatch/aws"
    source = "".join(path.read_text() for path in [*adapters.glob("inspect/*.py"), adapters / "account.py"])
    allowed = set().union(*ALLOWED.values())

    assert set(re.findall(r'"([a-z0-9]+:[A-Z]\w+)"', source)) <= allowed
    assert all(re.search(r":(Describe|Get|List)", action) for action in allowed)
