"""Requests to S3: where to send them, and when to try again."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import random
import re
import ssl
import time
import zlib
from http.client import HTTPException, HTTPResponse, IncompleteRead
from typing import Callable, Iterable, Iterator, Mapping, NamedTuple, TypeVar
from urllib.parse import quote, unquote_plus, urlsplit
from xml.etree import ElementTree

from .connections import Connections
from .credentials import ContainerCredentials
from .signing import encode_query, sign

T = TypeVar("T")

ATTEMPTS = 10  # With the pauses between them, they take about half a minute.
DOMAINS = {"cn": "amazonaws.com.cn", "eusc": "amazonaws.eu"}
REGION_HEADER = "x-amz-bucket-region"
WRONG_REGION = {"PermanentRedirect", "AuthorizationHeaderMalformed", "IllegalLocationConstraintException"}
STALE_CREDENTIALS = {"ExpiredToken", "TokenRefreshRequired"}
TRANSIENT = {"RequestTimeout", "InternalError", "SlowDown", "OperationAborted", "TemporaryRedirect"}


class Location(NamedTuple):
    bucket: str
    key: str

    @classmethod
    def parse(cls, uri: str) -> Location:
        """Not urlsplit: `?` and `#` are part of a key."""
        bucket, _, key = uri[len("s3://") :].partition("/")
        return cls(bucket, key)

    def child(self, name: str) -> Location:
        separator = "/" if self.key and not self.key.endswith("/") else ""
        return Location(self.bucket, self.key + separator + name)

    @property
    def as_copy_source(self) -> str:
        return quote(f"{self.bucket}/{self.key}", "/~")

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}"


class Body(NamedTuple):
    """`chunks` is called for each attempt, so a body of any size can be sent again without being held."""

    size: int
    chunks: Callable[[], Iterable[bytes]]
    sha256: str = "UNSIGNED-PAYLOAD"

    @classmethod
    def of(cls, data: bytes) -> Body:
        return cls(len(data), lambda: [data], hashlib.sha256(data).hexdigest())

    def checksum_headers(self) -> dict[str, str]:
        """S3 refuses a body that doesn't match these, and buckets with Object Lock require them."""
        return {"x-amz-sdk-checksum-algorithm": "CRC32", "x-amz-checksum-crc32": crc32(self.chunks())}


NO_BODY = Body.of(b"")


class Head(NamedTuple):
    size: int
    etag: str
    content_type: str
    headers: Mapping[str, str]

    @classmethod
    def read(cls, response: HTTPResponse) -> Head:
        response.read()
        headers = {name.lower(): value for name, value in response.getheaders()}
        content_type = headers.get("content-type", "application/octet-stream")
        return cls(int(headers["content-length"]), headers["etag"], content_type, headers)


def crc32(chunks: Iterable[bytes]) -> str:
    crc = 0
    for chunk in chunks:
        crc = zlib.crc32(chunk, crc)
    return base64.b64encode(crc.to_bytes(4, "big")).decode()


class S3Error(Exception):
    """S3 refused, or (with status 0) could not be reached."""

    def __init__(self, status: int, code: str, message: str, region: str | None = None) -> None:
        super().__init__(f"{code}: {message}" if message else code)
        self.status = status
        self.code = code
        self.region = region

    @property
    def missing(self) -> bool:
        """Without s3:ListBucket, a missing key is a 403."""
        return self.status in (403, 404)

    @property
    def transient(self) -> bool:
        return self.status in (0, 408, 429) or self.status >= 500 or self.code in TRANSIENT

    @property
    def worth_another_transfer(self) -> bool:
        """NoSuchUpload follows the completion of a multipart upload whose reply was lost."""
        return self.transient or self.code == "NoSuchUpload"

    @property
    def fix(self) -> str | None:
        if self.code == "UntrustedCertificate":
            return "Install ca-certificates in the image, or point SSL_CERT_FILE at a CA bundle."
        if self.code == "InvalidObjectState":
            return "The object is archived. Restore it, then retry the job."
        if self.status == 403:
            return (
                "Check that the job's role may use this place, and its KMS key if it has one. "
                "A bucket of your own belongs in the stack's DataBuckets parameter. "
                "Another account's Requester Pays bucket always answers 403: copy the data to a bucket of your own."
            )
        return "S3 could not be reached for a while. Retry the job." if self.transient else None


def text_of(element: ElementTree.Element, name: str) -> str:
    return next((child.text or "" for child in element if child.tag.rpartition("}")[2] == name), "")


def read_xml(response: HTTPResponse) -> ElementTree.Element:
    # CompleteMultipartUpload says 200 at once, sends spaces while it works, and may then send an error.
    data = response.read().strip()
    try:
        root = ElementTree.fromstring(data)
    except ElementTree.ParseError:
        raise IncompleteRead(data) from None
    if root.tag == "Error":
        raise S3Error(500, text_of(root, "Code"), text_of(root, "Message"))
    return root


def _error_from(response: HTTPResponse) -> S3Error:
    try:
        root = ElementTree.fromstring(response.read())
    except ElementTree.ParseError:
        root = ElementTree.Element("Error")
    region = response.getheader(REGION_HEADER) or text_of(root, "Region")
    return S3Error(
        response.status,
        text_of(root, "Code") or f"HTTP {response.status}",
        text_of(root, "Message"),
        region if re.fullmatch(r"[a-z0-9-]+", region) else None,
    )


