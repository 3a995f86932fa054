"""Evaluate a formula by brute force over all instances. A statement is three frozensets of variable indices."""

from itertools import chain, combinations, product

from pipeline.conjectures.formula import And, Atom, Not


def list_subsets(items):
    items = list(items)
    return [frozenset(subset) for size in range(len(items) + 1) for subset in combinations(items, size)]


def list_elementary_statements(x, y, z):
    return [({a}, {b}, z | extra) for a in x for b in y for extra in list_subsets((x | y) - {a, b})]


def list_atoms(expression):
    if isinstance(expression, Atom):
        return [expression]
    return list(chain(*map(list_atoms, [expression.part] if isinstance(expression, Not) else expression.parts)))


def iter_instances(formula, variable_count):
    """Yield each valid mapping from letters to sets of variables."""
    atoms = list_atoms(formula.premise) + list_atoms(formula.conclusion)
    letters = sorted({letter for atom in atoms for letter in atom.x + atom.y + atom.z})
    required = {letter for atom in atoms for letter in atom.x + atom.y}
    for owners in product([None, *letters], repeat=variable_count):
        instance = {letter: frozenset(v for v in range(variable_count) if owners[v] == letter) for letter in letters}
        if all(
            len(variables) == 1 if letter.islower() else variables or letter not in required
            for letter, variables in instance.items()
        ):
            yield instance


def evaluate_and(values):
    """Return the conjunction of True, False and None, where None is unknown."""
    values = list(values)
    if False in values:
        return False
    return None if None in values else True


def evaluate_not(value):
    return None if value is None else not value


def evaluate_expression(expression, instance, get_verdict):
    """`get_verdict(relation, x, y, z)` returns True, False or None."""
    if isinstance(expression, Atom):
        sides = (expression.x, expression.y, expression.z)
        return get_verdict(expression.relation, *(frozenset().union(*map(instance.get, side)) for side in sides))
    if isinstance(expression, Not):
        return evaluate_not(evaluate_expression(expression.part, instance, get_verdict))
    values = [evaluate_expression(part, instance, get_verdict) for part in expression.parts]
    if isinstance(expression, And):
        return evaluate_and(values)
    return evaluate_not(evaluate_and(map(evaluate_not, values)))


def is_false(formula, instance, get_verdict):
    premise = evaluate_expression(formula.premise, instance, get_verdict)
    conclusion = evaluate_expression(formula.conclusion, instance, get_verdict)
    return evaluate_and([premise, evaluate_not(conclusion)])


def evaluate_formula(formula, variable_count, get_verdict):
    """Return whether the premise is met, whether the formula is refuted, and whether that is undecided."""
    instances = list(iter_instances(formula, variable_count))
    premise = any(evaluate_expression(formula.premise, instance, get_verdict) for instance in instances)
    violations = [is_false(formula, instance, get_verdict) for instance in instances]
    return premise, True in violations, True not in violations and None in violations
