import json
import pickle
import random
import sys
from fractions import Fraction
from functools import reduce

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline import Dag, InputError
from pipeline.cli import main
from tests.reference import belief
from tests.reference import stats as reference
from tests.running import ROOT

STATES = {"a": ("x", "y"), "b": ("u", "v", "w"), "c": ("0", "1"), "d": ("p", "q")}


def make_table(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


def fit_reference_assignment(rows, states, scope):
    focal = reference.fit_focal_sets(rows, states, scope).items()
    named_sets = {frozenset(frozenset(zip(scope, point)) for point in points): mass for points, mass in focal}
    return belief.Mass({name: states[name] for name in scope}, named_sets)


@given(st.integers(0, 10**6), st.sampled_from([None, ["ab", "bc", "cd"], ["b", "cb", "abc", "dc"]]))
def test_components_and_vacuous_masses_match_reference(seed, scopes):
    rng = random.Random(seed)
    files = [
        [{v: rng.choice([*STATES[v], *[None] * (row > 0)]) for v in names} for row in range(rng.randint(1, 9))]
        for names in ("abc", "dcb", "cd")
    ]
    model = pipeline.fit(*map(make_table, files), scopes=scopes and list(map(list, scopes)))
    states = {v: tuple(sorted({row.get(v) for rows in files for row in rows} - {None})) for v in STATES}
    assert dict(model.frame) == states
    pools = [(list(s), [row for rows in files for row in rows if set(s) <= set(row)]) for s in scopes or ()]
    pools = pools or [(list(rows[0]), rows) for rows in files]
    assert [m.focal_sets for m in model.components] == [reference.fit_focal_sets(rows, states, s) for s, rows in pools]
    assert [use[2:] for use in model.uses] == [(len(r), sum(row[v] is None for row in r for v in s)) for s, r in pools]
    parts = [fit_reference_assignment(rows, states, scope) for scope, rows in pools]
    for index, vacuous_mass in list(enumerate(model.vacuous_masses()))[1:]:
        joint, m = reduce(belief.compute_composition, parts[:index]), parts[index]
        known = belief.compute_marginal(m, joint.states).focal
        expected = sum(
            mass for points, mass in belief.compute_marginal(joint, m.states).focal.items() if points not in known
        )
        assert vacuous_mass == pytest.approx(float(expected))


def test_graph_gives_families_in_topological_order():
    table, dag = dict.fromkeys("abc", (0, 1)) | {"height": (1.5, 1.6)}, Dag([("c", "a"), ("b", "a"), ("c", "b")], ["a"])
    assert [m.frame.names for m in pipeline.fit(table, graph=dag).components] == [("c",), ("c", "b"), ("c", "b", "a")]


def test_different_spellings_across_files_need_an_option():
    with pytest.raises(InputError, match=r"table 2: 'a' has the value '1.0' here and '1' in table 1"):
        pipeline.fit({"a": ["1", "2"]}, pipeline.read_data({"a": ["1.0"], "b": ["x"]}, spellings="keep").to_pandas())
    with pytest.raises(InputError, match="has the value 'Yes' here"):
        pipeline.fit(pipeline.read_data({"a": ["yes"]}), pipeline.read_data({"a": ["Yes"]}))
    tables = {"Cough": ["yes"]}, {"cough": ["YES"], "b": ["x"]}
    with pytest.raises(InputError, match="table 2: the column 'cough' is 'Cough' in table 1"):
        pipeline.fit(*tables)
    assert dict(pipeline.fit(*tables, spellings="merge").frame) == {"Cough": ("yes",), "b": ("x",)}
    assert list(pipeline.fit(*tables, spellings="keep").frame) == ["Cough", "cough", "b"]


def test_unused_rows_are_logged(caplog):
    pipeline.fit({"a": [0], "b": [0]}, {"a": [1], "b": [1]})
    pipeline.fit({"a": [0], "b": [0]}, {"a": [1]}, scopes=["a,b"])
    for note in ("component 2 adds no new variable", "table 2 does not have all columns of any scope"):
        assert note in caplog.text


def test_invalid_scopes_are_rejected():
    with pytest.raises(InputError, match="no file has all of the columns a, c"):
        pipeline.fit({"a": [0]}, {"c": [0]}, scopes=["a,c"])
    with pytest.raises(InputError, match="not both"):
        pipeline.fit({"a": [0]}, scopes=["a"], graph=Dag(nodes="a"))
    with pytest.raises(pipeline.TooLarge, match="--scope"):
        pipeline.fit({f"v{i}": [0, 1] for i in range(70)})


def test_counts_equal_repeated_rows():
    weighted = {"a": ["x", "y", None, "x"], "b": ["u", "v", "u", "v"], "n": [3, 1, 2, 0]}
    repeated = {"a": [*"xxxy", None, None], "b": [*"uuuvuu"]}
    unweighted = {"a": ["y"], "b": ["u"]}
    model = pipeline.fit(weighted, unweighted, scopes=["a,b"], counts="n")
    expected = pipeline.fit(repeated, unweighted, scopes=["a,b"])
    assert model == expected
    assert (model.uses[0].rows, model.uses[0].missing) == (7, 2)


def test_large_counts_give_exact_masses():
    model = pipeline.fit({"a": ["x", "y"], "n": [10**15, 1]}, counts="n")
    assert model.marginal("a").belief(["y"]) == Fraction(1, 10**15 + 1)


COIN = pipeline.Network({"a": ["yes", "no"]}, tables={"a": [0.5, 0.5]})


@pytest.mark.parametrize(("label", "states"), [("yes", ("no", "yes")), ("Yes", ("no", "Yes"))])
def test_state_declared_by_network_is_kept_without_rows(label, states):
    model = pipeline.fit({"a": [label, label, label, "?"]}, graph=COIN)
    assert model.frame["a"] == states
    assert model.marginal("a").belief([label]) == Fraction(3, 4)
    assert model.marginal("a").plausibility(["no"]) == Fraction(1, 4)


def test_data_with_other_state_names_keeps_them():
    assert pipeline.fit({"a": [0, 1]}, graph=COIN).frame["a"] == ("0", "1")


def test_data_with_other_and_fewer_state_names_is_rejected():
    with pytest.raises(InputError, match="declares the states yes, no for 'a', but the data has only 0"):
        pipeline.fit({"a": [0, None]}, graph=COIN)


@pytest.fixture
def run_command(monkeypatch, capfd, tmp_path):
    def run_command(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["pipeline", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        output = capfd.readouterr()
        assert exit_info.value.code == status, output.err
        return output

    monkeypatch.chdir(tmp_path)
    return run_command


def test_commands_match_python_api(run_command, tmp_path):
    asia = ROOT / "data" / "asia.bif"
    table = pipeline.sample(pipeline.read_model(asia), 2000, seed=5)
    assert run_command("sample", asia, "--rows", 2000, "--seed", 5).out == table.to_csv(index=False)
    run_command("sample", asia, "--rows", 2000, "--seed", 5, "--to", "rows.csv")
    assert "--force" in run_command("sample", asia, "--rows", 1, "--to", "rows.csv", status=2).err
    assert "--force" in run_command("fit", "rows.csv", "--to", "rows.csv", status=2).err

    summary = run_command("fit", "rows.csv", "--graph", asia, "--to", "model.json").err
    assert pipeline.read_model("model.json") == pipeline.fit(table, graph=asia)
    assert "2,000 rows of rows.csv, 0 missing cells; 0% of the mass takes the vacuous case" in summary

    lines = run_command(
        "test", "rows.csv", "smoke _|_ dysp | bronc", "--all", "--test", "chi2", "--json"
    ).out.splitlines()
    assert json.loads(lines[0]) == pipeline.test(table, "smoke _|_ dysp | bronc", "chi2").as_dict()
    assert len(lines) == 1 + 28 * 64


def test_fit_command_applies_options_and_writes_short_form(run_command, tmp_path):
    (tmp_path / "a.csv").write_text("id;a;b\n1;x;-\n2;X;NA\n3;y;u\n4;y;u\n")
    output = run_command("fit", "a.csv", "--missing", "-", "--spellings", "merge", "--ignore", "id")
    sets = {json.dumps(entry["set"]): entry["mass"] for entry in json.loads(output.out)["sequence"][0]["focal"]}
    assert set(sets) == {'[["x", null]]', '[["x", "NA"]]', '[["y", "u"]]'}
    assert "4 rows of a.csv, 1 missing cell" in output.err
    assert "on 3 rows (1 more" in run_command("test", "a.csv", "a _|_ b", "--spellings", "keep").out


def test_evidence_on_single_state_column_has_no_effect():
    answer = pipeline.fit({"a": ["p", "q"]}, {"a": ["p"], "c": ["x"]}).ask("a", {"c": "x"})["p"]
    assert (answer.lower, answer.upper) == (0.5, 0.5)


def test_wide_fit_has_vacuous_masses_after_pickling():
    causes, effects = [f"x{i}" for i in range(40)], [f"y{i}" for i in range(40)]
    first, second = dict.fromkeys(causes, ("0", "1")), dict.fromkeys(causes + effects, ("0", "0"))
    model = pipeline.fit(first, second, scopes=[*causes, *zip(causes, effects)])
    assert model.vacuous_masses() == [0] * 40 + [0.25] * 40
    assert pickle.loads(pickle.dumps(model)).summary() == model.summary()
