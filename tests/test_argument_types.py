"""Each public function names the parameter and the expected type when an argument has the wrong type."""

import inspect
from functools import partial

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline import Assignment, Cpdag, Dag, Frame, GeneratingSequence, InputError, Network, Statement
from tools.api_reference import list_members, list_parameters

VARIABLES = {"a": 2, "b": 2}
POINTS = [("0", "0")]
NETWORK = Network(VARIABLES, {"b": ["a"]}, {"a": [0.5, 0.5], "b": [[0.25, 0.75], [0.5, 0.5]]})
ASSIGNMENT = Assignment(VARIABLES, [(POINTS, 1)])
DAG = Dag([("a", "b")])
TABLE = pd.DataFrame({"a": [0, 1, 0, 1], "b": [0, 0, 1, 1]})
INSTANCES = {
    "Assignment": ASSIGNMENT,
    "Cpdag": Cpdag(("a", "b"), [], [("a", "b")]),
    "Dag": DAG,
    "Frame": Frame(VARIABLES),
    "GeneratingSequence": GeneratingSequence([ASSIGNMENT]),
    "Network": NETWORK,
    "Statement": Statement("a", "b"),
}
# Valid arguments for the required parameters, by parameter name.
DEFAULT_ARGUMENTS = {
    **dict.fromkeys(["a", "b", "points"], POINTS),
    **dict.fromkeys(["first", "other"], ASSIGNMENT),
    **dict.fromkeys(["model", "network", "p", "q"], NETWORK),
    **dict.fromkeys(["data", "source"], TABLE),
    **dict.fromkeys(["names", "onto", "target"], "a"),
    **dict.fromkeys(["statement", "text", "x"], "a _|_ b"),
    **dict.fromkeys(["variables", "variables1", "variables2"], VARIABLES),
    "components": [ASSIGNMENT],
    "config": {"experiments": {"e": {"study": "markov", "models": 1}}},
    "criterion": "factorizes",
    "directed": [],
    "directory": "results",
    "focal": [(POINTS, 1)],
    "formula": "a _|_ b => b _|_ a",
    "graph": DAG,
    "masses": [0, 1] + [0] * 14,
    "megabytes": 100,
    "models": "networks",
    "nodes": ("a", "b"),
    "path": "model.json",
    "rows": 2,
    "undirected": [],
}


def list_callables():
    for name in pipeline.__all__:
        value = getattr(pipeline, name)
        if name in INSTANCES:
            yield from ((f"{name}.{key}", getattr(INSTANCES[name], key)) for key in list_methods(value))
        if name in INSTANCES or inspect.isfunction(value):
            yield name, value


def list_methods(cls):
    return [name for name, member in list_members(cls).items() if callable(member)]


def list_cases():
    for name, function in list_callables():
        for parameter in list_parameters(function):
            defines_names = name == "Statement" or (name, parameter.name) == ("Dag", "nodes")  # any object is a name
            if parameter.kind is not parameter.VAR_KEYWORD and not defines_names:
                yield pytest.param(function, parameter.name, id=f"{name}-{parameter.name}")


def call_function(function, arguments):
    for parameter in list_parameters(function):
        if parameter.default is parameter.empty and parameter.name in DEFAULT_ARGUMENTS:
            arguments.setdefault(parameter.name, DEFAULT_ARGUMENTS[parameter.name])
    if function in (pipeline.compose, pipeline.dempster):
        function = partial(function, arguments.pop("first"), arguments.pop("later", ASSIGNMENT))
    elif function in (pipeline.fit, pipeline.fit_network):
        function = partial(function, arguments.pop("data"))
    result = function(**arguments)
    if function is pipeline.limit:
        with result:
            pass


@pytest.mark.parametrize(("function", "parameter"), list(list_cases()))
def test_wrong_type_is_rejected(function, parameter, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=f"^{parameter} must be (an?|'elementary',) .+, (got|not) "):
        call_function(function, {parameter: object()})


@pytest.mark.parametrize("option", ["header", "separator", "spellings"])
def test_wrong_type_of_reading_option_is_rejected(option):
    with pytest.raises(InputError, match=f"^{option} must be a"):
        pipeline.read_data(TABLE, **{option: object()})


def test_every_public_class_has_an_instance():
    classes = {name: value for name in pipeline.__all__ if inspect.isclass(value := getattr(pipeline, name))}
    assert {name for name, cls in classes.items() if not issubclass(cls, Exception)} == set(INSTANCES)


def test_compatible_types_are_accepted(tmp_path):
    assert len(pipeline.sample(NETWORK, np.int64(3), seed=np.uint8(1))) == 3
    pipeline.write_model(NETWORK, tmp_path / "model.json")
    network = pipeline.read_model(tmp_path / "model.json", exact=np.True_)
    assert network.ask("b", pd.Series({"a": "0"}), 1).to_pandas().iloc[:, 0].tolist() == [0.25, 0.75]


def test_positional_flag_is_checked():
    with pytest.raises(InputError, match=r"^exact must be a bool, got str$"):
        NETWORK.joint("no")


def test_other_errors_are_unchanged():
    with pytest.raises(InputError, match=r"^there is no variable 'c'"):
        NETWORK.marginal("c")
    with pytest.raises(TypeError, match="unexpected keyword"):
        NETWORK.marginal("a", precision=1)
