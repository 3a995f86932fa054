"""The proof methods for the algebraic relations. Each adds the facts that it proves to the problem's derivation.

`level` is the effort, from 0. At level 0 a method attempts the goals only. Higher levels use larger linear programs
and longer chases, and also prove auxiliary statements that another method may need.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, product

from pipeline.certificates.checker import COPY_RELATIONS, list_copy_facts
from pipeline.certificates.facts import (
    COPY_SUFFIX,
    PROJECTIONS,
    SUPPORT,
    Fact,
    Variables,
    expand_information,
    is_regular,
    make_fact,
    make_projection_fact,
)
from pipeline.prover.catalogue import CATALOGUE_LETTER_COUNT, list_unrefuted_facts
from pipeline.prover.chase import prove_by_chase
from pipeline.prover.derivation import Derivation, Step, serialize_steps
from pipeline.prover.entropy import EntropyProver
from pipeline.prover.entropy_space import EntropySpace
from pipeline.prover.linear_programs import find_multipliers
from pipeline.prover.problem import Problem, iter_elementary_facts, iter_subsets

_INITIAL_FACT_COUNT = 100
_INITIAL_CHASE_ROWS = 1600
_AUXILIARY_CHASE_DIVISOR = 16  # divides a goal's row limit to give that of an auxiliary statement
_MAX_CITATION_LETTERS = 8
# The relation that the chase proves on the way to a goal of each relation.
_CHASE_RELATIONS = {"rectangular": "rectangular", "factorizes": "rectangular", "non_interactive": SUPPORT}


def _includes_all_statements(problem: Problem, level: int) -> bool:
    """Return whether this level attempts every elementary statement. Each level allows one more letter."""
    return 0 < level >= len(problem.letters) - 3


def _list_local_facts(problem: Problem, relation: str) -> list[Fact]:
    """List the statements whose four scopes xz, yz, z and xyz all occur in the premises and goals."""
    space = EntropySpace(relation, problem.letters, problem.deadline)
    terms = [space.encode_fact(fact) for fact in (*problem.premises, *problem.open_goals)]
    return [space.decode_term(term) for term in space.list_local_inequalities(terms, 0)]


def _list_candidates(problem: Problem, relation: str, level: int) -> list[Fact]:
    """List the statements that a method attempts at this level, the goals first."""
    facts = [goal.with_relation(relation) for goal in problem.open_goals]
    if _includes_all_statements(problem, level):
        facts += iter_elementary_facts(relation, problem.letters)
    elif level:
        facts += _list_local_facts(problem, relation)
    return list(dict.fromkeys(facts))


def _iter_targets(problem: Problem, facts: Iterable[Fact]) -> Iterator[Fact]:
    """Yield the facts that are neither derived nor known to be false, until a goal is proved."""
    for fact in list_unrefuted_facts(problem, list(facts)):
        problem.deadline.check()
        if problem.find_proof():
            return
        if fact not in problem.derivation:
            yield fact


def _list_known_steps(problem: Problem, relation: str, level: int) -> list[Step]:
    """List the maximal derived facts of a relation, and the candidates that follow from them."""
    derivation = problem.derivation
    steps = {step.fact: step for step in derivation.list_maximal_steps(relation)}
    facts = [
        *(fact for fact in problem.premises if fact.relation == relation),
        *_list_candidates(problem, relation, level),
    ]
    return list((steps | {fact: derivation.derive(fact) for fact in facts if fact in derivation}).values())


def apply_axioms(problem: Problem, level: int) -> None:
    problem.derivation.max_fact_count = 4 * len(problem.premises) + _INITIAL_FACT_COUNT * 4**level
    problem.derivation.close(problem.open_goals)


def apply_chase(problem: Problem, level: int) -> None:
    for relation in sorted({_CHASE_RELATIONS[goal.relation] for goal in problem.open_goals}):
        goals = _list_candidates(problem, relation, 0)
        # Derived facts would prove nothing more, and they multiply the rows.
        facts = dict.fromkeys(premise.with_relation(relation) for premise in problem.premises)
        premises = [problem.derivation.derive(fact) for fact in facts if fact in problem.derivation]
        for fact in _iter_targets(problem, _list_candidates(problem, relation, level)):
            max_rows = _INITIAL_CHASE_ROWS * 4**level // (1 if fact in goals else _AUXILIARY_CHASE_DIVISOR)
            if step := prove_by_chase(fact, premises, max_rows, problem.deadline):
                problem.derivation.add(step)


def _iter_entropy_proofs(
    problem: Problem, space: EntropySpace, premises: Sequence[Step], facts: Sequence[Fact], expansion_count: int
) -> Iterator[Step]:
    """Yield proofs that use only the entropies near those in the premises and the facts."""
    terms = [space.encode_fact(fact) for fact in (*(step.fact for step in premises), *facts)]
    prover = EntropyProver(space, premises, space.list_local_inequalities(terms, expansion_count), problem.deadline)
    return filter(None, map(prover.prove, facts))


def _apply_shannon(problem: Problem, level: int, conditions: Sequence[Variables] | None) -> None:
    """Prove goals of `independent` or `separated`. With `conditions`, use all of Shannon's inequalities."""
    for relation in sorted({"independent", "separated"} & {goal.relation for goal in problem.open_goals}):
        goals = list(_iter_targets(problem, (goal for goal in problem.open_goals if goal.relation == relation)))
        space = EntropySpace(relation, problem.letters, problem.deadline)
        premises = _list_known_steps(problem, relation, 0)
        if conditions is None:
            proofs = _iter_entropy_proofs(problem, space, premises, goals, min(level, 2))
        else:
            prover = EntropyProver(space, premises, space.list_elemental_inequalities(), problem.deadline)
            proofs = prover.iter_proofs(goals, conditions) if conditions else filter(None, map(prover.prove, goals))
        if step := next(proofs, None):
            problem.derivation.add(step)


