"""The three criteria for many statements X ⊥ Y | Z, on marginals that the statements share."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from pipeline.belief.lattice_kernels import (
    COUNT,
    FIRST_ROW,
    FIRST_WORD,
    JOINT,
    PROBED,
    WIDTH,
    Lattice,
    Marginal,
    Tiling,
    add_joint,
    add_marginal,
    get_marginal,
    project_tile,
    project_tiles,
)
from pipeline.belief.mass_kernels import (
    Number,
    add_numbers,
    compare_to_zero,
    load_number,
    multiply_numbers,
    subtract_numbers,
)
from pipeline.belief.set_kernels import ONE, ZERO
from pipeline.numerics.hash_kernels import GOLDEN_GAMMA, mix_bits
from pipeline.numerics.jit import Array, inline, kernel, subroutine
from pipeline.numerics.outcomes import FAILS, HOLDS, INDETERMINATE, TOO_LARGE
from pipeline.numerics.residue_kernels import PRIME, multiply_residues, reduce_residue, subtract_products

_PROBES_PER_ROUND = 4  # `_compute_probe_round` is unrolled for this number
_FULL_TILE_PROBES = 16  # up to this index, every second probe is a focal set's whole intersection with one tile
_MAX_SUMMED_RESIDUES = 4096  # a sum of this many residues fits in 64 bits
# Adding this to an integer below 2^51 moves it to the float's low bits, a conversion that any processor vectorises.
_SHIFT = 1.5 * 2.0**52
_SHIFT_BITS = int(np.float64(_SHIFT).view(np.int64))


class Plan(NamedTuple):
    """The marginals that a list of statements needs. An *id* is the index of a marginal in `scopes`."""

    scopes: Array  # (ids,) int64 masks
    finer: Array  # (ids, variables) uint32: the id of the scope with that variable added, else the scope's own
    ids: Array  # (models or 1, statements, 4) uint32: the ids of XYZ, XZ, YZ and Z
    order: Array  # (statements,) uint32: the order of evaluation


class Probes(NamedTuple):
    """Sets at which commonalities are compared first, because that refutes most statements cheaply.

    Each lies in one tile. Most are single points, which work best unless the focal sets are dense.
    """

    tiles: Array  # (probes,) int64: a tile of the joint
    words: Array  # (probes,) uint64: the points in it
    commonalities: Array  # (probes, slots) float64: residues, computed up to the slot's `PROBED` count


class Scratch(NamedTuple):
    slots: Array  # (ids,) int64: the lattice slot of each marginal, or 0 if it is not stored
    table: Array  # a hash table for the joint's focal sets
    targets: Array  # (focal sets of the joint,) uint32
    tile_map: Array  # (2, tiles) uint32
    words: Array  # (tiles + 1, block) uint64: a block of sets by tile, and then a hash for each
    terms: Array  # (2, block) float64: the floats and residues of their masses


@inline
def _is_rectangular(xyz: Marginal, xz: Marginal, yz: Marginal, tiling: Tiling, tile_map: Array) -> bool:
    """Whether each focal set C of m_XYZ is C↓XZ ⊗ C↓YZ."""
    tiles = xyz.sets.shape[1]
    if tiles > 1:
        project_tiles(tiling, xyz.scope, xz.scope, tile_map[0])
        project_tiles(tiling, xyz.scope, yz.scope, tile_map[1])
    for c in range(len(xyz.sets)):
        a, b = xz.images[xyz.origins[c]], yz.images[xyz.origins[c]]
        difference = xyz.sets[c, 0] ^ xz.sets[a, 0] & yz.sets[b, 0]
        w = ONE
        while w < uint64(tiles):
            difference |= xyz.sets[c, w] ^ xz.sets[a, tile_map[0, w]] & yz.sets[b, tile_map[1, w]]
            w += ONE
        if difference:
            return False
    return True


@inline
def _check_factorization(xyz: Marginal, xz: Marginal, yz: Marginal, z: Marginal) -> int:
    """Return the outcome of m_XYZ(C)·m_Z(C↓Z) = m_XZ(C↓XZ)·m_YZ(C↓YZ) for all focal sets C of m_XYZ.

    If those are rectangular, m_XZ ▷ m_YZ gives them the same masses. These sum to 1, so it has no other focal sets.
    """
    result = HOLDS
    for c in range(len(xyz.sets)):
        focal = xyz.origins[c]
        left = multiply_numbers(load_number(xyz.masses, c), load_number(z.masses, z.images[focal]))
        right = multiply_numbers(load_number(xz.masses, xz.images[focal]), load_number(yz.masses, yz.images[focal]))
        outcome = compare_to_zero(subtract_numbers(left, right))
        if outcome == FAILS:
            return FAILS
        result = max(result, outcome)
    return result


@subroutine
def _choose_probes(lattice: Lattice, probes: Probes, probe_count: int) -> None:
    """Fill `probes` with pseudo-random subsets of the joint's focal sets."""
    sets = get_marginal(lattice, int64(JOINT)).sets
    count, tiles = sets.shape
    for probe in range(probe_count):
        sequence_value = uint64(probe + 1) * GOLDEN_GAMMA  # a low-discrepancy sequence in the upper bits
        focal = int64(sequence_value >> uint64(33)) * count >> 31
        random_bits = int64(mix_bits(sequence_value) >> uint64(34))
        tile = (random_bits >> 6) * tiles >> 24
        for _ in range(tiles - 1):
            if not sets[focal, tile]:
                tile = tile + 1 if tile + 1 < tiles else 0
        word = sets[focal, tile]
        if probe >= _FULL_TILE_PROBES or probe % 2:
            upper = word & ~ZERO << uint64(random_bits & 63)
            word = upper & ~upper + ONE if upper else word & ~word + ONE
        probes.tiles[probe], probes.words[probe] = tile, word


