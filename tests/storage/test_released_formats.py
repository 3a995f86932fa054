"""Directories that earlier releases wrote must always open and extend. Never regenerate these fixtures."""

import json
import shutil
import tomllib
from pathlib import Path

import pytest

import pipeline
from pipeline.config.study_loading import import_temporarily
from pipeline.execution.partition import ShardPartitioner
from pipeline.io.models.files import parse_model
from pipeline.studies import STUDIES
from tests.running import read_tables, run_command

FIXTURES = Path(__file__).parents[1] / "store"
FORMATS = ["format-1", "format-2"]
# Columns that differ between versions 1 and 2 of the built-in studies, by table. For example, an ignored key is null.
CHANGED_IN_VERSION_2 = {
    "all": {"coherence", "new_variables", "criterion_rectangular_of"},
    "composition.models": {"signature"},
    "markov.models": {"definition"},
}


def copy_fixture(name, tmp_path):
    return shutil.copytree(FIXTURES / name, tmp_path / name)


def get_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*.parquet")}


def assert_matches_expected(directory, name):
    expected, results = (
        json.loads((FIXTURES / name / "expected.json").read_text("utf-8")),
        pipeline.open_results(directory),
    )
    assert results.finished
    assert results.runs[0]["outcome"] == "finished"
    for name, experiment in results.items():
        summary, expected_hits = experiment.summary(), expected["hits"][name]
        assert {claim: summary[f"{claim}_hits"].sum().item() for claim in expected_hits} == pytest.approx(expected_hits)
    for address, text in expected["models"].items():
        assert results.model(address) == parse_model(text)


@pytest.mark.parametrize("name", FORMATS)
def test_fixture_opens_with_its_original_counts_and_models(name, tmp_path):
    assert_matches_expected(copy_fixture(name, tmp_path) / "folder", name)


@pytest.mark.parametrize("name", FORMATS)
def test_commands_read_the_fixture(name, tmp_path):
    directory = copy_fixture(name, tmp_path) / "folder"
    assert "are valid" in run_command("verify", directory).stdout
    assert (
        run_command("query", directory, "SELECT count(*) AS n FROM nets.statements", "--format", "csv").stdout
        == "n\n72\n"
    )
    assert "factorizes" in run_command("explain", directory, "beliefs/0/0", "X1 _|_ X4 | X2, X3").stdout
    run_command("report", directory)


@pytest.mark.parametrize("name", FORMATS)
def test_fresh_run_reproduces_the_rows_of_the_fixture(name, run, tmp_path):
    directory = copy_fixture(name, tmp_path) / "folder"
    old = pipeline.open_results(directory)
    run(FIXTURES / name / "config.toml", tmp_path / "new")
    new = read_tables(tmp_path / "new")
    for table, rows in read_tables(directory).items():
        experiment = old[table.partition(".")[0]]
        if (
            experiment.record.fingerprint
            or experiment.record.fixed_values["version"] == STUDIES[experiment.study].version
        ):
            assert new[table].schema == rows.schema
        else:
            changed = CHANGED_IN_VERSION_2["all"] | CHANGED_IN_VERSION_2.get(table, set())
            rows = rows.select([column for column in rows.column_names if column not in changed])
        assert new[table].select(rows.column_names).to_pylist() == [
            pytest.approx(r, abs=1e-14) for r in rows.to_pylist()
        ]


def test_format_1_is_unchanged_until_extended_and_then_equals_a_fresh_run(run, tmp_path):
    fixture = copy_fixture("format-1", tmp_path)
    before = get_modification_times(fixture / "folder")
    assert run(fixture / "config.toml", fixture / "folder")["nets"].list_caveats()
    assert get_modification_times(fixture / "folder") == before
    assert_matches_expected(fixture / "folder", "format-1")
    next(fixture.glob("folder/markov/models/*")).unlink()
    growth = [f"{name}.models=9" for name in ("nets", "beliefs", "composition", "incoherence", "extension")]
    grown, clean = (run(fixture / "config.toml", fixture / name, overrides=growth) for name in ("folder", "clean"))
    assert read_tables(fixture / "folder") == read_tables(fixture / "clean")
    assert not grown["nets"].list_caveats()
    assert all(grown[name].summary().identical(clean[name].summary()) for name in clean)


@pytest.mark.parametrize("tasks", [0, 1, 3])
@pytest.mark.parametrize("stop", [KeyboardInterrupt, SystemExit])  # the second skips the cleanup
def test_interrupted_migration_loses_nothing_and_resumes(tasks, stop, run, tmp_path, monkeypatch):
    fixture = copy_fixture("format-1", tmp_path)
    original = ShardPartitioner.get_next_task
    count = iter(range(10**6))

    def get_next_task(partitioner, thread_count):
        if next(count) < tasks:
            return original(partitioner, thread_count)
        if not partitioner.running:
            raise stop

    with monkeypatch.context() as patch, pytest.raises((pipeline.RunFailed, SystemExit)):
        patch.setattr(ShardPartitioner, "get_next_task", get_next_task)
        run(fixture / "config.toml", fixture / "folder", migrate=True)
    assert_matches_expected(fixture / "folder", "format-1")
    halfway = pipeline.open_results(fixture / "folder")["nets"]
    assert len(halfway.dataframe().compute()) == 72
    assert halfway.dataset().count_rows() == 72
    run(fixture / "config.toml", fixture / "folder")
    run(fixture / "config.toml", fixture / "clean")
    assert read_tables(fixture / "folder") == read_tables(fixture / "clean")


