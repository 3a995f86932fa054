"""A model in which a formula is false, with its file and its derivation."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from pipeline.certificates.cases import evaluate_formula
from pipeline.certificates.facts import Fact, convert_atom
from pipeline.conjectures.formula import Formula
from pipeline.prover.exact_model import ExactModel, Point, Violation
from pipeline.prover.graph_model import GraphModel


@dataclass(frozen=True)
class Counterexample:
    """A joint assignment, a DAG, or both. Each covers all letters of the formula.

    With both, the joint is the composition of its marginals on the families of the DAG.
    """

    formula: Formula
    relation: str | None
    method: str
    joint: ExactModel | None
    graph: GraphModel | None

    def _satisfies(self, fact: Fact) -> bool:
        model = self.graph if fact.relation == "separated" else self.joint
        assert model is not None
        return model.satisfies(fact)

    def is_confirmed(self) -> bool:
        """Evaluate the whole formula by the definitions, and return whether it is false."""
        facts = {atom: convert_atom(atom, self.relation) for atom in self.formula.atoms}
        if self.joint and "independent" in {fact.relation for fact in facts.values()} and not self.joint.is_bayesian:
            return False
        if self.joint and self.graph and not all(map(self.joint.satisfies, self.graph.list_markov_facts("factorizes"))):
            return False
        return evaluate_formula(self.formula, facts, {fact: self._satisfies(fact) for fact in facts.values()}) is False

    @cached_property
    def _names(self) -> dict[str, str]:
        """The variable name of each node or letter. An optional letter has no variable if it would have no effect."""
        if self.graph:
            nodes = list(self.graph.node_letters)
            unused = set(nodes).difference(*self.graph.edges) if self.joint is None else set()
        else:
            assert self.joint is not None
            nodes = list(self.joint.letters)
            unused = {letter for letter, count in zip(nodes, self.joint.state_counts) if count == 1}
        used = [node for node in nodes if not (node in unused and node in self.formula.optional_letters)]
        return {node: f"X{number}" for number, node in enumerate(used, 1)}

    @property
    def letters(self) -> dict[str, list[str]]:
        """The variables that each letter stands for."""
        return {letter: self._list_variables([letter]) for letter in self.formula.letters}

    def _list_variables(self, letters: Iterable[str]) -> list[str]:
        nodes = self.graph.list_nodes(letters) if self.graph else letters
        return [self._names[node] for node in nodes if node in self._names]

    @property
    def suffix(self) -> str:
        return ".json" if self.joint else ".dot"

    def _list_components(self) -> list[ExactModel]:
        assert self.joint is not None
        scopes = [list(self._names)]
        if self.graph:
            scopes = [[*self.graph.list_parents(node), node] for node in self.graph.sort_nodes()]
        return [self.joint.select_columns({name: self.joint.letters.index(name) for name in scope}) for scope in scopes]

    def format_file(self) -> str:
        """Return the model as a file for `pipeline check`: DOT for a DAG, and otherwise a generating sequence."""
        if self.joint is None:
            lines = [*self._names.values(), *self._format_edges("->")]
            return "digraph {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"
        state_counts = dict(zip(self.joint.letters, self.joint.state_counts))
        variables = {name: list(map(str, range(max(2, state_counts[letter])))) for letter, name in self._names.items()}
        components = ",\n".join(map(self._format_component, self._list_components()))
        return f'{{\n  "variables": {json.dumps(variables)},\n  "sequence": [\n{components}\n  ]\n}}\n'

    def _format_component(self, component: ExactModel) -> str:
        scope = json.dumps([self._names[letter] for letter in component.letters])
        entries = ",\n      ".join(
            json.dumps({"set": [list(map(str, point)) for point in points], "mass": str(mass)})
            for points, mass in component.list_masses()
        )
        return f'    {{"scope": {scope}, "focal": [\n      {entries}\n    ]}}'

    def _format_edges(self, arrow: str) -> list[str]:
        edges = sorted(self.graph.edges) if self.graph else []
        return [f"{self._names[parent]} {arrow} {self._names[child]}" for parent, child in edges]

    def iter_lines(self) -> Iterator[str]:
        """Yield the model, and then the verdict on each statement of the formula with the reason for each failure."""
        assignments = (
            f"{letter} = {names[0] if letter.islower() else _format_set(names)}"
            for letter, names in self.letters.items()
        )
        yield f"Let {', '.join(assignments)}."
        if self.graph:
            edges = ", ".join(self._format_edges("→"))
            yield f"The DAG has the edges {edges}." if edges else "The DAG has no edges."
        if self.joint:
            joint = self.joint.select_columns({letter: self.joint.letters.index(letter) for letter in self._names})
            yield f"The focal sets on ({', '.join(self._names.values())}) and their masses are:"
            for points, mass in joint.list_masses():
                yield f"  {mass}  {_format_set(map(_format_point, points))}"
        for atom in self.formula.atoms:
            fact = convert_atom(atom, self.relation)
            text = str(atom).replace("_|_", "⊥")
            yield f"{text} holds." if self._satisfies(fact) else f"{text} fails: {self._explain_failure(fact)}."

    def _explain_failure(self, fact: Fact) -> str:
        if fact.relation == "separated" and self.graph:
            return f"the path {self._format_path(self.graph, fact)} is active"
        violation = self.joint.find_violation(fact) if self.joint else None
        assert violation is not None
        return _explain_violation(violation, fact)

    def _format_path(self, graph: GraphModel, fact: Fact) -> str:
        path = graph.find_active_path(fact) or []
        observed = graph.list_nodes(fact.z)
        text = self._names[path[0]]
        for previous, node in pairwise(path):
            text += " → " if (previous, node) in graph.edges else " ← "
            text += f"[{self._names[node]}]" if node in observed else self._names[node]
        return text


def _format_set(members: Iterable[str]) -> str:
    return "{" + ", ".join(members) + "}"


def _format_point(states: Iterable[int]) -> str:
    return "(" + ", ".join(map(str, states)) + ")"


def _format_triple(triple: Point) -> str:
    return _format_point(state for part in triple for state in part)


def _explain_violation(violation: Violation, fact: Fact) -> str:
    x, y, z = (sorted(part) for part in (fact.x, fact.y, fact.z))
    xyz, z_scope, xz, yz = (", ".join(scope) for scope in (x + y + z, z, x + z, y + z))
    points = _format_set(map(_format_triple, sorted(violation.points)))
    if violation.missing_point:
        return (
            f"the focal set {points} of ({xyz}) lacks {_format_triple(violation.missing_point)}, "
            f"which is in the join of its projections on ({xz}) and ({yz})"
        )
    symbol = {"independent": "p", "factorizes": "m", "non_interactive": "Q"}[fact.relation]
    joint, condition, first, second = violation.numbers
    left = f"{symbol}({xyz})·{symbol}({z_scope}) = {joint}·{condition}" if z else f"{symbol}({xyz}) = {joint}"
    return f"at ({xyz}) = {points}, {left}, but {symbol}({xz})·{symbol}({yz}) = {first}·{second}"
