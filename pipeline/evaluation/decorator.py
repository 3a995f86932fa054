"""The decorator `study`, which turns a function of one model into a study."""

import inspect
import linecache
import numbers
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from operator import or_
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np
from pydantic import BeforeValidator, ConfigDict, Field, PydanticUserError, create_model

from pipeline.errors import InputError, Undefined, format_suggestion
from pipeline.evaluation.claims import Claim, mean, rate, theorem
from pipeline.evaluation.findings import Cases, Findings, Sample
from pipeline.evaluation.study import Keys, Study
from pipeline.generators.streams import make_model_rng
from pipeline.model_types.registry import MODEL_TYPES
from pipeline.numerics.rationals import parse_number
from pipeline.utils.arguments import validate_arguments
from pipeline.variables.keys import Real, Whole

F = TypeVar("F", bound=Callable[..., Any])
Names = Iterable[str] | Mapping[str, str]
MAX_MEASURE = 1e100  # its cube must still be a float
_VALIDATED_TYPES = {
    int: Annotated[Whole, Field(gt=-(2**63), lt=2**63)],
    float: Real,
    Fraction: Annotated[Fraction, BeforeValidator(parse_number)],  # 0.1 is exactly 1/10
}


@dataclass(frozen=True)
class Declaration:
    """The metadata that the decorator attaches to a function. `file` is the text of its source file at load time."""

    models: Literal["networks", "sequences"]
    claims: tuple[Claim, ...]
    file: str


@validate_arguments()
def study(
    models: Literal["networks", "sequences"], *, theorems: Names = (), questions: Names = (), measures: Names = ()
) -> Callable[[F], F]:
    """Declare a function of one model as a study, so that a config can name it.

    The function takes the model and returns a dict from claim names to values. None, or a missing entry, means that
    the premise of the claim does not hold. The function's other parameters become keys of the experiment, except that
    a parameter named `rng` receives a NumPy generator that is seeded for each model.

    Parameters
    ----------
    models : {"networks", "sequences"}
        Whether the function takes a `Network` or a `GeneratingSequence`.
    theorems : list of names, or dict from names to descriptions
        Claims whose value is whether the theorem holds. A violation fails the run.
    questions : list of names, or dict from names to descriptions
        Claims whose value is whether an event occurred. They are reported as rates.
    measures : list of names, or dict from names to descriptions
        Claims whose value is a real number. They are reported as means.

    Returns
    -------
    callable
        The decorator.

    Examples
    --------
    >>> @study("networks", questions=["sparse"])
    ... def sparsity(network, edges_each: float = 1):
    ...     return {"sparse": len(network.graph.edges) < edges_each * len(network.frame)}
    >>> from pipeline import Network
    >>> sparsity(Network({"a": 2}, tables={"a": [0.5, 0.5]}))
    {'sparse': True}
    """
    if not isinstance(models, str) or models not in MODEL_TYPES:
        raise InputError(f'write @pipeline.study("networks", ...) or @pipeline.study("sequences", ...), not {models!r}')
    claims = (
        *_make_claims("theorem", theorems),
        *_make_claims("question", questions),
        *_make_claims("measure", measures),
    )
    if not claims:
        raise InputError("a study needs at least one claim; pass theorems, questions or measures")

    def attach_declaration(function: F) -> F:
        path = inspect.unwrap(function).__code__.co_filename
        linecache.checkcache(path)
        function.declaration = Declaration(models, claims, "".join(linecache.getlines(path)))  # type: ignore[attr-defined]
        return function

    return attach_declaration


def _make_claims(kind: Any, names: Names) -> list[Claim]:
    name_list = [names] if isinstance(names, str) else list(names)
    for name in name_list:
        if not isinstance(name, str) or not re.fullmatch(r"[^\W\d_]\w{0,59}", name):
            raise InputError(f"{name!r} cannot name a claim; use letters, digits and '_', starting with a letter")
    texts = names if isinstance(names, Mapping) else {name: name.replace("_", " ") for name in name_list}
    return [Claim(name, kind, str(texts[name]), example=kind == "question") for name in name_list]


