import json
import re

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import pipeline
from pipeline import Assignment, GeneratingSequence, InputError, Network
from pipeline.cli import app
from pipeline.io.models.files import parse_model, serialize_model
from pipeline.io.models.sequence_json import SCHEMA_PATH
from pipeline.io.models.xmlbif import write_xmlbif
from tests.io.models.examples import GARDEN, GARDEN_NETWORK, GENIE, HUGIN, NONPORTABLE_NETWORK, OLD_XML
from tests.models import small_networks, small_sequences
from tests.running import ROOT
from tests.variables.test_statement import NAME_STRATEGY

ROWS = GARDEN[GARDEN.index("  (no)") : -2]
SENSORS = (ROOT / "data" / "sensors.json").read_text(encoding="utf-8")
GRAPHS = ["digraph { a -> {b c} [dir=back]; d }", 'dag { a [pos="1"] a -> {b c} <- d }', "[a][b][c|a:b]"]
SCHEMA = json.loads(SCHEMA_PATH.read_text())


@pytest.mark.parametrize(
    "text",
    [
        GARDEN.replace("\n", " "),
        GARDEN.replace(",", " "),
        re.sub(r"\s*([{}(),;|\[\]])\s*", r"\1", GARDEN),
        GARDEN.replace(" ", "\u00a0\t"),
        GARDEN.replace(ROWS, "".join(reversed(ROWS.splitlines(True)))),
        GARDEN.replace(ROWS, "table 0.9 0.4 0.4 0.1 0.6 0.6;"),
        GARDEN.replace(ROWS, "default 0.4, 0.6; (no) 9/10, 1 / 10 "),
        GARDEN.replace("0.7, 0.2, 0.1", "7E-1, .2, +0.100"),
        GARDEN.replace("\n", ' // a "remark; {\n').replace("table", "/* two\nlines } */ table"),
        GARDEN.replace("; }", '; property "position = (1; 2) }"; property url http://a.b/c ; }'),
        GARDEN.replace("garden { }", '"my garden" { property software x; }').replace("lawn | rain", '"lawn" "rain"'),
        GARDEN.replace("variable", "Variable").replace("table", "TABLE"),
        "\n".join([GARDEN[GARDEN.index("prob") :], GARDEN[: GARDEN.index("prob")]]),
        write_xmlbif(GARDEN_NETWORK),
    ],
)
def test_all_bif_variants_give_the_same_network(text):
    assert parse_model(text) == GARDEN_NETWORK


def test_states_may_contain_symbols_and_spaces():
    text = GARDEN.replace("no", "<5").replace("light", "12+").replace("heavy", "Asy/Patch").replace("dry", "bone dry")
    assert dict(parse_model(text).frame) == {"rain": ("<5", "12+", "Asy/Patch"), "lawn": ("bone dry", "wet")}


@pytest.mark.parametrize(
    "text", [GARDEN.replace("rain", "дождь"), SENSORS.replace("valve", "弁"), write_xmlbif(GARDEN_NETWORK)]
)
def test_byte_order_mark_and_crlf_are_ignored(text, tmp_path):
    (tmp_path / "model.txt").write_bytes(text.replace("\n", "  \r\n").encode("utf-8-sig"))
    assert pipeline.read_model(tmp_path / "model.txt") == parse_model(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GARDEN.replace("  (light) 0.4, 0.6;\n", ""), r"line 5: the row \(light\) of 'lawn' is missing"),
        (GARDEN.replace("(light)", "(no)"), r"line 7: the row \(no\) of 'lawn' is given twice"),
        (GARDEN.replace("(light)", "(lite)"), "line 7: .* no state 'lite'"),
        (GARDEN.replace("| rain", "| rian"), "line 5: there is no variable 'rian'; did you mean 'rain'"),
        (GARDEN.replace("0.9, 0.1", "0.2, 0.3"), r"line 6: the row \(no\) of 'lawn' sums to 0.5, not 1"),
        (GARDEN.replace("0.9, 0.1", "0,9, 0,1"), "line 6: .* write decimals with a point"),
        (GARDEN.replace("( rain ) { table", "( rain | lawn ) { default"), r"line \d: .* form a cycle"),
        (GARDEN.replace("[ 3 ]", "[ 4 ]"), "line 2: 'rain' declares 4 states but lists 3"),
        (GARDEN[:-10], "line 8: the file is cut off"),
        (GARDEN[: GARDEN.index("probability ( lawn")], "line 3: 'lawn' has no probability block"),
        (GARDEN + "/* probability", "line 10: .*comment"),
        (write_xmlbif(GARDEN_NETWORK)[:-30], r"line \d: invalid or truncated XML"),
        (write_xmlbif(GARDEN_NETWORK).replace("0.9 0.1", "0.9"), "line 6: .* 5 numbers, not 6"),
        ('<!DOCTYPE BIF [<!ENTITY a "b">]><BIF/>', "entities"),
        (SENSORS[:-20], r"line \d+: .* cut off"),
        (SENSORS.replace('"mass": 0.2', '"mas": 0.2'), "component 1: focal set 2: .* did you mean 'mass'"),
        (SENSORS.replace('"mass": 0.2', '"mass": 0.2, "mass": 0.3'), "given twice"),
        (SENSORS.replace("0.6", "0.1"), "component 2: the assignment on valve, noise sums to 0.5"),
        (SENSORS.replace('["open", "low"]', '["open"]'), "one state for each"),
        ("// mine\n" + SENSORS, "line 1: invalid JSON .* no comments"),
        ("[" * 100_000, "nested"),
        (" ", "empty"),
    ],
    ids=lambda value: value[-30:],
)
def test_invalid_file_error_names_location_and_cause(text, message, tmp_path):
    (tmp_path / "model").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match="/model[:,] .*" + message):
        pipeline.read_model(tmp_path / "model")


