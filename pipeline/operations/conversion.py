"""Exact conversions between Bayesian networks and generating sequences."""

from collections.abc import Sequence
from dataclasses import replace
from math import gcd, lcm, prod
from typing import NamedTuple

import numpy as np

from pipeline.belief.assignment import Assignment
from pipeline.belief.boxes import project_onto_axes
from pipeline.belief.error_propagation import ErrorBounds
from pipeline.belief.masses import Masses
from pipeline.belief.parsing import build_batch
from pipeline.belief.sequence import GeneratingSequence
from pipeline.belief.space import Space
from pipeline.errors import InputError, Undefined
from pipeline.graphs.hypergraph import triangulate_scopes
from pipeline.numerics.jit import Array
from pipeline.probability.network import Network
from pipeline.probability.table import Table, count_rows
from pipeline.variables.frame import Frame, get_variable_indices
from pipeline.variables.statement import join_names


def ensure_network(model: object, parameter: str, hint: str = "") -> Network:
    """Return a network as it is, or convert a Bayesian sequence or assignment.

    The error for any other type names the `parameter`, and ends in `hint`.
    """
    if isinstance(model, Assignment):
        model = GeneratingSequence([model])
    if isinstance(model, GeneratingSequence):
        return model.to_network()
    if not isinstance(model, Network):
        raise InputError(f"{parameter} must be a Network or a GeneratingSequence, got {type(model).__name__}{hint}")
    return model


def build_bayesian_assignment(frame: Frame, numerators: Array, denominators: Array, error_bounds: Array) -> Assignment:
    """Create the assignment that gives each point of `frame` a ratio of integers. All arrays are (points,)."""
    space = Space(frame.names, frame.sizes)
    points = np.flatnonzero((numerators != 0) | (error_bounds > 0))
    masses = Masses.from_ratios(numerators[points], denominators[points], exact=True)
    if error_bounds.any():
        masses = masses.with_error_bounds(ErrorBounds(error_bounds[points]))
    return Assignment.from_batch(
        frame, build_batch(space, space.pack(points[:, None]), masses, numerators[points] != 0)
    )


def convert_to_sequence(network: Network) -> GeneratingSequence:
    """Return a sequence with one component for each node: its table, with uniformly distributed parents."""
    components = []
    for name in _sort_nodes(network):
        table = network.tables[name]
        weights = np.array(table.weights, object).reshape(-1, table.states)
        denominators = np.repeat(weights.sum(axis=1) * len(weights), table.states)
        error_bounds = np.array(table.error_bounds or np.zeros(weights.size)) / len(weights)
        frame = network.frame.select_variables([*table.parents, name])
        components.append(build_bayesian_assignment(frame, weights.ravel(), denominators, error_bounds))
    return GeneratingSequence(components)


def _sort_nodes(network: Network) -> Sequence[str]:
    """Return the nodes in a topological order, which is their declared order if that is one."""
    index = network.frame.index
    is_sorted = all(index[parent] < index[child] for parent, child in network.graph.edges)
    return network.frame.names if is_sorted else network.graph.topological_order()


class _DenseComponent(NamedTuple):
    """The masses of a component's single points, as a matrix.

    A row is a joint state of the variables that earlier components have. A column is a joint state of the others.
    """

    weights: Array  # (rows, columns) of Python integers, proportional to the masses
    denominator: int
    error_bounds: Array  # (rows, columns) float64
    has_larger_set: Array  # (rows,) bool: whether a focal set of several points projects onto exactly this row


def convert_to_network(sequence: GeneratingSequence) -> Network:
    """Return a network with the joint of `sequence`. Raise Undefined if that joint is not Bayesian."""
    if sequence.rule not in ("composition", "probabilistic"):
        return convert_to_network(_decompose_joint(sequence))
    if not sequence.components[0].is_bayesian:
        raise Undefined("the joint is not Bayesian: component 1 has a focal set that is not a single point")
    tables: dict[str, Table] = {}
    unusable_rows = []
    for number, m in enumerate(sequence.components, 1):
        earlier = m.frame.select_variables([name for name in m.frame if name in tables])
        new = m.frame.select_variables([name for name in m.frame if name not in tables])
        dense = _convert_to_dense(m, earlier, new)
        tables |= _factorize_component(dense, m.frame, earlier, new)
        # The vacuous case extends a point by all states of the new variables, which is harmless if they have just one.
        needs_mass = prod(new.sizes) > 1 or sequence.rule == "probabilistic"
        is_empty = ~np.asarray((dense.weights != 0).any(axis=1))
        unusable_rows.append((number, earlier, dense.has_larger_set, is_empty & needs_mass))

    # An unusable row matters only if the components before it give its state a positive probability.
    network = Network(sequence.frame, tables=tables)
    for number, earlier, has_larger_set, is_empty in unusable_rows:
        is_unusable = has_larger_set | is_empty
        if is_unusable.any() and earlier:
            is_unusable &= network.marginal(earlier).values.ravel() != 0
        if is_unusable.any():
            row = int(is_unusable.argmax())
            raise _make_conversion_error(sequence, number, earlier, row, has_larger_set[row])
    return network


