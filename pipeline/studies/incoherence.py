"""Composing probability tables that contradict each other."""

from collections.abc import Iterator
from functools import reduce
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from pipeline import GeneratingSequence
from pipeline.batch import (
    Array,
    Claim,
    Findings,
    Sample,
    Sequences,
    Study,
    Whole,
    Witness,
    Word,
    assignment_lines,
    mean,
    rate,
    theorem,
)
from pipeline.belief.batch import Assignments, is_assignment
from pipeline.belief.operators import probabilistic
from pipeline.errors import InputError
from pipeline.studies import composition


class Generator(composition.Generator):
    focal_sets: Whole = Field(6, ge=1, le=10**4, description="cells of each table that have a positive probability")
    structure: Annotated[Literal["random", "chain", "star", "free"], Word] = Field(
        "random", description="as for the other studies, but not `network`"
    )
    family: Annotated[Literal["bayesian"], Word] = Field("bayesian", description="always `bayesian`")
    coherence: Annotated[Literal["projective", "none"], Word] = Field(
        "none", description="`none`, or `projective` as a control"
    )


def _compute_interval_width(joint: Assignments, variable: int) -> Array:
    """Average Pl - Bel over the states of a variable. A non-singleton focal set adds its mass at each of its states."""
    marginal = joint.marginal(1 << variable)
    points = marginal.point_counts()
    return marginal.total(marginal.masses.floats * points * (points > 1)) / joint.space.sizes[variable]


def examine_sample(sample: Sample[Sequences]) -> Findings:
    batch, joint = sample.batch, sample.batch.joint
    points = joint.point_counts()
    union_size = np.bitwise_count(np.bitwise_or.reduceat(joint.sets, joint.starts[:-1])).sum(axis=1)
    cases = {
        "always_works": theorem(is_assignment(joint)),
        "disjoint": theorem(union_size == joint.total(points)),
        "no_more_than_cells": theorem(joint.counts <= joint.space.point_count),
        "probabilistic_undefined": rate(reduce(probabilistic, batch.extended).counts == 0),
        "mass_made_vacuous": mean(joint.total(joint.masses.floats * (points > 1))),
        "interval_width": mean(
            np.column_stack([_compute_interval_width(joint, variable) for variable in range(len(batch.sizes))])
        ),
    }
    return Findings(cases)


def _explain_joints(sample: Sample[Sequences], findings: Findings, case: int) -> Witness:
    def iter_lines() -> Iterator[str]:
        yield from assignment_lines("the joint by ▷", sample.batch.joint, sample)
        yield from assignment_lines("probabilistic composition", reduce(probabilistic, sample.batch.extended), sample)

    return Witness(lines=iter_lines)


def _make_claim(name: str, kind: Any, text: str, cases: str = "models", example: bool = False) -> Claim:
    bounds = (0, 1) if kind == "measure" else None
    return Claim(name, kind, text, cases, example=example, bounds=bounds, witness=_explain_joints)


CLAIMS = (
    _make_claim("always_works", "theorem", "▷ makes an assignment of any probability tables"),
    _make_claim("disjoint", "theorem", "the joint's focal sets are disjoint"),
    _make_claim("no_more_than_cells", "theorem", "the focal sets never outnumber the joint's cells"),
    _make_claim("probabilistic_undefined", "question", "probabilistic composition is undefined", example=True),
    _make_claim("mass_made_vacuous", "measure", "mass on sets of more than one point"),
    _make_claim("interval_width", "measure", "plausibility minus belief of one state of one variable", "variables"),
)


def validate_model(model: GeneratingSequence) -> None:
    if not all(component.is_bayesian for component in model.components):
        raise InputError("the study 'incoherence' needs probability tables, whose focal sets are single points")


STUDY: Study = Study(
    name="incoherence",
    version=2,
    about="Composes unrelated probability tables by ▷, where probabilistic composition may be undefined.",
    models="sequences",
    generator=Generator,
    claims=CLAIMS,
    examine=examine_sample,
    accept=validate_model,
    describes=True,
)
