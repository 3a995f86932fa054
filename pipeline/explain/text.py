"""Text that shows a model and derives its witness in fractions."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pipeline.errors import RunFailed
from pipeline.evaluation.claims import Witness
from pipeline.io.models.files import serialize_model, write_model
from pipeline.model_types.derivation import format_summary, iter_derivation
from pipeline.model_types.registry import get_model_type
from pipeline.utils import latex
from pipeline.variables.statement import Statement

_MAX_FILE_CHARACTERS = 50_000


def describe_model(model: Any) -> str:
    """Return the model's file as text, or a summary if the file is long."""
    text = serialize_model(model)
    return text if len(text) < _MAX_FILE_CHARACTERS else f"{model!r}\n(`pipeline export` prints all of it.)\n"


def explain_statement(model: Any, statement: Statement) -> Iterator[str]:
    """Yield a statement's verdicts and their derivation, after confirming the verdicts in fractions."""
    verdict = model.check(statement)
    if not get_model_type(model).confirm_verdict(model, verdict):
        raise RunFailed(f"fractions contradict the verdict '{format_summary(verdict)}'; please report this model")
    yield format_summary(verdict)
    yield from iter_derivation(model, verdict, exact=True)


def explain_witness(model: Any, witness: Witness) -> Iterator[str]:
    """Yield the lines of `witness`, and then the derivation of each of its statements."""
    yield from witness.lines()
    for index, statement in enumerate(witness.statements):
        yield from [""] * (index > 0)
        yield from explain_statement(model, statement)


def write_example(model: Any, lines: list[str], to: Path) -> None:
    """Write the model file `to`. For a `.tex` path, write a booktabs table for each part, followed by `lines`."""
    if to.suffix != ".tex":
        write_model(model, to)
        return
    text = [r"% \usepackage{booktabs}"]
    for headers, rows, label_column_count in get_model_type(model).list_tables(model):
        alignment = "l" * label_column_count + "r" * (len(headers) - label_column_count)
        cells = (list(map(latex.escape_text, row)) for row in rows)
        text += ["", *latex.format_tabular(alignment, list(map(latex.escape_text, headers)), cells), r"\medskip"]
    for line in (line.replace(" _|_ ", " ⊥ ") for line in lines if line):
        text += ["", (r"\noindent\quad " if line.startswith(" ") else r"\noindent ") + latex.escape_text(line.strip())]
    to.write_text("\n".join(text) + "\n", encoding="utf-8")
