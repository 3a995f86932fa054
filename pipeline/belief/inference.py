"""Queries with named variables on one generating sequence. `GeneratingSequence` and `Assignment` both use them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from pipeline.belief import criteria
from pipeline.belief.batch import Assignments
from pipeline.belief.box_network import BoxNetwork, build_box_network
from pipeline.belief.components import ComponentList
from pipeline.belief.evidence import NO_EVIDENCE, marginalize_onto, observe_kept_variables
from pipeline.belief.formatting import ensure_defined, warn_adjusted
from pipeline.belief.inexact import mark_indeterminate
from pipeline.belief.ordering import reorder_for_sweep
from pipeline.belief.posterior import LEGEND, compute_posterior
from pipeline.belief.rules import RULES, compute_marginal
from pipeline.belief.sequence_batch import Sequences, marginalize_to_statement
from pipeline.belief.space import Space
from pipeline.belief.verdict import BeliefVerdict, make_verdict
from pipeline.belief.witness import Witness, find_witness
from pipeline.errors import Undefined, error_context
from pipeline.graphs.dag import Dag, Graph
from pipeline.numerics.exact_fallback import run_with_exact_fallback
from pipeline.numerics.jit import Array
from pipeline.utils.limits import get_limit_bytes
from pipeline.variables.answers import Answers, Query
from pipeline.variables.batch import StatementBatch, enumerate_statements
from pipeline.variables.frame import Frame, get_variable_indices
from pipeline.variables.statement import Statement

T = TypeVar("T")
_BYTES_PER_PRODUCT = 24


class Component(Protocol):
    """An assignment with named variables, as a batch of one without and with fractions."""

    frame: Frame
    batch: Assignments

    @property
    def exact_batch(self) -> Assignments: ...


class SequenceLayout(NamedTuple):
    """A sequence without its masses. The recipe of a marginal holds this, so it need not hold the sequence."""

    frame: Frame
    sizes: Array  # (variables,) int64
    scopes: list[Array]  # for each component, (1, component variables) int64
    rule: str

    def build_batch(self, *components: Assignments) -> Sequences:
        """Create a batch of one sequence, with indices in place of the variable names of `components`."""
        spaces = (Space.from_indices(scope[0], self.sizes) for scope in self.scopes)
        indexed = [replace(m, space=space) for m, space in zip(components, spaces)]
        return Sequences(self.sizes, self.scopes, indexed, self.rule)

    def compute_marginal(self, kept: list[int], *components: Assignments) -> Assignments:
        reordered = reorder_for_sweep(self.build_batch(*components), kept)
        marginal = reordered.restore_obstacle_index(compute_marginal(reordered.sequence, kept))
        return ensure_defined(marginal, self.rule, self.frame)


class InferenceEngine:
    """Answers queries with floats and residues, and with fractions where those are not enough."""

    def __init__(self, frame: Frame, components: Sequence[Component], rule: str) -> None:
        scopes = [np.array([get_variable_indices(frame.index, m.frame)]) for m in components]
        self.layout = SequenceLayout(frame, np.array(frame.sizes), scopes, rule)
        self._frame = frame
        self._components = components
        self._rule = RULES[rule]
        self._has_warned = False

    @cached_property
    def _float_batch(self) -> Sequences:
        return self.layout.build_batch(*(m.batch for m in self._components))

    @cached_property
    def _exact_batch(self) -> Sequences:
        return self.layout.build_batch(*(m.exact_batch for m in self._components))

    @cached_property
    def graph(self) -> Graph:
        graph = Graph(self._frame.index, self.layout.build_batch().dags)
        return Dag(graph.edges, graph.nodes) if graph.directed else graph

    def _run_on_batch(self, function: Callable[[Sequences], T], exact: bool = False) -> T:
        return run_with_exact_fallback(
            lambda needed: function(self._exact_batch if exact or needed else self._float_batch)
        )

    def ensure_defined(self, m: Assignments) -> Assignments:
        """Return `m` or raise Undefined. Warn once if the rule is defined only up to the error bounds."""
        ensure_defined(m, self.layout.rule, self._frame)
        if m.masses.adjusted and self._rule.subtracts and not self._has_warned:
            self._has_warned = True
            warn_adjusted(self.layout.rule)
        return m

    def _drop_unneeded_bounds(self, batch: Sequences) -> ComponentList:
        """Skip the cost of error bounds on the numbers as given. A subtracting rule needs them to be defined."""
        if not batch.inexact or self._rule.subtracts:
            return batch
        return replace(batch, components=[m.drop_error_bounds() for m in batch.components])

    @cached_property
    def _box_network(self) -> BoxNetwork | None:
        return build_box_network(self._float_batch)

    def _ask_box_network(self, question: Query) -> dict[str, Array] | None:
        """Return the columns of an answer by the fast path, or None if it does not apply."""
        kept, sizes = question.unobserved_indices, self.layout.sizes
        if not question.set_evidence.keys().isdisjoint(kept) or not self._box_network:
            return None
        first_states = (np.cumsum(sizes) - sizes).tolist()
        allowed = [True] * int(sizes.sum())
        for v, states in ({v: (state,) for v, state in question.evidence.items()} | question.set_evidence).items():
            size = self._frame.sizes[v]
            allowed[first_states[v] : first_states[v] + size] = [state in states for state in range(size)]
        max_work = int(get_limit_bytes() / _BYTES_PER_PRODUCT)
        columns = self._box_network.compute_columns(kept, np.array([allowed]), max_work)
        if columns is None or np.isnan(columns["plausibility"][0, 0]):
            return None
        if not columns["plausibility"].any():
            raise question.make_impossible_error("plausibility")
        return columns

    def ask(self, variables: object, given: Mapping[Any, Any] | None, exact: bool) -> Answers:
        question = Query.from_arguments(self._frame, variables, given)
        if not exact and (columns := self._ask_box_network(question)):
            return Answers(question, columns, LEGEND)
        kept = question.unobserved_indices
        evidence: dict[int, Any] = {**question.evidence, **question.set_evidence}
        kept_evidence = {v: states for v, states in question.set_evidence.items() if v in kept}
        query_space = Space.from_indices(kept, self.layout.sizes)

        def compute_columns(batch: Sequences) -> dict[str, Array] | None:
            reordered = reorder_for_sweep(self._drop_unneeded_bounds(batch), kept, list(evidence))
            marginal = unconditioned = self._rule.marginalize(reordered.sequence, kept, evidence)
            if evidence and not self._rule.has_vacuous_case:
                # Evidence drops sets, which may hide an obstacle or create one.
                unconditioned = self._rule.marginalize(reordered.sequence, [], NO_EVIDENCE)
            self.ensure_defined(reordered.restore_obstacle_index(unconditioned))
            marginal = marginalize_onto(marginal, kept, evidence)
            if kept_evidence:
                marginal = observe_kept_variables(marginal, kept_evidence)
            return compute_posterior(marginal, query_space)

        if (columns := self._run_on_batch(compute_columns, exact)) is None:
            raise (
                question.make_impossible_error("plausibility")
                if question.given
                else Undefined("all mass is on the empty set")
            )
        return Answers(question, columns, LEGEND, exact)

    def _marginalize_to_statement(
        self, batch: ComponentList, statement: Statement
    ) -> tuple[Assignments, StatementBatch]:
        """Return the marginal on the variables of `statement`, and the statement in that marginal's indices."""
        reordered = reorder_for_sweep(batch, statement.get_member_indices(self._frame.index))
        with error_context(f"'{statement}'"):
            parts = StatementBatch.from_statements([statement], self._frame.index).get_set_indices(0)
            marginal, local_statement = marginalize_to_statement(reordered.sequence, parts)
        return self.ensure_defined(reordered.restore_obstacle_index(marginal)), local_statement

    def check(self, statement: Statement) -> BeliefVerdict:
        def evaluate_as_given(batch: Sequences) -> Array:
            return criteria.compute_outcomes(
                *self._marginalize_to_statement(self._drop_unneeded_bounds(batch), statement)
            )

        def apply_error_bounds(batch: Sequences) -> Array:
            reordered = reorder_for_sweep(batch, statement.get_member_indices(self._frame.index))
            return mark_indeterminate(
                outcomes, reordered.sequence, StatementBatch.from_statements([statement], self._frame.index)
            )

        outcomes = self._run_on_batch(evaluate_as_given)
        if self._float_batch.inexact:
            outcomes = self._run_on_batch(apply_error_bounds)
        separated = self.graph.separated(statement.x, statement.y, statement.z)
        return make_verdict(statement, separated, outcomes.ravel().tolist())

    def check_all(self, kind: str) -> Iterator[BeliefVerdict]:
        statements = enumerate_statements(kind, len(self._frame))

        def evaluate_as_given(batch: Sequences) -> Array:
            joint = compute_marginal(self._drop_unneeded_bounds(batch), range(len(self._frame)))
            return criteria.compute_outcomes(self.ensure_defined(joint), statements)

        as_given = self._run_on_batch(evaluate_as_given)
        outcomes = self._run_on_batch(lambda batch: mark_indeterminate(as_given, batch, statements))
        separations = self.graph.batch.separated(statements)[0].tolist()
        for row, (row_outcomes, separated) in enumerate(zip(outcomes[:, 0].T.tolist(), separations)):
            yield make_verdict(statements.get_statement(row, self._frame.names), separated, row_outcomes)

    def find_witness(self, statement: Statement, criterion: str, exact: bool) -> Witness:
        def find_in_batch(batch: Sequences) -> Witness:
            marginal, local_statement = self._marginalize_to_statement(batch, statement)
            return find_witness(marginal, local_statement.masks[0, 0], criterion)

        return self._run_on_batch(find_in_batch, exact)
