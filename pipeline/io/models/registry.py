"""The model file formats, and the detection of a text's format."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from pipeline.belief.sequence import GeneratingSequence
from pipeline.graphs.dag import Graph
from pipeline.io.models.adjacency import read_adjacency_matrix
from pipeline.io.models.bif_reader import read_bif
from pipeline.io.models.bif_writer import write_bif
from pipeline.io.models.dot import read_dot, write_dot
from pipeline.io.models.graph_strings import read_dagitty, read_model_string
from pipeline.io.models.hugin import read_hugin
from pipeline.io.models.sequence_json import read_sequence, write_sequence
from pipeline.io.models.tetrad import read_tetrad
from pipeline.io.models.xdsl import read_xdsl
from pipeline.io.models.xmlbif import read_xmlbif, write_xmlbif
from pipeline.probability.network import Network


class Format(NamedTuple):
    """A file format.

    `signature` is a regular expression that matches the text after its leading comments. `write` accepts the
    `model_types`. A format without `read` is recognised only to be rejected, with `hint` as the remedy.
    """

    name: str
    suffixes: tuple[str, ...]
    signature: str
    read: Callable[..., Any] | None = None
    write: Callable[[Any], str] | None = None
    model_types: tuple[type, ...] = ()
    accepts_rule: bool = False
    hint: str = ""


_LEADING_COMMENTS = re.compile(r"(?:\s|(?://|[#%]|```).*|/\*(?s:.*?)\*/)*+")
_XML_PROLOG = r"(?:<!--(?s:.*?)-->|<[?!][^>]*>|\s)*+"
_BINARY = "(?!)"  # Matches no text. A binary format is recognised by its suffix.
_GML = r"(?:(?:Creator|Version)\b.*\s*)*+graph\s*\["
_TETRAD = r"(?:[^\n{]*+\n)*?[ \t]*Graph Nodes:"  # causal-cmd writes its parameters first.
# No braces, and either a delimiter on the first line or a number at the end of the second.
_MATRIX = r"""(?!<|(\[1\] +)?["']?\[)(?=[^{]*+\Z)(?:.*[,;\t]|.*+\s++.*(?:\d|true|false)"? *(?:\n|\Z))"""

_UAI_HINT = "its tables are in the order that pipeline.Network takes: reshape each to its scope, then call write_model"
_DSC_HINT = "convert it in R: bnlearn::write.bif('model.bif', bnlearn::read.dsc(FILE))"
_GENIE_HINT = "open it (from Netica, as .dne) in GeNIe and save it as .xdsl"
_R_CODE_HINT = "keep only the text between the quotes"
_EDGE_LIST_HINT = "write the edges as dag { a -> b  b -> c }"
_EDITOR_HINT = "export it from its editor as BIF, XMLBIF, .net or .xdsl"
_ARFF_HINT = "it holds data, not a model; save it as CSV and use 'pipeline test' or 'pipeline fit'"
_NETWORKX_HINT = "convert it in Python: pipeline.write_model(pipeline.from_networkx(networkx.{}(FILE)), 'graph.dot')"

# A text has the first format whose signature matches. A model's default format is the last one that accepts it.
FORMATS = (
    Format("DSC", (".dsc",), r'belief\s+network\b|network\s+"[^"]*"\s*(\{[^{}]*\}\s*)?node\b', hint=_DSC_HINT),
    Format("UAI", (".uai",), r"(BAYES|MARKOV)\s+\d", hint=_UAI_HINT),
    Format("Netica", (".dne", ".dnet", ".neta"), r"bnet\s+\w+\s*\{", hint=_GENIE_HINT),
    Format("Elvira", (".elv",), r'(bnet|idiagram)\s+"', hint=_EDITOR_HINT),
    Format("ProbModelXML", (".pgmx",), _XML_PROLOG + "<ProbModelXML", hint=_EDITOR_HINT),
    Format("DSL", (".dsl",), r"net\s+\w+\s*\{", hint=_GENIE_HINT),
    Format("Hugin HKB", (".hkb",), _BINARY, hint="save it from Hugin as .net"),
    Format("R data", (".rda", ".rds", ".rdata"), _BINARY, hint="load it in R and call bnlearn::write.bif"),
    Format("ARFF", (".arff",), r"@relation\b", hint=_ARFF_HINT),
    Format("GML", (".gml",), _GML, hint=_NETWORKX_HINT.format("read_gml")),
    Format("GraphML", (".graphml",), _XML_PROLOG + r"<graphml\b", hint=_NETWORKX_HINT.format("read_graphml")),
    Format("GEXF", (".gexf",), _XML_PROLOG + r"<gexf\b", hint=_NETWORKX_HINT.format("read_gexf")),
    Format("Pajek", (".paj",), r"\*(network|vertices)\b", hint=_NETWORKX_HINT.format("read_pajek")),
    Format("Tetrad", (), _TETRAD, read_tetrad),
    Format("R code", (), r"([\w.]+\s*(<-|=)\s*)?(\w+::)?(dagitty|model2network)\s*\(", hint=_R_CODE_HINT),
    Format("edge list", (), r"""[\w."' ]+(-?->|<-)|"?from"?[,;\t ]+"?to\b""", hint=_EDGE_LIST_HINT),
    # This precedes the formats that start with a keyword, since a column may be named "graph" or "mag".
    Format("adjacency matrix", (".csv", ".tsv"), _MATRIX, read_adjacency_matrix),
    Format("Hugin", (".net", ".oobn"), r"net\s*[{%]|(class|(discrete\s+|continuous\s+)?node)\s+\S", read_hugin),
    Format("XDSL", (".xdsl",), _XML_PROLOG + r"<smile\b", read_xdsl),
    Format(
        "DOT", (".dot", ".gv"), r"(strict\s+)?(di)?graph\b", read_dot, write_dot, (Graph, Network, GeneratingSequence)
    ),
    Format("dagitty", (".dagitty",), r"(strict\s+)?(dag|pdag|mag|pag)\b", read_dagitty),
    Format("bnlearn", (), r"""(\[1\] +)?["']?\[[^\[\]{}",\n]+\]""", read_model_string),
    Format("XMLBIF", (".xml", ".xmlbif", ".bifxml"), "<", read_xmlbif, write_xmlbif, (Network,)),
    Format("JSON", (".json",), r"[{\[]", read_sequence, write_sequence, (GeneratingSequence,), accepts_rule=True),
    Format("BIF", (".bif",), "", read_bif, write_bif, (Network,)),
)


def detect_format(text: str) -> Format:
    """Return the format of a text. BIF is the fallback."""
    start = _LEADING_COMMENTS.match(text).end()  # type: ignore[union-attr]
    return next(entry for entry in FORMATS if re.compile(entry.signature, re.IGNORECASE).match(text, start))
