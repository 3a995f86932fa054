"""The table `until` of an experiment."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, Field

from pipeline.conjectures.standard import read_formula
from pipeline.errors import InputError, format_suggestion
from pipeline.evaluation.setting import Setting, build_parameters
from pipeline.evaluation.study import Study
from pipeline.variables.keys import Real, Whole, validate_keys

_KEY_SETS = ({"claim", "relative_error"}, {"claim", "hits"}, {"conjecture"}, {"conjecture", "relation"})
_FORMS = '{claim = "NAME", relative_error = 0.2}, {claim = "NAME", hits = 100} or {conjecture = "NAME"}'


class _StoppingRule(BaseModel):
    claim: str | None = None
    relative_error: Real | None = Field(None, gt=0, le=1)
    hits: Whole | None = Field(None, ge=1)
    conjecture: str | None = None
    relation: str | None = None


def parse_stopping_rule(
    table: Any, study: Study, conjectures: Mapping[str, str], settings: list[Setting], location: str
) -> dict[str, Any]:
    """Validate the value of `until` for an experiment with these settings, and return it with normalized numbers."""
    if not isinstance(table, dict):
        raise InputError(f"{location} must be {_FORMS}, not {table!r}")
    for key in table:
        if key not in _StoppingRule.model_fields:
            raise InputError(f"{location} has no key {key!r}{format_suggestion(str(key), _StoppingRule.model_fields)}")
    rule = validate_keys(_StoppingRule, table, location)
    until = rule.model_dump(exclude_none=True)
    if set(until) not in _KEY_SETS:
        raise InputError(f"{location} must be {_FORMS}, not {table!r}")
    if rule.conjecture is None:
        _validate_claim(rule, study, settings, location)
    else:
        _validate_conjecture(rule.conjecture, rule.relation, study, conjectures, location)
    if any(build_parameters(study.parameters, setting.generator_values).count() for setting in settings):
        raise InputError(
            f"{location} needs random models, because the first models of an enumeration are not a sample; "
            "remove it, or do not enumerate"
        )
    return until


def _validate_claim(rule: _StoppingRule, study: Study, settings: list[Setting], location: str) -> None:
    claims = {claim.name: claim for claim in study.claims}
    if rule.claim not in claims:
        hint = format_suggestion(str(rule.claim), claims)
        raise InputError(f"{location}.claim: the study {study.name!r} has no claim {rule.claim!r}{hint}")
    claim = claims[rule.claim]
    if claim.kind == "theorem" and rule.relative_error:
        raise InputError(f"{location}: {claim.name!r} is a theorem, which has no rate; use hits = 1 instead")
    if claim.kind == "measure" and rule.hits:
        raise InputError(f"{location}: {claim.name!r} is a measure, which has no hits; use relative_error instead")
    for setting in settings:
        if not claim.is_applicable(setting.values):
            raise InputError(
                f"{location}: {claim.name!r} needs {claim.condition}, so setting {setting.number} could never meet "
                "the rule; move such settings to another experiment"
            )


def _validate_conjecture(
    name: str, relation: str | None, study: Study, conjectures: Mapping[str, str], location: str
) -> None:
    if name not in conjectures:
        hint = format_suggestion(name, conjectures) if conjectures else ""
        raise InputError(f"{location}.conjecture: {name!r} is not in the experiment's conjectures{hint}")
    relations = [entry.name for entry in study.kind.relations]
    if relation is not None and relation not in relations:
        hint = format_suggestion(relation, relations)
        raise InputError(f"{location}.relation: {study.kind.name} have no relation {relation!r}{hint}")
    if relation is not None and read_formula(conjectures[name]).relations:
        raise InputError(f"{location}.relation cannot be given, because the formula {name!r} names its relations")
