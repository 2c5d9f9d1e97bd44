"""One file to, from or within S3, in parallel parts, through small buffers."""

from __future__ import annotations

import contextlib
import os
from http.client import HTTPResponse, IncompleteRead
from typing import Callable, Iterator, Mapping, NamedTuple
from xml.etree import ElementTree

from ..base.folders import FileChanged
from ..base.parallel import for_each
from ..base.units import MIB
from .client import S3, Body, Head, Location, S3Error, crc32, read_xml, text_of

CHUNK_BYTES = MIB
PART_BYTES = 16 * MIB
COPY_PART_BYTES = 256 * MIB  # One request copies 5 GiB at most, and parts are copied in parallel.
SUM_BYTES = MIB // 4  # A chunk of this size is still in the processor's cache when it is summed.
MAX_PARTS = 10_000
DOWNLOAD_RESTARTS = 3
XML_NAMESPACE = "http://s3.amazonaws.com/doc/2006-03-01/"


class Content(NamedTuple):
    """The bytes of an open file from `offset` on. `check` raises FileChanged if they may have changed."""

    descriptor: int
    size: int
    offset: int = 0
    check: Callable[[], None] = lambda: None

    def chunks(self, part: range, chunk_bytes: int = CHUNK_BYTES) -> Iterator[bytes]:
        start = part.start
        while start < part.stop:
            chunk = os.pread(self.descriptor, min(chunk_bytes, part.stop - start), self.offset + start)
            if not chunk:
                raise FileChanged
            start += len(chunk)
            yield chunk

    def body(self, part: range) -> Body:
        if len(part) <= CHUNK_BYTES:
            return Body.of(b"".join(self.chunks(part)))
        return Body(len(part), lambda: self.chunks(part))


