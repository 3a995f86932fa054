import pandas as pd
import pytest

import pipeline
from pipeline.cli.explain_output import explain_address
from pipeline.explain.text import explain_witness
from pipeline.generators.families import is_in_family
from pipeline.graphs.batch import Dags
from pipeline.model_types.derivation import iter_derivation
from pipeline.results import examples
from pipeline.studies import STUDIES
from tests.models import compute_reference_joint, compute_reference_verdicts
from tests.running import ROOT, run_command

SMALL = {"models": 60, "variables": 3, "width": 2, "focal_sets": 2}
EXPERIMENTS = {
    "bayes-ball": {"models": 60, "nodes": 4, "resolution": [4, 10**6]},
    "chains": {"study": "bayes-ball", "models": 3, "nodes": 25, "graphs": "chain", "statements": 30},
    "markov": {"models": 60, "nodes": 3},
    "composition": SMALL | {"variables": 4, "coherence": ["projective", "none"]},
    "criteria": SMALL | {"models": 300, "statements": "sets", "rule": ["composition", "dempster"]},
    "incoherence": SMALL,
    "extension": SMALL,
    "families": SMALL | {"study": "criteria", "variables": 4, "family": ["consonant", "simple"]},
}


@pytest.fixture(scope="module")
def results_with_hits(run, tmp_path_factory):
    return run({"experiments": EXPERIMENTS}, tmp_path_factory.mktemp("hits"))


def find_example(experiment, name, address):
    setting, number = map(int, address.split("/")[1:])
    model = experiment.model(setting, number)
    return examples.find_claim_example(experiment, setting, number, model, STUDIES[experiment.study], name)


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_every_claim_with_a_hit_is_explained_and_shrunk(name, results_with_hits):
    experiment = results_with_hits[name]
    hit = [
        f for f in experiment.compute_findings() if f.hits and (name != "chains" or f.claim.name == "gap_under_1e_8")
    ]
    assert hit
    for finding in hit if name != "families" else ():
        example = find_example(experiment, finding.claim.name, finding.smallest_address)
        small = example.shrink()
        assert list(explain_witness(small.model, small.witness)), finding.claim.name
        assert experiment.model_type.measure_size(small.model) < experiment.model_type.measure_size(example.model), (
            finding.claim.name
        )
        assert example.find(small.model, small.witness.statements)


def test_violated_axiom_is_explained_with_all_its_statements(results_with_hits):
    (finding,) = (
        f for f in results_with_hits["criteria"].compute_findings() if f.claim.name == "factorizes_intersection"
    )
    model, witness, _ = find_example(results_with_hits["criteria"], finding.claim.name, finding.first_address).shrink()
    actual = [
        compute_reference_verdicts(model, compute_reference_joint(model), statement)["factorizes"]
        for statement in witness.statements
    ]
    assert actual == [True, True, False]
    lines = list(explain_address(results_with_hits, finding.first_address, claim=finding.claim.name))
    assert sum(": separated" in line or ": connected" in line for line in lines) == 3


def test_violated_theorem_has_a_witness(results_with_hits, monkeypatch):
    monkeypatch.setattr(
        Dags, "separated", lambda dags, statements: pd.array([True] * statements.count).to_numpy(bool)[None]
    )
    example = find_example(results_with_hits["bayes-ball"], "separated_independent", "bayes-ball/1/0")
    assert not example.model.check(example.witness.statements[0]).independent


def test_claim_without_hit_raises_and_names_claims_with_hits(results_with_hits):
    with pytest.raises(pipeline.InputError, match="does not hit the claim 'keeps_first'; it hits commutative"):
        list(explain_address(results_with_hits, "composition/0/0", claim="keeps_first"))


@pytest.mark.parametrize("name", ["only_factorizes", "only_non_interactive", "connected_only_factorizes"])
def test_shrinking_keeps_the_rule_and_every_verdict(name, mixed):
    experiment = pipeline.open_results(mixed)["criteria"]
    rows = pd.read_parquet(mixed / "criteria" / "models").query(f"{name} > 0 and setting < 2")
    assert len(rows)
    for row in rows.tail(2).itertuples():
        example = find_example(experiment, name, f"criteria/{row.setting}/{row.model}")
        small = example.shrink()
        before, after = (
            compute_reference_verdicts(e.model, compute_reference_joint(e.model), *e.witness.statements)
            for e in (example, small)
        )
        assert before == after
        assert small.model.rule == example.model.rule
        assert len(small.model.frame) <= 4


@pytest.mark.parametrize(("setting", "family"), [(0, "consonant"), (1, "simple")])
def test_shrinking_keeps_the_family_and_projectivity(setting, family, results_with_hits):
    (finding,) = (
        f for f in results_with_hits["families"].compute_findings([setting]) if f.claim.name == "separated_both"
    )
    small = find_example(results_with_hits["families"], "separated_both", finding.first_address).shrink().model
    assert all(is_in_family(family, m) for m in small.components)
    assert all(small.marginal(m.frame) == m for m in small.components)


def test_explain_picks_the_first_stored_disagreement(mixed):
    rows = pd.read_parquet(mixed / "coarse" / "statements").query("separated != independent and setting == 3")
    for number, model_rows in list(rows.groupby("model"))[:5]:
        lines = list(explain_address(pipeline.open_results(mixed), f"coarse/3/{number}"))
        first = model_rows.iloc[0]
        assert lines[1] == f"{pipeline.Statement.parse(f'{first.x} _|_ {first.y} | {first.z}')}: connected, independent"
        assert lines[-1].rpartition(" = ")[2] == lines[-2].rpartition(" = ")[2]


def test_sampled_statements_are_replayed_although_none_were_kept(mixed):
    experiment, rows = pipeline.open_results(mixed)["sampled"], pd.read_parquet(mixed / "sampled" / "models")
    actual = [
        examples.find_disagreement_example(experiment, 0, n, experiment.model(0, n)) is not None for n in rows.model
    ]
    assert actual == list(rows.unfaithful > 0)
    assert any(actual)


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("tub _|_ smoke", "tub → either ← lung ← smoke, the collider either is not observed"),
        ("asia _|_ xray | either", "asia → tub → [either] → xray, either is observed"),
    ],
)
def test_separated_statement_names_the_blocking_node(statement, reason):
    asia = pipeline.read_model(ROOT / "data" / "asia.bif")
    assert reason in next(iter_derivation(asia, asia.check(statement), exact=True))


def test_shrunk_network_is_written_as_bif_and_latex(mixed, tmp_path):
    output = run_command("explain", mixed, "asia/0/0", "--shrink", "--to", tmp_path / "small.bif").stdout
    small = pipeline.read_model(tmp_path / "small.bif")
    verdict = small.check(next(line for line in output.splitlines() if "_|_" in line).partition(":")[0])
    assert len(small.frame) <= 4
    assert (verdict.separated, verdict.independent) == (False, True)
    list(explain_address(pipeline.open_results(mixed), "asia/0/0", shrink=True, to=tmp_path / "small.tex"))
    text = (tmp_path / "small.tex").read_text()
    assert text.count("\\toprule") == len(small.frame)
    assert "The identity holds in every cell" in text


def test_study_without_statements_explains_its_witness(mixed):
    results = pipeline.open_results(mixed)
    (finding,) = (f for f in results["incoherence"].compute_findings() if f.claim.example)
    assert "is not dominated" in "\n".join(explain_address(results, finding.smallest_address))
