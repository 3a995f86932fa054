"""The fingerprint of a user-defined study, which prevents changed code from extending stored results.

A fingerprint maps the name of each of the user's files to its text, and "definition" to a text with two sections.
The first lists the functions and values that the study refers to. The second, after `_VERSION_MARKER`, has the state
of callable instances and bound methods, and the code that only they refer to.

Objects of this package appear by their public name or by their content, so refactoring the package changes no
fingerprint. Fingerprints that release 0.2.0 stored have only the first section, and contain internal names.
"""

import difflib
import dis
import hashlib
import importlib
import inspect
import json
import linecache
import re
import textwrap
import types
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from pipeline.config.user_code import (
    DATA_TYPES,
    Reference,
    contains_callable,
    get_wrapped_function,
    is_library_code,
    is_package_object,
    is_user_callable,
    iter_reachable,
)
from pipeline.evaluation.claims import Claim
from pipeline.evaluation.study import Study
from pipeline.storage.records import serialize_claim

DEFINITION_KEY = "definition"
_VERSION_MARKER = "# Fingerprint version 2"
_PUBLIC_MODULES = (
    "pipeline.batch",
    "pipeline.belief.operators",
    "pipeline.belief.batch",
    "pipeline.probability.batch",
    "pipeline.errors",
    "pipeline",
)
_SCALAR = bool | int | float | str | None
_COLLECTION = (list, tuple, set, frozenset, dict)
_MAX_LITERAL_LENGTH = 200
_MAX_DIFF_LINES = 40


class Definition(NamedTuple):
    text: str
    files: dict[str, str]  # the text of each file that defines one of the functions, by path
    package_references: frozenset[str]  # the names for whose values release 0.2.0 stored our internal names


def build_definition(study: Any) -> Definition:
    """Describe the functions and values that a decorated function or a `Study` refers to."""
    visited: dict[tuple[str, int], Any] = {}
    package_references: set[str] = set()
    references = list(iter_reachable([("study", study)], visited))
    paragraphs = [_describe_reference(name, value, package_references) for name, value in references]
    paragraphs.append(_VERSION_MARKER)
    while references:
        code_in_state: list[Reference] = []
        paragraphs += [_describe_state(name, value, code_in_state) for name, value in references]
        references = list(iter_reachable(code_in_state, visited))
        paragraphs += [_describe_reference(name, value, set()) for name, value in references]
    functions = (value for value in visited.values() if inspect.isfunction(value) and is_user_callable(value))
    paths = {function.__code__.co_filename for function in functions}
    return Definition(
        text="\n\n".join(filter(None, dict.fromkeys(paragraphs))) + "\n",
        files={path: "".join(linecache.getlines(path)) for path in paths},
        package_references=frozenset(package_references),
    )


def diff_fingerprints(stored: Mapping[str, str], current: Mapping[str, str], package_references: frozenset[str]) -> str:
    """Return a unified diff of the first entry that differs, or "" if the study is unchanged."""
    if _VERSION_MARKER not in stored.get(DEFINITION_KEY, _VERSION_MARKER).splitlines():
        stored = _reduce_to_version_1(stored, package_references)
        current = _reduce_to_version_1(current, package_references)
    for name in {**stored, **current}:
        if stored.get(name) != current.get(name):
            before, after = stored.get(name, "").splitlines(), current.get(name, "").splitlines()
            lines = difflib.unified_diff(before, after, f"{name}, as stored", f"{name}, now", n=2, lineterm="")
            return "\n".join(islice(lines, _MAX_DIFF_LINES)) or f"{name} differs"
    return ""


def _reduce_to_version_1(fingerprint: Mapping[str, str], package_references: frozenset[str]) -> dict[str, str]:
    """Keep only the lines that release 0.2.0 and this release write identically for an unchanged study."""
    first_section = fingerprint.get(DEFINITION_KEY, "").partition(f"\n{_VERSION_MARKER}\n")[0]
    omitted_prefixes = tuple(f"{name} = <" for name in package_references)
    lines = [line for line in first_section.splitlines() if line and not line.startswith(omitted_prefixes)]
    return {**fingerprint, DEFINITION_KEY: "\n".join(lines)}


