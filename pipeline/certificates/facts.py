"""The statements that proofs consist of, and their entropy expressions."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from fractions import Fraction
from typing import NamedTuple, TypeVar

from pipeline.conjectures.formula import Atom

Variables = frozenset[str]
Key = TypeVar("Key", bound=Hashable)

# Two auxiliary relations occur only inside proofs about belief functions. docs/proofs.md defines them.
PROJECTIONS = "projections"  # independence of the projections of a random focal set; the variable "ab" is S_ab
SUPPORT = "support"  # the two sides of the non-interactivity identity are zero at the same sets

COPY_SUFFIX = "'"


class Fact(NamedTuple):
    """The statement x ⊥ y | z under a relation. `make_fact` builds it with x and y in canonical order."""

    relation: str
    x: Variables
    y: Variables
    z: Variables

    @property
    def variables(self) -> Variables:
        return self.x | self.y | self.z

    def iter_orientations(self) -> Iterator[tuple[Variables, Variables, Variables]]:
        """Yield (x, y, z) and (y, x, z)."""
        yield self.x, self.y, self.z
        yield self.y, self.x, self.z

    def with_relation(self, relation: str) -> "Fact":
        return self._replace(relation=relation)


def make_fact(relation: str, x: Iterable[str], y: Iterable[str], z: Iterable[str] = ()) -> Fact:
    """Build a fact such that x ⊥ y | z and y ⊥ x | z compare equal.

    >>> make_fact("independent", "a", "bc") == make_fact("independent", "cb", "a")
    True
    """
    first, second = sorted((sorted(x), sorted(y)))
    return Fact(relation, frozenset(first), frozenset(second), frozenset(z))


def convert_atom(atom: Atom, relation: str | None) -> Fact:
    """Convert a statement of a formula. `relation` applies if the statement names none."""
    return make_fact(atom.relation or relation or "", atom.x, atom.y, atom.z)


def copy_variables(variables: Variables, shared: Variables) -> Variables:
    """Replace each variable outside `shared` by its copy."""
    return frozenset(name if name in shared else name + COPY_SUFFIX for name in variables)


def copy_fact(fact: Fact, shared: Variables) -> Fact:
    """Return the same statement about the copy of a model."""
    return make_fact(fact.relation, *(copy_variables(part, shared) for part in (fact.x, fact.y, fact.z)))


def is_regular(variables: Variables, shared: Variables) -> bool:
    """Return whether a proof may divide by the commonality of these variables in a model composed with its copy.

    That model can have negative masses. Its commonality is still positive on its support if the variables lie
    within the original, lie within the copy, or include all shared variables.
    """
    has_copy = {name.endswith(COPY_SUFFIX) for name in variables - shared}
    return len(has_copy) < 2 or shared <= variables


def make_projection_fact(fact: Fact) -> Fact:
    """Return what `factorizes` or `rectangular` says about the projections of a random focal set.

    Under factorization, S_xz and S_yz are independent given S_z. Under rectangularity, S_xyz is a function of S_xz
    and S_yz, which means that it is independent of itself given those two.
    """
    xz, yz, z, xyz = ("".join(sorted(part)) for part in (fact.x | fact.z, fact.y | fact.z, fact.z, fact.variables))
    if fact.relation == "rectangular":
        return make_fact(PROJECTIONS, [xyz], [xyz], [xz, yz])
    return make_fact(PROJECTIONS, [xz], [yz], [z] if z else [])


def remove_redundant_projections(projections: Variables) -> Variables:
    """Remove each projection that is a function of another one, as S_a is of S_ab."""
    return frozenset(name for name in projections if not any(set(name) < set(other) for other in projections))


def expand_information(fact: Fact) -> dict[Variables, Fraction]:
    """Write I(x; y | z) as H(xz) + H(yz) − H(xyz) − H(z), and return the coefficient of each joint entropy."""
    signed_sets = [(fact.x | fact.z, 1), (fact.y | fact.z, 1), (fact.variables, -1), (fact.z, -1)]
    if fact.relation == PROJECTIONS:
        signed_sets = [(remove_redundant_projections(variables), sign) for variables, sign in signed_sets]
    return sum_expressions((sign, {variables: 1}) for variables, sign in signed_sets if variables)


def sum_expressions(terms: Iterable[tuple[Fraction | int, Mapping[Key, Fraction | int]]]) -> dict[Key, Fraction]:
    """Add (multiplier, linear expression) pairs, and drop the coefficients that cancel."""
    total: dict[Key, Fraction] = {}
    for multiplier, expression in terms:
        for key, coefficient in expression.items():
            total[key] = total.get(key, Fraction()) + multiplier * coefficient
    return {key: coefficient for key, coefficient in total.items() if coefficient}
