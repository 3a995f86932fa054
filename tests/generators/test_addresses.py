"""Addresses keep the models that they had in release 0.1.0, which computed the expected digests."""

import hashlib

import pytest

from pipeline.generators.parameters import BeliefParameters, NetworkParameters
from tests.running import compute_shard

RELEASED = [
    ("bayes-ball", {}, "883e1e9731b7"),
    ("bayes-ball", {"nodes": 5, "graphs": "all", "zeros": 0.9}, "055444b5dfb7"),
    ("bayes-ball", {"graphs": "uniform", "max_states": 3, "zeros": 0.3}, "228c870e8c42"),
    ("bayes-ball", {"graphs": "chain", "resolution": 10}, "9b38ed19d423"),
    ("bayes-ball", {"nodes": 20, "edges": 25, "max_parents": 2, "statements": 5}, "4a261acc4aba"),
    ("bayes-ball", {"nodes": 20, "edge_probability": 0.1, "max_parents": 3, "statements": 5}, "afbed6d2636f"),
    ("criteria", {"variables": 5}, "08727d30e791"),
    ("criteria", {"variables": 15, "width": 2, "statements": 1}, "086b000d86bd"),
    ("criteria", {"variables": 4, "family": "bayesian", "structure": "network", "max_states": 3}, "a1240ba8d452"),
    ("criteria", {"variables": 4, "family": "non-dogmatic", "structure": "star"}, "e71dbd228be8"),
    ("criteria", {"variables": 4, "family": "consonant", "structure": "free"}, "752597cee438"),
    ("criteria", {"variables": 4, "family": "consonant", "structure": "network", "rule": "dempster"}, "130ea9ba3838"),
    ("criteria", {"variables": 5, "family": "consonant", "focal_sets": 1}, "5a5f9d6f84cb"),
    ("criteria", {"variables": 5, "family": "simple", "coherence": "none"}, "c3e6baff25c5"),
    ("criteria", {"variables": 4, "family": "simple", "width": 2, "new_variables": 2}, "f95c476688e3"),
    ("composition", {"variables": 5, "structure": "chain", "new_variables": 2}, "aa3a20f9a82e"),
    ("extension", {}, "f3197ff85ed1"),
    ("incoherence", {}, "bc73a8ff86f7"),
]


def hash_definitions(study, values):
    tables, _ = compute_shard(study, range(1000, 1005), keep="none", **values)
    return hashlib.sha256(b"".join(tables["models"]["definition"].to_pylist())).hexdigest()[:12]


@pytest.mark.parametrize(("study", "values", "expected_digest"), RELEASED)
def test_released_addresses_keep_their_models(study, values, expected_digest):
    assert hash_definitions(study, values) == expected_digest


@pytest.mark.parametrize(("study", "values"), [case[:2] for case in RELEASED if case[0] != "bayes-ball"])
def test_unchanged_setting_has_no_correction(study, values):
    assert (
        BeliefParameters(**{key: values[key] for key in values.keys() - {"statements"}}).describe_correction() is None
    )


def test_keys_added_after_the_release_default_to_null():
    def get_non_null_keys(parameters):
        return {key for key, value in parameters().model_dump().items() if value is not None} - {"statements"}

    assert get_non_null_keys(NetworkParameters) == {
        "states",
        "resolution",
        "nodes",
        "graphs",
        "edge_probability",
        "zeros",
    }
    assert get_non_null_keys(BeliefParameters) == {
        *("states", "resolution", "variables", "width", "new_variables", "focal_sets"),
        *("structure", "family", "coherence", "rule"),
    }
