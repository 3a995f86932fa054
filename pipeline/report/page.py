"""Write the self-contained HTML report on a result directory."""

from base64 import b64encode
from collections.abc import Iterator
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from pipeline import __version__
from pipeline.conjectures.classes import CLASSES
from pipeline.errors import InputError
from pipeline.report import layout, plots, sentences
from pipeline.report.grid import NO_EFFECT
from pipeline.report.rendering import FigureRenderer
from pipeline.report.rerun import build_rerun_instructions
from pipeline.report.rows import validate_format
from pipeline.report.sections import build_section
from pipeline.results.examples import get_builtin_study
from pipeline.results.experiment import Results
from pipeline.storage.cleanup import REPORT_FILE, check_report_replaceable, is_report
from pipeline.utils.text import join_with_and
from pipeline.viz.picture import IMAGE_FORMATS


def _iter_term_definitions(results: Results) -> Iterator[tuple[str, str]]:
    """Yield the name and meaning of the relations and columns of each model type in the results."""
    model_types = {experiment.model_type.name: experiment.model_type for experiment in results.values()}
    for model_type in model_types.values():
        yield from model_type.terms.items()
        for relation in model_type.relations:
            yield f"{relation.name.replace('_', '-')} ({model_type.name})", relation.meaning
        for column in model_type.details:
            yield column.name, column.meaning


def _iter_key_definitions(results: Results) -> Iterator[tuple[str, str]]:
    """Yield the name and meaning of each config key in use. A key with several meanings names its experiments."""
    experiments_by_key: dict[str, dict[str, list[str]]] = {}
    for name, experiment in results.items():
        study = get_builtin_study(experiment)
        study_fields = study.parameters.model_fields | study.keys.model_fields if study else {}
        for key, field in (experiment.model_type.parameters.model_fields | study_fields).items():
            if field.description and any(values.get(key) is not None for values in experiment.settings):
                experiments_by_key.setdefault(key, {}).setdefault(field.description, []).append(name)
    for key, experiments_by_meaning in experiments_by_key.items():
        for meaning, names in experiments_by_meaning.items():
            yield f"{key} (in {join_with_and(names)})" if len(experiments_by_meaning) > 1 else key, meaning


def _render_page(results: Results, renderer: FigureRenderer) -> str:
    environment = Environment(
        loader=PackageLoader("pipeline.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"thousands": "{:,.0f}".format, "base64": lambda text: b64encode(text.encode()).decode()}
    environment.filters |= {
        "choose_breakpoint": layout.choose_breakpoint,
        "protect_words": layout.protect_words,
        "render_code_spans": layout.render_code_spans,
        "wrap_command": layout.wrap_command,
    }
    recipe = build_rerun_instructions(results)
    with plots.use_report_style():
        sections = [build_section(experiment, recipe, renderer) for experiment in results.values()]
    findings = [finding for section in sections for finding in section.findings]
    has_structure_tables = any(section.structures and section.structures.tables for section in sections)
    return environment.get_template("page.html.jinja").render(
        title=recipe.directory.removeprefix("./"),
        version=__version__,
        has_violation=any(map(sentences.is_violation, findings)),
        theorem_summary=sentences.summarize_theorems(findings),
        is_finished=results.finished,
        warnings=results.describe_unrecorded_experiments(),
        sections=sections,
        terms=list(_iter_term_definitions(results)),
        structure_classes=CLASSES if has_structure_tables else {},
        keys=list(_iter_key_definitions(results)),
        breakpoints=layout.BREAKPOINTS,
        has_stopping_rules=any(any(experiment.stop_reasons) for experiment in results.values()),
        no_effect=NO_EFFECT,
        recipe=recipe,
        runs=results.runs,
        format_version=results.format,
    )


def _reject_existing_path(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path} exists; choose another name, or replace it with --force")


def _write_figure_files(directory: Path, contents: dict[str, bytes], force: bool) -> None:
    """Write all files, or none if one would replace a different file without `force`."""
    files = {directory / name: content for name, content in contents.items()}
    for path, content in files.items():
        is_unchanged = path.is_file() and path.read_bytes() == content
        if not force and not is_unchanged:
            _reject_existing_path(path)
    directory.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        path.write_bytes(content)


def write_report(
    results: Results,
    to: Path | None = None,
    figure_directory: Path | None = None,
    image_format: str = "pdf",
    force: bool = False,
) -> str:
    """Write the report to the file `to`, by default `report.html` in the result directory, and return its location.

    If `figure_directory` is given, each figure is also saved there in `image_format`. An earlier report is replaced,
    but any other file only with `force`.
    """
    validate_format(image_format, IMAGE_FORMATS)
    if not to and not force:
        check_report_replaceable(results.store)
    if to and not to.absolute().parent.is_dir():
        raise InputError(f"{to} cannot be written: the directory {to.parent} does not exist")
    if to and not force and to.is_file() and not is_report(to.read_bytes()):
        _reject_existing_path(to)

    renderer = FigureRenderer(image_format if figure_directory else None)
    page = _render_page(results, renderer)
    if figure_directory:
        _write_figure_files(figure_directory, renderer.files, force)
    if to:
        to.write_text(page, encoding="utf-8")
        return str(to)
    results.store.publish(REPORT_FILE, page.encode())
    return f"{results.store.display_name.rstrip('/')}/{REPORT_FILE}"
