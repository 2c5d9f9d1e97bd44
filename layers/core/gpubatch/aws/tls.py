"""One TLS context for all clients that trust the same root certificates.

botocore reads its 130 or so again for every connection, and each reading takes as long as ten calls.
"""

import os
import threading
from contextlib import suppress
from functools import cache
from ssl import SSLContext
from typing import Any

from botocore import httpsession


def ca_bundle() -> Any:
    """The file that the environment names, as botocore reads it; else True, for botocore's own."""
    return os.environ.get("AWS_CA_BUNDLE") or os.environ.get("REQUESTS_CA_BUNDLE") or True


def share_context(client: Any) -> None:
    # botocore has no setting for this. A version that is laid out otherwise is only slower.
    with suppress(AttributeError):
        session = client._endpoint.http_session
        if session._verify:
            session._manager.connection_pool_kw["ssl_context"] = _context_for(_roots(session._verify))


def read_roots_ahead() -> None:
    """In a thread, beside whatever comes next: OpenSSL does not hold Python's lock meanwhile."""
    roots = _roots(ca_bundle())
    context = _context_for(roots)

    def read() -> None:
        with suppress(OSError):  # the first connection meets it too, and reports it
            context.load_verify_locations(roots, None, None)  # as urllib3 will ask

    threading.Thread(target=read).start()


def _roots(verify: Any) -> str:
    return str(httpsession.get_cert_path(verify))


@cache
def _context_for(roots: str) -> SSLContext:
    """It starts with none. `roots` keeps apart the clients that trust different ones."""
    context: SSLContext = httpsession.create_urllib3_context()
    load, lock = cache(context.load_verify_locations), threading.Lock()

    def load_once(*places: Any, **named: Any) -> None:
        with lock:
            load(*places, **named)

    context.load_verify_locations = load_once  # type: ignore[method-assign]
    return context