def address(location: Location, region: str, endpoint: str | None) -> tuple[str, str, str]:
    """Scheme, host and encoded path."""
    key = quote(location.key, "/~")
    if endpoint:
        url = urlsplit(endpoint)
        return url.scheme, url.netloc, f"{url.path.rstrip('/')}/{location.bucket}" + (key and f"/{key}")
    host = f"s3.{region}.{DOMAINS.get(region.split('-')[0], 'amazonaws.com')}"
    if re.fullmatch(r"[a-z0-9-]{3,63}", location.bucket):
        return "https", f"{location.bucket}.{host}", f"/{key}"
    # S3's certificate covers one label, so a name with dots goes in the path.
    return "https", host, f"/{location.bucket}" + (key and f"/{key}")


class S3:
    def __init__(self, environ: Mapping[str, str], pause: Callable[[float], None] = time.sleep) -> None:
        self._credentials = ContainerCredentials(environ)
        self._endpoint = environ.get("AWS_ENDPOINT_URL_S3") or environ.get("AWS_ENDPOINT_URL")
        self._home_region = environ["AWS_REGION"]
        self._regions: dict[str, str] = {}
        self._connections = Connections()
        self._pause = pause
        self.unanswered: set[Location] = set()  # A PUT to each of these got no answer, and may yet land.

    def get(self, location: Location) -> bytes:
        return self.request("GET", location, HTTPResponse.read)

    def head(self, location: Location) -> Head | None:
        try:
            return self.request("HEAD", location, Head.read, headers={"x-amz-checksum-mode": "ENABLED"})
        except S3Error as error:
            if error.missing:
                return None
            raise

    def put(self, location: Location, body: Body, content_type: str) -> None:
        headers = {"content-type": content_type, **body.checksum_headers()}
        self.request("PUT", location, HTTPResponse.read, headers=headers, body=body)

    def delete(self, location: Location) -> None:
        self.request("DELETE", location, HTTPResponse.read)

    def keys(self, prefix: Location) -> Iterator[str]:
        # XML can't carry every character that a key can.
        query = {"list-type": "2", "prefix": prefix.key, "encoding-type": "url"}
        while True:
            page = self.request("GET", Location(prefix.bucket, ""), read_xml, query=query)
            encoded = text_of(page, "EncodingType") == "url"
            for key in filter(None, (text_of(entry, "Key") for entry in page)):
                yield unquote_plus(key) if encoded else key
            if text_of(page, "IsTruncated") != "true":
                return
            query["continuation-token"] = text_of(page, "NextContinuationToken")

    def request(
        self,
        method: str,
        location: Location,
        read: Callable[[HTTPResponse], T],
        *,
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        body: Body = NO_BODY,
    ) -> T:
        """`read` consumes a 2xx response. It is called again if the response breaks off."""
        attempt = 0
        while True:
            attempt += 1
            region = self._regions.get(location.bucket, self._home_region)
            try:
                answer = self._send(method, location, region, read, query or {}, headers or {}, body)
            except S3Error as error:
                if method == "PUT" and error.status == 0:
                    self.unanswered.add(location)
                if attempt == ATTEMPTS or not self._worth_retrying(error, location.bucket, region, body):
                    error.args = (f"{method} {location}: {error}",)
                    raise
                self._pause(min(0.025 * 2**attempt, 20) * random.uniform(0.5, 1.5))
            else:
                self._regions[location.bucket] = region
                return answer

    def _worth_retrying(self, error: S3Error, bucket: str, region: str, body: Body) -> bool:
        if error.code in STALE_CREDENTIALS:
            self._credentials.forget()
            return True
        # The wrong Region may hang up on a long body before its answer can be read.
        hung_up = error.status == 0 and body.size > 0 and bucket not in self._regions
        if error.status == 301 or error.code in WRONG_REGION or hung_up:
            actual = error.region or self._ask_region(bucket)
            if actual and actual != region:
                self._regions[bucket] = actual
                return True
        return error.transient

    def _ask_region(self, bucket: str) -> str | None:
        """S3 names a bucket's Region even when it refuses the request."""
        try:
            self._send("HEAD", Location(bucket, ""), self._home_region, HTTPResponse.read, {}, {}, NO_BODY)
        except S3Error as error:
            return error.region
        return self._home_region

    def _send(
        self,
        method: str,
        location: Location,
        region: str,
        read: Callable[[HTTPResponse], T],
        query: Mapping[str, str],
        headers: Mapping[str, str],
        body: Body,
    ) -> T:
        scheme, host, path = address(location, region, self._endpoint)
        target = f"{path}?{encode_query(query)}" if query else path
        headers = {**headers, "host": host, "x-amz-content-sha256": body.sha256}
        try:
            headers = sign(method, target, headers, self._credentials.get(), region, time.time())
            if method in ("PUT", "POST"):
                headers["content-length"] = str(body.size)
            with self._connections.to(scheme, host) as connection:
                if connection.sock is None:
                    connection.connect()
                # S3 may refuse and hang up mid-body. Its reason is still there to read.
                with contextlib.suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
                    connection.request(method, target, body.chunks() if body.size else None, headers)
                response = connection.getresponse()
                if response.status >= 300:
                    raise _error_from(response)
                return read(response)
        except ssl.SSLCertVerificationError as error:
            raise S3Error(495, "UntrustedCertificate", str(error)) from error
        except (OSError, HTTPException) as error:
            if getattr(error, "filename", None):
                raise  # The disk failed, not the network.
            raise S3Error(0, type(error).__name__, str(error)) from error
