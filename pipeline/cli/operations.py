"""The commands `convert` and `describe`."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer

from pipeline.cli.arguments import Force, Limit, ModelFile, validate_output_path
from pipeline.errors import InputError, TooLarge, Undefined, error_context
from pipeline.utils import limits

app = Typer()
ExactOption = Annotated[bool, Option("--exact", help="Treat every number as exact, even if it looks rounded.")]
_TOO_LARGE = "too large"
_VERDICT_TEXTS = {True: "yes", False: "no", None: "indeterminate within the error bounds"}


@app.command()
def convert(
    model_path: ModelFile,
    to: Annotated[
        Path, Option(metavar="FILE", help="A .bif or .xml file for a network, .json for a sequence, .dot for a graph.")
    ],
    perfect: Annotated[bool, Option("--perfect", help="Make each component a marginal of the joint.")] = False,
    exact: ExactOption = False,
    force: Force = False,
    limit: Limit = limits.DEFAULT_MEGABYTES,
) -> None:
    """Convert a model to another format: a network to a generating sequence, or a Bayesian sequence to a network."""
    validate_output_path(to, force)
    from pipeline.graphs.dag import Dag
    from pipeline.io.models.files import is_network_path, read_model, write_model
    from pipeline.probability.network import Network

    with limits.limit(limit):
        model = read_model(model_path, exact=exact)
        if perfect:
            if isinstance(model, Dag):
                raise InputError(f"{model_path} is a graph without numbers; --perfect needs a network or a sequence")
            if is_network_path(to):
                raise InputError(f"--perfect gives a generating sequence, so {to} must end in .json")
            model = (model.to_sequence() if isinstance(model, Network) else model).perfectize()
        write_model(model, to)


@app.command()
def describe(
    model_path: ModelFile,
    against: Annotated[
        Path | None, Option(metavar="MODEL", help="Also print the Kullback-Leibler divergence from this model.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print one line of JSON.")] = False,
    exact: ExactOption = False,
    limit: Limit = limits.DEFAULT_MEGABYTES,
) -> None:
    """Print a model's size and entropy, and whether it is decomposable and perfect."""
    from pipeline.io.models.files import read_model
    from pipeline.operations.information import compute_kl_divergence

    with limits.limit(limit):
        model = read_model(model_path, exact=exact)
        divergences = {}
        if against:
            p = _convert_to_network(model, model_path)
            q = _convert_to_network(read_model(against, exact=exact), against)
            with error_context(f"p is {model_path} and q is {against}"):
                divergences["kl_divergence"] = compute_kl_divergence(p, q)
        properties = _collect_properties(model) | divergences
    if as_json:
        print("{" + ", ".join(f'"{name}": {_format_json(value)}' for name, value in properties.items()) + "}")
        return
    for name, value in properties.items():
        print(f"{name.replace('_', ' '):<15}{_format_text(value)}")


def _convert_to_network(model: Any, path: Path) -> Any:
    from pipeline.operations.conversion import ensure_network

    try:
        return ensure_network(model, str(path))
    except Undefined as error:
        raise Undefined(f"{path}: {error}") from None


def _collect_properties(model: Any) -> dict[str, Any]:
    from pipeline.graphs.dag import Dag
    from pipeline.graphs.hypergraph import is_decomposable
    from pipeline.probability.network import Network

    variable_count = len(model.graph.nodes)
    if not isinstance(model, Dag | Network):
        return {
            "model": "sequence",
            "variables": variable_count,
            "components": len(model.components),
            "focal_sets": sum(map(len, model.components)),
            "rule": model.rule,
            "entropy": _compute_within_limit(model.compute_entropy),
            "bayesian": _compute_within_limit(lambda: _has_bayesian_joint(model)),
            "decomposable": model.is_decomposable(),
            "perfect": _compute_within_limit(model.is_perfect),
        }
    dag: Any = model.graph
    properties = {
        "model": "network" if isinstance(model, Network) else "graph",
        "variables": variable_count,
        "edges": len(dag.edges),
        "decomposable": is_decomposable([(*parents, name) for name, parents in dag.parents.items()]),
    }
    if isinstance(model, Network):
        tables = model.tables.values()
        properties["parameters"] = sum(len(table.weights) // table.states * (table.states - 1) for table in tables)
        properties["entropy"] = _compute_within_limit(model.compute_entropy)
    return properties


def _compute_within_limit(compute: Callable[[], Any]) -> Any:
    """Return `compute()`, or _TOO_LARGE if it exceeds the memory limit, so that other properties still print."""
    try:
        return compute()
    except TooLarge:
        return _TOO_LARGE


def _has_bayesian_joint(sequence: Any) -> bool:
    try:
        sequence.to_network()
    except Undefined:
        return False
    return True


def _format_text(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return _VERDICT_TEXTS[value]
    if isinstance(value, str):
        return "too large to compute within --limit" if value == _TOO_LARGE else value
    if isinstance(value, int):
        return f"{value:,}"
    return "infinite" if value == math.inf else f"{value:.9g} bits"


def _format_json(value: Any) -> str:
    """Format a value as JSON, which has no infinity. A number too small for a float keeps its exponent."""
    if value == math.inf:
        return '"inf"'
    return json.dumps(value) if value is None or isinstance(value, str | int) else repr(value)
