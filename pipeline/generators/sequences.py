"""Generating random and enumerated generating sequences."""

from dataclasses import dataclass, field
from math import prod

import numpy as np

from pipeline.belief.batch import Assignments
from pipeline.belief.building import AS_DRAWN, CONDITIONAL, SPLIT, build_sequences, make_vacuous
from pipeline.belief.masses import Masses
from pipeline.belief.sequence_batch import Sequences
from pipeline.belief.set_kernels import allocate_hash_table
from pipeline.belief.space import Space
from pipeline.generators.families import FAMILIES
from pipeline.generators.parameters import BeliefParameters
from pipeline.generators.random_kernels import Stream, draw_composition_batch, sample_distinct_batch
from pipeline.generators.sequence_kernels import FAIR_BITS, Bases, SamplingOptions, split_sets
from pipeline.numerics.jit import Array
from pipeline.utils.limits import check_memory_limit, format_magnitude

_PIECE_SHIFT = 24  # a piece's substream has its component in the low bits, and its parent state above them


@dataclass(frozen=True)
class GeneratedSequences:
    """Sequences, and the data that defines them.

    A component is the combination of its *pieces* by Dempster's rule.
    `pieces` lists those of each component, with their integer weights.
    """

    sequences: Sequences
    coherence: int
    pieces: list[list[tuple[Assignments, Array]]]


def generate_sequences(
    parameters: BeliefParameters, key: int, models: range, exact: bool = False
) -> GeneratedSequences:
    """Generate the sequences with these numbers. If `exact`, also store their masses as fractions.

    >>> drawn = generate_sequences(BeliefParameters(variables=4, structure="chain"), key=1, models=range(100))
    >>> len(drawn.sequences), [scope[0].tolist() for scope in drawn.sequences.scopes]
    (100, [[0, 1, 2], [1, 2, 3]])
    """
    if not parameters.is_projective:
        coherence = AS_DRAWN
    elif parameters.structure == "network" and not parameters.needs_nested_sets:
        coherence = CONDITIONAL  # not for nested sets, because combining conditionals would break the nesting
    else:
        coherence = SPLIT
    scopes = generate_scopes(parameters, key, models)
    generator = _ComponentGenerator(parameters, key, models, exact, scopes, coherence)
    sequences = build_sequences(
        parameters.sizes(), scopes, parameters.rule, coherence, generator.generate_component, exact
    )
    return GeneratedSequences(sequences, coherence, generator.pieces)


def generate_scopes(parameters: BeliefParameters, key: int, models: range) -> list[Array]:
    """Return the variables of each component, (models, variables) int64: first the shared ones, then the new ones."""
    scopes = [np.tile(np.arange(parameters.first_width), (len(models), 1))]
    for old_count in range(parameters.first_width, parameters.variables, parameters.new_variable_count):
        count = min(old_count, parameters.width - parameters.new_variable_count)
        if parameters.structure == "chain":
            shared = np.tile(np.arange(old_count - count, old_count), (len(models), 1))
        elif parameters.structure == "star":
            shared = np.tile(np.arange(count), (len(models), 1))
        elif parameters.needs_nested_sets and 1 < count < old_count:
            shared = _sample_within_one_component(scopes, parameters.width, count, key, models)
        else:
            shared = _sample_distinct(key, models, Stream.SCOPES.get_substream(old_count), old_count, count)
        new = np.arange(old_count, min(parameters.variables, old_count + parameters.new_variable_count))
        scopes.append(np.hstack([shared, np.tile(new, (len(models), 1))]))
    return scopes


def _sample_within_one_component(scopes: list[Array], width: int, count: int, key: int, models: range) -> Array:
    """Sample `count` variables of one random earlier component of full width: (models, count) int64.

    The joint's marginal on them equals that component's, so it is nested if the component is.
    """
    first_full = width - scopes[0].shape[1]
    purpose = Stream.HOSTS.get_substream(len(scopes))
    sources = first_full + _sample_distinct(key, models, purpose, len(scopes) - first_full, 1)[:, 0]
    positions = _sample_distinct(key, models, Stream.SCOPES.get_substream(len(scopes)), width, count)
    for source in np.unique(sources):
        mask = sources == source
        positions[mask] = np.take_along_axis(scopes[source][mask], positions[mask], axis=1)
    return positions