def apply_entropy(problem: Problem, level: int) -> None:
    _apply_shannon(problem, level, () if len(problem.letters) <= 4 + 2 * level else None)


def apply_citations(problem: Problem, level: int) -> None:
    if 4 <= len(problem.letters) <= min(4 + level, _MAX_CITATION_LETTERS):
        conditions = [given for given in iter_subsets(problem.letters) if len(given) <= len(problem.letters) - 4]
        _apply_shannon(problem, level, conditions)


def apply_projection_entropy(problem: Problem, level: int) -> None:
    """Prove that rectangular statements factorize, as independences among the projections of a random focal set."""
    derivation = problem.derivation
    targets = {
        make_projection_fact(fact): fact
        for fact in _iter_targets(problem, _list_candidates(problem, "factorizes", level))
        if fact.with_relation("rectangular") in derivation
    }
    if not targets:
        return
    known_steps = [step for name in ("factorizes", "rectangular") for step in _list_known_steps(problem, name, level)]
    premises = [Step("projection", make_projection_fact(step.fact), [step]) for step in known_steps]
    if level > 1 and len(problem.letters) <= CATALOGUE_LETTER_COUNT:
        scopes = ("".join(sorted(scope)) for scope in iter_subsets(problem.letters) if scope)
        space = EntropySpace(PROJECTIONS, scopes, problem.deadline)
        prover = EntropyProver(space, premises, space.list_elemental_inequalities(), problem.deadline)
        conditions = [frozenset(), *(frozenset([letter]) for letter in problem.letters)]
        proofs = prover.iter_proofs(list(targets), conditions)
    else:
        facts = [*targets, *(step.fact for step in premises)]
        space = EntropySpace(PROJECTIONS, frozenset().union(*(fact.variables for fact in facts)), problem.deadline)
        proofs = _iter_entropy_proofs(problem, space, premises, list(targets), level // 4)
    for step in proofs:
        fact = targets[step.fact]
        derivation.add(Step("factorization", fact, [derivation.derive(fact.with_relation("rectangular")), step]))
        if problem.find_proof():
            return


def _iter_all_facts(relation: str, letters: Sequence[str]) -> Iterator[Fact]:
    """Yield every statement about sets of letters."""
    for roles in product("xyz-", repeat=len(letters)):
        x, y, z = ([letter for letter, role in zip(letters, roles) if role == name] for name in "xyz")
        if x and x < y:
            yield make_fact(relation, x, y, z)


def apply_commonality(problem: Problem, level: int) -> None:
    """Prove non-interactivity by multiplying and dividing the known identities among commonalities."""
    derivation = problem.derivation
    candidates = _list_candidates(problem, "non_interactive", level)
    if _includes_all_statements(problem, level) and len(problem.letters) <= 5:
        candidates += _iter_all_facts("non_interactive", problem.letters)
    for fact in _iter_targets(problem, dict.fromkeys(candidates)):
        if fact.with_relation(SUPPORT) not in derivation:
            continue
        premises = _list_known_steps(problem, "non_interactive", level)
        # A commonality within xz or within yz may have any exponent, so those are left out of the equations.
        equations = [
            {
                scope: exponent
                for scope, exponent in expand_information(step.fact).items()
                if not (scope <= fact.x | fact.z or scope <= fact.y | fact.z)
            }
            for step in premises
        ]
        if solution := find_multipliers({fact.variables: -1}, equations, [], problem.deadline):
            uses = [step for step, value in zip(premises, solution[0]) if value]
            details = {"multipliers": [str(value) for value in solution[0] if value]}
            derivation.add(Step("commonality", fact, [derivation.derive(fact.with_relation(SUPPORT)), *uses], details))


def apply_copy(problem: Problem, level: int) -> None:
    """Compose the model with its own copy over some letters, and apply the semigraphoid axioms there."""
    if not _includes_all_statements(problem, level):
        return
    for relation in sorted(set(COPY_RELATIONS) & {goal.relation for goal in problem.open_goals}):
        for size in range(len(problem.letters) - 1, 1, -1):
            for shared in combinations(problem.letters, size):
                _apply_copy_over(problem, relation, frozenset(shared))
                if problem.find_proof():
                    return


def _apply_copy_over(problem: Problem, relation: str, shared: Variables) -> None:
    known_steps = problem.derivation.list_maximal_steps(relation)
    premises = list_copy_facts([step.fact for step in known_steps], relation, frozenset(problem.letters), shared)
    is_signed = relation == "non_interactive"
    extended = Derivation(premises, problem.deadline, lambda scope: not is_signed or is_regular(scope, shared))
    extended.close()
    for step in extended.list_maximal_steps(relation):
        x, y = (frozenset(name for name in side if not name.endswith(COPY_SUFFIX)) for side in step.fact[1:3])
        fact = make_fact(relation, x, y, step.fact.z)
        if x and y and step.fact.z.issubset(problem.letters) and fact not in problem.derivation:
            steps = serialize_steps(extended.derive(fact))
            used_facts = {record.statement.to_fact() for record in steps if record.rule == "premise"}
            uses = [
                known
                for known, copied in zip(known_steps, premises[len(known_steps) :])
                if known.fact in used_facts or copied in used_facts
            ]
            problem.derivation.add(Step("copy", fact, uses, {"given": sorted(shared), "steps": steps}))
