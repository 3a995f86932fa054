"""User-defined studies support everything that built-in studies do."""

import os
import re
import time
from fractions import Fraction
from functools import partial
from typing import Literal

import numpy as np
import pytest

import pipeline
from pipeline import InputError, RunFailed, batch
from pipeline.config.reader import read_config
from pipeline.config.study_loading import load_study
from pipeline.generators.streams import make_model_rng
from pipeline.io.models.packed import unpack_model
from tests.running import ROOT, compute_shard, read_tables, run_command

PAGE = (ROOT / "docs" / "own-studies.md").read_text(encoding="utf-8")
GROWTH, BATCH = re.findall(r"```python\n(# \w+\.py.*?)```", PAGE, re.S)
CONFIG = re.search(r"```toml\n(.*?)```", PAGE, re.S)[1] + "models = 40\n"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "mine.py").write_text(GROWTH)
    (tmp_path / "mine.toml").write_text(CONFIG)
    return tmp_path


def make_config(study, **values):
    return {"experiments": {"e": {"study": study, "models": 30, **values}}}


def test_manual_example_gives_the_same_rows_on_one_and_two_workers(project, run):
    experiment = run(project / "mine.toml", project / "two", overrides=["shard_size=7"])["mine"]
    run_command("run", "mine.toml", "--workers", 1, "--out", "one", "--no-report", cwd=project)
    assert read_tables(project / "one") == read_tables(project / "two")
    summary, rows = experiment.summary(), read_tables(project / "two")["mine.models"].to_pylist()
    assert dict(summary.sizes) == {"variables": 2, "factor": 2}
    assert summary.keeps_first_hits.sum() == 0
    for row in rows[::9]:
        model = experiment.model(row["setting"], row["model"])
        size = len(model.joint())
        assert (row["focal_sets"], row["setting_focal_sets"]) == (size, 4)
        assert row["grows"] == (size > row["factor"] * len(model.components[0]))
    assert summary.focal_sets_rate.min() > 1
    built_in_definitions = compute_shard("criteria", 40, variables=5)[0]["models"]["definition"].to_pylist()
    assert [row["definition"] for row in rows if row["variables"] == 5] == built_in_definitions * 2


def test_results_open_without_the_study_file_and_execute_no_stored_code(project, run):
    (project / "mine.py").write_text(GROWTH + f"\nopen({str(project / 'ran')!r}, 'w').close()\n")
    results = run(project / "mine.toml", project / "out")
    address = next(f.first_address for f in results["mine"].compute_findings() if f.claim.name == "grows")
    (project / "ran").unlink()
    (project / "mine.py").rename(project / "moved.py")
    run_command("report", project / "out")
    assert "def growth" in pipeline.open_results(project / "out")["mine"].record.fingerprint["mine.py"]
    assert (
        "--study mine.py:growth"
        in run_command("explain", project / "out", address, "--claim", "grows", status=2).stderr
    )
    assert not (project / "ran").exists()
    completed = run_command(
        "explain", "out", address, "--claim", "grows", "--study", "moved.py:growth", "--shrink", cwd=project
    )
    assert "is a case of “grows”" in completed.stdout
    assert (project / "ran").exists()


def test_experiment_extends_only_while_its_source_is_unchanged(project, run):
    (project / "bounds.py").write_text("FACTOR = 1\n")
    (project / "mine.py").write_text("from bounds import FACTOR\n" + GROWTH.replace("factor *", "FACTOR * factor *"))
    run(project / "mine.toml", project / "out")
    assert (
        run(project / "mine.toml", project / "out", overrides=["models=50", "factor=[2,8,3]"])["mine"].status_counts[
            "ok"
        ]
        == 300
    )
    (project / "bounds.py").write_text("FACTOR = 2\n")
    with pytest.raises(InputError, match=r"source has changed(?s:.*)bounds.py(?s:.*)-FACTOR = 1\n\+FACTOR = 2"):
        run(project / "mine.toml", project / "out")


def test_batch_study_is_loaded_from_a_module(tmp_path, run):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab" / "__init__.py").touch()
    (tmp_path / "lab" / "near.py").write_text(BATCH)
    (tmp_path / "a.toml").write_text('[experiments.e]\nstudy = "lab.near:NEAR"\nmodels = 50\nbelow = [0.01, 0.1]')
    experiment = run(tmp_path / "a.toml", tmp_path / "out")["e"]
    rows = read_tables(tmp_path / "out")["e.statements"].to_pandas()
    expected = [
        group.gap.between(0, below, "neither").sum() for (_, group), below in zip(rows.groupby("setting"), (0.01, 0.1))
    ]
    assert experiment.summary().near_hits.values.tolist() == expected
    address = experiment.compute_findings()[0].first_address
    assert (
        "_|_"
        in run_command("explain", "out", address, "--claim", "near", "--study", "lab.near:near", cwd=tmp_path).stdout
    )


