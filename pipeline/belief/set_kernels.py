"""Set operations on bitsets. A set is a row of 64-bit words with one bit for each point of a frame.

A set on fewer variables is stored as its cylinder, so a join is AND and a projection is shift and OR.
The sets of model m are the rows from `starts[m]` to `starts[m+1]`. A `geometry` has the frame's sizes,
its strides, and for each variable the set of points where that variable has its first state.
A `table` is an open-addressing hash table of row indices, in which -1 is a free slot.
"""

from typing import Any

import numpy as np
from numba import int64, types, uint32, uint64
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from pipeline.numerics.hash_kernels import GOLDEN_GAMMA
from pipeline.numerics.jit import Array, inline, kernel, subroutine
from pipeline.numerics.simd_kernels import count_bits

Geometry = tuple[Array, Array, Array]
ZERO: Any = np.uint64(0)
ONE: Any = np.uint64(1)
_BLOCK_WORDS = 1024  # a block of this size stays in the CPU cache between passes


@intrinsic
def slice_rows(typing: Any, array: Any, start: Any, count: Any, width: Any) -> Any:
    """Return `array.ravel()[start : start + count * width].reshape(count, width)` without bounds checks.

    The view holds no reference to the array. A function compiled without reference counting may return only
    such a view.
    """
    result = array.copy(ndim=2)

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source, view = context.make_array(array)(context, builder, values[0]), context.make_array(result)
        strides = [builder.mul(values[3], source.itemsize), source.itemsize]
        data = builder.gep(source.data, [values[1]])
        return populate_array(view(context, builder), data, values[2:], strides, source.itemsize, None)._getvalue()

    return result(array, types.intp, types.intp, types.intp), generate_code


@subroutine
def marginalize_within_words(words: Array, size: int, stride: int, first_state_bits: int) -> None:
    """Project out a variable whose states lie within each word: OR them into the first state, then broadcast that."""
    if size == 2:  # without inner loops, this vectorises
        for w in range(len(words)):
            merged = (words[w] | words[w] >> uint64(stride)) & first_state_bits
            words[w] = merged | merged << uint64(stride)
        return
    for w in range(len(words)):
        merged, broadcast = ZERO, ZERO
        for state in range(size):
            merged |= words[w] >> uint64(state * stride)
        for state in range(size):
            broadcast |= (merged & first_state_bits) << uint64(state * stride)
        words[w] = broadcast


@subroutine
def _marginalize_aligned_words(words: Array, skip: int) -> None:
    """Project out a binary variable whose two states alternate every `skip` words."""
    w, remaining = ZERO, skip
    while w < uint64(len(words)):
        words[w] = words[w + uint64(skip)] = words[w] | words[w + uint64(skip)]
        w, remaining = w + ONE, remaining - 1
        if not remaining:
            w, remaining = w + uint64(skip), skip


@subroutine
def _marginalize_across_words(words: Array, size: int, stride: int, first_state_bits: Array) -> None:
    """Project out any variable: OR the sets with their shifts by `stride`, mask the first state, and shift back.

    The sets are contiguous. Bits that shift from one set into the next never reach a first state.
    """
    skip, low, last = uint64(stride >> 6), uint64(stride & 63), uint64(len(words) - 1)
    high = uint64(63) - low  # one less than needed, because a shift by 64 is undefined
    for _ in range(size - 1):
        for w in range(last - skip):
            words[w] |= words[w + skip] >> low | words[w + skip + ONE] << ONE << high
        words[last - skip] |= words[last] >> low
    for start in range(0, len(words), len(first_state_bits)):
        for w in range(len(first_state_bits)):
            words[uint64(start + w)] &= first_state_bits[w]
    for _ in range(size - 1):
        for w in range(last - skip):
            source = last - skip - w
            words[last - w] |= words[source] << low | words[source - ONE] >> ONE >> high
        words[skip] |= words[0] << low


