"""Generate docs/api.md from the docstrings of the public API. `make docs` runs this module."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from docstring_parser import Docstring, DocstringParam, DocstringRaises, DocstringReturns, numpydoc

PAGE_PATH = Path(__file__).parents[1] / "docs" / "api.md"
PUBLIC_MODULES = (
    "pipeline",
    "pipeline.errors",
    "pipeline.batch",
    "pipeline.probability.batch",
    "pipeline.belief.batch",
    "pipeline.belief.operators",
)
# The public functions return instances of these classes, which users do not import.
RESULT_CLASSES = (
    "pipeline.results.experiment:Results",
    "pipeline.results.experiment:Experiment",
    "pipeline.results.outcomes:ConjectureOutcomes",
    "pipeline.results.outcomes:Outcomes",
    "pipeline.results.outcomes:Outcome",
    "pipeline.explain.model_check:FormulaVerdicts",
    "pipeline.prover.decide:Decisions",
    "pipeline.prover.decision:Decision",
    "pipeline.graphs.dag:GraphVerdict",
    "pipeline.probability.verdict:NetworkVerdict",
    "pipeline.probability.verdict:Cell",
    "pipeline.probability.marginal:Marginal",
    "pipeline.belief.verdict:BeliefVerdict",
    "pipeline.variables.answers:Answers",
    "pipeline.variables.answers:Answer",
    "pipeline.io.tabular.dataset:Dataset",
    "pipeline.stats.fitting:FittedSequence",
    "pipeline.stats.scores:Scores",
    "pipeline.viz.picture:Picture",
)
_INTRODUCTION = """# API reference

