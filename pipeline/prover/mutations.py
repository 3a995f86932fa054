"""Populations of small assignments on four variables, and random mutations that change a whole population at once.

An assignment has slots for eight focal sets. Each point of its frame is a byte, whose bit f says whether the point is
in focal set f. So one operation on bytes serves all focal sets.
"""

from collections.abc import Callable, Iterable
from math import lcm
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pipeline.belief.assignment import Assignment
from pipeline.belief.batch import Assignments
from pipeline.belief.criteria import compute_outcomes
from pipeline.belief.masses import Masses
from pipeline.belief.space import Space
from pipeline.conjectures.evaluator import Bits, pack_bits
from pipeline.conjectures.structures import get_elementary_statements
from pipeline.numerics.exact_fallback import run_with_exact_fallback
from pipeline.numerics.jit import Array
from pipeline.numerics.outcomes import HOLDS
from pipeline.prover.exact_model import ExactModel

VARIABLE_COUNT = 4
VARIABLE_NAMES = ("X1", "X2", "X3", "X4")
CRITERIA = ("factorizes", "non_interactive")
MAX_FOCAL_SETS = 8
_MAX_WEIGHT = 1000
_MAX_DENOMINATOR = 10**12
_SLOT_BITS = (1 << np.arange(MAX_FOCAL_SETS)).astype(np.uint8)


class Population(NamedTuple):
    """Assignments on the same frame.

    points: (states, states, states, states, models) uint8, with a bit for each focal set
    weights: (models, 8) int64, proportional to the masses

    The weight of an empty set is ignored. Equal sets count as one, with the sum of their weights.
    """

    points: Array
    weights: Array

    @classmethod
    def from_assignments(cls, assignments: Iterable[Assignment], state_count: int) -> "Population":
        """Skip an assignment that has too many states or focal sets, or too large a denominator."""
        all_points, all_weights = [], []
        for m in assignments:
            denominator = lcm(*(mass.denominator for mass in m.focal_sets.values()))
            if max(m.frame.sizes) > state_count or len(m) > MAX_FOCAL_SETS or denominator > _MAX_DENOMINATOR:
                continue
            points = np.zeros([state_count] * VARIABLE_COUNT, np.uint8)
            weights = np.ones(MAX_FOCAL_SETS, np.int64)
            for slot, (focal_set, mass) in enumerate(m.list_focal_sets()):
                weights[slot] = int(mass * denominator)
                for point in focal_set:
                    index = tuple(states.index(state) for states, state in zip(m.frame.values(), point))
                    points[index] |= _SLOT_BITS[slot]
            all_points.append(points)
            all_weights.append(weights)
        return cls(np.stack(all_points, axis=-1), np.array(all_weights))

    def get_exact_model(self, model: int) -> ExactModel:
        """Return one model without its unused states."""
        focal_sets = (np.argwhere(self.points[..., model] & bit).tolist() for bit in _SLOT_BITS)
        slots = zip(focal_sets, self.weights[model].tolist())
        return ExactModel.from_weighted_sets(
            VARIABLE_NAMES, [(map(tuple, points), weight) for points, weight in slots if points]
        )

    def get_assignment(self, model: int) -> Assignment:
        return convert_to_assignment(self.get_exact_model(model))

    @property
    def flat(self) -> Array:
        """A view of `points` with the shape (points, models)."""
        return self.points.reshape(-1, len(self.weights))

    def find_used_slots(self) -> Array:
        """Return (models, 8) bool: which sets are not empty."""
        return np.bitwise_or.reduce(self.flat)[:, None] & _SLOT_BITS != 0

    def compute_structures(self) -> list[Bits]:
        """Return the structure of each model, for each of CRITERIA and then for `rectangular`."""
        verdicts = run_with_exact_fallback(
            lambda exact: compute_outcomes(self._to_batch(exact), get_elementary_statements(VARIABLE_COUNT))
        )
        return [pack_bits(criterion_verdicts == HOLDS) for criterion_verdicts in verdicts]

    def _to_batch(self, exact: bool) -> Assignments:
        space = Space(tuple(range(VARIABLE_COUNT)), self.points.shape[:VARIABLE_COUNT])
        model_count = len(self.weights)
        is_used = self.find_used_slots()
        models, slots = np.nonzero(is_used)
        rows = np.zeros((model_count, 64 * space.word_count), np.uint8)
        rows[:, : space.point_count] = self.flat.T
        sets = np.packbits(rows[models] & _SLOT_BITS[slots, None], axis=1, bitorder="little").view(np.uint64)
        masses = Masses.from_ratios(self.weights[is_used], (self.weights * is_used).sum(axis=1)[models], exact)
        scopes = np.full(model_count, 2**VARIABLE_COUNT - 1)
        offsets = np.append(0, np.cumsum(is_used.sum(axis=1)))
        return Assignments(space, scopes, sets, offsets, masses).project(scopes)[0]  # merges equal sets


