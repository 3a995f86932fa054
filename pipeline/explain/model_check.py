"""Evaluate a formula on one model: a network, a generating sequence or a graph."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, islice, product
from typing import TYPE_CHECKING, Any

from pipeline.belief.sequence import GeneratingSequence
from pipeline.conjectures.evaluator import PackedVerdicts, evaluate_formula, find_first_violation, pack_bits
from pipeline.conjectures.formula import Atom, Formula
from pipeline.conjectures.instances import (
    Instances,
    LetterValues,
    count_instances,
    enumerate_instances,
    flatten_letters,
    format_letters,
    make_single_instance,
)
from pipeline.conjectures.standard import read_formula
from pipeline.errors import InputError, TooLarge, format_suggestion
from pipeline.explain.counterexamples import compute_verdicts, pack_verdicts, select_statements
from pipeline.model_types.derivation import format_summary, iter_derivation
from pipeline.model_types.registry import get_model_type
from pipeline.numerics.exact_fallback import run_with_exact_fallback
from pipeline.utils.arguments import validate_arguments
from pipeline.variables.batch import StatementBatch
from pipeline.variables.frame import make_default_names
from pipeline.variables.statement import Statement

if TYPE_CHECKING:
    import pandas

_MAX_INSTANCES_WITHOUT_PRECHECK = 10**6  # above this count, `_iter_ordered_instances` is tried first
_MAX_ORDERED_INSTANCES = 1000
_RESULT_TEXTS = {
    "stands": "stands; some instance meets the premise, and none is false",
    "untested": "untested; no instance meets the premise",
    "undecided": "undecided; it depends on a verdict that is too large or true only up to rounding",
}


@dataclass(frozen=True)
class FormulaVerdict:
    """The result of a formula on one model, for one relation.

    Attributes
    ----------
    formula : str
    relation : str or None
        The relation, or None if the formula names its relations.
    result : {"refuted", "stands", "untested", "undecided"}
    letters : dict or None
        The variables of each letter in a false instance.
    statements : tuple of Statement
        The statements of the formula in that instance.
    """

    formula: str
    relation: str | None
    result: str
    letters: LetterValues | None = None
    statements: tuple[Statement, ...] = field(default=(), repr=False)

    def as_dict(self) -> dict[str, Any]:
        """Return the fields as `check --json` prints them."""
        return {"formula": self.formula, "relation": self.relation, "result": self.result, "letters": self.letters}

    def __str__(self) -> str:
        text = f"refuted, with {format_letters(self.letters)}" if self.letters else _RESULT_TEXTS[self.result]
        return f"{self.relation}: {text}" if self.relation else text


class FormulaVerdicts(dict[str | None, FormulaVerdict]):
    """A dict from each relation to the `FormulaVerdict` of a formula on one model."""

    def to_pandas(self) -> "pandas.DataFrame":
        """Convert the verdicts to a data frame.

        Returns
        -------
        pandas.DataFrame
            A row for each relation, with the columns formula, relation, result and letters, all as text.
        """
        import pandas

        return pandas.DataFrame([flatten_letters(verdict.as_dict()) for verdict in self.values()])


def parse_statement_or_formula(text: str, model: Any) -> Statement | Formula:
    """Parse an argument of `pipeline check`. A statement about the model's variables is never read as a formula."""
    try:
        statement = Statement.parse(text)
        statement.get_member_indices(model.graph.index)
    except InputError as error:
        statement_error = error
    else:
        return statement
    try:
        formula = read_formula(text)
    except InputError:
        symbol_count = sum(map(text.replace("⊥⊥", "⊥").count, ("_|_", "_||_", "⊥", "⫫")))
        is_single_word = len(text.split()) == 1 and "|" not in text and not symbol_count
        if symbol_count > 1 or is_single_word:
            raise
        raise statement_error from None
    # A formula of one statement is probably a statement with a misspelt variable, so report that error. The exception
    # is a model with default variable names, such as a counterexample that `decide` wrote.
    is_single_statement = isinstance(formula.conclusion, Atom) and str(formula) == str(formula.conclusion)
    nodes = model.graph.nodes
    if is_single_statement and "(" not in text and set(nodes) != set(make_default_names(len(nodes))):
        raise statement_error
    return formula


@validate_arguments()
def check_formula(model: Any, formula: str | Formula, relation: str | None = None) -> FormulaVerdicts:
    """Check whether a model refutes a formula.

    Parameters
    ----------
    model : Network, GeneratingSequence or Dag
    formula : str
        A formula such as ``"a _|_ b | C => a _|_ b"``, or the name of a standard one.
    relation : str, optional
        Check this relation only. By default all relations of the model are checked. A generating sequence has the
        relation "independent" if its joint is Bayesian.

    Returns
    -------
    FormulaVerdicts
        A dict with the `FormulaVerdict` of each relation. The only key is None if the formula names its relations.

    Examples
    --------
    >>> from pipeline import Dag
    >>> print(check_formula(Dag([("u", "v"), ("v", "w")]), "a _|_ b | C => a _|_ b")["separated"])
    separated: refuted, with a = u, b = w, C = {v}
    """
    return FormulaVerdicts(_check_relations(model, formula, relation))


