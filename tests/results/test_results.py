from itertools import compress

import duckdb
import fastparquet
import numpy as np
import pandas as pd
import polars as pl
import pytest

import pipeline
from pipeline import InputError
from pipeline.evaluation.aggregates import format_agreement_key
from tests.running import ROOT, run_command


def test_summaries_equal_counts_made_from_the_rows(mixed):
    results = pipeline.open_results(mixed)
    summary, rows = results["coarse"].summary(), pd.read_parquet(mixed / "coarse" / "statements")
    assert dict(summary.sizes) == {"nodes": 2, "resolution": 2}
    for index, setting_rows in rows.groupby("setting"):
        cell = summary.sel({key: results["coarse"].settings[index][key] for key in summary.dims})
        connected, dependent = setting_rows[~setting_rows.separated], setting_rows[~setting_rows.independent]
        assert (cell.setting, cell.models, cell.checked) == (index, 300, len(setting_rows))
        assert (cell.unfaithful_premise, cell.unfaithful_hits) == (len(connected), connected.independent.sum())
        assert cell.unfaithful_low < connected.independent.mean() == cell.unfaithful_rate < cell.unfaithful_high
        assert cell.gap_under_1e_2_hits == (dependent.gap.round(12) < 0.01).sum()
    assert results["coarse"].total.gaps.total() == (~rows.independent).sum()
    joint_counts = (
        pd.read_parquet(mixed / "criteria" / "statements")
        .groupby(["separated", "factorizes", "non_interactive"])
        .size()
    )
    cells = {
        format_agreement_key(compress(joint_counts.index.names, key)): count for key, count in joint_counts.items()
    }
    assert +results["criteria"].total.agreement == cells


def test_undefined_models_are_counted_but_excluded_from_rates(mixed):
    experiment = pipeline.open_results(mixed)["criteria"]
    cell = experiment.summary().sel(rule="d-composition")
    assert cell.undefined > 0
    assert cell.ok + cell.undefined == 100
    assert cell.only_factorizes_premise == 80 * cell.ok
    assert "undefined" in experiment.format_headline()


def test_paired_axes_share_a_dimension_in_an_extended_grid(run, tmp_path):
    table = {
        "study": "bayes-ball",
        "models": 5,
        "nodes": [3, 4],
        "edges": [2, 5],
        "paired": ["nodes", "edges"],
        "states": [2, 3],
    }
    run({"experiments": {"e": table}}, tmp_path)
    summary = run({"experiments": {"e": table | {"states": 3}}}, tmp_path)["e"].summary()
    assert dict(summary.sizes) == {"nodes": 2, "states": 2}
    assert summary.edges.values.tolist() == [2, 5]
    assert summary.wanted.sel(nodes=3).values.tolist() == [0, 5]
    assert pipeline.open_results(tmp_path)["e"].finished


@pytest.mark.parametrize("table", ["models", "statements"])
def test_other_libraries_read_a_table_directory(table, run, tmp_path):
    experiment = run(
        {"experiments": {"e": {"study": "bayes-ball", "models": 30, "nodes": [1, 4], "graphs": ["random", "chain"]}}},
        tmp_path,
    )["e"]
    directory = tmp_path / "e" / table
    frame = experiment.dataframe(table).compute()
    others = [pd.read_parquet(directory), pl.read_parquet(directory), duckdb.sql(f"FROM '{directory}/*.parquet'").df()]
    assert [other.shape for other in others] == [frame.shape] * 3 == [experiment.dataset(table).to_table().shape] * 3
    from_fastparquet = fastparquet.ParquetFile(sorted(map(str, directory.iterdir()))[-1]).to_pandas()
    from_pandas = pd.read_parquet(sorted(directory.iterdir())[-1])
    numeric_columns = list(from_pandas.select_dtypes("number"))
    assert np.allclose(
        from_fastparquet[numeric_columns].astype(float), from_pandas[numeric_columns].astype(float), equal_nan=True
    )
    assert len(frame) == {"models": 120, "statements": 60 * 24}[table]


def test_deterministic_rate_is_exact_and_has_no_interval(run, tmp_path):
    files = [str(ROOT / "data" / f"{name}.bif") for name in ("serial", "six-nodes")]
    tables = {"files": {"study": "markov", "network": files}, "all": {"study": "markov", "graphs": "all", "nodes": 3}}
    results = run({"experiments": tables}, tmp_path)
    files, enumerated = ({f.claim.name: f for f in results[name].compute_findings()} for name in tables)
    assert files["cells_saved"].result.endswith("(exact)")
    assert np.isnan(files["cells_saved"].low)
    assert enumerated["cells_saved"].exact
    assert enumerated["cells_saved"].rate == pytest.approx(1 - 264 / 25 / 8)
    assert np.isnan(results["all"].summary().cells_saved_high)
    assert not enumerated["explaining_away"].exact  # its tables are random


def test_settings_that_share_their_models_do_not_narrow_a_pooled_interval(run, tmp_path):
    table = {"study": "bayes-ball", "models": 300, "nodes": 3, "resolution": 4}
    experiment = run({"experiments": {"e": table | {"statements": ["elementary", "sets"]}}}, tmp_path)["e"]
    widths = [
        f.high - f.low
        for settings in ([0], [1], None)
        for f in experiment.compute_findings(settings)
        if f.claim.example
    ]
    assert widths[2] >= min(widths[:2])


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("coarse/0/300", "0 to 299"),
        ("coarse/4/0", "0 to 3"),
        ("corse/0/0", "did you mean 'coarse'"),
        ("coarse/0", "not an address"),
    ],
)
def test_invalid_address_raises_input_error(address, message, mixed):
    with pytest.raises(InputError, match=message):
        pipeline.open_results(mixed).model(address)


def test_query_command_prints_each_format(mixed):
    sql = """SELECT count(*) AS n, count_if(separated) AS s, count_if(independent AND NOT separated) AS c,
        count_if(separated AND NOT independent) AS v FROM asia.statements"""
    assert run_command("query", mixed, sql, "--format", "csv").stdout == "n,s,c,v\n1792,671,58,0\n"
    assert run_command("query", mixed, sql).stdout.split()[-4:] == ["1792", "671", "58", "0"]
    assert (
        "\\midrule\n1792 & 671 & 58 & 0 \\\\\n\\bottomrule"
        in run_command("query", mixed, sql, "--format", "latex").stdout
    )
    assert "asia.statements" in run_command("query", mixed, "FROM sampled.statements", status=2).stderr


def test_dir_lists_only_documented_attributes(mixed):
    results = pipeline.open_results(mixed)
    for public_object in results, results["coarse"]:
        assert {"model", "finished"} <= set(dir(public_object))
        for name in dir(public_object):
            assert hasattr(public_object, name)
    assert "total" not in dir(results["coarse"])
