import signal
import subprocess
import sys

import pytest
from pysat.examples.genhard import PHP

from pipeline.prover.deadline import Deadline, DeadlineExceeded
from pipeline.prover.sat import ConflictLimitExceeded, solve_clauses
from tests.running import ROOT

INTERRUPT_SCRIPT = """
import os, signal, subprocess
from pysat.examples.genhard import PHP
from pipeline.prover.deadline import Deadline
from pipeline.prover.sat import solve_clauses

def iter_clauses():
    yield from PHP(16).clauses
    subprocess.Popen(["sh", "-c", f"sleep 0.3; kill -INT {os.getpid()}"])

signal.signal(signal.SIGINT, signal.default_int_handler)
for _ in range(2):
    try:
        solve_clauses(iter_clauses(), 10**9, Deadline(10**6))
    except KeyboardInterrupt:
        print("interrupted")
"""


def test_solver_distinguishes_unsatisfiable_from_both_limits():
    assert solve_clauses([[1, 2], [-1]], 10, Deadline(60)) == {2}
    assert solve_clauses(PHP(3).clauses, 1000, Deadline(60)) is None
    with pytest.raises(ConflictLimitExceeded):
        solve_clauses(PHP(16).clauses, 10, Deadline(60))
    with pytest.raises(DeadlineExceeded):
        solve_clauses(PHP(16).clauses, 10**9, Deadline(0.1))


@pytest.mark.skipif(not hasattr(signal, "pthread_sigmask"), reason="needs POSIX signals")
def test_ctrl_c_stops_the_solver_each_time():
    command = [sys.executable, "-c", INTERRUPT_SCRIPT]
    process = subprocess.run(command, capture_output=True, text=True, timeout=50, cwd=ROOT)
    assert process.stdout.split() == ["interrupted"] * 2, process.stderr
