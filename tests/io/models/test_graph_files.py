import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import pipeline
from pipeline import Dag, InputError, TooLarge
from pipeline.cli import app
from pipeline.io.models.files import parse_model, serialize_model
from tests.running import ROOT
from tests.variables.test_statement import NAME_STRATEGY

GARDEN = Dag([("rain", "lawn"), ("hose", "lawn"), ("lawn", "shoes")], ["moon"])
TETRAD = """Graph Nodes:
rain;hose;lawn;shoes;moon

Graph Edges:
1. rain --> lawn
2. hose --> lawn
3. lawn --> shoes
"""


@pytest.mark.parametrize(
    "text",
    [
        "digraph { rain -> lawn -> shoes; hose -> lawn; moon }",
        '/* a -- b */ strict DiGraph "my garden" {\n# c <- d\n {rain hose} -> "lawn" -> shoes // e\n moon }',
        'digraph { rankdir=LR; node [shape=box]; graph [a=b]; moon [label="x -> y -- {"]; {rain hose}->lawn->shoes }',
        "digraph { subgraph cluster_a { rain; hose } subgraph cluster_a {} -> lawn; {moon {lawn -> shoes}} }",
        "digraph { subgraph s { rain } subgraph s { hose } -> lawn -> shoes; moon }",
        "digraph { subgraph water { rain; hose } -> lawn; subgraph {lawn} -> shoes; moon }",
        'digraph { rain:s -> "lawn":in:n; hose -> "la" + "wn" -> shoes; moon [label=<<b>--</b>>] }',
        "digraph { { edge [dir=back]; lawn -> {rain hose} } lawn -> shoes; moon -> rain [style=invis] }",
        "digraph { rain -> lawn; edge [dir=back]; lawn -> hose; lawn -> shoes [dir=forward]; moon }",
        "digraph { rain, hose -> lawn [color=red; style=dashed] [penwidth=-.5]; lawn -> shoes; moon }",
        "digraph { 0 [label=rain] 1 [label=hose] 2 [label=lawn] 3 [label=<<b>shoes</b>>] 4 [label=moon]\n"
        "{0 1} -> 2 [dir=both, arrowtail=none, arrowhead=normal]; 3 -> 2 [dir=both, arrowhead=none] }",
        "digraph {\n 0 [\n name=rain\n ];\n 1 [name=hose] 2 [name=lawn] 3 [name=shoes] 4 [name=moon label=x]\n"
        "0 -> 2; 1 -> 2; 2 -> 3; }",
        'dag {\nbb="-1,0,1,1"\nrain [exposure,pos="0,-2"]\nmoon\nrain -> lawn <- hose lawn -> shoes [beta=-.3]}',
        'dag garden { shoes<-lawn<-{rain; "hose"}; moon }',
        "dag{graph [bb=1] {rain hose}->{lawn} lawn->shoes # a comment\n moon}",
        "[rain][hose][moon][lawn|rain:hose][shoes|lawn]",
        '[1] "[shoes|lawn][rain][hose][moon][lawn|rain:hose]"\n',
        "  [rain] [hose][moon]\n  [lawn | rain : hose][shoes|lawn]",
        TETRAD,
        TETRAD.replace(";", ","),
        TETRAD.replace(";", " ").replace("\n", " \n"),
        TETRAD.replace("hose;", "(hose);").replace("lawn --> shoes", "shoes <-- lawn"),
        TETRAD.replace("> lawn", "> lawn dd nl").replace("> shoes", "> shoes [lawn --> shoes]:0.9;[no edge]:0.1;"),
        "====\nFGES (1 May)\nalpha: 0.01\n\n" + TETRAD + "\nGraph Attributes:\nBIC: -1.5\n\nGraph Node Attributes:\n"
        "Score: [rain: 1;hose: 2]\n\nAmbiguous triples (i.e. list of triples):\n<rain, lawn, hose>\n",
    ],
)
def test_all_dialects_give_the_same_graph(text):
    assert parse_model(text) == GARDEN


@pytest.mark.parametrize("keyword", ["dag", "digraph"])
def test_edge_to_a_group_reaches_all_its_nodes(keyword):
    assert parse_model(keyword + " { x -> {a -> b} }") == Dag([("x", "a"), ("x", "b"), ("a", "b")])


@pytest.mark.parametrize(
    ("statements", "expected_nodes"),
    [
        (r'"a\nb" -> "a b"', (r"a\nb", "a b")),
        ('"a\nb" -> "a b"', (r"a\nb", "a b")),
        (r'"a\nb" -> c', ("a b", "c")),
        ('"%change" -> "%3"', ("%change", "%3")),
        ("Sepal.Length -> 1st -> 1.5", ("Sepal.Length", "1st", "1.5")),
        ("charset=latin1; 弁 -> tiède", ("弁", "tiède")),
        ('<<i>a</i>> -> "<b>"', ("a", "<b>")),
        ("0 [label=a] 1 [label=a]", ("0", "1")),
    ],
)
def test_dot_node_names(statements, expected_nodes):
    assert parse_model(f"digraph {{ {statements} }}").nodes == expected_nodes


