"""Extending results after the text of a model file, or the error bounds of its numbers, have changed."""

import pytest

import pipeline
from pipeline import InputError
from pipeline.config.reader import read_config
from pipeline.evaluation import setting
from pipeline.execution import plan
from pipeline.storage.result_store import ResultStore
from tests.running import read_tables

VARIABLES = "variable a { type discrete [2] { x, y }; }\nvariable b { type discrete [2] { x, y }; }\n"
NETWORK = VARIABLES + "probability (a) { table 0.5, 0.5; }\nprobability (b | a) { (y) 0.1, 0.9; default 0.3, 0.7; }\n"
REFORMATTED = "// a comment\n" + NETWORK.replace("default 0.3, 0.7", "(x) 0.30, 0.70")


def make_config(path, key, text, study="sampling", **values):
    path.write_text(text)
    return {"experiments": {"e": {"study": study, key: path, **values}}}


@pytest.mark.parametrize(
    ("key", "old_text", "new_text"),
    [("network", NETWORK, REFORMATTED), ("graph", "digraph { a -> b }", "digraph {\n  a -> b [color=red]\n}")],
)
def test_reformatted_file_extends_its_results(key, old_text, new_text, run, tmp_path):
    path = tmp_path / "model.txt"
    run(make_config(path, key, old_text, models=2), tmp_path / "out")
    run(make_config(path, key, new_text, models=4), tmp_path / "out")
    run(make_config(path, key, old_text, models=4), tmp_path / "expected")
    assert read_tables(tmp_path / "out") == read_tables(tmp_path / "expected")


@pytest.mark.parametrize(
    ("key", "old_text", "new_text"),
    [
        ("network", NETWORK, NETWORK.replace("0.1, 0.9", "0.2, 0.8")),
        ("network", NETWORK, NETWORK.replace(VARIABLES, "".join(reversed(VARIABLES.splitlines(keepends=True))))),
        ("graph", "digraph { a -> b }", "digraph { a; b -> a }"),
    ],
)
def test_file_with_another_model_is_rejected(key, old_text, new_text, run, tmp_path):
    path = tmp_path / "model.txt"
    run(make_config(path, key, old_text, models=2), tmp_path / "out")
    with pytest.raises(InputError, match="the file's digest is"):
        run(make_config(path, key, new_text, models=4), tmp_path / "out")


def test_changed_error_bounds_are_not_reported_as_a_changed_study(run, tmp_path, monkeypatch):
    path = tmp_path / "model.bif"
    text = NETWORK.replace("0.1, 0.9", f"{0.1 + 0.2!r}, 0.7")
    run(make_config(path, "network", text, models=1), tmp_path / "out")

    exact_network = pipeline.read_model(path, exact=True)
    monkeypatch.setattr(setting, "_parse_source", lambda source, rule: exact_network)
    monkeypatch.setattr(setting.Setting, "is_inexact_file", True)
    monkeypatch.setattr(plan, "_get_versions", lambda: {"independence-pipeline": "next"})
    with pytest.raises(InputError, match="error bounds differ between versions") as caught:
        plan.make_plan(read_config(make_config(path, "network", text, models=2)), ResultStore(tmp_path / "out"))
    assert "study" not in str(caught.value).replace(str(tmp_path), "")
