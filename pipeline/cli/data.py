"""The commands that read or write data files: `sample`, `fit` and `test`."""

import json
import sys
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from pipeline.cli.arguments import (
    AllStatements,
    Force,
    JsonLines,
    Limit,
    ModelFile,
    StatementTexts,
    validate_output_path,
)
from pipeline.errors import InputError, error_context
from pipeline.utils import limits

app = Typer()

MissingOption = Annotated[
    list[str] | None,
    Option(metavar="MARKERS", help="The markers of a missing value, besides an empty cell. Default: ?,NA,N/A,NaN."),
]
CountsOption = Annotated[
    str | None, Option(metavar="COLUMN", help="The column that holds the number of cases for each row.")
]
SpellingsOption = Annotated[
    str | None,
    Option(metavar="merge|keep", help="Read labels such as Yes and yes, or 1 and 1.0, as one state or as two."),
]
IgnoreOption = Annotated[list[str] | None, Option(metavar="A,B", help="Leave these columns out.")]
CategoricalOption = Annotated[
    list[str] | None,
    Option(metavar="A,B", help="These columns hold states, although they look like measurements or counts."),
]
HeaderOption = Annotated[int | None, Option(metavar="LINE", min=1, help="The line of the header. Default: inferred.")]
SeparatorOption = Annotated[
    str | None, Option(metavar="CHARACTER", help="The character between cells, or tab or space. Default: inferred.")
]
TestOption = Annotated[
    str | None,
    Option(
        metavar="calibrated|g2|chi2",
        help="Pearson's χ² matched to its exact mean and variance (the default), the likelihood ratio G², or plain χ².",
    ),
]
DfOption = Annotated[
    str | None,
    Option(
        metavar="adjusted|nominal",
        help="For g2 and chi2: count the states that occur in each stratum (the default), or all states.",
    ),
]
AlphaOption = Annotated[float | None, Option(metavar="LEVEL", help="Remove an edge if p exceeds this. Default: 0.05.")]
MaxGivenOption = Annotated[int | None, Option(metavar="K", min=0, help="Condition on at most this many variables.")]
MaxTestsOption = Annotated[
    int | None, Option(metavar="N", min=1, help="Fail if learning needs more tests. Default: 10000000.")
]


def select_given_options(**options: Any) -> dict[str, Any]:
    """Return the options that were given."""
    return {key: value for key, value in options.items() if value is not None}


def parse_list_options(**options: list[str] | None) -> dict[str, Any]:
    """Flatten the options that were given. Each may be repeated, and each value may be a comma-separated list."""
    from pipeline.variables.statement import parse_names

    return {key: list(chain.from_iterable(map(parse_names, values))) for key, values in options.items() if values}


@app.command("sample")
def sample_rows(
    model: ModelFile,
    rows: Annotated[int, Option(metavar="N", help="The number of rows to draw.")],
    seed: Annotated[int, Option(metavar="S", help="The random seed. The same seed gives the same rows.")] = 0,
    to: Annotated[Path | None, Option(metavar="FILE", help="Write a .csv, .tsv or .parquet file instead.")] = None,
    force: Force = False,
    limit: Limit = limits.DEFAULT_MEGABYTES,
) -> None:
    """Draw rows from a network or a Bayesian sequence, and print them as CSV."""
    validate_output_path(to, force)
    from pipeline.io.models.files import read_model
    from pipeline.io.tabular.writing import write_csv, write_rows
    from pipeline.operations.conversion import ensure_network
    from pipeline.stats.sampling import iter_sample_chunks

    with limits.limit(limit):
        network = ensure_network(read_model(model), str(model), hint="; sample needs a model with numbers")
        batches = iter_sample_chunks(network, rows, seed)
        if to:
            write_rows(network.frame, batches, to)
        else:
            write_csv(network.frame, batches, sys.stdout.buffer)


