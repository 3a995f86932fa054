"""The config keys that determine a model, and their validation.

A setting's non-null values are hashed into the seed of its random streams. A new key must therefore default to null,
so that existing addresses keep their models.
"""

from math import prod
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from pipeline.belief.rules import RuleName
from pipeline.generators.choices import MAX_CHOICES
from pipeline.generators.families import FAMILIES, FamilyName
from pipeline.generators.layers import count_dags
from pipeline.numerics.jit import Array
from pipeline.utils.introspection import hide_attributes
from pipeline.variables.keys import Share, Whole, Word, normalize_word

MAX_PARENTS = 60  # a table with this many parents exceeds every memory limit
_MAX_NODES = {"all": 10, "uniform": 40}
_MAX_ENUMERATED_VARIABLES = 30
_GRAPH_KEYS = ("edge_probability", "edges", "max_parents")


def _validate_file_name(name: str) -> str:
    if not name.strip():
        raise ValueError("the file name is empty; name a file, or remove the key to get generated models")
    return name


FileName = Annotated[str, AfterValidator(_validate_file_name)]


@hide_attributes(
    "FILE_KEY",
    "VARIABLE_COUNT_KEY",
    "describe_correction",
    "find_ignored_keys",
    "find_inapplicable_keys",
    "get_random_parts",
    "list_warnings",
    "state_count_limit",
)
class GeneratorParameters(BaseModel):
    """The generator's values for one setting.

    `FILE_KEY` names the key for a model file, and `VARIABLE_COUNT_KEY` the key for the number of variables.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)
    FILE_KEY: ClassVar[str]
    VARIABLE_COUNT_KEY: ClassVar[str]

    states: Whole = Field(2, ge=2, le=1000, description="number of states of each variable")
    max_states: Whole | None = Field(
        None, ge=2, le=1000, description="if set, the variables have `states`, `states` + 1, … up to this, cyclically"
    )
    resolution: Whole = Field(10**12, ge=2, le=10**14, description="generated numbers are multiples of 1/`resolution`")

    @property
    def state_count_limit(self) -> int:
        """The upper bound on a variable's number of states."""
        return self.max_states or self.states

    def sizes(self) -> Array:
        """Return the number of states of each variable: (variables,) int64."""
        return np.resize(np.arange(self.states, self.state_count_limit + 1), getattr(self, self.VARIABLE_COUNT_KEY))

    @classmethod
    def find_inapplicable_keys(cls, values: dict[str, Any]) -> dict[str, str]:
        """Map each key that does not apply given `values` to the reason. Such keys are null, also in the seed."""
        applicable = (cls.FILE_KEY, "rule")
        reason = f"'{cls.FILE_KEY}' gives the model"
        return {key: reason for key in cls.model_fields if key not in applicable} if values.get(cls.FILE_KEY) else {}

    def find_ignored_keys(self) -> dict[str, str]:
        """Map each further key without an effect to the reason. Such keys are shown as null, but stay in the seed."""
        return {}

    def count(self) -> int | None:
        """Return the number of models if they are enumerated, and otherwise None."""
        return None

    def get_random_parts(self) -> frozenset[str]:
        """Return the random parts of a model: "graph", and "numbers", which includes the focal sets."""
        return frozenset()

    def describe_correction(self) -> str | None:
        """Return the reason why release 0.1.0 generated other models at these addresses, or None if it did not."""
        return None

    def list_warnings(self) -> list[str]:
        """Return a warning for each requested value that the generated models cannot reach."""
        return []

    @model_validator(mode="after")
    def _validate_states(self) -> Self:
        if self.state_count_limit < self.states:
            raise ValueError(f"max_states = {self.max_states} is less than states = {self.states}")
        return self


