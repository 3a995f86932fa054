"""Properties that every study must have."""

from collections import Counter

import pyarrow as pa
import pytest

from pipeline import Network, Statement, Undefined, write_model
from pipeline.evaluation.aggregates import Aggregate
from pipeline.io.models.files import parse_model, serialize_model
from pipeline.io.models.packed import unpack_model
from pipeline.studies import STUDIES
from tests.models import assert_agrees, compute_reference_joint, compute_reference_verdicts
from tests.running import compute_shard, get_claim_counts

VARIANTS = [
    ("bayes-ball", {"nodes": 4, "resolution": 4, "max_states": 4, "zeros": 0.2}),
    ("bayes-ball", {"nodes": 4, "resolution": 3, "statements": "sets", "graphs": "uniform"}),
    ("bayes-ball", {"nodes": 7, "resolution": 4, "statements": 5}),
    ("markov", {"nodes": 4, "resolution": 3, "zeros": 0.3, "states": 3}),
    ("markov", {"nodes": 8, "resolution": 4, "statements": 5}),
    ("criteria", {"variables": 4, "coherence": "none", "resolution": 4}),
    ("criteria", {"variables": 4, "width": 2, "max_states": 4, "statements": 4}),
    ("criteria", {"variables": 4, "rule": "dempster", "family": "bayesian", "focal_sets": 2}),
    ("criteria", {"variables": 4, "rule": "dempster", "structure": "network", "focal_sets": 2}),
    ("criteria", {"variables": 4, "structure": "network", "focal_sets": 2}),
    ("criteria", {"variables": 4, "rule": "probabilistic", "family": "bayesian", "coherence": "none"}),
    ("criteria", {"variables": 4, "rule": "d-composition", "width": 2, "focal_sets": 2}),
    ("criteria", {"variables": 3, "rule": "non-interactive", "width": 2, "focal_sets": 2, "statements": "sets"}),
]
EDGE_CASES = [
    ("bayes-ball", {"nodes": 1}),
    ("bayes-ball", {"nodes": 1, "statements": 3}),
    ("markov", {"nodes": 1}),
    ("markov", {"nodes": 70, "max_parents": 2, "statements": 3}),
    ("criteria", {"variables": 1}),
    ("criteria", {"variables": 1, "structure": "free", "new_variables": 2}),
    ("criteria", {"variables": 2, "width": 1, "statements": "sets"}),
    ("criteria", {"variables": 14, "width": 2, "structure": "chain", "statements": 2}),
    ("criteria", {"variables": 14, "width": 2, "focal_sets": 2, "rule": "d-composition", "statements": 2}),
    ("criteria", {"variables": 14, "width": 2, "rule": "dempster", "structure": "network", "statements": 2}),
    *((name, {"structure": "free", "variables": 3}) for name in ("composition", "incoherence", "extension")),
    *(
        (name, {"variables": 7, "states": 4, "width": 2, "focal_sets": 2})
        for name in ("composition", "incoherence", "extension")
    ),
    *(
        (name, {"variables": 5, "max_states": 3, "width": 2, "coherence": "none"})
        for name in ("composition", "extension")
    ),
]


@pytest.mark.parametrize(("study", "values"), [(name, {}) for name in STUDIES] + VARIANTS + EDGE_CASES, ids=str)
def test_rows_and_counts_do_not_depend_on_shard_boundaries(study, values):
    full_tables, tally = compute_shard(study, 20, **values)
    shards = [compute_shard(study, models, **values) for models in (range(1), range(1, 12), range(12, 20))]
    for name, table in full_tables.items():
        assert table.equals(pa.concat_tables(tables[name] for tables, _ in shards))
    assert Aggregate.from_records(shard_tally.to_record() for _, shard_tally in shards).to_record() == tally.to_record()
    assert full_tables["models"]["model"].to_pylist() == list(range(20))
    for claim in STUDIES[study].claims:
        tried, premise, hits = get_claim_counts(study, tally)[claim.name]
        assert premise <= tried
        if claim.kind != "measure":
            assert hits <= premise
        if claim.kind == "theorem":
            assert hits == 0
        sums = [sum(full_tables["models"][name].to_pylist()) for name in (claim.name, f"{claim.name}_of")]
        assert sums == pytest.approx([hits, premise])


@pytest.mark.parametrize("study", STUDIES)
def test_default_setting_meets_premise_of_each_tested_claim(study):
    counts = get_claim_counts(study, compute_shard(study, 200, keep="none")[1])
    for claim in STUDIES[study].claims:
        assert counts[claim.name][1] or ((claim.needs or claim.when) and not counts[claim.name][0]), claim.name


@pytest.mark.parametrize(("study", "values"), VARIANTS, ids=str)
def test_exported_models_and_reference_reproduce_stored_verdicts(study, values):
    tables, _ = compute_shard(study, 9, **values)
    rows = tables["statements"].to_pylist()
    assert rows
    for stored in tables["models"].to_pylist():
        model = parse_model(serialize_model(unpack_model(stored["definition"])))
        model_rows = [row for row in rows if row["model"] == stored["model"]]
        assert len(model_rows) == stored["checked"]
        if stored["status"] == "undefined":
            with pytest.raises(Undefined):
                model.joint()
            continue
        joint = compute_reference_joint(model)
        assert stored.get("joint_focal_sets") in (None, len(getattr(joint, "focal", ())))
        for index, row in enumerate(model_rows):
            statement = Statement.parse(f"{row['x']} _|_ {row['y']} | {row['z']}")
            assert_agrees(row, {k: v for k, v in model.check(statement).as_dict().items() if k not in "xyz"})
            if index % 3 == stored["model"] % 3:
                assert_agrees(row, compute_reference_verdicts(model, joint, statement))


