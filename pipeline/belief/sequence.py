"""One generating sequence with named variables."""

from collections.abc import Iterable, Mapping
from functools import partial
from textwrap import indent
from typing import TYPE_CHECKING, Any

from pipeline.belief.assignment import Assignment, derive_assignment, merge_frames, with_exactness
from pipeline.belief.batch import Assignments
from pipeline.belief.combining import validate_components
from pipeline.belief.criteria import CRITERIA
from pipeline.belief.inference import InferenceEngine
from pipeline.belief.sequence_batch import Sequences
from pipeline.belief.verdict import BeliefVerdict
from pipeline.belief.witness import Witness
from pipeline.errors import InputError, format_suggestion
from pipeline.graphs.dag import Graph
from pipeline.graphs.hypergraph import is_decomposable
from pipeline.utils import notebook
from pipeline.utils.arguments import (
    BOOLEAN,
    MAPPING,
    NAMES,
    STATEMENT_OR_NAMES,
    diagnose_failure,
    validate_argument,
    validate_arguments,
)
from pipeline.utils.introspection import hide_attributes
from pipeline.variables.answers import Answers
from pipeline.variables.checking import StatementSelection, VerdictIterator, check_selection, make_statement
from pipeline.variables.frame import get_variable_indices
from pipeline.variables.statement import Statement

if TYPE_CHECKING:
    import pandas

    from pipeline.probability.network import Network

_MAX_SHOWN_COMPONENTS = 12


