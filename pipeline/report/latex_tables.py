"""The findings as LaTeX, in tables that fit a page of the class article."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pipeline.report import sentences
from pipeline.report.grid import Grid, format_values
from pipeline.report.variation import ClaimVariation, analyze_claims
from pipeline.results.experiment import Experiment, Results
from pipeline.utils import latex
from pipeline.utils.text import pluralize

_ROWS_PER_PAGE = 40  # a tabular cannot span pages
_TEXT_WIDTH = 345  # all lengths are in points

Column = Sequence[str]  # the header, followed by the cells


class _FontSize(NamedTuple):
    """A LaTeX font size, with its mean character width and the gap between two columns."""

    command: str
    character_width: float
    column_gap: float

    def can_fit(self, columns: Sequence[Column]) -> bool:
        return sum(self.character_width * max(map(len, column)) + self.column_gap for column in columns) <= _TEXT_WIDTH


_SMALL = _FontSize(r"\small", 4.9, 12)
_SMALLEST = _FontSize(r"\scriptsize\setlength{\tabcolsep}{2.5pt}", 4.2, 5)


def _format_paragraph(text: str) -> list[str]:
    return ["", rf"\medskip\noindent {latex.escape_text(text)}"]


def _format_tables(columns: Sequence[Column]) -> Iterator[str]:
    """Yield one tabular for each page. Columns that do not fit go to further tables, which repeat the first column."""
    column_count = len(columns)
    while column_count > 2 and not _SMALLEST.can_fit(columns[:column_count]):
        column_count -= 1
    size = _SMALL if _SMALL.can_fit(columns) else _SMALLEST
    headers, *rows = zip(*(map(latex.escape_text, column) for column in columns[:column_count]))
    for start in range(0, len(rows), _ROWS_PER_PAGE):
        yield from ["", rf"\nopagebreak\smallskip\noindent{{{size.command}%"]
        yield from latex.format_tabular("r" * column_count, headers, rows[start : start + _ROWS_PER_PAGE])
        yield "}"
    if remaining := columns[column_count:]:
        yield from _format_tables([columns[0], *remaining])


def _build_columns(variation: ClaimVariation, keys: list[str]) -> list[Column]:
    headers, rows = variation.format_table(keys)
    return list(zip(headers, *rows))


def _format_claims(experiment: Experiment, grid: Grid) -> Iterator[str]:
    """Yield each claim and its table. If the keys make a table too wide, they go to a separate table of settings."""
    variations = [
        variation for variation in analyze_claims(experiment, grid) if sentences.is_applicable(variation.pooled)
    ]
    tabulated = [variation for variation in variations if variation.has_estimate and len(experiment.settings) > 1]
    keys = grid.varying_keys
    if not all(_SMALLEST.can_fit(_build_columns(variation, keys)) for variation in tabulated):
        rows = ([str(index), *format_values(values, keys)] for index, values in enumerate(experiment.settings))
        yield from _format_paragraph("The tables below refer to these settings by their indices.")
        yield from _format_tables(list(zip(["setting", *keys], *rows)))
        keys = []
    for variation in variations:
        finding = variation.pooled
        result = ", ".join(filter(None, [finding.result, sentences.describe_pooling(variation)]))
        yield from _format_paragraph(
            f"{sentences.describe_claim(finding.claim)}: {result}; {pluralize(finding.premise, 'case')}."
        )
        if variation in tabulated:
            yield from _format_tables(_build_columns(variation, keys))


def _format_section(experiment: Experiment) -> Iterator[str]:
    grid = Grid.from_experiment(experiment)
    yield from ["", rf"\subsection*{{{latex.escape_text(f'{experiment.name} ({experiment.study})')}}}"]
    yield from _format_paragraph(
        f"{experiment.format_headline()}. {sentences.describe_constant_values(experiment, grid)}"
    )
    notes = (
        sentences.describe_shared_models(experiment, grid),
        *experiment.list_caveats(),
        *sentences.describe_excluded_models(experiment),
    )
    for note in filter(None, notes):
        yield from _format_paragraph(note)
    yield from _format_claims(experiment, grid)
    for name, outcomes in experiment.conjectures().items():
        formula = "" if name == str(outcomes.formula) else f", {outcomes.formula}"
        yield from _format_paragraph(f"Conjecture “{name}”{formula}:")
        yield from (latex.escape_text(f"{line.removesuffix('.')}.") for line in outcomes.format_lines())


def iter_latex_lines(results: Results) -> Iterator[str]:
    """Yield the lines of `status --format latex`."""
    yield r"% \usepackage{booktabs}"
    for experiment in results.values():
        yield from _format_section(experiment)
