"""The marginals of one joint assignment, each computed on first use and stored over its own scope.

The frame is divided into *tiles* of at most 64 points, one word each. The last variables vary within a
tile and the first ones across tiles; one variable may do both. A marginal has tiles only for the
variables of its scope, and within a tile it is a cylinder. So a word of any marginal is aligned, bit
for bit, with each word of a finer marginal that projects onto it.
"""

from typing import NamedTuple

from numba import int64, uint32, uint64

from pipeline.belief.mass_kernels import add_numbers, load_number, store_number
from pipeline.belief.set_kernels import (
    ONE,
    ZERO,
    clear_table,
    copy_row,
    intern_row,
    marginalize_within_words,
    slice_rows,
)
from pipeline.numerics.jit import Array, inline, subroutine

# The columns of `Lattice.spans`, which has a row for each marginal: its variable mask, its number of focal sets, the
# words in each set, its offsets in the lattice's arrays, and the number of probes at which its commonality is known.
SCOPE, COUNT, WIDTH, FIRST_ROW, FIRST_WORD, PROBED = range(SPAN_COLUMNS := 6)
JOINT = 0  # the slot of the joint


class Tiling(NamedTuple):
    """The division of a frame into tiles."""

    axes: Array  # (variables, 3) int64: a variable's steps across tiles, its states within one, and their stride
    first_state_bits: Array  # (variables,) uint64: the bits of a tile where the variable has its first state
    runs: Array  # (tiles, 2) int64: a tile's first point index in the frame, and its point count


class Lattice(NamedTuple):
    """Storage for marginals. Each has a slot, and its sets and masses follow those of the previous slot."""

    spans: Array  # (slots, SPAN_COLUMNS) int64
    words: Array  # (words,) uint64: the sets
    masses: Array  # (rows, 3) float64
    origins: Array  # (rows,) uint32: a focal set of the joint that projects onto the row's set
    images: Array  # (slots, focal sets of the joint) uint32: the row of each one's projection in the marginal


class Marginal(NamedTuple):
    """A view of one slot of a lattice."""

    scope: int
    sets: Array  # (focal sets, tiles of the scope) uint64
    masses: Array
    origins: Array
    images: Array


@inline
def get_marginal(lattice: Lattice, slot: int) -> Marginal:
    span = lattice.spans[uint32(slot)]
    first, count = span[FIRST_ROW], span[COUNT]
    sets = slice_rows(lattice.words, span[FIRST_WORD], count, span[WIDTH])
    masses = slice_rows(lattice.masses, 3 * first, count, 3)
    origins = slice_rows(lattice.origins, first, 1, count)[0]
    images = slice_rows(lattice.images, slot * lattice.images.shape[1], 1, lattice.images.shape[1])[0]
    return Marginal(span[SCOPE], sets, masses, origins, images)


@subroutine
def project_tiles(tiling: Tiling, finer: int, coarser: int, tile_map: Array) -> int:
    """Fill `tile_map` with the `coarser` tile for each `finer` tile, and return the number of coarser tiles."""
    tile_map[0], filled, stride = 0, 1, 1
    for v in range(len(tiling.axes) - 1, -1, -1):
        tile_steps, kept = tiling.axes[v, 0], coarser >> v & 1
        if tile_steps > 1 and finer >> v & 1:
            for tile in range(filled, filled * tile_steps):
                tile_map[uint32(tile)] = tile_map[uint32(tile - filled)] + kept * stride
            filled *= tile_steps
            stride *= tile_steps if kept else 1
    return stride


@inline
def project_tile(tiling: Tiling, scope: int, joint_tile: int) -> int:
    """Return the tile of `scope` onto which a tile of the joint projects."""
    tile, stride = 0, 1
    for v in range(len(tiling.axes) - 1, -1, -1):
        tile_steps = tiling.axes[v, 0]
        if tile_steps > 1:
            if scope >> v & 1:
                tile += joint_tile % tile_steps * stride
                stride *= tile_steps
            joint_tile //= tile_steps
    return tile


@subroutine
def add_joint(lattice: Lattice, tiling: Tiling, sets: Array, masses: Array) -> None:
    """Reset the lattice to hold only the joint. `sets` uses the frame's point indices, not tiles."""
    span = lattice.spans[JOINT]
    span[SCOPE], span[COUNT], span[WIDTH] = (1 << len(tiling.axes)) - 1, len(sets), len(tiling.runs)
    span[FIRST_ROW] = span[FIRST_WORD] = span[PROBED] = 0
    joint = get_marginal(lattice, int64(JOINT))
    for row in range(len(sets)):
        for tile in range(len(tiling.runs)):
            first, points = tiling.runs[tile, 0], tiling.runs[tile, 1]
            low, high = sets[row, first >> 6], sets[row, first + points - 1 >> 6]
            word = low >> uint64(first & 63) | high << ONE << uint64(63 - (first & 63))
            joint.sets[row, tile] = word & ~ZERO >> uint64(64 - points)
        store_number(joint.masses, row, load_number(masses, row))
        joint.origins[row] = joint.images[row] = row


@subroutine
def add_marginal(
    lattice: Lattice, tiling: Tiling, slot: int, source: int, scope: int, table: Array, tile_map: Array, targets: Array
) -> None:
    """Compute the marginal on `scope` from the finer one in slot `source`, and store it in the first free `slot`.

    Scratch arrays: `table`, a hash table; `tile_map`, (tiles,) uint32; `targets`, (focal sets of the joint,) uint32.
    """
    finer, span, previous = get_marginal(lattice, source), lattice.spans[slot], lattice.spans[slot - 1]
    finer_count, finer_width = finer.sets.shape
    width = project_tiles(tiling, finer.scope, scope, tile_map) if finer_width > 1 else 1
    span[SCOPE], span[COUNT], span[WIDTH], span[PROBED] = scope, finer_count, width, 0
    span[FIRST_ROW] = previous[FIRST_ROW] + previous[COUNT]
    span[FIRST_WORD] = previous[FIRST_WORD] + previous[COUNT] * previous[WIDTH]
    coarser = get_marginal(lattice, slot)

    # Project every set: first across tiles, then within them. Each pass treats the sets as one flat array.
    words, finer_words = (
        slice_rows(coarser.sets, 0, 1, coarser.sets.size)[0],
        slice_rows(finer.sets, 0, 1, finer.sets.size)[0],
    )
    for w in range(len(words)):
        words[w] = finer_words[w] if width == finer_width else ZERO
    for row in range(finer_count if width < finer_width else 0):
        for tile in range(finer_width):
            coarser.sets[row, tile_map[tile]] |= finer.sets[row, tile]
    for v in range(len(tiling.axes)):
        states, stride, first_state_bits = tiling.axes[v, 1], tiling.axes[v, 2], tiling.first_state_bits[v]
        if (finer.scope & ~scope) >> v & 1 and states > 1:
            marginalize_within_words(words, states, stride, first_state_bits)

    # Equal projections become one focal set, with the sum of their masses.
    bits, count = clear_table(table, finer_count), 0
    for row in range(finer_count):
        copy_row(coarser.sets, uint32(count), coarser.sets, uint32(row))
        store_number(coarser.masses, count, (0.0, 0.0, 0.0))
        coarser.origins[uint32(count)] = finer.origins[row]
        target = targets[row] = intern_row(table, bits, coarser.sets, count)
        store_number(
            coarser.masses, target, add_numbers(load_number(coarser.masses, target), load_number(finer.masses, row))
        )
        count += target == count
    span[COUNT] = count
    for focal in range(lattice.spans[JOINT, COUNT]):
        coarser.images[focal] = targets[finer.images[focal]]
