"""Workers are started only for a long computation."""

import itertools

import pytest

from pipeline.cluster import parallel
from pipeline.cluster.parallel import WorkerOptions, parallel_map

CALLS = [(-number,) for number in range(20)]


@pytest.fixture
def submitted_calls(monkeypatch):
    calls = []
    monkeypatch.setattr(parallel, "_run_on_workers", lambda function, pending_calls, *_: calls.extend(pending_calls))
    monkeypatch.setattr("os.cpu_count", lambda: 4)
    return calls


@pytest.fixture
def slow_clock(monkeypatch):
    """Each call appears to take a second."""
    monkeypatch.setattr("time.monotonic", itertools.count().__next__)


def test_quick_calls_run_in_this_process(submitted_calls):
    results = []
    parallel_map(abs, CALLS, WorkerOptions(), results.append)
    assert results == list(range(20))
    assert not submitted_calls


def test_slow_calls_move_to_workers_after_a_trial(submitted_calls, slow_clock):
    parallel_map(abs, CALLS, WorkerOptions(), lambda result: None)
    assert submitted_calls == CALLS[2:]


def test_one_worker_means_this_process(submitted_calls, slow_clock):
    parallel_map(abs, CALLS, WorkerOptions(count=1), lambda result: None)
    assert not submitted_calls