@inline
def _project_probe(m: Marginal, tiling: Tiling, probes: Probes, probe: int) -> tuple[int, int]:
    """Return the marginal's tile onto which a probe projects, and the probe's points in that tile."""
    tile = project_tile(tiling, m.scope, probes.tiles[probe]) if m.sets.shape[1] > 1 else 0
    return uint32(tile), probes.words[probe]


@subroutine
def _compute_probe_round(lattice: Lattice, tiling: Tiling, probes: Probes, slot: int) -> None:
    """Compute a marginal's commonality Q, as a residue, at the next round of probes."""
    m, first_probe = get_marginal(lattice, slot), lattice.spans[slot, PROBED]
    tile0, word0 = _project_probe(m, tiling, probes, first_probe)
    tile1, word1 = _project_probe(m, tiling, probes, first_probe + 1)
    tile2, word2 = _project_probe(m, tiling, probes, first_probe + 2)
    tile3, word3 = _project_probe(m, tiling, probes, first_probe + 3)
    q0 = q1 = q2 = q3 = 0
    for first in range(0, len(m.sets), _MAX_SUMMED_RESIDUES):
        for row in range(uint64(first), uint64(min(first + _MAX_SUMMED_RESIDUES, len(m.sets)))):  # one read per round
            residue = int64(m.masses[row, 1])
            q0 += residue * (m.sets[row, tile0] & word0 == word0)
            q1 += residue * (m.sets[row, tile1] & word1 == word1)
            q2 += residue * (m.sets[row, tile2] & word2 == word2)
            q3 += residue * (m.sets[row, tile3] & word3 == word3)
        q0, q1, q2, q3 = q0 % PRIME, q1 % PRIME, q2 % PRIME, q3 % PRIME
    for i, q in enumerate((q0, q1, q2, q3)):
        probes.commonalities[first_probe + i, slot] = q
    lattice.spans[slot, PROBED] = first_probe + _PROBES_PER_ROUND


