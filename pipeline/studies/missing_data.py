"""Jiroušek's Proposal 7: fit a component to each source, with missing values as sets, and compose them by ▷."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from math import prod
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from pipeline import Assignment, GeneratingSequence, Network, batch
from pipeline.batch import (
    MISSING,
    Array,
    Claim,
    Findings,
    MaskedRows,
    Real,
    Sample,
    Share,
    Study,
    Whole,
    Witness,
    check_memory_limit,
    draw_rows,
    fit_component,
    join_names,
    list_parents,
    make_model_rng,
    mask_values,
    mean,
    normalize_word,
    parse_number_value,
    partition_variables,
    pluralize,
    rate,
    split_rows,
    theorem,
)
from pipeline.errors import Undefined
from pipeline.probability.batch import Networks

_EXACT_COMPARISON_THRESHOLD = 1e-9


def _parse_overlap(value: Any) -> Any:
    if normalize_word(value) == "parents":
        return "parents"
    with suppress(ValueError, TypeError):
        if 0 <= (count := parse_number_value(value)) == int(count):
            return int(count)
    raise ValueError(f"expected 'parents' or a number of variables, not {value!r}")


class Keys(batch.Keys):
    rows: Whole = Field(
        1000, ge=1, le=10**9, description="rows drawn from each network, distributed round-robin to the sources"
    )
    sources: Whole = Field(
        2,
        ge=1,
        description="number of sources, at most one for each variable; "
        "each observes one block of the variables in topological order",
    )
    overlap: Annotated[str | int, BeforeValidator(_parse_overlap)] = Field(
        "parents",
        description="what else a source observes: its block's `parents`, so that the true tables compose to the "
        "network, or this many variables before its block",
    )
    missing: Share = Field(0.1, description="fraction of each source's values of each variable that is hidden")
    bias: Real = Field(
        1.0,
        ge=1e-6,
        le=1e6,
        description="weight of the last state relative to the first when values are hidden; 1 is unbiased",
    )
    pairs: Whole = Field(
        3, ge=1, le=10**4, description="number of random pairs of variables whose joint states are queried"
    )

    @model_validator(mode="after")
    def _validate_row_count(self) -> Self:
        if self.rows < self.sources:
            raise ValueError(f"rows = {self.rows} is less than sources = {self.sources}; each source needs a row")
        return self


@dataclass(frozen=True)
class Trial:
    """One network, the rows of its sources, and the pairs of variables to query."""

    network: Network
    sources: list[MaskedRows]
    pairs: list[list[str]]

    @cached_property
    def composed(self) -> GeneratingSequence:
        return GeneratingSequence([fit_component(source.frame, source.masked) for source in self.sources])

    @cached_property
    def probabilistic(self) -> GeneratingSequence | None:
        """The probabilistic composition of each source's complete rows, if it is defined."""
        complete = [source.masked[:, (source.masked != MISSING).all(axis=0)] for source in self.sources]
        if not all(codes.size for codes in complete):
            return None
        tables = [fit_component(source.frame, codes) for source, codes in zip(self.sources, complete)]
        sequence = GeneratingSequence(tables, "probabilistic")
        try:
            sequence.marginal(sequence.frame.names[0])
        except Undefined:
            return None
        return sequence

    def query_probabilistic(self, pair: list[str]) -> Array | None:
        return None if self.probabilistic is None else self.probabilistic.ask(pair).columns["belief"]

    def query_pair(self, pair: list[str], exact: bool = False) -> dict[str, Array]:
        """Return the true probability and the columns of `ask`, each with a value for each joint state of `pair`."""
        return {
            "true": self.network.marginal(pair, exact).values.ravel(),
            **self.composed.ask(pair, exact=exact).columns,
        }


