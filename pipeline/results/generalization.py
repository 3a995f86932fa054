"""Decide a formula for all finite models, to report that result with its outcome in an experiment."""

import shlex
from collections.abc import Sequence
from functools import lru_cache

from pipeline.belief.rules import RULES, build_induced_dag
from pipeline.conjectures.formula import Formula
from pipeline.results.reader import ExperimentReader
from pipeline.utils.limits import DEFAULT_MEGABYTES, limit

# _LEVELS limits the search, so that machine load does not change a result. _TIMEOUT is only for huge formulas.
_LEVELS = range(2)
_TIMEOUT = 30.0


@lru_cache(maxsize=256)
def decide_at_low_effort(formula: Formula, relation: str | None) -> str:
    """Return "proved", "refuted" or "open", from the first levels of effort of `decide_formula`."""
    from pipeline.prover.decide import decide_at_levels  # imports the solvers

    with limit(DEFAULT_MEGABYTES):  # the memory limit of the command that `format_decide_command` returns
        return decide_at_levels(formula, relation, _TIMEOUT, _LEVELS)[relation].result


def format_decide_command(formula: Formula, relation: str | None) -> str:
    return shlex.join(["pipeline", "decide", str(formula), *(["--relation", relation] if relation else [])])


def find_unsupported_rule(experiment: ExperimentReader, relations: Sequence[str]) -> str | None:
    """Return a combination rule of `experiment` for which the prover cannot decide `relations`, or None.

    The prover's `separated` is separation in a DAG. In a formula with a second relation, the DAG must also be the one
    that the rule `composition` induces. The algebraic relations depend only on the joint, not on the rule.
    """
    if "separated" not in relations:
        return None
    for rule in (setting.values["rule"] for setting in experiment.record.settings if "rule" in setting.values):
        if RULES[rule].build_graph is not build_induced_dag or (len(relations) > 1 and rule != "composition"):
            return rule
    return None