@inline
def _is_refuted(
    lattice: Lattice, tiling: Tiling, probes: Probes, slots: tuple[int, int, int, int], probe_count: int
) -> bool:
    """Whether Q_XYZ·Q_Z differs from Q_XZ·Q_YZ at one of the first probes."""
    xyz, xz, yz, z = uint32(slots[0]), uint32(slots[1]), uint32(slots[2]), uint32(slots[3])
    q, differs = probes.commonalities, False
    for first_probe in range(0, probe_count, _PROBES_PER_ROUND):
        for slot in slots:
            if lattice.spans[slot, PROBED] == first_probe:
                _compute_probe_round(lattice, tiling, probes, slot)
        for i in range(_PROBES_PER_ROUND):
            probe = uint32(first_probe + i)
            differs |= subtract_products(q[probe, xyz], q[probe, z], q[probe, xz], q[probe, yz]) != 0
        if differs:
            break
    return differs


@subroutine
def _compute_fingerprint(m1: Marginal, m2: Marginal, xyz: Marginal, tiling: Tiling, scratch: Scratch) -> Number:
    """Return Σ m1(A)·m2(B)·h(A⊗B) for a hash h below 2^49, a linear digest of the conjunctive combination.

    The inner loops run over a block of sets B, padded to a multiple of eight, so that they vectorise.
    """
    if len(m1.sets) > len(m2.sets):
        m1, m2 = m2, m1
    tile_map, words, terms, tiles = scratch.tile_map, scratch.words, scratch.terms, xyz.sets.shape[1]
    if tiles > 1:
        project_tiles(tiling, xyz.scope, m1.scope, tile_map[0])
        project_tiles(tiling, xyz.scope, m2.scope, tile_map[1])
    hashes, total = words[len(words) - 1], (0.0, 0.0, 0.0)
    for first in range(0, len(m2.sets), len(hashes)):
        count = min(len(hashes), len(m2.sets) - first)
        padded = count + 7 & ~7
        for b in range(padded):
            row = first + min(b, count - 1)
            terms[0, b], terms[1, b] = (m2.masses[row, 0], m2.masses[row, 1]) if b < count else (0.0, 0.0)
            hashes[b] = ZERO
            for w in range(tiles):
                words[w, b] = m2.sets[row, tile_map[1, w]]
        for a in range(len(m1.sets)):
            for w in range(tiles):
                word, salt = m1.sets[a, tile_map[0, w]], uint64(w + 1) * GOLDEN_GAMMA
                empty_hash = mix_bits(salt)  # subtracted, so that a tile without points adds nothing and can be skipped
                for b in range(padded if word else 0):
                    joined = word & words[w, b]
                    hashes[b] += mix_bits(joined + salt) - empty_hash if tiles > 1 else joined
            value = residue = 0  # integers, whose sums vectorise
            for b in range(padded):
                # Mix the sum over tiles again, because a linear sum cannot detect how the tiles are combined.
                h = (
                    np.int64(int64(mix_bits(hashes[b] + GOLDEN_GAMMA) >> uint64(15)) + _SHIFT_BITS).view(np.float64)
                    - _SHIFT
                )
                value += int64(np.float64(terms[0, b] * h + _SHIFT).view(np.int64)) - _SHIFT_BITS
                residue += int64(np.float64(multiply_residues(terms[1, b], h) + _SHIFT).view(np.int64)) - _SHIFT_BITS
                hashes[b] = ZERO
            inner = value * 2.0**-49, reduce_residue(np.float64(residue % PRIME)), 1.0
            total = add_numbers(total, multiply_numbers(load_number(m1.masses, a), inner))
    return total


@inline
def _is_full(lattice: Lattice, slot_count: int) -> bool:
    """Whether the lattice may lack space for a statement's four marginals, each at most as large as the joint."""
    last, joint = lattice.spans[slot_count - 1], lattice.spans[JOINT]
    return bool(
        slot_count + 4 > len(lattice.spans)
        or last[FIRST_ROW] + 5 * joint[COUNT] > len(lattice.masses)
        or last[FIRST_WORD] + 5 * joint[COUNT] * joint[WIDTH] > len(lattice.words)
    )


