"""Text for the verdict of any model type."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from pipeline.belief.verdict import BeliefVerdict
from pipeline.graphs.dag import GraphVerdict
from pipeline.model_types import graph_derivation, network_derivation, sequence_derivation
from pipeline.probability.verdict import NetworkVerdict

Verdict = NetworkVerdict | BeliefVerdict | GraphVerdict


class _Formatter(NamedTuple):
    format_summary: Callable[[Any], str]
    iter_derivation: Callable[[Any, Any, bool], Iterator[str]]


_FORMATTERS = {
    NetworkVerdict: _Formatter(network_derivation.format_summary, network_derivation.iter_derivation),
    BeliefVerdict: _Formatter(sequence_derivation.format_summary, sequence_derivation.iter_derivation),
    GraphVerdict: _Formatter(graph_derivation.format_summary, graph_derivation.iter_derivation),
}


def format_summary(verdict: Verdict) -> str:
    """Format the statement and its verdicts on one line."""
    return _FORMATTERS[type(verdict)].format_summary(verdict)


def iter_derivation(model: Any, verdict: Verdict, exact: bool = False) -> Iterator[str]:
    """Yield lines that justify `verdict`. With `exact` they use fractions, and also derive the relations that hold."""
    return _FORMATTERS[type(verdict)].iter_derivation(model, verdict, exact)
