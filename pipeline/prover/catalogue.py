"""The catalogue of small models on four variables, each stored with the statements that hold in it.

`catalogue.json` lists the models from the smallest to the largest. A model's structure under a relation is an integer
with one bit for each of the 24 elementary statements, in the order of `ELEMENTARY_STATEMENTS`.
"""

import json
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from importlib.resources import files
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.certificates.facts import SUPPORT, Fact, make_fact
from pipeline.prover.exact_model import ExactModel
from pipeline.prover.problem import Problem, iter_elementary_facts, iter_elementary_parts

CATALOGUE_LETTERS = "abcd"
CATALOGUE_LETTER_COUNT = len(CATALOGUE_LETTERS)
STORED_RELATIONS = ("factorizes", "non_interactive", "rectangular")
ELEMENTARY_STATEMENTS = tuple(iter_elementary_facts("", CATALOGUE_LETTERS))
_STATEMENT_BITS = {fact: 1 << index for index, fact in enumerate(ELEMENTARY_STATEMENTS)}
_PERMUTATIONS = tuple(permutations(CATALOGUE_LETTERS))
# On Bayesian models `independent` equals `factorizes`. A model that violates rectangularity violates `support`.
_STORED_AS = {"independent": "factorizes", SUPPORT: "rectangular"}


def compute_structure(model: ExactModel, relation: str) -> int:
    """Return the elementary statements that hold in a model on CATALOGUE_LETTERS."""
    return sum(bit for fact, bit in _STATEMENT_BITS.items() if model.satisfies(fact.with_relation(relation)))


def rename_fact(fact: Fact, old_letters: Iterable[str], new_letters: Iterable[str]) -> Fact:
    names = dict(zip(old_letters, new_letters))
    return make_fact(fact.relation, *(map(names.__getitem__, part) for part in (fact.x, fact.y, fact.z)))


@cache
def compute_permuted_masks(fact: Fact) -> NDArray[np.int32]:
    """Return the bits of a statement about CATALOGUE_LETTERS under each of the 24 permutations of those letters."""
    parts = list(iter_elementary_parts(fact.with_relation("")))
    return np.array(
        [
            sum(_STATEMENT_BITS[rename_fact(part, CATALOGUE_LETTERS, order)] for part in parts)
            for order in _PERMUTATIONS
        ],
        np.int32,
    )


class Catalogue:
    """The models, and their structures as arrays of shape (models,)."""

    def __init__(self, entries: Sequence[dict[str, Any]]) -> None:
        self.entries = entries
        self.is_bayesian = np.array([" " not in "".join(entry["sets"]) for entry in entries])
        self._structures = dict(zip(STORED_RELATIONS, np.array([entry["structures"] for entry in entries], np.int32).T))
        self._models: dict[int, ExactModel] = {}

    def get_structures(self, relation: str) -> NDArray[np.int32]:
        return self._structures[_STORED_AS.get(relation, relation)]

    def load_model(self, index: int) -> ExactModel:
        """A set is stored as its points, separated by spaces. A point has one digit for each variable."""
        if index not in self._models:
            entry = self.entries[index]
            sets = ([tuple(map(int, point)) for point in text.split()] for text in entry["sets"])
            self._models[index] = ExactModel.from_weighted_sets(CATALOGUE_LETTERS, zip(sets, entry["weights"]))
        return self._models[index]

    def mask_satisfying(self, fact: Fact, letters: Sequence[str]) -> NDArray[np.bool_]:
        """Return where a fact about `letters` holds, as an array of shape (models, permutations)."""
        masks = compute_permuted_masks(rename_fact(fact.with_relation(""), letters, CATALOGUE_LETTERS))
        return self.get_structures(fact.relation)[:, None] & masks == masks


@cache
def load_catalogue() -> Catalogue:
    return Catalogue(json.loads(files(__package__).joinpath("catalogue.json").read_bytes()))


@lru_cache(maxsize=8)
def _mask_premises(premises: tuple[Fact, ...], letters: tuple[str, ...], needs_bayesian: bool) -> NDArray[np.bool_]:
    catalogue = load_catalogue()
    mask = np.repeat((catalogue.is_bayesian | (not needs_bayesian))[:, None], len(_PERMUTATIONS), axis=1)
    for premise in premises:
        mask &= catalogue.mask_satisfying(premise, letters)
    return mask


def _mask_counterexamples(problem: Problem, fact: Fact) -> NDArray[np.bool_]:
    satisfies_premises = _mask_premises(problem.premises, problem.letters, "independent" in problem.relations)
    return satisfies_premises & ~load_catalogue().mask_satisfying(fact, problem.letters)


def is_in_catalogue_range(problem: Problem) -> bool:
    return len(problem.letters) <= CATALOGUE_LETTER_COUNT and "separated" not in problem.relations


def list_unrefuted_facts(problem: Problem, facts: list[Fact]) -> list[Fact]:
    """Drop the facts that a catalogue model shows not to follow from the premises."""
    if not is_in_catalogue_range(problem):
        return facts
    return [fact for fact in facts if not _mask_counterexamples(problem, fact).any()]


def search_catalogue(problem: Problem, level: int) -> None:
    """Repeatedly add the smallest of the models that violate the most open goals."""
    for _ in problem.goals:
        violation_counts = np.sum([_mask_counterexamples(problem, goal) for goal in problem.open_goals], axis=0)
        if not violation_counts.any():
            return
        index, permutation = divmod(int(violation_counts.argmax()), len(_PERMUTATIONS))
        columns = dict(zip(problem.letters, map(CATALOGUE_LETTERS.index, _PERMUTATIONS[permutation])))
        problem.add_counterexample(load_catalogue().load_model(index).select_columns(columns))
