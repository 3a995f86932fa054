"""Named variables with their states."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import product
from numbers import Integral
from typing import TypeVar

from pipeline.errors import InputError, format_suggestion
from pipeline.utils.arguments import MAPPING, validate_arguments
from pipeline.utils.introspection import hide_attributes

Point = tuple[str, ...]
T = TypeVar("T")


def normalize_name(name: object) -> str:
    """Convert a name to text in Unicode normal form C, without surrounding whitespace."""
    return unicodedata.normalize("NFC", str(name)).strip()


def normalize_names(names: object) -> tuple[str, ...]:
    """Convert one name, or an iterable of names, to a tuple of normalized names."""
    if isinstance(names, str) or not hasattr(names, "__iter__"):
        return (normalize_name(names),)
    return tuple(map(normalize_name, names))


def validate_ordered(items: T, subject: str) -> T:
    """Return `items`, but reject a set, because its order changes from one process to the next."""
    if isinstance(items, set | frozenset) and len(items) > 1:
        raise InputError(f"{subject} must be in order, but a set is unordered; use a list")
    return items


def validate_names(names: object, subject: str) -> tuple[str, ...]:
    """Return the normalized names, which must be unique and printable. `subject` starts the error message."""
    normalized = normalize_names(names)
    for name in normalized:
        if not name or not (name.isprintable() or _is_single_line_text(name)):
            raise InputError(f"{subject} include {name!r}, but a name must be visible text on one line")
    if len(set(normalized)) < len(normalized):
        duplicate, _ = Counter(normalized).most_common(1)[0]
        raise InputError(f"{subject} include {duplicate!r} twice")
    return normalized


def _is_single_line_text(name: str) -> bool:
    """Test that a name has no control character, surrogate, line separator or paragraph separator."""
    return all(unicodedata.category(character) not in ("Cc", "Cs", "Zl", "Zp") for character in name)


def get_variable_indices(index: Mapping[str, int], names: Iterable[str]) -> list[int]:
    """Return the index of each named variable, and raise InputError for an unknown name."""
    try:
        return [index[name] for name in names]
    except KeyError as error:
        name = error.args[0]
        raise InputError(f"there is no variable {name!r}{format_suggestion(name, index)}") from None


@lru_cache(maxsize=4)
def make_default_names(count: int) -> tuple[str, ...]:
    """Return X1, X2, …, the variable names of generated models in stored results and in exported files."""
    return tuple(f"X{i + 1}" for i in range(count))


def _parse_states(name: str, states: object) -> tuple[str, ...]:
    """Return the state names of a variable, given as an iterable or as their number."""
    subject = f"the states of {name!r}"
    return validate_names(range(states) if isinstance(states, Integral) else validate_ordered(states, subject), subject)


@hide_attributes("decode_point", "encode_point", "from_sizes", "get_state_index")
class Frame(Mapping[str, tuple[str, ...]]):
    """An ordered mapping from variables to their states.

    A *point* of the frame is a combination of one state for each variable.

    Parameters
    ----------
    variables : mapping
        For each variable's name, a list of its states, or their number n for the states "0" to "n-1".

    Attributes
    ----------
    names : tuple of str
        The names of the variables.
    states : tuple of tuple of str
        The states of each variable.
    sizes : tuple of int
        The number of states of each variable.
    index : dict
        The position of each variable in `names`.

    Examples
    --------
    >>> frame = Frame({"rain": ["no", "yes"], "die": 3})
    >>> frame["die"], frame.sizes
    (('0', '1', '2'), (2, 3))
    """

    @validate_arguments(variables=MAPPING)
    def __init__(self, variables: Mapping[str, Iterable[object] | int]) -> None:
        if not hasattr(variables, "values"):
            raise InputError("the variables must map each name to its states, like {'rain': ['no', 'yes']}")
        names = validate_names(variables, "the variables")
        self._set_attributes(names, tuple(map(_parse_states, names, variables.values())))
        if 0 in self.sizes:
            raise InputError(f"the variable {self.names[self.sizes.index(0)]!r} has no states")

    def _set_attributes(self, names: tuple[str, ...], states: tuple[tuple[str, ...], ...]) -> None:
        self.names = names
        self.states = states
        self.sizes = tuple(map(len, states))
        self.index = {name: i for i, name in enumerate(names)}

    @classmethod
    def from_sizes(cls, sizes: Iterable[int]) -> "Frame":
        """Create the frame of a generated model, whose variables X1, X2, … have these numbers of states."""
        counts = list(map(int, sizes))
        return cls(dict(zip(make_default_names(len(counts)), counts)))

    def __getitem__(self, name: str) -> tuple[str, ...]:
        return self.states[self.index[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"Frame({dict(self)})"

    @validate_arguments()
    def select_variables(self, names: object) -> "Frame":
        """Return the frame of some of the variables.

        Parameters
        ----------
        names : str or iterable of str
            The variables, in the order that the result should have.

        Returns
        -------
        Frame
        """
        selected = validate_names(names, "the variables")
        if (
            isinstance(names, tuple)
            and selected
            and selected[0] not in self.index
            and normalize_name(names) in self.index
        ):
            selected = (normalize_name(names),)  # one variable that is named by a tuple, as in a dynamic network
        frame = Frame.__new__(Frame)  # the states are validated already
        frame._set_attributes(
            selected, tuple([self.states[index] for index in get_variable_indices(self.index, selected)])
        )
        return frame

    def iter_points(self) -> Iterator[Point]:
        """Iterate over all points, with the last variable changing fastest."""
        return product(*self.states)

    def get_state_index(self, variable_index: int, state: str) -> int:
        """Return the index of a state among the states of a variable."""
        states = self.states[variable_index]
        if state not in states:
            raise InputError(f"{self.names[variable_index]!r} has no state {state!r}{format_suggestion(state, states)}")
        return states.index(state)

    def encode_point(self, point: object) -> int:
        """Return the index of a point, given as its states in order or as a mapping from variables to states."""
        if hasattr(point, "items"):  # a mapping, or a row of a data frame
            state_by_name = {normalize_name(name): state for name, state in point.items()}
            get_variable_indices(self.index, state_by_name)  # rejects unknown variables
            point = [state_by_name[name] for name in self.names if name in state_by_name]
        states = normalize_names(validate_ordered(point, "the states of a point"))
        if len(states) != len(self):
            raise InputError(f"({', '.join(states)}) must name one state for each of ({', '.join(self.names)})")
        point_index = 0
        for variable_index, state in enumerate(states):
            point_index = point_index * self.sizes[variable_index] + self.get_state_index(variable_index, state)
        return point_index

    def decode_point(self, point_index: int) -> Point:
        """Return the point with this index. The last variable changes fastest."""
        reversed_point = []
        for states in reversed(self.states):
            point_index, state_index = divmod(point_index, len(states))
            reversed_point.append(states[state_index])
        return tuple(reversed(reversed_point))
