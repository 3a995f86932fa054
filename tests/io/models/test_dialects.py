import gzip

import pytest

import pipeline
from pipeline import InputError, TooLarge
from pipeline.io.models.files import parse_model, read_model_text
from pipeline.io.models.xmlbif import write_xmlbif
from pipeline.io.text import read_text
from tests.io.models.examples import GARDEN, GARDEN_NETWORK, GENIE, HUGIN, OLD_XML

XML = write_xmlbif(GARDEN_NETWORK)
SHOES = (
    '<deterministic id="shoes"><state id="clean"/><state id="muddy"/><parents>rain lawn</parents>'
    "<resultingstates>clean clean clean muddy muddy muddy</resultingstates></deterministic></nodes>"
)


@pytest.mark.parametrize(
    "text",
    [
        HUGIN,
        HUGIN.replace("net { node_size = (80 40);", "class Garden { inputs = ();").replace('node"; }', '";') + "}",
        HUGIN[HUGIN.index("discrete") :].replace('"', ""),
        HUGIN.replace(
            "( 7 2 1 );", "((7 2 1)); model_nodes = (); model_data = (if (1 == 2, 1 <= 2, Distribution (7, 2)));"
        ),
        GENIE,
        OLD_XML,
        OLD_XML.replace("0.9 0.4 0.4 0.1 0.6 0.6", "0.9 0.1 0.4 0.6 0.4 0.6"),
        XML.replace("DEFINITION", "PROBABILITY"),
        XML.replace('<BIF VERSION="0.3">', "").replace("</BIF>", ""),
        GARDEN.replace("garden { }", "garden { property a;") + "}",
    ],
    ids=lambda text: text[:20],
)
def test_all_dialects_give_the_same_network(text):
    assert parse_model(text) == GARDEN_NETWORK


def test_old_xml_keeps_the_old_order_if_both_orders_sum_to_one():
    text = OLD_XML.replace("0.9 0.4 0.4 0.1 0.6 0.6", "0.9 0.1 0.9 0.1 0.9 0.1")
    assert [float(row[0]) for row in parse_model(text).tables["lawn"].rows()] == [0.9, 0.1, 0.9]


@pytest.mark.parametrize(
    "states",
    [
        ("(0, 150]", "(150,250]", "(250, Inf)"),
        ("[0, 1)", "[1, 2.5e3)", "[-inf, -1]"),
        ("[0;1[", "[1;2[", "]2, 3]"),
        ("'(-inf-5]'", "mm(5, 6]", "a[1]"),
    ],
)
def test_bif_accepts_intervals_as_states(states):
    text = GARDEN.replace("no", states[0]).replace("light", states[1]).replace("heavy", states[2])
    for variant in (text, text.replace("[ 3 ]", "")):
        network = parse_model(variant)
        assert network.frame["rain"] == states
        assert network.tables["lawn"].rows() == GARDEN_NETWORK.tables["lawn"].rows()


def test_xdsl_deterministic_node_expands_to_a_table():
    rows = parse_model(GENIE.replace("</nodes>", SHOES)).tables["shoes"].rows()
    assert rows == [(1, 0)] * 3 + [(0, 1)] * 3


