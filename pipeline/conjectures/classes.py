"""Classify independence structures: semigraphoid, graphoid, DAG, probabilistic and others."""

from collections.abc import Iterable
from functools import cache
from itertools import combinations

import numpy as np

from pipeline.conjectures.evaluator import Bits, Mask, PackedVerdicts, evaluate_formula
from pipeline.conjectures.instances import enumerate_instances
from pipeline.conjectures.standard import PROBABILISTIC_RULES, SEMIGRAPHOID_RULES, STRUCTURAL_RULES, read_formula
from pipeline.conjectures.structures import from_integers, get_elementary_statements, unpack_structures
from pipeline.graphs.batch import Dags

CLASSES = {
    "semigraphoid": "obeys decomposition, weak union and contraction",
    "graphoid": "is a semigraphoid that obeys intersection",
    "compositional": "is a graphoid that obeys composition",
    "dag": "some DAG has exactly these separations",
    "structural": "some supermodular function has exactly these independences",
    "probabilistic": "some discrete distribution has exactly these independences",
}
MAX_CLASSIFIED_VARIABLES = 4  # with more variables, no known rules decide `structural` and `probabilistic`

# The axioms on elementary statements, which have far fewer instances than the axioms on sets.
_SEMIGRAPHOID = "a _|_ b | K and a _|_ c | K, b => a _|_ c | K and a _|_ b | K, c"
_INTERSECTION = "a _|_ b | K, c and a _|_ c | K, b => a _|_ b | K"
_COMPOSITION = "a _|_ b | K and a _|_ c | K => a _|_ b | K, c"
_CHUNK_SIZE = 2**22


def check_formulas(structures: Bits, variable_count: int, formulas: Iterable[str], where: Mask | None = None) -> Mask:
    """Return (structures,) bool: which satisfy all `formulas`. The result is False wherever `where` is False."""
    statements = get_elementary_statements(variable_count)
    satisfies = np.ones(len(structures), bool) if where is None else where.copy()
    for formula in formulas:
        instances = enumerate_instances(read_formula(formula), variable_count)
        satisfies[satisfies] = ~evaluate_formula(instances, statements, PackedVerdicts(structures[satisfies])).refuted
    return satisfies


@cache
def enumerate_semigraphoids(variable_count: int) -> Bits:
    """Return all semigraphoids on up to four variables, sorted by `to_integers`. Every set of statements is tested.

    >>> len(enumerate_semigraphoids(3))
    22
    """
    subset_count = 2 ** get_elementary_statements(variable_count).count
    chunks = []
    for start in range(0, subset_count, _CHUNK_SIZE):
        integers = np.arange(start, min(start + _CHUNK_SIZE, subset_count), dtype=np.uint32)
        candidates = from_integers(integers, variable_count)
        chunks.append(candidates[check_formulas(candidates, variable_count, SEMIGRAPHOID_RULES)])
    return np.concatenate(chunks)


def enumerate_probabilistic_structures(variable_count: int) -> Bits:
    """Return the structures of all discrete distributions on up to four variables."""
    semigraphoids = enumerate_semigraphoids(variable_count)
    return semigraphoids[check_formulas(semigraphoids, variable_count, STRUCTURAL_RULES | PROBABILISTIC_RULES)]


def classify_structures(structures: Bits, variable_count: int) -> dict[str, Mask | None]:
    """Map each name in CLASSES to a boolean mask over `structures`, or to None if there are too many variables.

    >>> parity = np.array([[0b010101]], np.uint8)  # 1⊥2, 1⊥3 and 2⊥3
    >>> [name for name, mask in classify_structures(parity, 3).items() if mask[0]]
    ['semigraphoid', 'graphoid', 'structural', 'probabilistic']
    """
    semigraphoid = check_formulas(structures, variable_count, [_SEMIGRAPHOID])
    graphoid = check_formulas(structures, variable_count, [_INTERSECTION], semigraphoid)
    compositional = check_formulas(structures, variable_count, [_COMPOSITION], graphoid)
    dag = compositional.copy()
    if variable_count > 2:
        statements = get_elementary_statements(variable_count)
        candidates = np.flatnonzero(compositional)
        chunk_size = max(1, _CHUNK_SIZE // statements.count)
        for start in range(0, len(candidates), chunk_size):
            rows = candidates[start : start + chunk_size]
            holds = unpack_structures(structures[rows], variable_count)
            dag[rows] = (_build_candidate_dags(holds, variable_count).separated(statements) == holds).all(axis=1)
    structural = probabilistic = None
    if variable_count <= MAX_CLASSIFIED_VARIABLES:
        structural = check_formulas(structures, variable_count, STRUCTURAL_RULES, semigraphoid)
        probabilistic = check_formulas(structures, variable_count, PROBABILISTIC_RULES, structural)
    return dict(zip(CLASSES, (semigraphoid, graphoid, compositional, dag, structural, probabilistic)))


def _build_candidate_dags(holds: Mask, node_count: int) -> Dags:
    """Return a DAG for each row of `holds` that has exactly those separations if any DAG has them.

    Two nodes are adjacent if no set separates them. The path a – c – b is a collider exactly when c is outside a set
    that separates a from b. These two facts determine the separations. The edges are oriented by repeatedly removing
    a node that can be a sink.
    """
    structure_count = len(holds)
    nodes, rows = np.arange(node_count), np.arange(structure_count)
    holds_by_pair = holds.reshape(structure_count, -1, 2 ** (node_count - 2))
    conditioning_sets = get_elementary_statements(node_count).masks[0][:, 2].reshape(holds_by_pair.shape[1:])
    adjacent = np.zeros((structure_count, node_count, node_count), bool)
    outside_separator = np.zeros((structure_count, node_count, node_count, node_count), bool)  # by [row, a, b, c]
    for pair, (a, b) in enumerate(combinations(range(node_count), 2)):
        adjacent[:, a, b] = adjacent[:, b, a] = ~holds_by_pair[:, pair].any(axis=1)
        separator = conditioning_sets[pair][holds_by_pair[:, pair].argmax(axis=1)]
        outside_separator[:, a, b] = outside_separator[:, b, a] = separator[:, None] >> nodes & 1 == 0
    nonadjacent = ~adjacent & (nodes[:, None] != nodes)
    is_parent = np.zeros_like(adjacent)
    remaining = np.ones((structure_count, node_count), bool)
    for _ in nodes:
        remaining_pairs = nonadjacent & remaining[:, :, None] & remaining[:, None, :]
        unshielded = remaining_pairs[..., None] & adjacent[:, :, None] & adjacent[:, None]
        is_collider_parent = (unshielded & outside_separator).any(axis=(2, 3))
        is_noncollider = (unshielded & ~outside_separator).any(axis=(1, 2))
        sink = (remaining & ~is_collider_parent & ~is_noncollider).argmax(axis=1)
        is_parent[rows, sink] |= adjacent[rows, sink]
        adjacent[rows, sink] = adjacent[rows, :, sink] = remaining[rows, sink] = False
    offsets = np.append(0, np.cumsum(is_parent.sum(axis=2)))
    return Dags(node_count, node_count, offsets, np.nonzero(is_parent)[2].astype(np.int32))
