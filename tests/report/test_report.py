import csv
import html
import io
import json
import re
import shutil
import subprocess

import numpy as np
import pytest

import pipeline
from pipeline.errors import InputError, RunFailed
from pipeline.report import examples, plots
from pipeline.report.page import write_report
from pipeline.results.intervals import Estimate
from tests.report.helpers import extract_commands, extract_text, read_report, run_cli, strip_tags

NAMES = ["<b>", "=1+1", "a_b%", "o'clock $x^$"]


def compile_latex(body, directory):
    """Compile a document body with pdflatex and return its log."""
    if not shutil.which("pdflatex"):
        pytest.skip("install pdflatex; on Debian: apt-get install texlive-latex-recommended")
    document = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    (directory / "all.tex").write_text(document)
    process = subprocess.run(["pdflatex", "-halt-on-error", "all.tex"], cwd=directory, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout[-2000:]
    return process.stdout


@pytest.fixture(scope="module")
def special_names(run, tmp_path_factory):
    directory, (a, b, c, d) = tmp_path_factory.mktemp("special_names"), NAMES
    tables = {a: [0.5, 0.5], b: [0.5, 0.5], c: [[1, 0], [0, 1], [0, 1], [1, 0]], d: [0.5, 0.5]}
    pipeline.write_model(
        pipeline.Network(dict.fromkeys(NAMES, ("<i>", "&")), {c: [a, b]}, tables), directory / "<b>.bif"
    )
    run({"experiments": {"my-net": {"study": "bayes-ball", "network": directory / "<b>.bif"}}}, directory, report=True)
    return directory


def test_names_are_escaped_in_html_csv_and_latex(special_names):
    page = read_report(special_names)
    assert "<b>" not in page
    assert "<i>" not in page
    assert all(name in html.unescape(page) for name in NAMES)
    sql = 'SELECT x FROM "my-net".statements UNION SELECT y FROM "my-net".statements ORDER BY 1'
    rows = csv.reader(io.StringIO(run_cli("query", special_names, sql, "--format", "csv")))
    assert [cell for (cell,) in rows] == ["x", "<b>", "'=1+1", "a_b%", "o'clock $x^$"]
    latex = run_cli("query", special_names, sql, "--format", "latex")
    assert all(text in latex for text in (r"\textless{}b\textgreater{}", r"a\_b\%", r"\$x\textasciicircum{}\$"))


def test_report_shows_each_setting_and_describes_pooling(mixed):
    coarse, text, status = (
        pipeline.open_results(mixed)["coarse"],
        extract_text(read_report(mixed)),
        run_cli("status", mixed),
    )
    setting_findings = [coarse.compute_findings([index])[1] for index in range(4)]
    for index, (finding, values) in enumerate(zip(setting_findings, coarse.settings)):
        counts = f"{finding.hits:,.0f} {finding.premise:,}"
        keys = f"{values['nodes']} {values['resolution']}"
        assert f" {index} {keys} {counts} {finding.rate_text} {finding.interval_text} " in text
    lowest, *_, highest = sorted(setting_findings, key=lambda finding: finding.rate)
    pooled = (
        f"{coarse.compute_findings()[1].result}, pooled over 4 settings, from {lowest.rate_text} to {highest.rate_text}"
    )
    at_4, at_10 = (coarse.compute_findings(numbers)[1].result for numbers in ([0, 2], [1, 3]))
    effect = (
        f"depends most on resolution, from {at_4} at resolution = 4 to {at_10} at resolution = 10, pooled over nodes"
    )
    for output in (text, status):
        assert pooled in output
        assert effect in output
        assert "No theorem failed" in output
        assert 'separated ⇒ factorizes, if rule = "composition"' in output
        assert 'it takes finished models with statements = "sets": “factorization obeys symmetry”' in output
    assert "In those where it has an effect: coherence = projective" in text
    assert "statements with rule = dempster." in text


def test_report_defines_its_keys_and_columns(mixed):
    page = read_report(mixed)
    assert "resolution generated numbers are multiples of" in extract_text(page.partition("<h3>Keys")[2])
    assert "of each edge of a <code>random</code> graph" in page
    assert "“independent though connected, among connected statements” by " in extract_text(page)
    assert "<th>hits</th><th>cases</th>" in page
    assert "<th>cases</th><th>hits</th>" not in page


def test_theorem_counts_only_settings_with_cases(run, tmp_path):
    table = {"study": "bayes-ball", "models": 2, "nodes": 3, "edges": [0, 1, 3]}
    run({"experiments": {"e": table}}, tmp_path, report=True)
    assert "holds (with cases in 2 settings)" in extract_text(read_report(tmp_path))


def test_report_discloses_shared_models(run, mixed, tmp_path):
    table = {"study": "sampling", "models": 3, "nodes": 3, "states": [2, 3], "rows": list(range(10, 23))}
    run({"experiments": {"e": table}}, tmp_path, report=True)
    for output in (
        read_report(tmp_path),
        run_cli("status", tmp_path),
        run_cli("status", tmp_path, "--format", "latex"),
    ):
        assert "differ only in rows share their models, so 6 drawn count as 78." in output
    assert "share their models" not in read_report(mixed)
    assert re.search(
        r'<thead><tr class="subject"><th[^>]*>e: the test misses a dependence, among', read_report(tmp_path)
    )


def test_unnamed_conjecture_appears_in_html_and_latex(run, tmp_path):
    formula = "a _|_ b => a _|_ b | c"
    table = {"study": "bayes-ball", "graphs": "all", "nodes": 3, "conjectures": [formula]}
    run({"experiments": {"e": table}}, tmp_path, report=True)
    assert f"Conjectures {formula} independent: refuted by 3 of 25" in extract_text(read_report(tmp_path))
    assert "independent: refuted by 3 of 25" in run_cli("status", tmp_path, "--format", "latex")


def test_error_bar_with_positive_lower_bound_does_not_reach_zero():
    estimate = Estimate(*np.array([[0, 0.001, 0.5], [0, 0.0001, 0.4], [0.01, 0.02, 0.6]]))
    _, bars = plots.plot_rates("nodes", [3, 4, 5], {"": estimate}, "rate", True).axes[0].lines
    from_zero, from_above, _ = bars.get_ydata()[::3]
    assert from_zero < from_above == pytest.approx(-4)


def test_latex_tables_fit_the_page_width(run, tmp_path):
    wide = {"study": "criteria", "models": 2, "variables": 3, "structure": ["chain", "random"], "focal_sets": [2, 3]}
    wide |= {"coherence": ["none", "projective"], "family": ["arbitrary", "non-dogmatic"]}
    more = {"resolution": [1000, 2000], "new_variables": [1, 2], "states": [2, 3], "statements": ["elementary", "sets"]}
    widest = wide | more | {"width": [2, 3]}
    widest["paired"] = [key for key, value in widest.items() if isinstance(value, list)]
    narrow = {"study": "bayes-ball", "models": 2, "nodes": [3, 4]}
    run({"experiments": {"narrow": narrow, "wide": wide, "widest": widest}}, tmp_path / "out")
    text = run_cli("status", tmp_path / "out", "--format", "latex")
    _, narrow_text, _, widest_text = text.split(r"\subsection")
    assert "setting & nodes & hits & cases & rate" in narrow_text
    assert "setting & hits & cases & rate" in widest_text
    assert all(widest_text.count("& " + key.replace("_", r"\_")) == 1 for key in widest["paired"])
    tables = re.findall(r"(?s)\\nopagebreak.*?\\end\{tabular\}\n\}", text)
    assert len(tables) == text.count("toprule")
    assert "too wide" not in compile_latex("\n\n".join(tables), tmp_path)


def test_sampling_noise_is_not_reported_as_an_effect(run, tmp_path):
    """These settings differ in little but their random numbers."""
    table = {"study": "bayes-ball", "models": 400, "nodes": 3, "resolution": range(10**6, 10**6 + 60), "keep": "none"}
    run({"experiments": {"e": table}}, tmp_path)
    assert "pooled over 60 settings" in (status := run_cli("status", tmp_path))
    assert "depends" not in status


def test_violation_is_reported_first(run, tmp_path):
    @pipeline.study("networks", theorems=["edgeless"])
    def wrong(model):
        return {"edgeless": not model.graph.edges}

    with pytest.raises(RunFailed):
        run({"experiments": {"e": {"study": wrong, "models": 5, "edge_probability": 1}}}, tmp_path, report=True)
    first = "A theorem FAILED: “edgeless” was violated 5 times, first by the model e/0/0."
    assert extract_text(read_report(tmp_path).partition("</h1>")[2]).startswith(first)
    assert run_cli("status", tmp_path).split("\n")[1] == first


def test_status_csv_and_json_match_the_findings(mixed):
    rows = list(csv.DictReader(io.StringIO(run_cli("status", mixed, "--format", "csv"))))
    records, results = json.loads(run_cli("status", mixed, "--format", "json")), pipeline.open_results(mixed)
    for row, record in zip(rows, records, strict=True):
        findings = results[record["experiment"]].compute_findings([record["setting"]])
        (finding,) = (finding for finding in findings if finding.claim.name == record["claim"])
        assert (row["result"], int(row["premise"]), record["hits"]) == (finding.result, finding.premise, finding.hits)
        assert record["low"] == (pytest.approx(finding.low) if row["low"] else None)
    rules = [row["rule"] for row in rows if row["claim"] == "separated_factorizes"]
    assert rules == ["composition"]
    assert {row["coherence"] for row in rows if row["rule"] == "dempster"} == {""}


def test_suggested_overrides_cover_large_models(run, tmp_path):
    table = {"study": "bayes-ball", "models": 1, "nodes": [3, 12], "keep": "none", "limit": 1}
    run(config := {"experiments": {"e": table}}, tmp_path)
    higher, sampled = re.findall(r"--set (\S+),", run_cli("status", tmp_path))
    tallies = run(config, tmp_path, overrides=[sampled])["e"].aggregates
    assert [tally.models["too_large"] for tally in tallies] == [0, 1, 0, 0]
    assert "1 model too large" in (status := run_cli("status", tmp_path))
    assert "--set" not in status
    assert not run(config, tmp_path, overrides=[higher])["e"].status_counts["too_large"]


def test_example_commands_reproduce_their_derivations(mixed, special_names, monkeypatch):
    for directory, count in ((mixed, 6), (special_names, 1)):
        monkeypatch.chdir(directory.parent)
        page = read_report(directory)
        examples = [part.partition("<h")[2] for part in page.split('<div class="example"')[1:]]
        assert len(examples) == count
        assert "from the directory that contains the result directory" in page
        for example in (example for example in examples if "Shrunk until" in example.partition("</p>")[0]):
            derivation = strip_tags(example.partition("<pre>")[2].partition("</pre>")[0])
            assert derivation
            assert derivation in run_cli(*extract_commands(example)[0][1:])
    assert "Not shrunk, as it has over 10 variables" in read_report(mixed)


def test_example_reports_an_exhausted_shrink_budget(special_names, tmp_path, monkeypatch):
    monkeypatch.setattr(examples, "MAX_SHRINK_STEPS", 1)
    write_report(pipeline.open_results(special_names), tmp_path / "report.html")
    assert "Only partly shrunk" in read_report(tmp_path)
    assert "Shrunk until" in read_report(special_names)


def test_long_shrinking_is_finished(run, tmp_path):
    """This model takes about 500 steps."""
    table = {"study": "criteria", "models": 1, "structure": "chain", "rule": "dempster", "focal_sets": 2}
    run({"seed": 6, "experiments": {"e": table | {"coherence": "none", "keep": "none"}}}, tmp_path, report=True)
    page = read_report(tmp_path)
    assert "non-interactive but does not factorize, among statements from the model e/0/0 Shrunk until" in extract_text(
        page
    )
    assert not re.search(r"\d{20}/", page)


def test_conjecture_and_its_example_have_the_same_letters(run, tmp_path):
    table = {"study": "bayes-ball", "models": 5, "nodes": 6, "conjectures": {"drop": "a _|_ b | C => a _|_ b"}}
    run({"experiments": {"e": table}}, tmp_path, report=True)
    text = extract_text(read_report(tmp_path))
    assert "It states a _|_ b | C => a _|_ b" in text
    (outcome_letters,) = re.findall(r"independent: refuted by .*?, with (.*?)\.", text)
    assert f"for independent, with {outcome_letters}." in text
    assert re.search(
        r"Shrinking changed the graph: the stored model has 6 variables .* has 3 variables and 2 edges", text
    )


def test_census_explains_its_variable_numbers(run, tmp_path):
    table = {"study": "criteria", "models": 3000, "variables": 4, "structure": "free", "focal_sets": 1, "keep": "none"}
    run({"experiments": {"e": table}}, tmp_path, report=True)
    assert "1 means X1, and 1⊥2|3 means X1 ⊥ X2 | X3" in extract_text(read_report(tmp_path))


def test_structures_are_counted(run, tmp_path):
    run({"experiments": {"e": {"study": "bayes-ball", "graphs": "all", "nodes": 4}}}, tmp_path, report=True)
    assert "class structures types models all 185 20 543 " in extract_text(read_report(tmp_path))


def test_figure_export_overwrites_other_files_only_with_force(special_names, tmp_path):
    arguments = "report", special_names, "--to", tmp_path / "report.html", "--figures", tmp_path
    for image_format, start in (("svg", b"<?xml"), ("pdf", b"%PDF"), ("pdf", b"%PDF")):
        run_cli(*arguments, "--format", image_format)
        assert (tmp_path / f"my-net-gaps.{image_format}").read_bytes().startswith(start)
    for path in (tmp_path / "my-net-gaps.pdf", tmp_path / "report.html"):
        path.write_text("mine")
        with pytest.raises(InputError, match="--force"):
            run_cli(*arguments)
        assert path.read_text() == "mine"
        run_cli(*arguments, "--force")
        assert path.read_bytes() != b"mine"


def test_latex_compiles(mixed, special_names, tmp_path):
    parts = [run_cli("status", directory, "--format", "latex") for directory in (mixed, special_names)]
    parts.append(run_cli("query", mixed, "SELECT 1 / 3 AS a_third, 2.5e-7 AS small", "--format", "latex"))
    for directory in (mixed, special_names):
        for _, _, _, address, *rest in (
            command for command in extract_commands(read_report(directory)) if command[1] == "explain"
        ):
            if not address.startswith("sampled"):
                run_cli("explain", directory, address, *rest, "--to", tmp_path / "x.tex", "--force")
                parts.append((tmp_path / "x.tex").read_text(encoding="utf-8"))
    body = "\n\n".join(parts)
    assert body.isascii()
    assert "0.3333 &" in body
    assert r"$\perp$" in body
    compile_latex(body, tmp_path)
