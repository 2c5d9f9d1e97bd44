"""The container's command: fetches the runner with one signed GET, checks its hash and runs it.

`bundle` passes this file in a variable, without its comments and docstrings. It must stay short, because ECS
allows 8,192 characters for all of a job's overrides, and Python 3.6 must be able to run it.
"""

import hashlib
import hmac
import json
import os
import sys
import time
from urllib.request import ProxyHandler, Request, build_opener

env = os.environ
opener = build_opener(ProxyHandler({}))  # The image's proxy could not reach the credentials endpoint.


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def get(url: str, headers: "dict[str, str]") -> bytes:
    return bytes(opener.open(Request(url, headers=headers), timeout=20).read())


def s3_url(uri: str, region: str) -> str:
    bucket, key = uri[len("s3://") :].split("/", 1)
    endpoint = env.get("AWS_ENDPOINT_URL_S3") or env.get("AWS_ENDPOINT_URL")
    if endpoint:
        return f"{endpoint.rstrip('/')}/{bucket}/{key}"
    domain = {"cn": "com.cn", "eusc": "eu"}.get(region.split("-")[0], "com")
    return f"https://{bucket}.s3.{region}.amazonaws.{domain}/{key}"


def credentials() -> "dict[str, str]":
    path = env.get("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")
    url = "http://169.254.170.2" + path if path else env.get("AWS_CONTAINER_CREDENTIALS_FULL_URI")
    if not url:
        sys.exit("gpubatch: the container has no job role")
    token = env.get("AWS_CONTAINER_AUTHORIZATION_TOKEN")
    return dict(json.loads(get(url, {"Authorization": token} if token else {}).decode()))


def signed_headers(url: str, region: str, keys: "dict[str, str]") -> "dict[str, str]":
    """Signature Version 4, for a GET whose path needs no encoding. `s3/signing.py` has the general case."""
    _, _, host, path = url.split("/", 3)
    now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    scope = f"{now[:8]}/{region}/s3/aws4_request"
    headers = {
        "host": host,
        "x-amz-content-sha256": sha256(b""),
        "x-amz-date": now,
        "x-amz-security-token": keys["Token"],
    }
    names = ";".join(headers)
    lines = [f"{name}:{value}" for name, value in headers.items()]
    request = "\n".join(["GET", "/" + path, "", *lines, "", names, sha256(b"")])
    algorithm = "AWS4-HMAC-SHA256"
    digest = ("AWS4" + keys["SecretAccessKey"]).encode()
    for message in [*scope.split("/"), "\n".join([algorithm, now, scope, sha256(request.encode())])]:
        digest = hmac.new(digest, message.encode(), "sha256").digest()
    fields = f"Credential={keys['AccessKeyId']}/{scope}, SignedHeaders={names}, Signature={digest.hex()}"
    return {**headers, "Authorization": f"{algorithm} {fields}"}


def fetch(url: str, region: str) -> bytes:
    for attempt in range(10):
        try:
            return get(url, signed_headers(url, region, credentials()))
        except Exception as error:
            message = f"gpubatch: could not fetch the runner from {url}: {error}"
            if "CERTIFICATE" in message:
                sys.exit(message + ". Install ca-certificates in the image.")
            if attempt == 9 or getattr(error, "code", 0) in (403, 404):
                break
            time.sleep(2**attempt / 10)
    sys.exit(message)


def main() -> None:
    region = env["AWS_REGION"]
    url = s3_url(env["GPUBATCH_RUNNER_URI"], region)
    runner = fetch(url, region)
    if sha256(runner) != url[-64:]:  # The runner is stored under its own hash.
        sys.exit(f"gpubatch: the runner at {url} does not match its hash")
    exec(runner, {})


if __name__ == "__main__":
    main()