`make docs` generates this page from the docstrings. Names that it does not list are internal, and may change in
any release. A type such as `(models, statements) bool` is a NumPy array with that shape and dtype.
"""
# Examples are kept verbatim. By default the parser splits them into input and output.
_PARSER = numpydoc.NumpydocParser()
_PARSER.add_section(numpydoc.Section("Examples", "examples"))


class Entry(NamedTuple):
    """A public function, class, method or constant, with the name under which the page lists it."""

    name: str
    value: Any


def parse_docstring(value: Any) -> Docstring:
    return _PARSER.parse(inspect.getdoc(value) or "")


def is_package_object(value: Any) -> bool:
    """Test whether `value` is a function or class that this package defines."""
    is_definition = inspect.isfunction(value) or inspect.ismethod(value) or inspect.isclass(value)
    return is_definition and value.__module__.partition(".")[0] == "pipeline"


def list_sections() -> dict[str, list[Entry]]:
    """Return the entries under each heading of the page."""
    sections = {}
    for module in map(import_module, PUBLIC_MODULES):
        names = sorted(module.__all__, key=str.casefold)
        sections[module.__name__] = [Entry(f"{module.__name__}.{name}", getattr(module, name)) for name in names]
    sections["Returned objects"] = [Entry(path.partition(":")[2], resolve_name(path)) for path in RESULT_CLASSES]
    return sections


def list_members(cls: type) -> dict[str, Any]:
    """Return the methods and properties that this package defines for `cls`, and that `dir` shows on an instance."""
    if cls.__dir__ is object.__dir__:
        names = dir(cls)
    else:
        names = dir((tuple if issubclass(cls, tuple) else object).__new__(cls))
    members = {}
    for name in names:
        owner = next((base for base in cls.__mro__ if name in vars(base)), None)
        if name.startswith("_") or not is_package_object(owner) or name in getattr(cls, "__dataclass_fields__", ()):
            continue
        member = getattr(cls, name, None)
        if is_package_object(member) or isinstance(member, property | cached_property):
            members[name] = member
    return members


def list_parameters(function: Any) -> list[inspect.Parameter]:
    return [parameter for name, parameter in inspect.signature(function).parameters.items() if name != "self"]


def format_signature(name: str, function: Any) -> str:
    """Format a call of `function` with its defaults. The docstring gives the types."""
    parameters = []
    for parameter in list_parameters(function):
        is_literal = parameter.default is parameter.empty or _is_literal(parameter.default)
        parameters.append(
            parameter.replace(annotation=parameter.empty, default=parameter.default if is_literal else ...)
        )
    return f"{name}{inspect.Signature(parameters)}".replace("=Ellipsis", "=...")


def _is_literal(value: Any) -> bool:
    try:
        ast.literal_eval(repr(value))
    except (SyntaxError, ValueError):
        return False
    return True


def _format_text(text: str) -> str:
    """Convert docstring text to Markdown, with each doctest in a code block."""
    return re.sub(r"^>>> .*(?:\n.+)*", lambda match: f"```python\n{match[0]}\n```", text, flags=re.M)


def _format_item(name: str | None, type_name: str | None, description: str | None) -> str:
    label = ": ".join(f"`{part}`" for part in (name, type_name) if part)
    return f"- {label}" + (f" — {textwrap.indent(description, '  ').lstrip()}" if description else "")


def iter_docstring_paragraphs(value: Any) -> Iterator[str]:
    docstring = parse_docstring(value)
    yield _format_text(docstring.description or "").strip()
    sections: dict[str, list[str]] = {}
    for item in docstring.meta:
        if isinstance(item, DocstringParam):
            title = "Attributes" if item.args[0] == "attribute" else "Parameters"
            type_name = f"{item.type_name}, optional" if item.is_optional else item.type_name
            text = _format_item(item.arg_name, type_name, item.description)
        elif isinstance(item, DocstringReturns):
            title = "Yields" if item.is_generator else "Returns"
            text = _format_item(item.return_name, item.type_name, item.description)
        elif isinstance(item, DocstringRaises):
            title, text = "Raises", _format_item(None, item.type_name, item.description)
        else:
            title, text = item.args[0].replace("_", " ").capitalize(), _format_text(item.description or "")
        sections.setdefault(title, []).append(text)
    for title, items in sections.items():
        yield f"**{title}**"
        yield "\n".join(items)


def iter_entry_paragraphs(entry: Entry, listed_names: dict[Any, str]) -> Iterator[str]:
    """Yield the Markdown for `entry`. `listed_names` has the name of each object that the page has described so far."""
    name, value = entry
    yield f"### {name}"
    if value in listed_names:
        yield f"The same as [{listed_names[value]}](#{format_anchor(listed_names[value])})."
        return
    listed_names[value] = name
    is_class = inspect.isclass(value)
    if not is_class or any(item.args[0] == "param" for item in parse_docstring(value).params):
        yield f"`{format_signature(name.rpartition('.')[2], value)}`"
    yield from iter_docstring_paragraphs(value)
    for member_name, member in list_members(value).items() if is_class else ():
        if member in listed_names:
            continue  # inherited from a class that is described above
        listed_names[member] = member_name
        yield f"#### {value.__name__}.{member_name}"
        if callable(member):
            yield f"`{format_signature(member_name, member)}`"
        yield from iter_docstring_paragraphs(member)


def format_anchor(heading: str) -> str:
    return heading.lower().replace(".", "").replace(" ", "-")


def render_page() -> str:
    sections = list_sections()
    paragraphs = [_INTRODUCTION.strip(), " · ".join(f"[{title}](#{format_anchor(title)})" for title in sections)]
    listed_names: dict[Any, str] = {}
    for title, entries in sections.items():
        paragraphs.append(f"## {title}")
        if title in PUBLIC_MODULES:
            paragraphs += iter_docstring_paragraphs(import_module(title))
        # A constant or a type alias has no docstring, so the docstring of its module describes it.
        definitions = [entry for entry in entries if is_package_object(entry.value)]
        links = (f"[{name.rpartition('.')[2]}](#{format_anchor(name)})" for name, _ in definitions)
        paragraphs.append(textwrap.fill(", ".join(links), 120, break_long_words=False, break_on_hyphens=False))
        for entry in definitions:
            paragraphs += iter_entry_paragraphs(entry, listed_names)
    return "\n\n".join(filter(None, paragraphs)) + "\n"


if __name__ == "__main__":
    PAGE_PATH.write_text(render_page(), encoding="utf-8")
