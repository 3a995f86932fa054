"""Derive the verdicts that a formula needs from the verdicts on a list of statements, by the semigraphoid axioms."""

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from pipeline.conjectures.instances import Instances, compute_statement_codes, decode_statements, encode_statements
from pipeline.utils.limits import check_memory_limit, format_magnitude
from pipeline.variables.batch import StatementBatch


def _transpose_bits(bits: NDArray[np.uint8]) -> NDArray[np.uint64]:
    """Convert (models, bytes), with a bit for each statement, to (8 · bytes, words), with a bit for each model."""
    columns = np.zeros((bits.shape[1], -(-len(bits) // 64) * 64), np.uint8)
    columns[:, : len(bits)] = bits.T
    planes = [np.packbits(columns & np.uint8(1 << bit), axis=1, bitorder="little") for bit in range(8)]
    return np.stack(planes, axis=1).reshape(8 * len(columns), -1).view(np.uint64)


@dataclass(frozen=True)
class DerivationPlan:
    """The steps that fill a table of `row_count` statements. The first `input_count` rows are the input.

    A step is a pair of target rows, (n,), and operand rows, (4, n). Each target is the conjunction of its four
    operands. `output_rows` are the rows of the statements that the instances use.
    """

    input_count: int
    row_count: int
    steps: list[tuple[NDArray[Any], NDArray[Any]]]
    output_rows: NDArray[Any]

    def execute(self, bits: NDArray[np.uint8]) -> NDArray[np.uint64]:
        """Map the input verdicts, (models, bytes), to the output verdicts, (statements, words)."""
        inputs = _transpose_bits(bits)
        table = np.empty((self.row_count, inputs.shape[1]), np.uint64)
        table[: self.input_count] = inputs[: self.input_count]
        for targets, operands in self.steps:
            table[targets] = np.bitwise_and.reduce(table[operands])
        return table[self.output_rows]


_plan_cache: WeakKeyDictionary[Instances, tuple[StatementBatch, DerivationPlan]] = WeakKeyDictionary()


def get_derivation_plan(instances: Instances, statements: StatementBatch) -> DerivationPlan:
    """Return the plan that derives the statements of `instances` from `statements`. The latest plan is cached."""
    if instances not in _plan_cache or _plan_cache[instances][0] is not statements:
        _plan_cache[instances] = statements, _build_plan(instances, statements)
    return _plan_cache[instances][1]


def _build_plan(instances: Instances, statements: StatementBatch) -> DerivationPlan:
    input_codes = compute_statement_codes(statements, instances.variable_count)
    levels = []
    missing = _subtract_codes(instances.codes, input_codes)
    while len(missing):
        check_memory_limit(
            200 * len(missing), f"deriving {format_magnitude(len(missing))} statements from elementary ones"
        )
        operands = _split_statements(missing, instances.variable_count)
        levels.append((missing, operands))
        missing = _subtract_codes(operands, input_codes)
    derived_codes = np.unique(np.concatenate([input_codes[:0], *(targets for targets, _ in levels)]))
    all_codes = np.concatenate([input_codes, derived_codes])
    order = np.argsort(all_codes)
    sorted_codes = all_codes[order]

    def find_rows(codes: NDArray[Any]) -> NDArray[Any]:
        return order[sorted_codes.searchsorted(codes)]

    steps = [(find_rows(targets), find_rows(operands)) for targets, operands in reversed(levels)]
    return DerivationPlan(len(input_codes), len(all_codes), steps, find_rows(instances.codes))


def _subtract_codes(codes: NDArray[Any], excluded: NDArray[Any]) -> NDArray[Any]:
    """Return the set difference. `np.setdiff1d` takes quadratic time on codes longer than a machine word."""
    distinct, excluded = np.unique(codes), np.sort(excluded)
    return distinct[excluded.searchsorted(distinct, "left") == excluded.searchsorted(distinct, "right")]


def _split_statements(codes: NDArray[Any], variable_count: int) -> NDArray[Any]:
    """Return (4, statements): for each statement, four smaller ones whose conjunction is equivalent to it.

    In a semigraphoid, A ⊥ B | C holds exactly when a ⊥ b | K holds for all a in A, b in B, and K between C and the
    rest of A ∪ B ∪ C. Of any two variables of B, one is not b, and that one is either in K or not.
    """
    x, y, z = decode_statements(codes, variable_count)
    y_is_singleton = y & (y - 1) == 0
    a, b = np.where(y_is_singleton, y, x), np.where(y_is_singleton, x, y)
    first = b & -b
    others: NDArray[Any] = b - first
    second = others & -others
    if (second == 0).any():
        raise ValueError("statements lacks an elementary statement that the formula needs")
    return np.stack(
        [encode_statements(a, b ^ bit, given, variable_count) for bit in (first, second) for given in (z, z | bit)]
    )
