"""The child process of `mutation_search`: it evolves the catalogue's models towards a counterexample.

It reads the pickled premises, goals and timeout from standard input, and writes pickled models to standard output.
"""

import pickle
import sys
from collections.abc import Iterator, Sequence
from itertools import permutations

import numpy as np

from pipeline.certificates.facts import Fact
from pipeline.conjectures.structures import to_integers
from pipeline.numerics.jit import Array
from pipeline.prover.catalogue import CATALOGUE_LETTERS, STORED_RELATIONS, compute_permuted_masks, load_catalogue
from pipeline.prover.deadline import Deadline
from pipeline.prover.evolution import Archive, list_structure_types
from pipeline.prover.exact_model import ExactModel
from pipeline.prover.mutations import CRITERIA, convert_to_assignment

STATE_COUNT = 4
MAX_GENERATIONS = 2000
_PRIORITY_BASE = 4  # a type that is one statement closer to a counterexample has this many times the priority
_PERMUTATIONS = tuple(permutations(range(len(CATALOGUE_LETTERS))))  # in the order of `compute_permuted_masks`
_MAX_DISTANCE = 4  # a type at this distance from a counterexample, or farther, has priority 1


def _compute_masks(fact: Fact) -> Array:
    return compute_permuted_masks(fact.with_relation(""))


def _compute_priorities(premises: Sequence[Fact], goals: Sequence[Fact]) -> Array:
    """Prefer the types that lack few statements of the premises and violate a goal, under some renaming."""
    types = list_structure_types()[:, None].astype(np.int32)
    required = np.bitwise_or.reduce([_compute_masks(fact) for fact in premises] or 0)
    has_all_goals = np.logical_and.reduce([_compute_masks(goal) & ~types == 0 for goal in goals])
    distances = (np.bitwise_count(required & ~types) + has_all_goals).min(axis=1).astype(int)
    return np.tile(_PRIORITY_BASE ** (_MAX_DISTANCE - distances).clip(0), len(CRITERIA))


def iter_counterexamples(
    premises: Sequence[Fact], goals: Sequence[Fact], initial: Sequence[ExactModel], deadline: Deadline
) -> Iterator[ExactModel]:
    """Yield models that satisfy the premises, until each goal is violated by one. All use CATALOGUE_LETTERS."""
    archive = Archive(STATE_COUNT, _compute_priorities(premises, goals))
    generations = archive.evolve(list(map(convert_to_assignment, initial)), MAX_GENERATIONS, np.random.default_rng(0))
    for population, structures in generations:
        integers = dict(zip(STORED_RELATIONS, map(to_integers, structures)))
        holds = {fact: _compute_masks(fact) & ~integers[fact.relation][:, None] == 0 for fact in (*premises, *goals)}
        has_premises = np.logical_and.reduce([holds[fact] for fact in premises])
        for goal in goals:
            if len(hits := np.argwhere(has_premises & ~holds[goal])):
                index, permutation = hits[0].tolist()
                columns = dict(zip(CATALOGUE_LETTERS, _PERMUTATIONS[permutation]))
                yield population.get_exact_model(index).select_columns(columns)
                goals = [other for other in goals if other != goal]
        if not goals or not deadline.remaining_seconds:
            return


def main() -> None:
    premises, goals, timeout = pickle.load(sys.stdin.buffer)
    deadline = Deadline(timeout)  # ends this process if the parent was killed
    catalogue = load_catalogue()
    initial = list(map(catalogue.load_model, range(len(catalogue.entries))))
    for model in iter_counterexamples(premises, goals, initial, deadline):
        sys.stdout.buffer.write(pickle.dumps(model))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
