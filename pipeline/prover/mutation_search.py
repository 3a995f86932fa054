"""Counterexamples on up to four letters, found by the evolutionary search in a child process.

That search needs the compiled kernels. Their compilation cannot be interrupted, but a child process can be stopped.
"""

import os
import pickle
import subprocess
import sys
from tempfile import TemporaryFile

from pipeline.errors import RunFailed
from pipeline.prover.catalogue import CATALOGUE_LETTERS, is_in_catalogue_range, rename_fact
from pipeline.prover.problem import Problem
from pipeline.utils.limits import check_memory_limit

_TIME_FRACTION = 0.5  # the fraction of the remaining time for one search; other relations and cases get the rest
_MIN_SECONDS = 0.5  # a shorter timeout would expire before the child process has started
_PROCESS_BYTES = 300 * 10**6


def can_search_mutations(problem: Problem) -> bool:
    """Return whether `problem` is within the catalogue's range and uses `factorizes` or `non_interactive`.

    The catalogue is complete for `independent` and for `rectangular`, so they need no search.
    """
    return is_in_catalogue_range(problem) and bool(problem.relations & {"factorizes", "non_interactive"})


def search_mutations(problem: Problem, level: int) -> None:
    """Add the models that `mutation_worker` finds within _TIME_FRACTION of the remaining time."""
    check_memory_limit(_PROCESS_BYTES, "the mutation search")
    if (timeout := problem.deadline.remaining_seconds * _TIME_FRACTION) < _MIN_SECONDS:
        return
    premises, goals = (
        [rename_fact(fact, problem.letters, CATALOGUE_LETTERS) for fact in facts]
        for facts in (problem.premises, problem.open_goals)
    )
    # A file keeps the models that the child wrote before it was stopped.
    with TemporaryFile() as output:
        try:
            subprocess.run(
                [sys.executable, "-P", "-m", "pipeline.prover.mutation_worker"],
                input=pickle.dumps((premises, goals, timeout)),
                stdout=output,
                stderr=subprocess.PIPE,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                timeout=timeout,
                check=True,
            )
        except subprocess.TimeoutExpired:
            pass
        except subprocess.CalledProcessError as error:
            message = error.stderr.decode(errors="replace")
            raise RunFailed(f"the mutation search exited with status {error.returncode}:\n{message}") from None
        output.seek(0)
        columns = {letter: index for index, letter in enumerate(problem.letters)}
        while output.peek():
            problem.add_counterexample(pickle.load(output).select_columns(columns))
