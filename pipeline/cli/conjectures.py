"""The commands `refute`, `structures` and `search`."""

import json
import logging
import sys
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from pipeline.cli.arguments import ClusterFile, Directory, Force, Scheduler, validate_output_path
from pipeline.errors import InputError
from pipeline.utils import limits

if TYPE_CHECKING:
    from pipeline.cluster.parallel import WorkerOptions
    from pipeline.results.experiment import Experiment

app = Typer()

ExperimentName = Annotated[str, Argument(metavar="EXPERIMENT", help="An experiment in DIR.")]
LimitOverride = Annotated[
    float | None,
    Option(metavar="MB", help="The memory limit for one model.  [default: the experiment's]", show_default=False),
]
WorkerCount = Annotated[
    int | None, Option("--workers", metavar="N", help="Worker processes.  [default: one per core for a long job]")
]


def _log_note(text: str) -> None:
    logging.getLogger("pipeline").warning("note: %s", text)


def _configure_workers(count: int | None, scheduler: str | None, cluster: Path | None) -> "WorkerOptions":
    from pipeline.cluster.parallel import WorkerOptions

    if cluster is None:
        return WorkerOptions(count, scheduler)
    from pipeline.config.reader import read_toml

    return WorkerOptions(count, scheduler, read_toml(cluster))


def _apply_limit(megabytes: float | None) -> AbstractContextManager[None]:
    return nullcontext() if megabytes is None else limits.limit(megabytes)


def _open_experiment(directory: str, name: str) -> "Experiment":
    from pipeline.results.experiment import open_results

    experiment = open_results(directory)[name]
    if not experiment.finished:
        _log_note(f"{name} is unfinished, so only its finished shards are counted")
    return experiment


@app.command()
def refute(
    directory: Directory,
    experiment: ExperimentName,
    formula: Annotated[
        str, Argument(metavar="FORMULA", help="Such as 'a _|_ b | C => a _|_ b', or a name such as composition.")
    ],
    relation: Annotated[str | None, Option(metavar="NAME", help="Evaluate only this relation.  [default: all]")] = None,
    shrink: Annotated[
        bool, Option("--shrink", help="Shrink the first counterexample and show its derivation.")
    ] = False,
    to: Annotated[
        Path | None, Option(metavar="FILE", help="Write the first counterexample. FILE.tex includes the derivation.")
    ] = None,
    force: Force = False,
    as_json: Annotated[bool, Option("--json", help="Print a line of JSON for each relation.")] = False,
    workers: WorkerCount = None,
    scheduler: Scheduler = None,
    cluster: ClusterFile = None,
    limit: LimitOverride = None,
) -> None:
    """Evaluate a conjecture on every model of an experiment, and find its smallest counterexample."""
    from pipeline.conjectures.standard import read_formula

    read_formula(formula)  # reports a syntax error before the slow imports
    validate_output_path(to, force)

    from pipeline.explain.text import describe_model, write_example
    from pipeline.io.models.files import select_output_format, serialize_model
    from pipeline.results import refutation

    stored = _open_experiment(directory, experiment)
    with _apply_limit(limit):
        outcomes = refutation.refute_formula(stored, formula, relation, _configure_workers(workers, scheduler, cluster))
        example_limit = refutation.get_counterexample_limit(stored)
    first = outcomes.first_refuted
    example, derivation, shrunk_fields = None, [], {}
    try:
        if first and first.address and (shrink or to):
            with limits.limit(example_limit):
                query = refutation.FormulaQuery(outcomes.formula, first.relation)
                example = refutation.load_counterexample(stored, query, first.address)
                as_latex = to is not None and to.suffix == ".tex"
                if to and not as_latex:
                    select_output_format(example.model, to)  # rejects an unknown suffix before shrinking
                if shrink:
                    example = example.shrink()
                    shrunk_fields = {"letters": example.letters, "shrunk": serialize_model(example.model)}
                if shrink or as_latex:
                    derivation = example.format_derivation()
    finally:  # a failure above must not discard the outcomes
        if as_json:
            for outcome in outcomes.values():
                print(json.dumps(outcome.to_dict() | (shrunk_fields if outcome is first else {}), ensure_ascii=False))
        else:
            print(outcomes)
    if example and shrink and not as_json:
        print("", describe_model(example.model), *derivation, sep="\n")
    if to and example:
        write_example(example.model, derivation, to)
    elif to:
        _log_note(f"there is no counterexample, so {to} was not written")


