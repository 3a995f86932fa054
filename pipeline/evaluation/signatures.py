"""The set of statements that hold in each model: as a hash for counting, and as bits for testing conjectures."""

from functools import lru_cache

import numpy as np
import pyarrow as pa

from pipeline.evaluation.arrow import build_array, build_binary_array
from pipeline.evaluation.count_kernels import combine_signatures, hash_statements, sum_keys
from pipeline.evaluation.findings import Findings
from pipeline.evaluation.study import Study
from pipeline.numerics.jit import Array
from pipeline.variables.batch import StatementBatch, enumerate_statements, find_statements

MAX_STRUCTURE_VARIABLES = 8  # 224 bytes for each relation


def build_signature_columns(study: Study, findings: Findings, variable_count: int, is_ok: Array) -> dict[str, pa.Array]:
    """Build `signature`, and `signature_NAME` and `holds_NAME` for each relation. A missing verdict makes them null."""
    zeros, verdicts = np.zeros(len(is_ok), np.uint64), findings.verdicts
    if verdicts is None:
        return {"signature": build_array(_hash_question_hits(study, findings, zeros).view(np.int64), pa.int64(), is_ok)}
    statements, columns, combined = verdicts.statements, {}, zeros
    keys = _get_statement_hashes(statements).reshape(1 if statements.shared else len(is_ok), statements.count)
    for relation in study.kind.relations:
        holds, known = np.ascontiguousarray(verdicts.holds[relation.name]), verdicts.get_known_mask(relation.name)
        is_valid = is_ok if known is None else is_ok & known.all(axis=1)
        totals = sum_keys(holds.view(np.uint8), keys)
        columns[f"signature_{relation.name}"] = build_array(
            combine_signatures(zeros, totals).view(np.int64), pa.int64(), is_valid
        )
        if relation.algebraic and relation.compared:
            combined = combine_signatures(combined, totals)
        if statements.exhaustive and variable_count <= MAX_STRUCTURE_VARIABLES:
            bits = np.packbits(
                holds[:, _find_elementary_statements(statements, variable_count)], axis=1, bitorder="little"
            )
            offsets = np.arange(len(is_ok) + 1, dtype=np.int32) * np.int32(bits.shape[1])
            columns[f"holds_{relation.name}"] = build_binary_array([(bits.ravel(), offsets)], is_valid)
    is_valid = is_ok if verdicts.checked is None else is_ok & verdicts.checked.all(axis=1)
    return columns | {"signature": build_array(combined.view(np.int64), pa.int64(), is_valid)}


@lru_cache(maxsize=1)
def _get_statement_hashes(statements: StatementBatch) -> Array:
    return hash_statements(statements.members, statements.bounds)


def _hash_question_hits(study: Study, findings: Findings, digests: Array) -> Array:
    for index, claim in enumerate(study.claims):
        if claim.kind == "question" and claim.name in findings.cases:
            digests = digests + findings.cases[claim.name].hits.astype(np.uint64) * np.uint64(1_000_003**index % 2**64)
    return digests


@lru_cache(maxsize=4)
def _find_elementary_statements(statements: StatementBatch, variable_count: int) -> Array | slice:
    elementary = enumerate_statements("elementary", variable_count)
    if statements.count == elementary.count:
        return slice(None)
    return find_statements(statements, *elementary.masks[0].T)