def test_function_object_runs_with_its_closure_and_typed_keys(run, tmp_path):
    def make_study(threshold):
        @pipeline.study("networks", questions={"dense": "has many edges"}, measures=["noise", "ratio"])
        def density(
            network, rng, scale: Fraction = Fraction(1, 2), direction: Literal["up", "down"] = "up", flag=False
        ):
            edges = len(network.graph.edges)
            return {"dense": edges > threshold if edges else None, "noise": rng.normal(), "ratio": edges * scale}

        return density

    results = run(make_config(make_study(2), nodes=3, direction=["up", "down"]), tmp_path)
    rows = read_tables(tmp_path)["e.models"].to_pandas()
    edges = np.array([len(unpack_model(data).graph.edges) for data in rows.definition])
    assert list(rows.dense_of) == list(edges > 0)
    assert list(rows.dense) == list(edges > 2)
    assert list(rows.ratio) == list(edges / 2)
    assert list(rows.noise[:30]) == list(rows.noise[30:])
    assert rows.noise.nunique() == 30
    assert results["e"].claims[0].text == "has many edges"
    with pytest.raises(InputError, match=r"-threshold = 2\n\+threshold = 1"):
        run(make_config(make_study(1), nodes=3, direction=["up", "down"]), tmp_path)
    with pytest.raises(InputError, match=r"e\.direction: expected 'up' or 'down', not 'left'"):
        run(make_config(make_study(2), direction="left"), tmp_path)


def test_fingerprint_covers_defaults_class_attributes_and_partials():
    def compute_fingerprint(default=1, attribute=1, bound=1, claims="a"):
        class Rule:
            size = attribute

            @property
            def twice(self):
                return 2 * self.size

        def scale_count(count, by=default):
            return count * by

        shifted = partial(scale_count, bound)
        study = pipeline.study("networks", measures=["m"])(
            lambda n: {"m": scale_count(Rule().twice) + shifted() + len(claims)}
        )
        return load_study(study, ROOT).fingerprint

    assert compute_fingerprint() == compute_fingerprint()
    assert [
        part
        for part in ("default", "attribute", "bound", "claims")
        if compute_fingerprint(**{part: 2}) == compute_fingerprint()
    ] == []


HELPER_MODULE = """
import dataclasses, functools
from math import floor as rounding

LIMIT = int(open(__file__ + ".txt").read())

@dataclasses.dataclass(frozen=True)
class Names:
    known: frozenset = frozenset("abcdefgh")

    @functools.cached_property
    def count(self):
        return len(self.known)

NAMES, MISSING = Names(), object()

@functools.cache
def steps(n):
    return n and 1 + steps(n - 1)
"""
STUDY_MODULE = """
import helpers, pipeline
from fractions import Fraction

@pipeline.study("networks", measures=["m"])
def measure(network, ratio: Fraction | None = None):
    assert ratio == Fraction(1, 10) and network is not helpers.MISSING
    return {"m": helpers.rounding(helpers.steps(3) + helpers.NAMES.count + helpers.LIMIT)}
"""


def test_helper_module_reaches_workers_and_has_the_same_fingerprint_in_every_process(run, tmp_path):
    files = {"helpers.py": HELPER_MODULE, "helpers.py.txt": "1", "user.py": STUDY_MODULE}
    files["a.toml"] = '[experiments.e]\nstudy = "user.py:measure"\nmodels = 2\nratio = 0.1'
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert run(tmp_path / "a.toml", tmp_path / "out")["e"].summary().m_rate == 12
    run_command("run", "a.toml", "--out", "out", "--dry-run", cwd=tmp_path)
    (tmp_path / "helpers.py.txt").write_text("2")
    with pytest.raises(InputError, match=r"-helpers.LIMIT = 1\n\+helpers.LIMIT = 2"):
        run(tmp_path / "a.toml", tmp_path / "out")


def test_invalid_claim_kind_or_array_type_is_rejected():
    with pytest.raises(InputError, match="did you mean 'theorem'"):
        batch.Claim("near", "theorems", "text")
    with pytest.raises(InputError, match="booleans, not of float64"):
        batch.rate(np.ones((2, 3)))


def test_model_that_crashes_its_worker_loses_no_other_model(tmp_path):
    @pipeline.study("networks", questions=["seen"])
    def fatal(network, rng):
        if rng.integers(10**6) == fatal_draw:
            os._exit(1)
        return {"seen": True}

    (setting,) = read_config(make_config("bayes-ball", nodes=2)).experiments["e"].settings
    fatal_draw = int(make_model_rng(setting.stream_seed, 3, "rng").integers(10**6))
    with pytest.raises(RunFailed, match="e/0/3: it crashed 3 workers"):
        pipeline.run(make_config(fatal, nodes=2, models=6), tmp_path, workers=1, quiet=True, report=False)
    assert read_tables(tmp_path)["e.models"]["model"].to_pylist() == [0, 1, 2, 4, 5]


