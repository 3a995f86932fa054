"""Kernels that encode generated models as bytes. `packed.py` allocates their buffers and decodes the result."""

import numpy as np
from numba import int64, uint64

from pipeline.numerics.jit import Array, inline, kernel


@inline
def _write_integer(buffer: Array, offset: int, value: int) -> int:
    """Write unsigned LEB128 and return the next offset. A byte holds 7 bits, and its top bit means that more follow."""
    while value >= 128:
        buffer[uint64(offset)] = value & 127 | 128
        value >>= 7
        offset += 1
    buffer[uint64(offset)] = value
    return offset + 1


@inline
def _write_padded_integer(buffer: Array, offset: int, value: int, width: int) -> int:
    """Write LEB128 in exactly `width` bytes, at most 7, without a branch. This overwrites 8 bytes of `buffer`."""
    value = (value & 0xFFFFFFF) | (value >> 28) << 32
    value = (value & 0x3FFF00003FFF) | (value & 0xFFFC0000FFFC000) << 2
    value = (value & 0x7F007F007F007F) | (value & 0x3F803F803F803F80) << 1
    value |= 0x808080808080 >> 8 * (7 - width)
    for byte in range(8):
        buffer[uint64(offset) + uint64(byte)] = value >> 8 * byte
    return offset + width


@inline
def _write_integers(buffer: Array, offset: int, values: Array) -> int:
    for index in range(len(values)):
        offset = _write_integer(buffer, offset, values[index])
    return offset


@kernel
def pack_networks(
    header: Array,
    sizes: Array,
    parent_starts: Array,
    parents: Array,
    table_starts: Array,
    weights: Array,
    buffer: Array,
    offsets: Array,
) -> None:
    """Write `header`, the graph and the tables of each network, and fill `offsets`, of shape (model count + 1,)."""
    node_count = len(sizes)
    weight_width = _write_integer(buffer, 0, header[1])  # No weight exceeds the resolution.
    nodes_per_pass = node_count if (sizes == sizes[0]).all() else 1
    offset = 0
    for model in range(len(offsets) - 1):
        first_node = model * node_count
        offset = _write_integers(buffer, offset, header)
        for node in range(first_node, first_node + node_count):
            offset = _write_integer(buffer, offset, parent_starts[uint64(node + 1)] - parent_starts[uint64(node)])
        for edge in range(parent_starts[first_node], parent_starts[first_node + node_count]):
            offset = _write_integer(buffer, offset, parents[uint64(edge)])
        for variable in range(0, node_count, nodes_per_pass):
            entry = table_starts[first_node + variable]
            end = table_starts[first_node + variable + nodes_per_pass]
            state = 1
            while entry < end:
                offset = _write_padded_integer(buffer, offset, weights[uint64(entry)], weight_width)
                is_row_complete = state + 1 == sizes[variable]  # The last entry of a row is implied by the others.
                entry += 1 + is_row_complete
                state = 1 if is_row_complete else state + 1
        offsets[model + 1] = offset


@kernel
def pack_factor(
    headers: Array,
    axes: Array,
    geometry: tuple[Array, ...],
    factor: tuple[Array, Array, Array],
    buffer: Array,
    offsets: Array,
) -> None:
    """Write each model's row of `headers`, followed by its focal sets with their weights.

    `axes`, of shape (model count, scope size), gives the index of each scope variable in `geometry`.
    """
    sizes, strides, _ = geometry
    sets, set_starts, weights = factor
    points = np.zeros(64 * sets.shape[1], np.uint32)  # The bit index in `sets` of each point of the scope.
    offset = 0
    for model in range(len(offsets) - 1):
        point_count = 1
        for position in range(axes.shape[1] - 1, -1, -1):
            axis = axes[model, position]
            for point in range(point_count, point_count * sizes[axis]):
                points[point] = points[point - point_count] + strides[axis]
            point_count *= sizes[axis]
        offset = _write_integers(buffer, offset, headers[model])
        offset = _write_integer(buffer, offset, set_starts[model + 1] - set_starts[model])
        for row in range(set_starts[model], set_starts[model + 1]):
            offset = _write_integer(buffer, offset, weights[row])
            for first_point in range(0, point_count, 7):
                bit_group = 0
                for bit in range(min(7, point_count - first_point)):
                    point = points[first_point + bit]
                    bit_group |= int64(sets[row, point >> 6] >> uint64(point & 63) & uint64(1)) << bit
                offset = _write_integer(buffer, offset, bit_group)
        offsets[model + 1] = offset
