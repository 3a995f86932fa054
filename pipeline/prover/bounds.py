"""Which independence structures on four variables each relation allows: a lower and an upper bound.

A structure is an integer with one bit for each of the 24 elementary statements. The lower bound is the closure of the
catalogue's structures under renaming and intersection. The upper bound has the semigraphoids that obey every rule in
`rules.json`. A test proves each of those rules and checks its certificate.
"""

import json
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.certificates.facts import Fact, convert_atom
from pipeline.conjectures.formula import And, Atom, Expression, Formula, Or, iter_atoms
from pipeline.conjectures.standard import SEMIGRAPHOID_RULES, read_formula
from pipeline.prover.catalogue import ELEMENTARY_STATEMENTS, compute_permuted_masks, load_catalogue

Structures = NDArray[np.int32]
CLASSIFIED_RELATIONS = ("independent", "factorizes", "non_interactive", "rectangular")
_BIT_POSITIONS = np.arange(len(ELEMENTARY_STATEMENTS))


def permute_structures(structures: Structures) -> Structures:
    """Return each structure under each renaming of the variables, with shape (structures, 24)."""
    permuted_bits = np.array([compute_permuted_masks(fact) for fact in ELEMENTARY_STATEMENTS])
    return ((structures[:, None] >> _BIT_POSITIONS & 1) @ permuted_bits).astype(np.int32)


def list_types(structures: Structures) -> Structures:
    """Return one structure of each type, those with the fewest statements first."""
    types = np.unique(permute_structures(structures).min(axis=1))
    return types[np.argsort(np.bitwise_count(types), kind="stable")]


def encode_facts(facts: Iterable[Fact]) -> int:
    """Return the elementary statements that some facts about a, b, c and d consist of."""
    return int(np.bitwise_or.reduce([compute_permuted_masks(fact)[0] for fact in facts]))


def _compute_masks(expression: Expression) -> NDArray[Any]:
    return np.bitwise_or.reduce([compute_permuted_masks(convert_atom(atom, "")) for atom in iter_atoms(expression)])


def filter_structures(structures: Structures, rules: Iterable[str]) -> Structures:
    """Keep the structures that obey each rule under every renaming.

    A rule is a formula on a, b, c and d. Its premise is a conjunction, and its conclusion is a conjunction or a
    disjunction of elementary statements.
    """
    for rule in map(read_formula, rules):
        for premise, conclusion in zip(_compute_masks(rule.premise), _compute_masks(rule.conclusion)):
            concluded = structures & conclusion
            has_conclusion = concluded != 0 if isinstance(rule.conclusion, Or) else concluded == conclusion
            structures = structures[(structures & premise != premise) | has_conclusion]
    return structures


def format_rule(premises: int, conclusions: int) -> str:
    """Write the rule that all statements of one structure imply some statement of another.

    >>> format_rule(0b11, 0b1100)
    'a _|_ b and a _|_ b | c => a _|_ b | d or a _|_ b | c, d'
    """
    return str(Formula(And(tuple(_iter_atoms(premises))), Or(tuple(_iter_atoms(conclusions)))))


def _iter_atoms(structure: int) -> Iterator[Atom]:
    for index, (_, x, y, z) in enumerate(ELEMENTARY_STATEMENTS):
        if structure >> index & 1:
            yield Atom(tuple(x), tuple(y), tuple(sorted(z)))


def load_proved_rules(relation: str) -> list[str]:
    """Return the rules beyond the semigraphoid axioms that have been proved for a relation."""
    return json.loads(files(__package__).joinpath("rules.json").read_bytes())[relation]


@cache
def list_semigraphoids() -> Structures:
    return filter_structures(np.arange(1 << len(_BIT_POSITIONS), dtype=np.int32), SEMIGRAPHOID_RULES)


def compute_closures(structures: Structures, family: Structures) -> Structures:
    """For each structure, return the intersection of the members of `family` that contain it."""
    return np.array([np.bitwise_and.reduce(family[family & bits == bits]) for bits in structures.tolist()], np.int32)


@cache
def compute_lower_bound(relation: str) -> Structures:
    """Return the structures that the relation is known to allow, in ascending order."""
    catalogue = load_catalogue()
    witnessed = catalogue.get_structures(relation)[catalogue.is_bayesian | (relation != "independent")]
    family = np.unique(permute_structures(witnessed))
    types = list_types(list_semigraphoids())
    return np.unique(permute_structures(types[compute_closures(types, family) == types]))


@cache
def compute_upper_bound(relation: str) -> Structures:
    """Return the structures that no proved rule excludes, in ascending order."""
    return filter_structures(list_semigraphoids(), load_proved_rules(relation))


def list_open_rules(relation: str, upper_bound: Structures) -> list[tuple[int, int]]:
    """Return the rules that hold in the lower bound and fail in `upper_bound`, those with the fewest premises first.

    Each is a pair of structures: its premises, of which none can be dropped, and its one conclusion.
    """
    lower_bound, rules = compute_lower_bound(relation), set()
    types = list_types(np.setdiff1d(upper_bound, lower_bound))
    for structure, closure in zip(types.tolist(), compute_closures(types, lower_bound).tolist()):
        for conclusion in _split_bits(closure & ~structure):
            violating = lower_bound[lower_bound & conclusion == 0]
            premises = structure
            for bit in reversed(_split_bits(structure)):
                if not (violating & (premises ^ bit) == premises ^ bit).any():
                    premises ^= bit
            rules.add(min(zip(*permute_structures(np.array([premises, conclusion], np.int32)).tolist())))
    return sorted(rules, key=lambda rule: (rule[0].bit_count(), rule))


def _split_bits(structure: int) -> list[int]:
    return [1 << position for position in _BIT_POSITIONS.tolist() if structure >> position & 1]