def convert_to_assignment(model: ExactModel) -> Assignment:
    """Return a model on four letters as an assignment on VARIABLE_NAMES. Each variable gets at least two states."""
    frame = {name: max(2, state_count) for name, state_count in zip(VARIABLE_NAMES, model.state_counts)}
    return Assignment(frame, model.list_masses())


def compute_assignment_structures(m: Assignment) -> Bits:
    """Return the structure of `m` for each of CRITERIA."""
    statements = get_elementary_statements(len(m.frame))
    verdicts = run_with_exact_fallback(lambda exact: compute_outcomes(m.exact_batch if exact else m.batch, statements))
    return pack_bits(verdicts[: len(CRITERIA), 0] == HOLDS)


def _sample_column(mask: Array, rng: Generator) -> Array:
    """Return for each row a random column where `mask` is True, or any column if there is none."""
    return (mask + rng.random(mask.shape, np.float32)).argmax(axis=1)


def _sample_sets(population: Population, rng: Generator) -> Array:
    """Return for each model the slot bits of one, several or all of its focal sets."""
    is_used = population.find_used_slots()
    is_extra = rng.random(is_used.shape, np.float32) < rng.choice([0, 0, 0.5, 1])
    return np.packbits(is_used & is_extra, axis=1, bitorder="little")[:, 0] | _SLOT_BITS[_sample_column(is_used, rng)]


def _sample_point(population: Population, sets: Array, rng: Generator) -> Array:
    """Return for each model the flat index of a random point in its `sets`."""
    is_member = np.ascontiguousarray((population.flat & sets != 0).T)
    members = np.flatnonzero(is_member)
    counts = np.count_nonzero(is_member, axis=1)
    selected = np.cumsum(counts) - counts + (rng.random(len(counts)) * counts).astype(int)
    return np.append(members, 0)[selected] % len(population.flat)


def _sample_neighbour(population: Population, points: Array, rng: Generator) -> Array:
    """Return `points` with the states of some variables redrawn."""
    shape = population.points.shape[:VARIABLE_COUNT]
    states = np.array(np.unravel_index(points, shape))
    new_states = rng.integers(rng.integers(2, shape[0] + 1), size=states.shape)
    return np.ravel_multi_index(tuple(np.where(rng.random(states.shape) < 0.5, states, new_states)), shape)


def _make_cylinder(population: Population, points: Array, variables: Array) -> Array:
    """Return bytes that are 255 where a point agrees on `variables` with the model's entry of `points`, else 0."""
    shape = population.points.shape[:VARIABLE_COUNT]
    states = np.unravel_index(points, shape)
    cylinder = np.full(len(points), 255, np.uint8)
    for variable in variables:
        cylinder = cylinder * (np.indices(shape, sparse=True)[variable][..., None] == states[variable])
    return cylinder


def _project_out(points: Array, *variables: int) -> Array:
    return np.bitwise_or.reduce(points, axis=variables, keepdims=True)


def add_point(population: Population, rng: Generator) -> None:
    sets = _sample_sets(population, rng)
    point = _sample_neighbour(population, _sample_point(population, sets, rng), rng)
    population.flat[point, np.arange(len(sets))] |= sets


def drop_point(population: Population, rng: Generator) -> None:
    sets = _sample_sets(population, rng)
    population.flat[_sample_point(population, sets, rng), np.arange(len(sets))] &= ~sets


def move_point(population: Population, rng: Generator) -> None:
    sets = _sample_sets(population, rng)
    point, models = _sample_point(population, sets, rng), np.arange(len(sets))
    moved = population.flat[point, models] & sets
    population.flat[point, models] ^= moved
    population.flat[_sample_neighbour(population, point, rng), models] |= moved


