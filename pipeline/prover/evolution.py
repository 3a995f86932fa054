"""An evolutionary search for new structures on four variables.

The archive has a niche for each criterion and structure type. A niche keeps its smallest assignment and a few slightly
larger ones. Parents come mostly from niches that offspring rarely reach and that have had few offspring.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from numpy.random import Generator

from pipeline.belief.assignment import Assignment
from pipeline.conjectures.classes import classify_structures, enumerate_semigraphoids
from pipeline.conjectures.evaluator import Bits
from pipeline.conjectures.structures import compute_types, find_unique_rows, from_integers, to_integers
from pipeline.errors import RunFailed
from pipeline.numerics.jit import Array
from pipeline.prover.mutations import (
    CRITERIA,
    MAX_FOCAL_SETS,
    MUTATIONS,
    VARIABLE_COUNT,
    VARIABLE_NAMES,
    Population,
    make_rectangular,
)

POPULATION_SIZE = 1024  # all assignments of a generation get the same mutation operators
_SLOTS_PER_NICHE = 8
_SIZE_SLACK = 1 / 6  # slot k accepts up to 1 + k · _SIZE_SLACK times the smallest size of the niche
_FOCAL_SET_COST = 4  # the size of an assignment is its point count plus this for each focal set
_NON_PROBABILISTIC_PRIORITY = 4  # the other niches have priority 1
_EMPTY_SLOT = np.iinfo(np.int32).max


@cache
def _index_types() -> tuple[Array, Array, Array]:
    """Return the sorted semigraphoids as integers, each type's representative index, and their type indices."""
    semigraphoids = enumerate_semigraphoids(VARIABLE_COUNT)
    return to_integers(semigraphoids), *find_unique_rows(compute_types(semigraphoids, VARIABLE_COUNT))


def list_structure_types() -> Array:
    """Return one semigraphoid of each type as an integer, in the order of the niches of a criterion."""
    semigraphoids, representatives, _ = _index_types()
    return semigraphoids[representatives]


class Archive:
    """The assignments that the search keeps, grouped into niches: one for each criterion and structure type.

    Niche c · type_count + t belongs to criterion c and type t. The first two axes of an array are (niche, slot).

    `priorities` has the weight of each niche in the selection of parents.
    """

    def __init__(self, state_count: int, priorities: Array) -> None:
        self.semigraphoids, representatives, self.type_indices = _index_types()
        self.type_count = len(representatives)
        self.state_count = state_count
        self.priorities = priorities
        shape = len(self.priorities), _SLOTS_PER_NICHE
        self.points = np.zeros((*shape, state_count**VARIABLE_COUNT), np.uint8)
        self.weights = np.ones((*shape, MAX_FOCAL_SETS), np.int64)
        self.sizes = np.full(shape, _EMPTY_SLOT)
        self.visit_counts = np.zeros(len(self.priorities))
        self.offspring_counts = np.zeros(len(self.priorities))

    def get_population(self, niches: Array, slots: Array) -> Population:
        points = np.ascontiguousarray(self.points[niches, slots].T)
        return Population(points.reshape(*[self.state_count] * VARIABLE_COUNT, -1), self.weights[niches, slots])

    def select_parents(self, rng: Generator) -> Population:
        niches, slots = np.nonzero(self.sizes < _EMPTY_SLOT)
        smoothed_counts = self.offspring_counts + 10
        scores = (self.priorities / np.sqrt(smoothed_counts) / (1 + self.visit_counts / smoothed_counts))[niches]
        selected = rng.choice(len(niches), POPULATION_SIZE, p=scores / scores.sum())
        self.offspring_counts += np.bincount(niches[selected], minlength=len(self.priorities))
        return self.get_population(niches[selected], slots[selected])

    def insert(self, population: Population, rng: Generator) -> list[Bits]:
        """Store each assignment that is small enough for a random slot of its niche. Return all structures."""
        point_counts = np.bitwise_count(population.flat).sum(axis=0, dtype=np.int64)
        sizes = point_counts + _FOCAL_SET_COST * population.find_used_slots().sum(axis=1)
        all_structures = population.compute_structures()
        for criterion, structures in enumerate(all_structures[: len(CRITERIA)]):
            integers = to_integers(structures)
            rows = self.semigraphoids.searchsorted(integers)
            if len(invalid := np.flatnonzero(self.semigraphoids[rows] != integers)):
                assignment = population.get_assignment(invalid[0])
                raise RunFailed(f"{CRITERIA[criterion]} violates the semigraphoid axioms in\n{assignment}")
            niches = criterion * self.type_count + self.type_indices[rows]
            self.visit_counts += np.bincount(niches, minlength=len(self.visit_counts))
            min_sizes = self.sizes[niches, 0]
            slots = np.where(sizes < min_sizes, 0, rng.integers(_SLOTS_PER_NICHE, size=len(sizes)))
            eligible = np.flatnonzero(sizes <= min_sizes * (1 + _SIZE_SLACK * slots))
            eligible = eligible[np.argsort(sizes[eligible], kind="stable")]
            accepted = eligible[np.unique((niches * _SLOTS_PER_NICHE + slots)[eligible], return_index=True)[1]]
            index = niches[accepted], slots[accepted]
            self.points[index] = population.flat[:, accepted].T
            self.weights[index] = population.weights[accepted]
            self.sizes[index] = sizes[accepted]
        return all_structures

    def evolve(
        self, initial: Sequence[Assignment], generation_count: int, rng: Generator
    ) -> Iterator[tuple[Population, list[Bits]]]:
        """Insert the `initial` assignments. Then insert each generation, and yield it with its structures."""
        single_point = Assignment(dict.fromkeys(VARIABLE_NAMES, self.state_count), [([(0,) * VARIABLE_COUNT], 1)])
        self.insert(Population.from_assignments([single_point, *initial], self.state_count), rng)
        for _ in range(generation_count):
            population = self.select_parents(rng)
            mutations = [MUTATIONS[index] for index in rng.integers(len(MUTATIONS), size=rng.integers(1, 4))]
            for mutation in mutations + [make_rectangular] * rng.choice([0, 0, 1, 2]):
                mutation(population, rng)
            population.flat[0, ~population.find_used_slots().any(axis=1)] = 1  # each model needs a focal set
            yield population, self.insert(population, rng)


def run_evolution(
    initial: Sequence[Assignment], state_count: int, generation_count: int, rng: Generator
) -> list[Assignment]:
    """Evolve the `initial` assignments, and return the smallest assignment of each non-probabilistic niche."""
    classes = classify_structures(from_integers(list_structure_types(), VARIABLE_COUNT), VARIABLE_COUNT)
    priorities = np.where(np.asarray(classes["probabilistic"]), 1, _NON_PROBABILISTIC_PRIORITY)
    archive = Archive(state_count, np.tile(priorities, len(CRITERIA)))
    for _ in archive.evolve(initial, generation_count, rng):
        pass
    niches = np.flatnonzero((archive.sizes[:, 0] < _EMPTY_SLOT) & (archive.priorities > 1))
    return [archive.get_population(niche, np.zeros(1, int)).get_assignment(0) for niche in niches[:, None]]
