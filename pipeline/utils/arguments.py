"""Errors that name a parameter of a public function and the type that it expects."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

from pipeline.errors import InputError, RunFailed, TooLarge, Undefined

F = TypeVar("F", bound=Callable[..., Any])


class ArgumentType(NamedTuple):
    """A duck type. A value belongs to it if it has one of `attributes`.

    A type with `is_eager` is checked before the call, because a wrong value might not make the call fail.
    """

    description: str
    attributes: tuple[str, ...]
    is_eager: bool = False

    def accepts(self, value: object) -> bool:
        return any(hasattr(value, attribute) for attribute in self.attributes)


BOOLEAN = ArgumentType("a bool", ("__bool__",), is_eager=True)
INTEGER = ArgumentType("an int", ("__index__",))
NUMBER = ArgumentType("a number", ("__float__",))
TEXT = ArgumentType("a str", ("casefold",))
PATH = ArgumentType("a str or a path", ("casefold", "__fspath__"))
MAPPING = ArgumentType("a mapping", ("items",))
ITERABLE = ArgumentType("a list or another iterable", ("__iter__",))
NAMES = ArgumentType("a variable name or a list of names", ("__iter__", "__float__"))
STATEMENT = ArgumentType("a str or a Statement", ("casefold", "get_set_indices"))
STATEMENT_OR_NAMES = ArgumentType("a str, a Statement or a list of names", ("get_set_indices", *NAMES.attributes))
FORMULA = ArgumentType("a str", ("casefold", "letters"))
CONFIG = ArgumentType("a path or a mapping", PATH.attributes + MAPPING.attributes)
MODEL = ArgumentType("a Network, a GeneratingSequence, an Assignment or a Dag", ("check_all",))
ASSIGNMENT = ArgumentType("an Assignment", ("plausibility",))
DATA = ArgumentType(
    "a path, or a pandas, Dask, Polars or Arrow table", ("__iter__", "__fspath__", "__arrow_c_stream__", "to_pandas")
)
DATA_OR_MODEL = ArgumentType("a path, a table or a model", DATA.attributes + MODEL.attributes)
NETWORK = ArgumentType("a Network or a GeneratingSequence", ("compute_entropy",))
STATEMENTS = ArgumentType("a str, a Statement or a list of statements", ("__iter__", "members", "get_set_indices"))
GRAPH = ArgumentType("a Dag, a model, a path or a list of edges", ("check_all", "__fspath__", "__iter__", "directed"))

# The type that a parameter name has throughout the public API, unless a function overrides it.
_TYPES_BY_PARAMETER = {
    **dict.fromkeys(["caption", "exact", "migrate", "quiet", "report", "verify"], BOOLEAN),
    **dict.fromkeys(["max_given", "max_tests", "rows", "seed", "workers"], INTEGER),
    **dict.fromkeys(["alpha", "prior", "timeout"], NUMBER),
    **dict.fromkeys(["criterion", "df", "models", "part", "relation", "rule", "scheduler", "test"], TEXT),
    **dict.fromkeys(["directory", "out", "path", "to"], PATH),
    **dict.fromkeys(["parents", "tables"], MAPPING),
    **dict.fromkeys(["columns", "components", "edges", "error_bounds", "masses", "overrides"], ITERABLE),
    **dict.fromkeys(["measures", "points", "questions", "scopes", "theorems"], ITERABLE),
    **dict.fromkeys(["given", "names", "nodes", "onto", "target", "variables", "y"], NAMES),
    **dict.fromkeys(["cluster", "config"], CONFIG),
    **dict.fromkeys(["first", "later"], ASSIGNMENT),
    "client": ArgumentType("a Dask Client", ("submit",)),
    "data": DATA,
    "focal": ArgumentType("a mapping or a list of pairs", ("__iter__",)),
    "formula": FORMULA,
    "graph": GRAPH,
    "model": MODEL,
    "statement": STATEMENT,
}


class _ArgumentTypeError(InputError):
    """An argument has the wrong type. An enclosing public function replaces the message with its own."""


def _format_mismatch(parameter: str, value: object, expected: ArgumentType) -> str:
    return f"{parameter} must be {expected.description}, got {type(value).__name__}"


def validate_argument(parameter: str, value: object, expected: ArgumentType) -> None:
    """Raise InputError if `value` does not have the type `expected`."""
    if not expected.accepts(value):
        raise _ArgumentTypeError(_format_mismatch(parameter, value, expected))


def diagnose_failure(error: Exception, **arguments: tuple[object, ArgumentType]) -> None:
    """Raise InputError for the first argument of a failed call that has the wrong type, if there is one.

    Frequently called functions use this in an `except` clause, which saves the call overhead of `validate_arguments`.

    Parameters
    ----------
    error : Exception
        The exception that the call raised.
    **arguments : (object, ArgumentType)
        The value and the expected type of each parameter. The value None is skipped, as an omitted argument.
    """
    for name, (value, expected) in arguments.items():
        if value is not None:
            _diagnose_argument(error, name, value, expected)


def _diagnose_argument(error: Exception, name: str, value: object, expected: ArgumentType) -> None:
    if isinstance(error, RunFailed | TooLarge | Undefined) or expected.accepts(value):
        return
    message = _format_mismatch(name, value, expected)
    if not isinstance(error, InputError) or isinstance(error, _ArgumentTypeError):
        raise _ArgumentTypeError(message) from None
    if not str(error).startswith(f"{name} must be"):
        raise _ArgumentTypeError(f"{message}; {error}") from None


def _diagnose_call(
    error: Exception, signature: inspect.Signature, types: dict[str, ArgumentType], args: Any, kwargs: Any
) -> None:
    try:
        arguments = signature.bind(*args, **kwargs).arguments
    except TypeError:  # the call does not match the signature, as `error` says
        return
    for name, argument in arguments.items():
        parameter = signature.parameters[name]
        for value in argument if parameter.kind is parameter.VAR_POSITIONAL else [argument]:
            if name in types and value is not parameter.default:
                _diagnose_argument(error, name, value, types[name])


def validate_arguments(**overrides: ArgumentType) -> Callable[[F], F]:
    """Make a function raise InputError for an argument of the wrong type.

    Except for eager types, the arguments are examined only after the call has failed. A successful call therefore
    does not pay for the checks, and any value that the function can use is accepted.

    Parameters
    ----------
    **overrides : ArgumentType
        The types of the parameters for which `_TYPES_BY_PARAMETER` has no entry or a different one.
    """

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        known_types = _TYPES_BY_PARAMETER | overrides
        types = {name: known_types[name] for name in signature.parameters if name in known_types}
        eager_parameters = [
            (index, name, parameter)
            for index, (name, parameter) in enumerate(signature.parameters.items())
            if name in types and types[name].is_eager
        ]

        @wraps(function)
        def call_function(*args: Any, **kwargs: Any) -> Any:
            for index, name, parameter in eager_parameters:
                is_positional = index < len(args) and parameter.kind is not parameter.KEYWORD_ONLY
                value = args[index] if is_positional else kwargs.get(name, parameter.default)
                if value is not parameter.default:
                    validate_argument(name, value, types[name])
            try:
                return function(*args, **kwargs)
            except Exception as error:
                _diagnose_call(error, signature, types, args, kwargs)
                raise

        return cast(F, call_function)

    return decorate
