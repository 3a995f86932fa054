"""Evaluate a formula on many models at once.

The verdicts are bit-sliced: a row of 64-bit words holds one statement, with a bit for each model, so one `&` serves 64
models. A verdict may be unknown. The connectives follow Kleene's three-valued logic, so a result is definite only if
it is the same for both values of each unknown verdict.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_, invert, or_
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.conjectures.derivation import DerivationPlan, get_derivation_plan
from pipeline.conjectures.formula import And, Atom, Expression, Formula, Not
from pipeline.conjectures.instances import Instances
from pipeline.variables.batch import StatementBatch

Bits = NDArray[np.uint8]
Words = NDArray[np.uint64]
Mask = NDArray[np.bool_]

_TABLE_WORDS = 2**18  # the size of the verdict table of one block of models
_OPERAND_WORDS = 2**14  # the size of one operand, small enough for the CPU cache


def pack_bits(mask: Mask) -> Bits:
    """Convert (models, statements) bool to (models, bytes) uint8, with the first statement in the lowest bit."""
    return np.packbits(mask, axis=1, bitorder="little")


def unpack_bits(bits: NDArray[Any], count: int) -> Mask:
    """Return the first `count` bits along the last axis as bool."""
    return np.unpackbits(np.ascontiguousarray(bits).view(np.uint8), axis=-1, count=count, bitorder="little").view(bool)


class PackedVerdicts(NamedTuple):
    """The verdicts of one relation, (models, bytes) from `pack_bits`. A bit of `unknown` overrides that of `holds`."""

    holds: Bits
    unknown: Bits | None = None

    def select_models(self, rows: NDArray[Any]) -> "PackedVerdicts":
        return PackedVerdicts(self.holds[rows], None if self.unknown is None else self.unknown[rows])

    @classmethod
    def concatenate(cls, parts: Sequence["PackedVerdicts"]) -> "PackedVerdicts":
        holds = np.concatenate([part.holds for part in parts])
        if all(part.unknown is None for part in parts):
            return cls(holds)
        return cls(holds, np.concatenate([part.holds & 0 if part.unknown is None else part.unknown for part in parts]))


FormulaVerdicts = (
    PackedVerdicts | Mapping[str, PackedVerdicts]
)  # of one relation, or of each relation that the formula names


class Evaluation(NamedTuple):
    """The result of a formula, as three (models,) bool arrays."""

    premise: Mask  # some instance satisfies the premise
    refuted: Mask  # some instance is false
    undecided: Mask  # no instance is definitely false, but one depends on an unknown verdict


class TruthBounds(NamedTuple):
    """Where a statement is definitely true, and where possibly. Both are the same array if no verdict is unknown."""

    definite: Words
    possible: Words

    def take_rows(self, rows: NDArray[Any]) -> "TruthBounds":
        definite = self.definite.take(rows, axis=0)
        return TruthBounds(definite, definite if self.possible is self.definite else self.possible.take(rows, axis=0))


@dataclass(frozen=True)
class Block:
    """A range of instances on a range of models. Its arrays have the shape (instances, words)."""

    models: slice
    instances: slice
    atoms: Mapping[Atom, TruthBounds]
    shape: tuple[int, int]

    def evaluate(self, expression: Expression, definite: bool = True) -> Words:
        """Return where `expression` is definitely true or, if not `definite`, where it is possibly true."""
        if isinstance(expression, Atom):
            return self.atoms[expression].definite if definite else self.atoms[expression].possible
        if isinstance(expression, Not):
            return ~self.evaluate(expression.part, not definite)
        is_conjunction = isinstance(expression, And)
        if not expression.parts:
            return np.full(self.shape, ~np.uint64(0) if is_conjunction else np.uint64(0))
        return reduce(and_ if is_conjunction else or_, (self.evaluate(part, definite) for part in expression.parts))

    def find_violations(self, formula: Formula) -> Words:
        """Return where `formula` is definitely false."""
        return self.evaluate(formula.premise) & ~self.evaluate(formula.conclusion, definite=False)

    def unpack_models(self, words: Words) -> Mask:
        """Unpack the last axis of `words` to one bool for each model."""
        return unpack_bits(words, self.models.stop - self.models.start)

    def count_instances(self, words: Words) -> NDArray[np.int64]:
        """Return for each model the number of instances whose bit is set. A block has fewer than 2^16 instances."""
        return self.unpack_models(words[words.any(axis=1)]).view(np.uint8).sum(axis=0, dtype=np.uint16).astype(np.int64)


def evaluate_formula(instances: Instances, statements: StatementBatch, verdicts: FormulaVerdicts) -> Evaluation:
    """Evaluate a formula on each model, from the `verdicts` of the models on `statements`.

    If the formula needs a statement that `statements` lacks, its elementary statements must be there.

    >>> from pipeline.conjectures.instances import enumerate_instances
    >>> from pipeline.conjectures.standard import read_formula
    >>> from pipeline.variables.batch import enumerate_statements
    >>> instances = enumerate_instances(read_formula("composition"), 3)
    >>> parity, independent = [1, 0, 1, 0, 1, 0], [1, 1, 1, 1, 1, 1]
    >>> verdicts = PackedVerdicts(pack_bits(np.array([parity, independent])))
    >>> evaluate_formula(instances, enumerate_statements("elementary", 3), verdicts).refuted
    array([ True, False])
    """
    formula = instances.formula
    premise, refuted, possibly_refuted = np.zeros((3, _count_models(verdicts)), bool)
    has_unknown = any(packed.unknown is not None for packed in _index_by_relation(verdicts).values())
    for block in iter_blocks(instances, statements, verdicts):
        satisfied = block.evaluate(formula.premise)
        violated = satisfied & ~block.evaluate(formula.conclusion, definite=False)
        premise[block.models] |= block.unpack_models(np.bitwise_or.reduce(satisfied))
        refuted[block.models] |= block.unpack_models(np.bitwise_or.reduce(violated))
        if has_unknown:
            possibly_violated = block.evaluate(formula.premise, definite=False) & ~block.evaluate(formula.conclusion)
            possibly_refuted[block.models] |= block.unpack_models(np.bitwise_or.reduce(possibly_violated))
    return Evaluation(premise, refuted, possibly_refuted & ~refuted)


def find_first_violation(
    instances: Instances, statements: StatementBatch, verdicts: FormulaVerdicts
) -> NDArray[np.int64]:
    """Return for each model the index of its false instance with the fewest variables, or -1."""
    first = np.full(_count_models(verdicts), -1)
    for block in iter_blocks(instances, statements, verdicts):
        violated = block.unpack_models(block.find_violations(instances.formula))
        is_new = violated.any(axis=0) & (first[block.models] < 0)
        first[block.models][is_new] = block.instances.start + violated.argmax(axis=0)[is_new]
    return first


def count_instances_by_result(
    instances: Instances, statements: StatementBatch, verdicts: FormulaVerdicts
) -> NDArray[np.int64]:
    """Return (3, models): the instances with no unknown verdict, those that satisfy the premise, and the false ones."""
    formula = instances.formula
    counts = np.zeros((3, _count_models(verdicts)), np.int64)
    for block in iter_blocks(instances, statements, verdicts):
        unknown = [
            atom.possible & ~atom.definite for atom in block.atoms.values() if atom.possible is not atom.definite
        ]
        satisfied = reduce(and_, map(invert, unknown), block.evaluate(formula.premise))
        counts[0, block.models] += block.shape[0] - (block.count_instances(reduce(or_, unknown)) if unknown else 0)
        counts[1, block.models] += block.count_instances(satisfied)
        counts[2, block.models] += block.count_instances(satisfied & ~block.evaluate(formula.conclusion))
    return counts


def iter_blocks(instances: Instances, statements: StatementBatch, verdicts: FormulaVerdicts) -> Iterator[Block]:
    """Yield blocks of a few megabytes that cover all instances on all models."""
    if not len(instances):
        return
    plan = get_derivation_plan(instances, statements)
    by_relation = _index_by_relation(verdicts)
    model_count = _count_models(verdicts)
    models_per_block = 64 * max(1, min(_TABLE_WORDS // plan.row_count, 256))
    for first_model in range(0, model_count, models_per_block):
        models = slice(first_model, min(first_model + models_per_block, model_count))
        tables = {relation: _derive_truth_bounds(plan, packed, models) for relation, packed in by_relation.items()}
        word_count = -(-(models.stop - first_model) // 64)
        instances_per_block = _OPERAND_WORDS // word_count
        for start in range(0, len(instances), instances_per_block):
            stop = min(start + instances_per_block, len(instances))
            atom_rows = zip(instances.formula.atoms, instances.atom_indices[:, start:stop])
            atoms = {atom: tables[atom.relation].take_rows(rows) for atom, rows in atom_rows}
            yield Block(models, slice(start, stop), atoms, (stop - start, word_count))


def _index_by_relation(verdicts: FormulaVerdicts) -> dict[str | None, PackedVerdicts]:
    return {None: verdicts} if isinstance(verdicts, PackedVerdicts) else dict(verdicts.items())


def _count_models(verdicts: FormulaVerdicts) -> int:
    return len(next(iter(_index_by_relation(verdicts).values())).holds)


def _derive_truth_bounds(plan: DerivationPlan, verdicts: PackedVerdicts, models: slice) -> TruthBounds:
    """Return the bounds of the output statements of `plan` in a range of models."""
    holds = verdicts.holds[models]
    if verdicts.unknown is None:
        table = plan.execute(holds)
        return TruthBounds(table, table)
    unknown = verdicts.unknown[models]
    return TruthBounds(plan.execute(holds & ~unknown), plan.execute(holds | unknown))
