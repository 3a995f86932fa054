"""The studies `sampling` and `missing-data`, against their definitions in fractions."""

from collections import Counter
from fractions import Fraction
from functools import reduce
from itertools import combinations

import numpy as np
import pytest

import pipeline
from pipeline import InputError
from pipeline.batch import Sample
from pipeline.config.reader import read_config
from pipeline.evaluation.setting import Setting
from pipeline.explain.shrink import shrink_model
from pipeline.explain.witnesses import ModelLocation, find_first_hit, make_claim_finder
from pipeline.io.tabular.dataset import Dataset
from pipeline.stats.masking import mask_values
from pipeline.stats.sampling import draw_rows
from pipeline.studies import STUDIES, missing_data
from tests.reference import belief, networks
from tests.reference import stats as reference
from tests.running import ROOT, compute_shard, get_claim_counts
from tests.stats.test_fitting import fit_reference_assignment


def draw_sample(study, models, **values):
    (point,) = read_config({"experiments": {"e": {"study": study, **values}}}).experiments["e"].settings
    setting, definition = Setting(0, point.generator_values, point.study_values), STUDIES[study]
    drawn = setting.generate_models(definition.kind, range(models), False)
    return Sample(definition.kind, setting, definition.keys(**point.study_values), range(models), drawn)


def compute_reference_joint(network):
    parents = {name: table.parents for name, table in network.tables.items()}
    tables = {
        name: dict(
            zip(
                network.frame.select_variables([*parents[name], name]).iter_points(),
                (p for row in t.rows() for p in row),
            )
        )
        for name, t in network.tables.items()
    }
    return networks.compute_joint(dict(network.frame), parents, tables)


def decode_rows(frame, codes):
    return [{v: None if code < 0 else frame[v][code] for v, code in zip(frame, row)} for row in codes.T]


def assert_counts(study, models, expected, values):
    """`expected` lists each claim's cases, with the value of each."""
    for name, (_, premise, hits) in get_claim_counts(study, compute_shard(study, models, **values)[1]).items():
        assert (premise, float(hits)) == pytest.approx((len(expected[name]), float(sum(expected[name])))), name


@pytest.mark.parametrize(
    "study_keys", [{"alpha": 0.2}, {"test": "g2", "alpha": 0.2}, {"test": "chi2", "df": "nominal", "alpha": 0.3}]
)
def test_sampling_counts_match_reference(study_keys):
    values = {"nodes": 4, "max_states": 3, "resolution": 20, "rows": 60} | study_keys
    sample, expected = draw_sample("sampling", 6, **values), {claim.name: [] for claim in STUDIES["sampling"].claims}
    for number, network in enumerate(sample):
        p, rows = (
            compute_reference_joint(network),
            decode_rows(network.frame, draw_rows(sample.batch, number, sample.key, number, range(60))),
        )
        for x, y in combinations(network.frame, 2):
            for z in belief.iter_subsets(set(network.frame) - {x, y}):
                score = reference.compute_score(
                    rows, network.frame, [x], [y], list(z), sample.keys.test, sample.keys.df
                )
                gap, rejected = networks.compute_gap(p, [x], [y], z), score[3] <= sample.keys.alpha
                expected["missed" if gap else "false_rejection"].append(rejected != bool(gap))
                if gap:
                    power = next((k for k in range(1, 5) if gap >= Fraction(1, 10**k)), None)
                    expected[f"missed_gap_from_1e_{power}" if power else "missed_gap_under_1e_4"].append(not rejected)
    assert any(expected["false_rejection"])
    assert any(expected["missed"])
    assert_counts("sampling", 6, expected, values)


def test_sample_sizes_and_studies_use_same_models():
    runs = [
        ("sampling", {"rows": 10}),
        ("sampling", {"rows": 50, "alpha": 0.1}),
        ("missing-data", {}),
        ("bayes-ball", {}),
    ]
    first, *others = (compute_shard(study, 3, nodes=3, **values)[0]["models"]["definition"] for study, values in runs)
    assert all(first.equals(other) for other in others)


def test_model_file_is_resampled_and_test_holds_level():
    tables, tally = compute_shard("sampling", 300, network=str(ROOT / "data" / "serial.bif"), rows=2000, keep="all")
    _, premise, hits = get_claim_counts("sampling", tally)["false_rejection"]
    assert premise == 300
    assert 5 <= hits <= 28
    assert set(tables["models"]["false_rejection"].to_pylist()) == {0, 1}


@pytest.mark.parametrize("study", ["sampling", "missing-data"])
def test_sampled_statements_and_single_nodes_do_not_depend_on_shard_boundaries(study):
    for values in ({"nodes": 1}, {"nodes": 5, "max_states": 3} | ({"statements": 7} if study == "sampling" else {})):
        all_rows, last_rows = (
            compute_shard(study, models, rows=30, **values)[0]["models"] for models in (range(6), range(4, 6))
        )
        assert all_rows[4:].equals(last_rows)


