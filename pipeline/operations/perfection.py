"""Perfect sequences, in which every component is a marginal of the joint."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from pipeline.belief.assignment import Assignment, derive_assignment
from pipeline.belief.batch import Assignments
from pipeline.belief.operators import compose
from pipeline.belief.ordering import compute_sweep_width
from pipeline.belief.rules import RULES
from pipeline.belief.sequence import GeneratingSequence
from pipeline.errors import InputError, Undefined
from pipeline.graphs.hypergraph import iter_covering_indices
from pipeline.numerics.jit import Array
from pipeline.operations.conversion import build_bayesian_assignment
from pipeline.probability.network import Network
from pipeline.variables.frame import Frame, get_variable_indices

_MAX_SWEEP_BITS = 8  # above this `compute_sweep_width`, a Bayesian sequence is marginalized faster as a network


def check_perfection(sequence: GeneratingSequence) -> bool | None:
    """Return whether each component is a marginal of the joint, or None if the error bounds leave it open."""
    if RULES[sequence.rule].preserves_first:
        marginals = _iter_perfect_components(sequence)
    else:
        marginals = (sequence.marginal(m.frame) for m in sequence.components)
    verdict: bool | None = True
    for marginal, m in zip(marginals, sequence.components):
        is_equal = marginal == m
        if is_equal is False:
            return False
        verdict = verdict and is_equal
    return verdict


def perfectize_sequence(sequence: GeneratingSequence) -> GeneratingSequence:
    """Return the perfect sequence with the same scopes and the same joint."""
    if not RULES[sequence.rule].preserves_first:
        raise InputError(
            f"a sequence with the rule {sequence.rule!r} cannot be perfectized, because a later component changes the "
            "marginal of earlier ones; if its joint is Bayesian, convert it to a network first"
        )
    return GeneratingSequence(_iter_perfect_components(sequence), sequence.rule)


def _iter_perfect_components(sequence: GeneratingSequence) -> Iterator[Assignment]:
    """Yield the marginal of the joint on each scope, as (m1 ▷ … ▷ mi-1)↓S ▷ mi."""
    if sequence.rule == "non-interactive":  # it is defined only if each component is projective with the joint so far
        sequence.marginal(sequence.frame.names[:1])
        yield from sequence.components
        return
    if sequence.rule == "probabilistic":
        sequence.to_network()  # raises Undefined unless each component dominates the joint before it
    covering_indices = list(iter_covering_indices([m.frame.names for m in sequence.components]))
    network = _convert_wide_sequence(sequence) if None in covering_indices else None
    first, *later = sequence.components
    perfect_components, known_names = [first], set(first.frame)
    yield first
    for m, covering_index in zip(later, covering_indices[1:]):
        shared = m.frame.select_variables([name for name in m.frame if name in known_names])
        if covering_index is not None:
            source = perfect_components[covering_index]
        else:
            source = _compute_network_marginal(network, shared) if network else sequence.marginal(shared)
        perfect_components.append(derive_assignment(m.frame, partial(_replace_marginal, shared.names), [source, m]))
        perfect_components[-1].short_form = m.short_form
        known_names.update(m.frame)
        yield perfect_components[-1]


def _replace_marginal(shared: tuple[str, ...], source: Assignments, m: Assignments) -> Assignments:
    """Return source↓shared ▷ m, over the space of `m`."""
    marginal = source.marginal(source.space.mask(shared)).to_minimal_space()
    return compose(marginal.to_space(m.space), m)


def _convert_wide_sequence(sequence: GeneratingSequence) -> Network | None:
    """Return the network of `sequence` if it is Bayesian and its sweep width exceeds _MAX_SWEEP_BITS, or else None."""
    order = range(len(sequence.components))
    if compute_sweep_width(sequence.to_batch(), order, kept=[]) > _MAX_SWEEP_BITS:
        with suppress(Undefined):
            return sequence.to_network()
    return None


def _compute_network_marginal(network: Network, frame: Frame) -> Assignment:
    model = network.batch.get_exact_model(0)
    kept = get_variable_indices(network.frame.index, frame)
    weights = model.compute_marginal(kept).ravel()
    totals = np.full(len(weights), weights.sum(), object)
    ancestors = [network.frame.names[family[-1]] for family in model.list_families(kept)]
    error_bounds = _compute_marginal_error_bounds(network, ancestors, (weights / totals).astype(float))
    return build_bayesian_assignment(frame, weights, totals, error_bounds)


def _compute_marginal_error_bounds(network: Network, ancestors: list[str], probabilities: Array) -> Array:
    """Return an error bound for the `probabilities` of a marginal that depends on the tables of `ancestors`.

    It is the smaller of two bounds. The total variation is at most the sum of the largest error of a row in each table.
    Each term of a probability is a product of one entry of each table, so the relative errors of positive entries
    multiply, and only the errors of zero entries are absolute.
    """
    absolute_error = zero_entry_error = log_growth = 0.0
    for name in ancestors:
        table = network.tables[name]
        if table.error_bounds:
            entries = np.array(table.rows(), float)
            bounds = np.reshape(table.error_bounds, entries.shape)
            absolute_error += bounds.sum(axis=1).max()
            zero_entry_error += np.where(entries > 0, 0, bounds).sum(axis=1).max()
            log_growth += np.log1p((bounds[entries > 0] / entries[entries > 0]).max())
    with np.errstate(all="ignore"):
        relative_bounds = probabilities * np.expm1(log_growth) + np.expm1(zero_entry_error) * np.exp(log_growth)
    return np.fmin(relative_bounds, min(absolute_error, 1))
