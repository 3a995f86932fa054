"""The commands `export` and `explain`, which load stored models."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from pipeline.cli.arguments import Directory, Force, Limit, validate_output_path
from pipeline.utils import limits

app = Typer()


@app.command()
def export(
    directory: Directory,
    addresses: Annotated[list[str], Argument(metavar="ADDRESS...", help="EXPERIMENT/SETTING/MODEL")],
    to: Annotated[Path | None, Option(metavar="DIRECTORY", help="Write files here instead of printing.")] = None,
    force: Force = False,
) -> None:
    """Export stored models as model files."""
    from pipeline.io.models.files import get_default_suffix, serialize_model, write_model
    from pipeline.results.experiment import open_results

    results = open_results(directory)
    models = {address.strip(): results.model(address) for address in addresses}
    if to is None:
        print(*map(serialize_model, models.values()), sep="", end="")
        return
    to.mkdir(parents=True, exist_ok=True)
    paths = {to / (address.replace("/", "-") + get_default_suffix(model)): model for address, model in models.items()}
    for path in paths:
        validate_output_path(path, force)
    for path, model in paths.items():
        write_model(model, path)
        print(path)


@app.command()
def explain(
    directory: Directory,
    address: Annotated[str, Argument(metavar="ADDRESS", help="EXPERIMENT/SETTING/MODEL")],
    statement: Annotated[str | None, Argument(metavar="[STATEMENT]", help="[default: the first disagreement]")] = None,
    claim: Annotated[str | None, Option(metavar="NAME", help="Show where the model hits this claim.")] = None,
    study: Annotated[
        str | None, Option(metavar="FILE.py:NAME", help="The user-defined study to run for --claim.")
    ] = None,
    shrink: Annotated[bool, Option("--shrink", help="Shrink the model while it remains an example.")] = False,
    to: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the model. FILE.tex includes the derivation.")
    ] = None,
    force: Force = False,
    limit: Limit = limits.DEFAULT_MEGABYTES,
) -> None:
    """Derive a verdict or a hit of a stored model in exact fractions."""
    from pipeline.cli import explain_output
    from pipeline.results.experiment import open_results

    validate_output_path(to, force)
    with limits.limit(limit):
        for line in explain_output.explain_address(
            open_results(directory), address, statement, claim, study, shrink, to
        ):
            print(line)
