import random
from itertools import combinations, pairwise
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from matplotlib.patches import Polygon
from matplotlib.path import Path
from typer.testing import CliRunner

import pipeline
from pipeline import Dag, InputError, TooLarge
from pipeline.cli import app
from pipeline.utils.notebook import render_table
from pipeline.viz.geometry import CORNER_RADIUS
from pipeline.viz.picture import Picture
from pipeline.viz.plotting import layout_graph
from tests.models import edge_sets, get_sides, statements
from tests.reference.networks import is_separated
from tests.running import ROOT

NAMES = list("ABCDEF")


def is_inside(points, center, half_size):
    """Return a mask of the points that lie in a rounded rectangle."""
    return np.hypot(*np.maximum(abs(points - center) - half_size + CORNER_RADIUS, 0).T) < CORNER_RADIUS


def make_random_picture(seed):
    """Return a picture whose edges are all undirected, all directed or mixed, depending on the seed."""
    rng = random.Random(seed)
    names = [f"{index}" + "w" * rng.choice([0, 0, 6, 50]) for index in range(rng.randint(4, 16))]
    edge_probability = 0.1 + seed % 12 / 30
    edges = [pair for pair in combinations(rng.sample(names, len(names)), 2) if rng.random() < edge_probability]
    directed_count = len(edges) * (seed % 3) // 2
    return Picture(tuple(names), tuple(edges[:directed_count]), tuple(edges[directed_count:]))


@pytest.mark.parametrize("seed", range(12))
def test_nodes_do_not_overlap_and_edges_run_between_their_borders(seed):
    picture = make_random_picture(seed)
    centers, half_sizes, polylines = layout_graph(picture)
    for first, second in combinations(range(len(centers)), 2):
        assert (abs(centers[first] - centers[second]) > half_sizes[first] + half_sizes[second]).any()
    for edge, polyline in zip(picture.edges, polylines, strict=True):
        points = Path(polyline).interpolated(20).vertices
        for center, half_size in zip(centers, half_sizes):
            assert not is_inside(points, center, half_size - 1).any()
        for endpoint, node in zip((polyline[:1], polyline[-1:]), map(picture.nodes.index, edge)):
            assert is_inside(endpoint, centers[node], half_sizes[node] + 1).all()


@pytest.mark.parametrize("name", ["asia", "six-nodes", "eight-variables", "tree"])
def test_simple_graphs_have_no_edge_crossing(name):
    tree_edges = [(child // 3, child) for child in random.Random(0).sample(range(1, 40), 39)]
    model = Dag(tree_edges) if name == "tree" else pipeline.read_model(ROOT / "data" / f"{name}.bif")
    paths = map(Path, layout_graph(pipeline.draw(model)).polylines)
    assert not any(first.intersects_path(second, filled=False) for first, second in combinations(paths, 2))


def test_only_directed_edges_have_arrowheads():
    picture = Picture(tuple("abcd"), (("a", "c"), ("b", "c")), (("d", "a"),))
    polygons = [patch for patch in picture.figure().axes[0].patches if isinstance(patch, Polygon)]
    tips = np.array([polygon.xy[0] for polygon in polygons if len(polygon.xy) == 4])
    centers, half_sizes, _ = layout_graph(picture)
    assert is_inside(tips, centers[2], half_sizes[2] + 2).tolist() == [True, True]


def test_undirected_edges_do_not_reverse_a_directed_edge_in_the_layout():
    picture = Picture(tuple("bca"), (("a", "b"),), (("b", "c"), ("c", "a")))
    centers = layout_graph(picture).centers
    assert (centers[0] - centers[2]).sum() > 0


@given(edge_sets(NAMES), statements(NAMES))
def test_annotations_agree_with_reference_separation(edges, statement):
    picture = pipeline.draw(Dag(edges, NAMES), statement)
    x, y, z = get_sides(statement)
    reached = {node for edge in picture.active_edges for node in edge} | set(x)
    if is_separated(edges, x, y, z):
        assert picture.caption.endswith("separated")
        connected = {node for node in set(NAMES) - set(x) if not is_separated(edges, x, [node], set(z) - {node})}
        assert reached - set(x) == connected
        boundary_edges = {frozenset(edge) for edge in edges if len(reached & set(edge)) == 1}
        assert set(map(frozenset, picture.blocked_steps)) == boundary_edges
    else:
        assert picture.caption.endswith("connected")
        assert not picture.blocked_steps
        assert not is_separated(list(picture.active_edges), x, y, z)


def test_undirected_graph_is_annotated():
    sequence = pipeline.read_model(ROOT / "data" / "sensors.json", "dempster")
    picture = pipeline.draw(sequence, "flow _|_ noise | valve")
    assert not picture.directed_edges
    assert picture.active_edges == {("valve", "flow")}
    assert picture.blocked_steps == {("valve", "noise")}


def test_inline_svg_escapes_names_and_inherits_the_page_color():
    names = ["<script>&", "$x^$", "#222222", "弁"]
    html = Dag(pairwise(names))._repr_html_()
    assert [text.text for text in ElementTree.fromstring(html).iterfind(".//{*}text")] == names
    assert "currentColor" in html
    assert "#ffffff" not in html
    assert html.count("#222222") == 1
    assert " id=" not in html


def test_notebook_does_not_draw_a_large_graph():
    assert "<svg" not in Dag(pairwise(range(500)))._repr_html_()


def test_html_table_is_truncated_and_escaped():
    html = render_table(range(100), ([row, "<i>"] for row in range(10**9)))
    assert html.count("…") == 2
    assert "<i>" not in html


def run_draw(path, *options):
    arguments = ["draw", str(ROOT / "data" / "asia.bif"), "tub _|_ smoke | dysp", "--to", str(path), *options]
    CliRunner().invoke(app, arguments, catch_exceptions=False)
    return path.read_bytes()


@pytest.mark.parametrize(("name", "signature"), [("a.png", b"\x89PNG"), ("a.PDF", b"%PDF")])
def test_draw_command_takes_the_format_from_the_suffix(name, signature, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("PATH", "")  # No Graphviz program is needed.
    assert run_draw(tmp_path / name).startswith(signature)
    assert capfd.readouterr().err == ""


def test_draw_command_is_reproducible_and_overwrites_only_with_force(tmp_path):
    content = run_draw(tmp_path / "a.svg")
    assert b"connected" in content
    with pytest.raises(InputError, match="exists"):
        run_draw(tmp_path / "a.svg")
    assert run_draw(tmp_path / "a.svg", "--force") == content


def test_draw_command_omits_the_caption_on_request(tmp_path):
    assert b"connected" not in run_draw(tmp_path / "a.svg", "--no-caption")


def test_draw_command_rejects_an_unknown_suffix(tmp_path):
    with pytest.raises(InputError, match="must end in"):
        run_draw(tmp_path / "a.jpg")


def test_oversized_graph_is_rejected():
    with pytest.raises(TooLarge, match="2,000"):
        pipeline.draw(Dag(pairwise(range(3000))))
    with pytest.raises(TooLarge, match="too dense"):
        pipeline.draw(Dag(combinations(range(80), 2))).figure()


def test_file_name_is_rejected_as_a_model():
    with pytest.raises(InputError, match="read_model"):
        pipeline.draw("asia.bif")
