"""`python -m benchmarks.scaling` measures complete commands: workers, memory, many shards, long models and files."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import psutil

import pipeline
from benchmarks.published import iter_network_texts
from benchmarks.timing import format_seconds, local_client, measure_min_time, measure_run
from pipeline.io.models.files import get_default_suffix, parse_model

COMMAND, ROOT = Path(sys.executable).with_name("pipeline"), Path(__file__).parents[1]
SHARD_COUNT = 10_000


def measure_command(*arguments, program=COMMAND):
    """Run a command, and describe its time and the peak memory of its process and of its largest child."""
    start, peaks = time.perf_counter(), [0, 0]
    process = psutil.Popen([program, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error, OSError, IndexError):
            for child, member in [(0, process), *((1, child) for child in process.children())]:
                peak = int(Path(f"/proc/{member.pid}/status").read_text().split("VmHWM:")[1].split()[0])
                peaks[child] = max(peaks[child], peak * 1024 // 10**6)
        with suppress(psutil.TimeoutExpired):
            process.wait(0.02 if time.perf_counter() - start < 2 else 0.25)
    assert process.wait() == 0, arguments
    return f"{time.perf_counter() - start:.2f} s, {peaks[0]} MB" + f", largest worker {peaks[1]} MB" * (peaks[1] > 60)


def write_config(scratch, **table):
    lines = [f"{key} = {json.dumps(value)}" for key, value in ({"study": "bayes-ball"} | table).items()]
    (scratch / "e.toml").write_text("\n".join(["[experiments.e]", *lines]))
    return "run", scratch / "e.toml", "--out", scratch / "out", "--no-report"


def measure_commands(scratch):
    for arguments in (
        ["--help"],
        ["check", ROOT / "data/asia.bif", "tub _|_ dysp"],
        ["check", ROOT / "data/sensors.json", "--all"],
    ):
        measure_command(*arguments)
        print(" ".join(Path(str(word)).name for word in arguments), measure_command(*arguments), sep=": ")


def measure_features(scratch):
    """Measure each command on a small input and on a large one."""
    asia, large = ROOT / "data/asia.bif", scratch / "large.bif"
    large.write_text(dict(iter_network_texts())["andes"])
    formula = "A _|_ B | C and A _|_ D | C => A _|_ B, D | C"
    for size, model, rows, models in (("small", asia, 1000, 1000), ("large", large, 100_000, 1_000_000)):
        (a, b, c), out, data = pipeline.read_model(model).frame.names[-3:], scratch / "out", scratch / "rows.csv"
        shutil.rmtree(out, ignore_errors=True)
        state = pipeline.read_model(model).frame[b][0]
        run = write_config(scratch, models=models, nodes=5, resolution=10, keep="disagreements")
        print(f"run, {size}: {measure_command(*run)}")
        (hit,) = (
            f.first_address for f in pipeline.open_results(out)["e"].compute_findings() if f.claim.name == "unfaithful"
        )
        for arguments in (
            ("verify", out),
            ("status", out),
            ("report", out),
            ("refute", out, "e", formula, "--shrink"),
            ("structures", out, "e", "--up-to-renaming", "--format", "csv"),
            ("explain", out, hit, "--claim", "unfaithful", "--shrink"),
            ("ask", model, a, "--given", f"{b}={state}"),
            ("draw", model, f"{a} _|_ {b} | {c}", "--to", scratch / "graph.svg", "--force"),
            ("sample", model, "--rows", rows, "--to", data, "--force"),
            ("fit", data, "--graph", model, "--to", scratch / "fitted.json", "--force"),
            ("test", data, f"{a} _|_ {b} | {c}"),
        ):
            if size == "small":
                measure_command(*arguments)  # compiles its kernels
            print(f"{arguments[0]}, {size}: {measure_command(*arguments)}", flush=True)


def measure_configs(scratch):
    for path in sorted((ROOT / "configs").glob("*.toml")):
        if path.stem != "slurm":
            print(path.name, measure_command("run", path, "--out", scratch / path.stem), sep=": ")


def measure_workers(scratch):
    for table in (
        {"study": "bayes-ball", "models": 3_000_000, "keep": "none"},
        {"study": "criteria", "models": 150_000},
    ):
        seconds = []
        for count in (1, 2):
            with local_client(count) as client, measure_run(client, 2, **table) as (statement_seconds, _):
                seconds.append(statement_seconds)
        print(f"{table['study']}: two workers give {seconds[0] / seconds[1]:.2f} times the rate of one")


def measure_memory(scratch):
    for power in (7, 8, 9):
        shutil.rmtree(scratch / "out", ignore_errors=True)
        print(
            f"1e{power} statements, all kept:",
            measure_command(*write_config(scratch, models=10**power // 240 + 1, resolution=1000)),
        )
    print("  report:", measure_command("report", scratch / "out"))
    script = f"import pipeline; pipeline.open_results({str(scratch / 'out')!r})['e'].summary()"
    print("  summary:", measure_command("-c", script, program=sys.executable))


def measure_shards(scratch):
    arguments = write_config(scratch, models=SHARD_COUNT, nodes=2, shard_size=1)
    start = time.perf_counter()
    process = psutil.Popen([COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while not (scratch / "out/e/_receipts").exists():
        time.sleep(0.01)
    print(f"{SHARD_COUNT:,} shards: the first is done after {time.perf_counter() - start:.1f} s")
    while process.status() != psutil.STATUS_ZOMBIE:
        cpu_seconds = sum(process.cpu_times()[:2])
        time.sleep(0.5)
    assert process.wait() == 0
    print(
        f"  all after {time.perf_counter() - start:.0f} s;",
        f"client and scheduler spend {format_seconds(cpu_seconds / SHARD_COUNT)} on each",
    )
    print("  resuming:", measure_command(*arguments))
    print("  status:", measure_command("status", scratch / "out"))


def measure_lengths(scratch):
    focal = [([(0, 0)], 0.2), ([(1, 1)], 0.25), ([(0, 1)], 0.15), ([(0, 0), (1, 1)], 0.4)]
    for scale in (1, 10):
        names = [f"c{i}" for i in range(2000 * scale)]
        tables = dict.fromkeys(names, ((0.6, 0.4), (0.3, 0.7))) | {"c0": [0.5, 0.5]}
        parts = [pipeline.Assignment({a: 2, b: 2}, focal) for a, b in pairwise(names[: 200 * scale + 1])]
        network = pipeline.Network(dict.fromkeys(names, 2), {b: [a] for a, b in pairwise(names)}, tables)
        for label, model in [
            ("network", network),
            *((rule, pipeline.GeneratingSequence(parts, rule)) for rule in ("composition", "dempster")),
        ]:
            statement = f"c0 _|_ {model.frame.names[-1]}"
            pipeline.write_model(model, scratch / f"model{get_default_suffix(model)}")
            check_time = format_seconds(measure_min_time(lambda: model.check(statement))[0])
            print(
                f"ends of {len(model.frame):,} variables ({label}): {check_time} once loaded;",
                measure_command("check", scratch / f"model{get_default_suffix(model)}", statement, "--json"),
            )


def measure_published(scratch):
    with local_client(1) as client:
        for name, text in iter_network_texts():
            parse_seconds = measure_min_time(lambda: parse_model(text).to_batch, 2)[0]
            (scratch / f"{name}.bif").write_text(text)
            config = {
                "experiments": {name: {"study": "bayes-ball", "network": scratch / f"{name}.bif", "statements": 200}}
            }
            seconds, results = measure_min_time(
                lambda: pipeline.run(config, scratch / "out", client=client, quiet=True, report=False), 1
            )
            aggregate = results[name].total
            print(
                f"{name}: {len(text) / 1e6:.2f} MB read in {format_seconds(parse_seconds)};",
                f"200 statements in {format_seconds(seconds)}:",
                f"{aggregate.agreement['separated independent']} separated,",
                f"{aggregate.statements['unchecked']} too large",
            )


if __name__ == "__main__":
    groups = {
        "commands": measure_commands,
        "features": measure_features,
        "configs": measure_configs,
        "workers": measure_workers,
        "memory": measure_memory,
        "shards": measure_shards,
        "lengths": measure_lengths,
        "published": measure_published,
    }
    for name in sys.argv[1:] or groups:
        with tempfile.TemporaryDirectory(dir=".") as directory:
            groups[name](Path(directory).absolute())
