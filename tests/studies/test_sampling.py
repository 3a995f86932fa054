"""The keys `test` and `df` of the study `sampling`, whose default test was G² in version 0.2.0."""

import pytest

import pipeline
from pipeline import InputError
from pipeline.studies import STUDIES


def make_config(**values):
    return {"experiments": {"e": {"study": "sampling", "models": 3, "nodes": 3, "rows": 50} | values}}


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({}, ("calibrated", "matched")),
        ({"test": " G2"}, ("g2", "adjusted")),
        ({"test": "chi2", "df": "nominal"}, ("chi2", "nominal")),
    ],
)
def test_default_df_depends_on_test(values, expected):
    keys = STUDIES["sampling"].keys.model_validate(values)
    assert (keys.test, keys.df) == expected


@pytest.mark.parametrize("values", [{"df": "adjusted"}, {"test": ["g2", "calibrated"], "df": "nominal"}])
def test_df_with_calibrated_is_rejected(values, run, tmp_path):
    with pytest.raises(InputError, match="--test g2"):
        run(make_config(**values), tmp_path)


def test_stored_g2_experiment_extends_only_with_explicit_test(run, tmp_path):
    run(make_config(test="g2", df="adjusted"), tmp_path)  # the values that version 0.2.0 stores by default
    with pytest.raises(InputError, match='test = "g2"'):
        run(make_config(models=5), tmp_path)
    run(make_config(test="g2", models=5), tmp_path)
    models = pipeline.open_results(tmp_path)["e"].dataset("models").to_table()
    assert models["setting"].to_pylist() == [0] * 5
    assert set(models["test"].to_pylist()) == {"g2"}


def test_grid_over_tests_needs_no_df(run, tmp_path):
    run(make_config(test=["calibrated", "g2"]), tmp_path, report=True)
    assert pipeline.open_results(tmp_path)["e"].summary().models.sel(test="calibrated") == 3
