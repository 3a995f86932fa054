import json
import re
import shutil
from functools import cache
from itertools import permutations

import pytest

import pipeline
from pipeline.belief.sequence_batch import Sequences
from pipeline.cli.conjectures import refute as refute_command
from pipeline.conjectures.standard import read_formula
from pipeline.errors import InputError, Undefined
from pipeline.results import verdicts
from pipeline.results.refutation import FormulaQuery, load_counterexample
from pipeline.variables.statement import Statement
from tests.reference import formulas as reference
from tests.running import ROOT

RULE_I1 = "a _|_ b | c and a _|_ b | d and c _|_ d and c _|_ d | a => a _|_ b"
DROP_CONDITION = "a _|_ b | C => a _|_ b"
NETWORKS = {"study": "bayes-ball", "models": 12, "nodes": [4, 3], "resolution": 3, "shard_size": 5, "keep": "none"}
SEQUENCES = {"study": "criteria", "models": 4, "variables": 4, "width": 2, "focal_sets": 2, "coherence": "none"}
USER_STUDY = """
import pipeline

@pipeline.study("networks", measures=["edges"])
def count_edges(model):
    return {"edges": len(model.graph.edges)}
"""


def make_oracle(model, relation):
    """Return a verdict function that checks each statement over sets directly on `model`."""

    @cache
    def check_statement(*sides):
        return model.check(Statement(*([model.frame.names[index] for index in side] for side in sides)))

    return lambda named_relation, *sides: getattr(check_statement(*sides), named_relation or relation)


def assert_refutes(model, text, relation, letters):
    choice = {letter: frozenset(map(model.frame.names.index, names)) for letter, names in letters.items()}
    formula = read_formula(text)
    assert all(variables or letter in formula.optional_letters for letter, variables in choice.items())
    assert reference.is_false(formula, choice, make_oracle(model, relation))


def compute_expected_outcome(experiment, text, relation):
    counts = dict.fromkeys(["models", "premise", "refuted", "undecided", "undefined"], 0)
    refuting_ranks = []
    for row in experiment.dataset("models").to_table().to_pylist():
        model = experiment.model(row["setting"], row["model"])
        try:
            model.marginal(model.frame.names[0])
        except Undefined:
            counts["undefined"] += 1
            continue
        oracle = make_oracle(model, relation)
        premise, refuted, undecided = reference.evaluate_formula(read_formula(text), len(model.frame), oracle)
        counts["undecided" if undecided else "models"] += 1
        counts["premise"] += premise and not undecided
        counts["refuted"] += refuted
        if refuted:
            refuting_ranks.append((len(model.frame), row["size"], row.get("points") or 0, row["setting"], row["model"]))
    address = "{}/{}/{}".format(experiment.name, *min(refuting_ranks)[3:]) if refuting_ranks else None
    return counts | {"address": address}


def assert_matches_reference(experiment, text, relation=None):
    outcomes = experiment.refute(text, relation)
    for outcome in outcomes.values():
        expected = compute_expected_outcome(experiment, text, outcome.relation)
        assert {name: getattr(outcome, name) for name in expected} == expected
        if outcome.address:
            model = experiment.model(*map(int, outcome.address.split("/")[1:]))
            assert_refutes(model, text, outcome.relation, outcome.letters)
    return outcomes


def get_results(outcomes):
    return [(relation, outcome.result) for relation, outcome in outcomes.items()]


def parse_first_line(output):
    return json.loads(output.splitlines()[0])


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def directory(run, tmp_path_factory):
    """A result directory whose verdicts are stored fully, partly or not at all. Its input files are deleted."""
    root = tmp_path_factory.mktemp("refute")
    (root / "study.py").write_text(USER_STUDY)
    marginal_a = (0.4702635075224479, 0.5297364924775521)
    marginal_b = (0.9956448355104628, 0.004355164489537211)
    focal = [{"set": [[str(a), str(b)]], "mass": marginal_a[a] * marginal_b[b]} for a in (0, 1) for b in (0, 1)]
    components = [{"scope": ["a", "b"], "focal": focal}, {"scope": ["c"], "focal": [{"set": [["0"]], "mass": 1}]}]
    sequence = {"variables": dict.fromkeys("abc", ("0", "1")), "sequence": components}
    (root / "floats.json").write_text(json.dumps(sequence))
    experiments = {
        "networks": NETWORKS,
        "sampled": NETWORKS | {"statements": 2},
        "sets": NETWORKS | {"statements": "sets"},
        "user": {"study": f"{root / 'study.py'}:count_edges", "models": 12, "nodes": [4, 3], "resolution": 3},
        "sequences": SEQUENCES | {"rule": ["composition", "dempster"], "density": 0.2},
        "conflicts": SEQUENCES | {"rule": "dempster", "family": "bayesian", "focal_sets": 1, "statements": 1},
        "no-verdicts": {"study": "incoherence", "models": 4, "variables": 3, "width": 2, "focal_sets": 3},
        "floats": {"study": "criteria", "sequence": str(root / "floats.json")},
        "wide": {"study": "bayes-ball", "models": 3, "nodes": 12, "max_parents": 1, "statements": 2},
        "one-variable": {"study": "bayes-ball", "models": 3, "nodes": [1, 2]},
    }
    run({"seed": 2, "experiments": experiments}, root / "out")
    (root / "study.py").unlink()
    (root / "floats.json").unlink()
    return root / "out"


