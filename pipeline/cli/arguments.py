"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pipeline.errors import InputError

Directory = Annotated[str, Argument(metavar="DIR", help="A result directory or URL.")]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
Limit = Annotated[float, Option(metavar="MB", help="Reject any step that needs more memory.")]
Force = Annotated[bool, Option("--force", help="Overwrite an existing file.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Use a running Dask scheduler.")]
ClusterFile = Annotated[Path | None, Option(metavar="FILE", help="A file with a [cluster] table.")]
StatementTexts = Annotated[list[str] | None, Argument(metavar="[STATEMENT]...", help="Such as 'A, B _|_ C | D'.")]
AllStatements = Annotated[bool, Option("--all", help="Check each pair of variables given each subset of the others.")]
JsonLines = Annotated[bool, Option("--json", help="Print one line of JSON for each statement.")]


def validate_output_path(path: Path | None, force: bool) -> None:
    """Raise InputError if `path` is a file and `force` is not set, or if its directory does not exist."""
    if path and path.is_file() and not force:
        raise InputError(f"{path} exists; choose another name, or replace it with --force")
    if path and not path.absolute().parent.is_dir():
        raise InputError(f"{path} cannot be written: the directory {path.parent} does not exist")
