"""Finding the modules, functions and values that a user-defined study depends on.

The order and the names of the references determine the text of stored fingerprints, so they must not change.
"""

import dis
import inspect
import linecache
import re
import sys
import types
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from importlib.util import resolve_name
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np

import pipeline
from pipeline.evaluation.study import Study

Reference = tuple[str, Any]  # a name and its value
DATA_TYPES = (str, Number, list, tuple, set, frozenset, dict, np.ndarray)
_LIBRARY_DIRECTORIES = [Path(sys.prefix, "lib"), Path(sys.base_prefix, "lib"), Path(pipeline.__file__).parent]


def is_user_file(file: str | None, directory: Path) -> bool:
    """Return whether a file is Python source under `directory` that is not part of an installed library."""
    path = Path(file or "")
    is_installed = "site-packages" in path.parts or any(map(path.is_relative_to, _LIBRARY_DIRECTORIES))
    return path.suffix == ".py" and path.is_relative_to(directory) and not is_installed


def get_file(module: types.ModuleType | None) -> str | None:
    return getattr(module, "__file__", None)


def _is_user_module(module: types.ModuleType) -> bool:
    file = get_file(module)
    return module.__name__ == "__main__" or is_user_file(file, Path(Path(file or "").anchor))


def _get_module(value: Any) -> types.ModuleType | None:
    return value if isinstance(value, types.ModuleType) else sys.modules.get(str(getattr(value, "__module__", "")))


def is_package_object(value: Any) -> bool:
    """Return whether a value is a function or class of this package, or an instance of such a class."""
    return str(getattr(value, "__module__", "")).partition(".")[0] == pipeline.__name__


def is_library_code(value: Any) -> bool:
    """Return whether a value is a module, or a function or class of a library, including this package."""
    if isinstance(value, types.ModuleType):
        return True
    if isinstance(value, partial) or not callable(value) or hasattr(value, "declaration"):
        return False
    module = _get_module(value)
    return is_package_object(value) or (module is not None and not _is_user_module(module))


def is_user_callable(value: Any) -> bool:
    return callable(value) and not is_library_code(value)


def get_wrapped_function(value: Any) -> Any:
    """Return the function inside a decorator or a property, or None."""
    if isinstance(value, property):
        return value.fget
    if isinstance(value, cached_property):
        return value.func
    return getattr(value, "__wrapped__", None)


def contains_callable(value: Any) -> bool:
    """Return whether a value is a list, tuple or dict with a callable element."""
    if isinstance(value, dict):
        return any(map(callable, value.values()))
    return isinstance(value, list | tuple) and any(map(callable, value))


def find_user_modules(study: Any, defining_module: types.ModuleType | None) -> list[types.ModuleType]:
    """Return the module that defines a study, and the user's other modules that it depends on.

    A script or a notebook contains more than the study, such as the call that runs it. So it is not returned itself,
    and only the study's references are followed.
    """
    directory = _get_import_root(defining_module)
    modules: dict[str, types.ModuleType] = {}
    pending = [value for _, value in iter_reachable([("study", study)], {})]
    is_importable = defining_module is not None and defining_module.__name__ != "__main__"
    if defining_module and is_importable and any(value is study for value in vars(defining_module).values()):
        modules[defining_module.__name__] = defining_module
        pending += _list_imports(defining_module)
    while pending:
        module = _get_module(pending.pop())
        if module is None or module is defining_module or module.__name__ in (*modules, "__main__"):
            continue
        if is_user_file(get_file(module), directory):
            modules[module.__name__] = module
            pending += _list_imports(module)
    return [module for _, module in sorted(modules.items()) if get_file(module)]


def _get_import_root(module: types.ModuleType | None) -> Path:
    """Return the directory that contains the module's top-level package; for a notebook, the working directory."""
    if module is None or not (file := get_file(module)):
        return Path.cwd()
    path = Path(file).absolute()
    return path.parents[module.__name__.count(".") + (path.stem == "__init__")]


