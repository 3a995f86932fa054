"""The binary encoding of a model in the column `definition` of a `models` table. docs/results.md specifies it."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from math import prod
from typing import Any

import numpy as np

from pipeline.belief.assignment import Assignment
from pipeline.belief.batch import Assignments
from pipeline.belief.building import build_sequences
from pipeline.belief.masses import Masses
from pipeline.belief.sequence import GeneratingSequence
from pipeline.belief.sequence_batch import Sequences
from pipeline.belief.space import Space
from pipeline.io.models import packed_kernels
from pipeline.io.models.files import parse_model
from pipeline.numerics.jit import Array
from pipeline.probability.batch import Networks
from pipeline.probability.network import Network
from pipeline.probability.table import Table
from pipeline.variables.frame import Frame, make_default_names

# The concatenated bytes of several models (uint8), and their offsets (int32, shape (model count + 1,)).
RaggedBytes = tuple[Array, Array]

_FILE_TAG, _NETWORK_TAG, _SEQUENCE_TAG = range(3)
# The stored format identifies a rule by its index here, so this order must never change.
_RULES = ("composition", "probabilistic", "dempster", "d-composition", "non-interactive")
_MAX_INTEGER_BYTES = 8
_LEB128_INTEGER = re.compile(rb"[\x80-\xff]*[\x00-\x7f]")


def to_ragged_bytes(data: bytes) -> RaggedBytes:
    """Wrap the bytes of one model as a ragged array."""
    return np.frombuffer(data, np.uint8), np.array([0, len(data)], np.int32)


def pack_file(text: str) -> RaggedBytes:
    """Encode the text of a model file."""
    return to_ragged_bytes(bytes([_FILE_TAG]) + text.encode())


def unpack_file(definition: bytes) -> str:
    """Decode the text that `pack_file` encoded."""
    return definition[1:].decode()


def pack_networks(networks: Networks, resolution: int) -> RaggedBytes:
    """Encode generated networks whose probabilities are multiples of 1 / `resolution`."""
    header = np.array([_NETWORK_TAG, resolution, len(networks.sizes), *networks.sizes])
    dags = networks.dags
    integer_count = len(networks) * len(header) + len(dags.starts) + len(dags.parents) + len(networks.weights)
    buffer = np.empty(_MAX_INTEGER_BYTES * integer_count, np.uint8)
    offsets = np.zeros(len(networks) + 1, np.int32)
    packed_kernels.pack_networks(header, *networks.arrays[:4], networks.weights, buffer, offsets)
    return buffer[: offsets[-1]], offsets


def pack_sequences(
    sequences: Sequences, coherence: int, resolution: int, factors: Sequence[Sequence[tuple[Assignments, Array]]]
) -> Iterator[RaggedBytes]:
    """Encode generated sequences. The caller concatenates the yielded arrays model by model.

    `factors[i]` lists the assignments that Dempster's rule combines into component i, each with its integer weights.
    """
    model_count = len(sequences)
    rule_index = _RULES.index(sequences.rule)
    header = [_SEQUENCE_TAG, resolution, len(sequences.sizes), *sequences.sizes, rule_index, coherence, len(factors)]
    for scopes, component_factors in zip(sequences.scopes, factors):
        # The sequence's header precedes only the first component, and a component's header only its first factor.
        shared_header = [*header, len(component_factors), scopes.shape[1]]
        headers = np.hstack([np.tile(shared_header, (model_count, 1)), scopes])
        for factor, weights in component_factors:
            axes = np.searchsorted(factor.space.variables, scopes)
            set_bytes = int(factor.counts @ (factor.count_frame_points() // 7 + 1))
            buffer = np.empty(_MAX_INTEGER_BYTES * (headers.size + model_count + len(weights)) + set_bytes, np.uint8)
            offsets = np.zeros(model_count + 1, np.int32)
            factor_arrays = (factor.sets, factor.starts, weights)
            packed_kernels.pack_factor(headers, axes, factor.space.geometry, factor_arrays, buffer, offsets)
            yield buffer[: offsets[-1]], offsets
            header = []
            headers = np.empty((model_count, 0), np.int64)


def unpack_model(data: bytes, names: Sequence[str] | None = None) -> Any:
    """Decode a stored model. `names` are its variable names if it was generated on a graph from a file."""
    if data[0] == _FILE_TAG:
        return parse_model(unpack_file(data))
    integers = map(_decode_integer, _LEB128_INTEGER.findall(data))
    tag, resolution, variable_count = islice(integers, 3)
    frame = Frame(dict(zip(names or make_default_names(variable_count), islice(integers, variable_count))))
    if tag == _NETWORK_TAG:
        return _unpack_network(frame, resolution, integers)
    return _unpack_sequence(frame, integers)


def _decode_integer(encoded: bytes) -> int:
    return sum((byte & 127) << 7 * index for index, byte in enumerate(encoded))


def _unpack_network(frame: Frame, resolution: int, integers: Iterator[int]) -> Network:
    parent_counts = list(islice(integers, len(frame)))
    parent_lists = [list(islice(integers, count)) for count in parent_counts]
    tables = {}
    for name, state_count, parents in zip(frame, frame.sizes, parent_lists):
        weights = []
        for _ in range(prod(frame.sizes[parent] for parent in parents)):
            row = list(islice(integers, state_count - 1))
            weights += [*row, resolution - sum(row)]
        tables[name] = Table(tuple(frame.names[parent] for parent in parents), state_count, weights)
    return Network(frame, tables=tables)


def _unpack_sequence(frame: Frame, integers: Iterator[int]) -> GeneratingSequence:
    rule_index, coherence, component_count = islice(integers, 3)
    sizes = np.array(frame.sizes)
    scopes = []
    factors = []
    for _ in range(component_count):
        factor_count, scope_size = islice(integers, 2)
        scope = np.array(list(islice(integers, scope_size)))
        scopes.append(scope[None])
        factors.append([_unpack_factor(Space.from_indices(scope, sizes), integers) for _ in range(factor_count)])

    def get_factors(component_index: int, template: Assignments) -> list[Assignments]:
        return [factor.to_space(template.space) for factor in factors[component_index]]

    return next(iter_named_sequences(build_sequences(sizes, scopes, _RULES[rule_index], coherence, get_factors, True)))


def _unpack_factor(space: Space, integers: Iterator[int]) -> Assignments:
    weights = []
    focal_sets = []
    for _ in range(next(integers)):
        weights.append(next(integers))
        bit_groups = np.fromiter(islice(integers, -(-space.point_count // 7)), np.uint8)
        focal_sets.append(np.flatnonzero(np.unpackbits(bit_groups[:, None], axis=1, count=7, bitorder="little")))
    masses = Masses.from_ratios(np.array(weights), np.full(len(weights), sum(weights)), exact=True)
    return Assignments.from_point_sets(space, focal_sets, masses)


def iter_named_sequences(batch: Sequences) -> Iterator[GeneratingSequence]:
    """Yield each model of a generated batch with the variable names X1, X2, ... Its masses must include fractions."""
    frame = Frame.from_sizes(batch.sizes)

    @cache
    def make_frame_and_space(scope: tuple[int, ...]) -> tuple[Frame, Space]:
        return frame.select_variables(frame.names[variable] for variable in scope), Space.from_indices(
            scope, batch.sizes
        )

    for model_index in range(len(batch)):
        components = []
        for component, scopes in zip(batch.components, batch.scopes):
            scope_frame, space = make_frame_and_space(tuple(scopes[model_index].tolist()))
            components.append(Assignment.from_batch(scope_frame, component.select_model(model_index).to_space(space)))
        yield GeneratingSequence(components, batch.rule)
