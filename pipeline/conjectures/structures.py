"""Independence structures, their types, and their closure under permutation and intersection.

A structure is the set of elementary statements that hold. A type is a structure up to a permutation of the variables.
An array of structures is (structures, bytes) uint8, with a bit for each statement of `get_elementary_statements`.
"""

from functools import lru_cache
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.conjectures.evaluator import Bits, Mask, pack_bits, unpack_bits
from pipeline.conjectures.instances import compute_statement_codes, encode_statements
from pipeline.variables.batch import StatementBatch, count_statements, enumerate_statements

MAX_CLOSURE_VARIABLES = 4  # on five variables, a closure can have billions of structures
_CHUNK_BITS = 2**20


def get_elementary_statements(variable_count: int) -> StatementBatch:
    return enumerate_statements("elementary", variable_count)


def unpack_structures(structures: Bits, variable_count: int) -> Mask:
    """Return (structures, statements) bool: which statements hold."""
    return unpack_bits(structures, count_statements("elementary", variable_count))


def format_structures(structures: Bits, variable_count: int, max_statements: int | None = None) -> list[str]:
    """Format each structure with the variables numbered from 1, truncated after `max_statements`.

    >>> format_structures(np.array([[0b100001], [0]], np.uint8), 3)
    ['1⊥2; 2⊥3|1', 'none']
    """
    statements = get_elementary_statements(variable_count)
    labels = np.empty(statements.count, object)
    for row in range(statements.count):
        x, y, z = (",".join(str(variable + 1) for variable in side) for side in statements.get_set_indices(row))
        labels[row] = f"{x}⊥{y}|{z}" if z else f"{x}⊥{y}"

    def format_structure(structure: Bits) -> str:
        members = labels[unpack_bits(structure, len(labels))]
        text = "; ".join(members[:max_statements]) or "none"
        return f"{text}; … {len(members):,} in all" if max_statements and len(members) > max_statements else text

    return [format_structure(structure) for structure in structures]


