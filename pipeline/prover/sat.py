"""Runs a SAT solver within a conflict budget and the time limit."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import islice

from pysat.solvers import Glucose4

from pipeline.prover.deadline import Deadline
from pipeline.utils.limits import check_memory_limit

_BYTES_PER_CLAUSE = 200
_CLAUSES_PER_BATCH = 5000


class ConflictLimitExceeded(Exception):
    """The solver reached `max_conflicts` before it decided whether the clauses have a solution."""


def solve_clauses(clauses: Iterable[list[int]], max_conflicts: int, deadline: Deadline) -> set[int] | None:
    """Return the true variables of a solution, or None if there is none."""
    iterator, clause_count = iter(clauses), 0
    # Python handles Ctrl-C only between bytecodes of the main thread, so the solver needs another thread.
    with Glucose4() as solver, ThreadPoolExecutor(1) as executor:
        while batch := list(islice(iterator, _CLAUSES_PER_BATCH)):
            deadline.check()
            clause_count += len(batch)
            check_memory_limit(clause_count * _BYTES_PER_CLAUSE, f"a SAT problem with {clause_count:,} clauses")
            solver.append_formula(batch)
        solver.conf_budget(max_conflicts)
        try:
            future = executor.submit(solver.solve_limited, expect_interrupt=True)
            wait([future], deadline.remaining_seconds)
        finally:
            solver.interrupt()
        if (is_satisfiable := future.result()) is None:
            deadline.check()
            raise ConflictLimitExceeded
        return {literal for literal in solver.get_model() if literal > 0} if is_satisfiable else None
