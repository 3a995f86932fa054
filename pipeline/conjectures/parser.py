"""The parser of formulas. It implements this grammar:

formula     = disjunction [("=>" | "<=>") disjunction]
disjunction = conjunction {"or" conjunction}
conjunction = operand {"and" operand}
operand     = "not" operand | "(" disjunction ")" | RELATION "(" statement ")" | statement
statement   = letters "_|_" letters ["|" [letters]]
letters     = LETTER {"," LETTER}
"""

import re
from typing import NamedTuple, NoReturn

from pipeline.conjectures.formula import RELATIONS, TRUE, And, Atom, Expression, Formula, Not, Or
from pipeline.errors import InputError, format_suggestion

MAX_CHARACTERS = 20_000
MAX_NESTING = 50
_CONTEXT_LENGTH = 70  # characters shown on each side of an error
_ARROWS = ("=>", "<=>")

_SPELLINGS = {
    "_|_": r"_\|\|?_|⊥⊥?|⫫",
    "<=>": r"<=+>|<-+>|⇔|⟺|↔|iff\b",
    "=>": r"=+>|-+>|⇒|⟹|→|implies\b",
    "and": r"and\b|&&?|∧",
    "or": r"or\b|∨",
    "not": r"not\b|[¬!~]",
    "|": r"[|∣]",
    ",": r"[,∪]",
    "(": r"\(",
    ")": r"\)",
    "empty": r"∅|\{\s*\}",
    "word": r"[^\W_]+(?:[_-][^\W_]+)*",
    "other": r"\S",
}
_TOKEN = re.compile("|".join(f"({spelling})" for spelling in _SPELLINGS.values()), re.IGNORECASE)
_TOKEN_TYPES = list(_SPELLINGS)


class _Token(NamedTuple):
    type: str
    text: str
    start: int


def parse_formula(text: str) -> Formula:
    """Parse a formula. An error message shows the text and points at the offending token.

    >>> print(parse_formula("A ⊥ B|C ∧ A ⊥ D|C ⇒ A ⊥ B,D|C"))
    A _|_ B | C and A _|_ D | C => A _|_ B, D | C
    >>> parse_formula("a _|_ b an a _|_ c")
    Traceback (most recent call last):
    pipeline.errors.InputError: column 9 of the formula: expected 'and', 'or', '=>', '<=>' or the end, not 'an'
      a _|_ b an a _|_ c
              ^^
    """
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"the formula has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}")
    return _Parser(text).parse_formula()


