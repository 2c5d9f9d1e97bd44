"""The commands in the manual, run as they are written."""

import json
import shutil

import pytest

from tests.e2e.manual import run_page

pytestmark = pytest.mark.local_only(reason="the manual's workloads have fixed names, and ask for a GPU")


def test_getting_started_leads_to_a_result_on_disk(service, tmp_path):
    ran = run_page(service, "getting-started.md", tmp_path)

    assert json.loads((tmp_path / "hello/results/result.json").read_text())["slope"] == pytest.approx(
        2, abs=0.1
    )
    assert f"s3://{service.bucket}/inputs/hello/" in ran.stdout + ran.stderr


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_api_page_works_with_curl(service, tmp_path):
    ran = run_page(service, "api.md", tmp_path)

    assert '"params":{"who":"world"}' in ran.stdout
