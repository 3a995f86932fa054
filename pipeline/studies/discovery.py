"""PC-stable on generated models, and the statements that make it fail."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from pipeline import Cpdag, Statement
from pipeline.batch import (
    CONFLICT,
    HOLDS,
    Array,
    Cases,
    Claim,
    Findings,
    LearnedGraphs,
    Oracle,
    Real,
    RowCounter,
    Sample,
    Sequences,
    Study,
    Verdicts,
    Witness,
    Word,
    compute_cpdags,
    compute_hamming_distances,
    count,
    draw_rows,
    find_unfaithful_statements,
    make_model_oracle,
    make_table_oracle,
    make_test_oracle,
    mean,
    rate,
    run_pc,
    theorem,
)
from pipeline.probability.batch import Networks
from pipeline.studies import sampling

MAX_MARGINAL_CELLS = 2_000_000  # in all marginals together: up to 13 binary or 10 ternary nodes
VIOLATIONS = ("adjacency_unfaithful", "orientation_unfaithful", "strongly_unfaithful")
CRITERIA = ("factorizes", "non_interactive")
_NO_VIOLATION, _UNDECIDED = -1, -2
_SIZE_REQUIREMENT = "up to 13 binary or 10 ternary nodes"


class DiscoveryKeys(sampling.DataTestKeys):
    oracle: Annotated[Literal["separated", "independent", "test"], Word] = Field(
        "independent",
        description="the source of PC's verdicts: Bayes-ball (`separated`), exact algebra (`independent`), or a `test` "
        "on sampled rows; only `test` uses the four keys above",
    )
    threshold: Real = Field(
        0.001, ge=1e-9, description="the conditional mutual information, in bits, under which a dependence is weak"
    )


def _compute_verdicts(sample: Sample[Networks]) -> Verdicts | None:
    """Check all elementary statements, or return None if the networks are too large for that."""
    is_small = prod(size + 1 for size in sample.batch.sizes.tolist()) <= MAX_MARGINAL_CELLS
    return sample.verdicts("elementary") if is_small else None


def _iter_oracles(sample: Sample[Any], name: str, verdicts: Verdicts | None) -> Iterator[Oracle]:
    """Yield oracles that together cover the models of `sample`, in order."""
    keys = sample.keys
    if name == "test":
        for index, number in enumerate(sample.numbers):
            codes = draw_rows(sample.batch, index, sample.key, number, range(keys.rows))
            yield make_test_oracle(RowCounter.from_codes(codes, sample.batch.sizes), keys.test, keys.df, keys.alpha)
    elif verdicts:
        yield make_table_oracle(verdicts.outcomes.get(name, verdicts.separated), len(sample.names))
    else:
        yield from (make_model_oracle(model, name) for model in sample)


def _learn_graphs(sample: Sample[Any], oracle_name: str, verdicts: Verdicts | None) -> LearnedGraphs:
    results = map(run_pc, _iter_oracles(sample, oracle_name, verdicts))
    return LearnedGraphs(*map(np.concatenate, zip(*results)))


def _find_violations(sample: Sample[Networks], verdicts: Verdicts | None) -> Array:
    if verdicts is None:
        return np.full((len(VIOLATIONS), len(sample)), _UNDECIDED)
    assert verdicts.gaps is not None
    outcomes, threshold = verdicts.outcomes["independent"], sample.keys.threshold
    return find_unfaithful_statements(sample.batch, verdicts.separated, outcomes, verdicts.gaps, threshold)


def _compute_distances(learned: LearnedGraphs, true_edge_types: Array) -> Array:
    """Return the structural Hamming distances, with NaN where a null verdict may have changed the learned graph."""
    return np.where(learned.null_counts == 0, compute_hamming_distances(learned.edge_types, true_edge_types), np.nan)


def _count_errors(distances: Array, premise: Array | None = None) -> Cases:
    return rate(distances > 0, premise, ~np.isnan(distances))


def examine_networks(sample: Sample[Networks]) -> Findings:
    oracle_name, verdicts = sample.keys.oracle, _compute_verdicts(sample)
    violations = _find_violations(sample, verdicts)
    cases = {name: rate(index >= 0, among=index != _UNDECIDED) for name, index in zip(VIOLATIONS, violations)}

    true_edge_types, learned = compute_cpdags(sample.batch.dags), _learn_graphs(sample, oracle_name, verdicts)
    distances = _compute_distances(learned, true_edge_types)
    is_decided = ~np.isnan(distances)
    cases["wrong_class"] = _count_errors(distances)
    cases["shd"] = mean(distances)
    cases["conflicting"] = rate(count(learned.edge_types == CONFLICT) > 0, among=is_decided)
    if oracle_name != "test":
        is_faithful = (violations[:2] == _NO_VIOLATION).all(axis=0) | (oracle_name == "separated")
        cases["recovers_class"] = theorem(distances == 0, is_faithful, is_decided)
    elif verdicts:
        exact_distances = _compute_distances(_learn_graphs(sample, "independent", verdicts), true_edge_types)
        cases["error_remains"] = _count_errors(exact_distances, distances > 0)
    return Findings(cases)


def examine_sequences(sample: Sample[Sequences]) -> Findings:
    verdicts, true_edge_types = sample.verdicts("elementary"), compute_cpdags(sample.batch.dags)
    distances = {name: _compute_distances(_learn_graphs(sample, name, verdicts), true_edge_types) for name in CRITERIA}
    cases = {}
    for name, other_name in (CRITERIA, CRITERIA[::-1]):
        is_decided = ~np.isnan(distances[name] + distances[other_name])
        cases[f"{name}_wrong_class"] = _count_errors(distances[name])
        cases[f"{name}_shd"] = mean(distances[name])
        cases[f"only_{name}_wrong"] = rate((distances[name] > 0) & (distances[other_name] == 0), among=is_decided)
    return Findings(cases, defined=verdicts.defined)


def _explain_violation(index: int, reason: str, sample: Sample[Networks], findings: Findings, case: int) -> Witness:
    verdicts = sample.verdicts("elementary")
    statement = verdicts.statements.get_statement(_find_violations(sample, verdicts)[index, 0], sample.names)
    return Witness((statement,), lambda: [reason.format(x=statement.x[0], y=statement.y[0], keys=sample.keys)])


def _trace_pc(oracle: Oracle) -> tuple[Array, list[tuple[list[int], bool]]]:
    """Run PC on one model. Return its edge types, and the members and the verdict of each queried statement."""
    trace: list[tuple[list[int], bool]] = []

    def query(models: Array, members: Array) -> Array:
        outcomes = oracle.query(models, members)
        trace.extend(zip(members.tolist(), (outcomes == HOLDS).tolist()))
        return outcomes

    return run_pc(replace(oracle, query=query, first_quota=1)).edge_types[0], trace


def _rank_error(learned: Array, expected: Array, members: Sequence[int]) -> int:
    """Rank a wrong verdict by its effect: 0 for a wrong adjacency, 1 for a wrong direction next to it, 2 otherwise."""
    x, y = members[:2]
    if bool(learned[x, y]) != bool(expected[x, y]):
        return 0
    is_between = (learned[x] > 0) & (learned[y] > 0)
    return 1 if (is_between & ((learned[x] != expected[x]) | (learned[y] != expected[y]))).any() else 2


def _explain_error(oracle_name: str | None, sample: Sample[Any], findings: Findings, case: int) -> Witness:
    """Find the statement that misled PC: one that it asked, and on which the oracle contradicts the graph."""
    oracle_name, (model,) = oracle_name or sample.keys.oracle, sample
    (oracle,) = _iter_oracles(sample, oracle_name, sample.verdicts("elementary") if oracle_name in CRITERIA else None)
    (learned, trace), expected = _trace_pc(oracle), compute_cpdags(sample.batch.dags)[0]

    def make_statement(members: Sequence[int]) -> Statement:
        x, y, *given = (sample.names[index] for index in members)
        return Statement(x, y, given)

    def iter_graph_lines() -> Iterator[str]:
        for label, edge_types in (("True class", expected), ("Learned", learned)):
            yield f"{label}: {', '.join(Cpdag.from_edge_types(sample.names, edge_types).format_edges()) or 'no edges'}"

    errors = [(members, holds) for members, holds in trace if holds != model.graph.separated(make_statement(members))]
    if not errors:
        return Witness((), iter_graph_lines)
    members, holds = min(errors, key=lambda error: _rank_error(learned, expected, error[0]))
    statement = make_statement(members)

    def iter_lines() -> Iterator[str]:
        yield from iter_graph_lines()
        contradiction = "accepts it, but the graph connects it" if holds else "rejects it, but the graph separates it"
        yield f"PC was misled by {statement}: the oracle '{oracle_name}' {contradiction}."
        if oracle_name == "test":
            yield sampling.describe_test(sample, statement)

    return Witness((statement,), iter_lines)


def _make_violation_claim(index: int, text: str, reason: str) -> Claim:
    witness = partial(_explain_violation, index, reason)
    return Claim(VIOLATIONS[index], "question", text, needs=_SIZE_REQUIREMENT, witness=witness)


def _make_error_witness(oracle_name: str | None = None) -> Callable[[Sample[Any], Findings, int], Witness]:
    return partial(_explain_error, oracle_name)


def _iter_network_claims() -> Iterator[Claim]:
    witness = _make_error_witness()
    yield Claim(
        "recovers_class",
        "theorem",
        "PC recovers the true CPDAG by Bayes-ball, and by exact algebra under adjacency and orientation faithfulness",
        needs='an `oracle` other than "test"',
        witness=witness,
    )
    yield _make_violation_claim(
        0, "two adjacent nodes are independent given some set", "{x} and {y} are adjacent, but this statement holds."
    )
    yield _make_violation_claim(
        1,
        "the ends of an unshielded triple are independent given a set that gives it the wrong orientation",
        "{x} and {y} have a common neighbour. This statement holds although it is given a collider between them, or "
        "omits a non-collider.",
    )
    yield _make_violation_claim(
        2,
        "a connected elementary statement has a mutual information under `threshold`",
        "This statement is connected, but its mutual information is under {keys.threshold:g} bits.",
    )
    yield Claim("wrong_class", "question", "the learned CPDAG differs from the true one", example=True, witness=witness)
    yield Claim("shd", "measure", "structural Hamming distance from the true CPDAG", witness=witness)
    yield Claim("conflicting", "question", "some edge has conflicting orientations", witness=witness)
    yield Claim(
        "error_remains",
        "question",
        "PC is also wrong with exact algebra",
        "models that PC gets wrong from data",
        when={"oracle": "test"},
        witness=_make_error_witness("independent"),
    )


def _iter_sequence_claims() -> Iterator[Claim]:
    for name, other_name in (CRITERIA, CRITERIA[::-1]):
        make_claim = partial(Claim, witness=_make_error_witness(name))
        yield make_claim(f"{name}_wrong_class", "question", f"PC with `{name}` misses the class of the graph")
        yield make_claim(f"{name}_shd", "measure", f"structural Hamming distance of PC with `{name}`")
        yield make_claim(f"only_{name}_wrong", "question", f"PC is wrong with `{name}` and right with `{other_name}`")


STUDY: Study = Study(
    name="discovery",
    about="Learns each network's graph from its independences with the algorithm PC-stable, and checks the assumptions "
    "of faithfulness that PC relies on. The result is a CPDAG: a graph that stands for all DAGs with the same "
    "independences, and has an arrow only where they agree. The structural Hamming distance counts the pairs of nodes "
    "whose edge is missing, extra or oriented differently. An unshielded triple is a path x – z – y with x and y not "
    "adjacent.",
    models="networks",
    keys=DiscoveryKeys,
    claims=tuple(_iter_network_claims()),
    examine=examine_networks,
    describes=True,
    rng=True,
    repeats=True,
)

BELIEF_STUDY: Study = Study(
    name="belief-discovery",
    about="Learns each sequence's graph with the algorithm PC-stable, from the exact verdicts of factorization and "
    "from those of non-interactivity. The result is right if it is the class of all graphs with the same separations "
    "as the sequence's graph. The structural Hamming distance counts the pairs of nodes whose edge is missing, extra "
    "or oriented differently.",
    models="sequences",
    claims=tuple(_iter_sequence_claims()),
    examine=examine_sequences,
    describes=True,
)