def _list_imports(module: types.ModuleType) -> list[Any]:
    """Return a module's globals, and the modules in its `from` imports: an imported number does not name its module."""
    text = "".join(linecache.getlines(get_file(module) or ""))
    names = re.findall(r"^\s*from\s+([\w.]+)\s+import", text, re.M)
    names = [resolve_name(name, module.__package__) for name in names if module.__package__ or name[0] != "."]
    return [*vars(module).values(), *(sys.modules[name] for name in names if name in sys.modules)]


def iter_reachable(roots: Iterable[Reference], visited: dict[tuple[str, int], Any]) -> Iterator[Reference]:
    """Yield the roots and everything that they refer to, breadth first. Library code is yielded but not entered.

    `visited` holds on to each value, so that its `id` is not reused.
    """
    queue = list(roots)
    for name, value in queue:
        if (name, id(value)) not in visited:
            visited[name, id(value)] = value
            yield name, value
            if not is_library_code(value):
                queue += _iter_references(name, value)


def _iter_references(name: str, value: Any) -> Iterator[Reference]:
    """Yield what a value refers to directly."""
    if isinstance(value, types.FunctionType):
        yield from _iter_function_references(value)
    elif isinstance(value, type):
        yield from _iter_class_references(value)
    elif isinstance(value, partial):
        yield name, value.func
        yield name, (*value.args, value.keywords)
    elif wrapped := get_wrapped_function(value):
        yield name, wrapped
    elif isinstance(value, Study):
        yield from _get_study_fields(value).items()
    elif contains_callable(value):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        yield from ((f"{name}[{key!r}]", element) for key, element in items)
    elif not is_library_code(type(value)):
        yield type(value).__name__, type(value)


def _get_study_fields(study: Study) -> dict[str, Any]:
    """Map the names that stored fingerprints use to the fields of a study."""
    return {
        "name": study.name,
        "models": study.models,
        "examine": study.examine,
        "claims": study.claims,
        "about": study.about,
        "keys": study.keys,
        "generator": study.generator,
        "columns": study.columns,
        "describes": study.describes,
        "version": study.version,
        "accept": study.accept,
        "fractions": study.fractions,
        "rng": study.rng,
        "repeats": study.repeats,
    }


def _iter_class_references(cls: type) -> Iterator[Reference]:
    """Yield a class's bases, methods and public data attributes."""
    for base in cls.__bases__:
        yield base.__name__, base
    for key, member in vars(cls).items():
        is_public_data = not key.startswith("_") and isinstance(member, DATA_TYPES)
        if get_wrapped_function(member) or inspect.isfunction(member) or is_public_data:
            yield f"{cls.__name__}.{key}", member


def _iter_function_references(function: types.FunctionType) -> Iterator[Reference]:
    """Yield the globals, attributes of user modules, closure variables, defaults and claims of a function."""
    attributes = list(_iter_operands(function.__code__, ("LOAD_ATTR", "LOAD_METHOD")))
    for name in _iter_operands(function.__code__, ("LOAD_GLOBAL", "LOAD_NAME")):
        if name in function.__globals__:
            value = function.__globals__[name]
            yield name, value
            if isinstance(value, types.ModuleType) and _is_user_module(value):
                yield from ((f"{name}.{key}", vars(value)[key]) for key in attributes if key in vars(value))
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with suppress(ValueError):  # the cell is still empty
            yield name, cell.cell_contents
    for parameter in inspect.signature(function, follow_wrapped=False).parameters.values():
        if parameter.default is not parameter.empty:
            yield parameter.name, parameter.default
    if declaration := getattr(function, "declaration", None):
        yield from ((claim.name, f"{claim.kind}: {claim.text}") for claim in declaration.claims)


def _iter_operands(code: types.CodeType, operations: tuple[str, ...]) -> Iterator[str]:
    """Yield the operand of each bytecode instruction with one of these names, including those of nested functions."""
    yield from (instruction.argval for instruction in dis.get_instructions(code) if instruction.opname in operations)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _iter_operands(constant, operations)
