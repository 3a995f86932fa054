"""The configs reproduce the figures and examples in docs/findings.md, checked on one figure for each section."""

import re
import shlex
import tomllib

import pytest

import pipeline
from pipeline.io.models.files import parse_model, serialize_model
from tests.running import ROOT, run_command

PAGE = (ROOT / "docs" / "findings.md").read_text(encoding="utf-8")
CHAIN = {"structure": "chain", "family": "arbitrary", "focal_sets": 4, "coherence": "none"}
CALIBRATED = {"test": "calibrated", "df": "matched"}
# The config, experiment and claim; one setting, whose models do not depend on the rest of the grid; the page's row.
FIGURES = [
    ("coarse", "resolution", "unfaithful", {"resolution": 10}, "| 10 |"),
    ("chains", "ends", "gap_under_1e_8", {"nodes": 15, "states": 2}, "| 15 |"),
    ("markov", "collider", "explaining_away", {"states": 2, "resolution": 10}, "| 2 |"),
    (
        "composition",
        "composition",
        "associative_if_nested",
        {"coherence": "none", "family": "arbitrary", "focal_sets": 2},
        "| `arbitrary`, 2 |",
    ),
    ("criteria", "criteria", "separated_both", CHAIN | {"rule": "composition"}, "| `arbitrary`, 4 |"),
    ("axioms", "every", "non_interactive_intersection", {"family": "consonant", "focal_sets": 2}, "| `consonant`, 2 |"),
    ("incoherence", "varied", "mass_made_vacuous", {"variables": 4, "structure": "chain", "focal_sets": 4}, ""),
    ("extension", "extension", "extension_exists", {"states": 2, "family": "consonant", "focal_sets": 2}, "| `cons"),
    ("sampling", "tests", "false_rejection", CALIBRATED | {"states": 2, "rows": 100}, "| binary | 100 |"),
    ("discovery", "resolution", "wrong_class", {"resolution": 10, "states": 2, "edge_probability": 0.5}, "| 10 |"),
]


def read_experiment_table(config, experiment):
    """Return the table of `experiment` in configs/, with its seed and with absolute file names."""
    document = tomllib.loads((ROOT / "configs" / f"{config}.toml").read_text(encoding="utf-8"))
    table = document["experiments"][experiment] | {"seed": document["seed"]}
    files = [key for key in ("study", "graph") if "." in table.get(key, "")]
    return table | {key: str(ROOT / "configs" / table[key]) for key in files}


@pytest.fixture(scope="module")
def result_directory(run, tmp_path_factory):
    experiments = {
        f"{config}_figure": read_experiment_table(config, experiment) | setting | {"paired": [], "keep": "none"}
        for config, experiment, _, setting, _ in FIGURES
    }
    experiments["criteria"] = read_experiment_table("criteria", "criteria") | {"models": 1}
    experiments["census"] = read_experiment_table("census", "census") | {"nodes": [2, 3, 4, 5]}
    out = tmp_path_factory.mktemp("findings") / "results" / "criteria"
    run({"experiments": experiments}, out)
    return out


@pytest.mark.parametrize(("config", "experiment", "claim", "setting", "row"), FIGURES, ids=[f[0] for f in FIGURES])
def test_figure_matches_page(config, experiment, claim, setting, row, result_directory):
    (finding,) = [
        f
        for f in pipeline.open_results(result_directory)[f"{config}_figure"].compute_findings()
        if f.claim.name == claim
    ]
    figure = f"{finding.hits:,.0f} of {finding.premise:,}" if finding.exact else finding.result
    (section,) = [section for section in PAGE.split("\n## ") if f"\n\n`make {config}`." in section]
    assert any(line.startswith(row) and figure in line for line in section.splitlines()), figure


def test_census_matches_page(result_directory):
    models = pipeline.open_results(result_directory)["census"].dataset("models").to_table().to_pandas()
    signatures = models.groupby("nodes").signature_independent
    for name, counts in (("DAGs", signatures.size()), ("structures", signatures.nunique())):
        assert f"| {name} | {' | '.join(f'{count:,}' for count in counts)} |" in PAGE


@pytest.mark.parametrize(
    ("heading", "rule", "verdicts"),
    [
        ("Factorizes, but is not non-interactive", "composition", (True, True, False)),
        ("Non-interactive, but does not factorize", "dempster", (True, False, True)),
    ],
)
def test_shrunk_example_matches_page(heading, rule, verdicts, result_directory):
    line, text, statement = re.search(
        rf"### {heading}\s+```sh\n(.*?)\n```\s+```json\n(.*?)```\s+`(.*?)`", PAGE, re.S
    ).groups()
    model = parse_model(text)
    assert run_command(*shlex.split(line)[1:], cwd=result_directory.parents[1]).stdout.startswith(
        serialize_model(model)
    )
    verdict = model.check(statement)
    assert (model.rule, (verdict.separated, verdict.factorizes, verdict.non_interactive)) == (rule, verdicts)