def test_non_utf8_file_is_rejected(tmp_path):
    (tmp_path / "a.bif").write_bytes(GARDEN.replace("light", "légère").encode("cp1252"))
    with pytest.raises(InputError, match=r"line 2: .* save the file as UTF-8"):
        pipeline.read_model(tmp_path / "a.bif")


@given(small_networks() | small_sequences("dempster", (2, 3, 2)))
def test_model_round_trips_through_text(model):
    assert parse_model(serialize_model(model)) == model
    if isinstance(model, Network):
        assert parse_model(write_xmlbif(model)) == model
    else:
        jsonschema.validate(json.loads(serialize_model(model)), SCHEMA)


@given(
    st.lists(
        NAME_STRATEGY | st.sampled_from(["a//b", "/*", "\\", "table", "(x)", "1//2"]),
        min_size=4,
        max_size=4,
        unique=True,
    )
)
def test_any_names_round_trip(unique_names):
    parent, child, *states = unique_names
    network = Network(
        {parent: states, child: states}, {child: [parent]}, {parent: [0.5, 0.5], child: [[1, 0], ["1/3", "2/3"]]}
    )
    assert parse_model(serialize_model(network)) == network
    assert parse_model(write_xmlbif(network)) == network


def test_inexact_sequence_stays_inexact_after_writing():
    sequence = GeneratingSequence([Assignment({"X": 2}, [([0], 1 / 3), ([1], 2 / 3)])])
    assert not parse_model(serialize_model(sequence)).exact


def test_schema_accepts_the_examples_and_rejects_an_unknown_key():
    for path in (ROOT / "data").glob("*.json"):
        jsonschema.validate(json.loads(path.read_text(encoding="utf-8")), SCHEMA)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(json.loads(SENSORS.replace('"mass"', '"weight": 1, "mass"')), SCHEMA)


@st.composite
def mutated_texts(draw, texts):
    tokens = re.findall(r"\w+|\W", draw(st.sampled_from(texts)))
    for _ in range(draw(st.integers(1, 3))):
        index = draw(st.integers(0, len(tokens) - 1))
        replacements = st.sampled_from(
            [*tokens, "", "", "-1", "1e999", "9" * 30, "null", "[]", "{}", "true", "\0", "\\", "/*", '""']
        )
        tokens[index : index + draw(st.integers(0, 3))] = [draw(replacements)]
    return "".join(tokens)


@settings(max_examples=1500)
@given(
    mutated_texts(
        [
            GARDEN,
            write_xmlbif(GARDEN_NETWORK),
            SENSORS,
            HUGIN,
            GENIE,
            OLD_XML,
            serialize_model(NONPORTABLE_NETWORK),
            *GRAPHS,
        ]
    )
)
def test_mutated_file_gives_a_model_or_a_clear_error(text):
    try:
        model = parse_model(text)
    except InputError as error:
        assert 10 < len(str(error)) < 1000
    else:
        assert parse_model(serialize_model(model)) == model


def test_exact_option_treats_all_numbers_as_exact(tmp_path):
    def run_command(command, text, *arguments):
        (tmp_path / "model").write_text(text, encoding="utf-8")
        return json.loads(CliRunner().invoke(app, [command, str(tmp_path / "model"), *arguments]).stdout)

    noisy = GARDEN.replace("0.9, 0.1", "0.4000000000000001, 0.6")
    assert run_command("check", noisy, "rain _|_ lawn", "--json")["independent"] is None
    assert run_command("check", noisy, "rain _|_ lawn", "--json", "--exact")["independent"] is False
    rounded = SENSORS.replace('"mass": 0.2', '"mass": 0.20000000000000004')
    assert not parse_model(json.dumps(run_command("compose", rounded))).exact
    assert parse_model(json.dumps(run_command("compose", rounded, "--exact"))).exact