def _make_keys_class(function: Callable[..., Any], parameters: list[inspect.Parameter]) -> type[Keys]:
    """Make a pydantic model with a key for each parameter, typed by its annotation or else by its default."""
    fields: dict[str, Any] = {}
    for parameter in parameters:
        name, required = parameter.name, parameter.default is parameter.empty
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY) or name.startswith("_"):
            raise InputError(
                f"the parameter {parameter} cannot be a key; use a named parameter that does not start with '_'"
            )
        if parameter.annotation is not parameter.empty:
            hint = _resolve_annotation(function, parameter)
        elif not required and parameter.default is not None:
            hint = type(parameter.default)
        else:
            raise InputError(f"the parameter {name!r} needs an annotation, such as `{name}: int`")
        if any(
            (get_origin(member) or member) in (list, tuple, set, frozenset, dict) for member in (hint, *get_args(hint))
        ):
            raise InputError(f"the parameter {name!r} must take one value, since a list in a config is an axis")
        if get_origin(hint) in (Union, UnionType) and NoneType in get_args(hint):
            hint = reduce(or_, (_VALIDATED_TYPES.get(member, member) for member in get_args(hint)))
        fields[name] = _VALIDATED_TYPES.get(hint, hint), ... if required else parameter.default
    try:
        base = type("Keys", (Keys,), {"model_config": ConfigDict(validate_default=True, protected_namespaces=())})
        return create_model("Keys", __base__=base, **fields)
    except (PydanticUserError, NameError, ValueError) as error:
        cause = str(error).partition(". ")[0]
        raise InputError(f"a key must be a number, a string, a boolean or a choice of those ({cause})") from None


def _resolve_annotation(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    """Evaluate one annotation if it is a string. The others are skipped: the model's type may not be imported."""
    if not isinstance(parameter.annotation, str):
        return parameter.annotation
    holder = type("Holder", (), {"__annotations__": {"hint": parameter.annotation}})
    names = {"Fraction": Fraction, "Literal": Literal} | inspect.unwrap(function).__globals__
    try:
        return get_type_hints(holder, names, include_extras=True)["hint"]
    except NameError as error:
        raise InputError(f"the annotation of {parameter.name!r} cannot be read: {error}") from None


def build_study(function: Callable[..., Any]) -> Study:
    """Build the `Study` that calls a decorated function on each model."""
    declaration: Declaration = function.declaration  # type: ignore[attr-defined]
    if not (parameters := list(inspect.signature(function).parameters.values())):
        raise InputError(f"{function.__name__} needs a first parameter, which receives the model")
    takes_rng = any(parameter.name == "rng" for parameter in parameters[1:])
    kinds = {claim.name: claim.kind for claim in declaration.claims}

    def examine_sample(sample: Sample[Any]) -> Findings:
        values = {name: np.full(len(sample), np.nan) for name in kinds}
        defined, keys = np.ones(len(sample), bool), dict(sample.keys)
        for index, (number, model) in enumerate(zip(sample.numbers, sample)):
            rng = {"rng": make_model_rng(sample.key, number, "rng")} if takes_rng else {}
            try:
                result = function(model, **keys, **rng)
            except Undefined:
                defined[index] = False
                continue
            for name, value in _validate_result(result, kinds).items():
                values[name][index] = value
        return Findings({name: _CASE_BUILDERS[kinds[name]](column) for name, column in values.items()}, defined=defined)

    keys = _make_keys_class(function, [parameter for parameter in parameters[1:] if parameter.name != "rng"])
    about = inspect.getdoc(function) or ""
    return Study(
        function.__name__,
        declaration.models,
        examine_sample,
        declaration.claims,
        about,
        keys,
        fractions=True,
        rng=takes_rng,
        repeats=takes_rng,
    )


_CASE_BUILDERS: dict[str, Callable[[Any], Cases]] = {
    "theorem": lambda values: theorem(values == 1, ~np.isnan(values)),
    "question": lambda values: rate(values == 1, ~np.isnan(values)),
    "measure": mean,
}


def _validate_result(result: Any, kinds: Mapping[str, str]) -> dict[str, float]:
    if not isinstance(result, Mapping):
        raise InputError(f"the function returned {result!r:.40}, not a dict such as {{{next(iter(kinds))!r}: ...}}")
    validated = {}
    for name, value in result.items():
        if name not in kinds:
            raise InputError(
                f"the function returned {name!r}, which it does not declare{format_suggestion(str(name), kinds)}"
            )
        if value is None:
            continue
        if kinds[name] != "measure" and not isinstance(value, bool | np.bool_):
            raise InputError(f"the {kinds[name]} {name!r} must be True, False or None, not {value!r:.60}")
        is_real = isinstance(value, numbers.Real | np.bool_) or (isinstance(value, Decimal) and value.is_finite())
        if not is_real or not -MAX_MEASURE <= value <= MAX_MEASURE:
            raise InputError(f"the measure {name!r} must be a real number within ±1e100, or None, not {value!r:.60}")
        validated[name] = float(value)
    return validated