def _make_conversion_error(
    sequence: GeneratingSequence, number: int, earlier: Frame, row: int, has_larger_set: bool
) -> Undefined:
    component = f"component {number} on {join_names(sequence.components[number - 1].frame.names)}"
    state = ", ".join(f"{name} = {label}" for name, label in zip(earlier, earlier.decode_point(row)))
    if has_larger_set or not earlier:
        condition = f" for {state}" if state else ""
        return Undefined(
            f"the joint is not Bayesian: {component} has a focal set that is not a single point{condition}"
        )
    problem = "undefined" if sequence.rule == "probabilistic" else "not Bayesian"
    return Undefined(f"the joint is {problem}: {component} has no mass for {state}, which the earlier components allow")


def _convert_to_dense(m: Assignment, earlier: Frame, new: Frame) -> _DenseComponent:
    batch = m.exact_batch
    shape = prod(earlier.sizes), prod(new.sizes)

    def locate_sets(sets: Array) -> tuple[Array, Array, Array, Array]:
        """Return four arrays: each set's row, whether it lies in one row, its column, and whether in one column."""
        projections = dict(zip(m.frame, project_onto_axes(batch.space, sets)))
        result = []
        for frame in (earlier, new):
            indices, is_single = np.zeros(len(sets), np.int64), np.asarray(sets.any(axis=1))
            for name, size in zip(frame, frame.sizes):
                indices = indices * size + projections[name].argmax(axis=1)
                is_single &= projections[name].sum(axis=1) == 1
            result += [indices, is_single]
        return result[0], result[1], result[2], result[3]

    rows, has_one_row, columns, has_one_column = locate_sets(batch.sets)
    is_point = has_one_row & has_one_column
    cells = rows[is_point], columns[is_point]
    fractions = batch.masses.get_fractions()[is_point]
    denominator = lcm(*{fraction.denominator for fraction in fractions})
    weights = np.zeros(shape, object)
    weights[cells] = [fraction.numerator * (denominator // fraction.denominator) for fraction in fractions]
    has_larger_set = np.zeros(shape[0], bool)
    has_larger_set[rows[has_one_row & ~has_one_column]] = True

    bounds, zeros = batch.masses.bounds_or_zeros, batch.zero_mass_sets
    error_bounds = np.full(shape, 0.0 if zeros else bounds.unlisted)
    error_bounds[cells] += bounds.values[is_point]
    if zeros:
        rows, has_one_row, columns, has_one_column = locate_sets(zeros.sets)
        is_point = has_one_row & has_one_column
        np.add.at(error_bounds, (rows[is_point], columns[is_point]), zeros.error_bounds[is_point])
        error_bounds += zeros.error_bounds[~is_point].sum()
    return _DenseComponent(weights, denominator, error_bounds, has_larger_set)


def _factorize_component(dense: _DenseComponent, frame: Frame, earlier: Frame, new: Frame) -> dict[str, Table]:
    """Return the table of each new variable, given the earlier variables and the new ones before it (chain rule)."""
    tables = {}
    parents = earlier.names
    for name, size in zip(new, new.sizes):
        shape = count_rows(frame, name, parents), size, -1
        weights = dense.weights.reshape(shape).sum(axis=2)
        entries = []
        for row in weights.tolist():
            divisor = gcd(*row)
            entries += [weight // divisor for weight in row] if divisor else [1] * size  # uniform if it has no mass
        tables[name] = Table(parents, size, entries)
        if dense.error_bounds.any():
            masses = (weights / dense.denominator).astype(float)
            bounds = _compute_conditional_error_bounds(masses, dense.error_bounds.reshape(shape).sum(axis=2))
            tables[name] = replace(tables[name], error_bounds=tuple(bounds.ravel().tolist()))
        parents += (name,)
    return tables


def _compute_conditional_error_bounds(masses: Array, bounds: Array) -> Array:
    """Return the error bound of each mass divided by the total of its row. Both arrays are (rows, states) float64."""
    totals, total_bounds = masses.sum(axis=1, keepdims=True), bounds.sum(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        probabilities = masses / totals
        shifts = np.maximum(bounds, (1 - probabilities) * bounds + probabilities * (total_bounds - bounds))
        result = np.where(totals > total_bounds, np.fmin(shifts / (totals - total_bounds), 1), 1.0)
    return np.where(total_bounds > 0, result, 0.0)


def _decompose_joint(sequence: GeneratingSequence) -> GeneratingSequence:
    """Convert a `sequence` whose rule multiplies commonalities to a sequence under ▷ with the same Bayesian joint.

    A Bayesian joint is then a product of functions on the scopes, so it factorizes along their triangulation.
    """
    frame = sequence.frame
    scopes = [get_variable_indices(frame.index, m.frame) for m in sequence.components]
    marginals = []
    for family in triangulate_scopes(scopes, np.array(frame.sizes)):
        names = [frame.names[v] for v in family]
        marginals.append(sequence.marginal(names))
        if not marginals[-1].is_bayesian:  # its parents are Bayesian, because they lie in an earlier family
            number = next(number for number, scope in enumerate(scopes, 1) if family[-1] in scope)
            raise Undefined(
                f"the joint is not Bayesian: its marginal on {names[-1]!r}, which component {number} introduces, has "
                "a focal set that is not a single point"
            )
    return GeneratingSequence(marginals)
