import csv
import sys
from collections import Counter

import pytest

from pipeline.cli.conjectures import structures as list_structures
from pipeline.errors import InputError


def format_structure(model, relation):
    def format_indices(names):
        return ",".join(str(model.frame.names.index(name) + 1) for name in names)

    holding = (verdict.statement for verdict in model.check_all() if getattr(verdict, relation))
    return (
        "; ".join(f"{format_indices(s.x)}⊥{format_indices(s.y)}|{format_indices(s.z)}".rstrip("|") for s in holding)
        or "none"
    )


@pytest.mark.parametrize("relation", ["factorizes", "non_interactive"])
def test_single_focal_sets_have_1342_structures(census, relation):
    structures, types = (census["sets"].structures(relation, renaming) for renaming in (False, True))
    assert (len(structures), (~structures["probabilistic"]).sum()) == (1_342, 69)
    assert (len(types), (~types["probabilistic"]).sum()) == (125, 6)
    assert structures["models"].sum() == types["models"].sum() == 65_535
    assert types["structures"].sum() == 1_342
    for row in types[~types["probabilistic"]].itertuples():
        assert format_structure(census.model(row.address), relation) == row.structure


def test_dags_on_four_nodes_have_185_structures(census):
    structures = census["dags"].structures("separated")
    assert (len(structures), len(census["dags"].structures("separated", up_to_renaming=True))) == (185, 20)
    assert structures["dag"].all()
    assert structures["models"].sum() == 543


def test_each_row_has_its_model_count_and_smallest_model(run, tmp_path):
    table = {"study": "bayes-ball", "models": 40, "nodes": [5, 3], "resolution": [2, 3], "shard_size": 16}
    experiment = run({"experiments": {"e": table}}, tmp_path)["e"]
    counts, smallest = Counter(), {}
    for row in sorted(experiment.dataset("models").to_table().to_pylist(), key=lambda row: row["size"]):
        key = row["nodes"], format_structure(experiment.model(row["setting"], row["model"]), "independent")
        counts[key] += 1
        smallest.setdefault(key, f"e/{row['setting']}/{row['model']}")
    frame = experiment.structures()
    actual = {(row.variables, row.structure): (row.models, row.address) for row in frame.itertuples()}
    assert actual == {key: (counts[key], smallest[key]) for key in counts}
    for column in "probabilistic", "factorizes":
        assert (frame[column].isna() == (frame["variables"] == 5)).all()


def test_structures_command_prints_each_format(census, invoke):
    arguments = "structures", census.store.url, "sets", "--up-to-renaming"
    rows = list(csv.DictReader(invoke(*arguments, "--format", "csv").stdout.splitlines()))
    assert Counter(row["probabilistic"] for row in rows) == {"true": 119, "false": 6}
    assert list(rows[0])[:10] == [
        *("variables", "structure", "models", "address"),
        *("semigraphoid", "graphoid", "compositional", "dag", "structural", "probabilistic"),
    ]
    assert {row[name] for row in rows for name in ("factorizes", "non_interactive", "rectangular")} == {"true"}
    output = invoke(*arguments).stdout
    assert "allowed by rectangular: 1,342 in 125 types\n" in output
    assert "1,342 structures in 125 types" in output
    assert "not: 69 in 6 types" in output
    assert "with all 18,478 probabilistic structures, 18,571" in output
    table = invoke("structures", census.store.url, "dags", "--format", "latex").stdout
    assert table.startswith(r"\begin{tabular}")
    assert table.endswith("\\end{tabular}\n")
    assert table.isascii()
    with pytest.raises(InputError, match="did you mean 'factorizes'"):
        invoke(*arguments, "--relation", "factorises")


def test_terminal_output_has_the_classes_in_one_column(census, capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "400")
    list_structures(census.store.url, "dags")
    assert capsys.readouterr().out.count("semigraphoid, graphoid, compositional, dag, structural, probabilistic") == 185
