"""Candidates for shrinking a generating sequence."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import combinations, permutations, product

from pipeline.belief.assignment import Assignment
from pipeline.belief.combining import compose
from pipeline.belief.sequence import GeneratingSequence
from pipeline.errors import InputError, Undefined
from pipeline.generators.families import FAMILIES, is_in_family
from pipeline.model_types.simple_numbers import compute_common_denominator, iter_simplifications
from pipeline.variables.frame import Frame
from pipeline.variables.statement import Statement

NamedPoint = dict[str, str]


def measure_size(sequence: GeneratingSequence) -> tuple[int, ...]:
    """Return the key that shrinking minimizes. One and two components tie, because a pair is easier to shrink."""
    focal = [m.focal_sets for m in sequence.components]
    return (
        len(sequence.frame),
        sum(sequence.frame.sizes),
        max(2, len(focal)),
        max(len(m.frame) for m in sequence.components),
        sum(map(len, focal)),
        sum(len(m.frame) for m in sequence.components),
        sum(len(points) for sets in focal for points in sets),
        sum(compute_common_denominator(sets.values()) for sets in focal),
    )


def _build_normalized(
    m: Assignment, states: dict[str, tuple[str, ...]], focal: list[tuple[list[NamedPoint], Fraction]]
) -> Assignment | None:
    focal = [(points, mass) for points, mass in focal if points]
    total = sum(mass for _, mass in focal)
    rows = [([[point[name] for name in states] for point in points], mass / total) for points, mass in focal]
    return Assignment(states, rows, m.exact) if states and total else None


def _list_focal_sets(m: Assignment) -> list[tuple[list[NamedPoint], Fraction]]:
    return [([dict(zip(m.frame, point)) for point in points], mass) for points, mass in m.list_focal_sets()]


def _map_states(m: Assignment, name: str, state_map: dict[str, str]) -> Assignment | None:
    """Map the states of `name`, and drop the points of unmapped states. Drop the variable if one state remains."""
    if name not in m.frame.index:
        return m
    remaining = tuple(state for state in m.frame[name] if state in state_map.values())
    states = {
        v: remaining if v == name else variable_states
        for v, variable_states in m.frame.items()
        if v != name or len(remaining) > 1
    }
    moved = [
        ([p | {name: state_map[p[name]]} for p in points if p[name] in state_map], mass)
        for points, mass in _list_focal_sets(m)
    ]
    return _build_normalized(m, states, moved)


def _fuse_variables(m: Assignment, frame: Frame, a: str, b: str) -> Assignment | None:
    """Replace the variables `a` and `b` by one variable `a`, with a state for each pair of their states."""
    if a not in m.frame.index and b not in m.frame.index:
        return m
    pairs = {pair: str(number) for number, pair in enumerate(product(frame[a], frame[b]))}

    def map_point(point: NamedPoint) -> list[NamedPoint]:
        return [point | {a: new} for (s, t), new in pairs.items() if (point.get(a, s), point.get(b, t)) == (s, t)]

    states = {v: variable_states for v, variable_states in m.frame.items() if v != b} | {a: tuple(pairs.values())}
    return _build_normalized(
        m, states, [([q for p in points for q in map_point(p)], mass) for points, mass in _list_focal_sets(m)]
    )


def _iter_state_reductions(sequence: GeneratingSequence) -> Iterator[list[Assignment | None]]:
    components = sequence.components
    for name, variable_states in reversed(list(sequence.frame.items())):
        for state_map in [
            dict.fromkeys(variable_states, variable_states[0]),
            *({state: state} for state in variable_states),
        ]:
            yield [_map_states(m, name, state_map) for m in components]
    for name, variable_states in sequence.frame.items():
        for removed, kept in permutations(variable_states, 2) if len(variable_states) > 2 else ():
            for target in ({removed: kept}, {}):
                yield [
                    _map_states(m, name, {s: s for s in variable_states if s != removed} | target) for m in components
                ]


def _iter_component_reductions(m: Assignment) -> Iterator[Assignment | None]:
    states, focal = dict(m.frame), _list_focal_sets(m)
    yield None
    for name, variable_states in states.items():
        yield _map_states(m, name, dict.fromkeys(variable_states, variable_states[0]))
    chunk_size = len(focal) // 2
    while chunk_size:
        for start in range(0, len(focal), chunk_size):
            yield _build_normalized(m, states, focal[:start] + focal[start + chunk_size :])
        chunk_size //= 2
    for index, (points, mass) in enumerate(focal):
        for point in points:
            yield _build_normalized(
                m, states, [*focal[:index], ([p for p in points if p != point], mass), *focal[index + 1 :]]
            )
    for masses in iter_simplifications([mass for _, mass in focal]):
        yield _build_normalized(m, states, [(points, mass) for (points, _), mass in zip(focal, masses)])


def _iter_regroupings(sequence: GeneratingSequence, statements: Sequence[Statement]) -> Iterator[list[Assignment]]:
    """Yield the marginals on a statement's two sides, the marginal on all statements, and merges of two components."""
    components = list(sequence.components)
    with suppress(InputError, Undefined):
        for s in statements:
            yield [sequence.marginal(s.x + s.z), sequence.marginal(s.y + s.z)]
        if needed := {name: None for s in statements for name in s.x + s.y + s.z}:
            yield [sequence.marginal(needed)]
    for i, j in permutations(range(len(components)), 2):
        if set(components[j].frame) <= set(components[i].frame):
            with suppress(InputError, Undefined):
                merged = compose(components[i], components[j], rule=sequence.rule)
                yield [merged if k == i else m for k, m in enumerate(components) if k != j]


def _iter_component_lists(
    sequence: GeneratingSequence, statements: Sequence[Statement]
) -> Iterator[Sequence[Assignment | None]]:
    components = list(sequence.components)
    yield from _iter_state_reductions(sequence)
    for index in reversed(range(len(components))):
        for changed in _iter_component_reductions(components[index]):
            yield [*components[:index], changed, *components[index + 1 :]]
    yield from _iter_regroupings(sequence, statements)
    for a, b in dict.fromkeys(pair for s in statements for pair in combinations(s.z, 2)):
        yield [_fuse_variables(m, sequence.frame, a, b) for m in components]


def _is_projective(sequence: GeneratingSequence) -> bool:
    """Return whether each component is projective with the composition of the earlier ones."""
    for index, m in enumerate(sequence.components[1:], 1):
        prefix = GeneratingSequence(sequence.components[:index])
        shared = [name for name in m.frame if name in prefix.frame.index]
        if shared and m.projective(prefix.marginal(shared)) is False:
            return False
    return True


def get_invariants(sequence: GeneratingSequence) -> set[str]:
    """Return the rule, each family that contains all components, and "projective" where that holds and matters."""
    families = {family for family in FAMILIES if all(is_in_family(family, m) for m in sequence.components)}
    projective = sequence.rule != "dempster" and _is_projective(sequence)
    return {sequence.rule, *families, *["projective"] * projective}


def iter_candidates(sequence: GeneratingSequence, statements: Sequence[Statement]) -> Iterator[GeneratingSequence]:
    """Yield smaller sequences. If a change breaks projectivity, use the marginals of the new joint instead."""
    projective = "projective" in get_invariants(sequence)
    for components in _iter_component_lists(sequence, statements):
        with suppress(InputError):
            smaller = GeneratingSequence([m for m in components if m is not None], sequence.rule)
            if projective and not _is_projective(smaller):
                composed = GeneratingSequence(smaller.components)
                smaller = GeneratingSequence([composed.marginal(m.frame) for m in smaller.components], sequence.rule)
            yield smaller
