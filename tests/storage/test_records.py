"""The serializers reproduce the records that release 0.2.0 wrote, whatever the Python fields are called."""

import json
from pathlib import Path

import pytest

from pipeline.evaluation.aggregates import Aggregate
from pipeline.storage.checksum import decode_record, encode_record
from pipeline.storage.inventory import Inventory
from pipeline.storage.manifest import read_manifest
from pipeline.storage.records import serialize_claim
from pipeline.storage.result_store import ResultStore

DIRECTORIES = [Path(__file__).parents[1] / "store" / name / "folder" for name in ("format-2", "format-2-user-studies")]
for_each_fixture = pytest.mark.parametrize("directory", DIRECTORIES, ids=lambda directory: directory.parent.name)


@for_each_fixture
def test_run_record_round_trips_byte_for_byte(directory):
    manifest = read_manifest(ResultStore(directory))
    assert encode_record(manifest.to_record()) == (directory / "_runs" / "000001.json").read_bytes()


@for_each_fixture
def test_claims_round_trip(directory):
    for experiment in read_manifest(ResultStore(directory)).experiments.values():
        assert [serialize_claim(claim) for claim in experiment.load_claims()] == experiment.claim_records


@for_each_fixture
def test_identities_match_the_shard_names(directory):
    for name, experiment in read_manifest(ResultStore(directory)).experiments.items():
        stored_identities = {path.name.split("-")[3] for path in (directory / name / "models").iterdir()}
        assert {experiment.compute_identity(number) for number in range(len(experiment.settings))} == stored_identities


@for_each_fixture
def test_aggregates_round_trip(directory):
    store = ResultStore(directory)
    records = [
        metadata.aggregate_records["final"]
        for name, experiment in read_manifest(store).experiments.items()
        for metadata in Inventory(store, name, "size").compute_status(experiment).done.values()
    ]
    assert len(records) == len(list(directory.glob("*/models/*")))
    assert [Aggregate.from_records([record]).to_record() for record in records] == records


@pytest.mark.parametrize(
    "data",
    [encode_record({"count": 3}).replace(b": 3", b": 4"), encode_record({"count": 3})[:-2], json.dumps({"count": 3})],
    ids=["changed", "truncated", "without checksum"],
)
def test_corrupt_record_is_rejected(data):
    with pytest.raises(ValueError, match=r"checksum|Unterminated"):
        decode_record(data if isinstance(data, bytes) else data.encode())