@pytest.fixture(scope="module")
def results(directory):
    return pipeline.open_results(directory)


def test_single_focal_set_refutes_a_rule_of_probability(census):
    outcomes = census["sets"].refute(RULE_I1)
    assert get_results(outcomes) == [
        ("factorizes", "refuted"),
        ("non_interactive", "refuted"),
        ("rectangular", "refuted"),
        ("separated", "untested"),
    ]
    outcome = outcomes["factorizes"]
    model = census.model(outcome.address)
    assert outcome.models == 65_535
    assert outcome.semigraphoid is False
    assert_refutes(model, RULE_I1, "factorizes", outcome.letters)
    assert [len(points) for points in model.joint().focal_sets] == [5]


@pytest.mark.parametrize("name", ["dags", "coarse"])
def test_rule_of_probability_stands_on_networks(census, name):
    assert get_results(census[name].refute(RULE_I1)) == [("independent", "stands"), ("separated", "stands")]


def test_outcomes_are_a_mapping_by_relation(results):
    outcomes = results["networks"].refute("composition")
    assert list(dict(outcomes)) == ["independent", "separated"]
    assert "separated" in outcomes
    assert outcomes.get("factorizes") is None


def test_stored_and_recomputed_verdicts_match_the_reference(results):
    text = "A _|_ B | C => A _|_ B or not A _|_ B | C"
    outcomes = assert_matches_reference(results["networks"], text)
    assert 0 < outcomes["independent"].refuted < outcomes["independent"].models == 24
    for name in "sampled", "sets", "user":
        assert repr(results[name].refute(text)) == repr(outcomes).replace("networks/", f"{name}/")


@pytest.mark.parametrize(
    ("name", "nonzero_fields"),
    [
        ("sequences", ["models"]),
        ("conflicts", ["models", "undefined"]),
        ("no-verdicts", ["models"]),
        ("floats", ["undecided"]),
    ],
)
def test_sequences_match_the_reference(results, name, nonzero_fields):
    outcomes = assert_matches_reference(results[name], "factorizes(a _|_ B | C) => separated(a _|_ B | C)")
    assert list(outcomes) == [None]
    for field in nonzero_fields:
        assert getattr(outcomes[None], field) > 0


def test_indeterminate_verdict_never_refutes(results):
    """c is independent of everything, and a is independent of b only up to rounding."""
    outcome = assert_matches_reference(results["floats"], "a _|_ b", "factorizes")["factorizes"]
    assert (outcome.result, outcome.models, outcome.undecided) == ("untested", 0, 1)
    outcome = assert_matches_reference(results["floats"], "a _|_ b => not a _|_ b | c", "factorizes")["factorizes"]
    assert outcome.refuted == 1
    assert ["c"] in (outcome.letters["a"], outcome.letters["b"])
    assert results["floats"].structures().attrs["undecided"] == 1


def test_models_over_the_limit_are_undecided(results):
    with pipeline.limit(0.001):
        outcome = results["sampled"].refute("a _|_ b", "independent")["independent"]
    assert outcome.undecided > 0
    assert outcome.models + outcome.undecided == 24


def test_formula_with_too_many_instances_is_undecided(results):
    outcomes = results["wide"].refute("A _|_ B | C, D, E, F, G => A _|_ B")
    assert [(outcome.result, outcome.undecided) for outcome in outcomes.values()] == [("untested", 3)] * 2


