"""The model type of Bayesian networks."""

from collections.abc import Iterator, Mapping

import numpy as np

from pipeline.generators.networks import generate_networks
from pipeline.generators.parameters import NetworkParameters
from pipeline.graphs.dag import Dag
from pipeline.io.models.packed import pack_networks
from pipeline.model_types import network_derivation, network_shrinking
from pipeline.model_types.interface import Column, ModelBatch, ModelTable, ModelType, Relation
from pipeline.model_types.verdicts import Verdicts
from pipeline.numerics.jit import Array
from pipeline.numerics.rationals import format_fraction
from pipeline.probability.batch import Networks
from pipeline.probability.network import Network
from pipeline.probability.table import Table
from pipeline.variables.batch import StatementBatch
from pipeline.variables.frame import Frame, make_default_names

_GAP = "total variation distance from independence, to 1e-15; 0 if independent, 5e-16 for any under 1e-15"


def _draw_models(
    parameters: NetworkParameters, key: int, models: range, graph: Dag | None, exact: bool
) -> ModelBatch[Networks]:
    batch = generate_networks(parameters, key, models, graph.batch if graph else None)
    names = graph.nodes if graph else make_default_names(parameters.nodes)
    return ModelBatch(
        batch,
        names,
        _count_entries(batch),
        [pack_networks(batch, parameters.resolution)],
        lambda: _iter_named_networks(batch, names),
    )


def _wrap_model(network: Network, exact: bool) -> ModelBatch[Networks]:
    return ModelBatch(network.batch, network.frame.names, _count_entries(network.batch), [], lambda: iter([network]))


def _count_entries(batch: Networks) -> Array:
    return np.diff(batch.table_starts[:: len(batch.sizes)])


def _iter_named_networks(batch: Networks, names: tuple[str, ...]) -> Iterator[Network]:
    frame = Frame(dict(zip(names, batch.sizes.tolist())))
    starts, table_starts = batch.dags.starts.tolist(), batch.table_starts.tolist()
    parents = [names[v] for v in batch.dags.parents.tolist()]
    for first in range(0, len(batch) * len(names), len(names)):
        tables = {}
        for node, (name, states) in enumerate(zip(names, frame.sizes), first):
            weights = batch.weights[table_starts[node] : table_starts[node + 1]].tolist()
            tables[name] = Table(tuple(parents[starts[node] : starts[node + 1]]), states, weights)
        yield Network(frame, tables=tables)


def _check_statements(batch: Networks, statements: StatementBatch) -> Verdicts:
    outcomes, gaps = batch.independent(statements)
    defined = np.ones(len(batch), bool)
    return Verdicts(statements, batch.dags.separated(statements), {"independent": outcomes}, defined, gaps)


def _find_disagreements(holds: Mapping[str, Array]) -> Array:
    """Return a mask of the statements on which separation and independence differ."""
    return holds["separated"] != holds["independent"]


def _list_tables(network: Network) -> Iterator[ModelTable]:
    for name, table in network.tables.items():
        headers = [*table.parents, *(f"{name} = {state}" for state in network.frame[name])]
        points = network.frame.select_variables(table.parents).iter_points()
        rows = [[*point, *map(format_fraction, row)] for point, row in zip(points, table.rows())]
        yield ModelTable(headers, rows, len(table.parents))


NETWORKS = ModelType(
    name="networks",
    about="Each model is a Bayesian network: a directed acyclic graph with a probability table for each node.",
    terms={"p": "the joint distribution of a network, which is the product of its tables; p(x,z) is a marginal"},
    model=Network,
    parameters=NetworkParameters,
    draw=_draw_models,
    wrap_model=_wrap_model,
    can_batch=lambda parameters: True,
    columns=(Column("edge_count", "int32", "edges of the graph"),),
    describe=lambda batch, statements: {"edge_count": batch.dags.count_edges()},
    relations=(
        Relation("separated", "z d-separates x from y: no active path connects them", "connected", algebraic=False),
        Relation("independent", "p(x,y,z)·p(z) = p(x,z)·p(y,z) in every cell", "dependent"),
    ),
    details=(Column("gap", "float64", _GAP),),
    check=_check_statements,
    find_disagreements=_find_disagreements,
    confirm_verdict=network_derivation.confirm_verdict,
    measure_size=network_shrinking.measure_size,
    iter_candidates=network_shrinking.iter_candidates,
    get_invariants=network_shrinking.get_invariants,
    list_tables=_list_tables,
)
