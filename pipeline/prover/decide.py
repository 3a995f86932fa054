"""The public entry point of the prover."""

from collections.abc import Iterator, Mapping
from math import isfinite
from numbers import Real
from textwrap import indent
from typing import Any

from pipeline.certificates.schema import Certificate
from pipeline.conjectures.formula import Formula
from pipeline.conjectures.instances import flatten_letters
from pipeline.conjectures.standard import read_formula
from pipeline.errors import InputError, format_suggestion
from pipeline.prover.counterexample import Counterexample
from pipeline.prover.deadline import MAX_TIMEOUT, Deadline, DeadlineExceeded
from pipeline.prover.decision import Decision
from pipeline.prover.methods import LEVELS
from pipeline.prover.search import FormulaSearch
from pipeline.utils.arguments import validate_arguments

DEFAULT_TIMEOUT = 10.0
DECIDED_RELATIONS = ("independent", "factorizes", "non_interactive", "rectangular", "separated")


class Decisions(Mapping[str | None, Decision]):
    """Maps each relation to its `Decision`. The only key is None if the formula names its relations."""

    def __init__(self, decisions: Mapping[str | None, Decision]) -> None:
        self._decisions = decisions

    def __getitem__(self, relation: str | None) -> Decision:
        return self._decisions[relation]

    def __iter__(self) -> Iterator[str | None]:
        return iter(self._decisions)

    def __len__(self) -> int:
        return len(self._decisions)

    def __repr__(self) -> str:
        return "\n".join(map(str, self.values()))

    def explain(self) -> str:
        """Return the formula and its results, followed by each distinct proof or counterexample."""
        relations_by_text: dict[str, list[str]] = {}
        for relation, decision in self.items():
            relations_by_text.setdefault(decision.explain(), []).append(relation or "the formula")
        formula = next(iter(self.values())).formula
        sections = (f"For {', '.join(names)}:\n{indent(text, '  ')}" for text, names in relations_by_text.items())
        return "\n\n".join([f"{formula}\n{indent(repr(self), '  ')}", *sections])

    def to_pandas(self) -> Any:
        """Return a data frame with one row for each relation."""
        import pandas as pd

        records = [flatten_letters(decision.as_dict()) for decision in self.values()]
        for record in records:
            if "methods_tried" in record:
                record["methods_tried"] = "; ".join(record["methods_tried"])
        return pd.DataFrame(records)


def list_relations(formula: Formula, relation: str | None) -> list[str | None]:
    """Return the relations under which to decide a formula."""
    if relation is not None and relation not in DECIDED_RELATIONS:
        raise InputError(f"there is no relation {relation!r}{format_suggestion(str(relation), DECIDED_RELATIONS)}")
    if not formula.relations:
        return list(DECIDED_RELATIONS) if relation is None else [relation]
    if relation is not None:
        raise InputError(f"relation={relation!r} cannot be used, because the formula names its relations")
    if "independent" in formula.relations and (others := set(formula.relations) - {"independent", "separated"}):
        raise InputError(
            f"no model has both relations 'independent' and {min(others)!r}; "
            "for belief functions write 'factorizes', which equals 'independent' on Bayesian assignments"
        )
    return [None]


@validate_arguments()
def decide_formula(formula: str | Formula, relation: str | None = None, timeout: float = DEFAULT_TIMEOUT) -> Decisions:
    """Prove or refute a formula for all finite models.

    Every proof has passed the checker of `pipeline check-proof`, and every counterexample has been confirmed in
    fractions.

    Parameters
    ----------
    formula : str
        A formula such as ``"a _|_ b | C => a _|_ b"``, or the name of a standard one.
    relation : str, optional
        Decide the formula for this relation only. By default it is decided for all five.
    timeout : float, default 10
        The time limit in seconds for the whole call. Relations that are undecided by then have the result "open".

    Returns
    -------
    Decisions
        A mapping from each relation to its `Decision`.

    Examples
    --------
    >>> decisions = decide_formula("intersection")
    >>> decisions["independent"].result, decisions["separated"].result
    ('refuted', 'proved')
    """
    if not isinstance(formula, str | Formula):
        raise InputError(f"formula must be a str, got {type(formula).__name__}")
    if not isinstance(timeout, Real) or not isfinite(timeout) or not 0 < timeout <= MAX_TIMEOUT:
        raise InputError(f"timeout must be a positive number of seconds, at most {MAX_TIMEOUT:,}, got {timeout!r}")
    parsed = read_formula(formula) if isinstance(formula, str) else formula
    return decide_at_levels(parsed, relation, timeout, LEVELS)


def decide_at_levels(formula: Formula, relation: str | None, timeout: float, levels: range) -> Decisions:
    """Decide a formula with only some levels of effort. Unless `timeout` expires, the result is deterministic."""
    deadline = Deadline(timeout)
    searches = {name: FormulaSearch(formula, name, deadline) for name in list_relations(formula, relation)}
    evidence: dict[str | None, Certificate | Counterexample | None] = dict.fromkeys(searches)
    # All relations pass through one level before any starts the next, so that a hard one cannot starve the others.
    is_timed_out = False
    try:
        for level in levels:
            for name, search in searches.items():
                evidence[name] = evidence[name] or search.run_level(level)
    except DeadlineExceeded:
        is_timed_out = True
    return Decisions(
        {
            name: Decision(formula, name, evidence[name], search.collect_method_notes(), is_timed_out)
            for name, search in searches.items()
        }
    )