class _Parser:
    """A recursive-descent parser with one method for each line of the grammar."""

    def __init__(self, text: str) -> None:
        self.text = re.sub(r"[\s\ufeff\u200b]", " ", text).rstrip()
        matches = _TOKEN.finditer(self.text)
        self.tokens = [_Token(_TOKEN_TYPES[(match.lastindex or 0) - 1], match[0], match.start()) for match in matches]
        self.tokens += [_Token("end", "", len(self.text))] * 2
        self.index = 0
        self.names_relations: bool | None = None  # set by the first statement

    @property
    def current(self) -> _Token:
        return self.tokens[self.index]

    def accept(self, token_type: str) -> bool:
        """Consume the current token if it has this type."""
        is_match = self.current.type == token_type
        self.index += is_match
        return is_match

    def raise_error(self, cause: str, token: _Token | None = None) -> NoReturn:
        _, text, start = token or self.current
        first, last = max(0, start - _CONTEXT_LENGTH), start + _CONTEXT_LENGTH
        before = "…" * (first > 0) + self.text[first:start]
        after = self.text[start:last] + "…" * (last < len(self.text))
        pointer = " " * len(before) + "^" * max(1, len(text[:_CONTEXT_LENGTH]))
        raise InputError(f"column {start + 1} of the formula: {cause}\n  {before}{after}\n  {pointer}")

    def raise_unexpected(self, expected: str) -> NoReturn:
        if self.current.type == "end":
            self.raise_error(f"expected {expected}, but the formula ends")
        self.raise_error(f"expected {expected}, not {self.current.text[:_CONTEXT_LENGTH]!r}")

    def parse_formula(self) -> Formula:
        left = self.parse_disjunction(0)
        if self.accept("=>"):
            formula = Formula(left, self.parse_disjunction(0))
        elif self.accept("<=>"):
            sides = (left, self.parse_disjunction(0))
            formula = Formula(Or(sides), And(sides), is_equivalence=True)
        else:
            formula = Formula(TRUE, left)
        if self.current.type in _ARROWS:
            self.raise_error("a formula has at most one '=>' or '<=>'; join the premises by 'and'")
        if self.current.type == ")":
            self.raise_error("this ')' closes nothing")
        if self.current.type != "end":
            arrows = ", '=>', '<=>'" if formula.premise == TRUE else ""
            self.raise_unexpected(f"'and', 'or'{arrows} or the end")
        return formula

    def parse_disjunction(self, depth: int) -> Expression:
        parts = [self.parse_conjunction(depth)]
        while self.accept("or"):
            parts.append(self.parse_conjunction(depth))
        return Or(tuple(parts)) if len(parts) > 1 else parts[0]

    def parse_conjunction(self, depth: int) -> Expression:
        parts = [self.parse_operand(depth)]
        while self.accept("and"):
            parts.append(self.parse_operand(depth))
        return And(tuple(parts)) if len(parts) > 1 else parts[0]

    def parse_operand(self, depth: int) -> Expression:
        if depth > MAX_NESTING:
            self.raise_error(f"parentheses and 'not' nest up to {MAX_NESTING} deep")
        if self.accept("not"):
            return Not(self.parse_operand(depth + 1))
        first, second = self.tokens[self.index : self.index + 2]
        if self.accept("("):
            inner = self.parse_disjunction(depth + 1)
            self.expect_closing_parenthesis(first)
            return inner
        if first.type != "word":
            self.raise_unexpected("a statement such as 'a _|_ b | C'")
        relation = first.text.lower().replace("-", "_")
        if second.type != "(":
            if relation in RELATIONS:
                self.raise_error(f"a relation takes its statement in parentheses: {relation}(a _|_ b | C)")
            return self.parse_statement(None)
        if relation not in RELATIONS:
            self.raise_error(
                f"there is no relation {first.text[:_CONTEXT_LENGTH]!r}{format_suggestion(relation, RELATIONS)}"
            )
        self.index += 2
        atom = self.parse_statement(relation)
        self.expect_closing_parenthesis(second)
        return atom

    def expect_closing_parenthesis(self, opening: _Token) -> None:
        if self.current.type == "end":
            self.raise_error("this '(' is never closed", opening)
        if self.current.type in _ARROWS:
            self.raise_error(
                f"'{self.current.type}' cannot stand inside parentheses; write 'not P or Q' for an inner 'P => Q'"
            )
        if not self.accept(")"):
            self.raise_unexpected("')'")

    def parse_statement(self, relation: str | None) -> Atom:
        start = self.current
        used_letters: list[str] = []
        x = self.parse_letters(used_letters)
        if not self.accept("_|_"):
            self.raise_unexpected("',' or '_|_'")
        y = self.parse_letters(used_letters)
        has_condition = self.accept("|") and not self.accept("empty") and self.current.type in ("word", "other", ",")
        z = self.parse_letters(used_letters) if has_condition else ()
        if self.names_relations is None:
            self.names_relations = relation is not None
        if self.names_relations != (relation is not None):
            self.raise_error("name the relation of every statement or of none", start)
        return Atom(x, y, z, relation)

    def parse_letters(self, used_letters: list[str]) -> tuple[str, ...]:
        letters = [self.parse_letter(used_letters)]
        while self.accept(","):
            letters.append(self.parse_letter(used_letters))
        if self.current.type == "word" and len(self.current.text) == 1:
            self.raise_error("put a comma between letters, and 'and' or 'or' between statements")
        return tuple(letters)

    def parse_letter(self, used_letters: list[str]) -> str:
        token_type, letter, _ = self.current
        if token_type != "word":
            self.raise_unexpected("a letter")
        if len(letter) > 1 or not (letter.islower() or letter.isupper()):
            self.raise_error(
                f"{letter[:_CONTEXT_LENGTH]!r} is not one letter; a formula names no variables, "
                "but has a, b, … for any variable and A, B, … for any set, with commas between them"
            )
        if letter in used_letters:
            if self.tokens[self.index + 1].type == "_|_":
                self.raise_error("put 'and' or 'or' between statements")
            self.raise_error(f"{letter} stands twice in one statement, whose sets must be disjoint")
        used_letters.append(letter)
        self.index += 1
        return letter
