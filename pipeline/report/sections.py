"""The content of one experiment's section of the HTML report.

The templates read only these records, so that the type checker sees every use of the results API.
"""

import shlex
from dataclasses import replace
from typing import NamedTuple

from pipeline.report import count_tables, sentences
from pipeline.report.count_tables import StructureSummary, TextTable
from pipeline.report.examples import ReportExample, build_claim_example, build_conjecture_example
from pipeline.report.grid import Grid
from pipeline.report.rendering import FigureRenderer, InlineFigure, render_claim_figures, render_gap_figure
from pipeline.report.rerun import RerunInstructions
from pipeline.report.variation import ClaimVariation, analyze_claims
from pipeline.results.experiment import Experiment
from pipeline.results.findings import Finding
from pipeline.results.outcomes import Outcomes

_MAX_USER_STUDY_EXAMPLES = 3


class Headline(NamedTuple):
    """A finding at the top of the page. `links` maps the label of each part of its evidence to the element's id."""

    text: str
    links: dict[str, str]
    formula: str = ""
    is_violation: bool = False


class ClaimRow(NamedTuple):
    """A claim's result over all settings. `setting_indices` are the settings in which it has cases."""

    name: str
    description: str
    kind: str
    population: str
    hit_count: float
    case_count: int
    result: str
    pooling: str
    setting_indices: list[int]


class ClaimDetails(NamedTuple):
    """A rate or mean in each setting, as a table and as figures, with a sentence for each comparison."""

    claim: ClaimRow
    table: TextTable
    figures: list[InlineFigure]
    comparisons: list[str]


class ConjectureSummary(NamedTuple):
    """A conjecture with one sentence for each relation. `anchor` is the id of its element."""

    anchor: str
    name: str
    formula: str
    outcomes: list[str]
    notes: list[str]


class Section(NamedTuple):
    """Everything that the report shows about one experiment."""

    name: str
    study: str
    is_user_study: bool
    is_finished: bool
    setting_count: int
    description: str
    summary: str
    headlines: list[Headline]
    caveats: list[str]
    exclusion_notes: list[str]
    study_values: str
    constant_values: str
    shared_models_note: str
    findings: list[Finding]
    claims: list[ClaimRow]
    inapplicable_notes: list[str]
    claim_details: list[ClaimDetails]
    compare_command: str
    conjectures: list[ConjectureSummary]
    agreement_tables: list[TextTable]
    gap_figure: InlineFigure | None
    structures: StructureSummary | None
    examples: dict[str, ReportExample]  # by the id of the element
    settings_table: TextTable


def _build_claim_row(variation: ClaimVariation) -> ClaimRow:
    finding = variation.pooled
    return ClaimRow(
        name=finding.claim.name,
        description=sentences.describe_claim(finding.claim),
        kind=finding.claim.kind,
        population=finding.claim.cases,
        hit_count=finding.hits,
        case_count=finding.premise,
        result=finding.result,
        pooling=sentences.describe_pooling(variation),
        setting_indices=list(finding.settings),
    )


def _build_claim_details(variation: ClaimVariation, renderer: FigureRenderer) -> ClaimDetails:
    headers, rows = variation.format_table(variation.grid.varying_keys)
    table = count_tables.truncate_setting_rows(headers, rows, len(variation.pooled.settings))
    comparisons = [
        f"{'Depends on' if effect.is_significant else 'No clear dependence on'} {effect.axis.name}: "
        + sentences.describe_effect(variation, effect)
        for effect in variation.effects
    ]
    if check := variation.nominal_check:
        comparisons.append(check.describe(variation.grid))
    figures = list(render_claim_figures(variation, renderer))
    return ClaimDetails(_build_claim_row(variation), table, figures, comparisons)


def _format_compare_command(variations: list[ClaimVariation], directory: str) -> str:
    """Return the command that compares the settings for the strongest effect, or "" if there is no axis to compare."""
    candidates = [*sentences.select_strongest_effects(variations), *variations]
    for variation in (variation for variation in candidates if variation.effects):
        names = variation.experiment.name, variation.pooled.claim.name
        return shlex.join(["pipeline", "compare", directory, *names, "--by", variation.effects[0].axis.keys[0]])
    return ""