def iter_trials(sample: Sample[Networks]) -> Iterator[Trial]:
    keys = sample.keys
    for index, (number, network) in enumerate(zip(sample.numbers, sample)):
        codes = draw_rows(sample.batch, index, sample.key, number, range(keys.rows))
        scopes = partition_variables(list_parents(sample.batch, index), keys.sources, keys.overlap)
        rng, sources = make_model_rng(sample.key, number, "hidden"), []
        for scope, complete in zip(scopes, split_rows(codes, scopes)):
            frame = network.frame.select_variables([sample.names[v] for v in scope])
            sources.append(
                MaskedRows(frame, complete, mask_values(complete, frame.sizes, keys.missing, keys.bias, rng))
            )
        rng, size = make_model_rng(sample.key, number, "pairs"), min(2, len(sample.names))
        pairs = [sorted(rng.choice(len(sample.names), size, replace=False)) for _ in range(keys.pairs)]
        yield Trial(network, sources, [[sample.names[v] for v in pair] for pair in pairs])


def _iter_count_bounds(source: MaskedRows, m: Assignment) -> Iterator[tuple[tuple[str, ...], Array, Array, Array]]:
    """Yield (variables, belief, frequency before masking, plausibility), for the scope and for each of its variables.

    The three arrays are in units of rows, with one entry for each joint state of the variables.
    """
    sets, sizes = m.batch.sets, m.frame.sizes
    check_memory_limit(
        10 * len(sets) * prod(sizes), "listing the points of a component's focal sets", "use more sources"
    )
    members = np.unpackbits(sets.view(np.uint8), axis=1, count=prod(sizes), bitorder="little").reshape(-1, *sizes)
    masses = np.rint(m.batch.masses.floats * source.complete.shape[1])
    for kept in [range(len(sizes)), *([v] for v in range(len(sizes)))]:
        dropped = tuple(1 + v for v in range(len(sizes)) if v not in kept)
        intersects = members.any(axis=dropped).reshape(len(sets), -1)  # (focal sets, points of the kept variables)
        within = intersects & (intersects.sum(axis=1, keepdims=True) == 1)
        points = np.ravel_multi_index(list(source.complete[kept]), [sizes[v] for v in kept])
        frequency = np.bincount(points, minlength=intersects.shape[1])
        yield tuple(m.frame.names[v] for v in kept), masses @ within, frequency, masses @ intersects


def _check_enclosure(source: MaskedRows, m: Assignment) -> bool:
    return all(((low <= count) & (count <= high)).all() for _, low, count, high in _iter_count_bounds(source, m))


def _check_coverage(trial: Trial, pair: list[str], answer: dict[str, Array]) -> Array:
    """Check belief ≤ true probability ≤ plausibility for each state. Near-ties are compared in fractions."""
    true = answer["true"]
    for bound in (answer["belief"], answer["plausibility"]):
        if (abs(bound - true) < _EXACT_COMPARISON_THRESHOLD * true).any():
            answer = trial.query_pair(pair, exact=True)
            break
    return np.array((answer["belief"] <= answer["true"]) & (answer["true"] <= answer["plausibility"]), bool)


def _compute_total_variation(p: Array, q: Array) -> float:
    return float(abs(p - q).sum() / 2)


def _examine_trial(trial: Trial) -> dict[str, Any]:
    covered, widths, pignistic, probabilistic = [], [], [], []
    for pair in trial.pairs:
        answer = trial.query_pair(pair)
        covered += list(_check_coverage(trial, pair, answer))
        widths += list(np.clip(answer["plausibility"] - answer["belief"], 0, 1))
        pignistic.append(_compute_total_variation(answer["pignistic"], answer["true"]))
        baseline = trial.query_probabilistic(pair)
        probabilistic.append(np.nan if baseline is None else _compute_total_variation(baseline, answer["true"]))
    defined = trial.probabilistic is not None
    return {
        "encloses": list(map(_check_enclosure, trial.sources, trial.composed.components)),
        "covers": covered,
        "probabilistic_undefined": [not defined],
        "interval_width": widths,
        "pignistic_error": pignistic,
        "pignistic_error_if_defined": pignistic if defined else [np.nan] * len(trial.pairs),
        "probabilistic_error": probabilistic,
    }


