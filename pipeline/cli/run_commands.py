"""Commands that run experiments."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from pipeline.cli.arguments import ClusterFile, Directory, Scheduler
from pipeline.errors import RunFailed

app = Typer()


@app.command("init")
def write_starter_config(
    file: Annotated[Path | None, Argument(metavar="[FILE]", help="By default the config is printed.")] = None,
) -> None:
    """Write a commented starter config."""
    text = (Path(__file__).parents[1] / "config" / "starter.toml").read_text(encoding="utf-8")
    if file is None:
        print(text, end="")
    else:
        with file.open("x", encoding="utf-8") as output:
            output.write(text)


@app.command("run")
def run_experiments(
    config: Annotated[Path, Argument(metavar="CONFIG", help="A TOML file; `pipeline init` writes one.")],
    out: Annotated[str | None, Option(metavar="DIR", help="Result directory or URL.  [default: results/NAME]")] = None,
    workers: Annotated[int | None, Option(metavar="N", help="Worker processes.  [default: one per core]")] = None,
    scheduler: Scheduler = None,
    cluster: ClusterFile = None,
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a key, such as sparse.models=100.")
    ] = None,
    part: Annotated[
        str | None, Option(metavar="I/N", help="Compute only subset I of N, as one task of a job array.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="List the settings with the expected time and disk space.")
    ] = False,
    verify: Annotated[bool, Option("--verify", help="Check the digest of every stored file.")] = False,
    migrate: Annotated[
        bool, Option("--migrate", help="Convert results of format 1 even if no model is missing.")
    ] = False,
    report: Annotated[bool, Option(help="Write report.html at the end.")] = True,
) -> None:
    """Run the experiments of a config, computing only the missing models."""
    from pipeline.execution import execute

    if dry_run:
        execute.estimate_run(config, out, workers, overrides or (), cluster, migrate, part)
    else:
        execute.run(
            config,
            out,
            workers=workers,
            scheduler=scheduler,
            cluster=cluster,
            overrides=overrides or (),
            part=part,
            verify=verify,
            migrate=migrate,
            report=report,
        )


@app.command("verify")
def verify_directory(directory: Directory) -> None:
    """Check every stored file against its digest, and change nothing."""
    from pipeline.results.experiment import open_results
    from pipeline.results.verification import iter_file_problems

    results = open_results(directory, verify=True)
    problems = [
        problem for experiment in results.values() for problem in iter_file_problems(experiment)
    ] + results.describe_unrecorded_experiments()
    if problems:
        print(*problems, sep="\n")
        raise RunFailed(f"{results.store.display_name} failed verification; `pipeline run CONFIG --verify` repairs it")
    shard_count = sum(len(experiment.shard_status.done) for experiment in results.values())
    suffix = "" if results.finished else ", but the run is unfinished"
    print(f"{results.store.display_name}: all {shard_count:,} shards are valid{suffix}.")


@app.command("studies")
def list_studies() -> None:
    """List each study's keys, claims and columns."""
    from pipeline.config.reference_page import render_reference_page

    print(render_reference_page(), end="")
