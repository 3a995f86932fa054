"""The package's exceptions, with their exit statuses and the formatting of their messages."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

__all__ = ["InputError", "PipelineError", "RunFailed", "TooLarge", "Undefined"]

_MAX_COMPARED_CHOICES = 20_000
_MAX_LISTED_CHOICES = 16


class PipelineError(Exception):
    """The base class of expected errors. The command line prints the message, with no traceback, and exits with 1."""

    exit_status = 1


class InputError(PipelineError, ValueError):
    """A config, model file, data file, statement or argument is invalid. The exit status is 2."""

    exit_status = 2


class TooLarge(InputError):
    """A computation would exceed a limit, such as the memory limit that `pipeline.limit` sets."""


class Undefined(PipelineError):
    """An operator has no result for its operands, or the evidence is impossible."""


class RunFailed(PipelineError):
    """A run failed or was interrupted, or a model violated a theorem."""


def format_error(error: BaseException) -> str:
    """Format an exception for a message. The type is included unless it is a PipelineError.

    >>> format_error(KeyError("x"))
    "KeyError: 'x'"
    """
    return str(error) if isinstance(error, PipelineError) else f"{type(error).__name__}: {error}"


def format_suggestion(word: str, choices: Iterable[str]) -> str:
    """Return the end of a message about an unknown word: the closest of `choices`, or else a list of them.

    >>> format_suggestion("smok", ["tub", "smoke"])
    "; did you mean 'smoke'?"
    """
    by_casefold = {choice.casefold(): choice for choice in islice(choices, _MAX_COMPARED_CHOICES)}
    if not by_casefold:
        return ""
    min_similarity = 0.6 if len(word) <= 4 else 0.75  # one typo costs a short word more of its similarity
    if matches := difflib.get_close_matches(word.casefold()[:200], by_casefold, n=1, cutoff=min_similarity):
        return f"; did you mean {by_casefold[matches[0]]!r}?"
    listing = ", ".join(map(repr, islice(by_casefold.values(), _MAX_LISTED_CHOICES)))
    ellipsis = ", …" if len(by_casefold) > _MAX_LISTED_CHOICES else ""
    return f"; choose from {listing}{ellipsis}"


@contextmanager
def error_context(location: str) -> Iterator[None]:
    """Prefix `location`, such as a path, to the message of any InputError raised in the block."""
    try:
        yield
    except InputError as error:
        separator = ", " if str(error).startswith("line ") else ": "
        raise type(error)(f"{location}{separator}{error}") from None


def __dir__() -> list[str]:
    return __all__