@subroutine
def _marginalize_sets(sets: Array, row: int, count: int, mask: int, geometry: Geometry) -> None:
    """Replace `count` sets, starting at `row`, by the cylinders of their projections without the `mask` variables."""
    sizes, strides, first_state_bits = geometry
    words = slice_rows(sets, row * sets.shape[1], 1, count * sets.shape[1])[0]
    for v in range(len(sizes) if count else 0):
        if mask >> v & 1:
            span = sizes[v] * strides[v]
            if sets.shape[1] == 1 or (span <= 64 and span & span - 1 == 0):
                marginalize_within_words(words, sizes[v], strides[v], first_state_bits[v, 0])
            elif sizes[v] == 2 and strides[v] & 63 == 0:
                _marginalize_aligned_words(words, strides[v] >> 6)
            else:
                _marginalize_across_words(words, sizes[v], strides[v], first_state_bits[v])


@inline
def marginalize_set(sets: Array, row: int, mask: int, geometry: Geometry) -> None:
    """Replace one set by the cylinder of its projection without the `mask` variables."""
    _marginalize_sets(sets, int64(row), int64(1), mask, geometry)


@inline
def copy_row(out: Array, row: int, a: Array, i: int) -> None:
    out[row, 0] = a[i, 0]
    for w in range(1, out.shape[1]):
        out[row, w] = a[i, w]


@inline
def join_rows(out: Array, row: int, a: Array, i: int, b: Array, j: int) -> None:
    out[row, 0] = a[i, 0] & b[j, 0]
    for w in range(1, out.shape[1]):
        out[row, w] = a[i, w] & b[j, w]


@inline
def is_equal_set(a: Array, i: int, b: Array, j: int) -> bool:
    if a[i, 0] != b[j, 0]:
        return False
    difference = ZERO
    for w in range(1, a.shape[1]):
        difference |= a[i, w] ^ b[j, w]
    return difference == 0


@inline
def is_subset(a: Array, i: int, b: Array, j: int) -> bool:
    outside, w = a[i, 0] & ~b[j, 0], 1
    while w < a.shape[1] and not outside:
        outside, w = a[i, w] & ~b[j, w], w + 1
    return outside == 0


@inline
def clear_table(table: Array, count: int) -> int:
    """Clear as much of a hash table as `count` sets need, and return the number of bits in a slot index."""
    bits = 4
    while 1 << bits < 4 * count and 2 << bits <= len(table):
        bits += 1
    for slot in range(1 << bits):
        table[slot] = -1
    return bits


@inline
def _find_slot(table: Array, bits: int, stored_sets: Array, sets: Array, row: int) -> int:
    """Return the slot of the row of `stored_sets` that equals `sets[row]`, or else the free slot for it."""
    digest = sets[row, 0] * GOLDEN_GAMMA
    for w in range(1, sets.shape[1]):
        digest += (sets[row, w] ^ sets[row, w] >> uint64(29)) * (GOLDEN_GAMMA * uint64(2 * w * w + 1))
    slot = (digest ^ digest >> uint64(32)) * GOLDEN_GAMMA >> uint64(64 - bits)
    while table[slot] >= 0 and not is_equal_set(stored_sets, uint32(table[slot]), sets, row):
        slot = slot + ONE & uint64((1 << bits) - 1)
    return slot


@inline
def intern_row(table: Array, bits: int, sets: Array, row: int) -> int:
    """Return the first row in the table that equals `sets[row]`, and insert `row` if there is none."""
    slot = _find_slot(table, bits, sets, sets, uint32(row))
    if table[slot] < 0:
        table[slot] = row
    return table[slot]


def allocate_hash_table(count: int) -> Array:
    """Allocate an uninitialized hash table for `count` sets."""
    return np.empty(4 * int(count) + 16, np.int32)