def examine_sample(sample: Sample[Networks]) -> Findings:
    results = list(map(_examine_trial, iter_trials(sample)))
    cases = {}
    for claim in CLAIMS:
        # Pairs differ in their numbers of states, so the models' values are padded with NaN to one length.
        values = np.array(list(zip_longest(*(result[claim.name] for result in results), fillvalue=np.nan)), float).T
        is_case = ~np.isnan(values)
        if claim.kind == "measure":
            # Each model is summed without its padding, whose length would change the rounding.
            sums = np.array([np.nansum(result[claim.name], dtype=float) for result in results])
            case_counts = np.array([len(result[claim.name]) for result in results])
            cases[claim.name] = mean(values)._replace(tried=case_counts, hits=sums)
        else:
            cases[claim.name] = (theorem if claim.kind == "theorem" else rate)(values == 1, among=is_case)
    return Findings(cases)


def _explain_trial(sample: Sample[Networks], findings: Findings, case: int) -> Witness:
    def iter_lines() -> Iterator[str]:
        (trial,) = iter_trials(sample)
        for number, (source, m) in enumerate(zip(trial.sources, trial.composed.components), 1):
            hidden, rows = source.masked == MISSING, pluralize(source.masked.shape[1], "row")
            yield (
                f"source {number} sees {join_names(source.frame)}: {rows}, {pluralize(hidden.sum(), 'hidden value')}, "
                f"{pluralize((~hidden.any(axis=0)).sum(), 'complete row')}"
            )
            for variables, *columns in _iter_count_bounds(source, m):
                for point, low, count, high in zip(m.frame.select_variables(variables).iter_points(), *columns):
                    if not low <= count <= high:
                        state = f"({', '.join(point)}) of ({join_names(variables)})"
                        yield f"  {count} rows have {state}, but belief and plausibility say {low:.0f} to {high:.0f}"
        yield f"probabilistic composition of the complete rows is {'defined' if trial.probabilistic else 'undefined'}"
        for pair in trial.pairs:
            yield from _iter_pair_lines(trial, pair)

    return Witness(lines=iter_lines)


def _iter_pair_lines(trial: Trial, pair: list[str]) -> Iterator[str]:
    answer = trial.query_pair(pair)
    baseline = trial.query_probabilistic(pair)
    yield f"the states of {join_names(pair)}:"
    for i, (point, covered) in enumerate(
        zip(trial.network.frame.select_variables(pair).iter_points(), _check_coverage(trial, pair, answer))
    ):
        true, low, high, pignistic = (
            float(answer[name][i]) for name in ("true", "belief", "plausibility", "pignistic")
        )
        yield (
            f"  ({', '.join(point)})  {true:.6g} is {'within' if covered else 'outside'} [{low:.6g}, {high:.6g}]; "
            f"pignistic {pignistic:.6g}" + ("" if baseline is None else f", probabilistic {float(baseline[i]):.6g}")
        )


def _make_claim(name: str, kind: Literal["theorem", "question", "measure"], text: str, cases: str) -> Claim:
    return Claim(name, kind, text, cases, bounds=(0, 1) if kind == "measure" else None, witness=_explain_trial)


_PAIR_STATE_CASES, _DEFINED_PAIR_CASES = "joint states of pairs", "pairs where probabilistic composition is defined"
CLAIMS = (
    _make_claim("encloses", "theorem", "belief and plausibility enclose the frequencies before hiding", "components"),
    _make_claim("covers", "question", "belief and plausibility cover the true probability", _PAIR_STATE_CASES),
    _make_claim(
        "probabilistic_undefined", "question", "probabilistic composition of the complete rows is undefined", "models"
    ),
    _make_claim("interval_width", "measure", "plausibility minus belief", _PAIR_STATE_CASES),
    _make_claim("pignistic_error", "measure", "total variation error of the pignistic answer", "pairs"),
    _make_claim(
        "pignistic_error_if_defined", "measure", "total variation error of the pignistic answer", _DEFINED_PAIR_CASES
    ),
    _make_claim(
        "probabilistic_error", "measure", "total variation error of the complete rows' composition", _DEFINED_PAIR_CASES
    ),
)

STUDY: Study = Study(
    name="missing-data",
    about="Draws rows from each network, splits them among sources, hides values, fits a sequence and queries pairs.",
    models="networks",
    keys=Keys,
    claims=CLAIMS,
    examine=examine_sample,
    describes=True,
    rng=True,
    repeats=True,
)
