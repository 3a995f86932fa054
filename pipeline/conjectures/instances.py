"""The instances of a formula. An instance assigns variables to each letter."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import comb, perm
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.conjectures.formula import Formula
from pipeline.utils.limits import check_memory_limit, format_magnitude
from pipeline.variables.batch import StatementBatch
from pipeline.variables.statement import Statement, join_names

LetterValues = dict[str, list[str]]  # the names of the variables of each letter

_MAX_INT64_VARIABLES = 31  # with more variables, masks and codes are Python integers
_SMALL_ENTRY_BYTES = 10**7  # the cache keeps 64 entries below this size, and 4 larger ones


def _get_mask_dtype(variable_count: int) -> type:
    return np.int64 if variable_count <= _MAX_INT64_VARIABLES else object


def encode_statements(x: NDArray[Any], y: NDArray[Any], z: NDArray[Any], variable_count: int) -> NDArray[Any]:
    """Return an integer code for each statement from its bit masks. x ⊥ y | z and y ⊥ x | z have the same code."""
    return (np.minimum(x, y) | z) << variable_count | np.maximum(x, y) | z


def decode_statements(codes: NDArray[Any], variable_count: int) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Return the bit masks x, y and z of each code."""
    xz = codes >> variable_count
    yz = codes & (1 << variable_count) - 1
    return xz & ~yz, yz & ~xz, xz & yz


def compute_statement_codes(statements: StatementBatch, variable_count: int) -> NDArray[Any]:
    """Return the code of each statement. All models must share `statements`."""
    dtype = _get_mask_dtype(variable_count)
    bits = np.ones(1, dtype) << statements.members.astype(dtype)
    x, y, z = np.diff(np.append(0, np.cumsum(bits))[statements.bounds]).reshape(-1, 3).T
    return encode_statements(x, y, z, variable_count)


