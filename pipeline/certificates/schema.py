"""The JSON format of a certificate. docs/proofs.md describes each field."""

from fractions import Fraction
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from pipeline.certificates.facts import Fact, make_fact

Rational = Annotated[str, StringConstraints(pattern=r"^-?[0-9]{1,200}(/[1-9][0-9]{0,200})?$")]


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class FactRecord(_Record):
    """The statement x ⊥ y | z under a relation."""

    relation: str
    x: list[str]
    y: list[str]
    z: list[str]

    @classmethod
    def from_fact(cls, fact: Fact) -> "FactRecord":
        return cls(relation=fact.relation, x=sorted(fact.x), y=sorted(fact.y), z=sorted(fact.z))

    def to_fact(self) -> Fact:
        return make_fact(self.relation, self.x, self.y, self.z)


class InequalityRecord(_Record):
    """A non-negative multiple of the conditional mutual information that a statement sets to zero."""

    multiplier: Rational
    statement: FactRecord


class RowRecord(_Record):
    """A row of the chase, made from rows `left` and `right` by the statement at position `use` in `uses`.

    Rows and positions are numbered from 1.
    """

    use: int
    left: int
    right: int


class StepRecord(_Record):
    """One inference. `uses` lists earlier steps, numbered from 1. Each of the later fields belongs to some rules."""

    rule: str
    statement: FactRecord
    uses: list[int] = Field(default_factory=list)
    alternative: FactRecord | None = None
    multipliers: list[Rational] = Field(default_factory=list)
    inequalities: list[InequalityRecord] = Field(default_factory=list)
    rows: list[RowRecord] = Field(default_factory=list)
    theorem: str | None = None
    roles: dict[str, list[str]] = Field(default_factory=dict)
    given: list[str] = Field(default_factory=list)
    steps: list["StepRecord"] = Field(default_factory=list)

    def parse_multipliers(self) -> list[Fraction]:
        return [Fraction(multiplier) for multiplier in self.multipliers]


class LemmaRecord(_Record):
    """A proof that the steps with the rule `premise` imply the last step."""

    steps: list[StepRecord] = Field(min_length=1)


class Certificate(_Record):
    """A proof of a formula for one relation. `relation` is None if the formula names its relations."""

    certificate: Literal[1]
    formula: str
    relation: str | None
    lemmas: list[LemmaRecord]

    def to_json(self) -> str:
        return self.model_dump_json(indent=1, exclude_defaults=True) + "\n"
