"""Signing, addressing, retries and transfers."""

import calendar
import os
import random
import time
from urllib.parse import urlsplit

import botocore.session
import pytest
from botocore.config import Config

from gpubatch.runner.base.folders import FileChanged
from gpubatch.runner.base.report import failure_from
from gpubatch.runner.base.units import MIB
from gpubatch.runner.manifest import wait_for_manifest
from gpubatch.runner.s3.client import Body, Location, S3Error, address
from gpubatch.runner.s3.credentials import credentials_url
from gpubatch.runner.s3.signing import Credentials, encode_query, sign
from gpubatch.runner.s3.transfer import PART_BYTES, Content, download, parts_of, upload
from tests.runner.strict_s3 import Reply, error

KEYS = [
    "q1 data.csv",
    "q1+data.csv",
    "a//b/../c/./d",
    "/lead",
    "100%25?x=#y&z",
    "日本語/é😀",
    "\x01\n~*'()<&>\\",
]
TWO_PARTS = random.Random(1).randbytes(PART_BYTES + 1000)
FILE = Location("stack", "file")


class Captured(Exception):
    pass


def as_botocore_sends(region, operation, **parameters):
    """The signed request, stopped before it reaches the network."""

    def capture(request, **_):
        raise Captured(request)

    config = Config(ignore_configured_endpoint_urls=True, s3={"us_east_1_regional_endpoint": "regional"})
    keys = {"aws_access_key_id": "AKID", "aws_secret_access_key": "secret", "aws_session_token": "to/ken="}
    client = as_botocore_sends.session.create_client("s3", region, config=config, **keys)
    client.meta.events.register("before-send", capture)
    with pytest.raises(Captured) as captured:
        getattr(client, operation)(**parameters)
    return captured.value.args[0]


as_botocore_sends.session = botocore.session.Session()


