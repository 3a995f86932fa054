"""Hypothesis strategies for small models, and conversions to the reference implementations."""

from fractions import Fraction
from functools import reduce
from itertools import product

from hypothesis import strategies as st

from pipeline import Assignment, GeneratingSequence, Network, Statement
from tests.reference import belief, networks


def normalize_weights(weights):
    return [Fraction(weight, sum(weights)) for weight in weights]


@st.composite
def edge_sets(draw, names):
    order = draw(st.permutations(names))
    return [(a, b) for i, a in enumerate(order) for b in order[i + 1 :] if draw(st.booleans())]


@st.composite
def small_networks(draw, max_node_count=5):
    """Draw a network with small integer weights and zeros, so that unfaithful independences are common."""
    states = {name: list(range(draw(st.integers(1, 3)))) for name in "ABCDEF"[: draw(st.integers(2, max_node_count))]}
    edges = draw(edge_sets(list(states)))
    parents = {name: [a for a, b in edges if b == name] for name in states}
    tables = {}
    for name, labels in states.items():
        row = st.lists(st.integers(0, 3), min_size=len(labels), max_size=len(labels)).filter(any)
        tables[name] = [normalize_weights(draw(row)) for _ in product(*(states[parent] for parent in parents[name]))]
    return Network(states, parents, tables)


@st.composite
def statements(draw, names):
    x, y, *rest = draw(st.permutations(list(names)))
    roles = {name: draw(st.sampled_from("xyzz--")) for name in rest} | {x: "x", y: "y"}
    return Statement(*([name for name in roles if roles[name] == role] for role in "xyz"))


@st.composite
def assignments(draw, states, bayesian=False, empty=True):
    points = st.sampled_from(list(product(*states.values())))
    sets = st.frozensets(points, min_size=1 if bayesian or not empty else 0, max_size=1 if bayesian else None)
    focal = draw(st.lists(sets, min_size=1, max_size=6 if bayesian else 4, unique=True))
    return Assignment(states, list(zip(focal, normalize_weights([draw(st.integers(1, 3)) for _ in focal]))))


@st.composite
def small_sequences(draw, rule, sizes, max_component_count=4):
    states = {name: list(range(size)) for name, size in zip("ABCDEFGH", sizes)}
    scope = st.lists(st.sampled_from(list(states)), min_size=1, max_size=3, unique=True)
    scopes = draw(
        st.lists(scope, min_size=1, max_size=max_component_count).filter(lambda scopes: len(set().union(*scopes)) > 1)
    )
    components = [draw(assignments({v: states[v] for v in variables}, rule == "probabilistic")) for variables in scopes]
    if rule == "non-interactive":  # otherwise it is hardly ever defined
        joint = GeneratingSequence(components).joint()
        components = [joint.marginal(variables) for variables in scopes]
    return GeneratingSequence(components, rule)


def to_reference_assignment(m):
    focal = {frozenset(frozenset(zip(m.frame, p)) for p in points): mass for points, mass in m.focal_sets.items()}
    return belief.Mass(dict(m.frame), focal)


def compute_reference_joint(model):
    if isinstance(model, GeneratingSequence):
        return reduce(belief.RULES[model.rule], map(to_reference_assignment, model.components))
    tables = {
        name: dict(
            zip(
                model.frame.select_variables([*table.parents, name]).iter_points(),
                (p for row in table.rows() for p in row),
            )
        )
        for name, table in model.tables.items()
    }
    return networks.compute_joint(dict(model.frame), model.graph.parents, tables)


def get_sides(statement):
    return statement.x, statement.y, statement.z


def compute_reference_verdicts(model, joint, statement):
    """Return the expected verdict fields of `statement`, by the reference definitions."""
    x, y, z = get_sides(statement)
    if isinstance(model, Network):
        gap = networks.compute_gap(joint, x, y, z)
        return {"separated": networks.is_separated(model.graph.edges, x, y, z), "independent": gap == 0, "gap": gap}
    scopes = [m.frame.names for m in model.components]
    undirected = model.rule == "dempster"
    return {
        "separated": networks.is_separated_by_scopes(scopes, x, y, z)
        if undirected
        else networks.is_separated(belief.compute_induced_edges(scopes), x, y, z),
        "factorizes": belief.factorizes(joint, x, y, z),
        "non_interactive": belief.is_non_interactive_by_combining(joint, x, y, z),
        "rectangular": belief.is_rectangular(joint, x, y, z),
    }


def assert_agrees(actual, expected):
    for name, value in expected.items():
        assert abs(actual[name] - value) < 2e-15 if name == "gap" else actual[name] is value, (name, actual, expected)
