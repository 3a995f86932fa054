"""The checker of certificates. It uses sets, integers and fractions only."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import count

from pydantic import ValidationError

from pipeline.certificates.cases import Clause, iter_uncovered_cases
from pipeline.certificates.facts import PROJECTIONS, Fact, Variables, copy_fact, copy_variables, is_regular, make_fact
from pipeline.certificates.rules import RULES, SEMIGRAPHOID_AXIOMS, Inference, Rule
from pipeline.certificates.schema import Certificate, StepRecord
from pipeline.conjectures.formula import RELATIONS
from pipeline.conjectures.parser import parse_formula
from pipeline.errors import InputError, PipelineError, TooLarge

MAX_BRANCHES = 1_000_000
COPY_RELATIONS = ("independent", "factorizes", "non_interactive", "rectangular")
_OPTIONAL_FIELDS = sorted(StepRecord.model_fields.keys() - {"rule", "statement", "uses"})


class InvalidProof(PipelineError):
    """A certificate does not prove its formula."""


def parse_certificate(text: str | bytes) -> Certificate:
    """Parse the JSON text of a certificate, without checking the proof."""
    try:
        return Certificate.model_validate_json(text)
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"])) or "the text"
        raise InvalidProof(f"not a certificate: {location}: {first_error['msg']}") from None


def check_certificate(certificate: Certificate, on_branch: Callable[[], None] | None = None) -> None:
    """Raise InvalidProof unless every step follows by its rule and the lemmas imply the formula.

    `on_branch` is called for each case of the formula. By default it enforces MAX_BRANCHES.
    """
    try:
        formula = parse_formula(certificate.formula)
    except InputError as error:
        raise InvalidProof(f"the certificate's formula is invalid: {error}") from None
    if certificate.relation not in ((None,) if formula.relations else RELATIONS):
        expected = "null, because the formula names its relations" if formula.relations else f"one of {RELATIONS}"
        raise InvalidProof(f"the certificate's relation is {certificate.relation!r}, but must be {expected}")
    clauses = []
    for number, lemma in enumerate(certificate.lemmas, 1):
        try:
            clauses.append(check_lemma(lemma.steps, frozenset(formula.letters)))
        except InvalidProof as error:
            raise InvalidProof(f"lemma {number}, {error}") from None
    if any(iter_uncovered_cases(formula, certificate.relation, clauses, on_branch or _make_branch_limit())):
        raise InvalidProof(f"the lemmas do not imply the formula {formula}")


def _make_branch_limit() -> Callable[[], None]:
    branch_numbers = count()

    def count_branch() -> None:
        if next(branch_numbers) > MAX_BRANCHES:
            raise TooLarge(f"the formula has more than {MAX_BRANCHES:,} cases; prove its parts separately")

    return count_branch


def check_lemma(steps: Sequence[StepRecord], letters: Variables) -> Clause:
    """Check the steps of one lemma, and return the clause that they prove."""
    copy_rule = Rule(lambda inference: _check_copy(inference, letters), COPY_RELATIONS, ("given", "steps"))
    return _check_steps(steps, letters, RULES | {"copy": copy_rule})


def _check_steps(steps: Sequence[StepRecord], variables: Variables, rules: Mapping[str, Rule]) -> Clause:
    facts: list[Fact] = []
    for number, step in enumerate(steps, 1):
        try:
            if step.alternative and number < len(steps):
                raise InvalidProof("only the last step may have an alternative")
            facts.append(_check_step(step, facts, variables, rules))
        except InvalidProof as error:
            raise InvalidProof(f"step {number}: {error}") from None
    premises = tuple(fact for fact, step in zip(facts, steps) if step.rule == "premise")
    alternative = steps[-1].alternative
    return Clause(premises, (facts[-1], alternative.to_fact()) if alternative else (facts[-1],))


def _check_step(step: StepRecord, earlier: Sequence[Fact], variables: Variables, rules: Mapping[str, Rule]) -> Fact:
    conclusion = step.statement.to_fact()
    _validate_statement(conclusion, variables)
    if step.rule == "premise":
        _validate_fields(step, ())
        if step.uses:
            raise InvalidProof("a premise cannot use other steps")
        return conclusion
    if step.rule not in rules:
        raise InvalidProof(f"the rule {step.rule!r} is not one of {', '.join(rules)}")
    rule = rules[step.rule]
    _validate_fields(step, rule.fields)
    if not all(1 <= number <= len(earlier) for number in step.uses):
        raise InvalidProof(f"uses = {step.uses} must list earlier steps")
    uses = [earlier[number - 1] for number in step.uses]
    if conclusion.relation not in rule.relations:
        raise InvalidProof(f"the rule {step.rule!r} does not apply to the relation {conclusion.relation!r}")
    if not rule.mixes_relations and any(fact.relation != conclusion.relation for fact in uses):
        raise InvalidProof(f"the rule {step.rule!r} can use only statements of the relation {conclusion.relation!r}")
    if not rule.check(Inference(step, conclusion, uses)):
        raise InvalidProof(f"the statement does not follow from steps {step.uses} by the rule {step.rule!r}")
    return conclusion


def _validate_fields(step: StepRecord, allowed_fields: Collection[str]) -> None:
    for field in _OPTIONAL_FIELDS:
        if getattr(step, field) and field not in allowed_fields:
            raise InvalidProof(f"the rule {step.rule!r} takes no field {field!r}")


def _validate_statement(fact: Fact, variables: Variables) -> None:
    if fact.relation == PROJECTIONS:
        if not all(name and name == "".join(sorted(variables.intersection(name))) for name in fact.variables):
            raise InvalidProof("a projection must be named by letters of the formula, in sorted order")
    elif not fact.variables <= variables:
        raise InvalidProof(f"the formula has no letter {min(fact.variables - variables)!r}")
    elif not fact.x or not fact.y or len(fact.variables) < len(fact.x) + len(fact.y) + len(fact.z):
        raise InvalidProof("x, y and z must be disjoint, and x and y must not be empty")


def list_copy_facts(facts: Sequence[Fact], relation: str, letters: Variables, shared: Variables) -> list[Fact]:
    """Return what holds once a model with these facts is composed with its copy over the shared letters."""
    copied = letters - shared
    independence = make_fact(relation, copied, copy_variables(copied, shared), shared)
    return [*facts, *(copy_fact(fact, shared) for fact in facts), independence]


def _check_copy(inference: Inference, letters: Variables) -> bool:
    """The nested steps derive the conclusion by the semigraphoid axioms in the model composed with its copy."""
    step, relation, shared = inference.step, inference.conclusion.relation, frozenset(inference.step.given)
    if not step.steps or not shared < letters:
        return False
    clause = _check_steps(step.steps, letters | copy_variables(letters, shared), SEMIGRAPHOID_AXIOMS)
    if relation == "non_interactive" and not all(is_regular(scope, shared) for scope in _list_divisors(step.steps)):
        return False
    available = list_copy_facts(inference.uses, relation, letters, shared)
    return set(clause.premises) <= set(available) and clause.conclusions == (inference.conclusion,)


def _list_divisors(steps: Sequence[StepRecord]) -> list[Variables]:
    """Return the scopes by whose commonality the steps divide: the largest conditioning set that each one uses."""
    return [
        max((frozenset(steps[number - 1].statement.z) for number in step.uses), key=len)
        for step in steps
        if step.rule in ("weak_union", "contraction")
    ]
