"""Search for the structures on four variables that each belief criterion allows.

Bayesian assignments give every probabilistic structure under both criteria, so only the other structures need a
witness. The closure of all known structures is a lower bound on the allowed ones.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from pipeline.belief.assignment import Assignment
from pipeline.belief.sequence import GeneratingSequence
from pipeline.cluster.parallel import DEFAULT_WORKER_OPTIONS, WorkerOptions, parallel_map
from pipeline.conjectures.classes import check_formulas, enumerate_probabilistic_structures
from pipeline.conjectures.evaluator import Bits
from pipeline.conjectures.standard import PROBABILISTIC_RULES, STRUCTURAL_RULES
from pipeline.conjectures.structures import compute_closure, compute_types, find_unique_rows, from_integers, to_integers
from pipeline.evaluation.claims import Witness
from pipeline.explain.shrink import shrink_model
from pipeline.prover.catalogue import load_catalogue
from pipeline.prover.evolution import POPULATION_SIZE, run_evolution
from pipeline.prover.mutations import (
    CRITERIA,
    VARIABLE_COUNT,
    VARIABLE_NAMES,
    compute_assignment_structures,
    convert_to_assignment,
)
from pipeline.prover.set_structures import search_set_structures
from pipeline.results.reader import ExperimentReader
from pipeline.results.structures import take_census
from pipeline.results.verdicts import ModelRank
from pipeline.utils.text import pluralize

RULES = STRUCTURAL_RULES | PROBABILISTIC_RULES
_EVOLUTION_STATE_COUNTS = (3, 3, 4, 4)  # one independent evolutionary search for each entry
_MAX_IN_PROCESS_GENERATIONS = 100  # this many finish before workers could start


class SearchOptions(NamedTuple):
    max_states: int  # of the SAT search
    max_conflicts: int  # of one SAT query
    mutation_count: int  # the number of mutated assignments to evaluate
    seed: int = 0
    uses_catalogue: bool = True


class WitnessSet:
    """The smallest known assignment for each criterion and each non-probabilistic type."""

    def __init__(self) -> None:
        self.probabilistic = enumerate_probabilistic_structures(VARIABLE_COUNT)
        self.assignments: dict[tuple[str, int], Assignment] = {}  # by criterion and canonical form
        self._probabilistic_codes = set(to_integers(self.probabilistic).tolist())

    def add(self, assignments: Iterable[Assignment]) -> None:
        for m in assignments:
            type_codes = to_integers(compute_types(compute_assignment_structures(m), VARIABLE_COUNT))
            for criterion, code in zip(CRITERIA, type_codes.tolist()):
                if code not in self._probabilistic_codes:
                    previous = self.assignments.get((criterion, code), m)
                    self.assignments[criterion, code] = min(previous, m, key=_get_sort_key)

    def get_types(self, criterion: str) -> Bits:
        codes = sorted(code for name, code in self.assignments if name == criterion)
        return from_integers(np.array(codes), VARIABLE_COUNT)

    def compute_allowed_structures(self, criterion: str) -> Bits:
        """Return the structures that `criterion` is known to allow."""
        return compute_closure(np.concatenate([self.probabilistic, self.get_types(criterion)]), VARIABLE_COUNT)

    def format_bounds(self) -> str:
        return ", ".join(f"{criterion} {len(self.compute_allowed_structures(criterion)):,}" for criterion in CRITERIA)

    def build_model_files(self) -> dict[str, GeneratingSequence]:
        """Map a file name, made of the index of a type and the criterion, to each witness."""
        files: dict[str, GeneratingSequence] = {}
        models = {key: GeneratingSequence([m]) for key, m in self.assignments.items()}
        codes = sorted({code for _, code in models}, key=lambda code: (code.bit_count(), code))
        for index, code in enumerate(codes, 1):
            by_criterion = {name: models[name, code] for name in CRITERIA if (name, code) in models}
            if len(by_criterion) == 2 and by_criterion[CRITERIA[0]] == by_criterion[CRITERIA[1]]:
                by_criterion = {"both": by_criterion[CRITERIA[0]]}
            files |= {f"{index:02d}-{name}.json": model for name, model in by_criterion.items()}
        return files

    def format_summary(self) -> Iterator[str]:
        allowed = {criterion: self.compute_allowed_structures(criterion) for criterion in CRITERIA}
        for criterion, other in zip(CRITERIA, reversed(CRITERIA)):
            structures = allowed[criterion]
            exclusive = structures[~np.isin(to_integers(structures), to_integers(allowed[other]))]
            non_probabilistic = structures[~check_formulas(structures, VARIABLE_COUNT, RULES)]
            non_structural = structures[~check_formulas(structures, VARIABLE_COUNT, STRUCTURAL_RULES)]
            violated = [name for name in RULES if not check_formulas(non_probabilistic, VARIABLE_COUNT, [name]).all()]
            witness_count = len(self.get_types(criterion))
            yield f"{criterion} allows at least {_format_counts(structures)}"
            yield f"  not probabilistic: {_format_counts(non_probabilistic)}, {witness_count} of which have a witness"
            yield f"  not structural: {_format_counts(non_structural)}"
            yield f"  not found for {other}: {_format_counts(exclusive)}"
            yield f"  violates: {', '.join(violated) or 'no rule'}"
            yield f"  no violation found: {', '.join(name for name in RULES if name not in violated) or 'no rule'}"


def _format_counts(structures: Bits) -> str:
    types, _ = find_unique_rows(compute_types(structures, VARIABLE_COUNT))
    return f"{pluralize(len(structures), 'structure')} in {pluralize(len(types), 'type')}"


def _get_sort_key(m: Assignment) -> tuple[Any, ...]:
    """Order by size and then by content, so that the order of the workers' results does not matter."""
    return len(m), sum(map(len, m.focal_sets)), sum(m.frame.sizes), m.list_focal_sets()