def drop_cylinder(population: Population, rng: Generator) -> None:
    sets = _sample_sets(population, rng)
    variables = rng.permutation(VARIABLE_COUNT)[: rng.integers(1, 4)]
    population.points[...] &= ~(sets & _make_cylinder(population, _sample_point(population, sets, rng), variables))


def replace_state(population: Population, rng: Generator) -> None:
    """Within a cylinder, move or copy one state of a variable to another, or swap the two states."""
    variable, *others = rng.permutation(VARIABLE_COUNT)[: rng.integers(1, 4)]
    sets = _sample_sets(population, rng)
    region = sets & _make_cylinder(population, _sample_point(population, sets, rng), np.array(others))
    by_state = np.moveaxis(population.points, variable, 0)
    source, target = (by_state[state] for state in rng.permutation(len(population.points))[:2])
    region = np.moveaxis(np.broadcast_to(region, population.points.shape), variable, 0)[0]
    from_source, from_target = source & region, target & region
    operation = rng.choice(["move", "copy", "swap"])
    if operation != "copy":
        source ^= from_source
    if operation == "swap":
        source |= from_target
        target ^= from_target
    target |= from_source


def make_rectangular(population: Population, rng: Generator) -> None:
    """Add the points that make the sets rectangular for a random a ⊥ b | K, which both criteria require."""
    a, b, *absent = rng.permutation(VARIABLE_COUNT)[: rng.choice([2, 3, 3, 4])].tolist()
    marginal = _project_out(population.points, *absent)
    missing = _project_out(marginal, a) & _project_out(marginal, b) & ~marginal
    random_points = rng.integers(len(population.flat), size=len(population.weights))
    population.points[...] |= missing & _make_cylinder(population, random_points, np.array(absent))


def add_permuted_points(population: Population, rng: Generator) -> None:
    """Add to each set its image under a permutation of the variables."""
    population.points[...] |= population.points.transpose(*rng.permutation(VARIABLE_COUNT), VARIABLE_COUNT).copy()


def add_set(population: Population, rng: Generator) -> None:
    """Add a focal set: a copy of one, a union of several, or the cylinder over a projection of those."""
    dropped = rng.permutation(VARIABLE_COUNT)[: rng.choice([0, 0, 0, 1, 2, 4])].tolist()
    is_used, models = population.find_used_slots(), np.arange(len(population.weights))
    slots = _sample_column(~is_used, rng)
    is_member = _project_out(population.points, *dropped) & _sample_sets(population, rng) != 0
    population.points[...] = population.points & ~_SLOT_BITS[slots] | is_member * _SLOT_BITS[slots]
    population.weights[models, slots] = population.weights[models, _sample_column(is_used, rng)]


def drop_set(population: Population, rng: Generator) -> None:
    population.points[...] &= ~_SLOT_BITS[_sample_column(population.find_used_slots(), rng)]


def split_sets(population: Population, rng: Generator) -> None:
    """Keep the first four focal sets, and add a mutated copy of each."""
    order = np.argsort(~population.find_used_slots(), axis=1, kind="stable")[:, : MAX_FOCAL_SETS // 2]
    compacted = sum((population.points & _SLOT_BITS[old] != 0) * _SLOT_BITS[new] for new, old in enumerate(order.T))
    population.weights[...] = np.tile(np.take_along_axis(population.weights, order, axis=1), 2)
    copies = Population(np.array(compacted), population.weights)
    mutation = [replace_state, drop_cylinder, add_point][rng.integers(3)]
    mutation(copies, rng)
    population.points[...] = compacted | copies.points << MAX_FOCAL_SETS // 2


def adjust_weights(population: Population, rng: Generator) -> None:
    """Change some weights. They stay small integers, because independence needs exact equations among the masses."""
    weights = population.weights
    selected = _sample_sets(population, rng)[:, None] & _SLOT_BITS != 0
    new_weights = [2 * weights, weights + 1, weights - 1, np.ones_like(weights)][rng.integers(4)]
    weights[selected] = new_weights[selected].clip(1, _MAX_WEIGHT)


MUTATIONS: tuple[Callable[[Population, Generator], None], ...] = (
    add_point,
    drop_point,
    move_point,
    drop_cylinder,
    replace_state,
    make_rectangular,
    add_permuted_points,
    add_set,
    drop_set,
    split_sets,
    adjust_weights,
)
