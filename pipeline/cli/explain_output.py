"""The output of `pipeline explain`. A user-defined study is executed only if the caller names its file."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pipeline.config.study_loading import PackedStudy, load_study
from pipeline.errors import InputError, Undefined
from pipeline.evaluation.study import Study
from pipeline.explain.text import describe_model, explain_witness, write_example
from pipeline.io.models.files import select_output_format
from pipeline.results import examples
from pipeline.results.experiment import Experiment, Results
from pipeline.variables.statement import Statement

_CLAIM_VERBS = {"theorem": "violates", "question": "is a case of", "measure": "adds to"}


def explain_address(
    results: Results,
    address: str,
    statement: str | None = None,
    claim: str | None = None,
    study: str | None = None,
    shrink: bool = False,
    to: Path | None = None,
) -> Iterator[str]:
    """Yield the lines that explain a statement, a claim or, by default, a disagreement of the model at `address`.

    `study` is the `FILE.py:NAME` of a user-defined study. `shrink` first reduces the model to a smaller example.
    `to` is a file to which the model or the derivation is written.
    """
    if statement and claim:
        raise InputError("give a statement or --claim, not both")
    experiment, setting, number = results.locate(address)
    model = experiment.model(setting, number)
    packed = _load_matching_study(experiment, study) if study else None
    writes_latex = to is not None and to.suffix == ".tex"
    if to and not writes_latex:
        select_output_format(model, to)  # rejects an unsupported suffix before any work is done
    user_study = packed.study if packed else None
    hit_names = [] if statement or claim else examples.list_hit_claims(experiment, setting, number, user_study)
    if hit_names and not experiment.record.has_statements and (packed or examples.get_builtin_study(experiment)):
        claim = _choose_default_claim(experiment, hit_names)
    try:
        example = _find_example(experiment, setting, number, model, statement, claim, packed)
        if example and shrink:
            example = example.shrink()
    except Undefined:
        yield describe_model(model)
        raise
    except Exception as error:
        if not packed or isinstance(error, InputError):
            raise
        raise InputError(f"the study fails on {address}: {packed.format_error(error)}") from None
    if example is None:
        hint = f" Its row hits {', '.join(hit_names)}; --claim NAME shows how." if hit_names else ""
        if shrink or writes_latex:
            raise InputError(f"{address} has no disagreement; name a statement or a claim.{hint}")
        lines = [f"No statement of this model disagrees; name one to see its derivation.{hint}"]
    else:
        model = example.model
        lines = [*_format_claim(experiment, claim), *explain_witness(model, example.witness)]
    yield describe_model(model)
    yield from lines
    if to:
        write_example(model, lines, to)


def _load_matching_study(experiment: Experiment, reference: str) -> PackedStudy:
    packed = load_study(reference, Path())
    if packed.study.name != experiment.study or bool(packed.fingerprint) != bool(experiment.record.fingerprint):
        raise InputError(f"{experiment.name} was computed by the study {experiment.study!r}, not by {reference!r}")
    if diff := packed.diff_source(experiment.record.fingerprint):
        logging.getLogger("pipeline").warning("note: the study has changed since the run:\n%s", diff)
    return packed


def _get_study(experiment: Experiment, packed: PackedStudy | None) -> Study:
    if packed:
        return packed.study
    if study := examples.get_builtin_study(experiment):
        return study
    file = next((name for name in experiment.record.fingerprint if name.endswith(".py")), "FILE.py")
    raise InputError(
        f"{experiment.name} was computed by a user-defined study, and stored code is never executed; "
        f"name its file, as in --study {file}:{experiment.study}"
    )


def _choose_default_claim(experiment: Experiment, hit_names: list[str]) -> str | None:
    """Return the first claim with a hit that is a theorem or has an example in the report."""
    claims = (claim for claim in experiment.claims if claim.example or claim.kind == "theorem")
    return next((claim.name for claim in claims if claim.name in hit_names), None)


def _find_example(
    experiment: Experiment,
    setting: int,
    number: int,
    model: Any,
    statement: str | None,
    claim: str | None,
    packed: PackedStudy | None,
) -> examples.Example | None:
    if statement:
        return examples.make_statement_example(model, Statement.parse(statement))
    if not claim:
        return examples.find_disagreement_example(experiment, setting, number, model)
    study = _get_study(experiment, packed)
    if example := examples.find_claim_example(experiment, setting, number, model, study, claim):
        return example
    hit_names = ", ".join(examples.list_hit_claims(experiment, setting, number, study)) or "none"
    raise InputError(f"{experiment.name}/{setting}/{number} does not hit the claim {claim!r}; it hits {hit_names}")


def _format_claim(experiment: Experiment, name: str | None) -> list[str]:
    claims = (claim for claim in experiment.claims if claim.name == name)
    return [f"This model {_CLAIM_VERBS[claim.kind]} “{claim.text}”." for claim in claims]
