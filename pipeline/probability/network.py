"""One Bayesian network with named variables."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, chain, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from pipeline.errors import InputError, TooLarge, error_context
from pipeline.graphs.dag import Dag
from pipeline.numerics.exact_fallback import run_with_exact_fallback
from pipeline.numerics.jit import Array
from pipeline.numerics.outcomes import TOO_LARGE
from pipeline.numerics.rationals import convert_to_residue_pairs, format_approximately, make_printable, warn_rescaled
from pipeline.numerics.tiny_float import TinyFloat
from pipeline.probability.arrays import build_table
from pipeline.probability.batch import IdentityResult, Networks
from pipeline.probability.elimination_kernels import NetworkArrays
from pipeline.probability.identity_kernels import GAP_ERROR
from pipeline.probability.marginal import (
    Marginal,
    check_joint_size,
    compute_exact_posterior,
    compute_float_posterior,
    convert_to_wide,
)
from pipeline.probability.table import Table, mark_inexact
from pipeline.probability.verdict import Cell, NetworkVerdict
from pipeline.probability.witness import find_exact_witness, find_float_witness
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
from pipeline.variables.answers import Answers, Query
from pipeline.variables.batch import StatementBatch, enumerate_statements
from pipeline.variables.checking import StatementSelection, VerdictIterator, check_selection, make_statement
from pipeline.variables.frame import (
    Frame,
    Point,
    get_variable_indices,
    normalize_name,
    normalize_names,
    validate_ordered,
)
from pipeline.variables.statement import Statement

if TYPE_CHECKING:
    import pandas

    from pipeline.belief.sequence import GeneratingSequence

_MAX_DISPLAYED_TABLES = 20
_MAX_DISPLAYED_ROWS = 8


@hide_attributes("batch")
class Network:
    """A Bayesian network: a DAG with a table p(node | parents) for each node. The joint is their product.

    Parameters
    ----------
    variables : mapping
        Maps each variable to its states, or to the number of its states.
    parents : mapping, optional
        Maps a variable to the list of its parents.
    tables : mapping
        Maps each variable to its table. A table is an array with an axis for each parent and a last axis for the node,
        or a mapping from parent states to rows. A row may map states to numbers. pandas and xarray objects are read
        by their labels.
    exact : bool, optional
        By default, a number with 15 or more significant digits, a float32, and an entry of a rescaled row have an
        error bound, so a verdict may be None. True sets all bounds to zero. False gives every non-zero entry at least
        the bound of a float64.

    Attributes
    ----------
    frame : Frame
        The variables and their states.
    graph : Dag
    tables : dict of str to Table

    Examples
    --------
    >>> network = Network(
    ...     {"rain": ["no", "yes"], "lawn": ["dry", "wet"]},
    ...     parents={"lawn": ["rain"]},
    ...     tables={"rain": [0.8, 0.2], "lawn": {"no": [0.9, 0.1], "yes": [0, 1]}},
    ... )
    >>> network.marginal("lawn", exact=True)["wet"]
    Fraction(7, 25)
    """

    @validate_arguments(variables=MAPPING)
    def __init__(
        self,
        variables: Mapping[str, Iterable[object] | int],
        parents: Mapping[str, Sequence[str]] | None = None,
        tables: Mapping[str, Any] | None = None,
        exact: bool | None = None,
    ) -> None:
        self.frame = variables if isinstance(variables, Frame) else Frame(variables)
        parent_names = {
            normalize_name(name): normalize_names(validate_ordered(names, f"the parents of {name!r}"))
            for name, names in (parents or {}).items()
        }
        tables = {normalize_name(name): table for name, table in (tables or {}).items()}
        get_variable_indices(self.frame.index, [*parent_names, *tables])
        if not self.frame:
            raise InputError("a network needs at least one variable")
        self.tables: dict[str, Table] = {}
        for name in self.frame:
            if (table := tables.get(name)) is None:
                raise InputError(f"the variable {name!r} has no table")
            if not isinstance(table, Table):
                table = build_table(self.frame, name, parent_names.get(name, ()), table)
            if exact is not None:
                table = replace(table, error_bounds=()) if exact else mark_inexact(table)
            self.tables[name] = table
        edges = [(parent, name) for name, table in self.tables.items() for parent in table.parents]
        self.graph = Dag(edges, self.frame)
        warn_rescaled([row for table in self.tables.values() for row in table.rescaled])

    @property
    def exact(self) -> bool:
        """Whether all error bounds are zero, so that every verdict is true or false."""
        return not any(table.error_bounds for table in self.tables.values())

    def literally(self) -> "Network":
        """Return the same network with all error bounds set to zero.

        Returns
        -------
        Network

        Examples
        --------
        >>> rows = [[0.3, 0.7], [0.1 + 0.2, 0.7]]
        >>> network = Network({"a": 2, "b": 2}, {"b": ["a"]}, {"a": [0.5, 0.5], "b": rows})
        >>> network.check("a _|_ b").independent, network.literally().check("a _|_ b").independent
        (None, False)
        """
        tables = {name: replace(table, rescaled=()) for name, table in self.tables.items()}  # warn only once
        return Network(self.frame, tables=tables, exact=True)

    @cached_property
    def batch(self) -> Networks:
        """This network as a batch of one."""
        sizes, tables = np.array(self.frame.sizes), self.tables.values()
        starts = np.fromiter(accumulate((len(table.weights) for table in tables), initial=0), np.int64)
        weights = np.fromiter(chain.from_iterable(table.weights for table in tables), object)
        row_lengths = np.repeat(sizes, np.diff(starts) // sizes)
        totals = np.repeat(np.add.reduceat(weights, np.cumsum(row_lengths) - row_lengths), row_lengths)
        numbers = convert_to_residue_pairs(weights, totals)
        error_bounds = None
        if not self.exact:
            error_bounds = np.concatenate([table.error_bounds or np.zeros(len(table.weights)) for table in tables])
        return Networks(sizes, self.graph.batch, starts, weights, numbers, error_bounds)

    @cached_property
    def _wide_arrays(self) -> NetworkArrays:
        return convert_to_wide(self.batch)

    def check(self, statement: Any, y: Any = None, given: Any = None) -> NetworkVerdict:
        """Test a statement with Bayes-ball, and with the identity p(x,y,z)·p(z) = p(x,z)·p(y,z).

        Parameters
        ----------
        statement : Statement or str
            For example, "a _|_ b | c".
        y, given : str or list of str, optional
            The form `check(x, y, given=z)`, in which the first argument is x.

        Returns
        -------
        NetworkVerdict

        Examples
        --------
        >>> copy = Network({"a": 2, "b": 2}, {"b": ["a"]}, {"a": [0.5, 0.5], "b": [[1, 0], [0, 1]]})
        >>> copy.check("a _|_ b").as_dict()
        {'x': ['a'], 'y': ['b'], 'z': [], 'separated': False, 'independent': False, 'gap': 0.5}
        """
        try:
            statement = make_statement(statement, y, given)
            xs, ys, zs = parts = statement.get_set_indices(self.frame.index)
            try:
                result = self.batch.check_statement(0, parts)
            except TooLarge as error:  # `error_context` would format the statement on every call
                raise TooLarge(f"'{statement}': {error}") from None
            separated = self.graph._run_bayes_ball(np.array(xs + ys + zs, np.int32), len(xs), len(ys)) < 0
            return NetworkVerdict.from_result(statement, separated, result)
        except Exception as error:
            diagnose_failure(error, statement=(statement, STATEMENT_OR_NAMES), y=(y, NAMES), given=(given, NAMES))
            raise

    def check_all(
        self, statements: StatementSelection | StatementBatch = "elementary"
    ) -> VerdictIterator[NetworkVerdict]:
        """Test many statements. The gaps are computed in floats.

        Parameters
        ----------
        statements : {"elementary", "sets"} or list of statements
            "elementary" selects all statements whose x and y are single variables. "sets" selects all statements.

        Returns
        -------
        iterator of NetworkVerdict
            Its method `to_pandas` gives a data frame.

        Examples
        --------
        >>> coins = Network({"a": 2, "b": 2}, tables={"a": [0.5, 0.5], "b": [0.25, 0.75]})
        >>> [(str(verdict.statement), verdict.independent) for verdict in coins.check_all()]
        [('a _|_ b', True)]
        """
        return check_selection(statements, self.check, self._iter_verdicts)

    def _iter_verdicts(self, statements: StatementBatch | str) -> Iterator[NetworkVerdict]:
        if isinstance(statements, str):
            statements = enumerate_statements(statements, len(self.frame))
        if statements.exhaustive:  # the largest come last in the batch, so check the limit first
            check_joint_size(self.batch)
        outcomes, gaps = self.batch.independent(statements)
        results = zip(self.graph.batch.separated(statements)[0].tolist(), outcomes[0].tolist(), gaps[0].tolist())
        for row, (separated, outcome, gap) in enumerate(results):
            statement = statements.get_statement(row, self.frame.names)
            if outcome == TOO_LARGE:
                yield self.check(statement)  # raises TooLarge with the required size
            else:
                yield NetworkVerdict.from_result(
                    statement, separated, IdentityResult(outcome, gap, GAP_ERROR if gap else 0.0)
                )

    def ask(self, variables: object, given: Mapping[Any, Any] | None = None, exact: bool = False) -> Answers:
        """Compute the posterior probability of each joint state of some variables.

        Parameters
        ----------
        variables : str or list of str
        given : mapping, optional
            The observed state of each observed variable, or a list or set of its possible states.
            None, NaN and "?" mean that it is unobserved.
        exact : bool
            Return fractions instead of floats.

        Returns
        -------
        Answers

        Raises
        ------
        Undefined
            If the evidence has probability 0. Evidence whose probability only underflows as a float is accepted.

        Examples
        --------
        >>> tables = {"rain": [0.8, 0.2], "lawn": [[0.9, 0.1], [0, 1]]}
        >>> network = Network({"rain": ["no", "yes"], "lawn": ["dry", "wet"]}, {"lawn": ["rain"]}, tables)
        >>> network.ask("rain", given={"lawn": "wet"}, exact=True)["yes"].probability
        Fraction(5, 7)
        """
        if exact is not False:
            validate_argument("exact", exact, BOOLEAN)
        try:
            question = Query.from_arguments(self.frame, variables, given)
            legend = "probability: given the evidence, by Bayes' rule" if question.given else "probability: no evidence"
            return Answers(question, {"probability": self._compute_posterior(question, exact)}, legend, exact)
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
            A row for each row of `data`. The column `probability_STATE` has the answer for each state, and
            `prediction` has the most probable state, unless several are tied.
            A row whose evidence is impossible has only missing values.

        Examples
        --------
        >>> tables = {"rain": [0.8, 0.2], "lawn": [[0.9, 0.1], [0, 1]]}
        >>> network = Network({"rain": ["no", "yes"], "lawn": ["dry", "wet"]}, {"lawn": ["rain"]}, tables)
        >>> network.predict({"lawn": ["wet", None]}, "rain").prediction.tolist()
        ['yes', 'no']
        """
        from pipeline.stats.prediction import predict_rows

        return predict_rows(self, data, target, **options)

    @validate_arguments()
    def marginal(self, variables: object, exact: bool = False) -> Marginal:
        """Compute the joint probability table of some variables.

        Parameters
        ----------
        variables : str or list of str
        exact : bool
            Return fractions instead of floats.

        Returns
        -------
        Marginal

        Examples
        --------
        >>> coins = Network({"a": 2, "b": 2}, tables={"a": [0.5, 0.5], "b": [0.25, 0.75]})
        >>> coins.marginal(["b", "a"])["1", "0"]
        0.375
        """
        question = Query.from_arguments(self.frame, variables)
        return Marginal(question.frame, self._compute_posterior(question, exact).reshape(question.frame.sizes))

    @validate_arguments()
    def joint(self, exact: bool = False) -> Marginal:
        """Compute the joint probability table of all variables.

        Parameters
        ----------
        exact : bool
            Return fractions instead of floats.

        Returns
        -------
        Marginal
        """
        return self.marginal(self.frame, exact)

    def _compute_posterior(self, question: Query, exact: bool) -> Array:
        network, kept, evidence = self, question.unobserved_indices, question.evidence
        if question.set_evidence:
            network = self._add_indicators(question.set_evidence)
            evidence = evidence | dict.fromkeys(range(len(self.frame), len(network.frame)), 1)
        result = (
            compute_exact_posterior(network.batch, kept, evidence)
            if exact
            else compute_float_posterior(network._wide_arrays, kept, evidence)
        )
        if result is None:
            raise question.make_impossible_error()
        return result

    def _add_indicators(self, set_evidence: Mapping[int, tuple[int, ...]]) -> "Network":
        """Return the network with a binary child of each of these variables, which is 1 on its set of states."""
        variables: dict[str, Any] = dict(self.frame)
        tables = {name: replace(table, rescaled=(), error_bounds=()) for name, table in self.tables.items()}
        prefix = "_" * max(map(len, self.frame))  # makes each new name longer than any existing one, and so unique
        for index, states in set_evidence.items():
            rows = [(0, 1) if state in states else (1, 0) for state in range(self.frame.sizes[index])]
            variables[f"{prefix}{index}"] = 2
            tables[f"{prefix}{index}"] = Table((self.frame.names[index],), 2, list(chain.from_iterable(rows)))
        return Network(variables, tables=tables)

    @validate_arguments()
    def witness(self, statement: Statement | str, exact: bool = False) -> Cell:
        """Find the cell in which the two sides of the identity differ most, or the most probable cell if it holds.

        Parameters
        ----------
        statement : Statement or str
            For example, "a _|_ b | c".
        exact : bool
            Always return fractions. Otherwise they are used only if floats underflow or hide the difference.

        Returns
        -------
        Cell

        Examples
        --------
        >>> copy = Network({"a": 2, "b": 2}, {"b": ["a"]}, {"a": [0.5, 0.5], "b": [[1, 0], [0, 1]]})
        >>> cell = copy.witness("a _|_ b", exact=True)
        >>> print(cell.point, *cell.factors)
        ('0', '0') 1/2 1 1/2 1/2
        """
        statement = Statement.parse(statement)
        parts = statement.get_set_indices(self.frame.index)

        def find_cell(needs_fractions: bool) -> Any:
            return (find_exact_witness if exact or needs_fractions else find_float_witness)(self.batch, parts)

        with error_context(f"'{statement}'"):
            cell, factors = run_with_exact_fallback(find_cell)
        point = self.frame.select_variables(statement.x + statement.y + statement.z).decode_point(cell)
        return Cell(point, tuple(map(make_printable, factors)))

    def to_sequence(self) -> "GeneratingSequence":
        """Convert the network to a generating sequence with the same joint, exactly.

        Returns
        -------
        GeneratingSequence
            One component for each node, parents first: its table, with uniformly distributed parents.

        Examples
        --------
        >>> copy = Network({"a": 2, "b": 2}, {"b": ["a"]}, {"a": [0.25, 0.75], "b": [[1, 0], [0, 1]]})
        >>> copy.to_sequence().to_network() == copy
        True
        """
        from pipeline.operations.conversion import convert_to_sequence

        return convert_to_sequence(self)

    @validate_arguments()
    def compute_entropy(self, variables: object = None) -> float:
        """Compute the Shannon entropy of some variables by the chain rule, without their joint table.

        Parameters
        ----------
        variables : str or list of str, optional
            By default, all variables.

        Returns
        -------
        float
            The entropy in bits.

        Examples
        --------
        >>> copy = Network({"a": 2, "b": 2}, {"b": ["a"]}, {"a": [0.5, 0.5], "b": [[1, 0], [0, 1]]})
        >>> copy.compute_entropy(), copy.compute_entropy("b")
        (1.0, 1.0)
        """
        from pipeline.operations.information import compute_network_entropy

        return compute_network_entropy(self, variables)

    @validate_arguments()
    def compute_mutual_information(self, statement: Statement | str) -> float | TinyFloat:
        """Compute the conditional mutual information I(x; y | z) of a statement.

        Parameters
        ----------
        statement : Statement or str
            For example, "a _|_ b | c".

        Returns
        -------
        float
            The information in bits. It is exactly 0 if the statement is independent, and otherwise positive.

        Examples
        --------
        >>> copy = Network({"a": 2, "b": 2}, {"b": ["a"]}, {"a": [0.5, 0.5], "b": [[1, 0], [0, 1]]})
        >>> copy.compute_mutual_information("a _|_ b")
        1.0
        """
        from pipeline.operations.information import compute_mutual_information

        return compute_mutual_information(self, Statement.parse(statement))

    def __eq__(self, other: object) -> bool:
        def extract_content(network: Network) -> dict[str, object]:
            return {
                name: (network.frame[name], table.parents, table.rows(), bool(table.error_bounds))
                for name, table in network.tables.items()
            }

        return isinstance(other, Network) and extract_content(self) == extract_content(other)

    def _format_heading(self) -> str:
        return f"Network (variables: {len(self.frame):,}, edges: {len(self.graph.batch.parents):,})"

    def _format_title(self, name: str) -> str:
        parents = self.tables[name].parents
        return f"p({name} | {', '.join(parents)})" if parents else f"p({name})"

    def _iter_formatted_rows(self, name: str) -> Iterator[tuple[Point, list[str]]]:
        """Yield the parent states and the formatted probabilities of each row of a table."""
        table = self.tables[name]
        for point, row in zip(self.frame.select_variables(table.parents).iter_points(), table.iter_rows()):
            yield point, list(map(format_approximately, row))

    def __repr__(self) -> str:
        lines = [self._format_heading()]
        for name, table in islice(self.tables.items(), _MAX_DISPLAYED_TABLES):
            lines.append(f"  {self._format_title(name)} over {', '.join(self.frame[name])}")
            for point, row in islice(self._iter_formatted_rows(name), _MAX_DISPLAYED_ROWS):
                labels = f"({', '.join(point)})  " if point else ""
                lines.append(f"    {labels}{'  '.join(row)}")
            lines += ["    …"] * (len(table.weights) > _MAX_DISPLAYED_ROWS * table.states)
        return "\n".join(lines + ["  …"] * (len(self.frame) > _MAX_DISPLAYED_TABLES))

    def _repr_html_(self) -> str:
        tables = [
            notebook.render_table(
                [*table.parents, *self.frame[name]],
                ([*point, *row] for point, row in self._iter_formatted_rows(name)),
                self._format_title(name),
            )
            for name, table in islice(self.tables.items(), _MAX_DISPLAYED_TABLES)
        ]
        footer = f"… and {len(self.frame) - len(tables):,} more tables" * (len(self.frame) > len(tables))
        return notebook.stack_vertically(
            self._format_heading(), self.graph._repr_html_(), notebook.stack_horizontally(*tables), footer
        )