def _summarize_conjecture(
    anchor: str, name: str, outcomes: Outcomes, example: ReportExample | None
) -> ConjectureSummary:
    """The outcome whose model is shown as `example` gets the letters of that example."""
    shown = list(outcomes.values())
    if example and example.shrunk_letters and (refuted := outcomes.first_refuted):
        address = f"{refuted.address}, which shrinks to the example below"
        shown[shown.index(refuted)] = replace(refuted, address=address, letters=example.shrunk_letters)
    return ConjectureSummary(anchor, name, str(outcomes.formula), list(map(str, shown)), list(outcomes.format_notes()))


def _build_claim_examples(
    experiment: Experiment, findings: list[Finding], recipe: RerunInstructions, renderer: FigureRenderer
) -> dict[str, ReportExample]:
    """Return an example for each violated theorem and each claim that asks for one, by the name of the claim."""
    candidates = [finding for finding in findings if finding.smallest_address]
    selected = [finding for finding in candidates if finding.claim.example or finding.claim.kind == "theorem"]
    if experiment.record.fingerprint and not any(claim.example for claim in experiment.claims):
        selected += [finding for finding in candidates if finding.claim.kind == "question"][:_MAX_USER_STUDY_EXAMPLES]
    return {finding.claim.name: build_claim_example(experiment, finding, recipe, renderer) for finding in selected}


def _has_details(variation: ClaimVariation) -> bool:
    return variation.has_estimate and len(variation.experiment.settings) > 1


def build_section(experiment: Experiment, recipe: RerunInstructions, renderer: FigureRenderer) -> Section:
    """Compute the content of an experiment's section, and add its figures to `renderer`."""
    grid = Grid.from_experiment(experiment)
    variations = analyze_claims(experiment, grid)
    findings = [variation.pooled for variation in variations]
    claim_examples = _build_claim_examples(experiment, findings, recipe, renderer)
    examples = {f"{experiment.name}/{name}/example": example for name, example in claim_examples.items()}
    headlines = []
    for variation in sentences.select_headline_claims(variations):
        anchor = f"{experiment.name}/{variation.pooled.claim.name}"
        links = {"each setting": anchor} if _has_details(variation) else {"counts": f"{anchor}/counts"}
        if variation.pooled.claim.name in claim_examples:
            links["example"] = f"{anchor}/example"
        text = sentences.format_claim_headline(variation)
        headlines.append(Headline(text, links, is_violation=sentences.is_violation(variation.pooled)))
    conjectures = []
    for index, (name, outcomes) in enumerate(experiment.conjectures().items(), 1):
        anchor = f"{experiment.name}/conjectures/{index}"
        links, example = {"counts": anchor}, None
        if outcome := outcomes.first_refuted:
            example = build_conjecture_example(experiment, name, outcomes, outcome, recipe, renderer)
            links["example"] = f"{anchor}/example"
            examples[links["example"]] = example
        conjectures.append(_summarize_conjecture(anchor, name, outcomes, example))
        formula = "" if name == str(outcomes.formula) else str(outcomes.formula)
        headlines.append(Headline(sentences.format_conjecture_headline(name, outcomes), links, formula))
    return Section(
        name=experiment.name,
        study=experiment.study,
        is_user_study=bool(experiment.record.fingerprint),
        is_finished=experiment.finished,
        setting_count=len(experiment.settings),
        description=f"{experiment.record.about} {experiment.model_type.about}".strip(),
        summary=experiment.format_headline(),
        headlines=headlines,
        caveats=list(experiment.list_caveats()),
        exclusion_notes=list(sentences.describe_excluded_models(experiment)),
        study_values=sentences.describe_study_values(experiment, grid),
        constant_values=sentences.describe_constant_values(experiment, grid),
        shared_models_note=sentences.describe_shared_models(experiment, grid),
        findings=findings,
        claims=[_build_claim_row(variation) for variation in variations if sentences.is_applicable(variation.pooled)],
        inapplicable_notes=sentences.describe_inapplicable_claims(findings),
        claim_details=[_build_claim_details(variation, renderer) for variation in filter(_has_details, variations)],
        compare_command=_format_compare_command(variations, recipe.directory),
        conjectures=conjectures,
        agreement_tables=list(count_tables.iter_agreement_tables(experiment, grid)),
        gap_figure=render_gap_figure(experiment, renderer),
        structures=count_tables.summarize_structures(experiment, recipe.directory),
        examples=examples,
        settings_table=count_tables.build_settings_table(experiment, grid),
    )
