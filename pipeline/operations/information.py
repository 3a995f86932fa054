"""Entropy, mutual information and Kullback-Leibler divergence, in bits, from small marginals."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal, localcontext
from fractions import Fraction
from typing import Any

import numpy as np

from pipeline.belief.assignment import Assignment
from pipeline.belief.sequence import GeneratingSequence
from pipeline.errors import InputError, TooLarge, Undefined, error_context
from pipeline.numerics.exact_fallback import ExactArithmeticRequired
from pipeline.numerics.jit import Array
from pipeline.numerics.tiny_float import TinyFloat, round_to_float
from pipeline.operations.conversion import ensure_network
from pipeline.probability.network import Network
from pipeline.variables.statement import Statement, join_names

_LN_2 = math.log(2)
_MIN_FLOAT_INFORMATION = 1e-9  # below this, rounding in a table of floats could affect the first nine digits
_MIN_RELATIVE_DIFFERENCE = 1e-5  # below this fraction of two sums, their float difference loses too many digits
_DECIMAL_DIGITS = 100
_DECIMAL_ZERO = Decimal("1e-80")
_MAX_SERIES_DEVIATION = 0.01


def _compute_conditional_entropy(table: Array) -> float:
    """Return H(column | row) of a (rows, columns) table of probabilities."""
    table = np.sort(table.astype(float), axis=1)
    table = table[table[:, -1] > 0]
    smaller, largest = table[:, :-1], table[:, -1]
    rest = smaller.sum(axis=1)
    logs = np.log(largest + rest)[:, None] - np.log(smaller, where=smaller > 0, out=np.zeros_like(smaller))
    # log1p keeps the digits of an entry that is almost the whole row.
    return float((smaller * logs).sum() + (largest * np.log1p(rest / largest)).sum()) / _LN_2


def compute_network_entropy(network: Network, variables: object = None) -> float:
    """Return the entropy of `variables` by the chain rule, conditioning each only on those that it can depend on."""
    frame = network.frame if variables is None else network.frame.select_variables(variables)
    terms = []
    for family in _iter_marginal_families(network, set(frame)):
        table = network.marginal(family).values
        terms.append(_compute_conditional_entropy(table.reshape(-1, table.shape[-1])))
    return math.fsum(terms)


def _iter_marginal_families(network: Network, selected: set[str]) -> Iterator[list[str]]:
    """Yield [*boundary, v] for each selected v in topological order. `boundary` separates v from the earlier ones.

    It is the set of selected variables that v reaches through unselected ones, in the moral graph of the ancestors of
    v and of the earlier selected variables.
    """
    parents = network.graph.parents
    families_by_member: dict[str, list[str]] = defaultdict(list)  # a family is named by its child
    ancestors: set[str] = set()
    for name in filter(selected.__contains__, network.graph.topological_order()):
        stack = [name]
        while stack:
            if (child := stack.pop()) not in ancestors:
                ancestors.add(child)
                stack += parents[child]
                for member in (*parents[child], child):
                    families_by_member[member].append(child)
        reached = {name: None}
        stack = [name]
        while stack:
            for child in families_by_member[stack.pop()]:
                members = [member for member in (*parents[child], child) if member not in reached]
                reached |= dict.fromkeys(members)
                stack += [member for member in members if member not in selected]
        yield [member for member in reversed(reached) if member in selected]


def compute_sequence_entropy(sequence: GeneratingSequence, variables: object = None) -> float:
    """Return the entropy of the masses of the joint, or of its marginal on `variables`."""
    frame = sequence.frame if variables is None else sequence.frame.select_variables(variables)
    with suppress(Undefined, TooLarge):
        return compute_network_entropy(sequence.to_network(), frame)
    if not frame:
        return 0.0
    if len(frame) < len(sequence.frame) or sequence.rule != "composition":
        return _compute_mass_entropy(sequence.marginal(frame))
    first, *later = sequence.perfectize().components
    terms, known_names = [_compute_mass_entropy(first)], set(first.frame)
    for m in later:
        terms.append(_compute_mass_entropy(m, given=known_names))
        known_names.update(m.frame)
    return math.fsum(terms)


def _compute_mass_entropy(m: Assignment, given: set[str] | None = None) -> float:
    """Return H(m), or H(m) - H(m↓given)."""
    try:
        masses, batch = m.batch.masses.floats, m.batch
    except ExactArithmeticRequired:
        masses, batch = m.exact_batch.masses.floats, m.exact_batch
    groups = np.zeros(len(masses), int) if given is None else batch.project(batch.space.mask(given))[1]
    order = np.argsort(groups, kind="stable")
    rows = np.split(masses[order], np.flatnonzero(np.diff(groups[order])) + 1)
    return math.fsum(_compute_conditional_entropy(row[None]) for row in rows)


def _compute_divergence_term(p: Fraction, q: Fraction) -> Fraction:
    """Return p·ln(p/q) - p + q, which is not negative, to about 13 digits however close p is to q. q is positive."""
    if not p:
        return q
    deviation = (p - q) / q
    if abs(deviation) < _MAX_SERIES_DEVIATION:
        series = sum((-float(deviation)) ** (k - 2) / (k * (k - 1)) for k in range(2, 10))
        return _round_mantissa(q) * _round_mantissa(deviation) ** 2 * Fraction(series)
    ratio = p / q
    exponent = ratio.numerator.bit_length() - ratio.denominator.bit_length()
    log_ratio = math.log(ratio / Fraction(2) ** exponent) + exponent * _LN_2
    return _round_mantissa(p * Fraction(log_ratio) - p + q)


def _round_mantissa(number: Fraction) -> Fraction:
    """Round a fraction to a 53-bit mantissa with an unlimited exponent, so that sums need no large denominators."""
    scale = Fraction(2) ** (number.numerator.bit_length() - number.denominator.bit_length())
    return Fraction(float(number / scale)) * scale


def compute_mutual_information(network: Network, statement: Statement) -> float | TinyFloat:
    """Return I(x; y | z). It is 0.0 only if the identity holds on the numbers as given."""
    parts = statement.get_set_indices(network.frame.index)
    x, y, z = statement.x, statement.y, statement.z
    if network.graph.separated(x, y, z):
        return 0.0
    entropies = [compute_network_entropy(network, names) for names in (x + z, y + z, x + y + z, z)]
    information = entropies[0] + entropies[1] - entropies[2] - entropies[3]
    if information > max(_MIN_RELATIVE_DIFFERENCE * entropies[2], _MIN_FLOAT_INFORMATION):
        return information
    if network.check(statement).independent:
        return 0.0
    with error_context(f"'{statement}'"):
        sides = network.batch.get_exact_model(0).compute_sides(parts)
    total, nats = sides.k.sum(), Fraction()
    for ijk, k, ik, jk in np.broadcast(*sides):
        if ik and jk:
            nats += _compute_divergence_term(Fraction(ijk, total), Fraction(ik * jk, k * total))
    return round_to_float(nats / Fraction(_LN_2))


def compute_kl_divergence(p: Network | GeneratingSequence, q: Network | GeneratingSequence) -> float | TinyFloat:
    """Compute the Kullback-Leibler divergence Σ p·log2(p/q) of two models, without building a joint.

    Parameters
    ----------
    p, q : Network or GeneratingSequence
        Models with the same variables and states, in any order. Their graphs may differ. A sequence must have a
        Bayesian joint.

    Returns
    -------
    float
        The divergence in bits. It is infinite if q gives probability 0 to a point to which p does not.
        If the graphs differ, a divergence below 1e-80 is returned as 0.

    Raises
    ------
    Undefined
        If the joint of a sequence is not Bayesian.

    Examples
    --------
    >>> fair, certain = (Network({"coin": 2}, tables={"coin": row}) for row in ([0.5, 0.5], [1, 0]))
    >>> round(compute_kl_divergence(certain, fair), 12), compute_kl_divergence(fair, certain)
    (1.0, inf)
    """
    p, q = ensure_network(p, "p"), ensure_network(q, "q")
    _validate_same_frame(p, q)
    nats, names_with_other_parents = Fraction(), []
    for name, table in q.tables.items():
        family = [*table.parents, name]
        probabilities, q_entries = p.marginal(family).values, _arrange_table(q, name, p, family)
        if ((probabilities != 0) & (q_entries == 0)).any():
            return math.inf
        if set(table.parents) != set(p.tables[name].parents):
            names_with_other_parents.append(name)
            continue
        row_probabilities = probabilities.sum(axis=-1, keepdims=True)
        for weight, p_entry, q_entry in np.broadcast(row_probabilities, _arrange_table(p, name, p, family), q_entries):
            if weight and p_entry != q_entry:
                nats += Fraction(weight) * _compute_divergence_term(p_entry, q_entry)
    if names_with_other_parents:
        nats += _compute_expected_log_ratio(p, q, names_with_other_parents)
    return round_to_float(max(nats, Fraction()) / Fraction(_LN_2))


def _validate_same_frame(p: Network, q: Network) -> None:
    for label, model, other in (("p", p, q), ("q", q, p)):
        if extra_names := [name for name in model.frame if name not in other.frame]:
            raise InputError(f"p and q must have the same variables, but only {label} has {extra_names[0]!r}")
    for name, states in p.frame.items():
        if set(states) != set(q.frame[name]):
            raise InputError(
                f"p and q must have the same states, but {name!r} has {join_names(states)} in p and "
                f"{join_names(q.frame[name])} in q"
            )


def _arrange_table(network: Network, name: str, reference: Network, axes: Sequence[str]) -> Array:
    """Return the table of `name` in fractions, with these `axes` and with the states ordered as in `reference`."""
    family = [*network.tables[name].parents, name]
    entries = np.array(network.tables[name].rows(), object).reshape([len(network.frame[v]) for v in family])
    state_orders = [[network.frame[v].index(state) for state in reference.frame[v]] for v in family]
    return entries[np.ix_(*state_orders)].transpose([family.index(v) for v in axes])


def _compute_expected_log_ratio(p: Network, q: Network, names: Iterable[str]) -> Fraction:
    """Return Σ over `names` of E_p[ln p(v | its parents in p) - ln q(v | its parents in q)]. q must dominate p."""
    tables = []
    for name in names:
        for sign, network in ((1, p), (-1, q)):
            family = [*network.tables[name].parents, name]
            tables.append((sign, family, _arrange_table(network, name, p, family)))

    def iter_terms(exact: bool) -> Iterator[tuple[Any, Fraction]]:
        """Yield pairs of a signed probability and the entry whose logarithm it multiplies."""
        for sign, family, entries in tables:
            probabilities = p.marginal(family, exact).values
            yield from ((sign * weight, entry) for weight, entry in np.broadcast(probabilities, entries) if weight)

    terms = [
        float(weight) * (math.log(entry.numerator) - math.log(entry.denominator)) for weight, entry in iter_terms(False)
    ]
    if abs(total := math.fsum(terms)) > _MIN_RELATIVE_DIFFERENCE * max(math.fsum(map(abs, terms)), 1):
        return Fraction(total)
    with localcontext(prec=_DECIMAL_DIGITS):
        nats = Decimal()
        for weight, entry in iter_terms(True):
            nats += Decimal(weight.numerator) / weight.denominator * (Decimal(entry.numerator) / entry.denominator).ln()
    return Fraction(nats) if abs(nats) > _DECIMAL_ZERO else Fraction()