def test_hugin_defaults_apply_to_missing_labels_and_data():
    network = parse_model("""net { }
        node a { states = ("" ""); subtype = interval; state_values = (-infinity 0 2.5); }
        node b { states = ("" "" ""); subtype = number; state_values = (1 2 4); }
        node c { states = ("" ""); subtype = boolean; }
        potential (a) { } potential (b |) { } potential (c | a b) { data = (((1 0)(1 1)(1 3))((0 1)(0 1)(0 1))); }""")
    assert dict(network.frame) == {"a": ("-infinity - 0", "0 - 2.5"), "b": ("1", "2", "4"), "c": ("false", "true")}
    assert network.tables["c"].rows()[:4] == [(1, 0), (0.5, 0.5), (0.25, 0.75), (0, 1)]
    assert network.tables["a"].rows() == [(0.5, 0.5)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HUGIN.replace("node lawn", "decision lawn"), "line 7: 'lawn' is a decision node"),
        (HUGIN.replace("node lawn", "utility lawn"), "'lawn' is a utility node"),
        (HUGIN.replace("node lawn", "continuous node lawn"), "'lawn' is a continuous node"),
        (HUGIN.replace("node lawn", "discrete function lawn"), "'lawn' is a function node"),
        (HUGIN.replace("data = ( 7 2 1 )", "model_data = (Binomial (2, 0.1))"), "line 8: 'rain' is a formula"),
        (HUGIN.replace("( 2 3 )", "( 0 0 )"), r"line 9: the row \(heavy\) of 'lawn' has only zeros"),
        (HUGIN.replace("( 0.4 0.6 )", "( 0.4 )").replace("2 3", "2 3 4"), "a row of 'lawn' has 1 numbers for 2"),
        (HUGIN.replace("( 2 3 )", ""), "has 4 numbers, not 6"),
        (HUGIN.replace("| rain", "| rian"), "line 9: .* did you mean 'rain'"),
        (HUGIN[: HUGIN.index("potential (lawn")], "line 7: 'lawn' has no potential; is the file cut off"),
        (HUGIN.replace("{ data = ( 7", '{ label = "a" data = ( 7'), "line 8: expected a value between '=' and ';'"),
        (HUGIN[:-3], "line 12: the file is cut off"),
        (GENIE.replace("</nodes>", '<noisymax id="mud"/></nodes>'), "line 7: 'mud' is a noisy-MAX node"),
        (GENIE.replace("</nodes>", '<decision id="mow"/></nodes>'), "'mow' is a decision node"),
        (GENIE.replace("</nodes>", '<utility id="joy"/></nodes>'), "'joy' is a utility node"),
        (GENIE.replace("</nodes>", '<equation id="mm"/></nodes>'), "'mm' is a continuous"),
        (GENIE.replace('diagtype="target"', 'dynamic="plate"'), "'lawn' is a dynamic node"),
        (GENIE.replace("</nodes>", SHOES.replace("clean clean", "clean")), "5 resulting states, not 6"),
        (GENIE.replace("</nodes>", SHOES.replace("muddy<", "mudy<")), "no state 'mudy'"),
        (OLD_XML.replace("discrete", "continuous"), "'rain' is a continuous node"),
        (OLD_XML.replace("0.9 0.4", "0.5 0.4"), r"line 7: the row \(no\) of 'lawn' sums to 0.6"),
        (OLD_XML.replace("</GIVEN>", "</GIVEN><ENTRY/>"), "<ENTRY> is not supported"),
        (GARDEN.replace("discrete [ 2 ] { dry, wet }", "continuous"), "line 3: 'lawn' is a continuous node"),
        ('belief network "a"\nnode b {', "DSC is not supported; .*read.dsc"),
        ("BAYES\n1\n2\n", "UAI is not supported; .*write_model"),
        ("// ~->[DNET-1]->~\nbnet Garden {", "Netica is not supported; .*GeNIe"),
        ("<html/>", "neither XMLBIF nor"),
    ],
    ids=lambda value: value[-25:],
)
def test_invalid_file_is_rejected_with_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse_model(text)


@pytest.mark.parametrize(("encoding", "word"), [("ISO-8859-1", "légère"), ("UTF-16", "小雨"), ("Shift_JIS", "小雨")])
def test_xml_is_decoded_with_its_declared_encoding(encoding, word, tmp_path):
    text = XML.replace("UTF-8", encoding).replace("light", word)
    (tmp_path / "model.gz").write_bytes(gzip.compress(text.encode(encoding)))
    assert pipeline.read_model(tmp_path / "model.gz").frame["rain"] == ("no", word, "heavy")
    assert read_model_text(tmp_path / "model.gz") == text


def test_utf8_file_ignores_the_declared_encoding(tmp_path):
    (tmp_path / "a").write_bytes(GENIE.replace("light", "légère").replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_model_text(tmp_path / "a") == read_text(tmp_path / "a") == (tmp_path / "a").read_text("utf-8-sig")


def test_corrupt_or_binary_file_is_rejected(tmp_path):
    for name, data, message in [
        ("cut.bif.gz", gzip.compress(GARDEN.encode())[:-20], "cannot be read .*ended"),
        ("plain.bif.gz", GARDEN.encode(), "Not a gzipped file"),
        ("a.neta", b"\xff\x00", "Netica is not supported"),
        ("a.xml", b'<?xml version="1.0" encoding="martian"?>\xff', "'martian' is unknown"),
    ]:
        (tmp_path / name).write_bytes(data)
        with pytest.raises(InputError, match=f"{name}.*{message}"):
            pipeline.read_model(tmp_path / name)


def test_decompression_respects_the_memory_limit(tmp_path):
    (tmp_path / "large.gz").write_bytes(gzip.compress(b" " * 10**7))
    with pipeline.limit(10), pytest.raises(TooLarge):
        pipeline.read_model(tmp_path / "large.gz")
