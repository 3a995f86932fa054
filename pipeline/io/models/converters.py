"""Convert models from and to the objects of pgmpy, pyAgrum and networkx. These libraries are imported on demand."""

from importlib import import_module
from math import prod
from typing import Any

import numpy as np

from pipeline.belief.sequence import GeneratingSequence
from pipeline.errors import InputError
from pipeline.graphs.dag import Dag, Graph
from pipeline.numerics.jit import Array
from pipeline.operations.conversion import ensure_network
from pipeline.probability.arrays import undo_float32
from pipeline.probability.network import Network
from pipeline.utils.limits import check_memory_limit

_BYTES_PER_TABLE_ENTRY = 50


def _validate_argument(parameter: str, value: Any, required_method: str, expected: str) -> None:
    if not hasattr(value, required_method):
        raise InputError(f"{parameter} must be {expected}, got {type(value).__name__}")


def _import_library(module_name: str) -> Any:
    try:
        return import_module(module_name)
    except ModuleNotFoundError as error:
        package = module_name.partition(".")[0]
        raise InputError(f"this conversion needs {error.name}; install it with 'pip install {package}'") from None


def from_networkx(graph: Any) -> Dag:
    """Convert a directed graph of networkx to a DAG.

    Parameters
    ----------
    graph
        An acyclic `networkx.DiGraph`.

    Returns
    -------
    Dag
        The same graph. The name of each node is `str(node)`.

    Examples
    --------
    >>> import networkx
    >>> from_networkx(networkx.DiGraph([(1, 2)]))
    Dag(2 nodes: 1 → 2)
    """
    _validate_argument("graph", graph, "is_directed", "a graph of networkx")
    if not graph.is_directed():
        raise InputError("graph is undirected; Bayes-ball needs a DAG, so pass a networkx.DiGraph")
    nodes_by_name: dict[str, Any] = {}
    for node in graph.nodes:
        if (other := nodes_by_name.setdefault(str(node), node)) is not node:
            raise InputError(f"the nodes {other!r} and {node!r} of graph have the same text; rename one of them")
    return Dag(graph.edges(), graph.nodes)


def from_pgmpy(model: Any) -> Network:
    """Convert a Bayesian network of pgmpy.

    Parameters
    ----------
    model
        A `DiscreteBayesianNetwork` with a `TabularCPD` for each node.

    Returns
    -------
    Network
        The network with the same variables, states and probabilities.
    """
    expected = "a Bayesian network of pgmpy (use from_networkx for a graph without tables)"
    _validate_argument("model", model, "get_cpds", expected)
    cpds = {cpd.variable: cpd for cpd in model.get_cpds()}
    for node in model.nodes:
        if node not in cpds:
            raise InputError(f"the variable {node!r} has no table; add one with model.add_cpds")
        _validate_argument(f"the table of {node!r}", cpds[node], "state_names", "a TabularCPD")
    states = {node: list(cpds[node].state_names[node]) for node in model.nodes}
    tables = {}
    for node, cpd in cpds.items():
        # Each table may list the states of a parent in a different order.
        state_orders = [
            [list(cpd.state_names[variable]).index(state) for state in states[variable]] for variable in cpd.variables
        ]
        tables[node] = np.moveaxis(undo_float32(cpd.values)[np.ix_(*state_orders)], 0, -1)
    return Network(states, {node: cpd.variables[1:] for node, cpd in cpds.items()}, tables)


def from_pyagrum(model: Any) -> Network:
    """Convert a Bayesian network of pyAgrum.

    Parameters
    ----------
    model
        A `pyagrum.BayesNet`. Computed tables, such as aggregators, noisy-OR and logit, are expanded.

    Returns
    -------
    Network
        The network with the same variables, states and probabilities.
    """
    _validate_argument("model", model, "cpt", "a BayesNet of pyAgrum")
    if hasattr(model, "isDecisionNode"):
        raise InputError("model must be a BayesNet of pyAgrum, got an influence diagram")
    variables = [model.variable(node) for node in sorted(model.nodes())]
    cpts = {variable.name(): model.cpt(variable.name()) for variable in variables}
    return Network(
        {variable.name(): variable.labels() for variable in variables},
        {name: cpt.names[:0:-1] for name, cpt in cpts.items()},
        {name: undo_float32(_evaluate_tensor(name, cpt)) for name, cpt in cpts.items()},
    )