def _check_relations(model: Any, formula: str | Formula, relation: str | None) -> dict[str | None, FormulaVerdict]:
    parsed = read_formula(formula) if isinstance(formula, str) else formula
    if parsed.relations and relation:
        raise InputError(f"relation {relation!r} cannot be given, because the formula names its relations")
    relations = _select_relations(model, [relation] if relation else parsed.relations)
    names = model.graph.nodes
    keys: Sequence[str | None] = [None] if parsed.relations else relations
    results: dict[str | None, FormulaVerdict] = {}
    if count_instances(parsed, len(names)) > _MAX_INSTANCES_WITHOUT_PRECHECK:
        for instance in islice(_iter_ordered_instances(parsed, names), _MAX_ORDERED_INSTANCES):
            verdicts = _evaluate_instances(model, instance, instance.statements, relations)
            results = {key: verdict for key, verdict in verdicts.items() if verdict.letters} | results
            if len(results) == len(keys):
                return {key: results[key] for key in keys}
    try:
        instances = enumerate_instances(parsed, len(names))
    except TooLarge:
        if not results:
            raise
        return {key: results.get(key, FormulaVerdict(str(parsed), key, "undecided")) for key in keys}
    return _evaluate_instances(model, instances, select_statements(parsed, len(names)), relations)


def iter_formula_lines(model: Any, verdicts: Mapping[str | None, FormulaVerdict]) -> Iterator[str]:
    """Yield the formula, its result for each relation, and the derivation of each statement of a false instance."""
    yield next(iter(verdicts.values())).formula
    yield from (f"  {verdict}" for verdict in verdicts.values())
    for statement in dict.fromkeys(statement for verdict in verdicts.values() for statement in verdict.statements):
        statement_verdict = model.check(statement)
        yield format_summary(statement_verdict)
        yield from (f"  {line}" for line in iter_derivation(model, statement_verdict))


def _select_relations(model: Any, requested: Sequence[str]) -> list[str]:
    """Return the `requested` relations after validating them, or by default all relations of the model."""
    available = ["separated"]
    if model is not model.graph:
        available = [relation.name for relation in get_model_type(model).relations if relation.algebraic] + available
    if isinstance(model, GeneratingSequence) and ("independent" in requested or len(model.components) == 1):
        if model.joint().is_bayesian:
            available.insert(0, "independent")
        elif "independent" in requested:
            raise InputError("the relation 'independent' needs a Bayesian joint; for this model use 'factorizes'")
    for name in requested:
        if name not in available:
            raise InputError(f"the model has no relation {name!r}{format_suggestion(name, available)}")
    return list(requested) or available


def _iter_ordered_instances(formula: Formula, names: Sequence[str]) -> Iterator[Instances]:
    """Yield the instances in which the i-th non-empty letter contains the i-th variable.

    A counterexample that `decide` writes has this form. Each remaining variable belongs to any set letter, or to none.
    """
    optional_letters = formula.optional_letters
    for empty_count in range(max(0, len(formula.letters) - len(names)), len(optional_letters) + 1):
        for empty_letters in combinations(optional_letters, empty_count):
            used = [letter for letter in formula.letters if letter not in empty_letters]
            for extra in product(["", *filter(str.isupper, formula.letters)], repeat=len(names) - len(used)):
                letter_by_variable = dict(zip(names, [*used, *extra]))
                letters = {
                    letter: [name for name in names if letter_by_variable[name] == letter] for letter in formula.letters
                }
                yield make_single_instance(formula, letters, names)


def _compute_packed_verdicts(
    model: Any, statements: StatementBatch, relations: Sequence[str]
) -> dict[str, PackedVerdicts]:
    if list(relations) == ["separated"]:
        return {"separated": PackedVerdicts(pack_bits(model.graph.batch.separated(statements)))}
    # On a Bayesian joint, factorization is probabilistic independence.
    aliases = {"independent": "factorizes"} if isinstance(model, GeneratingSequence) else {}
    computed = [aliases.get(name, name) for name in relations]
    model_type = get_model_type(model)
    verdicts = run_with_exact_fallback(
        lambda exact: compute_verdicts(model_type, model_type.wrap_model(model, exact).batch, statements, computed)
    )
    if not verdicts.defined[0]:
        model.joint()  # raises Undefined, which names the component
    packed = pack_verdicts(verdicts, computed)
    return {name: packed[computed_name] for name, computed_name in zip(relations, computed)}


def _evaluate_instances(
    model: Any, instances: Instances, statements: StatementBatch, relations: Sequence[str]
) -> dict[str | None, FormulaVerdict]:
    formula, names = instances.formula, model.graph.nodes
    keys: Sequence[str | None] = [None] if formula.relations else relations
    if not len(instances):
        return {key: FormulaVerdict(str(formula), key, "untested") for key in keys}
    packed = _compute_packed_verdicts(model, statements, relations)

    def evaluate_relation(relation: str | None) -> FormulaVerdict:
        verdicts = packed[relation] if relation else packed
        (index,) = find_first_violation(instances, statements, verdicts)
        if index >= 0:
            letters, atoms = instances.get_letter_values(index, names), instances.get_statements(index, names)
            return FormulaVerdict(str(formula), relation, "refuted", letters, tuple(atoms))
        evaluation = evaluate_formula(instances, statements, verdicts)
        result = "undecided" if evaluation.undecided[0] else "stands" if evaluation.premise[0] else "untested"
        return FormulaVerdict(str(formula), relation, result)

    return {key: evaluate_relation(key) for key in keys}
