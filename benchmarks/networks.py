"""Benchmarks of complete runs of `bayes-ball` on six binary nodes."""

import os
import tempfile
from functools import partial
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import pipeline
from benchmarks import network_peers as peers
from benchmarks.timing import REPEATS, Comparison, measure_min_time, measure_run
from pipeline.io.models.packed import unpack_model

KEEP_ALL, KEEP_NONE = '`bayes-ball`, `keep = "all"`', '`bayes-ball`, `keep = "none"`'
KEEP_COUNTS = '`bayes-ball`, `keep = "counts"`'


def _write_parquet(rows, path, codec, integer_encoding, gap_encoding, page_rows, page_bytes):
    encodings = {
        "setting": integer_encoding,
        "model": integer_encoding,
        "gap": gap_encoding,
        "separated": "PLAIN",
        "independent": "PLAIN",
    }
    options = {"use_dictionary": list("xyz"), "column_encoding": encodings, "write_statistics": False}
    name, level, gap_codec = codec
    codecs = dict.fromkeys(rows.column_names, name) | {"gap": gap_codec}
    levels = {column: level for column, column_codec in codecs.items() if column_codec == "zstd"} or None
    options |= {"compression": codecs, "compression_level": levels, "max_rows_per_page": page_rows}
    with pa.OSFile(str(path), "wb") as file:
        pq.write_table(rows, file, write_batch_size=2**12, data_page_size=page_bytes, **options)
        os.fsync(file.fileno())


def _measure_writing(rows, file_count, codecs):
    """Return pyarrow's seconds per row for writing `rows` `file_count` times, with the fastest of many options."""
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        choices = product(
            codecs, ["DELTA_BINARY_PACKED", "PLAIN"], ["PLAIN", "BYTE_STREAM_SPLIT"], [20_000, 2**17], [2**18, 2**20]
        )
        options = min(
            choices,
            key=lambda options: measure_min_time(partial(_write_parquet, rows, f"{scratch}/trial", *options), 2)[0],
        )
    times = []
    for _ in range(REPEATS):
        with tempfile.TemporaryDirectory(dir=".") as scratch:
            times.append(
                sum(
                    measure_min_time(partial(_write_parquet, rows, f"{scratch}/{i}", *options), 1)[0]
                    for i in range(file_count)
                )
            )
    return min(times) / (file_count * len(rows))


def benchmark_networks(client):
    with measure_run(client, study="bayes-ball", models=250_000) as (seconds, experiment):
        stored = pq.read_table(experiment.list_files("statements")[0]).unify_dictionaries().combine_chunks()
        file_count = len(experiment.list_files("statements"))
        definitions = experiment.dataset("models").head(4096, ["definition"])["definition"].to_pylist()
    networks = list(map(unpack_model, definitions))
    separated, gaps = (stored[name].to_numpy()[: 240 * len(networks)].reshape(-1, 240) for name in ("separated", "gap"))
    for name, convert, check, count, target in (
        ("pyAgrum", pipeline.to_pyagrum, peers.check_pyagrum, 200, 100),
        ("pgmpy", pipeline.to_pgmpy, peers.check_pgmpy, 20, None),
    ):
        peer_networks = list(map(convert, networks[:count]))
        peer_seconds, peer_results = measure_min_time(lambda: np.array(list(map(check, peer_networks))))
        assert (peer_results[..., 0] == separated[:count]).all(), name
        assert np.allclose(peer_results[..., 1], gaps[:count], 0, 1e-14), name
        yield Comparison(KEEP_ALL, name, "statement", seconds, peer_seconds / (240 * count), target)
    round_trip = pipeline.from_pgmpy(peer_networks[0])
    assert np.allclose([verdict.gap for verdict in round_trip.check_all()], gaps[0], 0, 1e-14)
    compressed = _measure_writing(stored, file_count, [("zstd", -1, "snappy"), ("zstd", 1, "snappy")])
    yield Comparison(KEEP_ALL, "pyarrow only writing the rows, same codecs", "statement", seconds, compressed, 1 / 1.5)
    yield Comparison(
        KEEP_ALL,
        "the same, uncompressed",
        "statement",
        seconds,
        _measure_writing(stored, file_count, [("none", None, "none")]),
    )
    arrays, rng, block_sizes = peers.to_numpy(networks), np.random.default_rng(0), (128, 256, 512, 1024)
    assert np.allclose(peers.check_numpy(*arrays, 256)[1].T, gaps, 0, 1e-14), "numpy"
    check_seconds = (
        min(measure_min_time(partial(peers.check_numpy, *arrays, block_size), 20)[0] for block_size in block_sizes)
        / gaps.size
    )
    run_seconds = min(
        measure_min_time(partial(peers.run_numpy, rng, models, block_size), 20)[0] / (240 * models)
        for models, block_size in product((1024, 4096), block_sizes)
    )
    with measure_run(client, study="bayes-ball", models=1_000_000, keep="none") as (seconds, _):
        yield Comparison(
            KEEP_NONE, "numpy across models: floats, no Bayes-ball, no output", "statement", seconds, run_seconds, 2
        )
        yield Comparison(KEEP_NONE, "the same, without generating or counting", "statement", seconds, check_seconds)
    with measure_run(client, study="bayes-ball", models=1_000_000, keep="counts") as (counts_seconds, _):
        yield Comparison(KEEP_COUNTS, "numpy across models, as above", "statement", counts_seconds, run_seconds, 2)
        yield Comparison(KEEP_COUNTS, '`keep = "none"`', "statement", counts_seconds, seconds)
