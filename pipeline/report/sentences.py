"""Sentences that describe findings. The HTML page, the terminal output and the LaTeX output share them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pipeline.evaluation.claims import Claim
from pipeline.report.effects import Effect
from pipeline.report.grid import Grid, format_value
from pipeline.report.variation import ClaimVariation
from pipeline.results.experiment import Experiment
from pipeline.results.findings import Finding, group_settings_by_generator
from pipeline.results.outcomes import Outcomes
from pipeline.utils.limits import DEFAULT_MEGABYTES, MAX_MEGABYTES
from pipeline.utils.text import format_number_ranges, join_with_and, pluralize

_MAX_HEADLINES = 3
_CONJECTURE_PREDICATES = {"refuted": "is refuted", "stands": "stands", "untested": "is untested"}


def describe_claim(claim: Claim) -> str:
    """Describe a claim with its condition and, for a rate or a mean, its population.

    >>> describe_claim(Claim("c", "theorem", "separated ⇒ factorizes", when={"rule": "composition"}))
    'separated ⇒ factorizes, if rule = "composition"'
    >>> describe_claim(Claim("c", "question", "independent", "connected statements"))
    'independent, among connected statements'
    """
    populations = {"theorem": "", "question": f", among {claim.cases}", "measure": f", mean over {claim.cases}"}
    condition = f", if {claim.condition}" if claim.when else ""
    return claim.text + populations[claim.kind] + condition


def is_applicable(finding: Finding) -> bool:
    """Return whether the experiment meets the requirements of a finding's claim."""
    return bool(finding.tried) or not (finding.claim.needs or finding.claim.when)


def is_violation(finding: Finding) -> bool:
    """Return whether a finding is a theorem that was violated."""
    return finding.claim.kind == "theorem" and bool(finding.hits)


def describe_inapplicable_claims(findings: Sequence[Finding]) -> list[str]:
    """Return a sentence for each requirement that no setting meets, with the claims that need it."""
    claims_by_requirement: dict[str, list[str]] = {}
    for finding in findings:
        if not is_applicable(finding):
            requirement = " and ".join(filter(None, [finding.claim.condition, finding.claim.needs]))
            claims_by_requirement.setdefault(requirement, []).append(f"“{finding.claim.text}”")
    return [
        f"Not tried, since it takes finished models with {requirement}: {join_with_and(list(dict.fromkeys(texts)))}."
        for requirement, texts in claims_by_requirement.items()
    ]


def describe_pooling(variation: ClaimVariation) -> str:
    """Describe the settings behind a pooled result. Return "" if it comes from one setting."""
    if not variation.is_pooled:
        return ""
    settings = pluralize(len(variation.pooled.settings), "setting")
    if variation.pooled.claim.kind == "theorem":
        return f"with cases in {settings}"
    return f"pooled over {settings}, {_describe_range(variation)}"


def _describe_range(variation: ClaimVariation) -> str:
    lowest, highest = (variation.pooled.format_value(rate) for rate in variation.rate_range)
    return f"each {lowest}" if lowest == highest else f"from {lowest} to {highest}"


def summarize_theorems(findings: Sequence[Finding]) -> str:
    """Return the sentence that says whether any theorem was violated."""
    theorems = [finding for finding in findings if finding.claim.kind == "theorem" and is_applicable(finding)]
    if violations := [finding for finding in theorems if finding.hits]:
        violation = violations[0]
        others = f"; and {len(violations) - 1} more, marked below" if violations[1:] else ""
        details = f"{pluralize(violation.hits, 'time')}, first by the model {violation.first_address}"
        return f"A theorem FAILED: “{describe_claim(violation.claim)}” was violated {details}{others}."
    tested = {describe_claim(finding.claim) for finding in theorems if finding.premise}
    if not tested:
        return "No theorem failed, but none was tested."
    cases = pluralize(sum(finding.premise for finding in theorems), "case")
    untested = {describe_claim(finding.claim) for finding in theorems} - tested
    untested_note = f" The premise of {len(untested)} more never held." if untested else ""
    return f"No theorem failed: {len(tested)} tested, on {cases}.{untested_note}"


