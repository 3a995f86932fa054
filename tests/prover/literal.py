"""Evaluates the prover's models by the reference definitions, which share no code with it."""

from tests.reference import belief

DEFINITIONS = {
    "independent": belief.factorizes,
    "factorizes": belief.factorizes,
    "non_interactive": belief.is_non_interactive_by_combining,
    "rectangular": belief.is_rectangular,
}


def convert_model(model):
    states = {letter: range(count) for letter, count in zip(model.letters, model.state_counts)}
    masses = {
        frozenset(frozenset(zip(model.letters, point)) for point in points): mass
        for points, mass in model.list_masses()
    }
    return belief.Mass(states, masses)


def evaluate_fact(model, fact):
    return DEFINITIONS[fact.relation](convert_model(model), *map(sorted, fact[1:]))