def _sample_distinct(key: int, models: range, purpose: int, population: int, count: int) -> Array:
    """Sample `count` increasing integers below `population` for each model: (models, count) int64."""
    out = np.empty((len(models), count), np.int64)
    sample_distinct_batch(key, models.start, purpose, population, out)
    return out


@dataclass
class _ComponentGenerator:
    """Generates the pieces of each component in order, and records them."""

    parameters: BeliefParameters
    key: int
    models: range
    exact: bool
    scopes: list[Array]
    coherence: int
    pieces: list[list[tuple[Assignments, Array]]] = field(default_factory=list)

    def generate_component(self, index: int, marginal: Assignments) -> list[Assignments]:
        """Return the pieces of a component, given the preceding joint's marginal on the shared variables."""
        parameters, space = self.parameters, marginal.space
        positions = np.searchsorted(space.variables, self.scopes[index])
        parts = np.full(len(self.models), parameters.focal_sets)
        self.pieces.append([])
        if parameters.assignments == "all":
            return [self._enumerate_piece(space, positions)]
        if self.coherence == SPLIT and index:
            # Use enough parts to reach `focal_sets`, and at least two, so that the new variables get random masses.
            parts = np.maximum(_divide_rounding_up(parts, marginal.counts), min(2, parameters.focal_sets))
            bases = _to_sorted_bases(marginal) if parameters.needs_nested_sets else _to_bases(marginal)
            return [self._draw_piece(index, bases, space, positions, parts)]
        if parameters.structure == "network" and positions.shape[1] > 1:
            return self._draw_embedded_conditionals(index, marginal.scope, space, positions)
        no_variables = np.zeros_like(marginal.scope)
        return [self._draw_piece(index, _to_bases(make_vacuous(space, no_variables, False)), space, positions, parts)]

    def _enumerate_piece(self, space: Space, positions: Array) -> Assignments:
        """Return the enumerated choices of focal sets that have the models' numbers."""
        parameters, count, models = self.parameters, self.parameters.first_focal_sets, self.models
        _check_set_memory(count * len(models), space)
        sets = FAMILIES[parameters.family].enumerate_choices(space, count, models).reshape(-1, space.word_count)
        weights = np.ones((len(models), count), np.int64)
        if parameters.masses != "equal":
            draw_composition_batch(self.key, models.start, Stream.SETS.get_substream(0), parameters.resolution, weights)
        return self._record_piece(space, positions, sets, count * np.arange(len(models) + 1), weights.ravel())

    def _draw_piece(self, substream: int, bases: Bases, space: Space, positions: Array, parts: Array) -> Assignments:
        """Draw a piece on the variables at `positions`, with up to `parts` sets that project onto each base.

        `positions` is (models, variables of the piece) int64, and `parts` is (models,) int64.
        """
        parameters, capacity = self.parameters, int(np.diff(bases.starts) @ parts) + 1
        _check_set_memory(capacity, space)
        options = SamplingOptions(
            key=self.key,
            first=self.models.start,
            purpose=Stream.SETS.get_substream(substream),
            family=FAMILIES[parameters.family].code,
            density=parameters.density or FAIR_BITS,
            resolution=parameters.resolution,
            equal_masses=parameters.masses == "equal",
        )
        sets, weights = np.empty((capacity, space.word_count), np.uint64), np.empty(capacity, np.int64)
        starts = split_sets(
            options, bases, _to_mask(positions), parts, space.geometry, allocate_hash_table(parts.max()), sets, weights
        )
        return self._record_piece(space, positions, sets[: starts[-1]], starts, weights[: starts[-1]])

    def _record_piece(self, space: Space, positions: Array, sets: Array, starts: Array, weights: Array) -> Assignments:
        counts = np.diff(starts)
        has_equal_masses = self.parameters.masses == "equal"
        totals = counts.repeat(counts) if has_equal_masses else np.full(len(weights), self.parameters.resolution)
        piece = Assignments(space, _to_mask(positions), sets, starts, Masses.from_ratios(weights, totals, self.exact))
        self.pieces[-1].append((piece, weights))
        return piece

    def _draw_embedded_conditionals(
        self, index: int, parents: Array, space: Space, positions: Array
    ) -> list[Assignments]:
        """Draw one piece for each parent state a, whose sets b are embedded as ({a} × b) ∪ (all other parent states).

        The set counts of the pieces multiply, so the doublings are distributed round-robin over the parent states.
        A model with fewer parent states than others gets vacuous pieces for the remaining ones.
        """
        sizes, doublings = self.parameters.sizes(), self.parameters.focal_sets.bit_length() - 1
        parent_sizes = sizes[self.scopes[index][:, :-1]]
        states = parent_sizes.prod(axis=1)
        max_state_count = prod(sorted(sizes[:index].tolist())[-parent_sizes.shape[1] :])
        numbers, one_base_per_model = np.arange(self.models.start, self.models.stop), np.arange(len(self.models) + 1)
        pieces = []
        for state_index in range(max_state_count):
            given = _select_parent_state(state_index, space, positions, parent_sizes)
            turn = (state_index + index + numbers) % states
            parts = 1 << _divide_rounding_up(doublings - turn, states)
            piece = self._draw_piece(
                index + ((state_index + 1) << _PIECE_SHIFT),
                Bases(given, one_base_per_model, parents),
                space,
                positions,
                parts,
            )
            piece.sets[:] |= (space.all_points & ~given)[piece.owners]
            pieces.append(piece)
        return pieces