def find_unique_rows(rows: Bits) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return `index` and `inverse` as `np.unique(rows, axis=0)` does, but faster.

    This sorts. `find_distinct_rows` hashes, which is slower if most rows are distinct, as they are here.
    """
    padded = np.zeros((len(rows), max(8, rows.shape[1])), np.uint8)
    padded[:, : rows.shape[1]] = rows
    keys = padded.view(">u8").astype(np.uint64) if padded.shape[1] == 8 else padded.view(f"V{padded.shape[1]}")
    _, index, inverse = np.unique(keys.ravel(), return_index=True, return_inverse=True)
    return index, inverse


@lru_cache(maxsize=256)
def _compute_statement_permutation(order: tuple[int, ...]) -> NDArray[np.intp]:
    """Return the old index of each statement when the variable `order[v]` is renamed to v."""
    statements = get_elementary_statements(len(order))
    x, y, z = sum((statements.masks[0].T >> new & 1) << old for new, old in enumerate(order))  # type: ignore[misc]
    codes = compute_statement_codes(statements, len(order))
    by_code = np.argsort(codes)
    return by_code[codes[by_code].searchsorted(encode_statements(x, y, z, len(order)))]


def permute_variables(structures: Bits, order: tuple[int, ...]) -> Bits:
    """Return the structures with each variable `order[v]` renamed to v."""
    return pack_bits(unpack_structures(structures, len(order)).take(_compute_statement_permutation(order), axis=1))


def compute_orbits(structures: Bits, variable_count: int) -> Bits:
    """Return the distinct images of `structures` under all permutations of the variables."""
    if variable_count < 2:
        return structures[:1]
    images = np.concatenate([permute_variables(structures, order) for order in permutations(range(variable_count))])
    return images[find_unique_rows(images)[0]]


def compute_types(structures: Bits, variable_count: int) -> Bits:
    """Return the canonical form of each structure: a permutation of it that all structures of its type share.

    >>> single_statements = np.array([[0b1], [0b100], [0b10]], np.uint8)  # 1⊥2, 1⊥3 and 1⊥2|3
    >>> format_structures(compute_types(single_statements, 3), 3)
    ['1⊥2', '1⊥2', '1⊥2|3']
    """
    if variable_count < 3 or not len(structures):
        return structures
    chunk_size = max(1, _CHUNK_BITS // count_statements("elementary", variable_count))
    chunks = (structures[start : start + chunk_size] for start in range(0, len(structures), chunk_size))
    return np.concatenate([_compute_canonical_forms(chunk, variable_count) for chunk in chunks])


def _compute_canonical_forms(structures: Bits, variable_count: int) -> Bits:
    """Fill each position in turn with a variable of the highest score, and branch on ties.

    A score does not depend on the order of the remaining variables. So all structures of a type reach the same few
    candidates, of which the first is the canonical form.
    """
    structure_indices = np.arange(len(structures))
    candidates = unpack_structures(structures, variable_count)
    for position in range(variable_count - 1):
        scores = candidates @ _compute_score_weights(variable_count, position)
        is_best = scores == scores.max(axis=1, keepdims=True)
        branches = []
        for variable, selected in enumerate(is_best.T, position):
            order = (*range(position), variable, *(v for v in range(position, variable_count) if v != variable))
            branches.append(candidates[selected].take(_compute_statement_permutation(order), axis=1))
        structure_indices = np.concatenate([structure_indices[selected] for selected in is_best.T])
        candidates = np.concatenate(branches)
        # A symmetric structure reaches the same candidate along many branches.
        index_bytes = structure_indices.astype(">u4")[:, None].view(np.uint8)
        unique, _ = find_unique_rows(np.hstack([index_bytes, pack_bits(candidates)]))
        structure_indices, candidates = structure_indices[unique], candidates[unique]
    return pack_bits(candidates[structure_indices.searchsorted(np.arange(len(structures)))])


@lru_cache(maxsize=64)
def _compute_score_weights(variable_count: int, fixed_count: int) -> NDArray[np.float64]:
    """Return (statements, remaining variables): what each statement adds to the score of each remaining variable.

    A weight is a hash of the roles of that variable and of the first `fixed_count` variables, and of the size of the
    conditioning set. The weights are small integers, so their sums are exact. Those of x and y are the largest.
    """
    x, y, z = get_elementary_statements(variable_count).masks[0].T[:, :, None]
    remaining = np.arange(fixed_count, variable_count)
    fixed_mask = (1 << fixed_count) - 1
    context = (((x | y) & fixed_mask) << fixed_count | z & fixed_mask) * variable_count + np.bitwise_count(z)
    hashed = (context.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    hashed = (hashed ^ hashed >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9) >> np.uint64(44)
    in_x_or_y = (x | y) >> remaining & 1
    in_z = z >> remaining & 1
    return (hashed + 1.0) * (1021 * in_x_or_y + in_z)


def compute_closure(structures: Bits, variable_count: int) -> Bits:
    """Return the closure of `structures` under permutation and intersection.

    A relation that allows `structures` allows their closure, because a statement holds in the product of two
    independent models exactly when it holds in both.

    >>> len(compute_closure(np.array([[0b1111]], np.uint8), 3))  # variable 1 is independent of the other two
    7
    """
    if variable_count > MAX_CLOSURE_VARIABLES:
        raise ValueError(f"variable_count must be at most {MAX_CLOSURE_VARIABLES}, got {variable_count}")
    generators = to_integers(compute_orbits(structures, variable_count))
    is_reached = np.zeros(2 ** count_statements("elementary", variable_count), bool)
    closure = generators[:0]
    # Large structures come first, because most of the others are their intersections.
    for generator in generators[np.argsort(np.bitwise_count(generators))[::-1]].tolist():
        if not is_reached[generator]:
            intersections = np.append(closure & generator, np.uint32(generator))
            new = np.unique(intersections[~is_reached[intersections]])
            is_reached[new] = True
            closure = np.append(closure, new)
    return from_integers(np.sort(closure), variable_count)


def to_integers(structures: Bits) -> NDArray[np.uint32]:
    """Convert each structure on up to four variables to one integer."""
    padded = np.zeros((len(structures), 4), np.uint8)
    padded[:, : structures.shape[1]] = structures
    return padded.view("<u4").ravel()


def from_integers(integers: NDArray[Any], variable_count: int) -> Bits:
    """Invert `to_integers`."""
    byte_count = -(-count_statements("elementary", variable_count) // 8)
    return integers.astype("<u4")[:, None].view(np.uint8)[:, :byte_count].copy()