@pytest.mark.parametrize(
    "table",
    [
        {"study": "bayes-ball", "nodes": 3, "states": 40, "edges": [3, 2]},
        {"study": "criteria", "variables": 3, "states": 24, "width": 3, "structure": "free", "focal_sets": 100},
    ],
    ids=["networks", "sequences"],
)
def test_raised_limit_gives_the_result_of_a_run_with_that_limit(run, invoke, tmp_path, table):
    """1000 MB is also the default limit, and must still replace the limit of the experiment."""
    table = table | {"models": 4, "keep": "none"}
    experiment = run({"experiments": {"e": table | {"limit": 1}}}, tmp_path / "low")["e"]
    run({"experiments": {"e": table}}, tmp_path / "high")
    assert experiment.summary().too_large.sum() >= 4
    for command, *arguments in ("refute", "a _|_ b", "--json"), ("structures", "--format", "csv"):
        expected = invoke(command, tmp_path / "high", "e", *arguments).stdout
        assert re.search(r"e/\d/\d", expected)
        assert invoke(command, tmp_path / "low", "e", *arguments, "--limit", 1000).stdout == expected
    with pipeline.limit(1000):
        assert experiment.refute("a _|_ b") == pipeline.open_results(tmp_path / "high")["e"].refute("a _|_ b")


def test_outcomes_are_printed_if_the_counterexample_cannot_be_written(directory, tmp_path, capsys):
    with pytest.raises(InputError, match="xyz"):
        refute_command(str(directory), "networks", DROP_CONDITION, to=tmp_path / "model.xyz")
    assert "independent: refuted by" in capsys.readouterr().out


def test_formula_on_many_variables_is_refuted_and_shrunk(results):
    text = "a _|_ b and b _|_ c => a _|_ c"
    outcomes = results["wide"].refute(text)
    expected_count = 0
    for model in (results["wide"].model(0, index) for index in range(3)):
        separated = {pair for pair in permutations(model.frame, 2) if model.graph.separated(*pair)}
        triples = permutations(model.frame, 3)
        expected_count += any({(a, b), (b, c)} <= separated and (a, c) not in separated for a, b, c in triples)
    assert outcomes["separated"].refuted == expected_count > 0
    query = FormulaQuery(outcomes.formula, "independent")
    example = load_counterexample(results["wide"], query, outcomes["independent"].address).shrink()
    assert len(example.model.frame) == 3
    assert_refutes(example.model, text, "independent", example.letters)


def test_separated_checks_only_one_statement_algebraically(run, tmp_path, monkeypatch):
    chain = {"study": "criteria", "models": 1, "variables": 40, "structure": "chain", "width": 2, "statements": 1}
    experiment = run({"experiments": {"e": chain}}, tmp_path)["e"]
    statement_counts = set()
    original = Sequences.compute_outcomes

    def record_count(batch, statements):
        statement_counts.add(statements.count)
        return original(batch, statements)

    monkeypatch.setattr(Sequences, "compute_outcomes", record_count)
    outcome = experiment.refute("a _|_ b | c => a _|_ b", relation="separated")["separated"]
    a, b, c = (int(outcome.letters[letter][0][1:]) for letter in "abc")
    assert outcome.refuted == 1
    assert min(a, b) < c < max(a, b)
    assert statement_counts == {1}


def test_models_with_too_few_variables_do_not_meet_the_premise(results):
    outcomes = assert_matches_reference(results["one-variable"], "a _|_ b")
    assert [outcome.premise for outcome in outcomes.values()] == [3, 3]


@pytest.mark.parametrize(
    ("name", "text", "is_derivable", "note"),
    [
        ("networks", "contraction", True, "for any number of variables"),
        ("one-variable", "contraction", True, "needs 3 variables"),
        ("networks", "composition", False, "met the premise"),
        ("one-variable", "composition", False, "needs 3 variables"),
        ("networks", "a _|_ b | c, d => a _|_ b | c, d, E", False, "may need 5 variables"),
    ],
)
def test_semigraphoid_field_does_not_depend_on_the_variable_count(results, name, text, is_derivable, note):
    outcomes = results[name].refute(text)
    assert outcomes["independent"].semigraphoid is is_derivable
    assert ("needs no experiment" in repr(outcomes)) is is_derivable
    assert note in repr(outcomes)


def test_relation_of_another_model_type_is_rejected(results):
    with pytest.raises(InputError, match="networks, which have no relation 'factorizes'"):
        results["networks"].refute("factorizes(a _|_ b)")