@pytest.mark.parametrize(("study", "values"), [VARIANTS[0], VARIANTS[2], VARIANTS[5]], ids=str)
def test_keep_changes_the_stored_statements_and_nothing_else(study, values):
    (everything, tally), (some, some_tally), (none, none_tally) = (
        compute_shard(study, 50, keep, **values) for keep in ("all", "disagreements", "none")
    )
    one, other = ("separated", "independent") if study == "bayes-ball" else ("factorizes", "non_interactive")
    assert (
        some["statements"].to_pylist()
        == [row for row in everything["statements"].to_pylist() if row[one] != row[other]]
        != []
    )
    assert list(none) == ["models"]
    assert none["models"] == some["models"] == everything["models"]
    assert tally.to_record() == some_tally.to_record() == none_tally.to_record()


@pytest.mark.parametrize(("nodes", "dags", "classes"), [(3, 25, 11), (4, 543, 185), (5, 29_281, 8_782)])
def test_signatures_count_the_markov_equivalence_classes(nodes, dags, classes):
    assert (
        len(compute_shard("bayes-ball", dags, "none", nodes=nodes, graphs="all")[0]["models"]["signature"].unique())
        == classes
    )


@pytest.mark.parametrize(
    ("study", "values"),
    [
        ("bayes-ball", {"nodes": 40, "edges": 40}),
        ("bayes-ball", {"nodes": 200, "statements": 5}),
        ("criteria", {"variables": 40, "width": 2}),
        ("criteria", {"variables": 30, "structure": "free", "statements": 1}),
        ("composition", {"variables": 60, "structure": "chain"}),
    ],
    ids=str,
)
def test_model_over_memory_limit_is_stored_as_too_large(study, values):
    tables, tally = compute_shard(study, 3, **values)
    assert tables["models"]["status"].to_pylist() == ["too_large"] * 3
    assert +tally.models == {"too_large": 3}


def test_only_statements_over_memory_limit_lack_verdicts():
    tables, tally = compute_shard("bayes-ball", 4, limit=1, nodes=30, states=6, edges=50, max_parents=2, statements=50)
    missing = tables["statements"]["independent"].null_count
    assert 0 < missing < 200
    assert +tally.statements == {"checked": 200 - missing, "unchecked": missing}
    assert sum(tables["models"]["unchecked"].to_pylist()) == missing == 200 - tally.agreement.total()
    assert tables["statements"]["separated"].null_count == 0


def test_all_four_cells_are_filled_by_the_two_rules():
    cells = {
        cell
        for rule in ("composition", "dempster")
        for cell in +compute_shard("criteria", 200, "none", rule=rule)[1].agreement
    }
    assert cells >= {
        "none",
        "separated factorizes",
        "separated non_interactive",
        "separated factorizes non_interactive",
    }


@pytest.mark.parametrize("statements", ["elementary", "sets"])
def test_each_relation_has_separate_signature_and_bits(statements):
    tables, _ = compute_shard("criteria", 60, variables=4, coherence="none", focal_sets=2, statements=statements)
    models, rows = tables["models"].to_pandas(), tables["statements"].to_pandas()
    for relation in ("separated", "factorizes", "non_interactive", "rectangular"):
        structures = rows.groupby("model")[relation].agg(tuple)
        pairs = set(zip(structures, models[f"signature_{relation}"]))
        assert len(pairs) == structures.nunique() == models[f"signature_{relation}"].nunique() > 1
        for stored in models.head(5).to_dict("records"):
            bits = int.from_bytes(stored[f"holds_{relation}"], "little")
            expected = [getattr(verdict, relation) for verdict in unpack_model(stored["definition"]).check_all()]
            assert [bool(bits >> index & 1) for index in range(24)] == expected


def test_ignored_key_is_null():
    assert compute_shard("criteria", 1, rule="dempster")[0]["models"]["coherence"].to_pylist() == [None]
    assert compute_shard("criteria", 1)[0]["models"]["coherence"].to_pylist() == ["projective"]


def test_verdict_that_holds_only_up_to_rounding_is_null_and_not_counted(tmp_path):
    (tmp_path / "floats.bif").write_text(
        "network n {}"
        + "".join(f"variable {name} {{ type discrete [2] {{0, 1}}; }}" for name in "abc")
        + "probability (a) { table 0.3, 0.7; } probability (c) { table 0.5, 0.5; } probability (b | a) {"
        "(0) 0.47026350752244794, 0.5297364924775521; (1) 0.470263507522448, 0.5297364924775521; }"
    )
    for study in ("bayes-ball", "markov"):
        tables, tally = compute_shard(study, 1, network=tmp_path / "floats.bif", statements="elementary")
        counts = Counter((row["independent"], row["exact"]) for row in tables["statements"].to_pylist())
        assert counts == {(None, False): 2, (True, True): 4}
        assert +tally.statements == {"checked": 4, "rounded": 2}
        assert +tally.models == {"ok": 1}
        assert tables["models"]["holds_independent"].null_count == 1
        assert not any(get_claim_counts(study, tally)[c.name][2] for c in STUDIES[study].claims if c.kind == "theorem")


def test_markov_falls_back_to_fractions_when_residues_are_inconclusive(tmp_path):
    rows = [["0.1", "0.9"], ["0.807106781186567", "0.192893218813433"]]
    write_model(Network({"a": 2, "b": 2}, {"b": ["a"]}, {"a": [0.5, 0.5], "b": rows}), tmp_path / "prime.bif")
    counts = get_claim_counts("markov", compute_shard("markov", 1, network=tmp_path / "prime.bif")[1])
    assert counts["marginal_definitions"] == (1, 1, 0)
