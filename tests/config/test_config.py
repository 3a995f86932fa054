"""Reading and validating configs."""

import logging
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings

from pipeline import InputError
from pipeline.cluster.connect import parse_cluster_config
from pipeline.config.reader import read_config
from pipeline.evaluation import setting as setting_module
from tests.io.models.test_files import mutated_texts
from tests.running import ROOT

CLEAN = """seed = 7
[experiments.sparse]
study = "bayes-ball"
models = 1000
nodes = [4, 6]
edge_probability = [0.25, 1]
"""


def load_config(text, directory, *overrides):
    (directory / "my.toml").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_config(directory / "my.toml", overrides)


def get_grid_values(config, *keys):
    return [tuple(setting.values[key] for key in keys) for setting in config.experiments["sparse"].settings]


def test_settings_are_numbered_in_the_order_listed(tmp_path):
    assert get_grid_values(load_config(CLEAN, tmp_path), "nodes", "edge_probability") == [
        (4, 0.25),
        (4, 1),
        (6, 0.25),
        (6, 1),
    ]
    paired = load_config(CLEAN + 'paired = ["nodes", "edge_probability"]\nstates = [2, 3]', tmp_path)
    assert get_grid_values(paired, "nodes", "edge_probability", "states") == [
        (4, 0.25, 2),
        (4, 0.25, 3),
        (6, 1, 2),
        (6, 1, 3),
    ]


def test_key_that_a_setting_ignores_creates_no_duplicate_settings(tmp_path):
    config = load_config(CLEAN + 'graphs = ["random", "uniform"]', tmp_path, "nodes=4")
    assert get_grid_values(config, "graphs", "edge_probability") == [("random", 0.25), ("uniform", None), ("random", 1)]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(" = ", "\u00a0=\u3000"),
        CLEAN.replace("\n", " \t\r\n").encode("utf-8-sig"),
        CLEAN.replace("1000", "1e3").replace("[4, 6]", "[4.0, +6, 4,]").replace("0.25, 1", "25e-2, 1.0"),
        CLEAN.replace("1000", '"1_000"').replace("0.25", '"1/4"').replace('"bayes-ball"', "' Bayes_Ball '"),
    ],
)
def test_spelling_variants_give_the_same_config(text, tmp_path):
    typed, clean = (load_config(variant, tmp_path).experiments["sparse"] for variant in (text, CLEAN))
    assert (typed.options, typed.axes, typed.settings) == (clean.options, clean.axes, clean.settings)


def test_a_numpy_array_is_an_axis():
    table = {"study": "bayes-ball", "nodes": np.arange(3, 5), "zeros": np.linspace(0, 0.5, 2), "states": np.int64(3)}
    config = read_config({"experiments": {"sparse": table}})
    assert get_grid_values(config, "nodes", "zeros", "states") == [(3, 0, 3), (3, 0.5, 3), (4, 0, 3), (4, 0.5, 3)]


def test_unreachable_fraction_of_zeros_logs_a_warning(tmp_path, caplog):
    load_config(CLEAN + "zeros = 0.9", tmp_path)
    assert "zeros = 0.9 reaches only 0.5" in caplog.text


def test_sequence_file_keeps_its_rule_if_the_study_supports_it(tmp_path, caplog):
    files = f"sequence = ['{ROOT}/data/sensors.json', '{ROOT}/data/evidence.json']"
    assert get_grid_values(load_config(f'[experiments.sparse]\nstudy = "criteria"\n{files}', tmp_path), "rule") == [
        ("composition",),
        ("dempster",),
    ]
    assert (
        get_grid_values(load_config(f'[experiments.sparse]\nstudy = "extension"\n{files}', tmp_path), "rule")
        == [("composition",)] * 2
    )
    assert "evidence.json by the rule 'composition', not by the file's rule 'dempster'" in caplog.text


