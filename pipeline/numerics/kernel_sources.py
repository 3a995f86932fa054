"""The source files that determine the machine code of a kernel, and their digests."""

import ast
import hashlib
import os
import re
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from typing import NamedTuple

from pipeline.utils.digest import PACKAGE_DIRECTORY, PACKAGE_NAME

# No code of these modules is compiled into a kernel. The compiler options of `jit` are in the cache key by value.
_EXCLUDED_MODULES = {PACKAGE_NAME, f"{__package__}.jit"}
# Parsing every module would delay each start, so module-level imports are found by a pattern.
_IMPORT_PATTERN = re.compile(r"^(?:from ([\w.]+) import (\([^)]*|.*)|import (.*))", re.MULTILINE)


class _Module(NamedTuple):
    source: bytes
    imports: list[str]  # absolute names; some are not modules


def _iter_imported_names(source: str, package: str) -> Iterator[str]:
    """Yield the absolute name of everything that `source`, a module of `package`, may import."""
    for from_module, from_names, plain_modules in _IMPORT_PATTERN.findall(source):
        yield from re.findall(r"[\w.]+", plain_modules)
        if from_module:
            parent = resolve_name(from_module, package)
            yield parent
            yield from (f"{parent}.{name}" for name in re.findall(r"\w+", from_names))


@cache
def _read_module(name: str) -> _Module | None:
    """Read a module of the package. Return None for any other name."""
    top_level_name, *parts = name.split(".")
    if top_level_name != PACKAGE_NAME or name in _EXCLUDED_MODULES:
        return None
    stem = os.path.join(PACKAGE_DIRECTORY, *parts)
    for path, package in ((f"{stem}.py", name.rpartition(".")[0]), (f"{stem}/__init__.py", name)):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                source = file.read()
            return _Module(source, list(_iter_imported_names(source.decode(), package)))
    return None


@cache
def collect_sources(module_name: str) -> dict[str, bytes]:
    """Return the source of a module and of each package module that it imports, directly or not, by name."""
    sources: dict[str, bytes] = {}
    pending_names = [module_name]
    while pending_names:
        name = pending_names.pop()
        if name not in sources and (module := _read_module(name)):
            sources[name] = module.source
            pending_names += module.imports
    return dict(sorted(sources.items()))


@cache
def hash_text(source: bytes) -> str:
    return hashlib.sha256(source).hexdigest()


@cache
def hash_syntax_tree(source: bytes) -> str:
    """Hash a module without its comments, docstrings and formatting."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return hashlib.sha256(ast.dump(tree).encode()).hexdigest()
