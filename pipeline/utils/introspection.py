"""Control over what `dir` and tab completion show of a public object."""

from collections.abc import Callable
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)


def hide_attributes(*names: str) -> Callable[[Class], Class]:
    """Return a class decorator that omits `names` from `dir` of an instance.

    Use it for attributes that other modules of the package need, but that are not part of the public API.

    >>> @hide_attributes("cache")
    ... class Model:
    ...     cache = size = 0
    >>> [name for name in dir(Model()) if not name.startswith("_")]
    ['size']
    """

    def decorate(cls: Any) -> Any:
        list_all_attributes = cls.__dir__
        cls.__dir__ = lambda self: [name for name in list_all_attributes(self) if name not in names]
        return cls

    return decorate
