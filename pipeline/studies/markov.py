"""Properties of Bayesian networks: Markov properties, definitions and explaining away."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from pydantic import Field

from pipeline.batch import (
    HOLDS,
    TOO_LARGE,
    Array,
    Cases,
    Claim,
    Findings,
    NetworkParameters,
    Sample,
    StatementChoice,
    StatementKeys,
    Study,
    Whole,
    Witness,
    at_axiom,
    at_statement,
    axiom,
    check_definitions,
    check_explaining_away,
    find_unshielded_colliders,
    format_fraction,
    generate_markov_statements,
    mean,
    theorem,
)
from pipeline.probability.batch import Networks

_PROPERTIES = ("ordered_markov", "local_markov")  # in the order of `generate_markov_statements`


class Generator(NetworkParameters):
    nodes: Whole = Field(5, ge=1, le=10**6, description="variables in each network")


class Keys(StatementKeys):
    statements: StatementChoice = "sets"


def _examine_markov_properties(sample: Sample[Networks]) -> dict[str, Cases]:
    batch = sample.batch
    statements = generate_markov_statements(batch.dags, batch.sizes, sample.key, sample.numbers.start)
    outcomes, _ = batch.independent(statements)
    has_y = (np.diff(statements.bounds)[1::3] > 0).reshape(outcomes.shape)
    return {
        name: theorem(outcomes[:, index::2] == HOLDS, has_y[:, index::2], outcomes[:, index::2] <= HOLDS)
        for index, name in enumerate(_PROPERTIES)
    }


def _explain_node(name: str, sample: Sample[Networks], findings: Findings, case: int) -> Witness:
    statements = generate_markov_statements(sample.batch.dags, sample.batch.sizes, sample.key, sample.numbers.start)
    return Witness((statements.get_statement(2 * case + _PROPERTIES.index(name), sample.names),))


def _examine_colliders(batch: Networks) -> Cases:
    models, triples = find_unshielded_colliders(batch.dags)
    checked, are_causes, explained = check_explaining_away(batch, models, triples)

    def count_by_model(mask: Array) -> Array:
        return np.bincount(models[mask], minlength=len(batch))

    def get_hit_mask() -> Array:
        return explained & (models == np.arange(len(batch))[:, None])

    return Cases(count_by_model(checked), count_by_model(are_causes), count_by_model(explained), get_hit_mask)


def _explain_collider(sample: Sample[Networks], findings: Findings, case: int) -> Witness:
    a, b, c = (sample.names[v] for v in find_unshielded_colliders(sample.batch.dags)[1][case])

    def iter_lines() -> Iterator[str]:
        (network,) = sample
        first_state = {name: network.frame[name][0] for name in (a, b, c)}
        yield f"At the collider {a} → {c} ← {b}, the effect makes both causes likelier, and {b} then explains {a} away:"
        for target, given in ((b, []), (b, [c]), (a, []), (a, [c]), (a, [b, c])):
            weights = network.marginal([target, *given], exact=True).values[(slice(None), *[0] * len(given))]
            condition = " | " * bool(given) + ", ".join(f"{name} = {first_state[name]}" for name in given)
            yield f"  P({target} = {first_state[target]}{condition}) = {format_fraction(weights[0] / weights.sum())}"

    return Witness(lines=iter_lines)


def _explain_cell_counts(sample: Sample[Networks], findings: Findings, case: int) -> Witness:
    cells = np.prod(sample.batch.sizes.astype(object))
    return Witness(lines=lambda: [f"The tables have {sample.sizes[0]:,} entries, and the joint has {cells:,} cells."])


def examine_sample(sample: Sample[Networks]) -> Findings:
    batch, verdicts = sample.batch, sample.verdicts()
    separated, independent, statements = verdicts.holds["separated"], verdicts.holds["independent"], verdicts.statements
    agree = (check_definitions(batch, statements) == independent).all(axis=0)
    given_sizes = np.diff(statements.bounds)[2::3].reshape(1 if statements.shared else len(batch), statements.count)
    is_unconditional = given_sizes == 0
    paths, moral = batch.dags.check_by_definition(statements)
    cases = _examine_markov_properties(sample) | {
        "marginal_definitions": theorem(agree, is_unconditional, verdicts.checked),
        "conditional_definitions": theorem(agree, ~is_unconditional, verdicts.checked),
        "ball_is_paths": theorem(separated == (paths == HOLDS), among=paths != TOO_LARGE),
        "ball_is_moral": theorem(separated == (moral == HOLDS)),
        "explaining_away": _examine_colliders(batch),
        "cells_saved": mean(1 - sample.sizes * np.prod(1 / batch.sizes)),
    }
    if sample.keys.statements == "sets":
        cases["subsets_inherit"] = axiom("decomposition", "independent", sample, verdicts)
    return Findings(cases, verdicts=verdicts)


def _make_statement_claim(name: str, text: str) -> Claim:
    return Claim(name, "theorem", text, "statements", witness=at_statement)


def _make_node_claim(name: str, others: str) -> Claim:
    text = f"a node is independent of its {others} given its parents"
    return Claim(name, "theorem", text, "nodes", witness=partial(_explain_node, name))


CLAIMS = (
    _make_node_claim("ordered_markov", "predecessors"),
    _make_node_claim("local_markov", "non-descendants"),
    _make_statement_claim("marginal_definitions", "the four definitions agree when K is empty"),
    _make_statement_claim("conditional_definitions", "the four definitions agree when K is not empty"),
    Claim(
        "subsets_inherit",
        "theorem",
        "subsets inherit independence",
        "subsets",
        when={"statements": "sets"},
        witness=at_axiom("decomposition"),
    ),
    _make_statement_claim("ball_is_paths", "Bayes-ball agrees with the path definition"),
    _make_statement_claim("ball_is_moral", "Bayes-ball agrees with the moral graph"),
    Claim(
        "explaining_away",
        "question",
        "one cause explains the other away",
        "colliders with two causes",
        witness=_explain_collider,
    ),
    Claim(
        "cells_saved",
        "measure",
        "share of the joint's cells that the tables save",
        bounds=(-1, 1),  # each table is at most half of the next, so all together have under twice the joint's cells
        of_graph=True,
        witness=_explain_cell_counts,
    ),
)

STUDY: Study = Study(
    name="markov",
    version=2,
    about="Tests the Markov properties, the four definitions of independence and the three of separation.",
    models="networks",
    generator=Generator,
    keys=Keys,
    claims=CLAIMS,
    examine=examine_sample,
    describes=True,
)
