"""AWS Signature Version 4, as S3 wants it: the path is encoded once and never normalised."""

from __future__ import annotations

import hashlib
import hmac
import time
from typing import Mapping, NamedTuple
from urllib.parse import quote

ALGORITHM = "AWS4-HMAC-SHA256"


class Credentials(NamedTuple):
    access_key: str
    secret_key: str
    token: str

    def __repr__(self) -> str:
        return "Credentials(...)"


def encode_query(query: Mapping[str, str]) -> str:
    return "&".join(f"{quote(name, '~')}={quote(value, '~')}" for name, value in sorted(query.items()))


def sign(
    method: str, target: str, headers: Mapping[str, str], credentials: Credentials, region: str, now: float
) -> dict[str, str]:
    """All the headers to send. `target` is the encoded path and query.

    `headers` have lower-case names, and include `host` and `x-amz-content-sha256`.
    """
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(now))
    signed = {**headers, "x-amz-date": stamp, "x-amz-security-token": credentials.token}
    names = sorted(signed)
    path, _, query = target.partition("?")
    lines = [f"{name}:{' '.join(signed[name].split())}" for name in names]
    request = "\n".join([method, path, query, *lines, "", ";".join(names), signed["x-amz-content-sha256"]])
    scope = f"{stamp[:8]}/{region}/s3/aws4_request"
    to_sign = "\n".join([ALGORITHM, stamp, scope, hashlib.sha256(request.encode()).hexdigest()])
    digest = f"AWS4{credentials.secret_key}".encode()
    for message in (*scope.split("/"), to_sign):
        digest = hmac.digest(digest, message.encode(), "sha256")
    signed["authorization"] = (
        f"{ALGORITHM} Credential={credentials.access_key}/{scope}, "
        f"SignedHeaders={';'.join(names)}, Signature={digest.hex()}"
    )
    return signed