def parts_of(size: int, part_bytes: int = PART_BYTES) -> list[range]:
    part_bytes = max(part_bytes, -(-size // MAX_PARTS))
    return [range(start, min(start + part_bytes, size)) for start in range(0, size, part_bytes)]


def download(s3: S3, source: Location, path: str, version_id: str | None = None) -> None:
    """The file is one version of the object, even if the object is replaced meanwhile."""
    for restarts_left in reversed(range(DOWNLOAD_RESTARTS + 1)):
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
        try:
            _download_parts(s3, source, {"versionId": version_id} if version_id else {}, descriptor, path)
            return
        except S3Error as error:
            if error.status != 412 or not restarts_left:
                raise
        finally:
            os.close(descriptor)


def _download_parts(s3: S3, source: Location, query: dict[str, str], descriptor: int, path: str) -> None:
    def fetch(part: range, condition: dict[str, str]) -> tuple[int, str]:
        def write(response: HTTPResponse) -> tuple[int, str]:
            size = _write_body(response, descriptor, part.start, path)
            whole = response.getheader("content-range", "").rpartition("/")[2]
            return int(whole or size), response.getheader("etag", "")

        headers = {"range": f"bytes={part.start}-{part.stop - 1}", **condition}
        return s3.request("GET", source, write, query=query, headers=headers)

    # The first part tells the size, which saves a HEAD for every small file.
    try:
        size, etag = fetch(range(PART_BYTES), {})
    except S3Error as error:
        if error.status != 416:
            raise
        size, etag = 0, ""  # An empty object has no first byte.
    if os.fstat(descriptor).st_size > size:  # A broken attempt left bytes of a longer version.
        os.ftruncate(descriptor, size)
    rest = [range(start, min(start + PART_BYTES, size)) for start in range(PART_BYTES, size, PART_BYTES)]
    for_each(lambda part: fetch(part, {"if-match": etag}), rest)


def _write_body(response: HTTPResponse, descriptor: int, start: int, path: str) -> int:
    buffer = memoryview(bytearray(min(response.length or CHUNK_BYTES, CHUNK_BYTES)))
    offset = start
    for count in iter(lambda: response.readinto(buffer), 0):
        unwritten = buffer[:count]
        while unwritten:
            try:
                written = os.pwrite(descriptor, unwritten, offset)
            except OSError as error:
                raise OSError(error.errno, error.strerror, path) from None
            offset += written
            unwritten = unwritten[written:]
    if response.length:  # readinto returns 0 for a broken connection too.
        raise IncompleteRead(b"", response.length)
    return offset - start


def upload(s3: S3, content: Content, target: Location, headers: Mapping[str, str]) -> str:
    """Returns the digest of what S3 now holds. A file that changes on the way replaces nothing."""
    parts = parts_of(content.size) or [range(0)]
    checksums = [""] * len(parts)

    def put(index: int, query: Mapping[str, str], headers: Mapping[str, str]) -> dict[str, str]:
        body = content.body(parts[index])
        checksum = body.checksum_headers()
        # The file was unchanged when it was summed, and S3 takes only the bytes that match the sum.
        content.check()
        checksums[index] = checksum["x-amz-checksum-crc32"]
        etag = s3.request("PUT", target, _read_etag, query=query, headers={**headers, **checksum}, body=body)
        return {"ETag": etag, "ChecksumCRC32": checksums[index]}

    try:
        if len(parts) == 1:
            put(0, {}, headers)
        else:
            headers = {**headers, "x-amz-checksum-algorithm": "CRC32"}
            _in_parts(s3, target, headers, len(parts), lambda index, query: put(index, query, {}))
    except S3Error as error:
        if error.code == "BadDigest":  # The file changed between its checksum and its upload.
            raise FileChanged from error
        raise
    return " ".join(checksums)


def has_digest(content: Content, digest: str) -> bool:
    """Reads the file, up to the first part that differs. A digest is the CRC32 of each part."""
    parts, expected = parts_of(content.size) or [range(0)], digest.split()
    differs = [len(parts) != len(expected)]

    def compare(index: int) -> None:
        if not any(differs) and crc32(content.chunks(parts[index], SUM_BYTES)) != expected[index]:
            differs.append(True)

    for_each(compare, range(len(parts)))
    content.check()
    return not any(differs)


def copy(s3: S3, source: Location, head: Head, target: Location, part_bytes: int = COPY_PART_BYTES) -> None:
    """Within S3, so no byte passes through the host. A copy may answer 200 and then fail: see `read_xml`."""
    origin = {
        "x-amz-copy-source": source.as_copy_source,
        "x-amz-copy-source-if-match": head.etag,
    }
    parts = parts_of(head.size, part_bytes)
    if len(parts) <= 1:
        # Copying tags would need rights that the job's role lacks.
        s3.request("PUT", target, read_xml, headers={**origin, "x-amz-tagging-directive": "REPLACE"})
        return

    def copy_part(index: int, query: Mapping[str, str]) -> dict[str, str]:
        headers = {**origin, "x-amz-copy-source-range": f"bytes={parts[index].start}-{parts[index].stop - 1}"}
        return {"ETag": text_of(s3.request("PUT", target, read_xml, query=query, headers=headers), "ETag")}

    _in_parts(s3, target, {"content-type": head.content_type}, len(parts), copy_part)


def _in_parts(
    s3: S3,
    target: Location,
    headers: Mapping[str, str],
    count: int,
    send_part: Callable[[int, Mapping[str, str]], Mapping[str, str]],
) -> None:
    """A multipart upload. `send_part` gets an index and a query, and returns what S3 wants to hear of the part."""
    created = s3.request("POST", target, read_xml, query={"uploads": ""}, headers=headers)
    this_upload = {"uploadId": text_of(created, "UploadId")}
    completion = ElementTree.Element("CompleteMultipartUpload", xmlns=XML_NAMESPACE)
    completion.extend([ElementTree.Element("Part") for _ in range(count)])

    def send(index: int) -> None:
        number = str(index + 1)
        fields = {"PartNumber": number, **send_part(index, {**this_upload, "partNumber": number})}
        for name, value in fields.items():
            ElementTree.SubElement(completion[index], name).text = value

    try:
        for_each(send, range(count))
        body = Body.of(ElementTree.tostring(completion))
        headers = {"content-type": "application/xml"}
        s3.request("POST", target, read_xml, query=this_upload, headers=headers, body=body)
    except Exception:
        with contextlib.suppress(S3Error):  # Parts left behind are billed, and no listing shows them.
            s3.request("DELETE", target, HTTPResponse.read, query=this_upload)
        raise


def _read_etag(response: HTTPResponse) -> str:
    response.read()
    return response.getheader("etag", "")
