"""Read GeNIe's XDSL. In its tables the node's state changes fastest and that of the first parent slowest.

Submodels only group nodes on the screen. They are listed in `<extensions>`, which does not affect the distribution.
"""

from pipeline.errors import InputError, error_context
from pipeline.io.models.network_builder import NetworkBuilder, reject_node
from pipeline.io.models.xml_elements import Element, read_xml
from pipeline.probability.network import Network
from pipeline.probability.table import read_table
from pipeline.variables.frame import Frame, normalize_name

_NOISY_NODE_TYPES = {"NOISYMAX": "noisy-MAX", "NOISYADDER": "noisy-adder"}
_OTHER_NODE_TYPES = {"EQUATION": "continuous (equation)", "MAU": "multi-attribute utility"}
_PYAGRUM_HINT = "pyAgrum writes XDSL with the first parent fastest, unlike GeNIe; save it from pyAgrum as .bifxml"


def read_xdsl(text: str) -> Network:
    """Parse an XDSL text whose nodes are all of type `cpt` or `deterministic`."""
    root = read_xml(text)
    builder = NetworkBuilder("table")
    nodes = [(normalize_name(node.attributes.get("ID", "")), node) for node in root.find_one("NODES").children]
    for name, node in nodes:
        _validate_node_type(name, node)
        states = [state.attributes.get("ID") or str(index) for index, state in enumerate(node.find_all("STATE"))]
        builder.add_variable(node.location, name, states)

    is_from_pyagrum = _is_written_by_pyagrum(root)
    for name, node in nodes:
        parents = " ".join(node.find_texts("PARENTS")).split()
        row_count = builder.start_table(node.location, name, parents)
        if is_from_pyagrum and len(parents) > 1:
            raise InputError(f"{node.location}: the order of the rows of {name!r} is ambiguous: {_PYAGRUM_HINT}")
        if node.tag == "CPT":
            entries = node.find_one("PROBABILITIES").text.split()
        else:
            entries = _expand_resulting_states(
                node.find_one("RESULTINGSTATES"), builder.frame.select_variables(name), row_count
            )
        with error_context(node.location):
            builder.tables[name] = read_table(builder.frame, name, parents, entries)
    return builder.build()


def _validate_node_type(name: str, node: Element) -> None:
    if node.tag in _NOISY_NODE_TYPES:
        reject_node(node.location, name, _NOISY_NODE_TYPES[node.tag], "change its type to 'Chance - General' in GeNIe")
    if node.tag not in ("CPT", "DETERMINISTIC"):
        reject_node(node.location, name, _OTHER_NODE_TYPES.get(node.tag, node.tag.lower()))
    if node.attributes.get("DYNAMIC") == "plate":
        reject_node(node.location, name, "dynamic", "unroll the network in GeNIe")


def _is_written_by_pyagrum(root: Element) -> bool:
    return any(
        genie.attributes.get("APP", "").startswith("aGrUM")
        for extensions in root.find_all("EXTENSIONS")
        for genie in extensions.find_all("GENIE")
    )


def _expand_resulting_states(element: Element, node_frame: Frame, row_count: int) -> list[str]:
    """Return the table entries of a deterministic node, given the state that it takes in each row."""
    with error_context(element.location):
        results = [node_frame.encode_point(state) for state in element.text.split()]
        if len(results) != row_count:
            raise InputError(f"{node_frame.names[0]!r} has {len(results):,} resulting states, not {row_count:,}")
    return ["1" if state == result else "0" for result in results for state in range(node_frame.sizes[0])]
