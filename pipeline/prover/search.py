"""The search for a proof or a counterexample of one formula under one relation."""

from collections.abc import Iterable

from pipeline.certificates.cases import Clause, iter_uncovered_cases
from pipeline.certificates.checker import check_certificate, check_lemma
from pipeline.certificates.facts import Fact
from pipeline.certificates.schema import Certificate, LemmaRecord
from pipeline.conjectures.formula import Formula
from pipeline.errors import RunFailed, TooLarge
from pipeline.prover.counterexample import Counterexample
from pipeline.prover.deadline import Deadline
from pipeline.prover.derivation import Step, serialize_steps
from pipeline.prover.graph_axioms import find_case_split
from pipeline.prover.graph_model import GraphModel
from pipeline.prover.graph_search import add_edges, find_graph
from pipeline.prover.methods import METHODS, run_methods
from pipeline.prover.problem import Problem
from pipeline.prover.shrinking import combine_counterexamples


class FormulaSearch:
    """Splits a formula into cases, and collects lemmas until they exclude every case or a model realises one."""

    def __init__(self, formula: Formula, relation: str | None, deadline: Deadline) -> None:
        self.formula, self.relation, self.deadline = formula, relation, deadline
        self._relations = set(formula.relations or [relation])
        self._lemmas: list[LemmaRecord] = []
        self._clauses: list[Clause] = []
        self._problems: dict[Clause, Problem] = {}

    def run_level(self, level: int) -> Certificate | Counterexample | None:
        """Attempt every remaining case at one level of effort. Whatever is returned has been checked."""
        has_open_case = False
        for case in iter_uncovered_cases(self.formula, self.relation, self._clauses, self.deadline.check):
            problem = self._get_problem(case)
            run_methods(problem, METHODS, level)
            step = problem.find_proof()
            if step is None and (counterexample := self._find_counterexample(problem, level)):
                if not counterexample.is_confirmed():
                    raise RunFailed(f"internal error: a counterexample to {self.formula} failed its confirmation")
                return counterexample
            if step := step or find_case_split(problem):
                self._add_lemma(step)
            else:
                has_open_case = True
        if has_open_case:
            return None
        certificate = Certificate(certificate=1, formula=str(self.formula), relation=self.relation, lemmas=self._lemmas)
        check_certificate(certificate, self.deadline.check)
        return certificate

    def collect_method_notes(self) -> dict[str, str]:
        """Return each method that was tried, with the message of the memory limit if that stopped it."""
        notes: dict[str, str] = {}
        for problem in self._problems.values():
            notes |= {name: note or notes.get(name, "") for name, note in problem.method_notes.items()}
        return notes

    def _get_problem(self, case: Clause) -> Problem:
        if case not in self._problems:
            self._problems[case] = Problem(case, self.deadline)
        return self._problems[case]

    def _add_lemma(self, step: Step) -> None:
        lemma = LemmaRecord(steps=serialize_steps(step))
        self._clauses.append(check_lemma(lemma.steps, frozenset(self.formula.letters)))
        self._lemmas.append(lemma)

    def _find_counterexample(self, problem: Problem, level: int) -> Counterexample | None:
        try:
            if "separated" not in self._relations:
                return None if problem.open_goals else self._build_counterexample(problem, None)
            problem.method_notes.setdefault("sat", "")
            if len(self._relations) > 1:
                return self._find_mixed_counterexample(problem, level)
            case = Clause(problem.premises, problem.goals)
            graph = find_graph(self.formula.letters, case, level, level, self.deadline)
            return Counterexample(self.formula, self.relation, "sat", None, graph) if graph else None
        except TooLarge as error:
            problem.method_notes["counterexample"] = str(error)
            return None

    def _find_mixed_counterexample(self, problem: Problem, level: int) -> Counterexample | None:
        """Find a DAG for the separations of a case, and then a joint that is Markov to it for the other statements."""
        connections = [
            goal.with_relation("separated")
            for goal in problem.goals
            if goal.relation != "non_interactive" or not goal.z
        ]
        graph_case = Clause(
            tuple(fact for fact in problem.premises if fact.relation == "separated"), tuple(connections)
        )
        if (graph := find_graph(self.formula.letters, graph_case, 0, level, self.deadline)) is None:
            return None
        graph = add_edges(graph, graph_case)
        markov_facts = graph.list_markov_facts("independent" if "independent" in self._relations else "factorizes")
        joint_case = Clause(_drop_separations([*problem.premises, *markov_facts]), _drop_separations(problem.goals))
        joint_problem = self._get_problem(joint_case)
        run_methods(joint_problem, (method for method in METHODS if method.finds_counterexamples), level)
        return None if joint_problem.open_goals else self._build_counterexample(joint_problem, graph)

    def _build_counterexample(self, problem: Problem, graph: GraphModel | None) -> Counterexample:
        columns = dict.fromkeys(self.formula.letters) | {letter: i for i, letter in enumerate(problem.letters)}
        joint = combine_counterexamples(problem).select_columns(columns)
        return Counterexample(
            self.formula, self.relation, "sat" if graph else problem.counterexample_method, joint, graph
        )


def _drop_separations(facts: Iterable[Fact]) -> tuple[Fact, ...]:
    return tuple(fact for fact in facts if fact.relation != "separated")
