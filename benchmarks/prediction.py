"""Benchmarks of `predict` on the network `alarm`, and on a sequence that is fitted to a sample of it."""

import numpy as np
import pyagrum

import pipeline
from benchmarks.published import iter_network_texts
from benchmarks.timing import Comparison, measure_min_time
from pipeline.belief.inference import InferenceEngine
from pipeline.io.models.files import parse_model

TARGET = "LVFAILURE"
ROW_COUNT, PEER_ROW_COUNT, SWEEP_ROW_COUNT = 10_000, 300, 5
MISSING_FRACTION = 0.1


def _list_evidence(rows):
    return [row.dropna().to_dict() for _, row in rows.drop(columns=TARGET).iterrows()]


def _loop_in_pyagrum(engine_class, network, evidence):
    engine, posteriors = engine_class(network), []
    engine.setTargets({TARGET})
    for given in evidence:
        engine.setEvidence(given)
        posteriors.append(engine.posterior(TARGET).tolist())
    return posteriors


def _compare_network(network, rows):
    seconds, table = measure_min_time(lambda: network.predict(rows, TARGET))
    peer_network, evidence = pipeline.to_pyagrum(network), _list_evidence(rows[:PEER_ROW_COUNT])
    peer_seconds, expected = min(
        measure_min_time(lambda: _loop_in_pyagrum(engine_class, peer_network, evidence))
        for engine_class in (pyagrum.VariableElimination, pyagrum.LazyPropagation)
    )
    assert np.allclose(table.iloc[:PEER_ROW_COUNT, 1:], expected, 0, 1e-12), "pyAgrum"
    work, peer = "`network.predict`, `alarm`, 10% missing", "a loop over pyAgrum's faster exact engine"
    return Comparison(work, peer, "row", seconds / len(rows), peer_seconds / PEER_ROW_COUNT, 20)


def _compare_sequence(sequence, rows):
    seconds, table = measure_min_time(lambda: sequence.predict(rows, TARGET))
    evidence = _list_evidence(rows[:SWEEP_ROW_COUNT])
    ask_seconds, _ = measure_min_time(lambda: [sequence.ask(TARGET, given) for given in evidence])
    engine = InferenceEngine(sequence.frame, sequence.components, sequence.rule)
    engine._box_network = None  # leaves only the algorithm for arbitrary focal sets
    peer_seconds, expected = measure_min_time(lambda: [engine.ask(TARGET, given, False) for given in evidence])
    expected = [np.concatenate(list(answers.columns.values())).astype(float) for answers in expected]
    assert np.allclose(table.iloc[:SWEEP_ROW_COUNT, 1:], expected, 0, 1e-9), "the sweep"
    peer, peer_seconds = "the general sweep of `ask`", peer_seconds / SWEEP_ROW_COUNT
    model = "fitted to `alarm`'s sample"
    yield Comparison(f"`sequence.predict`, {model}", peer, "row", seconds / len(rows), peer_seconds, 50)
    yield Comparison(f"`sequence.ask`, {model}", peer, "call", ask_seconds / SWEEP_ROW_COUNT, peer_seconds, 50)


def benchmark_predict(client):
    network = parse_model(next(text for name, text in iter_network_texts() if name == "alarm"))
    complete_rows = pipeline.sample(network, ROW_COUNT, seed=1)
    rows = complete_rows.mask(np.random.default_rng(1).random(complete_rows.shape) < MISSING_FRACTION)
    yield _compare_network(network, rows)
    yield from _compare_sequence(pipeline.fit(complete_rows, graph=network), complete_rows)