@inline
def _deduplicate_rows(sets: Array, first: int, count: int, table: Array, bits: int, targets: Array) -> int:
    """Compact `count` sets from row `first`, store their new rows in `targets`, and return the next free row."""
    row_count = first
    for i in range(count):
        copy_row(sets, uint32(row_count), sets, uint32(first + i))
        target = targets[uint32(i)] = intern_row(table, bits, sets, row_count)
        row_count += target == row_count
    return row_count


@kernel
def project_sets(
    sets: Array, starts: Array, dropped: Array, geometry: Geometry, table: Array
) -> tuple[Array, Array, Array]:
    """Return the distinct projections without each model's `dropped` variables, their starts, and each set's row."""
    out, out_starts = np.empty(sets.shape, np.uint64), np.zeros(len(starts), np.int64)
    targets, row_count, width = np.empty(len(sets), np.int32), 0, sets.shape[1]
    block = max(1, _BLOCK_WORDS // width)
    for m in range(len(starts) - 1):
        bits, first = clear_table(table, starts[m + 1] - starts[m]), starts[m]
        while first < starts[m + 1]:
            count, out_row = min(block, starts[m + 1] - first), row_count
            for w in range(count * width):
                out.flat[uint64(out_row * width + w)] = sets.flat[uint64(first * width + w)]
            _marginalize_sets(out, out_row, count, dropped[m], geometry)
            if width == 1:  # with a constant width, the loops over words unroll
                row_count = _deduplicate_rows(
                    slice_rows(out, 0, len(out), 1), out_row, count, table, bits, targets[first:]
                )
            else:
                row_count = _deduplicate_rows(out, out_row, count, table, bits, targets[first:])
            first += count
        out_starts[m + 1] = row_count
    return out[:row_count], out_starts, targets


@inline
def _match_model(a: Array, a_starts: Array, b: Array, b_starts: Array, m: int, table: Array, result: Array) -> None:
    bits = clear_table(table, b_starts[m + 1] - b_starts[m])
    for j in range(b_starts[m], b_starts[m + 1]):
        intern_row(table, bits, b, j)
    for i in range(a_starts[m], a_starts[m + 1]):
        result[uint32(i)] = table[_find_slot(table, bits, b, a, uint32(i))]


@kernel
def match_sets(a: Array, a_starts: Array, b: Array, b_starts: Array, table: Array) -> Array:
    """Return for each set of `a` the row of the same set in `b`, or -1. Both arrays must be contiguous."""
    result = np.empty(len(a), np.int32)
    for m in range(len(a_starts) - 1):
        if a.shape[1] == 1:
            _match_model(slice_rows(a, 0, len(a), 1), a_starts, slice_rows(b, 0, len(b), 1), b_starts, m, table, result)
        else:
            _match_model(a, a_starts, b, b_starts, m, table, result)
    return result


@kernel
def fill_pairs(left_keys: Array, by_key: Array, key_starts: Array, lefts: Array, rights: Array) -> None:
    """Fill `lefts` and `rights` with each left row and each right row of its key, in the order of the left ones.

    The right rows of key k are `by_key[key_starts[k] : key_starts[k + 1]]`.
    left_keys: (left rows,), by_key: (right rows,), key_starts: (keys + 1,); lefts and rights: (pairs,) int32.
    """
    pair = ZERO
    for left in range(len(left_keys)):
        key = uint32(left_keys[left])
        position, end = uint64(key_starts[key]), uint64(key_starts[key + 1])
        while position < end:
            lefts[pair], rights[pair] = left, by_key[position]
            pair, position = pair + ONE, position + ONE


@kernel
def join_pairs(a: Array, lefts: Array, b: Array, rights: Array, out: Array) -> None:
    """Fill `out` with the join of each pair of rows. lefts and rights: (pairs,) int32."""
    for pair in range(len(out)):
        join_rows(out, uint32(pair), a, uint32(lefts[pair]), b, uint32(rights[pair]))


@kernel
def count_points(sets: Array, starts: Array, repeats: Array) -> Array:
    """Return the size of each set. `repeats`, (models,), is how often a cylinder repeats each point of its set."""
    counts = np.empty(len(sets), np.int64)
    for m in range(len(repeats)):
        for row in range(starts[m], starts[m + 1]):
            bits = 0
            for w in range(sets.shape[1]):
                bits += count_bits(sets[uint32(row), w])
            counts[uint32(row)] = uint64(bits) // uint64(repeats[m])
    return counts


@kernel
def intersect_all_pairs(
    a: Array, a_starts: Array, b: Array, b_starts: Array, table: Array, out: Array, pairs: Array
) -> Array:
    """Fill `out` with the distinct joins of all pairs and `pairs` with (left, right, join row). Return the starts."""
    out_starts, row_count, pair = np.zeros(len(a_starts), np.int64), 0, 0
    for m in range(len(a_starts) - 1):
        bits = clear_table(table, (a_starts[m + 1] - a_starts[m]) * (b_starts[m + 1] - b_starts[m]))
        for i in range(a_starts[m], a_starts[m + 1]):
            for j in range(b_starts[m], b_starts[m + 1]):
                join_rows(out, uint32(row_count), a, uint32(i), b, uint32(j))
                row, column = intern_row(table, bits, out, row_count), uint32(pair)
                pairs[0, column], pairs[1, column], pairs[2, column] = i, j, row
                row_count, pair = row_count + (row == row_count), pair + 1
        out_starts[m + 1] = row_count
    return out_starts


@kernel
def find_subset_pairs(a: Array, a_starts: Array, b: Array, b_starts: Array, pairs: Array) -> int:
    """Fill `pairs` with each (i, j) where `a[i]` is a subset of `b[j]`, ordered by i, and return their count."""
    count = 0
    for m in range(len(a_starts) - 1):
        for i in range(a_starts[m], a_starts[m + 1]):
            for j in range(b_starts[m], b_starts[m + 1]):
                pairs[0, count], pairs[1, count] = i, j
                count += is_subset(a, i, b, j)
    return count


@kernel
def compute_closure(
    a: Array, a_starts: Array, b: Array, b_starts: Array, max_count: int, table: Array, out: Array
) -> Array:
    """Fill `out` with the empty set and with each set of `a` intersected with any number of sets of `b`.

    Return the starts, or an empty array if a model has more than `max_count` such sets or `out` is too short.
    """
    out_starts, row_count = np.zeros(len(a_starts), np.int64), 0
    for m in range(len(a_starts) - 1):
        bits, next_row, seed = clear_table(table, max_count), row_count, a_starts[m] - 1
        while seed < a_starts[m + 1] or next_row < row_count:
            if row_count - out_starts[m] > max_count or row_count + b_starts[m + 1] - b_starts[m] >= len(out):
                return out_starts[:0]
            if seed < a_starts[m + 1]:
                for w in range(out.shape[1]):
                    out[row_count, w] = a[seed, w] if seed >= a_starts[m] else ZERO
                row_count, seed = row_count + (intern_row(table, bits, out, row_count) == row_count), seed + 1
            else:
                for j in range(b_starts[m], b_starts[m + 1]):
                    join_rows(out, row_count, out, next_row, b, j)
                    row_count += intern_row(table, bits, out, row_count) == row_count
                next_row += 1
        out_starts[m + 1] = row_count
    return out_starts


@kernel
def gather_points(sets: Array, sources: Array, out: Array) -> None:
    """Set point p in each row of `out` if the same row of `sets` has point `sources[p]`."""
    for row in range(len(sets)):
        for w in range(out.shape[1]):
            word = ZERO
            for bit in range(min(64, len(sources) - 64 * w)):
                source = sources[uint32(64 * w + bit)]
                word |= (sets[row, source >> uint32(6)] >> uint64(source & 63) & ONE) << uint64(bit)
            out[row, w] = word
