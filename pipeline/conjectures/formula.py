"""A formula: statements about letters, joined by `and`, `or`, `not` and at most one `=>` or `<=>`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

RELATIONS = ("separated", "independent", "factorizes", "non_interactive", "rectangular")


@dataclass(frozen=True)
class Atom:
    """The statement x ⊥ y | z about letters. If `relation` is None, it refers to the relation being tested."""

    x: tuple[str, ...]
    y: tuple[str, ...]
    z: tuple[str, ...]
    relation: str | None = None

    def __str__(self) -> str:
        x, y, z = map(", ".join, (self.x, self.y, self.z))
        text = f"{x} _|_ {y} | {z}" if z else f"{x} _|_ {y}"
        return f"{self.relation}({text})" if self.relation else text


@dataclass(frozen=True)
class Not:
    """A negation."""

    part: "Expression"

    def __str__(self) -> str:
        return f"not {_format_operand(self.part)}"


@dataclass(frozen=True)
class And:
    """A conjunction. It is true if it has no parts."""

    parts: tuple["Expression", ...]

    def __str__(self) -> str:
        return " and ".join(_format_operand(part) for part in self.parts)


@dataclass(frozen=True)
class Or:
    """A disjunction. It is false if it has no parts."""

    parts: tuple["Expression", ...]

    def __str__(self) -> str:
        return " or ".join(_format_operand(part) for part in self.parts)


Expression = Atom | Not | And | Or
TRUE, FALSE = And(()), Or(())


def _format_operand(part: Expression) -> str:
    return f"({part})" if isinstance(part, And | Or) else str(part)


def iter_atoms(expression: Expression) -> Iterator[Atom]:
    """Yield the statements of an expression, from left to right."""
    if isinstance(expression, Atom):
        yield expression
    else:
        for part in [expression.part] if isinstance(expression, Not) else expression.parts:
            yield from iter_atoms(part)


@dataclass(frozen=True)
class Formula:
    """For every choice of the letters, the premise implies the conclusion.

    A lower-case letter stands for one variable and an upper-case letter for a set. Different letters
    share no variable. A formula without `=>` has the premise TRUE. The equivalence `P <=> Q` is held as
    `P or Q => P and Q`, with `is_equivalence` set.
    """

    premise: Expression
    conclusion: Expression
    is_equivalence: bool = False

    @cached_property
    def atoms(self) -> tuple[Atom, ...]:
        """The distinct statements."""
        return tuple(dict.fromkeys([*iter_atoms(self.premise), *iter_atoms(self.conclusion)]))

    @cached_property
    def letters(self) -> tuple[str, ...]:
        """The letters, in alphabetical order."""
        used = {letter for atom in self.atoms for letter in atom.x + atom.y + atom.z}
        return tuple(sorted(used, key=lambda letter: (letter.lower(), letter)))

    @cached_property
    def optional_letters(self) -> tuple[str, ...]:
        """The upper-case letters that may be empty, because they occur only in conditioning sets."""
        before_bar = {letter for atom in self.atoms for letter in atom.x + atom.y}
        return tuple(letter for letter in self.letters if letter.isupper() and letter not in before_bar)

    @property
    def min_variable_count(self) -> int:
        """The number of variables that a model needs for the formula to have an instance."""
        return len(self.letters) - len(self.optional_letters)

    @cached_property
    def relations(self) -> tuple[str, ...]:
        """The relations that the formula names, if any."""
        return tuple(dict.fromkeys(atom.relation for atom in self.atoms if atom.relation))

    def __str__(self) -> str:
        if self.is_equivalence and isinstance(self.conclusion, And):
            return " <=> ".join(map(str, self.conclusion.parts))
        return str(self.conclusion) if self.premise == TRUE else f"{self.premise} => {self.conclusion}"

    def __repr__(self) -> str:
        return f"Formula({str(self)!r})"
