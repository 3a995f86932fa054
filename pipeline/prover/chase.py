"""The chase for embedded multivalued dependencies, which proves statements about rectangularity.

To prove x ⊥ y | z, start from two rows that agree on z only. A premise A ⊥ B | C and two rows that agree on C give a
row with A from the first, B from the second and new symbols elsewhere. The goal is a row with x from one start row
and y from the other. Rows are generated in the order of the size of their derivations.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import count, product
from operator import itemgetter
from typing import NamedTuple

from pipeline.certificates.facts import Fact, Variables
from pipeline.certificates.schema import RowRecord
from pipeline.prover.deadline import Deadline
from pipeline.prover.derivation import Step
from pipeline.utils.limits import check_memory_limit

Row = tuple[int, ...]
_BYTES_PER_INDEX_ENTRY = 400


class _Origin(NamedTuple):
    """The premise and the two rows that a row was made from."""

    premise_index: int
    left: int
    right: int


def _make_selector(letters: Sequence[str], variables: Variables) -> Callable[[Row], object]:
    indexes = [index for index, letter in enumerate(letters) if letter in variables]
    return itemgetter(*indexes) if indexes else lambda row: ()


class _PremiseIndex:
    """The rows, grouped by their values on the conditioning set of one premise and by derivation size."""

    def __init__(self, fact: Fact, letters: Sequence[str]) -> None:
        self.select_x, self.select_y, self.select_z = (_make_selector(letters, part) for part in fact[1:])
        self.sources = [0 if letter in fact.x | fact.z else 1 if letter in fact.y else 2 for letter in letters]
        self.triples: set[tuple[object, object, object]] = set()
        self.x_values: set[tuple[object, object]] = set()
        self.y_values: set[tuple[object, object]] = set()
        # derivation size -> z values -> the rows that first had some x (or y) values together with those z values
        self.x_rows: dict[int, dict[object, list[tuple[int, object]]]] = defaultdict(dict)
        self.y_rows: dict[int, dict[object, list[tuple[int, object]]]] = defaultdict(dict)

    def add(self, row: Row, row_index: int, size: int) -> None:
        x, y, z = self.select_x(row), self.select_y(row), self.select_z(row)
        self.triples.add((x, y, z))
        for values, seen_values, rows in (x, self.x_values, self.x_rows), (y, self.y_values, self.y_rows):
            if (values, z) not in seen_values:
                seen_values.add((values, z))
                rows[size].setdefault(z, []).append((row_index, values))

    def iter_missing_pairs(self, size: int) -> Iterator[tuple[int, int]]:
        """Yield the pairs of rows whose combination has this derivation size and does not exist yet."""
        for left_size in range(size):
            y_rows = self.y_rows[size - 1 - left_size]
            for z, x_rows in self.x_rows[left_size].items():
                for (left, x), (right, y) in product(x_rows, y_rows.get(z, ())):
                    if (x, y, z) not in self.triples:
                        yield left, right


def prove_by_chase(goal: Fact, premises: Sequence[Step], max_rows: int, deadline: Deadline) -> Step | None:
    """Return a proof of the goal, or None if the chase ends or reaches `max_rows` without one."""
    check_memory_limit(max_rows * len(premises) * _BYTES_PER_INDEX_ENTRY, f"a chase of {max_rows:,} rows")
    statements = tuple(premise.fact.with_relation("") for premise in premises)
    origins = _run_chase(goal.with_relation(""), statements, max_rows, deadline)
    return _build_step(goal, premises, origins) if origins else None


@lru_cache(maxsize=256)  # three relations need the same chase
def _run_chase(goal: Fact, premises: tuple[Fact, ...], max_rows: int, deadline: Deadline) -> dict[int, _Origin] | None:
    """Return the origins of the goal row and of the rows that it depends on."""
    letters = sorted(goal.variables.union(*(premise.variables for premise in premises)))
    select_goal = _make_selector(letters, goal.variables)
    targets = [select_goal(tuple(int(letter in side) for letter in letters)) for side in (goal.x, goal.y)]
    indexes = [_PremiseIndex(premise, letters) for premise in premises]
    rows: list[Row] = []
    origins: dict[int, _Origin] = {}

    def append_row(row: Row, size: int) -> None:
        for index in indexes:
            index.add(row, len(rows), size)
        rows.append(row)

    append_row((0,) * len(letters), 0)
    append_row(tuple(int(letter not in goal.z) for letter in letters), 0)
    largest_size = 0
    for size in count(1):
        if size > 2 * largest_size + 1:
            break
        for premise_index, index in enumerate(indexes):
            for left, right in index.iter_missing_pairs(size):
                deadline.check()
                if len(rows) >= max_rows:
                    return None
                candidates = zip(rows[left], rows[right], [len(rows)] * len(letters))
                row = tuple(symbols[source] for symbols, source in zip(candidates, index.sources))
                origins[len(rows)] = _Origin(premise_index, left, right)
                if select_goal(row) in targets:
                    return _select_ancestors(origins, len(rows))
                append_row(row, size)
                largest_size = size
    return None


def _select_ancestors(origins: dict[int, _Origin], last_row: int) -> dict[int, _Origin]:
    needed_rows = {last_row}
    for row_index in range(last_row, 1, -1):
        if row_index in needed_rows:
            needed_rows |= {origins[row_index].left, origins[row_index].right}
    return {row_index: origins[row_index] for row_index in needed_rows - {0, 1}}


def _build_step(goal: Fact, premises: Sequence[Step], origins: dict[int, _Origin]) -> Step:
    """Number the rows and the premises that they use from 1."""
    derived_rows = sorted(origins)
    row_numbers = {row_index: number for number, row_index in enumerate([0, 1, *derived_rows], 1)}
    used_premises = sorted({origins[row_index].premise_index for row_index in derived_rows})
    records = [
        RowRecord(use=used_premises.index(premise_index) + 1, left=row_numbers[left], right=row_numbers[right])
        for premise_index, left, right in map(origins.__getitem__, derived_rows)
    ]
    return Step("chase", goal, [premises[index] for index in used_premises], {"rows": records})
