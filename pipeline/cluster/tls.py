"""A workaround for python/cpython#148594, in which one closed TLS connection breaks the others of its thread.

With recent versions of Python and OpenSSL, a failed read or write leaves its error in OpenSSL's per-thread queue.
The next operation that would block, on any connection, then raises that error. Dask serves all connections of a
process from one thread, so a worker that exits can disconnect the client.
"""

import ssl
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from typing import Any


def isolate_tls_errors(address: str) -> None:
    """If the Dask `address` uses TLS, make this process clear OpenSSL's error queue after each socket error."""
    if address.startswith("tls://"):
        _patch_ssl_socket()


@cache
def _patch_ssl_socket() -> None:
    # The class is patched, not subclassed, because a worker's connections are open before it loads this package.
    for name in ("read", "send", "do_handshake"):
        setattr(ssl.SSLSocket, name, _wrap_socket_method(getattr(ssl.SSLSocket, name)))


def _wrap_socket_method(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def call_method(*arguments: Any, **options: Any) -> Any:
        try:
            return method(*arguments, **options)
        except OSError as error:
            if not isinstance(error, ssl.SSLWantReadError | ssl.SSLWantWriteError):
                _clear_error_queue()
            raise

    return call_method


def _clear_error_queue() -> None:
    """Python does not expose ERR_clear_error, but calls it when it rejects a cipher list."""
    with suppress(ssl.SSLError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("no-such-cipher")
