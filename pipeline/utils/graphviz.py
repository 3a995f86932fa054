"""Access to the Graphviz library that the pygraphviz wheel contains. No external program is started."""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pygraphviz import _graphviz  # type: ignore[import-untyped, unused-ignore]

# pygraphviz does not wrap agseterrf, without which Graphviz prints its messages to stderr.
_MessageHandler = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p)
_set_message_handler = ctypes.CDLL(_graphviz.__file__).agseterrf
_set_message_handler.argtypes = [ctypes.c_void_p]
_set_message_handler.restype = ctypes.c_void_p

_LOCK = threading.Lock()  # Graphviz has global state.
_TAG_FLAG_BITS = 4


@contextmanager
def use_graphviz() -> Iterator[list[str]]:
    """Lock the Graphviz library, and yield a list that collects the fragments of its errors and warnings."""
    fragments: list[str] = []

    def record_fragment(fragment: bytes) -> int:
        fragments.append(fragment.decode(errors="replace"))
        return 0

    handler = _MessageHandler(record_fragment)
    with _LOCK:
        previous_handler = _set_message_handler(handler)
        try:
            yield fragments
        finally:
            _set_message_handler(previous_handler)


def get_creation_index(handle: Any) -> int:
    """Return the sequence number of a node or edge: the macro AGSEQ of cgraph.h, which pygraphviz does not wrap."""
    return ctypes.c_uint32.from_address(int(handle)).value >> _TAG_FLAG_BITS
