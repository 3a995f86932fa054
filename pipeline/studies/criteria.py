"""Factorization and non-interactivity, compared with each other, with the graph and with the axioms."""

from typing import Any, NamedTuple

import numpy as np

from pipeline import Statement
from pipeline.batch import (
    HOLDS,
    Array,
    Cases,
    Claim,
    Findings,
    Sample,
    Sequences,
    StatementKeys,
    Study,
    Verdicts,
    Witness,
    as_probabilities,
    at_axiom,
    at_statement,
    axiom,
    evaluate_by_definition,
    has_joint,
    rate,
    theorem,
)
from pipeline.belief.batch import Assignments


class AgreementCell(NamedTuple):
    factorizes: bool
    non_interactive: bool
    text: str


CELLS = {
    "both": AgreementCell(True, True, "both criteria hold"),
    "only_factorizes": AgreementCell(True, False, "factorizes but is not non-interactive"),
    "only_non_interactive": AgreementCell(False, True, "non-interactive but does not factorize"),
    "neither": AgreementCell(False, False, "neither criterion holds"),
}
CRITERIA = {"factorizes": "factorization", "non_interactive": "non-interactivity"}
AXIOMS = ("decomposition", "weak_union", "contraction", "intersection")
# One model in this many has statements checked with the operator, which costs as much as examining 40 models.
_OPERATOR_CHECK_PERIOD = 16


def _select_statements(sample: Sample[Sequences], among: Array) -> Array:
    """Return a mask that selects one statement of `among` in every _OPERATOR_CHECK_PERIOD-th model.

    Both masks are (models, statements) bool. Successive selected models take successive statements, round-robin.
    """
    numbers, selected = np.arange(sample.numbers.start, sample.numbers.stop), np.zeros(among.shape, bool)
    models = np.flatnonzero(numbers % _OPERATOR_CHECK_PERIOD == 0)
    ranks = among[models].cumsum(axis=1)
    selected_rank = numbers[models, None] // _OPERATOR_CHECK_PERIOD % np.maximum(ranks[:, -1:], 1)
    selected[models] = among[models] & (ranks == selected_rank + 1)
    return selected


def _check_by_operator(joint: Assignments, masks: Array, selected: Array) -> Array:
    """Return a mask of the selected statements that have m_xyz = m_xz ▷ m_yz, computed with the operator ▷.

    The kernel behind the verdict `factorizes` is symmetric in x and y, and requires rectangularity. Testing the
    theorems that state those properties on that kernel would be circular, so they are tested on this function.
    """
    if not (has_selection := np.asarray(selected.any(axis=1))).any():
        return selected
    selected_masks = np.broadcast_to(masks, (*selected.shape, 3))[np.arange(len(selected)), selected.argmax(axis=1)]
    return (
        selected
        & evaluate_by_definition("factorizes", joint.only(has_selection[joint.owners]), selected_masks)[:, None]
    )


def _examine_operator_theorems(sample: Sample[Sequences], verdicts: Verdicts, checked: Array) -> dict[str, Cases]:
    """Test symmetry, and that a criterion implies rectangularity (Proposition 5), where each is likeliest to fail."""
    factorizes, non_interactive, rectangular = (verdicts.holds[name] for name in (*CRITERIA, "rectangular"))
    if not has_joint(sample.batch, verdicts.statements) or not verdicts.statements.count:
        return {"criterion_rectangular": theorem(rectangular, non_interactive, checked)}
    joint, masks = sample.batch.joint, verdicts.statements.masks
    factorizing, non_rectangular = (
        _select_statements(sample, checked & factorizes),
        _select_statements(sample, checked & ~rectangular),
    )
    forward = _check_by_operator(joint, masks, factorizing)
    by_operator = forward | _check_by_operator(joint, masks, non_rectangular)
    cases = {
        "criterion_rectangular": theorem(rectangular, non_interactive | by_operator, checked),
        "factorizes_by_operator": theorem(by_operator == factorizes, among=factorizing | non_rectangular),
    }
    if sample.keys.statements == "sets":
        backward = _check_by_operator(joint, masks[..., (1, 0, 2)], factorizing)
        cases["factorizes_symmetry"] = theorem(forward & backward, forward | backward, factorizing)
    return cases


def _examine_axioms(sample: Sample[Sequences], verdicts: Verdicts, checked: Array) -> dict[str, Cases]:
    forward = verdicts.holds["non_interactive"]
    swapped_verdicts = sample.verdicts(verdicts.statements.swap_sides())
    both_checked = checked if swapped_verdicts.checked is None else checked & swapped_verdicts.checked
    backward = swapped_verdicts.holds["non_interactive"]
    cases = {"non_interactive_symmetry": theorem(forward & backward, forward | backward, both_checked)}
    return cases | {
        f"{criterion}_{name}": axiom(name, criterion, sample, verdicts) for criterion in CRITERIA for name in AXIOMS
    }