@pytest.mark.parametrize(
    "study_keys", [{"rows": 20, "resolution": 4}, {"rows": 60, "sources": 3, "overlap": 1, "bias": 4, "max_states": 3}]
)
def test_missing_data_counts_match_reference(study_keys):
    values = {"nodes": 4, "missing": 0.15} | study_keys
    expected = {claim.name: [] for claim in missing_data.CLAIMS}
    for trial in missing_data.iter_trials(draw_sample("missing-data", 8, **values)):
        states, p = dict(trial.network.frame), compute_reference_joint(trial.network)
        masked = [(decode_rows(source.frame, source.masked), source.frame.names) for source in trial.sources]
        assert sum(len(rows) for rows, _ in masked) == values["rows"]
        joint = reduce(
            belief.compute_composition, [fit_reference_assignment(rows, states, scope) for rows, scope in masked]
        )
        complete = [
            fit_reference_assignment([row for row in rows if None not in row.values()], states, scope)
            for rows, scope in masked
        ]
        try:
            baseline = all(m.focal for m in complete) and reduce(belief.compose_probabilistically, complete)
        except belief.NotDefined:
            baseline = None
        expected["encloses"] += [False] * len(masked)
        expected["probabilistic_undefined"].append(not baseline)
        for pair in trial.pairs:
            focal, errors = belief.compute_marginal(joint, pair).focal, Counter()
            for point, true in networks.compute_marginal(p, pair).items():
                low, high = focal.get(frozenset([point]), 0), sum(m for a, m in focal.items() if point in a)
                expected["covers"].append(low <= true <= high)
                expected["interval_width"].append(high - low)
                errors["pignistic"] += abs(true - sum(m / len(a) for a, m in focal.items() if point in a)) / 2
                if baseline:
                    errors["baseline"] += (
                        abs(true - belief.compute_marginal(baseline, pair).focal.get(frozenset([point]), 0)) / 2
                    )
            expected["pignistic_error"].append(errors["pignistic"])
            expected["pignistic_error_if_defined"] += [errors["pignistic"]] * bool(baseline)
            expected["probabilistic_error"] += [errors["baseline"]] * bool(baseline)
    assert 0 < sum(expected["probabilistic_undefined"]) < 8
    assert not all(expected["covers"])
    assert_counts("missing-data", 8, expected, values)


def test_true_tables_on_the_sources_scopes_compose_to_the_network():
    for trial in missing_data.iter_trials(draw_sample("missing-data", 6, nodes=5, sources=3, resolution=10, rows=3)):
        p, states = compute_reference_joint(trial.network), dict(trial.network.frame)
        joint = belief.Mass(states, {frozenset([point]): value for point, value in p.items()})
        assert (
            reduce(belief.compose_probabilistically, [belief.compute_marginal(joint, s.frame) for s in trial.sources])
            == joint
        )


@pytest.mark.parametrize("bias", [1, 4])
def test_masking_follows_fraction_and_bias(bias):
    codes = np.tile(np.array([0, 1], np.int8), (2, 100_000))
    masked = mask_values(codes, [2, 2], 0.02, bias, np.random.default_rng(0))
    assert (masked < 0).sum(axis=1).tolist() == [4000, 4000]
    assert (masked == codes)[masked >= 0].all()
    first, last = np.bincount(codes[masked < 0])
    assert last / first == pytest.approx(bias, rel=0.1)


@pytest.mark.parametrize(
    "fault",
    [lambda codes: np.maximum(codes, 0), lambda codes: codes[:, (codes >= 0).all(axis=0)]],
    ids=["fill", "drop"],
)
def test_injected_fault_violates_enclosure_theorem(fault, monkeypatch):
    fit_component = missing_data.fit_component
    monkeypatch.setattr(missing_data, "fit_component", lambda frame, codes: fit_component(frame, fault(codes)))
    assert get_claim_counts("missing-data", compute_shard("missing-data", 2, nodes=3)[1])["encloses"][2] == 4
    sample = draw_sample("missing-data", 1, nodes=3)
    witness = find_first_hit(
        missing_data.STUDY, missing_data.CLAIMS[0], next(iter(sample)), ModelLocation(sample.setting, 0)
    )
    assert "but belief and plausibility say" in "\n".join(witness.lines())


@pytest.mark.parametrize(("name", "claim"), [("sampling", "missed"), ("missing-data", "probabilistic_undefined")])
def test_hit_is_explained_and_shrunk(name, claim):
    study, sample = STUDIES[name], draw_sample(name, 10, nodes=3, rows=6)
    (claim,) = (definition for definition in study.claims if definition.name == claim)
    number = int(np.flatnonzero(study.examine(sample).cases[claim.name].hits)[0])
    model, location = list(sample)[number], ModelLocation(sample.setting, number)
    witness = find_first_hit(study, claim, model, location)
    shrunk, witness = shrink_model(model, witness, make_claim_finder(study, claim, model, location, witness))
    assert study.kind.measure_size(shrunk) < study.kind.measure_size(model)
    assert witness.statements or "undefined" in "\n".join(witness.lines())


@pytest.mark.parametrize("values", [{"rows": 2, "sources": 3}, {"overlap": "all"}, {"overlap": -1}, {"missing": 2}])
def test_invalid_missing_data_key_is_rejected(values):
    with pytest.raises(InputError, match=next(iter(values))):
        draw_sample("missing-data", 1, **values)


@pytest.mark.parametrize(("name", "verdict"), [("false_rejection", "rejected"), ("missed", "not rejected")])
def test_witness_of_wrong_decision_shows_score(name, verdict):
    study, sample = STUDIES["sampling"], draw_sample("sampling", 8, nodes=4, rows=40, alpha=0.3)
    claim = next(claim for claim in study.claims if claim.name == name)
    hits = (
        (n, model, find_first_hit(study, claim, model, ModelLocation(sample.setting, n)))
        for n, model in enumerate(sample)
    )
    number, model, witness = next(hit for hit in hits if hit[2])
    rows = Dataset(model.frame, draw_rows(sample.batch, number, sample.key, number, range(40)))
    score = pipeline.test(rows, witness.statements[0])
    assert witness.lines() == [f"{score.format_line('calibrated', 40)}; {verdict} at alpha = 0.3"]
