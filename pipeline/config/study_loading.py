"""Loading the study that a config names, and pickling it so that workers run exactly the client's code."""

import importlib
import io
import linecache
import marshal
import pickle
import sys
import threading
import traceback
import types
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import cloudpickle

from pipeline.config.fingerprint import DEFINITION_KEY, build_definition, diff_fingerprints
from pipeline.config.user_code import find_user_modules, get_file, is_user_callable, is_user_file
from pipeline.errors import InputError, error_context, format_error, format_suggestion
from pipeline.evaluation.decorator import build_study
from pipeline.evaluation.study import Study
from pipeline.evaluation.tables import build_schemas
from pipeline.io.text import read_text
from pipeline.studies import STUDIES
from pipeline.variables.keys import normalize_word

_LOCK_TYPES = (type(threading.Lock()), type(threading.RLock()))
_MAX_TRACEBACK_LINES = 4
_import_lock = threading.RLock()  # loading changes sys.path, sys.modules and cloudpickle's registry temporarily


@dataclass(frozen=True)
class PackedStudy:
    """A pickled study. The fields other than `data` are empty for a built-in study."""

    data: bytes
    fingerprint: dict[str, str] = field(default_factory=dict)  # the fingerprint
    files: dict[str, str] = field(default_factory=dict)  # the text of each of the user's files, by path
    package_references: frozenset[str] = frozenset()  # see `fingerprint.Definition`

    @property
    def study(self) -> Study:
        return _deserialize_study(self.data)

    def format_error(self, error: BaseException) -> str:
        """Format an exception with the lines of the user's code that raised it."""
        return _format_error(error, self.files)

    def diff_source(self, stored_fingerprint: Mapping[str, str]) -> str:
        """Return a diff from a stored fingerprint to this study's, or "" if the study is unchanged."""
        return diff_fingerprints(stored_fingerprint, self.fingerprint, self.package_references)