class NetworkParameters(GeneratorParameters):
    """The config keys that generate Bayesian networks.

    A batch study can pass a subclass with other defaults as `Study(generator=...)`. `pipeline studies` lists the keys.

    Examples
    --------
    >>> NetworkParameters(nodes=3, max_states=3).sizes().tolist()
    [2, 3, 2]
    """

    FILE_KEY = "network"
    VARIABLE_COUNT_KEY = "nodes"

    nodes: Whole = Field(6, ge=1, le=10**6, description="number of variables in each network")
    graphs: Annotated[Literal["random", "uniform", "all", "chain"], Word] = Field(
        "random",
        description="`random`: edges along a random order; `uniform` over labelled DAGs; `all` of them, once each, "
        "ignoring `models`; `chain`: X1 → X2 → …",
    )
    edge_probability: Share = Field(0.5, description="probability of each edge of a `random` graph")
    edges: Whole | None = Field(None, ge=0, description="exact number of edges, instead of `edge_probability`")
    max_parents: Whole | None = Field(None, ge=0, description="maximum number of parents of a node in a `random` graph")
    zeros: Share = Field(0.0, description="expected fraction of zero table entries; each row keeps a positive entry")
    graph: FileName | None = Field(None, description="a file, relative to the config, whose graph gets random tables")
    network: FileName | None = Field(None, description="a network file, relative to the config, as the only model")

    @classmethod
    def find_inapplicable_keys(cls, values: dict[str, Any]) -> dict[str, str]:
        reasons = {} if values.get("edges") is None else {"edge_probability": "'edges' is set"}
        if (graphs := normalize_word(values.get("graphs", "random"))) in ("uniform", "all", "chain"):
            reasons = dict.fromkeys(_GRAPH_KEYS, f"graphs = '{graphs}'")
        if values.get("graph"):
            reasons = dict.fromkeys(["nodes", "graphs", *_GRAPH_KEYS], "'graph' gives the graph")
        return reasons | super().find_inapplicable_keys(values)

    @property
    def _largest_state_count(self) -> int:
        return min(self.state_count_limit, self.states + self.nodes - 1)

    def find_ignored_keys(self) -> dict[str, str]:
        if self.network:
            return {}
        reasons = {}
        if not self.graph and self.graphs == "random" and self.edges is None and self._is_edgeless:
            reasons["edge_probability"] = "no node can have a parent"
        if self.zeros >= 1 - 1 / self._largest_state_count:
            reasons["resolution"] = f"zeros = {self.zeros} leaves one possible state in each row"
        return reasons

    @property
    def _is_edgeless(self) -> bool:
        return self.nodes == 1 or self.max_parents == 0

    def count(self) -> int | None:
        return count_dags(self.nodes) if self.graphs == "all" else None

    def get_random_parts(self) -> frozenset[str]:
        if self.network:
            return frozenset()
        has_edges = self.graphs == "uniform" or (self.edge_probability if self.edges is None else self.edges)
        is_generated = not self.graph and self.graphs in ("random", "uniform")
        is_random = {
            "graph": is_generated and has_edges and not self._is_edgeless,
            "numbers": self.zeros or self.resolution > self.states,  # otherwise every row is uniform
        }
        return frozenset(part for part in is_random if is_random[part])

    def list_warnings(self) -> list[str]:
        if self.network or self.zeros <= 1 - 1 / self.states:
            return []
        states = self.states
        reached = f"{1 - 1 / states:.3g} for {states} states"
        if self._largest_state_count > states:
            reached += f" and {min(self.zeros, 1 - 1 / self._largest_state_count):.3g} for {self._largest_state_count}"
        return [f"zeros = {self.zeros} reaches only {reached}, since each row keeps one possible state"]

    @model_validator(mode="after")
    def _validate_graphs(self) -> Self:
        if self.nodes > _MAX_NODES.get(self.graphs, self.nodes):
            raise ValueError(f"graphs = '{self.graphs}' takes up to {_MAX_NODES[self.graphs]} nodes, not {self.nodes}")
        parent_limit = min(self.nodes - 1, MAX_PARENTS, MAX_PARENTS if self.max_parents is None else self.max_parents)
        max_edges = parent_limit * (2 * self.nodes - parent_limit - 1) // 2
        if (self.edges or 0) > max_edges:
            raise ValueError(
                f"edges = {self.edges}, but {self.nodes} nodes with up to {parent_limit} parents "
                f"have {max_edges} at most; lower edges, or raise nodes or max_parents"
            )
        if self.resolution < self.state_count_limit:
            raise ValueError(
                f"resolution = {self.resolution} is less than the {self.state_count_limit} states; increase resolution"
            )
        return self


