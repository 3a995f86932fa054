"""Print findings and run status in the terminal."""

import sys
from collections.abc import Iterable, Iterator

from rich import box
from rich.console import Console
from rich.table import Column, Table

from pipeline.report import sentences
from pipeline.report.grid import Grid
from pipeline.report.variation import ClaimVariation, analyze_claims
from pipeline.results.experiment import Experiment, Results
from pipeline.utils.text import pluralize

_LOG_FILE_WIDTH = 10_000


def create_console(stderr: bool = False, quiet: bool = False) -> Console:
    """Create a console that interprets no markup, and that wraps lines only on a terminal."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else _LOG_FILE_WIDTH
    return Console(stderr=stderr, quiet=quiet, markup=False, emoji=False, highlight=False, width=width)


def create_table(title: str | None, headers: Iterable[str], left_aligned: Iterable[str] = ()) -> Table:
    """Create an empty table without borders. Columns are right-aligned unless their header is in `left_aligned`."""
    columns = [
        Column(header, justify="left" if header in left_aligned else "right", overflow="fold") for header in headers
    ]
    return Table(*columns, title=title, title_justify="left", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)


def _iter_conjecture_lines(experiment: Experiment) -> Iterator[str]:
    for name, outcomes in experiment.conjectures().items():
        yield f"Conjecture {name}" if name == str(outcomes.formula) else f"Conjecture {name}: {outcomes.formula}"
        yield from (f"  {line}" for line in outcomes.format_lines())


def _build_claim_table(variations: list[ClaimVariation]) -> Table:
    table = create_table(None, ["claim", "kind", "hits", "of", "result"], ["claim", "kind", "result"])
    for variation in variations:
        finding = variation.pooled
        claim = finding.claim
        if sentences.is_applicable(finding):
            hits = "" if claim.kind == "measure" else f"{finding.hits:,.0f}"
            pooling = "" if claim.kind == "theorem" else sentences.describe_pooling(variation)
            result = f"{finding.result}, {pooling}" if pooling else finding.result
            table.add_row(sentences.describe_claim(claim), claim.kind, hits, f"{finding.premise:,}", result)
    return table


def print_findings(experiment: Experiment, console: Console, is_in_latest_run: bool = True) -> None:
    """Print an experiment's claims, conjectures and caveats. Overrides are suggested only if `is_in_latest_run`."""
    console.print(f"\n{experiment.name} ({experiment.study}): {experiment.format_headline()}", style="bold")
    grid = Grid.from_experiment(experiment)
    variations = analyze_claims(experiment, grid)
    if shared_models_note := sentences.describe_shared_models(experiment, grid):
        console.print(shared_models_note, style="dim")
    console.print(_build_claim_table(variations))
    nominal_claims = [variation for variation in variations if variation.nominal_check]
    for variation in dict.fromkeys([*nominal_claims, *sentences.select_strongest_effects(variations)]):
        console.print(sentences.format_claim_headline(variation))
    for line in sentences.describe_inapplicable_claims([variation.pooled for variation in variations]):
        console.print(line, style="dim")
    caveats = *experiment.list_caveats(), *sentences.describe_excluded_models(experiment)
    for line in (*_iter_conjecture_lines(experiment), *caveats):
        console.print(line)
    if is_in_latest_run and (suggestion := sentences.suggest_higher_limit(experiment)):
        console.print(suggestion)


def print_status(results: Results, console: Console) -> None:
    """Print the state of the latest run, and the findings and shard status of each experiment."""
    run = results.runs[-1]
    outcome = f"{run['outcome']} {run['ended']}" if "ended" in run else "still running, or killed"
    state = "finished" if results.finished else "unfinished"
    console.print(f"{results.store.display_name}: {state}. Run {run['number']} started {run['started']}; {outcome}.")
    findings = [finding for experiment in results.values() for finding in experiment.compute_findings()]
    console.print(sentences.summarize_theorems(findings))
    for message in results.describe_unrecorded_experiments():
        console.print(message)
    for experiment in results.values():
        print_findings(experiment, console, is_in_latest_run=experiment.name in run["config"]["experiments"])
        shard_status = experiment.shard_status
        console.print(f"{pluralize(len(shard_status.done), 'shard')} done.")
        for shard in shard_status.corrupt:
            console.print(f"corrupt or deleted: {shard.address}; the next run recomputes it")
        for failure in shard_status.failures:
            console.print(f"failed: {failure['address']}: {failure['cause']}")
    if any(len(experiment.settings) > 1 for experiment in results.values()):
        console.print("\nEach setting's figures are in the report, and in `pipeline status DIR --format csv`.")
