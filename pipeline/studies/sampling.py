"""Statistical tests on finite samples, compared with the exact verdicts."""

from collections.abc import Iterator
from functools import wraps
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from pipeline import Statement
from pipeline.batch import (
    Array,
    Claim,
    DfRule,
    Findings,
    Keys,
    Real,
    RowCounter,
    Sample,
    Score,
    StatementBatch,
    StatementKeys,
    Study,
    TestName,
    Whole,
    Witness,
    Word,
    at_statement,
    compute_p_values,
    convert_df,
    draw_rows,
    normalize_word,
    rate,
    resolve_df_rule,
)
from pipeline.probability.batch import Networks

DECADE_COUNT = 4  # one claim for each power of ten of the gap down to 1e-4, and one for all smaller gaps


class DataTestKeys(Keys):
    """The keys of a study that tests statements on sampled rows."""

    rows: Whole = Field(
        1000, ge=1, le=10**9, description="rows drawn from each network; a larger sample begins with a smaller one"
    )
    test: Annotated[TestName, Word] = Field(
        "calibrated",
        description="`calibrated`, which holds its level on sparse tables, or the uncorrected `g2` or `chi2`",
        json_schema_extra={"former_default": "g2"},  # what a stored experiment of version 0.2.0 means without the key
    )
    df: Annotated[DfRule, Word] = Field(
        "matched",
        description="degrees of freedom: always `matched` to the moments for `calibrated`; for `g2` and `chi2`, "
        "`adjusted` to the states that occur in each stratum (their default) or `nominal`",
    )
    alpha: Real = Field(0.05, gt=0, lt=1, description="a statement is rejected if p is at most this")

    @model_validator(mode="before")
    @classmethod
    def _set_default_df(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {"df": "adjusted"} | values if normalize_word(values.get("test")) in ("g2", "chi2") else values

    @model_validator(mode="after")
    def _validate_df(self) -> Self:
        resolve_df_rule(self.test, self.df)
        return self


class SamplingKeys(DataTestKeys, StatementKeys):
    pass


def _describe_decade(decade: int) -> tuple[str, str]:
    """Return the name of the claim about the gaps in `decade`, and a description of their range."""
    if decade == DECADE_COUNT:
        return f"missed_gap_under_1e_{decade}", f"under 1e-{decade}"
    upper_bound = f"1e-{decade}" if decade else "1"
    return f"missed_gap_from_1e_{decade + 1}", f"from 1e-{decade + 1} to {upper_bound}"


def _iter_claims() -> Iterator[Claim]:
    def make_question(name: str, text: str, cases: str, nominal_key: str = "") -> Claim:
        return Claim(name, "question", text, cases, witness=_explain_test, nominal_key=nominal_key)

    yield make_question(
        "false_rejection", "the test rejects a true independence", "independent statements", nominal_key="alpha"
    )
    yield make_question("missed", "the test misses a dependence", "dependent statements")
    for name, gap_range in map(_describe_decade, range(DECADE_COUNT + 1)):
        yield make_question(name, f"the test misses a gap {gap_range}", f"statements with a gap {gap_range}")


def _run_tests(sample: Sample[Networks], statements: StatementBatch) -> tuple[Array, Array, Array]:
    """Draw rows from each model and test its statements. Return the statistic, df and p as (models, statements)."""
    keys, scores = sample.keys, []
    for index, number in enumerate(sample.numbers):
        codes = draw_rows(sample.batch, index, sample.key, number, range(keys.rows))
        first = statements.get_row_index(index, 0)
        bounds = statements.bounds[3 * first : 3 * (first + statements.count) + 1]
        counter = RowCounter.from_codes(codes, sample.batch.sizes)
        scores.append(counter.score_statements(statements.members, bounds, keys.test, keys.df))
    _, statistic, df = np.moveaxis(np.stack(scores), -1, 0)
    return statistic, df, compute_p_values(statistic, df)


def describe_test(sample: Sample[Networks], statement: Statement) -> str:
    """Return the result of testing `statement` on the rows of a sample of one model."""
    keys, index = sample.keys, {name: position for position, name in enumerate(sample.names)}
    statistic, df, p = (
        value.item() for value in _run_tests(sample, StatementBatch.from_statements([statement], index))
    )
    score = Score(statement, keys.rows, statistic, convert_df(df, keys.test), p)
    decision = "rejected" if p <= keys.alpha else "not rejected"
    return f"{score.format_line(keys.test, keys.rows)}; {decision} at alpha = {keys.alpha:g}"


@wraps(at_statement)  # so that shrinking keeps this statement, as it does for `at_statement`
def _explain_test(sample: Sample[Networks], findings: Findings, case: int) -> Witness:
    (statement,) = at_statement(sample, findings, case).statements
    return Witness((statement,), lambda: [describe_test(sample, statement)])


def examine_sample(sample: Sample[Networks]) -> Findings:
    verdicts = sample.verdicts()
    independent, checked = verdicts.holds["independent"], verdicts.checked
    _, _, p = _run_tests(sample, verdicts.statements)
    rejected = p <= sample.keys.alpha
    cases = {"false_rejection": rate(rejected, independent, checked), "missed": rate(~rejected, ~independent, checked)}
    decades = np.minimum(verdicts.decades, DECADE_COUNT)
    for decade in range(DECADE_COUNT + 1):
        name, _ = _describe_decade(decade)
        cases[name] = rate(~rejected, ~independent & (decades == decade), checked)
    return Findings(cases, verdicts=verdicts)


STUDY: Study = Study(
    name="sampling",
    about="Draws rows from each network, tests each statement on them, and scores the test against the exact verdict. "
    "The key `test` names the test: `g2` is the likelihood-ratio test G², `chi2` is Pearson's X², and `calibrated` is "
    "X² matched to its exact mean and variance under permutation. "
    "A test holds its level if it rejects at most the fraction `alpha` (α) of the true independences.",
    models="networks",
    keys=SamplingKeys,
    claims=tuple(_iter_claims()),
    examine=examine_sample,
    describes=True,
    rng=True,
    repeats=True,
)
