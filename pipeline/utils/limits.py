"""The memory limit for one computation step, which is checked before the memory is allocated."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from decimal import Decimal

from pipeline.errors import InputError, TooLarge
from pipeline.utils.arguments import NUMBER, validate_argument

DEFAULT_MEGABYTES = 1000
MAX_MEGABYTES = 64_000  # up to this, the kernels' 32-bit row indices cannot overflow
_limit: ContextVar[float | None] = ContextVar("limit", default=None)  # in megabytes
_batch_limit = ContextVar("batch_limit", default=float("inf"))  # in bytes


@contextmanager
def limit(megabytes: float, batch_megabytes: float = float("inf")) -> Iterator[None]:
    """Set the memory limit for a `with` block. A step that would need more raises `TooLarge`.

    Parameters
    ----------
    megabytes : float
        The limit for one step, at most 64,000. Outside any block it is 1,000.
    batch_megabytes : float, optional
        A tighter limit for steps on many models at once, whose caller retries with a smaller batch. It never changes
        how a model is computed.

    Examples
    --------
    >>> with limit(4000):
    ...     get_explicit_limit()
    4000
    """
    validate_argument("megabytes", megabytes, NUMBER)
    validate_argument("batch_megabytes", batch_megabytes, NUMBER)
    if not 0 < megabytes <= MAX_MEGABYTES:
        raise InputError(f"the limit must be a positive number of megabytes, up to {MAX_MEGABYTES:,}, got {megabytes}")
    limit_token = _limit.set(megabytes)
    batch_limit_token = _batch_limit.set(batch_megabytes * 1e6)
    try:
        yield
    finally:
        _limit.reset(limit_token)
        _batch_limit.reset(batch_limit_token)


def suspend_batch_limit() -> AbstractContextManager[None]:
    """Suspend the batch limit, for a computation on one model of a batch."""
    return limit(_limit.get() or DEFAULT_MEGABYTES)


def get_limit_bytes() -> float:
    """Return the current memory limit in bytes."""
    return (_limit.get() or DEFAULT_MEGABYTES) * 1e6


def get_explicit_limit() -> float | None:
    """Return the megabytes of the innermost `limit` block, or None outside any such block."""
    return _limit.get()


def check_memory_limit(byte_count: float, description: str, hint: str = "") -> None:
    """Raise `TooLarge` if a step needs more memory than the limit allows.

    Parameters
    ----------
    byte_count : float
        The memory that the step needs.
    description : str
        The name of the step, for the error message.
    hint : str, optional
        A remedy, for the error message.
    """
    if byte_count > min(get_limit_bytes(), _batch_limit.get()):
        raise make_limit_error(byte_count, description, hint)


def make_limit_error(byte_count: float, description: str, hint: str = "") -> TooLarge:
    """Return the error for a step that needs `byte_count` bytes."""
    megabytes = Decimal(byte_count) / 10**6
    remedies = [hint] if hint else []
    if megabytes < MAX_MEGABYTES:
        remedies.append("raise the limit (--limit MB, the key 'limit' of an experiment, or pipeline.limit)")
    remedy = ", or ".join(remedies) or "no limit allows so much, so use a smaller model"
    return TooLarge(
        f"{description} would take {format_magnitude(megabytes)} MB or more, and the limit is "
        f"{format_magnitude(get_limit_bytes() / 1e6)} MB; {remedy}"
    )


def format_magnitude(number: float | Decimal) -> str:
    """Format a size for a message. It may exceed the range of floats."""
    return f"{number:,.0f}" if 10 <= number < 10**15 else f"{Decimal(number):.2g}"