def _iter_catalogue_witnesses(probabilistic: Bits) -> Iterator[Assignment]:
    """Yield the catalogue's models that have a non-probabilistic structure under some criterion."""
    catalogue = load_catalogue()
    is_probabilistic = np.isin([catalogue.get_structures(name) for name in CRITERIA], to_integers(probabilistic))
    for index in np.flatnonzero(~is_probabilistic.all(axis=0)).tolist():
        yield convert_to_assignment(catalogue.load_model(index))


def _load_stored_witnesses(experiment: ExperimentReader, workers: WorkerOptions) -> Iterator[Assignment]:
    """Yield the joint of a smallest model of each non-probabilistic type."""
    ranks = set()
    for criterion in CRITERIA:
        for table in take_census(experiment, criterion, workers).tables:
            if table.variable_count == VARIABLE_COUNT:
                is_probabilistic = np.asarray(table.classes["probabilistic"])
                ranks |= {ModelRank(*rank) for rank in table.group_by_type().min_ranks[~is_probabilistic].tolist()}
    for rank in sorted(ranks):
        yield _to_assignment(experiment.model(rank.setting, rank.model))


def _to_assignment(sequence: GeneratingSequence) -> Assignment:
    """Return the joint of `sequence`, with its variables renamed to VARIABLE_NAMES."""
    joint = sequence.joint()
    return Assignment(dict(zip(VARIABLE_NAMES, joint.frame.values())), joint.list_focal_sets())


def _shrink_witness(m: Assignment, criterion: str) -> Assignment:
    """Return a locally minimal assignment that has the structure of `m` under `criterion`."""
    index = CRITERIA.index(criterion)
    expected = compute_assignment_structures(m)[index]

    def find_witness(candidate: GeneratingSequence, statements: object) -> Witness | None:
        if candidate.frame.names != VARIABLE_NAMES:
            return None
        return Witness() if np.array_equal(compute_assignment_structures(candidate.joint())[index], expected) else None

    return _to_assignment(shrink_model(GeneratingSequence([m]), Witness(), find_witness)[0])


def search_structures(
    experiments: Iterable[ExperimentReader],
    options: SearchOptions,
    workers: WorkerOptions = DEFAULT_WORKER_OPTIONS,
    log: Callable[[str], None] = print,
) -> WitnessSet:
    """Collect witnesses from the catalogue, `experiments`, the SAT search and the evolutionary search, in turn."""
    witnesses = WitnessSet()
    log(f"The structures known to be allowed, starting from the {len(witnesses.probabilistic):,} probabilistic ones:")
    if options.uses_catalogue:
        witnesses.add(_iter_catalogue_witnesses(witnesses.probabilistic))
        log(f"  with the catalogue: {witnesses.format_bounds()}")
    for experiment in experiments:
        if set(CRITERIA) <= {relation.name for relation in experiment.model_type.relations}:
            witnesses.add(_load_stored_witnesses(experiment, workers))
            log(f"  with the experiment {experiment.name}: {witnesses.format_bounds()}")
    for state_count in range(2, options.max_states + 1):
        known = reduce(np.intersect1d, (to_integers(witnesses.compute_allowed_structures(name)) for name in CRITERIA))
        models, is_complete = search_set_structures(known.astype(np.int32), state_count, options.max_conflicts)
        witnesses.add(map(convert_to_assignment, models))
        coverage = "all single sets" if is_complete else "the single sets that the solver found"
        log(f"  with {coverage} on {state_count} states: {witnesses.format_bounds()}")
    generation_size = POPULATION_SIZE * len(_EVOLUTION_STATE_COUNTS)
    if generation_count := -(-options.mutation_count // generation_size):
        initial = list(witnesses.assignments.values())
        calls = [
            (initial, state_count, generation_count, np.random.default_rng([options.seed, index]))
            for index, state_count in enumerate(_EVOLUTION_STATE_COUNTS)
        ]
        parallel_map(
            run_evolution, calls, workers, witnesses.add, is_long=generation_count > _MAX_IN_PROCESS_GENERATIONS
        )
        log(f"  with {generation_count * generation_size:,} mutations: {witnesses.format_bounds()}")
    witnesses.add([_shrink_witness(m, criterion) for (criterion, _), m in witnesses.assignments.items()])
    return witnesses
