"""The command line. Each command imports what it needs, so that `--help` stays quick."""

import atexit
import gc
import sys
from typing import Annotated, Any

import typer
from typer import Option
from typer.core import TyperGroup

from pipeline import __version__
from pipeline.cli import ask, conjectures, data, deciding, examples, learn, models, operations, results, run_commands
from pipeline.errors import PipelineError
from pipeline.utils.digest import LOADED_DIGEST

GROUPS = {
    "Run an experiment": ["init", "run", "status", "report", "compare", "query", "explain", "export", "verify"],
    "Prove or refute a conjecture": ["decide", "check-proof", "refute", "structures", "search", "bounds"],
    'Write your own study (`run` takes study = "FILE.py:NAME")': ["studies"],
    "Bring your own data": ["learn", "fit", "ask", "predict", "test", "sample"],
    "Bring your own model or graph": ["check", "describe", "convert", "compose", "draw", "schema"],
}


class _GroupedCommands(TyperGroup):
    """Lists the commands in `--help` under the headings of GROUPS."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, names in GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([(name, self.commands[name].get_short_help_str(200)) for name in names])


app = typer.Typer(
    cls=_GroupedCommands,
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for commands in (run_commands, results, examples, deciding, conjectures, models, data, learn, ask, operations):
    app.add_typer(commands.app)


@app.callback(invoke_without_command=True)
def _print_version(
    version: Annotated[bool, Option("--version", help="Print the version and code digest.")] = False,
) -> None:
    """Exact experiments on conditional independence in Bayesian networks and belief functions.

    Exit status: 0 done; 1 an operator is undefined, a theorem was violated, a proof is invalid or work failed;
    2 bad input.
    """
    if version:
        print(f"{__version__} (code {LOADED_DIGEST})")


def main() -> None:
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    gc.set_threshold(20_000)  # imports create many long-lived objects and little garbage
    atexit.register(gc.freeze)  # skips the full collection at exit
    try:
        app()
    except PipelineError as error:
        cause, status = str(error), error.exit_status
    except MemoryError:
        cause, status = "out of memory; use a lower --limit to reject such work before it starts", 2
    except OSError as error:
        cause, status = (f"{error.filename}: {error.strerror}", 2) if error.filename else (str(error), 1)
    print(f"error: {cause}", file=sys.stderr)
    sys.exit(status)
