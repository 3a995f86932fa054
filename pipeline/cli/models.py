"""The commands that operate on one model file: check, compose, draw and schema."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from pipeline.cli.arguments import AllStatements, Force, JsonLines, Limit, ModelFile, validate_output_path
from pipeline.errors import InputError
from pipeline.utils import limits

app = Typer()
ExactOption = Annotated[bool, Option("--exact", help="Treat every number as exact, even if it looks rounded.")]


@app.command()
def check(
    model_path: ModelFile,
    texts: Annotated[
        list[str] | None,
        Argument(metavar="[STATEMENT|FORMULA]...", help="Such as 'A, B _|_ C | D', 'a _|_ b | C => a _|_ b' or I1."),
    ] = None,
    check_all: AllStatements = False,
    relation: Annotated[str | None, Option(metavar="NAME", help="Check a formula for this relation only.")] = None,
    as_json: JsonLines = False,
    exact: ExactOption = False,
    limit: Limit = limits.DEFAULT_MEGABYTES,
) -> None:
    """Check conditional independence statements or formulas on a model, in exact arithmetic."""
    from pipeline.explain.model_check import check_formula, iter_formula_lines, parse_statement_or_formula
    from pipeline.io.models.files import read_model
    from pipeline.model_types.derivation import format_summary, iter_derivation
    from pipeline.variables.statement import Statement

    def format_verdict(verdict: Any) -> str:
        return json.dumps(verdict.as_dict(), ensure_ascii=False) if as_json else format_summary(verdict)

    with limits.limit(limit):
        model = read_model(model_path, exact=exact)
        queries = [parse_statement_or_formula(text, model) for text in texts or ()]  # before anything is printed
        if not queries and not check_all:
            raise InputError("give a statement such as 'A _|_ B | C', a formula, or --all")
        if relation and all(isinstance(query, Statement) for query in queries):
            raise InputError("--relation applies only to a formula; a statement is checked for every relation")
        for query in queries:
            if isinstance(query, Statement):
                verdict = model.check(query)
                derivation = () if as_json else iter_derivation(model, verdict)
                print(format_verdict(verdict), *derivation, sep="\n  ")
            else:
                verdicts = check_formula(model, query, relation)
                lines = map(format_verdict, verdicts.values()) if as_json else iter_formula_lines(model, verdicts)
                print(*lines, sep="\n")
        if check_all:
            sys.stdout.writelines(format_verdict(verdict) + "\n" for verdict in model.check_all())


@app.command()
def compose(
    model_path: Annotated[Path, Argument(metavar="MODEL", help="A JSON model file.")],
    rule: Annotated[
        str | None,
        Option(
            "--rule", metavar="RULE", help="composition, probabilistic, dempster, d-composition or non-interactive."
        ),
    ] = None,
    keep: Annotated[str | None, Option(metavar="A,B", help="Print the marginal on these variables.")] = None,
    exact: ExactOption = False,
    limit: Limit = limits.DEFAULT_MEGABYTES,
) -> None:
    """Print the joint assignment of a generating sequence, as a model file with one component."""
    from pipeline.belief.sequence import GeneratingSequence
    from pipeline.io.models.files import read_model, serialize_model
    from pipeline.variables.statement import parse_names

    with limits.limit(limit):
        sequence = read_model(model_path, rule, exact)
        if not isinstance(sequence, GeneratingSequence):
            raise InputError(
                f"{model_path}: compose needs a generating sequence in JSON, got a {type(sequence).__name__}"
            )
        joint = sequence.joint() if keep is None else sequence.marginal(parse_names(keep))
        print(serialize_model(GeneratingSequence([joint])), end="")


@app.command()
def draw(
    model_path: ModelFile,
    to: Annotated[Path, Option(metavar="FILE", help="The output file. Its name must end in .svg, .pdf or .png.")],
    statement: Annotated[str | None, Argument(metavar="[STATEMENT]", help="Such as 'A _|_ B | C'.")] = None,
    caption: Annotated[bool, Option(help="Write the statement and the graph's verdict below the graph.")] = True,
    cpdag: Annotated[
        bool, Option("--cpdag", help="Draw the equivalence class: no arrow where an equivalent DAG reverses it.")
    ] = False,
    force: Force = False,
    limit: Limit = limits.DEFAULT_MEGABYTES,
) -> None:
    """Draw a model's graph. With a statement, show the path of Bayes-ball or where it is blocked."""
    from pipeline.graphs.cpdag import Cpdag
    from pipeline.io.models.files import read_model
    from pipeline.viz.drawing import draw as draw_model
    from pipeline.viz.picture import get_image_format

    validate_output_path(to, force)
    get_image_format(to)  # Reject an unknown suffix before the model is read.
    if cpdag and statement:
        raise InputError("Bayes-ball needs the direction of every edge; give a statement or --cpdag, not both")
    with limits.limit(limit):
        model = read_model(model_path)
        draw_model(Cpdag.from_graph(model.graph) if cpdag else model, statement, to, caption)


@app.command()
def schema() -> None:
    """Print the JSON Schema of a generating sequence's file."""
    from pipeline.io.models.sequence_json import SCHEMA_PATH

    print(SCHEMA_PATH.read_text(encoding="utf-8"), end="")
