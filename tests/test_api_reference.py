"""The API reference is current, and everything that a user can discover is documented."""

import inspect
import re
from importlib import import_module

import pytest

import pipeline
from tests.running import ROOT
from tools import api_reference
from tools.api_reference import is_package_object, list_members, list_parameters, parse_docstring

DEFINITIONS = {
    name: value
    for entries in api_reference.list_sections().values()
    for name, value in entries
    if is_package_object(value)
}
MEMBERS = {
    f"{name}.{member_name}": member
    for name, value in DEFINITIONS.items()
    if inspect.isclass(value)
    for member_name, member in list_members(value).items()
}
PUBLIC_OBJECTS = DEFINITIONS | MEMBERS
FUNCTIONS = {name: value for name, value in PUBLIC_OBJECTS.items() if inspect.isroutine(value) and callable(value)}


def list_documented_names(value, section):
    items = [item for item in parse_docstring(value).params if item.args[0] == section]
    return [name for item in items for name in re.findall(r"\w+", item.arg_name)]


def test_api_page_is_current():
    assert api_reference.PAGE_PATH.read_text(encoding="utf-8") == api_reference.render_page(), "run: make docs"


def test_public_objects_have_a_summary_sentence():
    summaries = {name: parse_docstring(value).short_description or "" for name, value in PUBLIC_OBJECTS.items()}
    assert [name for name, summary in summaries.items() if not summary.endswith((".", "?"))] == []


def test_public_functions_document_each_parameter():
    def is_documented(function):
        documented_names = list_documented_names(function, "param")
        return all(
            parameter.name in documented_names or (parameter.kind is parameter.VAR_KEYWORD and documented_names)
            for parameter in list_parameters(function)
        )

    assert [name for name, function in FUNCTIONS.items() if not is_documented(function)] == []


def test_public_functions_document_their_result():
    """For a function without parameters, the summary describes the result."""

    def is_documented(function):
        returns_nothing = function.__annotations__["return"] is None
        is_context_manager = inspect.isgeneratorfunction(getattr(function, "__wrapped__", None))
        return (
            returns_nothing or is_context_manager or not list_parameters(function) or parse_docstring(function).returns
        )

    assert [name for name, function in FUNCTIONS.items() if not is_documented(function)] == []


@pytest.mark.parametrize("module", map(import_module, api_reference.PUBLIC_MODULES), ids=api_reference.PUBLIC_MODULES)
def test_module_lists_only_documented_names(module):
    names = {name for name in dir(module) if not name.startswith("_")}
    assert names == set(module.__all__)
    constants = {name for name in names if not is_package_object(getattr(module, name))}
    assert constants == set(list_documented_names(module, "attribute"))


def create_public_instances():
    network = pipeline.read_model(ROOT / "data" / "asia.bif")
    sequence = pipeline.read_model(ROOT / "data" / "sensors.json")
    rows = pipeline.sample(network, rows=50)[["tub", "smoke"]]
    decisions = pipeline.decide_formula("a _|_ b => b _|_ a", "independent")
    return [
        *(network, network.frame, network.graph, pipeline.Statement("a", "b"), pipeline.draw(network)),
        *(
            network.check("tub _|_ smoke"),
            network.witness("tub _|_ either"),
            network.marginal("tub"),
            network.ask("tub"),
        ),
        *(sequence, sequence.components[0], sequence.check("flow _|_ noise")),
        *(pipeline.read_data(rows), pipeline.fit(rows), pipeline.test(rows, "tub _|_ smoke"), pipeline.test(rows)),
        *(decisions, decisions["independent"]),
    ]


def test_instances_list_only_documented_attributes():
    undocumented_names = []
    for instance in create_public_instances():
        cls = type(instance)
        assert cls in DEFINITIONS.values()
        known_names = set(list_members(cls))
        for base in cls.__mro__:
            if is_package_object(base):
                known_names.update(list_documented_names(base, "attribute"), list_documented_names(base, "param"))
            else:
                known_names.update(dir(base))
        undocumented_names += [
            f"{cls.__name__}.{name}" for name in dir(instance) if not name.startswith("_") and name not in known_names
        ]
    assert undocumented_names == []