@pytest.mark.parametrize(
    "edges", ["c -> d; a -> d; b -> d", "{c a b} -> d", "subgraph s {c a b} -> d", "c -> d; {a; b} -> {d}"]
)
def test_dot_keeps_the_file_order_of_parents(edges):
    """The order is part of the seed of random tables on the graph."""
    assert parse_model(f"digraph {{ a; b; c; {edges} }}").parents["d"] == ("c", "a", "b")


def test_dot_checks_the_memory_limit_before_expanding_groups():
    tails = " ".join(f"a{index}" for index in range(5000))
    with pytest.raises(TooLarge, match="edges"):
        parse_model(f"digraph {{ {{{tails}}} -> {{{tails.replace('a', 'b')}}} }}")


def test_dot_syntax_error_prints_nothing_and_does_not_affect_the_next_file(capfd):
    for _ in range(2):
        with pytest.raises(InputError, match="line 2"):
            parse_model('digraph {\n x -> ; "y')
    assert parse_model("digraph { a -> b }") == Dag([("a", "b")])
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "text",
    [
        "a,b,c\n0,1,1\n0,0,0\n0,1,0\n",
        ",a,b,c\na,0,1,1\nb,0,0,0\nc,0,1,0\n",
        "node,a,b,c\nc,0,1,0\na,0,1,1\nb,0,0,0\n\n",
        ",a,b,c\n0,0.0,0.7,-1.2\n1,0.0,0.0,-0.0\n2,0.0,2e-3,0.0\n",
        '"","a","b","c"\n"1",FALSE,TRUE,TRUE\n"2",FALSE,FALSE,FALSE\n"3",FALSE,TRUE,FALSE\n',
        '"a" "b" "c"\n"a" 0 1 1\n"b" 0 0 0\n"c" 0 1 0\n',
        "  a b c\na 0 1 1\nb 0 0 0\nc 0 1 0\n",
        ";a;b;c\na;0;0,5;1\nb;0;0;0\nc;0;1;0\n",
        "\ta\tb\tc\na\t\t1\t1\nb\t\t\t\nc\t\t1\t\n",
        "a, b, c\n0, 1, 1\n0, 0, 0\n0, 1, 0",
        "# a,b,c\n0,1,1\n0,0,0\n0,1,0\n",
        "# the true graph\na,b,c\n0,1,1\n0,0,0\n0,1,0\n",
    ],
)
def test_adjacency_matrix_row_is_the_parent(text):
    assert parse_model(text) == Dag([("a", "b"), ("a", "c"), ("c", "b")])