@pytest.mark.parametrize("key", KEYS)
def test_the_url_and_signature_are_botocores(key):
    theirs = as_botocore_sends("eu-west-1", "get_object", Bucket="data", Key=key, VersionId="a+b/c= ~")
    sent = {name.lower(): value.decode() for name, value in theirs.headers.items()}
    names = sent["authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
    _, host, path = address(Location("data", key), "eu-west-1", None)
    target = f"{path}?{encode_query({'versionId': 'a+b/c= ~'})}"
    now = calendar.timegm(time.strptime(sent["x-amz-date"], "%Y%m%dT%H%M%SZ"))
    headers = {name: sent.get(name, host) for name in names}

    ours = sign("GET", target, headers, Credentials("AKID", "secret", "to/ken="), "eu-west-1", now)

    assert f"https://{host}{target}" == theirs.url
    assert ours["authorization"] == sent["authorization"]


@pytest.mark.parametrize("bucket", ["plain", "with.dots", "Old_Style"])
@pytest.mark.parametrize("region", ["us-east-1", "cn-north-1", "us-gov-west-1", "eusc-de-east-1"])
def test_each_partition_and_kind_of_bucket_name_has_botocores_address(region, bucket):
    theirs = urlsplit(as_botocore_sends(region, "list_objects_v2", Bucket=bucket).url)

    assert address(Location(bucket, ""), region, None) == (theirs.scheme, theirs.netloc, theirs.path)


def test_on_ecs_the_credentials_come_from_the_relative_uri():
    environ = {"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI": "/v2/id", "AWS_CONTAINER_CREDENTIALS_FULL_URI": "x"}

    assert credentials_url(environ) == "http://169.254.170.2/v2/id"


def test_any_key_can_be_written_listed_in_pages_and_read(s3, client):
    s3.page_size = 2
    for key in KEYS:
        client.put(Location.parse(f"s3://stack/p q/{key}"), Body.of(key.encode()), "text/plain")

    found = {key: client.get(Location("stack", key)) for key in client.keys(Location("stack", "p q/"))}

    assert found == {f"p q/{key}": key.encode() for key in KEYS}


@pytest.mark.parametrize("region", ["eu-west-1", "af-south-1"])
def test_a_bucket_in_another_region_is_found_once(s3, client, region):
    s3.regions["far"] = region
    client.put(Location("far", "a"), Body.of(b"1"), "text/plain")
    s3.requests.clear()

    assert client.get(Location("far", "a")) == b"1"
    assert len(s3.requests) == 1


@pytest.mark.parametrize(
    "fault",
    [
        error(503, "SlowDown"),
        error(400, "RequestTimeout"),
        Reply(502, b"<html"),
        Reply(body=b"abc", cut_after=1),
    ],
)
def test_a_passing_fault_is_outlasted(s3, client, folder, fault):
    s3.put("file", b"x")
    s3.when(lambda request: True, lambda _: fault, times=5)

    download(client, FILE, str(folder / "file"))

    assert (folder / "file").read_bytes() == b"x"


@pytest.mark.parametrize(("fault", "tries"), [(error(403, "AccessDenied"), 1), (error(500, "Oops"), 10)])
def test_a_lasting_fault_names_the_object(s3, client, fault, tries):
    s3.when(lambda request: True, lambda _: fault, times=99)

    with pytest.raises(S3Error, match="GET s3://stack/file: "):
        client.get(FILE)
    assert len(s3.requests) == tries


def test_credentials_are_kept_until_s3_says_that_they_have_expired(s3, client):
    s3.put("file", b"x")
    client.get(FILE), client.get(FILE)
    assert len(s3.credentials) == 1
    s3.credentials.clear()
    s3.credential_failures = 2

    assert client.get(FILE) == b"x"


def test_credentials_are_renewed_by_their_expiry_time(s3, client):
    s3.put("file", b"x")
    s3.credential_seconds = 0

    client.get(FILE), client.get(FILE)

    assert (len(s3.credentials), len(s3.requests)) == (2, 2)


def test_the_wait_for_a_manifest_ends_and_says_what_it_means(client):
    with pytest.raises(TimeoutError, match="duplicate"):
        wait_for_manifest(client, FILE, seconds=0)


def send(client, folder, data):
    (folder / "up").write_bytes(data)
    with open(folder / "up", "rb") as file:
        upload(client, Content(file.fileno(), len(data)), FILE, {"content-type": "image/png"})


@pytest.mark.parametrize("size", [0, 1, MIB + 1, PART_BYTES, PART_BYTES + 1])
def test_a_file_of_any_size_comes_back_the_same(s3, client, folder, size):
    send(client, folder, TWO_PARTS[:size])
    download(client, FILE, str(folder / "down"))

    assert (folder / "down").read_bytes() == TWO_PARTS[:size]
    assert s3.objects["stack", "file"][-1].content_type == "image/png"


@pytest.mark.parametrize("size", [PART_BYTES * 10_000, PART_BYTES * 10_000 + 1, 5 * 2**40])
def test_a_huge_file_stays_within_s3s_limits_on_parts(size):
    parts = parts_of(size)

    assert len(parts) <= 10_000
    assert sum(map(len, parts)) == size
    assert all(5 * MIB <= len(part) <= 5 * 2**30 for part in parts[:-1])


def test_an_object_replaced_during_its_download_is_not_spliced(s3, client, folder):
    s3.put("file", TWO_PARTS)
    newer = TWO_PARTS[::-1][:-1]
    s3.when(
        lambda request: not request.headers["range"].startswith("bytes=0-"), lambda _: s3.put("file", newer)
    )

    download(client, FILE, str(folder / "file"))

    assert (folder / "file").read_bytes() == newer


def test_the_version_that_was_asked_for_is_the_one_downloaded(s3, client, folder):
    first = s3.put("file", TWO_PARTS)
    s3.put("file", b"newer")

    download(client, FILE, str(folder / "file"), first.version)

    assert (folder / "file").read_bytes() == TWO_PARTS


@pytest.mark.parametrize("body", [b"  \n" + error(500, "InternalError").body, b"   "])
def test_a_completion_that_says_200_and_fails_is_sent_again(s3, client, folder, body):
    s3.when(
        lambda request: request.method == "POST" and "uploadId" in request.query, lambda _: Reply(200, body)
    )

    send(client, folder, TWO_PARTS)

    assert s3.under("")["file"] == TWO_PARTS


def test_a_failed_multipart_upload_leaves_no_parts(s3, client, folder):
    s3.when(lambda request: request.query.get("partNumber") == "2", lambda _: error(403, "AccessDenied"))

    with pytest.raises(S3Error):
        send(client, folder, TWO_PARTS)
    assert (s3.uploads, s3.objects) == ({}, {})


@pytest.mark.parametrize("new_content", [b"short", bytes(2 * MIB)], ids=["shorter", "different"])
def test_a_file_that_changes_during_its_upload_is_not_stored(s3, client, folder, new_content):
    def rewrite(_):
        (folder / "up").write_bytes(new_content)
        return error(503, "SlowDown")

    s3.when(lambda request: True, rewrite)

    with pytest.raises(FileChanged):
        send(client, folder, TWO_PARTS[: 2 * MIB])
    assert s3.objects == {}


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_not_taken_for_a_network_fault(s3, client):
    s3.put("file", b"x")

    with pytest.raises(OSError) as raised:
        download(client, FILE, "/dev/full")

    assert failure_from(raised.value, "No input.").cause == "disk_full"
    assert len(s3.requests) == 1
