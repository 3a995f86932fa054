"""Pydantic field types for config keys, which accept the usual spellings of numbers and words."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from pipeline.errors import InputError
from pipeline.numerics.rationals import format_approximately, parse_number

ModelT = TypeVar("ModelT", bound=BaseModel)
_MAX_MAGNITUDE = 10**300


def parse_number_value(value: Any) -> Any:
    """Convert text such as "1e6", "1_000" or "1/3" to a number.

    Parameters
    ----------
    value : object
        The value of a config key. A boolean is rejected.

    Returns
    -------
    object
        An int or a float for text. Any other value is returned for pydantic to validate.
    """
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {str(value).lower()}")
    if isinstance(value, str):
        if "," in value:
            raise ValueError(f"the comma in {value!r} is ambiguous; write a plain number, or a list in [ ]")
        value = parse_number(value.replace("_", ""))
        if abs(value) > _MAX_MAGNITUDE:
            raise ValueError(f"{format_approximately(value)} is too large a number")
        return int(value) if value.denominator == 1 else float(value)
    return value + 0 if isinstance(value, float) else value  # adding 0 turns -0.0 into 0.0


def normalize_word(value: Any) -> Any:
    """Normalize the name of a choice to lower case with hyphens.

    Parameters
    ----------
    value : object

    Returns
    -------
    object
        The normalized text. A value that is not a string is returned unchanged.
    """
    return value.strip().lower().replace("_", "-") if isinstance(value, str) else value


Word = BeforeValidator(normalize_word)  #: An annotation for a choice, given in any letter case and with `_` or `-`.
Whole = Annotated[int, BeforeValidator(parse_number_value)]  #: An integer.
Real = Annotated[float, BeforeValidator(parse_number_value), Field(allow_inf_nan=False)]  #: A finite float.
Share = Annotated[float, BeforeValidator(parse_number_value), Field(ge=0, le=1)]  #: A float from 0 to 1.


def validate_keys(model: type[ModelT], values: Mapping[str, Any], location: str) -> ModelT:
    """Validate `values` against a pydantic model. Raise InputError for the first invalid key, under `location`."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        detail = error.errors()[0]
        cause = detail["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
        if not detail["loc"]:
            raise InputError(f"{location}: {cause}") from None
        actual = "" if detail["type"] in ("value_error", "missing") else f", not {str(detail['input'])[:60]!r}"
        raise InputError(f"{location}.{detail['loc'][0]}: {cause}{actual}") from None
