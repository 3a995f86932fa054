"""A statement of conditional independence, and its text form."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pipeline.errors import InputError
from pipeline.utils.arguments import STATEMENT, validate_argument
from pipeline.utils.introspection import hide_attributes
from pipeline.variables.frame import get_variable_indices, normalize_names, validate_names

_TOKEN = re.compile(
    r"""\s*(?:
        "((?:[^"]|"")*)"\s*                    # a quoted name
        | (_\|\|?_|⊥⊥?|⫫)                      # the independence symbol
        | ([,|∣])                              # a comma or the conditioning bar
        | ((?:[^,|∣⊥⫫"_]++|_(?!\|\|?_))++)     # an unquoted name
        | (")                                  # an unclosed quotation mark
    )""",
    re.VERBOSE,
)
_NEEDS_QUOTES = re.compile(r'[,|∣⊥⫫"]')


def quote_name(name: str) -> str:
    """Put a name in double quotes if it contains a character that has a meaning in statements."""
    return '"' + name.replace('"', '""') + '"' if _NEEDS_QUOTES.search(name) else name


def _split_groups(text: str) -> tuple[str, list[list[str]]]:
    """Return the operators in a text, such as "⊥|", and the groups of names that they separate."""
    operators = ""
    groups: list[list[str]] = [[]]
    for quoted_name, independence_symbol, punctuation, unquoted_name, unclosed_quote in _TOKEN.findall(text.strip()):
        if unclosed_quote:
            raise InputError(f"{text!r} has a quotation mark that is never closed")
        if independence_symbol or punctuation in ("|", "∣"):
            operators += "⊥" if independence_symbol else "|"
            groups.append([])
        elif quoted_name or unquoted_name.strip():
            groups[-1].append(quoted_name.replace('""', '"') or unquoted_name)
    return operators, groups


def parse_names(text: str) -> tuple[str, ...]:
    """Parse a comma-separated list of names, such as `A, B, "C, D"`."""
    operators, groups = _split_groups(text)
    if operators:
        raise InputError(f"{text!r} is not a list of variables such as A,B")
    return normalize_names(groups[0])


@hide_attributes("get_member_indices", "get_set_indices")
@dataclass(frozen=True, init=False, slots=True)
class Statement:
    """The variables `x` are independent of the variables `y` given the variables `z`.

    Parameters
    ----------
    x, y : str or iterable of str
        One variable or several. Neither may be empty.
    z : str or iterable of str, optional
        The conditioning variables. The three sets must be disjoint.

    Examples
    --------
    >>> print(Statement.parse("A,B ⊥ C | D"), Statement("A", ["B", "C"]), sep="; ")
    A, B _|_ C | D; A _|_ B, C
    """

    x: tuple[str, ...]
    y: tuple[str, ...]
    z: tuple[str, ...]

    def __init__(self, x: object, y: object, z: object = ()) -> None:
        object.__setattr__(self, "x", normalize_names(x))
        object.__setattr__(self, "y", normalize_names(y))
        object.__setattr__(self, "z", () if z is None else normalize_names(z))
        if not self.x or not self.y:
            raise InputError(f"'{self}' needs a variable on each side of _|_")
        names = self.x + self.y + self.z
        if len(set(names)) < len(names):
            validate_names(names, f"the sets of '{self}' must be disjoint, but they")

    @classmethod
    def parse(cls, text: "str | Statement") -> "Statement":
        """Parse a statement.

        Parameters
        ----------
        text : str or Statement
            Text such as `A, B _|_ C | D, E`. Put a name in double quotes if it contains a comma, a bar or an
            independence symbol. A Statement is returned unchanged.

        Returns
        -------
        Statement
        """
        if isinstance(text, Statement):
            return text
        operators, groups = _split_groups(text) if isinstance(text, str) else ("", [])
        if operators not in ("⊥", "⊥|"):
            validate_argument("text", text, STATEMENT)
            raise InputError(f"{text!r} is not a statement; write it like 'A, B _|_ C | D, E'")
        return cls(*groups)

    def as_dict(self) -> dict[str, Any]:
        """Return the lists of names under the keys "x", "y" and "z"."""
        return {"x": list(self.x), "y": list(self.y), "z": list(self.z)}

    def __str__(self) -> str:
        x, y, z = (join_names(names) for names in (self.x, self.y, self.z))
        return f"{x} _|_ {y} | {z}" if z else f"{x} _|_ {y}"

    def get_member_indices(self, index: Mapping[str, int]) -> list[int]:
        """Return the variable indices of x, then y, then z, in one list."""
        try:
            return get_variable_indices(index, self.x + self.y + self.z)
        except InputError as error:
            raise InputError(f"in '{self}', {error}") from None

    def get_set_indices(self, index: Mapping[str, int]) -> list[list[int]]:
        """Return three lists with the variable indices of x, y and z."""
        indices = self.get_member_indices(index)
        x_end = len(self.x)
        y_end = x_end + len(self.y)
        return [indices[:x_end], indices[x_end:y_end], indices[y_end:]]


def join_names(names: Iterable[str]) -> str:
    """Format names as a comma-separated list, with quotes where they are needed.

    Parameters
    ----------
    names : iterable of str

    Returns
    -------
    str
    """
    return ", ".join(map(quote_name, names))
