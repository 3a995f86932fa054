"""Conversion between sets as users write them and bitsets.

A set is a list of points. In the short form a point is a *box*: for each variable it has a state, a
list of states, or None for all of them. A mapping such as `{"cancer": "yes"}` is the box that leaves
the other variables free.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, chain, pairwise
from math import prod

import numpy as np

from pipeline.belief.box_kernels import fill_boxes
from pipeline.errors import InputError
from pipeline.numerics.jit import Array
from pipeline.utils.limits import check_memory_limit, format_magnitude
from pipeline.variables.frame import Frame, get_variable_indices, normalize_name, validate_ordered

Entry = str | list[str] | None
Box = tuple[Entry, ...]
EVERY_STATE = ...  # like None, but unambiguous if a variable has a state named "None"
MISSING = -1
_CHUNK_POINTS = 2**22


def _compute_strides(frame: Frame) -> list[int]:
    return [prod(frame.sizes[v + 1 :]) for v in range(len(frame))]


def _is_collection(value: object) -> bool:
    return not isinstance(value, str) and hasattr(value, "__iter__")


class SetReader:
    """Parses the sets of one frame one at a time, and then packs them all into bitsets.

    >>> reader = SetReader(Frame({"a": 2, "b": ["x", "y", "z"]}))
    >>> reader.add([(0, None), (1, "x")])
    >>> reader.add({"b": ["y", "z"]})
    >>> [f"{word:06b}"[::-1] for (word,) in reader.pack()]
    ['111100', '011011']
    """

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.saw_short_form = False
        self._strides = _compute_strides(frame)
        self._selections: dict[tuple[int, ...], int] = {}  # an id for each selection of states, keyed by their offsets
        self._selection_cache: list[dict[object, int]] = [{} for _ in frame]  # per variable: entry -> selection id
        self._boxes: list[list[int]] = []
        self._counts: list[int] = []

    def add(self, points: object) -> None:
        if isinstance(points, Mapping):
            if not points:
                raise InputError("{} could be the empty set or the whole frame; write [] or [{}]")
            points = [points]
        if not _is_collection(points):
            raise InputError(f"a set must be a list of points, or an event such as {{'a': 'yes'}}, not {points!r}")
        boxes = [self._parse_box(point) for point in points]  # type: ignore[attr-defined]
        self._boxes += boxes
        self._counts.append(len(boxes))

    def _parse_box(self, point: object) -> list[int]:
        entries = self._split_point(point)
        if len(entries) != len(self._selection_cache):
            text = ", ".join(map(str, entries))
            raise InputError(f"({text}) must name one state for each of ({', '.join(self.frame)})")
        try:
            return [cache[entry] for cache, entry in zip(self._selection_cache, entries)]
        except (KeyError, TypeError):
            return [self._parse_entry(v, entry) for v, entry in enumerate(entries)]

    def _split_point(self, point: object) -> Sequence[object]:
        if isinstance(point, list | tuple):
            return point
        if hasattr(point, "items"):  # a mapping, or a row of a data frame
            named = {normalize_name(name): entry for name, entry in point.items()}
            get_variable_indices(self.frame.index, named)
            return [named.get(name, EVERY_STATE) for name in self.frame]
        if not _is_collection(point):
            return [point]
        return list(validate_ordered(point, "the states of a point"))  # type: ignore[call-overload]

    def _parse_entry(self, v: int, entry: object) -> int:
        name, states = self.frame.names[v], self.frame.states[v]
        if entry is None and "None" in states:
            raise InputError(f"None could be the state 'None' of {name!r}, or all its states; write 'None' or ...")
        if entry is None or entry is EVERY_STATE:
            indices: Iterable[int] = range(len(states))
        else:
            named = entry if _is_collection(entry) else [entry]
            indices = {self.frame.get_state_index(v, normalize_name(state)) for state in named}  # type: ignore[attr-defined]
        if not indices:
            raise InputError(f"a point lists no state of {name!r}; the empty set is [], and null is every state")
        self.saw_short_form |= entry is None or entry is EVERY_STATE or _is_collection(entry)
        offsets = tuple(sorted(index * self._strides[v] for index in indices))
        selection = self._selections.setdefault(offsets, len(self._selections))
        if isinstance(entry, str) or entry is None or entry is EVERY_STATE:  # 1, 1.0 and True would be one key
            self._selection_cache[v][entry] = selection
        return selection

    def pack(self) -> Array:
        """Return the bitsets, as (sets, words) uint64."""
        boxes = np.array(self._boxes, np.int64).reshape(-1, len(self.frame))
        set_rows = np.arange(len(self._counts)).repeat(self._counts)
        return _pack_boxes(self.frame, boxes, set_rows, len(self._counts), list(self._selections))


def pack_rows(frame: Frame, codes: Array) -> Array:
    """Return the bitset of each row of state indices, in which MISSING stands for every state.

    codes: (rows, variables) of any signed integer type. The result: (rows, words) uint64.
    """
    if codes.ndim != 2 or codes.shape[1] != len(frame) or (codes < MISSING).any() or (codes >= frame.sizes).any():
        raise InputError(f"each row of codes needs a state index, or {MISSING}, for each of ({', '.join(frame)})")
    selections: list[Sequence[int]] = []
    first_state_selections = []
    for size, stride in zip(frame.sizes, _compute_strides(frame)):
        every_state = range(0, size * stride, stride)
        first_state_selections.append(len(selections) + 1)
        selections += [every_state, *([offset] for offset in every_state)]
    boxes = np.ascontiguousarray(codes + np.array(first_state_selections), np.int64)
    return _pack_boxes(frame, boxes, np.arange(len(codes)), len(codes), selections)


def _pack_boxes(frame: Frame, boxes: Array, set_rows: Array, count: int, selections: Sequence[Sequence[int]]) -> Array:
    points = prod(frame.sizes)
    words = -(-points // 64)
    check_memory_limit(
        8 * words * count, f"{count:,} sets of {format_magnitude(points)} points", "keep fewer variables"
    )
    starts = np.fromiter(accumulate(map(len, selections), initial=0), np.int64)
    if len(boxes) * points > _CHUNK_POINTS:  # boxes may overlap, so the size of the sets is no bound on the work
        filled = np.diff(starts)[boxes].prod(axis=1, dtype=float).sum()
        check_memory_limit(filled / 8, f"boxes of {format_magnitude(filled)} points in all", "keep fewer variables")
    sets = np.zeros((count, words), np.uint64)
    fill_boxes(boxes, set_rows, starts, np.fromiter(chain.from_iterable(selections), np.int64), sets)
    return sets


def iter_short_forms(frame: Frame, sets: Array) -> Iterator[list[Box]]:
    """Yield disjoint boxes for each set. A set that is a product of lists of states gives one box.

    sets: (sets, words) uint64.

    >>> list(iter_short_forms(Frame({"a": 2, "b": ["x", "y", "z"]}), np.array([[0b111000], [0b011001]], np.uint64)))
    [[('1', None)], [('0', 'x'), ('1', ['x', 'y'])]]
    """
    counts = np.bitwise_count(sets).sum(axis=1, dtype=np.int64)
    chunk_indices = np.cumsum(counts + max(frame.sizes)) // _CHUNK_POINTS
    for begin, end in pairwise([0, *np.flatnonzero(np.diff(chunk_indices)) + 1, len(sets)]):
        entries, hull_counts = _compute_hulls(frame, sets[begin:end])
        for row, hull, hull_count in zip(range(begin, end), zip(*entries), hull_counts):
            if counts[row] and counts[row] == hull_count:
                yield [hull]
            else:
                bits = np.unpackbits(sets[row].view(np.uint8), count=prod(frame.sizes), bitorder="little")
                yield list(_split_into_boxes(frame.states, bits))


def _compute_hulls(frame: Frame, sets: Array) -> tuple[list[list[Entry]], Array]:
    """Return the smallest box around each set, as a list of entries for each variable, and its point count."""
    rows, word_columns = np.nonzero(sets)
    word, bit = np.nonzero(np.unpackbits(sets[rows, word_columns].view(np.uint8), bitorder="little").reshape(-1, 64))
    set_rows, points = rows[word], 64 * word_columns[word] + bit
    entries, counts = [], np.ones(len(sets), np.int64)
    for states, stride in zip(frame.states, _compute_strides(frame)):
        present = np.zeros((len(sets), len(states)), bool)
        present[set_rows, points // stride % len(states)] = True
        counts *= present.sum(axis=1)
        _, examples, pattern_indices = np.unique(
            present.view(f"V{len(states)}").ravel(), return_index=True, return_inverse=True
        )
        formatted = [_format_entry(states, np.flatnonzero(present[row]).tolist()) for row in examples]
        entries.append([formatted[pattern] for pattern in pattern_indices.tolist()])
    return entries, counts


def _format_entry(states: Sequence[str], indices: list[int]) -> Entry:
    if len(indices) == 1:
        return states[indices[0]]
    return None if len(indices) == len(states) else [states[index] for index in indices]


def _split_into_boxes(states: Sequence[Sequence[str]], bits: Array) -> Iterator[Box]:
    """Yield disjoint boxes. States of the first variable share boxes if they occur with the same other points."""
    if not states:
        yield ()
        return
    slices = bits.reshape(len(states[0]), -1)
    states_by_slice: dict[bytes, list[int]] = {}
    for index in np.flatnonzero(slices.any(axis=1)).tolist():
        states_by_slice.setdefault(slices[index].tobytes(), []).append(index)
    for indices in states_by_slice.values():
        for rest in _split_into_boxes(states[1:], slices[indices[0]]):
            yield (_format_entry(states[0], indices), *rest)