def test_setting_of_a_corrected_generator_keeps_its_models_and_cannot_be_extended(run, tmp_path):
    fixture = copy_fixture("format-1-consonant", tmp_path)
    models = [pipeline.open_results(fixture / "folder").model(f"e/1/{number}") for number in range(3)]
    with pytest.raises(pipeline.InputError, match=r"e/1 cannot get more models, .* since .* not all consonant"):
        run(fixture / "config.toml", fixture / "folder", overrides=["models=4"])
    experiment = run(fixture / "config.toml", fixture / "folder", overrides=["models=4", "family=arbitrary"])["e"]
    assert [experiment.model(1, number) for number in range(3)] == models
    assert [tally.models["ok"] for tally in experiment.aggregates] == [4, 3]
    assert read_tables(fixture / "folder")["e.models"]["signature_factorizes"].null_count == 0
    (caveat,) = experiment.list_caveats()
    assert "setting 1 are not those of today's generator" in caveat


def test_newer_format_is_rejected(tmp_path):
    record = copy_fixture("format-1", tmp_path) / "folder" / "_runs" / "000001.json"
    record.write_text(record.read_text(encoding="utf-8").replace('"format": 1', '"format": 99'), encoding="utf-8")
    with pytest.raises(pipeline.InputError, match="format 99; upgrade"):
        pipeline.open_results(record.parents[1])


@pytest.mark.parametrize(
    ("name", "experiments"),
    [
        ("format-2", ["nets", "beliefs", "composition", "incoherence", "extension", "garden", "mine"]),
        ("format-2-user-studies", ["function", "batch"]),
    ],
)
def test_format_2_extends_to_the_rows_of_a_fresh_run(name, experiments, run, tmp_path):
    fixture = copy_fixture(name, tmp_path)
    before = get_modification_times(fixture / "folder")
    overrides = [f"{experiment}.models=7" for experiment in experiments]
    run(fixture / "config.toml", fixture / "folder", overrides=overrides)
    run(fixture / "config.toml", fixture / "fresh", overrides=overrides)
    assert before.items() < get_modification_times(fixture / "folder").items()
    fresh = read_tables(fixture / "fresh")
    for table, rows in read_tables(fixture / "folder").items():
        assert rows.to_pylist() == [pytest.approx(row, abs=1e-14) for row in fresh[table].to_pylist()]


@pytest.mark.parametrize(
    ("name", "statement", "message"),
    [
        ("function", "WEIGHTS.append(4)", r"source has changed(?s:.*)\+WEIGHTS = <list"),
        ("batch", "CLAIMS[0] = Claim('near', 'theorem', 'nearly independent')", "claims have changed"),
        ("function", "RULE.threshold = -1", r"stored model function/0/\d gives dense = 1, but 0 is stored"),
    ],
)
def test_value_changed_since_release_0_2_0_is_rejected(name, statement, message, run, tmp_path):
    fixture = copy_fixture("format-2-user-studies", tmp_path)
    table = tomllib.loads((fixture / "config.toml").read_text("utf-8"))["experiments"][name]
    with import_temporarily("studies.py", fixture) as module:
        exec(statement, vars(module))  # changes a value, but not the text of the file
        study = module.NEAR if name == "batch" else module.density
        with pytest.raises(pipeline.InputError, match=message):
            run({"experiments": {name: table | {"study": study, "models": 7}}}, fixture / "folder")


def test_format_3_opens_with_its_stops_and_extends_to_the_counts_of_a_fresh_run(run, tmp_path):
    fixture = copy_fixture("format-3", tmp_path)
    assert_matches_expected(fixture / "folder", "format-3")
    assert pipeline.open_results(fixture / "folder")["rule"].stop_reasons == ["rule", "models"]
    grown, fresh = (
        run(fixture / "config.toml", fixture / name, overrides=["models=200"]) for name in ("folder", "new")
    )
    assert all(grown[name].summary().identical(fresh[name].summary()) for name in fresh)


def test_rule_counts_the_models_with_a_hit_in_shards_of_format_2(run, tmp_path):
    fixture = copy_fixture("format-2", tmp_path)
    stored = pipeline.open_results(fixture / "folder")["nets"]
    overrides = ["nets.until={claim='unfaithful', hits=1}"]
    experiment = run(fixture / "config.toml", fixture / "folder", overrides=overrides)["nets"]
    expected = [
        "rule" if aggregate.get_claim("unfaithful").sums["hits"] else "models" for aggregate in stored.aggregates
    ]
    assert "rule" in expected
    assert experiment.stop_reasons == expected