def _capitalize_prose(text: str) -> str:
    """Capitalise a text that starts with a word. A formula is left unchanged."""
    return text[0].upper() + text[1:] if re.match(r"(a|[a-z]{2,})[ ,-]", text) else text


def describe_effect(variation: ClaimVariation, effect: Effect) -> str:
    """Return the two results that an effect compares, and a sentence with their difference."""
    start, end = (
        f"{finding.result} at {effect.axis.format_equation(level_index)}"
        for finding, level_index in zip(effect.findings, effect.level_indices)
    )
    pooled_axes = variation.describe_pooled_axes(finding.settings for finding in effect.findings)
    scope = variation.describe_fixed_axes(effect) + pooled_axes
    return f"from {start} to {end}{scope}. The difference is {effect.comparison.format_difference()}."


def _describe_result(variation: ClaimVariation) -> str:
    pooled = variation.pooled
    if not variation.is_pooled:
        scope = f", in setting {pooled.settings[0]} alone" if len(variation.experiment.settings) > 1 else ""
        return f"{pooled.result}{scope}."
    if not (effect := variation.main_effect):
        no_effect_note = " No axis alone makes a clear difference." if variation.varies else ""
        if any(variation.experiment.stop_reasons):  # the pooled figure is mostly that of the setting that ran longest
            return f"{_describe_range(variation)} in {pluralize(len(pooled.settings), 'setting')}.{no_effect_note}"
        return f"{pooled.result}, {describe_pooling(variation)}.{no_effect_note}"
    verb = "depends most on" if len(variation.effects) > 1 else "depends on"
    return f"{verb} {effect.axis.name}, {describe_effect(variation, effect)}"


def format_claim_headline(variation: ClaimVariation) -> str:
    """Return a claim's violations, or its rate or mean with the axis that affects it most."""
    finding = variation.pooled
    subject = describe_claim(finding.claim)
    if is_violation(finding):
        return f"VIOLATED {pluralize(finding.hits, 'time')}, first by the model {finding.first_address}: {subject}."
    nominal_note = f" {check.describe(variation.grid)}" if (check := variation.nominal_check) else ""
    return f"{_capitalize_prose(subject)}: {_describe_result(variation)}{nominal_note}"


def select_strongest_effects(variations: Sequence[ClaimVariation]) -> list[ClaimVariation]:
    """Return the claims with the strongest significant effects, the strongest first."""
    strengths = {variation: effect.compute_strength() for variation in variations if (effect := variation.main_effect)}
    return sorted(strengths, key=lambda variation: -strengths[variation])[:_MAX_HEADLINES]


def _rank_estimates(variations: Sequence[ClaimVariation]) -> list[ClaimVariation]:
    """Return the rates and means that have cases. Claims with an example come first, then claims with hits."""
    estimates = [variation for variation in variations if variation.has_estimate]
    return sorted(estimates, key=lambda variation: (not variation.pooled.claim.example, not variation.pooled.hits))


def select_headline_claims(variations: Sequence[ClaimVariation]) -> list[ClaimVariation]:
    """Return the violations, the highest-ranked estimates, and the claims with a nominal rate or a strong effect."""
    selected = [variation for variation in variations if is_violation(variation.pooled)]
    selected += _rank_estimates(variations)[:_MAX_HEADLINES]
    selected += [variation for variation in variations if variation.nominal_check]
    return list(dict.fromkeys([*selected, *select_strongest_effects(variations)]))