@pytest.mark.parametrize(
    ("text", "expected_edge"),
    [
        ("0,0\n1,0\n", ("X2", "X1")),
        ("0.0e+00 0.0e+00\n1.0e+00 0.0e+00\n", ("X2", "X1")),
        ("0,1\n0,0\n1,0\n", ("1", "0")),
        (",0,1\n0,0,0\n1,1,0\n", ("1", "0")),
        ("mag,graph\n0,1\n0,0\n", ("mag", "graph")),
        ('"a;b","c, d"\n0,1\n0,0\n', ("a;b", "c, d")),
    ],
)
def test_adjacency_matrix_node_names(text, expected_edge):
    assert parse_model(text) == Dag([expected_edge])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("digraph { hen -> egg -> hen }", "egg.* form a cycle"),
        ("graph {\n a -- b }", "line 2: a DAG cannot have an edge '--'"),
        ("digraph { a -> b; b -- c }", "cannot have an edge '--'"),
        ("digraph { a <- b; b -> c }", "DOT has no arrow '<-'"),
        ("digraph { a -> b [dir=both] }", "the edge a <-> b; give the hidden cause a node"),
        ("digraph { a -> b [dir=none] }", "the edge a -- b"),
        ("digraph { a -> b [arrowhead=none] }", "the edge a -- b"),
        ("digraph { a -> b [dir=both arrowtail=odot] }", "the edge a @-> b"),
        ("digraph {\n a -> b\n c -> ", "line 3: invalid DOT .* cut off"),
        ("digraph {\n# 40\n {a\n b} -> c\n d -> ; }", "line 5: invalid DOT .*near ';'"),
        ("digraph { a } digraph { b }", "second graph"),
        ("digraph { a } b -> c", "invalid DOT .*'b' follows"),
        ('digraph { "a " -> a }', "'a ' and 'a' would both be named 'a'"),
        ("digraph {}", "no nodes"),
        ("digraph " + "{" * 400 + "a" + "}" * 400, "nested"),
        ("dag {\n a -> b\n a <-> c }", "line 3: a DAG cannot have the edge a <-> c"),
        ("pdag { a -- b }", "a -- b; give it a direction"),
        ("dag { a -> b", "cut off"),
        ("dag { a -> }", "expected a node"),
        ("dag { a - b }", "expected a node"),
        ("dag { a [exposure\n b -> c }", "line 2: expected an attribute"),
        ("dag " + "{" * 5000, "nested"),
        ("[rain][lawn|rian]", "parents of 'lawn'.* did you mean 'rain'"),
        ("[a][b|a][b]", "'b' is given twice"),
        ("[a][b|a", r"expected \[node\]"),
        (TETRAD.replace("hose -->", "hose ---"), "line 6: .* hose -- lawn; give it a direction"),
        (TETRAD.replace("hose -->", "hose o->"), "line 6: .* hose o-> lawn"),
        (TETRAD.replace("hose -->", "hose <->"), "line 6: .* hose <-> lawn"),
        (TETRAD.replace("1. rain", "1. rian"), "line 5: .* did you mean 'rain'"),
        (TETRAD[:-8], "line 7: expected an edge"),
        (TETRAD[:30], "'Graph Edges:' is missing"),
        (TETRAD + TETRAD, "line 8: a second graph"),
        ("a,b\n0,1\n1,0\n", r"line 2: the entries \(a, b\) and \(b, a\) are both non-zero"),
        ("a,b\n1,1\n0,0\n", "line 2: the diagonal entry of 'a'"),
        ("a,b,c\n0,1,0\n0,0,1\n1,0,0\n", "form a cycle"),
        ("a,b\n0,NA\n0,0\n", "line 2, column 'b': expected a number .* got 'NA'"),
        ("a,b\n0,1\n0\n", "line 3: expected 2 cells"),
        ("a,b,c\n0,1,0\n0,0,1\n", "must be square"),
        (",a,b\na,0,1\nc,0,0\n", "row names .* no variable 'c'"),
        ("a,a\n0,1\n0,0\n", "line 1: .* 'a' twice"),
        ("rain,lawn\n" + "no,dry\n" * 5, "must be square.* 'pipeline test'"),
    ],
    ids=lambda value: value[-25:],
)
def test_invalid_graph_is_rejected_with_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse_model(text)


SPECIAL_NAMES = st.sampled_from(["node", "edge", "a:b", "\\", "\\n", '"', "<x>", "--", "1", "%a", "{a} -> b"])


@settings(max_examples=40)
@given(st.lists(NAME_STRATEGY | SPECIAL_NAMES, min_size=3, unique=True))
def test_any_names_round_trip_through_dot(node_names):
    dag = Dag([(node_names[0], node_names[1])], node_names)
    restored = parse_model(serialize_model(dag))
    assert restored == dag
    assert restored.nodes == dag.nodes


def test_model_written_as_dot_reads_as_its_graph(tmp_path):
    asia = pipeline.read_model(ROOT / "data" / "asia.bif")
    for model in (asia, asia.graph):
        pipeline.write_model(model, tmp_path / "asia.dot")
        assert pipeline.read_model(tmp_path / "asia.dot") == asia.graph


def test_check_reports_only_separation_for_a_graph():
    def run_check(*arguments):
        return CliRunner().invoke(app, ["check", str(ROOT / "data" / "garden.dot"), *arguments]).stdout.splitlines()

    assert run_check("rain _|_ sprinkler | season, shoes")[1].endswith("rain → lawn → [shoes] ← lawn ← sprinkler")
    assert run_check("rain _|_ sprinkler | season", "--exact")[0].endswith(": separated")
    records = [json.loads(line) for line in run_check("--all", "--json")]
    assert len(records) == 80
    assert {tuple(record) for record in records} == {("x", "y", "z", "separated")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a -> b\nb -> c", "write the edges as dag"),
        ('"from","to"\n"a","b"', "write the edges as dag"),
        ("g <- dagitty('dag { a -> b }')", "between the quotes"),
        ("graph [\n  directed 1\n]", "GML is not supported.*read_gml"),
        ('Creator "igraph"\nVersion 1\ngraph\n[\n]', "GML is not supported"),
        ('<?xml version="1.0"?>\n<graphml/>', "GraphML is not supported"),
        ("*Vertices 2\n*Arcs\n1 2", "Pajek is not supported"),
        ("% weather\n@RELATION oven\n@attribute heat {low, high}", "ARFF is not supported"),
    ],
)
def test_unsupported_format_is_named_with_a_remedy(text, message):
    with pytest.raises(InputError, match=message):
        parse_model(text)
