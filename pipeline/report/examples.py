"""The example models of a report. Each is shrunk for a limited number of steps."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import prod
from typing import Any

from pipeline.belief.sequence import GeneratingSequence
from pipeline.conjectures.instances import LetterValues, format_letters
from pipeline.errors import InputError, Undefined
from pipeline.explain.shrink import StepBudget
from pipeline.explain.text import explain_witness
from pipeline.graphs.dag import Graph
from pipeline.model_types.interface import ModelTable
from pipeline.model_types.registry import get_model_type
from pipeline.numerics.rationals import format_fraction
from pipeline.report.count_tables import TextTable
from pipeline.report.rendering import FigureRenderer, InlineFigure
from pipeline.report.rerun import RerunInstructions
from pipeline.report.sentences import describe_claim
from pipeline.results.examples import find_claim_example, get_builtin_study
from pipeline.results.experiment import Experiment
from pipeline.results.findings import Finding
from pipeline.results.outcomes import Outcome, Outcomes
from pipeline.results.refutation import FormulaQuery, load_counterexample
from pipeline.utils.limits import limit
from pipeline.utils.text import pluralize
from pipeline.variables.statement import Statement
from pipeline.viz.drawing import draw
from pipeline.viz.picture import LEGEND

MAX_SHRINK_STEPS = 5_000  # the number of candidates that shrinking may test for one example
_MAX_SHRINK_VARIABLES = 10  # on more variables, one step may be slow
_MAX_DRAWN_NODES = 16
_MAX_COLUMNS = 16
_MAX_ROWS = 80
_MAX_LINES = 60
_LIMIT_MEGABYTES = 50


@dataclass
class ReportExample:
    """A model and its derivation, for the template. `notes` say how it was shrunk, and what the page omits."""

    title: str
    address: str
    command: str
    notes: list[str] = field(default_factory=list)
    figure: InlineFigure | None = None
    grids: list[dict[str, Any]] = field(default_factory=list)
    tables: list[TextTable] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    shrunk_letters: LetterValues | None = None  # of a conjecture, if shrinking changed them

    def shrink(self, example: Any) -> Any:
        if len(example.model.frame) > _MAX_SHRINK_VARIABLES:
            self.notes.append(f"Not shrunk, as it has over {_MAX_SHRINK_VARIABLES} variables; the command shrinks it.")
            return example
        budget = StepBudget(MAX_SHRINK_STEPS)
        stored_graph = example.model.graph
        example = example.shrink(budget)
        partial_note = f"Only partly shrunk, for {MAX_SHRINK_STEPS:,} steps; the command continues."
        self.notes.append(partial_note if budget.is_exhausted else "Shrunk until no single step makes it smaller.")
        if example.model.graph != stored_graph:
            self.notes.append(
                f"Shrinking changed the graph: the stored model has {_describe_graph(stored_graph)}, "
                f"and this one has {_describe_graph(example.model.graph)}."
            )
        return example

    def add_model(self, model: Any, statements: tuple[Statement, ...], name: str, renderer: FigureRenderer) -> None:
        statement = next(iter(statements), None)
        if len(model.frame) <= _MAX_DRAWN_NODES:
            caption = f"For {statement}: {LEGEND}" if statement else "The model's graph."
            self.figure = renderer.add(name, draw(model, statement, caption=False), caption)
        if isinstance(model, GeneratingSequence):
            self.notes.append(f"Its components are joined by the rule “{model.rule}”." * (len(model.components) > 1))
            self.grids = _build_grids(model)
        if not self.grids and len(model.frame) <= _MAX_DRAWN_NODES:
            self.tables = _collect_if_small(get_model_type(model).list_tables(model))
        if not self.grids and not self.tables:
            self.notes.append("The model is too large for this page; the command prints it.")

    def add_derivation(self, lines: list[str]) -> None:
        self.lines = lines[:_MAX_LINES]
        if omitted := lines[_MAX_LINES:]:
            self.notes.append(f"The command prints {len(omitted):,} more lines of the derivation.")

    @contextmanager
    def record_errors(self) -> Iterator[None]:
        """Record an error as a note. The report must be written even if a violated theorem breaks the derivation."""
        try:
            with limit(_LIMIT_MEGABYTES):
                yield
        except (InputError, Undefined) as error:
            self.notes.append(f"The example is incomplete: {error}. The command shows the rest.")
        except Exception as error:
            self.notes.append(
                f"The derivation fails on this model ({type(error).__name__}: {error}); please report it."
            )


def _describe_graph(graph: Graph) -> str:
    return f"{pluralize(len(graph.nodes), 'variable')} and {pluralize(len(graph.edges), 'edge')}"


def _collect_if_small(tables: Iterable[ModelTable]) -> list[TextTable]:
    """Return all `tables`, or an empty list if they exceed the page limits."""
    collected: list[TextTable] = []
    for table in tables:
        collected.append(
            TextTable(list(table.headers), list(map(list, table.rows)), label_column_count=table.label_column_count)
        )
        if sum(len(listing.rows) for listing in collected) > _MAX_ROWS or len(table.headers) > _MAX_COLUMNS:
            return []
    return collected


def _build_grids(sequence: GeneratingSequence) -> list[dict[str, Any]]:
    """Return a focal set × point grid for each component, or an empty list if they exceed the page limits."""
    components, grids = sequence.components, []
    if sum(map(len, components)) > _MAX_ROWS or any(prod(m.frame.sizes) > _MAX_COLUMNS for m in components):
        return []
    for m in components:
        points = list(m.frame.iter_points())
        rows = [
            ([point in focal_set for point in points], format_fraction(mass)) for focal_set, mass in m.list_focal_sets()
        ]
        grids.append({"heads": list(zip(m.frame, zip(*points))), "rows": rows})
    return grids


def build_claim_example(
    experiment: Experiment, finding: Finding, recipe: RerunInstructions, renderer: FigureRenderer
) -> ReportExample:
    """Return the example for a smallest model that hits the claim of `finding`."""
    claim, address, study = finding.claim, str(finding.smallest_address), get_builtin_study(experiment)
    study_option = ["--study", recipe.studies[experiment.name]] if experiment.record.fingerprint else []
    command = shlex.join(
        ["pipeline", "explain", recipe.directory, address, "--claim", claim.name, *study_option, "--shrink"]
    )
    entry = ReportExample("Violates: " * (claim.kind == "theorem") + describe_claim(claim), address, command)
    name = f"{experiment.name}-{claim.name}-model"
    setting, index = map(int, address.split("/")[1:])
    with entry.record_errors():
        model = experiment.model(setting, index)
        if study and (example := find_claim_example(experiment, setting, index, model, study, claim.name)):
            example = entry.shrink(example)
            entry.add_model(example.model, example.witness.statements, name, renderer)
            entry.add_derivation(list(explain_witness(example.model, example.witness)))
        else:
            reason = (
                "the current study finds no hit in it"
                if study
                else "a report never runs a user's code; the command does"
            )
            entry.notes.append(f"Not shrunk, as {reason}.")
            entry.add_model(model, (), name, renderer)
    return entry


def build_conjecture_example(
    experiment: Experiment,
    name: str,
    outcomes: Outcomes,
    outcome: Outcome,
    recipe: RerunInstructions,
    renderer: FigureRenderer,
) -> ReportExample:
    """Return the example for a smallest model that refutes the conjecture `name`."""
    address = str(outcome.address)
    relation = ["--relation", outcome.relation] if outcome.relation else []
    command = ["pipeline", "refute", recipe.directory, experiment.name, str(outcomes.formula), *relation, "--shrink"]
    title = f"Refutes “{name}”" + (f" for {outcome.relation}" if outcome.relation else "")
    entry = ReportExample(title, address, shlex.join(command))
    with entry.record_errors():
        stored = load_counterexample(experiment, FormulaQuery(outcomes.formula, outcome.relation), address)
        example = entry.shrink(stored)
        if example.letters != stored.letters:
            entry.shrunk_letters = example.letters
            entry.notes.append(f"Before shrinking, the letters were {format_letters(stored.letters)}.")
        entry.add_model(example.model, example.statements, f"{experiment.name}-conjecture-{name}-model", renderer)
        entry.add_derivation(example.format_derivation())
    return entry
