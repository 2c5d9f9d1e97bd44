"""The manual's backend, run as it is written."""

import re
import runpy
import threading

import pytest
from werkzeug.serving import make_server

from tests.e2e.manual import blocks, run_page
from tests.support.stack import wait_for

PAGE = "webhooks.md"

pytestmark = pytest.mark.local_only(reason="the receiver is on loopback")


def test_the_manuals_backend_submits_once_and_hears_back(service, tmp_path, monkeypatch):
    for name, value in service.env.items():
        monkeypatch.setenv(name, value)
    said = run_page(service, PAGE, tmp_path, then="printenv WEBHOOK_SECRET").stdout
    monkeypatch.setenv("WEBHOOK_SECRET", said.split()[-1])
    (tmp_path / "backend.py").write_text(blocks(PAGE, "python")[0])
    backend = runpy.run_path(str(tmp_path / "backend.py"))
    server = make_server("127.0.0.1", 0, backend["app"])
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        host = f"http://127.0.0.1:{server.server_port}"
        workload = blocks(PAGE, "yaml")[0]
        (tmp_path / "workload.yaml").write_text(workload.replace("https://shop.example.com", host))
        applied = service.cli("apply", cwd=tmp_path)
        assert applied.returncode == 0, applied.stderr

        browser = backend["app"].test_client()
        first, second = (browser.post("/orders/17", json={"product": "teapot"}).json for _ in range(2))

        assert first == second
        assert wait_for(backend["orders"].copy) == {
            "17": {"status": "SUCCEEDED", "result": {"caption": "A fine teapot"}}
        }
        wait_for(lambda: service.http("GET", f"/jobs/{first['job']}").json["webhook"]["state"] == "delivered")
    finally:
        server.shutdown()

    status = service.cli("status", first["job"]).stdout
    print(applied.stdout, applied.stderr, status)
    assert re.search(r"Webhook +delivered", status)
    readable = [
        service.http("GET", f"/workloads{path}").body for path in ("", "/caption", "/caption/revisions")
    ]
    assert all(b"(hidden)" in body and b"/hooks/gpubatch" not in body for body in readable)