def _evaluate_tensor(name: str, tensor: Any) -> Array:
    """Return the entries of a pyAgrum tensor, with shape (*parent sizes, node size).

    `toarray` returns uninitialised memory for a computed table, so the tensor is first copied into a dense one.
    """
    variables = tensor.variablesSequence()
    entry_count = prod(variable.domainSize() for variable in variables)
    check_memory_limit(_BYTES_PER_TABLE_ENTRY * entry_count, f"the table of {name!r}")
    dense_tensor = type(tensor)()
    for variable in variables:
        dense_tensor.add(variable)
    dense_tensor.fillWith(tensor)
    return np.array(dense_tensor.toarray())


def _ensure_network(network: object) -> Network:
    return ensure_network(network, "network", hint="; to_networkx converts any graph")


def to_networkx(model: Any) -> Any:
    """Convert the graph of a model to networkx.

    Parameters
    ----------
    model
        A network, generating sequence or graph.

    Returns
    -------
    networkx.DiGraph or networkx.Graph
        The graph. It is a `networkx.Graph` if the model's graph is undirected.

    Examples
    --------
    >>> list(to_networkx(Dag([("a", "b")])).edges)
    [('a', 'b')]
    """
    networkx = _import_library("networkx")
    if not isinstance(graph := getattr(model, "graph", None), Graph):
        raise InputError(f"model must be a Network, a GeneratingSequence or a Dag, got {type(model).__name__}")
    result = networkx.DiGraph() if graph.directed else networkx.Graph()
    result.add_nodes_from(graph.nodes)
    result.add_edges_from(graph.edges)
    return result


def to_pgmpy(network: Network | GeneratingSequence) -> Any:
    """Convert a network to pgmpy.

    Parameters
    ----------
    network
        A network, or a generating sequence whose joint is Bayesian.

    Returns
    -------
    pgmpy.models.DiscreteBayesianNetwork
        A model with the same names. Each probability is rounded to the nearest float.
    """
    network = _ensure_network(network)
    frame = network.frame
    model = _import_library("pgmpy.models").DiscreteBayesianNetwork()
    model.add_nodes_from(frame)
    model.add_edges_from(network.graph.edges)
    for name, table in network.tables.items():
        cpd = _import_library("pgmpy.factors.discrete").TabularCPD(
            name,
            len(frame[name]),
            np.array(table.rows(), float).T,
            evidence=list(table.parents),
            evidence_card=[len(frame[parent]) for parent in table.parents],
            state_names={variable: list(frame[variable]) for variable in (name, *table.parents)},
        )
        model.add_cpds(cpd)
    return model


def to_pyagrum(network: Network | GeneratingSequence) -> Any:
    """Convert a network to pyAgrum.

    Parameters
    ----------
    network
        A network, or a generating sequence whose joint is Bayesian.

    Returns
    -------
    pyagrum.BayesNet
        A model with the same names. Each probability is rounded to the nearest float.
    """
    network = _ensure_network(network)
    pyagrum = _import_library("pyagrum")
    model = pyagrum.BayesNet()
    for name, states in network.frame.items():
        model.add(pyagrum.LabelizedVariable(name, name, list(states)))
    for name, table in network.tables.items():
        for parent in reversed(table.parents):  # In pyAgrum the parent that is added last changes slowest.
            model.addArc(parent, name)
        model.cpt(name).fillWith([float(entry) for row in table.rows() for entry in row])
    return model