def _describe_reference(name: str, value: Any, package_references: set[str]) -> str:
    """Return the paragraph for one reference. Add `name` to `package_references` if 0.2.0 described it differently."""
    if isinstance(value, types.ModuleType):
        return f"{name} = <module {value.__name__}>"
    if is_library_code(value) and is_package_object(value):
        public_name = _find_public_name(value, name)
        if public_name != _get_name(value):
            package_references.add(name)
        return f"{name} = <{public_name or 'pipeline'}>"
    if is_library_code(value):
        return f"{name} = <{_get_name(value)}>"
    if isinstance(value, types.FunctionType | type):
        return _get_source(name, value)
    if isinstance(value, _SCALAR) and len(repr(value)) < _MAX_LITERAL_LENGTH:
        return f"{name} = {value!r}"
    if _has_separate_references(value):
        return ""
    if name.endswith(".model_config"):  # pydantic copies it from our base class into the user's subclass
        package_references.add(name)
        return ""
    encoder = _ValueEncoder()
    digest = _hash_text(encoder.encode(value))
    if encoder.has_package_objects:
        package_references.add(name)
    return f"{name} = <{'object' if is_package_object(value) else type(value).__name__} with the digest {digest}>"


def _describe_state(name: str, value: Any, code: list[Reference]) -> str:
    """Return the state that `_describe_reference` omits, if any. Append the user code that it contains to `code`."""
    if not _is_bound_method(value):
        is_code = is_library_code(value) or isinstance(value, types.FunctionType | type)
        if is_code or _has_separate_references(value):
            return ""
    encoder = _StateEncoder(code=code)
    text = encoder.encode(value)
    if not encoder.has_omitted_state:
        return ""
    return f"{name} = {text}" if len(text) < _MAX_LITERAL_LENGTH else f"{name} = <state {_hash_text(text)}>"


def _has_separate_references(value: Any) -> bool:
    """Return whether `iter_reachable` yields the parts of this value, so that it needs no paragraph itself."""
    return bool(get_wrapped_function(value)) or isinstance(value, partial | Study) or contains_callable(value)


def _is_bound_method(value: Any) -> bool:
    """Return whether a value is a method that is bound to data, or to a user's object or class."""
    if not isinstance(value, types.MethodType | types.BuiltinMethodType):
        return False
    owner = value.__self__
    return isinstance(owner, DATA_TYPES) or not is_library_code(owner if isinstance(owner, type) else type(owner))


def _get_name(value: Any) -> str:
    return getattr(value, "__name__", type(value).__name__)


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _find_public_name(value: Any, variable_name: str = "") -> str | None:
    """Return the name under which this package exports a function or class, or None if it is internal."""
    for name in (variable_name, _get_name(value)):
        if any(getattr(importlib.import_module(module), name, None) is value for module in _PUBLIC_MODULES):
            return name
    return None


def _get_source(name: str, value: types.FunctionType | type) -> str:
    with suppress(OSError, TypeError):
        declaration = getattr(value, "declaration", None)
        if declaration and declaration.file and inspect.isfunction(value) and not hasattr(value, "__wrapped__"):
            # Use the text from the time of decoration, because the file may have been edited since.
            lines = declaration.file.splitlines(keepends=True)[value.__code__.co_firstlineno - 1 :]
            return textwrap.dedent("".join(inspect.getblock(lines))).rstrip()
        return textwrap.dedent(inspect.getsource(value)).rstrip()
    return f"{name}: {_format_bytecode(value.__code__)}" if inspect.isfunction(value) else f"class {name}"


