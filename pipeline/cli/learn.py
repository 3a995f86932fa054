"""The command `learn`."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from pipeline.cli import data
from pipeline.cli.arguments import Force, Limit, validate_output_path
from pipeline.utils import limits

app = Typer()


@app.command("learn")
def learn_graph(
    source: Annotated[Path, Argument(metavar="SOURCE", help="A CSV or Parquet file, or a model file.")],
    alpha: data.AlphaOption = None,
    test: data.TestOption = None,
    df: data.DfOption = None,
    max_given: data.MaxGivenOption = None,
    max_tests: data.MaxTestsOption = None,
    relation: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="For a model: separated, independent (a network's default), factorizes (a sequence's default), "
            "non_interactive or rectangular.",
        ),
    ] = None,
    to: Annotated[Path | None, Option(metavar="FILE", help="Write one DAG with these edges to a .dot file.")] = None,
    draw: Annotated[Path | None, Option(metavar="FILE", help="Draw the result in a .svg, .pdf or .png file.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the result as one line of JSON.")] = False,
    force: Force = False,
    counts: data.CountsOption = None,
    missing: data.MissingOption = None,
    spellings: data.SpellingsOption = None,
    ignore: data.IgnoreOption = None,
    categorical: data.CategoricalOption = None,
    header: data.HeaderOption = None,
    separator: data.SeparatorOption = None,
    limit: Limit = limits.DEFAULT_MEGABYTES,
) -> None:
    """Learn a graph by PC-stable, from tests on data or from the exact verdicts of a model."""
    from pipeline.graphs.dag import Dag
    from pipeline.io.models.files import select_output_format, write_model
    from pipeline.stats.learning import learn_structure
    from pipeline.viz.picture import get_image_format

    # Reject the output paths before the search, which can take long.
    validate_output_path(to, force)
    validate_output_path(draw, force)
    if to:
        select_output_format(Dag(), to)
    if draw:
        get_image_format(draw)
    options = data.parse_list_options(missing=missing, ignore=ignore, categorical=categorical)
    options |= data.select_given_options(counts=counts, spellings=spellings, header=header, separator=separator)
    options |= data.select_given_options(max_given=max_given, max_tests=max_tests, relation=relation)
    with limits.limit(limit):
        learned = learn_structure(source, alpha, test, df, **options)
        lines = [json.dumps(learned.as_dict(), ensure_ascii=False)] if as_json else learned.format_edges()
        sys.stdout.writelines(line + "\n" for line in lines)
        sys.stdout.flush()
        print(learned.format_summary(), file=sys.stderr)
        if to:
            write_model(learned.graph, to)
        if draw:
            learned.build_picture().save(draw)
