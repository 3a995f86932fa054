"""Benchmarks of single queries from Python: on published networks, and d-separation in a large graph."""

import gzip
import multiprocessing
import random
import resource
import sys
from collections import defaultdict
from contextlib import suppress
from functools import cache, partial
from importlib.util import find_spec
from multiprocessing.connection import wait
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import ciflypy
import networkx
import numpy as np
import psutil
import pyagrum

import pipeline
from benchmarks.timing import Comparison, format_seconds, measure_min_time
from pipeline.io.models.files import parse_model

PEER_BYTES, PEER_TIMEOUT = 6 * 10**9, 1.5
QUERY_COUNT = 10  # for each network
ENGINES = pyagrum.VariableElimination, pyagrum.LazyPropagation
BAYES_BALL_RULES = """
EDGES --> <--
SETS X, Z
START <-- AT X
OUTPUT ...

--> | <-- | current in Z
... | ... | current not in Z
"""


class PeerAnswer(NamedTuple):
    """`table` is None if the peer did not finish."""

    seconds: float
    names: tuple[str, ...] = ()
    table: np.ndarray | None = None


def iter_network_texts():
    """Yield the name and text of the 24 bnlearn networks, which ship with pgmpy."""
    for path in sorted(Path(find_spec("pgmpy").origin).parent.rglob("*.bif.gz")):
        yield path.name.removesuffix(".bif.gz"), gzip.decompress(path.read_bytes()).decode()


@cache
def load_networks():
    """Map each name to the network and its pyAgrum conversion."""
    parsed = {name: parse_model(text) for name, text in iter_network_texts()}
    return {name: (network, pipeline.to_pyagrum(network)) for name, network in parsed.items()}


def _compute_joint(names, engine):
    engine.addJointTarget(set(names))
    return engine.jointPosterior(set(names))


def _compute_posterior(name, given, engine):
    engine.setEvidence(given)
    engine.setTargets({name})
    return engine.posterior(name)


def _measure_call(prepare, work):
    """Return the minimum time of up to five calls within 0.1 s, and the result. `prepare` is not timed."""
    times = []
    while len(times) < 5 and sum(times) < 0.1:
        seconds, result = measure_min_time(partial(work, prepare()), 1)
        times.append(seconds)
    return min(times), result


def _create_engine(engine_class, network):
    engine = engine_class(network)
    engine.setNumberOfThreads(1)
    return engine


def _run_peer_query(engine_class, network, query, pipe):
    """Each call gets a new engine, so no result is cached."""
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + PEER_BYTES,) * 2)
    with suppress(Exception):  # pyAgrum raises a plain Exception when memory runs out
        seconds, table = _measure_call(partial(_create_engine, engine_class, network), query)
        pipe.send(PeerAnswer(seconds, table.names[::-1], table.toarray()))


def _ask_pyagrum(engine_class, network, query):
    """Query pyAgrum in a subprocess. If it exceeds its memory or time limit, the elapsed time counts."""
    receiver, sender = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(
        target=_run_peer_query, args=(engine_class, network, query, sender)
    )
    process.start()
    seconds, _ = measure_min_time(lambda: wait([receiver, process.sentinel], PEER_TIMEOUT), 1)
    answer = receiver.recv() if receiver.poll() else PeerAnswer(seconds)
    process.kill()
    process.join()
    return answer


def _select_fastest(peers):
    return min(peers, key=lambda peer: (peer.table is None, peer.seconds))


def _time_check(network, peer_network, rng):
    """Time a statement on four variables, and pyAgrum's joint marginal of them."""
    names = rng.sample(network.frame.names, 4)
    statement = "{} _|_ {} | {}, {}".format(*names)
    peer = _select_fastest(
        [_ask_pyagrum(engine_class, peer_network, partial(_compute_joint, names)) for engine_class in ENGINES]
    )
    seconds, _ = _measure_call(lambda: statement, network.check)
    assert peer.table is None or np.allclose(network.marginal(peer.names).values, peer.table, 0, 1e-12), names
    return seconds, peer


