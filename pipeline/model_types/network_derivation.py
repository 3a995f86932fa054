"""Text for a network's verdict, with a cell that shows it."""

from collections.abc import Iterator

from pipeline.errors import TooLarge
from pipeline.model_types.graph_derivation import explain_separation
from pipeline.model_types.identity_derivation import format_products
from pipeline.probability.network import Network
from pipeline.probability.verdict import NetworkVerdict

_INTRODUCTIONS = {
    True: "The identity holds in every cell, such as",
    False: "The identity fails at",
    None: "The identity fails by less than the error bounds of the input explain, as at",
}


def format_summary(verdict: NetworkVerdict) -> str:
    return f"{verdict.statement}: {'separated' if verdict.separated else 'connected'}, {verdict.format_summary()}"


def iter_derivation(network: Network, verdict: NetworkVerdict, exact: bool = False) -> Iterator[str]:
    """Yield lines that justify `verdict`. With `exact` they use fractions, and also derive an independence."""
    yield from explain_separation(network.graph, verdict.statement, exact)
    if exact or not verdict.independent:
        yield from _explain_cell(network, verdict, exact)
    if not verdict.exact:
        yield "To take every digit literally, use --exact."


def confirm_verdict(network: Network, verdict: NetworkVerdict) -> bool:
    """Return whether fractions alone give the same verdict. An indeterminate identity fails on the numbers as given."""
    a, b, c, d = network.witness(verdict.statement, exact=True).factors
    return (a * b == c * d) == bool(verdict.independent)


def _explain_cell(network: Network, verdict: NetworkVerdict, exact: bool) -> Iterator[str]:
    statement = verdict.statement
    try:
        cell = network.witness(statement, exact)
    except TooLarge:
        if exact:
            raise
        yield "A residue proves that the identity fails, but finding the cell in fractions exceeds the memory limit."
        return
    states = ", ".join(f"{name} = {state}" for name, state in zip(statement.x + statement.y + statement.z, cell.point))
    yield f"{_INTRODUCTIONS[verdict.independent]} {states}:"
    yield from format_products("p", statement, cell.factors, exact)
    a, b, c, d = cell.factors
    if isinstance(a, float) and abs(a * b - c * d) <= 1e-14 * a * b:
        yield "  The difference is below float precision; exact residues prove that it is not zero."