def test_format_1_directory_is_analysed_without_a_write(tmp_path):
    copy = shutil.copytree(ROOT / "tests/store/format-1/folder", tmp_path / "old")
    files = read_files(copy)
    results = pipeline.open_results(copy)
    for name, relation in ("nets", "independent"), ("markov", "independent"), ("beliefs", "non_interactive"):
        assert assert_matches_reference(results[name], DROP_CONDITION, relation)[relation].premise
    assert all(experiment.structures()["models"].sum() for experiment in results.values())
    assert read_files(copy) == files


def test_results_depend_on_neither_workers_nor_chunk_size(results, census, client, monkeypatch):
    experiments = results["sampled"], census["sets"]
    expected = [(experiment.refute("intersection"), experiment.structures()) for experiment in experiments]
    for experiment, (outcomes, frame) in zip(experiments, expected):
        assert experiment.refute("intersection", client=client) == outcomes
        assert experiment.structures(client=client).equals(frame)
    monkeypatch.setattr(verdicts, "_CHUNK_MODELS", 7000)
    monkeypatch.setattr(verdicts, "_CHUNK_BYTES", 100)
    for experiment, (outcomes, frame) in zip(experiments, expected):
        assert experiment.refute("intersection") == outcomes
        assert experiment.structures().equals(frame)


def test_commands_use_a_running_scheduler(directory, invoke, client, monkeypatch):
    """The path is relative to a directory that is not the working directory of the workers."""
    monkeypatch.chdir(directory.parent)
    commands = [("refute", "out", name, DROP_CONDITION, "--json") for name in ("networks", "user")]
    commands.append(("structures", "out", "sampled", "--format", "csv"))
    expected = [invoke(*command).stdout for command in commands]
    assert parse_first_line(expected[0])["refuted"]
    monkeypatch.setattr(verdicts.VerdictReader, "iter_chunks", None)  # only the workers can read now
    assert [invoke(*command, "--scheduler", client.scheduler.address).stdout for command in commands] == expected
    assert client.submit(abs, -1).result() == 1  # the cluster is still running


def test_directory_missing_on_workers_is_not_reported_as_corrupt(directory, client, tmp_path):
    copy = shutil.copytree(directory, tmp_path / "copy")
    experiment = pipeline.open_results(copy)["networks"]
    assert experiment.finished  # lists the shards in this process
    copy.rename(tmp_path / "elsewhere")
    with pytest.raises(InputError, match="a worker does not see it"):
        experiment.refute("composition", scheduler=client.scheduler.address)


def test_corrupt_file_raises_input_error(directory, tmp_path, client):
    copy = shutil.copytree(directory, tmp_path / "copy")
    path = next((copy / "networks" / "models").iterdir())
    path.write_bytes(path.read_bytes()[::-1])
    for options in {}, {"client": client}:
        with pytest.raises(InputError, match="corrupt"):
            pipeline.open_results(copy)["networks"].refute("composition", **options)


@pytest.mark.parametrize(
    ("name", "text", "suffix"),
    [
        ("networks", DROP_CONDITION, ".bif"),
        ("sequences", "non_interactive(A _|_ B | C) => non_interactive(A _|_ B) or separated(A _|_ B)", ".json"),
    ],
)
def test_refute_command_writes_a_shrunk_counterexample(directory, results, invoke, tmp_path, name, text, suffix):
    path = tmp_path / f"small{suffix}"
    arguments = "refute", directory, name, text, "--shrink"
    record = parse_first_line(invoke(*arguments, "--json", "--to", path).stdout)
    model = pipeline.read_model(path)
    assert list(record) == [
        *("relation", "models", "premise", "refuted", "address", "letters", "semigraphoid"),
        *("undecided", "undefined", "result", "general", "general_command", "shrunk"),
    ]
    assert len(model.frame) == 3
    assert_refutes(model, text, record["relation"], record["letters"])
    assert getattr(model, "rule", None) == getattr(results.model(record["address"]), "rule", None)
    with pytest.raises(InputError, match="exists"):
        invoke(*arguments, "--to", path)
    output = invoke(*arguments).stdout
    assert "This model refutes" in output
    assert path.read_text() in output


def test_refute_command_writes_nothing_without_a_counterexample(directory, invoke, tmp_path):
    assert "stands" in invoke("refute", directory, "networks", "contraction", "--to", tmp_path / "m.bif").stdout
    assert not list(tmp_path.iterdir())