@pytest.mark.parametrize("override", ["models=5", "sparse.models = 5", "experiments.sparse.models=5"])
def test_overrides_replace_config_values(override, tmp_path):
    config = load_config(CLEAN, tmp_path, override, "seed=1", "graphs=[random]", "keep=none", "cluster.jobs=3")
    options = config.experiments["sparse"].options
    assert (options.models, options.seed, options.keep, config.cluster) == (5, 1, "none", {"jobs": 3})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("nodes", "node"), "experiments.sparse has no key 'node'; did you mean 'nodes'"),
        (CLEAN.replace("bayes-ball", "bayesball"), "did you mean 'bayes-ball'"),
        (CLEAN.replace("0.25", "1.5"), "sparse.edge_probability: expected less than or equal to 1, not '1.5'"),
        (CLEAN.replace("0.25", "nan"), "sparse.edge_probability"),
        (CLEAN.replace("1000", "true"), "sparse.models: expected a number"),
        (CLEAN.replace("1000", '"1,000"'), "ambiguous"),
        (CLEAN.replace("1000", "1,000"), "line 4"),
        (CLEAN.replace("[4, 6]", "[]"), "empty list"),
        (CLEAN + "edges = 3", "edge_probability has no effect, since 'edges' is set"),
        (CLEAN.replace("edge_probability = [0.25, 1]", "edges = 7"), "4 nodes .* 6 at most"),
        (CLEAN + 'states = [2]\npaired = ["nodes", "states"]', "differ in length"),
        (
            CLEAN + "".join(f"{key} = {list(range(2, 1002))}\n" for key in ("states", "resolution", "max_parents")),
            "4,000,000,000 settings",
        ),
        (
            '[experiments.a]\nstudy = "markov"\nnetwork = "gone.bif"',
            "experiments.a.network: .*gone.bif: cannot be read",
        ),
        (f"[experiments.markov]\nnetwork = '{ROOT}/data/sensors.json'", "needs a network"),
        (f"[experiments.incoherence]\nsequence = '{ROOT}/data/sensors.json'", "needs probability tables"),
        ("seed = 1", "no experiment"),
        ('[experiments.markov]\nnetwork = ""', "markov.network: the file name is empty"),
        (CLEAN.replace("[4, 6]", '"1e4000/3"'), "sparse.nodes: .* too large a number"),
        (CLEAN + 'conjectures = {c = "a _|_ b => factorizes(a _|_ b)"}', "sparse.conjectures.c: "),
        *(
            (CLEAN.replace("sparse", f'"{name}"'), "cannot name an experiment")
            for name in ("<b>", "=1+1", "a_b%", "o'clock", "../up", "_runs")
        ),
    ],
    ids=lambda value: value[-25:],
)
def test_invalid_config_error_names_location_and_cause(text, message, tmp_path):
    with pytest.raises(InputError, match="my.toml: .*" + message):
        load_config(text, tmp_path)


@settings(max_examples=500)
@given(
    mutated_texts(
        [CLEAN + 'paired = ["nodes", "edge_probability"]\n[experiments.criteria]\nrule = "dempster"\nstatements = 5']
    )
)
def test_a_mutated_config_gives_a_config_or_a_clear_error(tmp_path, text):
    try:
        config = load_config(text, tmp_path)
    except InputError as error:
        assert re.match(r".*my.toml: \S", str(error))
    else:
        assert all(experiment.settings for experiment in config.experiments.values())


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.toml")), ids=lambda path: path.stem)
def test_each_example_config_is_valid_and_has_a_make_target(path):
    assert parse_cluster_config(read_config(path).cluster).kind == ("slurm" if path.stem == "slurm" else "local")
    assert path.stem in (ROOT / "Makefile").read_text()


@pytest.mark.parametrize("table", [{"kind": "slurn"}, {"queue": "a\nreboot"}, {"account": "$(id)"}, {"jobs": 0}])
def test_invalid_cluster_table_error_names_the_key(table):
    with pytest.raises(InputError, match=f"cluster.{next(iter(table))}"):
        parse_cluster_config(table)


def test_unknown_key_suggests_only_a_close_spelling(tmp_path):
    with pytest.raises(InputError, match="has no key 'precision'; choose from"):
        load_config(CLEAN, tmp_path, "sparse.precision=0.2")
    with pytest.raises(InputError, match="did you mean 'resolution'"):
        load_config(CLEAN, tmp_path, "sparse.resolutoin=10")


def test_parsing_a_setting_mutes_logging_only_in_its_thread(monkeypatch, caplog):
    logger = logging.getLogger("pipeline")
    barrier = threading.Barrier(3, timeout=60)

    def parse_slowly(text, rule, parse_model=setting_module.parse_model):
        logger.warning("from the parser")
        barrier.wait()
        barrier.wait()
        return parse_model(text, rule)

    monkeypatch.setattr(setting_module, "parse_model", parse_slowly)
    with ThreadPoolExecutor(2) as threads:
        settings = [setting_module.Setting(0, {"graph": "g"}, file_text=f"[muted{index}]") for index in range(2)]
        graphs = threads.map(lambda setting: setting.graph, settings)
        barrier.wait()
        logger.warning("during parsing")
        barrier.wait()
        assert len(list(graphs)) == 2
    logger.warning("after parsing")
    assert caplog.messages == ["during parsing", "after parsing"]
