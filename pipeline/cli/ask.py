"""The commands `ask` and `predict`, which query a model given evidence."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from pipeline.cli.arguments import Force, Limit, ModelFile, validate_output_path
from pipeline.cli.data import HeaderOption, MissingOption, SeparatorOption, parse_list_options
from pipeline.errors import InputError
from pipeline.utils import limits

app = Typer()


@app.command()
def ask(
    model_path: ModelFile,
    variables: Annotated[list[str], Argument(metavar="A,B", help="The variables to ask about.")],
    given: Annotated[
        list[str] | None,
        Option(metavar="C=STATE", help="An observed state, or several as a|b. Repeat it for each variable."),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="One line of JSON for each joint state.")] = False,
    exact: Annotated[bool, Option("--exact", help="Print fractions, and treat every number as exact.")] = False,
    limit: Limit = limits.DEFAULT_MEGABYTES,
) -> None:
    """Print the probability, or belief and plausibility, of each joint state, given evidence."""
    from pipeline.variables.answers import parse_evidence

    with limits.limit(limit):
        model, names = _read_query(model_path, variables, exact)
        answers = model.ask(names, parse_evidence(given or (), model.frame), exact=exact)
        if as_json:
            sys.stdout.writelines(answer.as_json() + "\n" for answer in answers)
        else:
            print(answers.format_table())


@app.command()
def predict(
    model_path: ModelFile,
    data: Annotated[Path, Argument(metavar="DATA", help="A CSV or Parquet file.")],
    target: Annotated[list[str], Option(metavar="NAME", help="The variable to predict.")],
    to: Annotated[Path | None, Option(metavar="FILE", help="Write a .csv, .tsv or .parquet file instead.")] = None,
    force: Force = False,
    missing: MissingOption = None,
    header: HeaderOption = None,
    separator: SeparatorOption = None,
    limit: Limit = limits.DEFAULT_MEGABYTES,
) -> None:
    """Ask about a target for each row of a file, with the row's other values as evidence, and print CSV."""
    validate_output_path(to, force)
    if to and to.suffix.lower() not in (".csv", ".tsv", ".parquet"):
        raise InputError(f"{to}: the name must end in .csv, .tsv or .parquet")
    from pipeline.io.tabular.labels import escape_label, find_labels_to_escape

    with limits.limit(limit):
        model, names = _read_query(model_path, target)
        table = model.predict(data, names, header=header, separator=separator, **parse_list_options(missing=missing))
    if to and to.suffix.lower() == ".parquet":
        table.to_parquet(to, index=False)
        return
    escaped = {label: escape_label(label) for label in find_labels_to_escape(table.prediction.cat.categories.tolist())}
    table["prediction"] = table.prediction.cat.rename_categories(escaped)
    table.to_csv(to or sys.stdout, sep="\t" if to and to.suffix.lower() == ".tsv" else ",", index=False)


def _read_query(model_path: Path, variables: list[str], exact: bool = False) -> tuple[Any, list[str]]:
    """Return a model with numbers, and the names in `variables`."""
    from pipeline.graphs.dag import Dag
    from pipeline.io.models.files import read_model
    from pipeline.variables.statement import parse_names

    model = read_model(model_path, exact=exact)
    if isinstance(model, Dag):
        raise InputError(f"{model_path} is a graph without numbers; a query needs a network or a generating sequence")
    # An argument is a comma-separated list, unless it is the name of one variable.
    return model, [name for text in variables for name in ([text] if text in model.frame else parse_names(text))]
