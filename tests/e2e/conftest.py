"""These tests use only the public surface, so GPUBATCH_LIVE=1 can point them at a deployed stack."""

import sys

import pytest

from tests.support.stack import LIVE, deployed, running_locally


def pytest_itemcollected(item):
    """Every test in this folder needs a stack."""
    item.add_marker("stack")


@pytest.fixture(scope="session")
def service():
    """The stack that all tests share. Give your workloads names of their own, and delete their schedules."""
    with deployed() if LIVE else running_locally() as running:
        yield running


@pytest.fixture
def folder(tmp_path):
    return tmp_path


@pytest.fixture
def cli(service, folder):
    """Runs a command in `folder`, and checks its exit code."""

    def cli(*args, exits=0, cwd=folder, on=service):
        result = on.cli(*args, cwd=cwd)
        assert result.returncode == exits, result.stdout + result.stderr
        return result

    return cli


@pytest.fixture(autouse=True)
def _explain_failures(request):
    """Puts the errors and denials of the shared stack beside the test during which they happened."""
    stack = request.getfixturevalue("service").stack if "service" in request.fixturenames else None
    problems, denials = (len(stack.problems), len(stack.denied)) if stack else (0, 0)
    yield
    if stack:
        print(*stack.problems[problems:], *stack.denied[denials:], sep="\n", file=sys.stderr)
