"""Separation by Bayes-ball, compared with the algebraic check of independence."""

from pipeline.batch import Claim, Findings, Sample, StatementKeys, Study, at_statement, rate, rates, theorem
from pipeline.probability.batch import Networks

GAP_EXPONENTS = (2, 4, 8)

CLAIMS = (
    Claim("separated_independent", "theorem", "separated ⇒ independent", "separated statements", witness=at_statement),
    Claim(
        "unfaithful",
        "question",
        "independent though connected",
        "connected statements",
        example=True,
        witness=at_statement,
    ),
    *(
        Claim(
            f"gap_under_1e_{exponent}",
            "question",
            f"gap under 1e-{exponent}",
            "dependent statements",
            witness=at_statement,
        )
        for exponent in GAP_EXPONENTS
    ),
)


def examine_sample(sample: Sample[Networks]) -> Findings:
    verdicts = sample.verdicts()
    separated, independent, checked = verdicts.holds["separated"], verdicts.holds["independent"], verdicts.checked
    small_gaps = rates((verdicts.decades >= exponent for exponent in GAP_EXPONENTS), ~independent, checked)
    cases = {
        "separated_independent": theorem(independent, separated, checked),
        "unfaithful": rate(independent, ~separated, checked),
        **{f"gap_under_1e_{exponent}": gap_cases for exponent, gap_cases in zip(GAP_EXPONENTS, small_gaps)},
    }
    return Findings(cases, verdicts=verdicts)


STUDY: Study = Study(
    name="bayes-ball",
    version=2,
    about="Compares Bayes-ball with the algebraic check of each statement.",
    models="networks",
    keys=StatementKeys,
    claims=CLAIMS,
    examine=examine_sample,
    describes=True,
)