def _merge_class_columns(headers: list[str], row: tuple[object, ...]) -> tuple[object, ...]:
    """Keep the first four cells of `row`, and replace the boolean cells by the headers of those that are true."""
    return *row[:4], ", ".join(header for header, value in zip(headers, row) if value is True)


@app.command()
def structures(
    directory: Directory,
    experiment: ExperimentName,
    relation: Annotated[str | None, Option(metavar="NAME", help="[default: the first algebraic one]")] = None,
    up_to_renaming: Annotated[bool, Option("--up-to-renaming", help="Print one row for each type.")] = False,
    output_format: Annotated[str, Option("--format", metavar="table|csv|latex")] = "table",
    workers: WorkerCount = None,
    scheduler: Scheduler = None,
    cluster: ClusterFile = None,
    limit: LimitOverride = None,
) -> None:
    """List the distinct independence structures of an experiment, with their classes and a smallest model."""
    from pipeline.report.rows import print_rows, validate_format
    from pipeline.results.structures import take_census

    validate_format(output_format)
    with _apply_limit(limit):
        census = take_census(
            _open_experiment(directory, experiment), relation, _configure_workers(workers, scheduler, cluster)
        )
        headers, rows = (
            census.get_headers(up_to_renaming),
            census.iter_rows(up_to_renaming, truncate=output_format == "table"),
        )
        if output_format == "table" and sys.stdout.isatty():  # a terminal is too narrow for a column per class
            headers, rows = [*headers[:4], "classes"], map(partial(_merge_class_columns, headers), rows)
        elif up_to_renaming and output_format != "csv":  # `type` is only a join key, and doubles the width
            headers, rows = headers[:-1], (row[:-1] for row in rows)
        print_rows(headers, rows, output_format, sys.stdout)
        print("", *census.format_summary(), sep="\n", file=sys.stdout if output_format == "table" else sys.stderr)


@app.command()
def search(
    directory: Annotated[str | None, Argument(metavar="[DIR]", help="A result directory to start from.")] = None,
    states: Annotated[
        int, Option(metavar="N", min=1, max=10, help="The maximum number of states in the SAT search.")
    ] = 6,
    conflicts: Annotated[
        int, Option(metavar="N", min=1, max=10**9, help="The conflict limit of one SAT query.")
    ] = 50_000,
    changes: Annotated[
        int, Option(metavar="N", min=0, help="The number of mutated assignments to evaluate.")
    ] = 6_000_000,
    seed: Annotated[int, Option(metavar="N", min=0, help="The seed of the mutations.")] = 0,
    from_scratch: Annotated[bool, Option("--from-scratch", help="Do not start from the catalogue.")] = False,
    to: Annotated[Path | None, Option(metavar="DIRECTORY", help="Write a shrunk witness of each type here.")] = None,
    force: Force = False,
    workers: WorkerCount = None,
    scheduler: Scheduler = None,
    cluster: ClusterFile = None,
) -> None:
    """Search for structures on four variables that belief functions have and probabilities lack."""
    if to and to.exists() and not force and (to.is_file() or any(to.iterdir())):
        raise InputError(f"{to} is not an empty directory; choose another name, or write into it with --force")

    from pipeline.execution import structure_search
    from pipeline.io.models.files import write_model
    from pipeline.results.experiment import open_results

    experiments = open_results(directory).values() if directory else []
    if to:
        to.mkdir(parents=True, exist_ok=True)
    options = structure_search.SearchOptions(states, conflicts, changes, seed, uses_catalogue=not from_scratch)
    worker_options = _configure_workers(workers, scheduler, cluster)
    witnesses = structure_search.search_structures(experiments, options, worker_options, partial(print, flush=True))
    print("", *witnesses.format_summary(), sep="\n")
    if to:
        for name, model in witnesses.build_model_files().items():
            write_model(model, to / name)