def format_conjecture_headline(name: str, outcomes: Outcomes) -> str:
    """Return a sentence with a conjecture's result for each relation."""
    clauses = []
    for result, predicate in _CONJECTURE_PREDICATES.items():
        if relations := [outcome.relation for outcome in outcomes.values() if outcome.result == result]:
            clauses.append(
                f"{predicate} for {join_with_and(list(map(str, relations)))}" if all(relations) else predicate
            )
    clauses += outcomes.format_general_results()
    return f"The conjecture “{name}” {'; it '.join(clauses)}."


def _format_equations(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {format_value(value)}" for key, value in values.items())


def describe_constant_values(experiment: Experiment, grid: Grid) -> str:
    """Describe the values that do not vary between the settings."""
    text = (
        f"In every setting: {_format_equations({'seed': experiment.record.fixed_values['seed']} | grid.fixed_values)}."
    )
    if grid.conditional_values:
        text += f" In those where it has an effect: {_format_equations(grid.conditional_values)}."
    return text


def describe_study_values(experiment: Experiment, grid: Grid) -> str:
    """Name the constant keys of a study that has a nominal rate, such as its test. Return "" for other studies."""
    if not any(claim.nominal_key for claim in experiment.claims):
        return ""
    values = {key: value for key, value in grid.fixed_values.items() if key in experiment.record.study_keys}
    return f"Run with {_format_equations(values)}." if values else ""


def describe_shared_models(experiment: Experiment, grid: Grid) -> str:
    """Warn that pooled counts include some models several times. Return "" if they do not."""
    model_counts = [
        [experiment.aggregates[index].models.total() for index in group]
        for group in group_settings_by_generator(experiment)
    ]
    total_count = sum(map(sum, model_counts))
    distinct_count = sum(map(max, model_counts))
    if distinct_count == total_count:
        return ""
    keys = join_with_and([key for key in grid.varying_keys if key in experiment.record.study_keys])
    return (
        f"Settings that differ only in {keys} share their models, so {distinct_count:,} drawn count as "
        f"{total_count:,}. Pooled counts repeat them, and pooled intervals allow for that."
    )


def describe_excluded_models(experiment: Experiment) -> Iterator[str]:
    """Yield a sentence on the models that are unfinished, and one on those that were too large."""
    if missing_counts := experiment.missing_counts:
        empty_settings = [index for index in missing_counts if not experiment.aggregates[index].models.total()]
        empty_note = (
            f" Nothing is done yet of {format_number_ranges('setting', empty_settings)}." if empty_settings else ""
        )
        missing = f"{pluralize(missing_counts.total(), 'model')} of {format_number_ranges('setting', missing_counts)}"
        bound = "at most " if "unfinished" in experiment.stop_reasons else ""
        yield f"Unfinished: the figures leave out {bound}{missing}.{empty_note}"
    if limited_settings := [index for index, totals in enumerate(experiment.aggregates) if totals.models["too_large"]]:
        yield (
            f"Too large: the figures leave out what could not be checked of "
            f"{pluralize(experiment.status_counts['too_large'], 'model')} in "
            f"{format_number_ranges('setting', limited_settings)}, "
            "so they may favour the simpler models."
        )


def suggest_higher_limit(experiment: Experiment) -> str | None:
    """Suggest overrides that cover the models that were too large, among the settings of the latest run."""
    record = experiment.record
    name = experiment.name
    completed = experiment.shard_status.done
    shards = [
        shard
        for shard in completed
        if completed[shard].has_too_large_models and record.settings[shard.setting].requested_count
    ]
    if not shards:
        return None
    current_limit = max(record.limit, *(shard.limit for shard in shards))
    higher_limit = min(max(4 * current_limit, DEFAULT_MEGABYTES), MAX_MEGABYTES)
    text = f"A higher limit, such as --set {name}.limit={higher_limit:.0f}, tries just those models again."
    if any(isinstance(record.settings[shard.setting].values.get("statements"), str) for shard in shards):
        text += f" Or sample statements with --set {name}.statements=200, which adds settings beside these."
    return text
