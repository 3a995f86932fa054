import json
import os
import re
import shutil
import subprocess
import sys

import pytest
import typer

import pipeline
from pipeline import cli
from pipeline.io.models.files import parse_model
from tests.running import ROOT, run_command

ASIA, SURVEYS = ROOT / "data" / "asia.bif", ROOT / "data" / "surveys.json"


def test_check_prints_json_lines_in_order():
    lines = run_command("check", ASIA, "tub ⊥ smoke", "asia _|_ tub", "--json").stdout.splitlines()
    assert lines[0] == '{"x": ["tub"], "y": ["smoke"], "z": [], "separated": true, "independent": true, "gap": 0.0}'
    assert json.loads(lines[1])["gap"] == pytest.approx(0.000792, abs=1e-15)
    assert len(run_command("check", SURVEYS, "--all", "--json").stdout.splitlines()) == 6


def test_check_text_output_shows_the_path_and_the_witness():
    output = run_command("check", ASIA, "tub _|_ lung | either").stdout
    assert "tub → [either] ← lung" in output
    assert "The identity fails at tub = " in output
    assert "Factorization fails at the set" in run_command("check", SURVEYS, "home _|_ late").stdout


def test_compose_prints_the_marginal_or_why_it_is_undefined():
    (marginal,) = parse_model(run_command("compose", SURVEYS, "--keep", "late").stdout).components
    assert [str(mass) for _, mass in marginal.list_focal_sets()] == ["1/4", "1/2", "1/4"]
    assert "not dominated" in run_command("compose", SURVEYS, "--rule", "probabilistic", status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", ASIA, "tub _|_ lung", "smok _|_ tub"], "did you mean 'smoke'"),
        (["check", ASIA], "--all"),
        (["check", ASIA, "--all", "--limit", 0.1], "raise the limit"),
        (["check", "missing.bif", "--all"], "missing.bif: cannot be read"),
        (["compose", ASIA], "needs a generating sequence"),
        (["compose", SURVEYS, "--keep", "lat"], "did you mean 'late'"),
        (["run", ASIA], "not valid TOML"),
        (["run", ROOT / "configs" / "quick.toml", "--set", "modles=1"], "did you mean 'models'"),
        (["run", ROOT / "configs" / "quick.toml", "--out", ASIA], "cannot be used as a result directory"),
        (["status", ROOT / "data"], "holds no results"),
        (["init", ASIA], "File exists"),
    ],
)
def test_bad_input_exits_2_before_any_output(arguments, message):
    process = run_command(*arguments, status=2)
    assert message in process.stderr
    assert not process.stdout


def test_export_writes_the_stored_models(mixed, tmp_path):
    run_command("export", mixed, "coarse/2/217", "criteria/1/5", "--to", tmp_path)
    results = pipeline.open_results(mixed)
    assert pipeline.read_model(tmp_path / "coarse-2-217.bif") == results.model("coarse/2/217")
    assert pipeline.read_model(tmp_path / "criteria-1-5.json") == results.model("criteria/1/5")
    assert parse_model(run_command("export", mixed, "asia/0/0").stdout) == pipeline.read_model(ASIA)


def test_dry_run_writes_nothing(tmp_path):
    run_command("init", tmp_path / "first.toml")
    output = run_command("run", "first.toml", "--dry-run", cwd=tmp_path).stdout
    assert "resolution" in output
    assert "more on disk" in output
    assert os.listdir(tmp_path) == ["first.toml"]


def test_dry_run_estimates_statuses_and_disk_usage(run, tmp_path):
    (tmp_path / "a.toml").write_text(
        "[experiments.large]\nstudy = 'bayes-ball'\nnodes = 20\nmodels = 50\n"
        "[experiments.criteria]\nrule = 'd-composition'\nmodels = 100\nkeep = 'none'\n"
        "[experiments.grid]\nstudy = 'bayes-ball'\nmodels = 300\nedge_probability = [0, 0.1, 0.5, 1]\n"
    )
    output = run_command("run", "a.toml", "--dry-run", cwd=tmp_path).stdout
    results = run(tmp_path / "a.toml", tmp_path / "out")
    too_large, undefined = map(
        int, re.search(r"about (\d+) models will be too large, and (\d+) undefined", output).groups()
    )
    assert too_large == 50
    assert undefined == pytest.approx(results["criteria"].status_counts["undefined"], abs=10)
    size = sum(path.stat().st_size for path in tmp_path.glob("out/**/*.parquet"))
    assert 0.5 < float(re.search(r"([\d.]+) MB more on disk", output)[1]) * 1e6 / size < 2


def test_help_lists_every_command_in_a_group():
    listed = [name for names in cli.GROUPS.values() for name in names]
    assert sorted(listed) == sorted(typer.main.get_command(cli.app).commands)
    assert "Prove or refute a conjecture:\n  decide" in run_command("--help").stdout


def test_help_loads_no_heavy_library():
    script = "import sys, pipeline.cli; print({'numpy', 'numba', 'dask', 'pyarrow'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_a_wrong_collider_rule_fails_the_run(tmp_path):
    """The copy shares the cache of compiled kernels, so this also shows that stale code is never used."""
    kernels = shutil.copytree(ROOT / "pipeline", tmp_path / "pipeline") / "graphs" / "ball_kernels.py"
    kernels.write_text(kernels.read_text("utf-8").replace("from_parent & observed", "from_parent & ~observed"), "utf-8")
    (tmp_path / "a.toml").write_text("[experiments.bayes-ball]\nmodels = 50")
    process = run_command("run", "a.toml", cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)}, status=1)
    assert "'separated ⇒ independent' fails" in process.stderr
    assert "VIOLATED, first by bayes-ball/0/" in process.stdout
