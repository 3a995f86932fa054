"""Proofs from Shannon's inequalities and from the published rules I1 to I19."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.certificates.facts import Fact, Variables
from pipeline.certificates.rules import instantiate_expression
from pipeline.certificates.schema import FactRecord, InequalityRecord
from pipeline.conjectures.formula import Atom, Expression, iter_atoms
from pipeline.conjectures.standard import PROBABILISTIC_RULES, read_formula
from pipeline.prover.deadline import Deadline
from pipeline.prover.derivation import Step
from pipeline.prover.entropy_space import EntropySpace, Term, expand_term
from pipeline.prover.linear_programs import find_interior_point, find_multipliers

_ZERO_THRESHOLD = 1e-6  # selects the statements to attempt; the proofs themselves are exact


class _NoExactProof(Exception):
    """The solver's solution could not be confirmed in fractions."""


class _Equation(NamedTuple):
    """A conditional mutual information that is zero. Its proof is built only if another proof needs it."""

    term: Term
    build_step: Callable[[], Step]


class EntropyProver:
    """Proves that a conditional mutual information is zero, from others that are zero and from inequalities."""

    def __init__(self, space: EntropySpace, premises: Sequence[Step], inequalities: Sequence[Term], deadline: Deadline):
        self._space = space
        self._equations = [_Equation(space.encode_fact(step.fact), partial(_return_step, step)) for step in premises]
        self._premises = {step.fact: step for step in premises}
        self._inequalities = inequalities
        self._inequality_expressions = list(map(expand_term, inequalities))
        self._deadline = deadline

    def prove(self, fact: Fact) -> Step | None:
        """Return a proof of the fact, or None."""
        try:
            return self._build_proof(fact, len(self._equations))
        except _NoExactProof:
            return None

    def _build_proof(self, fact: Fact, equation_count: int) -> Step:
        """Prove a fact from the first `equation_count` equations."""
        if fact in self._premises:
            return self._premises[fact]
        equations = self._equations[:equation_count]
        target = expand_term(self._space.encode_fact(fact))
        expressions = [expand_term(equation.term) for equation in equations]
        if (solution := find_multipliers(target, expressions, self._inequality_expressions, self._deadline)) is None:
            raise _NoExactProof
        uses = [(equation.build_step(), value) for equation, value in zip(equations, solution[0]) if value]
        inequalities = [
            InequalityRecord(multiplier=str(value), statement=FactRecord.from_fact(self._space.decode_term(term)))
            for term, value in zip(self._inequalities, solution[1])
            if value
        ]
        details = {"multipliers": [str(value) for _, value in uses], "inequalities": inequalities}
        return Step("entropy", fact, [step for step, _ in uses], details)

    def iter_proofs(self, facts: Sequence[Fact], conditions: Sequence[Variables] = ()) -> Iterator[Step]:
        """Yield a proof of each fact that follows. The inequalities must be the elemental ones.

        With `conditions`, also apply I1 to I19 to any four variables given each of those sets, until nothing is new.
        """
        remaining = list(facts)
        while remaining and (entropies := self._find_generic_entropies()) is not None:
            implied = [fact for fact in remaining if _is_zero(entropies, *self._space.encode_fact(fact))]
            yield from filter(None, map(self.prove, implied))
            remaining = [fact for fact in remaining if fact not in implied]
            equation_count = len(self._equations)
            new_equations = {
                frozenset(expand_term(equation.term).items()): equation
                for given in conditions
                for equation in self._iter_citations(entropies, given, equation_count)
            }
            if not new_equations:
                return
            self._equations += new_equations.values()

    def _find_generic_entropies(self) -> NDArray[np.float64] | None:
        """Return entropies, indexed by mask, at which an information is zero only if the equations imply that."""
        equations = [expand_term(equation.term) for equation in self._equations]
        if (point := find_interior_point(equations, self._inequality_expressions, self._deadline)) is None:
            return None
        entropies = np.zeros(1 << len(self._space.variables))
        entropies[np.array(list(point))] = list(point.values())
        return entropies

    def _iter_citations(self, entropies: NDArray[Any], given: Variables, equation_count: int) -> Iterator[_Equation]:
        """Yield the conclusions of I1 to I19 that are not zero at `entropies`, although their premises are."""
        variables = [name for name in self._space.variables if name not in given]
        choices = _list_quadruples(len(variables))
        role_masks = dict(zip("abcd", np.array([self._space.masks[name] for name in variables])[choices.T]))
        given_mask = self._space.encode_variables(given)

        @cache
        def mask_instances(atom: Atom) -> NDArray[np.bool_]:
            x, y, z = (np.bitwise_or.reduce([role_masks[r] for r in part] or 0) for part in (atom.x, atom.y, atom.z))
            return _is_zero(entropies, x | z | given_mask, y | z | given_mask, z | given_mask)

        for name in PROBABILISTIC_RULES:
            self._deadline.check()
            theorem = read_formula(name)
            applies = np.logical_and.reduce([mask_instances(atom) for atom in iter_atoms(theorem.premise)])
            for position, atom in enumerate(iter_atoms(theorem.conclusion)):
                for choice in choices[applies & ~mask_instances(atom)].tolist():
                    roles = {role: [variables[index]] for role, index in zip("abcd", choice)}
                    fact = instantiate_expression(theorem.conclusion, self._space.relation, roles, given)[position]
                    details = {"theorem": name, "roles": roles, "given": sorted(given)}
                    build_step = partial(self._build_citation, fact, theorem.premise, details, equation_count)
                    yield _Equation(self._space.encode_fact(fact), cache(build_step))

    def _build_citation(self, fact: Fact, premise: Expression, details: dict[str, Any], equation_count: int) -> Step:
        premises = instantiate_expression(premise, fact.relation, details["roles"], details["given"])
        return Step("citation", fact, [self._build_proof(premise, equation_count) for premise in premises], details)


def _return_step(step: Step) -> Step:
    return step


def _is_zero(entropies: NDArray[Any], xz: Any, yz: Any, z: Any) -> Any:
    return entropies[xz] + entropies[yz] - entropies[xz | yz] - entropies[z] < _ZERO_THRESHOLD


@cache
def _list_quadruples(variable_count: int) -> NDArray[np.intp]:
    return np.array(list(permutations(range(variable_count), 4)), np.intp).reshape(-1, 4)