class _StudyPickler(cloudpickle.Pickler):
    """Keeps the file names of code objects for error messages, and replaces caches and locks by new ones."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.CodeType):
            return marshal.loads, (marshal.dumps(value),)
        if hasattr(value, "cache_parameters") and is_user_callable(value):  # by default it is pickled by name
            return _wrap_in_cache, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, _LOCK_TYPES):  # such as the one in a cached_property
            return threading.RLock, ()
        return super().reducer_override(value)


def _wrap_in_cache(function: Any, parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


def _serialize_study(study: Any) -> bytes:
    buffer = io.BytesIO()
    _StudyPickler(buffer).dump(study)
    return buffer.getvalue()


@lru_cache(maxsize=32)
def _deserialize_study(data: bytes) -> Study:
    study = pickle.loads(data)
    return study if isinstance(study, Study) else build_study(study)


def _format_error(error: BaseException, files: Mapping[str, str]) -> str:
    lines = []
    for frame, line_number in traceback.walk_tb(error.__traceback__):
        code = frame.f_code
        if text := files.get(code.co_filename):
            line = "".join(text.split("\n")[line_number - 1 : line_number]).strip()
            lines.append(f"{Path(code.co_filename).name}, line {line_number}, in {code.co_name}: {line}")
    return "\n    ".join([format_error(error), *lines[-_MAX_TRACEBACK_LINES:]])


def load_study(study: Any, base_directory: Path) -> PackedStudy:
    """Load a study from a built-in name, `FILE.py:NAME` relative to `base_directory`, `MODULE:NAME`, or an object."""
    if isinstance(study, str) and ":" not in study:
        study = _get_built_in_study(study)
    if any(study is built_in for built_in in STUDIES.values()):
        return PackedStudy(_serialize_study(study))
    with _import_lock:
        if not isinstance(study, str):
            return _pack_study(study, None)
        location, _, name = (part.strip() for part in study.rpartition(":"))
        with import_temporarily(location, base_directory) as module:
            return _pack_study(_find_study(module, location, name), module)


def _get_built_in_study(text: str) -> Study:
    if text.strip().endswith(".py"):
        raise InputError(f"study = {text!r} names only a file; add the function, as in '{text.strip()}:my_study'")
    name = normalize_word(text)
    if name not in STUDIES:
        raise InputError(f"there is no study {name!r}{format_suggestion(name, STUDIES)}")
    return STUDIES[name]


def _is_study(value: Any) -> bool:
    return isinstance(value, Study) or (callable(value) and hasattr(value, "declaration"))


def _find_study(module: types.ModuleType, location: str, name: str) -> Any:
    """Look up a study by its variable name or, for a `Study` object, also by its `name`."""
    studies = {key: value for key, value in vars(module).items() if _is_study(value)}
    by_study_name = {getattr(study, "name", key): study for key, study in studies.items()}
    if name not in studies and name in by_study_name:
        return by_study_name[name]
    if not hasattr(module, name):
        raise InputError(f"{location} has no study {name!r}{format_suggestion(name, studies)}")
    return getattr(module, name)


@contextmanager
def import_temporarily(location: str, base_directory: Path) -> Iterator[types.ModuleType]:
    """Import a file or a module with its directory on `sys.path`.

    The user's modules are unloaded afterwards, so that the next call sees any edits.
    """
    is_file = location.endswith(".py") or "/" in location or "\\" in location
    path = (base_directory / Path(location.replace("\\", "/")).expanduser()).absolute()
    directory = path.parent if is_file else base_directory.absolute()
    previous_modules = set(sys.modules)
    previous_bytecode_flag = sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(directory))
    importlib.invalidate_caches()
    try:
        yield _execute_file(path) if is_file else _import_module(location, directory)
    finally:
        sys.path.remove(str(directory))
        sys.dont_write_bytecode = previous_bytecode_flag
        for name in set(sys.modules) - previous_modules:
            if is_user_file(get_file(sys.modules[name]), directory):
                del sys.modules[name]


def _import_module(name: str, directory: Path) -> types.ModuleType:
    with _report_load_errors(name, directory):
        return importlib.import_module(name)


def _execute_file(path: Path) -> types.ModuleType:
    text = read_text(path)
    module = types.ModuleType(f"_own_{path.stem}")  # stored fingerprints may contain this name
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    linecache.cache.pop(str(path), None)
    with _report_load_errors(path.name, path.parent):
        exec(compile(text, path, "exec", dont_inherit=True), vars(module))
    return module


@contextmanager
def _report_load_errors(name: str, directory: Path) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        paths = {frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)}
        files = {path: "".join(linecache.getlines(path)) for path in paths if is_user_file(path, directory)}
        raise InputError(f"{name} cannot be loaded: {_format_error(error, files)}") from None


def _pack_study(study: Any, module: types.ModuleType | None) -> PackedStudy:
    """Pickle a user-defined study and compute its fingerprint. `module` is the one that the config names, if any."""
    if not _is_study(study):
        label = getattr(study, "__name__", None) or repr(study)[:40]
        raise InputError(
            f"{label} is not a study; decorate the function with @pipeline.study(...), or name a built-in study"
        )
    function = study.examine if isinstance(study, Study) else study
    user_modules = find_user_modules(study, module or sys.modules.get(getattr(function, "__module__", "")))
    modules_by_path = {str(user_module.__file__): user_module for user_module in user_modules}
    for path in modules_by_path:
        linecache.checkcache(path)
    definition = build_definition(study)
    files = definition.files | {path: "".join(linecache.getlines(path)) for path in modules_by_path}
    if declaration := getattr(study, "declaration", None):
        files[str(getattr(function, "__wrapped__", function).__code__.co_filename)] = declaration.file
    fingerprint = {_get_package_path(user_module): files[path] for path, user_module in modules_by_path.items()}
    fingerprint[DEFINITION_KEY] = definition.text
    packed = PackedStudy(_serialize_by_value(study, user_modules), fingerprint, files, definition.package_references)
    with error_context(getattr(study, "name", None) or function.__name__):
        build_schemas(packed.study)  # validates the keys and the column names
    return packed


def _serialize_by_value(study: Any, modules: list[types.ModuleType]) -> bytes:
    """Pickle a study together with the code of these modules, so that workers do not need their files."""
    already_registered = cloudpickle.list_registry_pickle_by_value()
    modules = [module for module in modules if module.__name__ not in already_registered]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return _serialize_study(study)
    except Exception as error:
        raise InputError(f"the study uses an object that cannot be pickled and sent to workers ({error})") from None
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _get_package_path(module: types.ModuleType) -> str:
    """Return the path of a module's file, starting at its top-level package."""
    path = Path(str(module.__file__))
    depth = module.__name__.count(".") + 1 + (path.stem == "__init__")
    return "/".join(path.parts[-depth:])