def examine_sample(sample: Sample[Sequences]) -> Findings:
    batch, verdicts = sample.batch, sample.verdicts()
    separated, factorizes, non_interactive = (verdicts.holds[name] for name in ("separated", *CRITERIA))
    checked = np.ones_like(separated) if verdicts.checked is None else verdicts.checked
    cells = {
        name: (factorizes == cell.factorizes) & (non_interactive == cell.non_interactive)
        for name, cell in CELLS.items()
    }
    cases = _examine_operator_theorems(sample, verdicts, checked) | {
        "separated_factorizes": theorem(factorizes, separated, checked),
        "separated_non_interactive": theorem(non_interactive, separated, checked),
        "only_factorizes": rate(cells["only_factorizes"], among=checked),
        "only_non_interactive": rate(cells["only_non_interactive"], among=checked),
    }
    for name, mask in cells.items():
        cases[f"separated_{name}"] = rate(mask, separated, checked)
        cases[f"connected_{name}"] = rate(mask, ~separated, checked)
    if has_joint(batch, verdicts.statements) and (bayesian := batch.joint.bayesian() & verdicts.defined).any():
        outcomes = as_probabilities(batch.joint, verdicts.statements, bayesian)
        agrees = np.where(outcomes == HOLDS, cells["both"], cells["neither"])
        cases["bayesian_agreement"] = theorem(agrees, among=checked & bayesian[:, None] & (outcomes <= HOLDS))
    if sample.keys.statements == "sets":
        cases |= _examine_axioms(sample, verdicts, checked)
    return Findings(cases, verdicts=verdicts)


def _make_statement_claim(name: str, kind: Any, text: str, cases: str = "statements", **options: Any) -> Claim:
    return Claim(name, kind, text, cases, witness=at_statement, **options)


def _explain_symmetry(sample: Sample[Sequences], findings: Findings, case: int) -> Witness:
    (statement,) = at_statement(sample, findings, case).statements
    return Witness((statement, Statement(statement.y, statement.x, statement.z)))


def _make_axiom_claim(criterion: str, name: str) -> Claim:
    """The semigraphoid axioms are theorems for both criteria. Intersection is a question."""
    kind, verb = ("question", "breaks") if name == "intersection" else ("theorem", "obeys")
    text = f"{CRITERIA[criterion]} {verb} {name.replace('_', ' ')}"
    witness = _explain_symmetry if name == "symmetry" else at_axiom(name)
    return Claim(f"{criterion}_{name}", kind, text, "instances", when={"statements": "sets"}, witness=witness)  # type: ignore[arg-type]


_SEPARATED = "separated statements"
CLAIMS = (
    _make_statement_claim("criterion_rectangular", "theorem", "either criterion ⇒ rectangular"),
    _make_statement_claim(
        "factorizes_by_operator",
        "theorem",
        "the verdict on factorization is that of composing the marginals",
        "sampled statements",
        needs="a joint small enough to be built",
    ),
    _make_statement_claim(
        "bayesian_agreement",
        "theorem",
        "on Bayesian joints both criteria are probabilistic independence",
        needs='family = "bayesian" and a joint small enough to be built',
    ),
    _make_statement_claim(
        "separated_factorizes", "theorem", "separated ⇒ factorizes", _SEPARATED, when={"rule": "composition"}
    ),
    _make_statement_claim(
        "separated_non_interactive", "theorem", "separated ⇒ non-interactive", _SEPARATED, when={"rule": "dempster"}
    ),
    *(
        _make_statement_claim(name, "question", CELLS[name].text, example=True)
        for name in CELLS
        if name.startswith("only")
    ),
    *(
        _make_statement_claim(f"{graph}_{name}", "question", cell.text, f"{graph} statements")
        for graph in ("separated", "connected")
        for name, cell in CELLS.items()
    ),
    *(_make_axiom_claim(criterion, name) for criterion in CRITERIA for name in ("symmetry", *AXIOMS)),
)

STUDY: Study = Study(
    name="criteria",
    version=2,
    about="Belief functions have two criteria of conditional independence, and neither implies the other. "
    "A statement x ⊥ y | z factorizes if m_xyz = m_xz ▷ m_yz, and is non-interactive if Q_xyz·Q_z = Q_xz·Q_yz. "
    "This study compares the two criteria with each other, with separation in the graph and with the axioms.",
    models="sequences",
    keys=StatementKeys,
    claims=CLAIMS,
    examine=examine_sample,
    describes=True,
)
