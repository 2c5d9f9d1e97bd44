"""How the API's handler reads a request. None of these gets as far as AWS."""

import base64
import importlib
import json
from urllib.parse import parse_qsl

import pytest

from benchmarks.invoke import Context
from gpubatch.assets import project_root

# pytest resets the filter that gpubatch.telemetry sets.
pytestmark = pytest.mark.filterwarnings("ignore:No application metrics to publish")


@pytest.fixture
def send(monkeypatch):
    monkeypatch.syspath_prepend(project_root() / "functions/api")
    handler = importlib.import_module("api_handler").handler

    def send(method, target, body=b""):
        """Sends the body as API Gateway passes on `curl -d`: labelled as a form, and in base64."""
        path, _, query = target.partition("?")
        event = json.loads((project_root() / "events/api_submit.json").read_text())
        event["requestContext"]["http"] |= {"method": method, "path": path}
        event["headers"]["content-type"] = "application/x-www-form-urlencoded"
        event |= {"rawPath": path, "rawQueryString": query, "isBase64Encoded": True}
        event["queryStringParameters"] = dict(parse_qsl(query, keep_blank_values=True))
        event["body"] = base64.b64encode(body).decode()
        answer = handler(event, Context())
        if answer["statusCode"] >= 400:
            assert answer["headers"]["Content-Type"] == "application/problem+json"
        return answer["statusCode"], json.loads(answer["body"])

    return send


@pytest.mark.parametrize(
    ("body", "status", "detail"),
    [
        (b"", 400, "The body is not JSON: it is empty."),
        (b" \n", 400, "The body is not JSON: it is empty."),
        (b'{"a":\n', 400, "at line 2 column 1"),
        (b'{"a": NaN}', 400, "NaN is not a JSON number"),
        (b'{"a": "\xff"}', 400, "it could not be read"),
        (b"[" * 100_000, 400, "it could not be read"),
        (b" " * (256 * 1024 + 1), 413, "over 256 KB"),
        (b"null", 422, "must be a mapping"),
        (b"[{}]", 422, "must be a mapping"),
        (b'{"a": 1, "a": 2}', 422, "a: is given twice"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_body_is_refused_with_the_reason(send, body, status, detail):
    got, problem = send("POST", "/jobs", body)

    assert got == status
    assert detail in problem["detail"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_one_answer_names_every_wrong_field_however_the_file_was_saved(send, encoding):
    body = '{"image": "python", "vcpus": true, "größe": 1}'.encode(encoding)

    status, problem = send("PUT", "/workloads/sample", body)

    assert status == 422
    assert {"vcpus", "größe"} <= {error["field"] for error in problem["errors"]}


def test_a_misspelt_query_parameter_is_refused(send):
    status, problem = send("POST", "/jobs?dryrun=true", b'{"workload": "sample"}')

    assert status == 422
    assert problem["detail"] == "dryrun: is not a known query parameter; did you mean dry_run?"


def test_every_wrong_query_value_is_named_and_an_empty_one_is_no_filter(send):
    status, problem = send("GET", "/jobs?limit=0&status=&owner=" + "x" * 300)

    assert (status, {error["field"] for error in problem["errors"]}) == (422, {"limit", "owner"})


@pytest.mark.parametrize(
    ("method", "target", "detail"),
    [
        ("GET", "/costs?month=2026-13", "month: must be a year and a month, such as 2026-11"),
        ("GET", "/jobs?limit=ten", "limit: must be a whole number"),
        ("GET", "/jobs?limit=101", "limit: must be at most 100"),
        ("GET", "/jobs?status=done", "status: must be 'QUEUED', 'SUBMITTED'"),
        ("POST", "/jobs?dry_run=maybe", "dry_run: must be true or false"),
    ],
)
def test_a_wrong_query_value_is_told_what_to_be(send, method, target, detail):
    status, problem = send(method, target, b"{}")

    assert status == 422
    assert problem["detail"].startswith(detail)


@pytest.mark.parametrize("target", ["/nothing", "/nothing?a=1"])
def test_an_unknown_path_is_not_found(send, target):
    assert send("GET", target)[0] == 404


def test_each_operation_documents_a_success_and_its_errors_as_problems(send):
    _, document = send("GET", "/openapi.json")
    operations = [one for by_method in document["paths"].values() for one in by_method.values()]

    for operation in operations:
        *successes, client_error, server_error = operation["responses"]
        assert {status[0] for status in successes} == {"2"}
        assert (client_error, server_error) == ("4XX", "5XX")