def test_exception_names_line_and_model_and_loses_no_other_model(project, run):
    (project / "mine.py").write_text(GROWTH.replace("    return {", "    1 / (len(joint) % 3)\n    return {"))
    sizes = compute_shard("criteria", 40, variables=4, coherence="none")[0]["models"]["joint_focal_sets"].to_pylist()
    failing = [number for number, size in enumerate(sizes) if size % 3 == 0]
    with pytest.raises(
        RunFailed, match=rf"mine/0/{failing[0]}: ZeroDivisionError.*\n.*mine.py, line \d+, in growth: 1 / "
    ):
        run(project / "mine.toml", project / "out", overrides=["variables=4", "factor=2", "coherence=none"])
    assert read_tables(project / "out")["mine.models"]["model"].to_pylist() == sorted(set(range(40)) - set(failing))
    assert len(pipeline.open_results(project / "out")["mine"].shard_status.failures) == len(failing)
    assert len(pipeline.open_results(project / "out").model(f"mine/0/{failing[0]}").joint()) == sizes[failing[0]]


def test_study_without_stored_rows_can_be_fixed_and_run_again(project, run):
    (project / "mine.py").write_text(GROWTH.replace("len(first)", "len(frist)"))
    with pytest.raises(RunFailed, match="NameError"):
        run(project / "mine.toml", project / "out")
    (project / "mine.py").write_text(GROWTH)
    assert not run(project / "mine.toml", project / "out")["mine"].shard_status.failures


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (None, "returned None, not a dict"),
        ({"hold": True}, "'hold', which it does not declare; did you mean 'holds'"),
        ({"holds": 1}, "the theorem 'holds' must be True, False or None, not 1"),
        ({"amount": "3"}, "the measure 'amount' must be a real number"),
        ({"amount": float("nan")}, "the measure 'amount' must be a real number"),
    ],
)
def test_invalid_return_value_is_named_in_the_error(answer, message):
    with pytest.raises(AssertionError, match=message):
        compute_shard(pipeline.study("networks", theorems=["holds"], measures=["amount"])(lambda model: answer), 2)


def test_undefined_and_too_large_are_statuses_and_a_violation_fails_the_run(run, tmp_path):
    @pipeline.study("networks", theorems=["holds"])
    def two_edges(network):
        if (edges := len(network.graph.edges)) < 2:
            raise (pipeline.Undefined, pipeline.TooLarge)[edges]("no")
        return {"holds": edges == 2}

    with pytest.raises(RunFailed, match="'holds' fails"):
        run(make_config(two_edges, nodes=3), tmp_path)
    for row in read_tables(tmp_path)["e.models"].to_pylist():
        edges = len(unpack_model(row["definition"]).graph.edges)
        assert (row["status"], bool(row["holds"])) == (["undefined", "too_large", "ok", "ok"][edges], edges == 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("def growth", "def growht"), "has no study 'growth'; did you mean 'growht'"),
        (("import pipeline", "import pipline"), r"ModuleNotFoundError(?s:.*)line 2, in <module>: import pipline"),
        (("def growth(", "def growth(("), "SyntaxError.*line"),
        (("@pipeline.study", "# "), "growth is not a study; decorate the function with @pipeline.study"),
        (('"grows"]', '"status"]'), "two columns named 'status'"),
        (("factor: int = 2", "factor: int = 2, width: int = 2"), "'width' has the name of a built-in key"),
        (("factor: int = 2", "factor: list[int] = 2"), "a list in a config is an axis"),
        (("factor: int = 2", "factor: int = 2, grows_rate: int = 2"), "'grows_rate' has the name of a built-in"),
        (("factor: int = 2", "factor"), "needs an annotation"),
        (("factor: int = 2", "factor: int = 2, *, depth: int"), r"mine\.depth: Field required"),
    ],
)
def test_invalid_study_file_error_names_the_cause(change, message, project):
    (project / "mine.py").write_text(GROWTH.replace(*change))
    with pytest.raises(InputError, match=message):
        read_config(project / "mine.toml")


def test_slow_models_get_small_shards(run, tmp_path):
    @pipeline.study("networks", questions=["slow"])
    def slow_study(network):
        time.sleep(0.3)
        return {"slow": True}

    sizes = [
        len(shard.numbers) for shard in run(make_config(slow_study, models=9), tmp_path / "a")["e"].shard_status.done
    ]
    assert sum(sizes) == 9
    assert max(sizes) <= 4