def _format_bytecode(code: types.CodeType) -> str:
    """Describe a function that has no source text, because it was typed at a prompt."""
    return " ".join(
        _format_bytecode(step.argval) if inspect.iscode(step.argval) else f"{step.opname} {step.argrepr}"
        for step in dis.get_instructions(code)
    )


@dataclass
class _ValueEncoder:
    """Encodes data as text that is equal in every process, whatever the order of sets or the addresses of objects."""

    has_package_objects: bool = False

    def encode(self, value: Any, ancestors: tuple[int, ...] = ()) -> str:
        if isinstance(value, _SCALAR):
            return repr(value)
        if is_package_object(value) and not isinstance(value, _COLLECTION):
            self.has_package_objects = True
            return _encode_package_object(value)
        if id(value) in ancestors or type(value) is object or callable(value):
            return _get_name(value)
        ancestors = (*ancestors, id(value))
        if isinstance(value, _COLLECTION):
            items = value.items() if isinstance(value, dict) else value
            texts = [self.encode(item, ancestors) for item in items]
            return f"[{', '.join(sorted(texts) if isinstance(value, set | frozenset) else texts)}]"
        if not is_library_code(type(value)) and hasattr(value, "__dict__"):
            return type(value).__name__ + self.encode(vars(value), ancestors)
        if isinstance(value, np.ndarray) or type(value).__module__.startswith("pandas"):  # their repr omits values
            from dask.tokenize import tokenize

            return str(tokenize(value))
        return _remove_addresses(repr(value))


@dataclass
class _StateEncoder(_ValueEncoder):
    """Also encodes callable instances, bound methods and slots, and collects the user code that it encounters."""

    code: list[Reference] = field(default_factory=list)
    has_omitted_state: bool = False  # whether the value has state that `_ValueEncoder` omits

    def encode(self, value: Any, ancestors: tuple[int, ...] = ()) -> str:
        if isinstance(value, _SCALAR) or id(value) in ancestors:
            return super().encode(value, ancestors)
        path = (*ancestors, id(value))
        if _is_bound_method(value):
            self.has_omitted_state = True
            self._collect_code(getattr(value, "__func__", None))
            return f"{self.encode(value.__self__, path)}.{_get_name(value)}"
        if isinstance(value, partial):
            self.has_omitted_state = True
            return "partial" + self.encode((value.func, value.args, value.keywords), path)
        if isinstance(value, type) or is_library_code(type(value)):
            self._collect_code(value)
            return super().encode(value, ancestors)
        self._collect_code(type(value))
        if isinstance(value, _COLLECTION):
            return super().encode(value, ancestors)
        self.has_omitted_state |= callable(value) or hasattr(value, "__slots__")
        attributes = (f"{key}={self.encode(member, path)}" for key, member in _get_attributes(value).items())
        return f"{type(value).__name__}({', '.join(attributes)})"

    def _collect_code(self, value: Any) -> None:
        if is_user_callable(value):
            self.code.append((_get_name(value), value))


def _get_attributes(instance: Any) -> dict[str, Any]:
    """Return an instance's attributes and slots, without the cached properties that calls may have filled in."""
    attributes = dict(getattr(instance, "__dict__", {}))
    for cls in type(instance).__mro__:
        for key, member in vars(cls).items():
            if isinstance(member, cached_property):
                attributes.pop(key, None)
            elif inspect.ismemberdescriptor(member) and not key.startswith("__") and hasattr(instance, key):
                attributes[key] = getattr(instance, key)
    return attributes


def _encode_package_object(value: Any) -> str:
    """Encode an object of this package without the names of its module, class or fields."""
    if callable(value):
        return _find_public_name(value) or "pipeline"
    if isinstance(value, Claim):
        return json.dumps(serialize_claim(value), sort_keys=True, default=str)
    return re.sub(r"[\w.]+(?=[(=])|<[^<>]*>", "", repr(value))


def _remove_addresses(text: str) -> str:
    return re.sub(r" at 0x[0-9a-fA-F]+", "", text)