@app.command("fit")
def fit_model(
    data: Annotated[list[Path], Argument(metavar="DATA...", help="CSV or Parquet files.")],
    scope: Annotated[
        list[str] | None, Option(metavar="A,B", help="The variables of one component. Repeat it for each.")
    ] = None,
    graph: Annotated[Path | None, Option(metavar="FILE", help="Fit a component for each family of this graph.")] = None,
    learn: Annotated[bool, Option("--learn", help="Learn the graph from the data, as `learn` does.")] = False,
    alpha: AlphaOption = None,
    test: TestOption = None,
    df: DfOption = None,
    max_given: MaxGivenOption = None,
    max_tests: MaxTestsOption = None,
    to: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write the model to this file: a sequence as .json, a network as .bif."),
    ] = None,
    prior: Annotated[
        str | None, Option(metavar="COUNT", help="For a network: the pseudo-count of each cell. Default: 1.")
    ] = None,
    force: Force = False,
    counts: CountsOption = None,
    missing: MissingOption = None,
    spellings: SpellingsOption = None,
    ignore: IgnoreOption = None,
    categorical: CategoricalOption = None,
    header: HeaderOption = None,
    separator: SeparatorOption = None,
    limit: Limit = limits.DEFAULT_MEGABYTES,
) -> None:
    """Fit a generating sequence or a network to rows with missing values. By default, each file gives one component."""
    validate_output_path(to, force)
    from pipeline.io.models.files import is_network_path, serialize_model, write_model
    from pipeline.stats.fitting import fit
    from pipeline.stats.network_fitting import fit_network

    options = parse_list_options(missing=missing, ignore=ignore, categorical=categorical)
    options |= {"counts": counts, "spellings": spellings, "header": header, "separator": separator}
    learning_options = select_given_options(alpha=alpha, test=test, df=df, max_given=max_given, max_tests=max_tests)
    if learning_options and not learn:
        raise InputError(f"--{next(iter(learning_options)).replace('_', '-')} needs --learn")
    if learn and (scope or graph):
        raise InputError("--learn chooses the scopes, so it cannot be combined with --scope or --graph")
    fits_network = bool(to and is_network_path(to) and (graph or learn) and not scope)
    if prior is not None and not fits_network:
        raise InputError("--prior applies to a network, so it needs --graph or --learn, and --to FILE.bif")
    with limits.limit(limit):
        sources: list[Any] = data
        if learn:
            table, graph = _learn_graph(data, options, learning_options)
            sources, options = [table], {}
        model: Any
        if fits_network:
            model = fit_network(sources, graph=graph, **select_given_options(prior=prior), **options)
        else:
            model = fit(sources, scopes=scope, graph=graph, **options)
        if to:
            write_model(model, to)
        else:
            print(serialize_model(model), end="", flush=True)
        print(model.summary(), file=sys.stderr)


def _learn_graph(paths: list[Path], read_options: dict[str, Any], learning_options: dict[str, Any]) -> tuple[Any, Any]:
    """Read one file, and return its rows and the graph that is learned from them."""
    from pipeline.io.tabular.reading import read_data
    from pipeline.stats.learning import learn_structure

    if len(paths) > 1:
        raise InputError(f"--learn takes one file, got {len(paths)}; concatenate their rows first")
    table = read_data(paths[0], **read_options)
    learned = learn_structure(table, **learning_options)
    print(f"learned {learned.format_summary()}", file=sys.stderr)
    return table, learned


@app.command("test")
def run_tests(
    data: Annotated[Path, Argument(metavar="DATA", help="A CSV or Parquet file.")],
    statements: StatementTexts = None,
    all_statements: AllStatements = False,
    test: TestOption = None,
    df: DfOption = None,
    as_json: JsonLines = False,
    counts: CountsOption = None,
    missing: MissingOption = None,
    spellings: SpellingsOption = None,
    ignore: IgnoreOption = None,
    categorical: CategoricalOption = None,
    header: HeaderOption = None,
    separator: SeparatorOption = None,
    limit: Limit = limits.DEFAULT_MEGABYTES,
) -> None:
    """Test statements on data. Each test leaves out the rows in which one of its variables is missing."""
    from pipeline.io.tabular.reading import read_data
    from pipeline.stats import testing
    from pipeline.variables.statement import Statement

    parsed_statements = [Statement.parse(text) for text in statements or ()]
    if not parsed_statements and not all_statements:
        raise InputError("give a statement such as 'A _|_ B | C', or --all")
    test = "calibrated" if test is None else test
    testing.validate_test_options(test, df)
    options = parse_list_options(missing=missing, ignore=ignore, categorical=categorical)
    options |= {"counts": counts, "spellings": spellings, "header": header, "separator": separator}
    with limits.limit(limit):
        table = read_data(
            data, None if all_statements else testing.list_statement_variables(parsed_statements), **options
        )
        if len(table.frame) < 2:
            raise InputError(f"{data} has one column, but a test needs two; if it has more, give the --separator")
        with error_context(str(data)):
            results = [testing.test(table, parsed_statements, test, df)]
            if all_statements:
                results.append(testing.test(table, None, test, df))
    case_count = table.case_count
    for score in chain.from_iterable(results):
        print(json.dumps(score.as_dict(), ensure_ascii=False) if as_json else score.format_line(test, case_count))