def _select_parent_state(state_index: int, space: Space, positions: Array, parent_sizes: Array) -> Array:
    """Return the points where the parents have this joint state: (models, words) uint64.

    The set is empty for a model whose parents have fewer joint states.
    """
    exists = state_index < parent_sizes.prod(axis=1)
    points, quotient = np.where(exists[:, None], space.all_points, np.uint64(0)), np.full(len(positions), state_index)
    for position, size in zip(positions.T, parent_sizes.T):
        quotient, state = np.divmod(quotient, size)
        points &= space.compute_cylinders(position, state)
    return points


def _to_bases(assignments: Assignments) -> Bases:
    return Bases(assignments.sets, assignments.starts, assignments.scope)


def _to_sorted_bases(assignments: Assignments) -> Bases:
    return Bases(
        assignments.sets[np.lexsort((assignments.point_counts(), assignments.owners))],
        assignments.starts,
        assignments.scope,
    )


def _to_mask(positions: Array) -> Array:
    return np.asarray((1 << positions).sum(axis=1))


def _divide_rounding_up(dividend: Array, divisor: Array) -> Array:
    return np.asarray(-(-dividend // divisor))


def _check_set_memory(count: int, space: Space) -> None:
    check_memory_limit(
        count * (8 * space.word_count + 64),
        f"{format_magnitude(count)} focal sets of {format_magnitude(space.point_count)} points",
    )


def draw_masks(key: int, first: int, models: int, count: int, variables: int) -> Array:
    """Draw uniformly random sets of variables for consecutive models.

    Parameters
    ----------
    key : int
        The seed of the setting's random streams, `sample.key`.
    first : int
        The number of the first model.
    models : int
        The number of models.
    count : int
        The number of sets for each model.
    variables : int
        The number of variables.

    Returns
    -------
    numpy.ndarray
        The sets as bit masks: (count, models) int64.
    """
    masks = np.empty((count, models, 1), np.int64)
    for i in range(count):
        sample_distinct_batch(key, first, Stream.STATEMENTS.get_substream(i + 1), 2**variables, masks[i])
    return masks[..., 0]
