import csv

import numpy as np
import pytest
from scipy.stats import chisquare

import pipeline
from pipeline import InputError, Network
from pipeline.io.tabular.writing import write_rows
from pipeline.stats import sampling
from tests.running import ROOT

UNSORTED_NETWORK = Network(  # a child is listed before its parents
    {"c": 3, "a": 2, "b": 4},
    {"c": ["b", "a"], "b": ["a"]},
    {
        "a": [0.3, 0.7],
        "b": [[0, 0.5, 0.5, 0], [0.1, 0.2, 0.3, 0.4]],
        "c": [[[k / 10, 0.1, 0.9 - k / 10] for k in (2 * b, 2 * b + 1)] for b in range(4)],
    },
)


def test_rows_are_independent_draws_from_joint():
    table = pipeline.sample(UNSORTED_NETWORK, 200_000, seed=3)
    cells = np.ravel_multi_index([table[name].cat.codes for name in "cab"], (3, 2, 4))
    probabilities = UNSORTED_NETWORK.joint(exact=True).values.astype(float).ravel()
    pairs, probabilities = (
        np.bincount(cells[::2] * 24 + cells[1::2], minlength=24**2),
        np.outer(probabilities, probabilities).ravel(),
    )
    assert not pairs[probabilities == 0].any()
    assert chisquare(pairs[probabilities > 0], probabilities[probabilities > 0] * pairs.sum()).pvalue > 0.01


def test_rows_depend_only_on_seed(monkeypatch):
    monkeypatch.setattr(sampling, "_CELLS_PER_CHUNK", 1000)
    table = pipeline.sample(UNSORTED_NETWORK, 5000, seed=1)
    assert table[:77].equals(pipeline.sample(UNSORTED_NETWORK, 77, seed=1))
    assert not table.equals(pipeline.sample(UNSORTED_NETWORK, 5000, seed=2))
    chunks = np.hstack(list(sampling.iter_sample_chunks(UNSORTED_NETWORK, 5000, 1)))
    assert (chunks == [table[name].cat.codes for name in table]).all()


AMBIGUOUS_LABELS = {
    "=cmd": ["=1+1", "-5", "-x", "@a", "+"],
    "gene, type": ["AA", "Aa", "aa"],
    "NA": ["NA", "?", "None", "nan"],
    "n": ["1", "01", "1.0", "5-12", "n"],
    "q": ['say "so"', "'tis", "'a'", "a;b", "x y", "é"],
    "many": [str(number / 4) for number in range(40)],
}


@pytest.mark.parametrize("name", ["rows.csv", "rows.tsv", "rows.csv.gz", "rows.parquet", None])
@pytest.mark.parametrize("variables", [AMBIGUOUS_LABELS, {"a b": ["c d", "e;f g"]}, {"a": ["a", "b"], "b": ["a", "b"]}])
def test_sample_survives_write_and_read(variables, name, tmp_path):
    network = Network(variables, tables={v: [f"1/{len(states)}"] * len(states) for v, states in variables.items()})
    source = table = pipeline.sample(network, 400)
    if name:
        write_rows(network.frame, sampling.iter_sample_chunks(network, 400, 0), source := tmp_path / name)
    assert pipeline.read_data(source).to_pandas().astype(str).equals(table.astype(str))


def test_csv_escapes_spreadsheet_formulas(tmp_path):
    network = Network({"=a": ["=1+1", "-2"]}, tables={"=a": [0.5, 0.5]})
    write_rows(network.frame, sampling.iter_sample_chunks(network, 50, 0), path := tmp_path / "rows.csv")
    assert {cell for (cell,) in csv.reader(path.read_text().splitlines())} == {"'=a", "'=1+1", "-2"}


@pytest.mark.parametrize("arguments", [{"rows": 0}, {"rows": 2.5}, {"rows": "3"}, {"rows": 1, "seed": -1}])
def test_invalid_rows_or_seed_is_rejected(arguments):
    with pytest.raises(InputError, match="must be an integer"):
        pipeline.sample(UNSORTED_NETWORK, **arguments)


def test_non_bayesian_sequence_and_oversized_sample_are_rejected():
    with pytest.raises(pipeline.Undefined, match="not Bayesian: component 1"):
        pipeline.sample(pipeline.read_model(ROOT / "data" / "sensors.json"), 1)
    with pytest.raises(pipeline.TooLarge):
        pipeline.sample(UNSORTED_NETWORK, 10**12)