@hide_attributes("to_batch")
class GeneratingSequence:
    """Assignments m1, m2, m3 … that define the joint ((m1 ▷ m2) ▷ m3) …, or the same fold under another rule.

    Parameters
    ----------
    components : iterable of Assignment
        At least one assignment. A shared variable must have the same states in each.
    rule : {"composition", "probabilistic", "dempster", "d-composition", "non-interactive"}
        The operator that combines the components.
    exact : bool, optional
        True sets all error bounds to zero. False treats the masses of exact components as rounded float64 values.
        By default each component keeps its error bounds.

    Attributes
    ----------
    frame : Frame
        The variables and their states, in order of first appearance.

    Examples
    --------
    >>> copy = [([(0, 0)], 0.5), ([(1, 1)], 0.5)]
    >>> chain = GeneratingSequence([Assignment({"X": 2, "Y": 2}, copy), Assignment({"Y": 2, "Z": 2}, copy)])
    >>> chain.check("X _|_ Z").factorizes, chain.check("X _|_ Z | Y").factorizes
    (False, True)
    """

    @validate_arguments()
    def __init__(self, components: Iterable[Assignment], rule: str = "composition", exact: bool | None = None) -> None:
        if not isinstance(components, Iterable):
            hint = "; use network.to_sequence()" if hasattr(components, "to_sequence") else ""
            raise InputError(f"components must be a list of Assignment, got {type(components).__name__}{hint}")
        self.components = tuple(components)
        self.rule = rule
        if not self.components:
            raise InputError("components is empty; a sequence needs at least one component")
        validate_components(self.components, rule)
        if exact is not None:
            self.components = tuple(m if m.exact == exact else with_exactness(m, exact) for m in self.components)
        self.frame = merge_frames(component.frame for component in self.components)
        self.exact = all(component.exact for component in self.components)
        self._engine = InferenceEngine(self.frame, self.components, rule)

    def literally(self) -> "GeneratingSequence":
        """Return a copy with all error bounds set to zero, so that each verdict is True or False."""
        return GeneratingSequence(self.components, self.rule, exact=True)

    def to_batch(self, *components: Assignments) -> Sequences:
        """Convert this sequence to a batch of one.

        Parameters
        ----------
        *components : Assignments
            The `batch` of each component, or the `exact_batch` of each.

        Returns
        -------
        Sequences
        """
        return self._engine.layout.build_batch(*components)

    @property
    def graph(self) -> Graph:
        """The induced DAG. Under Dempster's rule, the undirected graph that links the variables of each component."""
        return self._engine.graph

    @validate_arguments()
    def marginal(self, variables: object) -> Assignment:
        """Compute a marginal of the joint. The cost depends on the width of the sequence, not on the joint's size.

        Parameters
        ----------
        variables : str or iterable of str
            The variables to keep.

        Returns
        -------
        Assignment

        Raises
        ------
        Undefined
            If the rule has no result for these components.

        Examples
        --------
        >>> copy = [([(0, 0)], 0.25), ([(1, 1)], 0.75)]
        >>> chain = GeneratingSequence([Assignment({"X": 2, "Y": 2}, copy), Assignment({"Y": 2, "Z": 2}, copy)])
        >>> chain.marginal("Z").mass([1])
        Fraction(3, 4)
        """
        frame = self.frame.select_variables(variables)
        if not frame:
            raise InputError("variables is empty; a marginal needs at least one variable")
        compute = partial(self._engine.layout.compute_marginal, get_variable_indices(self.frame.index, frame))
        result = derive_assignment(frame, compute, self.components)
        self._engine.ensure_defined(result.batch)
        return result

    def joint(self) -> Assignment:
        """Compute the joint assignment on all variables."""
        return self.marginal(self.frame)

    def ask(self, variables: object, given: Mapping[Any, Any] | None = None, exact: bool = False) -> Answers:
        """Compute the belief in each joint state A of some variables, given the evidence E.

        Parameters
        ----------
        variables : str or iterable of str
            The variables to query.
        given : mapping, optional
            The observed state of each observed variable, or a list or set of its possible states.
            None, NaN and "?" mean that it is unobserved.
        exact : bool
            Whether to return fractions instead of floats.

        Returns
        -------
        Answers
            `belief`, `plausibility` and `pignistic` are those of the joint conditioned by Dempster's rule.
            `lower` and `upper` bound P(A | E) over all distributions that the joint allows (Fagin and Halpern;
            Jiroušek, Proposal 7).

        Raises
        ------
        Undefined
            If the evidence is impossible, or the rule has no result.

        Examples
        --------
        >>> m = Assignment({"X": 2, "Y": 2}, [([(0, 0)], 0.25), ([(1, 0)], 0.25), ({"X": 1}, 0.5)])
        >>> answer = GeneratingSequence([m]).ask("X", given={"Y": 0}, exact=True)["1"]
        >>> print(answer.belief, answer.plausibility, answer.lower, answer.upper)
        3/4 3/4 1/2 3/4
        """
        if exact is not False:
            validate_argument("exact", exact, BOOLEAN)
        try:
            return self._engine.ask(variables, given, exact)
        except Exception as error:
            diagnose_failure(error, variables=(variables, NAMES), given=(given, MAPPING))
            raise

    @validate_arguments()
    def predict(self, data: Any, target: object, **options: Any) -> "pandas.DataFrame":
        """Call `ask` for each row of a table, with the row's observed values as evidence.

        Parameters
        ----------
        data : path, table or result of `read_data`
            Only columns that are variables of the model are used, and not those of `target`.
        target : str or list of str
            The variables to ask about.
        **options
            The options `missing`, `header` and `separator` of `read_data`.

        Returns
        -------
        pandas.DataFrame
            A row for each row of `data`. The columns `belief_STATE`, `plausibility_STATE`, `pignistic_STATE`,
            `lower_STATE` and `upper_STATE` have the answer for each state. `prediction` has the state with the largest
            pignistic probability, unless several are tied.
            A row whose evidence is impossible has only missing values.

        Examples
        --------
        >>> m = Assignment({"X": 2, "Y": 2}, [([(0, 0)], 0.25), ([(1, 0)], 0.25), ({"X": 1}, 0.5)])
        >>> GeneratingSequence([m]).predict({"Y": [0, 1]}, "X").lower_1.tolist()
        [0.5, 1.0]
        """
        from pipeline.stats.prediction import predict_rows

        return predict_rows(self, data, target, **options)

    def check(self, statement: Any, y: Any = None, given: Any = None) -> BeliefVerdict:
        """Check one statement against the graph and the three criteria.

        Parameters
        ----------
        statement : Statement or str
            A statement such as "X _|_ Y | Z".
        y, given : str or list of str, optional
            The form `check(x, y, given=z)`, in which the first argument is x.

        Returns
        -------
        BeliefVerdict
        """
        try:
            return self._engine.check(make_statement(statement, y, given))
        except Exception as error:
            diagnose_failure(error, statement=(statement, STATEMENT_OR_NAMES), y=(y, NAMES), given=(given, NAMES))
            raise

    def check_all(self, statements: StatementSelection = "elementary") -> VerdictIterator[BeliefVerdict]:
        """Check every statement of one kind.

        Parameters
        ----------
        statements : {"elementary", "sets"} or list of statements
            Statements about two single variables, or about any two disjoint sets of variables.

        Returns
        -------
        iterator of BeliefVerdict
            Its method `to_pandas` gives a data frame.

        Examples
        --------
        >>> copy = GeneratingSequence([Assignment({"X": 2, "Y": 2}, [([(0, 0), (1, 1)], 1)])])
        >>> [(str(verdict.statement), verdict.factorizes) for verdict in copy.check_all()]
        [('X _|_ Y', False)]
        """
        return check_selection(statements, self.check, self._engine.check_all)

    @validate_arguments()
    def witness(self, statement: Statement | str, criterion: str, exact: bool = False) -> Witness:
        """Find a set at which a criterion fails. If it holds, use the focal set with the largest mass.

        Parameters
        ----------
        statement : Statement or str
        criterion : {"factorizes", "non_interactive", "rectangular"}
        exact : bool
            Whether to compute the witness's numbers as fractions.

        Returns
        -------
        Witness
            Its point indices refer to the frame of the statement's x, y and z, in that order.

        Examples
        --------
        >>> copy = GeneratingSequence([Assignment({"X": 2, "Y": 2}, [([(0, 0), (1, 1)], 1)])])
        >>> copy.witness("X _|_ Y", "rectangular")
        Witness(points=[0, 3], numbers=(), added=(1, 2))
        """
        if criterion not in CRITERIA:
            raise InputError(f"there is no criterion {criterion!r}{format_suggestion(str(criterion), CRITERIA)}")
        return self._engine.find_witness(Statement.parse(statement), criterion, exact)

    def is_perfect(self) -> bool | None:
        """Test whether every component is a marginal of the joint.

        Returns
        -------
        bool or None
            None if a component differs from its marginal by less than the error bounds.

        Examples
        --------
        >>> copy = Assignment({"X": 2, "Y": 2}, [([(0, 0)], 0.5), ([(1, 1)], 0.5)])
        >>> sequence = GeneratingSequence([Assignment({"X": 2}, [([0], 0.25), ([1], 0.75)]), copy])
        >>> sequence.is_perfect(), sequence.perfectize().is_perfect()
        (False, True)
        """
        from pipeline.operations.perfection import check_perfection

        return check_perfection(self)

    def perfectize(self) -> "GeneratingSequence":
        """Compute the perfect sequence with the same joint.

        Component mi becomes (m1 ▷ … ▷ mi-1)↓S ▷ mi, where S is the set of its variables that earlier components have.

        Returns
        -------
        GeneratingSequence

        Raises
        ------
        InputError
            Under the rules "dempster" and "d-composition", where a later component changes earlier marginals.
        """
        from pipeline.operations.perfection import perfectize_sequence

        return perfectize_sequence(self)

    def is_decomposable(self) -> bool:
        """Test whether the scopes can be ordered to have the running intersection property.

        In such an order, the variables that a scope shares with all earlier scopes lie in one of them.

        Returns
        -------
        bool
        """
        return is_decomposable([m.frame.names for m in self.components])

    def to_network(self) -> "Network":
        """Convert the sequence to a Bayesian network with the same joint, exactly.

        Returns
        -------
        Network
            Under composition, its graph is the induced DAG. A row is uniform if its component has no mass for those
            parent states, which then have probability 0.

        Raises
        ------
        Undefined
            If the joint has a focal set that is not a single point. The message names the component.
        """
        from pipeline.operations.conversion import convert_to_network

        return convert_to_network(self)

    @validate_arguments()
    def compute_entropy(self, variables: object = None) -> float:
        """Compute the Shannon entropy -Σ m(A)·log2 m(A) of the joint's masses, or of those of a marginal.

        Under composition it is Σ H(mi) - H(mi↓S) over the perfect sequence, so the joint is not built.

        Parameters
        ----------
        variables : str or iterable of str, optional
            By default, all variables.

        Returns
        -------
        float
            The entropy in bits.

        Examples
        --------
        >>> GeneratingSequence([Assignment({"X": 2}, [([0], 0.5), ([0, 1], 0.5)])]).compute_entropy()
        1.0
        """
        from pipeline.operations.information import compute_sequence_entropy

        return compute_sequence_entropy(self, variables)

    def __reduce__(self) -> tuple[Any, ...]:
        return GeneratingSequence, (self.components, self.rule)

    def __eq__(self, other: object) -> bool:
        """Return whether both sequences have the same variables, rule and components, digit for digit."""
        return isinstance(other, GeneratingSequence) and self._get_content() == other._get_content()

    def _get_content(self) -> object:
        components = [(m.frame.names, m.exact, m.focal_sets) for m in self.components]
        return list(self.frame.items()), self.rule, components

    def _format_title(self) -> str:
        count = len(self.components)
        return f"Sequence of {count:,} component{'s' * (count > 1)} on {len(self.frame):,} variables, by {self.rule}"

    def __repr__(self) -> str:
        lines = [indent(repr(m), "  ") for m in self.components[:_MAX_SHOWN_COMPONENTS]]
        if len(self.components) > _MAX_SHOWN_COMPONENTS:
            lines.append("  …")
        return "\n".join([self._format_title(), *lines])

    def _repr_html_(self) -> notebook.Html:
        tables = [m._repr_html_() for m in self.components[:_MAX_SHOWN_COMPONENTS]]
        ellipsis = "…" if len(self.components) > _MAX_SHOWN_COMPONENTS else ""
        return notebook.stack_vertically(
            self._format_title(), self.graph._repr_html_(), notebook.stack_horizontally(*tables, ellipsis)
        )
