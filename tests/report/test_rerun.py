"""The section "Rerun" of a report reproduces that report."""

import csv
import re
import runpy
import shutil

import pytest

import pipeline
from pipeline.errors import RunFailed
from pipeline.report.page import write_report
from tests.report.helpers import extract_commands, extract_files, extract_text, read_report, run_cli
from tests.running import ROOT

USER_STUDY = '''import pipeline
from beside import EDGES

@pipeline.study("networks", theorems=["acyclic"], questions=["dense"], measures=["edges"])
def counting(model, more: int = 0):
    """Counts <edges>."""
    return {"acyclic": True, "dense": len(model.graph.edges) > EDGES + more, "edges": len(model.graph.edges)}
'''


@pytest.fixture
def rerun(run, tmp_path, monkeypatch):
    """A function that runs some configs, checks that the report's rerun reproduces it, and returns the report."""

    def check_rerun(*configs):
        original, rerun_directory = tmp_path / "first" / "my results", tmp_path / "empty"
        for experiments in configs:
            run({"seed": 5, "experiments": experiments}, original)
        write_report(pipeline.open_results(original))
        for name, text in extract_files(page := read_report(original)).items():
            (rerun_directory / name).parent.mkdir(parents=True, exist_ok=True)
            (rerun_directory / name).write_text(text, encoding="utf-8")
        monkeypatch.chdir(rerun_directory)
        for command in extract_commands(page):
            if command[0] == "python":
                run(runpy.run_path(command[1])["CONFIG"], original.name)
            elif command[1] == "run":
                run(command[2], command[4])
        assert run_cli("status", original.name, "--format", "json") == run_cli("status", original, "--format", "json")
        write_report(pipeline.open_results(original.name))
        assert (
            read_report(rerun_directory / original.name).partition('<section id="rerun">')[0]
            == page.partition('<section id="rerun">')[0]
        )
        assert 'class="warning"' not in page.partition('<section id="rerun">')[2]
        return page

    return check_rerun


def make_table(**overrides):
    return {"study": "bayes-ball", "models": 20, "nodes": 3} | overrides


def test_single_run_is_reproduced_by_one_config(rerun, tmp_path):
    (tmp_path / "g.dot").write_text("digraph { a -> b; c -> b }")
    (tmp_path / "other").mkdir()
    shutil.copy(ROOT / "data" / "diverging.bif", tmp_path / "other" / "serial.bif")
    page = rerun(
        {
            "paired": make_table(nodes=[3, 4], resolution=[4, 10], paired=["nodes", "resolution"], seed=9),
            "all": {"study": "bayes-ball", "graphs": "all", "nodes": [2, 3]},
            "idle": {"study": "extension", "models": 5, "family": ["bayesian", "arbitrary"], "density": [0.3, 0.6]},
            "files": {
                "study": "criteria",
                "sequence": [ROOT / "data" / name for name in ("sensors.json", "evidence.json")],
            },
            "file": {"study": "bayes-ball", "network": ROOT / "data" / "serial.bif"},
            "namesake": {"study": "bayes-ball", "network": tmp_path / "other" / "serial.bif"},
            "graph": {"study": "bayes-ball", "models": 10, "graph": tmp_path / "g.dot"},
        }
    )
    expected = {"rerun.toml", "sensors.json", "evidence.json", "serial.bif", "namesake-files/serial.bif", "g.dot"}
    assert extract_files(page).keys() == expected
    assert "run pip install . in that directory" in extract_text(page)
    # The rule is not listed, because it differs between the files.
    assert "In every setting: seed = 5, statements = elementary." in extract_text(page)


def test_extended_directory_is_reproduced_by_several_configs(rerun):
    conjectures = {"guess": "a _|_ b | C => a _|_ b"}
    page = rerun(
        {"e": make_table(nodes=[3, 4], resolution=[4, 10]), "other": make_table(), "asked": make_table()},
        {"e": make_table(nodes=[3, 4], resolution=[6, 4, 10], models=10), "asked": make_table(statements=5)},
        {"e": make_table(nodes=4, resolution=[4, 10], models=50, conjectures=conjectures)},
    )
    assert list(extract_files(page)) == ["rerun-1.toml", "rerun-2.toml", "rerun-3.toml"]
    assert "The conjecture “guess” is refuted for independent and separated" in extract_text(page)
    (refute,) = (command for command in extract_commands(page) if command[1] == "refute")
    assert "This model refutes" in run_cli(*refute[1:])
    assert "This model refutes" in page


def test_stopping_rule_is_reported_and_reproduced(rerun):
    until = {"claim": "unfaithful", "hits": 20}
    page = rerun({"e": make_table(resolution=[4, 10**6], models=300, until=until, keep="counts")})
    assert 'until = {claim = "unfaithful", hits = 20}' in extract_files(page)["rerun.toml"]
    assert re.findall(r'data-name="stopped by">(\w+)', page)[:2] == ["rule", "models"]
    rows = csv.DictReader(run_cli("status", "my results", "--format", "csv").splitlines())
    assert [row["stopped_by"] for row in rows if row["claim"] == "unfaithful"] == ["rule", "models"]


def test_settings_that_form_no_grid_are_reproduced(rerun):
    rerun(
        {
            "e": make_table(nodes=[3, 4], states=[2, 3], paired=["nodes", "states"]),
            "unset": make_table(max_parents=[None, 1]),
        },
        {"e": make_table(nodes=[4, 3], states=[2, 3], models=30)},
    )


def test_models_too_large_for_a_limit_are_reproduced(rerun, tmp_path):
    wide = make_table(nodes=[3, 17], edge_probability=1, statements=2, keep="none", models=2, limit=1)
    page = rerun({"e": wide | {"limit": 100}}, {"e": wide | {"models": 3}})
    assert pipeline.open_results("my results")["e"].status_counts == {"ok": 5, "undefined": 0, "too_large": 1}
    assert "Too large: the figures leave out what could not be checked of 1 model in setting 1" in extract_text(page)


def test_user_study_is_reproduced_with_its_imports(rerun, tmp_path):
    (tmp_path / "mine.py").write_text(USER_STUDY)
    (tmp_path / "beside.py").write_text("EDGES = 1\n")
    page = rerun({"mine": make_table(study=f"{tmp_path}/mine.py:counting", more=[0, 1])})
    assert extract_files(page)["mine.py"] == USER_STUDY
    assert "Not shrunk, as a report never runs a user" in page
    assert re.search(r"edges, mean over models measure 40 1\.\d+ \(", extract_text(page))
    (explain,) = (command for command in extract_commands(page) if command[1] == "explain")
    assert "is a case of “dense”" in run_cli(*explain[1:])


def test_report_of_an_unfinished_directory_lists_its_caveats(run, tmp_path):
    @pipeline.study("networks", questions=["sparse"])
    def failing(model):
        return {"sparse": 1 / (len(model.frame) - 4) < 0}

    with pytest.raises(RunFailed):
        run({"experiments": {"e": make_table(study=failing, nodes=[3, 4, 5])}}, tmp_path, report=True)
    text = extract_text(read_report(tmp_path))
    assert "the figures leave out 20 models of setting 1. Nothing is done yet of setting 1." in text
    assert "e is unfinished. A rerun finishes it" in text
    assert "was in no file" in text