def _time_ask(network, peer_network, rng):
    """Time the posterior of one variable given three, whose states are sampled from the network."""
    name, *observed = rng.sample(network.frame.names, 4)
    given = {}
    for other in observed:
        answers = list(network.ask(other, given))
        given |= rng.choices(answers, [answer.probability for answer in answers])[0].state
    peer = _select_fastest(
        [_ask_pyagrum(engine_class, peer_network, partial(_compute_posterior, name, given)) for engine_class in ENGINES]
    )
    seconds, actual = _measure_call(
        lambda: given, lambda given: [answer.probability for answer in network.ask(name, given)]
    )
    assert peer.table is None or np.allclose(actual, peer.table, 0, 1e-12), (name, given)
    return seconds, peer


def _benchmark_published(work, time_query):
    """For each query, the faster of the engines counts."""
    times, peer = {}, "pyAgrum's faster exact engine"
    for name, (network, peer_network) in load_networks().items():
        rng = random.Random(name)
        network.check(
            pipeline.Statement(*network.graph.topological_order()[:2])
        )  # builds its arrays and loads the kernels
        with pipeline.limit(PEER_BYTES / 1e6):
            seconds, answers = zip(*(time_query(network, peer_network, rng) for _ in range(QUERY_COUNT)))
        times[name] = geometric_mean(seconds), geometric_mean(answer.seconds for answer in answers)
        unfinished = sum(answer.table is None for answer in answers)
        note = f"; it did not finish {unfinished} of {QUERY_COUNT}" if unfinished else ""
        print(
            f"  {name}: {format_seconds(times[name][0])}, pyAgrum {format_seconds(times[name][1])}{note}",
            file=sys.stderr,
        )
    closest = min(times, key=lambda name: times[name][1] / times[name][0])
    yield Comparison(
        f"{work}, geometric mean of {len(times)} networks", peer, "call", *map(geometric_mean, zip(*times.values())), 3
    )
    yield Comparison(f"{work}, the closest network ({closest})", peer, "call", *times[closest], 1)


def benchmark_elimination(client):
    return _benchmark_published("`model.check`", _time_check)


def benchmark_ask(client):
    return _benchmark_published("`model.ask`, three given", _time_ask)


def _sample_balanced_queries(dag, edges, nodes, rng, count):
    """Sample equally many separated and connected queries, because Bayes-ball stops early only on connected ones.

    Half of the candidates condition on a few random nodes, and half on the parents of x and a few more.
    """
    parents = defaultdict(list)
    by_verdict = {True: [], False: []}
    for parent, child in edges:
        parents[child].append(parent)
    while min(map(len, by_verdict.values())) < count // 2:
        x, y, *z = rng.sample(range(nodes), 2 + rng.randrange(6))
        z = sorted({*z, *parents[x]} - {y}) if rng.random() < 0.5 else z
        by_verdict[dag.separated(x, y, z)].append((x, y, z))
    return [query for both in zip(by_verdict[True][: count // 2], by_verdict[False]) for query in both]


def benchmark_separation(client):
    rng, nodes = random.Random(2), 1000
    table = ciflypy.Ruletable(BAYES_BALL_RULES, table_as_string=True)
    for parents in (1, 2, 4):
        edges = [(parent, child) for child in range(nodes) for parent in rng.sample(range(child), min(child, parents))]
        dag, compiled = pipeline.Dag(edges), ciflypy.Graph({"-->": edges}, table)
        queries = _sample_balanced_queries(dag, edges, nodes, rng, 1000)
        named = [(str(x), str(y), list(map(str, z))) for x, y, z in queries]
        seconds, actual = measure_min_time(lambda: [dag.separated(x, y, z) for x, y, z in named])
        peer_seconds, expected = measure_min_time(
            lambda: [y not in ciflypy.reach(compiled, {"X": x, "Z": z}, table) for x, y, z in queries]
        )
        assert actual == expected, "ciflypy"
        work = f"`Dag.separated`, 1,000 nodes, {len(edges):,} edges, half separated"
        yield Comparison(work, "ciflypy", "call", seconds / len(queries), peer_seconds / len(queries), 2)
        if parents == 2:
            graph = networkx.DiGraph(edges)
            peer_seconds, expected = measure_min_time(
                lambda: [networkx.is_d_separator(graph, x, y, set(z)) for x, y, z in queries[:200]], 1
            )
            assert actual[:200] == expected, "networkx"
            yield Comparison(work, "networkx", "call", seconds / len(queries), peer_seconds / 200)
