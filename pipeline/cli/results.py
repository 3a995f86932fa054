"""Commands that show stored results."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from pipeline.cli.arguments import Directory, Force

app = Typer()


@app.command()
def status(
    directory: Directory,
    output_format: Annotated[
        str, Option("--format", metavar="table|csv|json|latex", help="csv, json and latex list each setting.")
    ] = "table",
) -> None:
    """Show progress, failures and claims, also during a run."""
    from pipeline.report.claim_tables import FORMATS, print_claims
    from pipeline.report.rows import validate_format
    from pipeline.report.terminal import create_console, print_status
    from pipeline.results.experiment import Results
    from pipeline.storage.result_store import ResultStore

    validate_format(output_format, FORMATS)
    results = Results(ResultStore(directory), "touched")
    if output_format == "table":
        print_status(results, create_console())
    else:
        print_claims(results, output_format, sys.stdout)


@app.command()
def report(
    directory: Directory,
    to: Annotated[Path | None, Option(metavar="FILE", help="Write the report to this file.")] = None,
    figures: Annotated[Path | None, Option(metavar="DIRECTORY", help="Also save each figure here.")] = None,
    output_format: Annotated[
        str, Option("--format", metavar="pdf|svg|png", help="The format of the saved figures.")
    ] = "pdf",
    force: Force = False,
) -> None:
    """Write DIR/report.html."""
    from pipeline.report.page import write_report
    from pipeline.results.experiment import open_results

    print(write_report(open_results(directory), to, figures, output_format, force))


@app.command()
def compare(
    directory: Directory,
    experiment: Annotated[str, Argument(metavar="EXPERIMENT", help="An experiment in DIR.")],
    claim: Annotated[str, Argument(metavar="CLAIM", help="The name of a claim, such as unfaithful.")],
    by: Annotated[str, Option(metavar="KEY", help="Compare each later value of this key with its first.")],
    output_format: Annotated[str, Option("--format", metavar="table|csv|json|latex")] = "table",
) -> None:
    """Estimate how a claim's rate or mean differs between settings."""
    from pipeline.report.claim_tables import FORMATS
    from pipeline.report.comparison_tables import print_comparisons
    from pipeline.report.rows import validate_format
    from pipeline.results.comparison import compare_along_axis
    from pipeline.results.experiment import open_results

    validate_format(output_format, FORMATS)
    print_comparisons(compare_along_axis(open_results(directory)[experiment], claim, by), output_format, sys.stdout)


@app.command()
def query(
    directory: Directory,
    sql: Annotated[str, Argument(metavar="SQL")],
    output_format: Annotated[str, Option("--format", metavar="table|csv|latex")] = "table",
) -> None:
    """Run SQL over the tables, which are named EXPERIMENT.TABLE."""
    from pipeline.report.rows import print_rows, validate_format
    from pipeline.results.experiment import open_results
    from pipeline.results.query import execute_query

    validate_format(output_format)
    with execute_query(open_results(directory), sql) as (headers, rows):
        print_rows(headers, rows, output_format, sys.stdout)