def flatten_letters(record: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of `record` whose entry "letters" is text or None, for a row of a data frame."""
    return record | {"letters": format_letters(record["letters"]) if record["letters"] else None}


def format_letters(letters: LetterValues) -> str:
    """Format the value of each letter, with braces around a set.

    >>> format_letters({"a": ["X1"], "B": ["X2", "X4"], "C": []})
    'a = X1, B = {X2, X4}, C = {}'
    """
    return ", ".join(
        f"{letter} = {join_names(names)}" if letter.islower() else f"{letter} = {{{join_names(names)}}}"
        for letter, names in letters.items()
    )


@dataclass(frozen=True, eq=False)
class Instances:
    """Instances of a formula, in increasing order of the number of variables that they use.

    letter_masks: (letters, instances), the bit mask of the variables of each letter
    codes: (statements,), the sorted codes of the distinct statements that occur in the instances
    atom_indices: (atoms, instances) int32, the index in `codes` of each atom of the formula
    """

    formula: Formula
    variable_count: int
    letter_masks: NDArray[Any]
    codes: NDArray[Any]
    atom_indices: NDArray[np.int32]

    def __len__(self) -> int:
        return self.letter_masks.shape[1]

    @cached_property
    def statements(self) -> StatementBatch:
        """The statements of `codes`."""
        masks = np.stack(decode_statements(self.codes, self.variable_count), axis=1).ravel()
        check_memory_limit(len(masks) * self.variable_count, f"{format_magnitude(len(self.codes))} statements")
        is_member = np.stack([(masks >> variable & 1).astype(bool) for variable in range(self.variable_count)], axis=1)
        offsets = np.append(0, np.cumsum(is_member.sum(axis=1)))
        return StatementBatch(np.nonzero(is_member)[1].astype(np.int32), offsets, len(self.codes))

    def get_letter_values(self, instance: int, names: Sequence[str]) -> LetterValues:
        """Return the variables of each letter in one instance."""
        masks = zip(self.formula.letters, self.letter_masks[:, instance].tolist())
        return {letter: [name for index, name in enumerate(names) if mask >> index & 1] for letter, mask in masks}

    def get_statements(self, instance: int, names: Sequence[str]) -> list[Statement]:
        """Return the statement of each atom of the formula in one instance."""
        values = self.get_letter_values(instance, names)
        return [
            Statement(*([name for letter in side for name in values[letter]] for side in (atom.x, atom.y, atom.z)))
            for atom in self.formula.atoms
        ]


def count_instances(formula: Formula, variable_count: int) -> int:
    """Return the number of ways to assign variables to the letters.

    >>> from pipeline.conjectures.standard import read_formula
    >>> count_instances(read_formula("a _|_ b | C"), 4), count_instances(read_formula("A _|_ B, D | C"), 6)
    (48, 5460)
    """
    if variable_count < formula.min_variable_count:
        return 0
    singleton_count = sum(letter.islower() for letter in formula.letters)
    set_count = len(formula.letters) - singleton_count
    nonempty_count = formula.min_variable_count - singleton_count
    # Each remaining variable goes to one set or to none. Inclusion-exclusion removes the cases with an empty set.
    terms = (
        (-1) ** k * comb(nonempty_count, k) * (set_count + 1 - k) ** (variable_count - singleton_count)
        for k in range(nonempty_count + 1)
    )
    return perm(variable_count, singleton_count) * sum(terms)


def enumerate_instances(formula: Formula, variable_count: int) -> Instances:
    """Return all instances of `formula`. Raise TooLarge if they exceed the memory limit.

    >>> from pipeline.conjectures.standard import read_formula
    >>> instances = enumerate_instances(read_formula("a _|_ b | C"), 3)
    >>> len(instances), instances.get_letter_values(11, "uvw")
    (12, {'a': ['w'], 'b': ['v'], 'C': ['u']})
    """
    instance_count = min(count_instances(formula, variable_count), 10**300)
    mask_bytes = 8 if variable_count <= _MAX_INT64_VARIABLES else 40 + variable_count // 8
    byte_count = instance_count * (mask_bytes * (2 * len(formula.letters) + 4) + 4 * len(formula.atoms))
    check_memory_limit(
        byte_count, f"the {format_magnitude(instance_count)} instances of the formula on {variable_count:,} variables"
    )
    cached_builder = _build_small_instances if byte_count < _SMALL_ENTRY_BYTES else _build_large_instances
    return cached_builder(formula, variable_count)


def _build_all_instances(formula: Formula, variable_count: int) -> Instances:
    return _build_instances(formula, variable_count, _enumerate_letter_masks(formula, variable_count))


_build_small_instances = lru_cache(maxsize=64)(_build_all_instances)
_build_large_instances = lru_cache(maxsize=4)(_build_all_instances)


def make_single_instance(formula: Formula, letters: LetterValues, names: Sequence[str]) -> Instances:
    """Return the instance `letters`, restricted to `names`. The result is empty if a required letter becomes empty."""
    masks = {
        letter: sum(1 << index for index, name in enumerate(names) if name in letters[letter])
        for letter in formula.letters
    }
    is_valid = all(mask or letter in formula.optional_letters for letter, mask in masks.items())
    column: NDArray[Any] = np.array(list(masks.values()), _get_mask_dtype(len(names)))[:, None]
    return _build_instances(formula, len(names), column if is_valid else column[:, :0])


def _build_instances(formula: Formula, variable_count: int, letter_masks: NDArray[Any]) -> Instances:
    def compute_union(letters: tuple[str, ...]) -> NDArray[Any]:
        return letter_masks[[formula.letters.index(letter) for letter in letters]].sum(axis=0)

    codes_by_atom = []
    atom_indices = np.empty((len(formula.atoms), letter_masks.shape[1]), np.int32)
    for atom, indices in zip(formula.atoms, atom_indices):
        codes = encode_statements(compute_union(atom.x), compute_union(atom.y), compute_union(atom.z), variable_count)
        atom_codes, indices[:] = np.unique(codes, return_inverse=True)
        codes_by_atom.append(atom_codes)
    codes = np.unique(np.concatenate(codes_by_atom))
    for atom_codes, indices in zip(codes_by_atom, atom_indices):
        indices[:] = codes.searchsorted(atom_codes)[indices]
    return Instances(formula, variable_count, letter_masks, codes, atom_indices)


def _enumerate_letter_masks(formula: Formula, variable_count: int) -> NDArray[Any]:
    """Assign each variable in turn to one letter or to none, keeping enough for the required letters."""
    letters = formula.letters
    initial_count = int(variable_count >= formula.min_variable_count)
    masks: NDArray[Any] = np.zeros((len(letters), initial_count), _get_mask_dtype(variable_count))
    used_counts = np.zeros(initial_count, np.int32)
    is_required = np.array([letter not in formula.optional_letters for letter in letters])
    for variable in range(variable_count):
        is_empty = masks == 0
        has_slack = is_empty[is_required].sum(axis=0) < variable_count - variable
        next_masks, next_counts = [masks[:, has_slack]], [used_counts[has_slack]]
        for index, letter in enumerate(letters):
            accepts = (is_empty[index] & is_required[index]) | (has_slack & letter.isupper())
            next_masks.append(masks[:, accepts])
            next_masks[-1][index] |= 1 << variable
            next_counts.append(used_counts[accepts] + 1)
        masks, used_counts = np.concatenate(next_masks, axis=1), np.concatenate(next_counts)
    return masks[:, np.lexsort((*masks[::-1], used_counts))]
