"""Collect and validate the variables and tables that a network file declares."""

from collections.abc import Sequence
from functools import cached_property
from typing import NoReturn

from pipeline.errors import InputError, error_context
from pipeline.graphs.dag import CyclicGraphError
from pipeline.probability.network import Network
from pipeline.probability.table import Table, count_rows
from pipeline.variables.frame import Frame


def reject_node(
    location: str, name: str, node_type: str, hint: str = "only discrete chance nodes are supported"
) -> NoReturn:
    """Raise InputError for a node of an unsupported type."""
    raise InputError(f"{location}: {name!r} is a {node_type} node; {hint}")


class NetworkBuilder:
    """A network under construction. All variables must be added before the first table.

    `table_term` is the file format's name for a table definition, such as "potential". It appears in error messages,
    as does each `location`.
    """

    def __init__(self, table_term: str) -> None:
        self._table_term = table_term
        self._states: dict[str, tuple[str, ...]] = {}
        self._locations: dict[str, str] = {}
        self.tables: dict[str, Table] = {}

    def add_variable(self, location: str, name: str, states: Sequence[str]) -> None:
        """Declare a variable with its states."""
        with error_context(location):
            if name in self._states:
                raise InputError(f"the variable {name!r} is declared twice")
            self._states[name] = Frame({name: states})[name]
            self._locations[name] = location

    @cached_property
    def frame(self) -> Frame:
        """The declared variables."""
        return Frame(self._states)

    def start_table(self, location: str, name: str, parents: Sequence[str]) -> int:
        """Validate the variables of a table and return its row count. The caller then stores it in `tables`."""
        with error_context(location):
            if name in self.tables:
                raise InputError(f"{name!r} has two {self._table_term}s")
            self._locations[name] = location
            return count_rows(self.frame, name, parents)

    def build(self) -> Network:
        """Return the network, or raise InputError for a missing table or a cycle."""
        for name in self.frame:
            if name not in self.tables:
                raise InputError(f"{self._locations[name]}: {name!r} has no {self._table_term}; is the file cut off?")
        try:
            return Network(self.frame, tables=self.tables)
        except CyclicGraphError as error:
            raise InputError(f"{self._locations[error.cycle[0]]}: {error}") from None