@inline
def _find_smallest_source(lattice: Lattice, slots: Array, finer: Array, marginal_id: int, fallback: int) -> int:
    """Return the slot of the smallest marginal among `fallback` and the `finer` ones that are already stored."""
    best = fallback
    for v in range(finer.shape[1]):
        slot = slots[finer[marginal_id, v]]
        if slot and lattice.spans[slot, COUNT] <= lattice.spans[best, COUNT]:
            best = slot
    return best


@kernel
def evaluate_criteria(
    joints: tuple[Array, Array, Array],
    plan: Plan,
    tiling: Tiling,
    lattice: Lattice,
    probes: Probes,
    scratch: Scratch,
    budget: tuple[float, float],
    out: Array,
) -> None:
    """Store the outcomes of factorizes, non_interactive and rectangular in `out[:, model, statement]`.

    joints: the sets, masses and starts of a batch.
    budget: the number of word pairs that fingerprints may process for one statement, and for one model.
    Beyond the budget, non-interactivity is TOO_LARGE.
    """
    sets, masses, starts = joints
    statement_budget, model_budget = budget
    slots, table, tile_map, targets = scratch.slots, scratch.table, scratch.tile_map[0], scratch.targets
    for model in range(len(starts) - 1):
        first, end = starts[model], starts[model + 1]
        if first == end:
            continue
        has_residues = True
        for row in range(first, end):
            has_residues = has_residues and not np.isnan(masses[row, 1])
        add_joint(lattice, tiling, sets[first:end], masses[first:end])
        max_probe_count = min(len(probes.tiles), _PROBES_PER_ROUND * (1 + (end - first) // _PROBES_PER_ROUND))
        _choose_probes(lattice, probes, max_probe_count)
        ids, slot_count, remaining_budget = plan.ids[min(model, len(plan.ids) - 1)], len(lattice.spans), model_budget
        for s in plan.order:
            if _is_full(lattice, slot_count):  # always true at a model's first statement
                slot_count = JOINT + 1
                for other in range(len(slots)):
                    slots[other] = JOINT
            for part in range(4):
                marginal_id = ids[s, part]
                if not slots[marginal_id]:
                    source = _find_smallest_source(lattice, slots, plan.finer, marginal_id, slots[ids[s, 0]])
                    add_marginal(
                        lattice, tiling, slot_count, source, plan.scopes[marginal_id], table, tile_map, targets
                    )
                    slots[marginal_id] = slot_count
                    slot_count += 1
            operand_slots = slots[ids[s, 0]], slots[ids[s, 1]], slots[ids[s, 2]], slots[ids[s, 3]]
            xyz, xz = get_marginal(lattice, operand_slots[0]), get_marginal(lattice, operand_slots[1])
            yz, z = get_marginal(lattice, operand_slots[2]), get_marginal(lattice, operand_slots[3])

            rectangular = _is_rectangular(xyz, xz, yz, tiling, scratch.tile_map)
            factorizes = _check_factorization(xyz, xz, yz, z) if rectangular else FAILS

            # Q_XYZ·Q_Z = Q_XZ·Q_YZ at every set, exactly when the two conjunctive combinations are equal.
            pairs = len(xyz.sets) * len(z.sets) + len(xz.sets) * len(yz.sets)
            cost = float(pairs) * xyz.sets.shape[1]
            rows = len(xyz.sets) + len(xz.sets) + len(yz.sets) + len(z.sets)
            probe_count = min(max_probe_count, int(2 * cost / rows))  # about the cost of the fingerprints
            if not has_residues:
                non_interactive = INDETERMINATE
            elif _is_refuted(lattice, tiling, probes, operand_slots, probe_count):
                non_interactive = FAILS
            elif cost > min(statement_budget, remaining_budget):
                non_interactive = TOO_LARGE
            else:
                left, right = (
                    _compute_fingerprint(xyz, z, xyz, tiling, scratch),
                    _compute_fingerprint(xz, yz, xyz, tiling, scratch),
                )
                non_interactive = compare_to_zero(subtract_numbers(left, right))
                remaining_budget -= cost
            out[0, model, s], out[1, model, s], out[2, model, s] = factorizes, non_interactive, rectangular