class BeliefParameters(GeneratorParameters):
    """The config keys that generate sequences of basic assignments.

    A batch study can pass a subclass with other defaults as `Study(generator=...)`. `pipeline studies` lists the keys.

    Examples
    --------
    >>> BeliefParameters(variables=3).sizes().tolist()
    [2, 2, 2]
    """

    FILE_KEY = "sequence"
    VARIABLE_COUNT_KEY = "variables"

    variables: Whole = Field(6, ge=1, le=10**5, description="number of variables in each sequence")
    width: Whole = Field(3, ge=1, le=30, description="number of variables in each component")
    new_variables: Whole = Field(1, ge=1, description="number of new variables in each component after the first")
    focal_sets: Whole = Field(
        4, ge=1, le=10**4, description="number of focal sets of each component, if the family allows that many"
    )
    structure: Annotated[Literal["random", "chain", "star", "network", "free"], Word] = Field(
        "random",
        description="a component's shared variables are `random`, the latest (`chain`) or the first (`star`); "
        "`network`: conditionals embedded in a DAG; `free`: one component on all variables",
    )
    family: Annotated[FamilyName, Word] = Field(
        "arbitrary",
        description="`arbitrary` (any sets), `bayesian` (points), `consonant` (nested), "
        "`simple` (one set and the frame) or `non-dogmatic` (arbitrary sets and the frame)",
    )
    density: Annotated[Share, Field(gt=0)] | None = Field(
        None, description="probability of each point in a random set, 1/2 if not set; not for `bayesian` or `consonant`"
    )
    masses: Annotated[Literal["random", "equal"], Word] | None = Field(
        None, description="`random` if not set, or `equal` to divide a mass equally among its sets"
    )
    assignments: Annotated[Literal["random", "all"], Word] | None = Field(
        None,
        description="`random` if not set; with the `free` structure, `all` choices of `focal_sets` sets of the "
        "family, once each, ignoring `models`",
    )
    coherence: Annotated[Literal["projective", "none"], Word] = Field(
        "projective",
        description="whether each component agrees with the joint before it (`projective`) or not (`none`)",
    )
    rule: Annotated[RuleName, Word] = Field(
        "composition",
        description="`composition`, `probabilistic`, `dempster`, `d-composition` or `non-interactive`; "
        "a model file keeps its rule unless this is set",
    )
    sequence: FileName | None = Field(None, description="a JSON model file, relative to the config, as the only model")

    @classmethod
    def find_inapplicable_keys(cls, values: dict[str, Any]) -> dict[str, str]:
        reasons = {}
        family = normalize_word(values.get("family", cls.model_fields["family"].default))
        if family in ("bayesian", "consonant"):
            reasons["density"] = f"family = '{family}'"
        if normalize_word(values.get("assignments")) == "all":
            reasons["density"] = "assignments = 'all'"
        return reasons | super().find_inapplicable_keys(values)

    @property
    def first_width(self) -> int:
        """The number of variables in the first component."""
        return {"free": self.variables, "network": 1}.get(self.structure, min(self.width, self.variables))

    @property
    def new_variable_count(self) -> int:
        """The number of new variables in each later component."""
        return 1 if self.structure == "network" else self.new_variables

    @property
    def has_overlap(self) -> bool:
        """Whether any two components share a variable."""
        return self.variables > self.first_width and self.width > self.new_variable_count

    @property
    def is_projective(self) -> bool:
        """Whether each component is generated to agree with the joint of the preceding ones."""
        return self.coherence == "projective" and self.rule != "dempster"

    @property
    def needs_nested_sets(self) -> bool:
        """Whether components must extend a marginal of several nested sets by nested sets."""
        return (
            self.family in ("consonant", "simple") and self.focal_sets > 1 and self.is_projective and self.has_overlap
        )

    @property
    def first_focal_sets(self) -> int:
        """The number of focal sets of the first component: `focal_sets`, or the family's maximum."""
        return min(self.focal_sets, FAMILIES[self.family].get_max_set_count(self._count_points(self.first_width)))

    def _count_points(self, variables: int) -> int:
        """Count the points in the frame of the first `variables` variables; a lower bound if there are over 30."""
        return prod(self.sizes()[: min(variables, _MAX_ENUMERATED_VARIABLES)].tolist())

    def find_ignored_keys(self) -> dict[str, str]:
        if self.sequence:
            return {}
        reasons = {}
        if not self.has_overlap:
            reasons["coherence"] = "the components share no variable"
        if self.variables == self.first_width:
            reasons |= dict.fromkeys(["new_variables", "coherence"], "there is one component")
        if self.structure == "free":
            reasons["width"] = "structure = 'free'"
        if self.structure == "network":
            reasons["new_variables"] = "structure = 'network'"
        if self.rule == "dempster":
            reasons["coherence"] = "rule = 'dempster'"
        if self.masses == "equal":
            reasons["resolution"] = "masses = 'equal'"
        if self.focal_sets == 1:
            reasons |= dict.fromkeys(["resolution", "masses"], "one focal set has all the mass")
        if self.focal_sets == 1 and self.family in ("simple", "non-dogmatic"):
            reasons["density"] = "the one focal set is the frame"
        return reasons

    def count(self) -> int | None:
        if self.assignments != "all":
            return None
        return FAMILIES[self.family].count_choices(self._count_points(self.variables), self.first_focal_sets)

    def get_random_parts(self) -> frozenset[str]:
        if self.sequence:
            return frozenset()
        is_random = {
            "graph": self.structure in ("random", "network") and self.has_overlap and self.variables > self.width,
            "numbers": self.assignments != "all" or (self.focal_sets > 1 and self.masses != "equal"),
        }
        return frozenset(part for part in is_random if is_random[part])

    def describe_correction(self) -> str | None:
        if self.sequence or not self.needs_nested_sets:
            return None
        return f"in release 0.1.0, the later components of family = '{self.family}' were not all {self.family}"

    def list_warnings(self) -> list[str]:
        if self.sequence:
            return []
        messages, requested = [], f"focal_sets = {self.focal_sets}"
        if self.structure == "network" and self.has_overlap and not self.needs_nested_sets:
            if (reached := 1 << self.focal_sets.bit_length() - 1) < self.focal_sets:
                messages.append(
                    f"{requested} reaches at most {reached}, a power of two, in the conditionals of a network"
                )
        elif self.structure != "network" and self.first_focal_sets < self.focal_sets:
            which = "each" if self.family == "simple" else "the first"
            messages.append(
                f"{requested} reaches only {self.first_focal_sets} in {which} component of family = '{self.family}'"
            )
        return messages

    @model_validator(mode="after")
    def _validate_sequences(self) -> Self:
        if self.new_variables > self.width:
            raise ValueError(f"new_variables = {self.new_variables} is more than width = {self.width}")
        if self.resolution < self.focal_sets and self.masses != "equal":
            raise ValueError(
                f"resolution = {self.resolution} is less than focal_sets = {self.focal_sets}; increase resolution"
            )
        embedded = self.structure == "network" and self.coherence == "none"
        if self.rule == "probabilistic" and not self.sequence and (self.family != "bayesian" or embedded):
            raise ValueError("rule = 'probabilistic' needs family = 'bayesian', and a network needs to be projective")
        return self

    @model_validator(mode="after")
    def _validate_enumeration(self) -> Self:
        if self.assignments != "all":
            return self
        if self.structure != "free":
            raise ValueError(f"assignments = 'all' needs structure = 'free', not '{self.structure}'")
        if self.variables > _MAX_ENUMERATED_VARIABLES or (self.count() or 0) > MAX_CHOICES:
            raise ValueError(
                f"assignments = 'all' takes up to {MAX_CHOICES:.1e} models on up to {_MAX_ENUMERATED_VARIABLES} "
                "variables; use fewer variables, states or focal_sets"
            )
        return self
