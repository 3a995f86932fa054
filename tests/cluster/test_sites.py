"""The behaviour of real computing sites, reproduced with mock queue commands and workers on loopback."""

import os
import resource
import socket
import ssl
import threading
from contextlib import ExitStack, contextmanager

import pytest
from distributed import Security

from pipeline.cluster import job_supervisor
from pipeline.cluster.connect import open_worker_pool, parse_cluster_config, raise_open_file_limit
from pipeline.cluster.queue_systems import QUEUE_SYSTEMS
from pipeline.cluster.tls import isolate_tls_errors
from pipeline.errors import InputError, RunFailed
from tests.cluster.call_source import CallSource
from tests.running import wait_until

BANNER = "echo 'Welcome to the Stampede3 Supercomputer'; echo 2027"
SUBMIT = "id=$((100 + $(wc -l < submitted))); echo $id >> submitted"
CANCEL = 'echo "$*" >> cancelled'


class MockQueue:
    """Shell scripts that stand in for a queue's commands, and record their calls in the working directory."""

    def __init__(self, directory):
        self.directory = directory
        for name in ("submitted", "cancelled", "listed"):
            (directory / name).touch()

    def install_commands(self, **scripts):
        for name, script in scripts.items():
            path = self.directory / name
            path.write_text(f"#!/bin/sh\n{script}\n")
            path.chmod(0o755)

    def read_calls(self, name):
        return (self.directory / name).read_text().splitlines()


@pytest.fixture
def mock_queue(tmp_path, monkeypatch):
    pytest.importorskip("dask_jobqueue")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(job_supervisor, "_LISTING_DELAY", 0)
    monkeypatch.setattr(job_supervisor, "_MIN_POLL_INTERVAL", 0.01)
    return MockQueue(tmp_path)


def connect_to_queue(kind, **options):
    table = {"kind": kind, "security": False, "wait": 20, "scheduler_options": {"host": "127.0.0.1"}}
    return open_worker_pool(parse_cluster_config(table | options), None, None, None, 100)


@pytest.mark.parametrize(
    ("confirmation", "cluster_option"),
    [
        ("Submitted batch job $id", ""),
        ("$id", ""),
        ("Submitted batch job $id on cluster other", "-M other "),
        ("$id;other", "-M other "),
    ],
)
def test_pending_slurm_jobs_are_submitted_once_and_cancelled(confirmation, cluster_option, mock_queue):
    listed_if = 'case "$*" in *"-M other"*) ;; *) exit;; esac' if cluster_option else ":"
    mock_queue.install_commands(
        sbatch=f'{BANNER}; {SUBMIT}; echo "{confirmation}"',
        squeue=f"echo >> listed; {listed_if}; sed 's/$/|PENDING|Priority/' submitted",
        scancel=CANCEL,
    )
    with connect_to_queue("slurm", jobs=4) as pool:
        wait_until(lambda: len(mock_queue.read_calls("listed")) >= 3)
        assert pool.supervisor.describe_status() == "Jobs: 4 pending (Priority)."
    assert mock_queue.read_calls("submitted") == ["100", "101", "102", "103"]
    assert sorted(mock_queue.read_calls("cancelled")) == [f"{cluster_option}{job_id}" for job_id in range(100, 104)]


def test_submission_without_job_id_ends_the_run(mock_queue):
    mock_queue.install_commands(sbatch=f"{SUBMIT}; echo Welcome to Stampede3 today", squeue=":", scancel=CANCEL)
    with connect_to_queue("slurm", jobs=4) as pool, pytest.raises(RunFailed, match="printed no job ID: 'Welcome"):
        CallSource(abs, [1]).run(pool)
    assert len(mock_queue.read_calls("submitted")) == 1


@pytest.mark.parametrize(
    ("kind", "commands", "options", "status"),
    [
        (
            "htcondor",
            {
                "condor_submit": f'{SUBMIT}; echo "1 job(s) submitted to cluster $id."',
                "condor_q": "sed 's|$|.0   me   1/8  13:00   0+00:00:00 H  0    0.0 sh|' submitted",
                "condor_rm": CANCEL,
            },
            {"disk": "1GB"},
            r"held \(H\)",
        ),
        (
            "sge",
            {
                "qsub": f"{BANNER}; {SUBMIT}; echo \"Your job $id ('pipeline') has been submitted\"",
                "qstat": "sed 's|$| 0.55500 pipeline   me   Eqw   01/08/2027 13:00:00   1|' submitted",
                "qdel": CANCEL,
            },
            {},
            r"error \(Eqw\)",
        ),
    ],
)
def test_jobs_that_can_never_start_are_cancelled_and_end_the_run(kind, commands, options, status, mock_queue):
    mock_queue.install_commands(**commands)
    with connect_to_queue(kind, **options) as pool, pytest.raises(RunFailed, match=f"keep dying.* as {status}"):
        CallSource(abs, [1]).run(pool)
    assert len(mock_queue.read_calls("cancelled")) == len(mock_queue.read_calls("submitted"))


def test_lsf_job_is_replaced_when_bjobs_exits_with_255_for_no_jobs(mock_queue):
    mock_queue.install_commands(
        bsub=f'{BANNER}; {SUBMIT}; echo "Job <$id> is submitted to queue <normal>."',
        bjobs="echo 'No unfinished job found' >&2; exit 255",
        bkill=CANCEL,
    )
    with connect_to_queue("lsf", use_stdin=False, lsf_units="mb"):
        wait_until(lambda: len(mock_queue.read_calls("submitted")) >= 3, 20)
    assert mock_queue.read_calls("cancelled")[:2] == ["100", "101"]


def test_no_job_is_replaced_while_the_listing_fails(mock_queue):
    mock_queue.install_commands(
        bsub=f'{SUBMIT}; echo "Job <$id> is submitted to queue <normal>."',
        bjobs="echo >> listed; echo 'LSF is down' >&2; exit 255",
        bkill=CANCEL,
    )
    with connect_to_queue("lsf", use_stdin=False, lsf_units="mb"):
        wait_until(lambda: len(mock_queue.read_calls("listed")) >= 3)
    assert mock_queue.read_calls("submitted") == ["100"]


@pytest.mark.parametrize(
    ("kind", "row", "job_id", "state"),
    [
        ("pbs", "17.server  me  batch  pipeline  --  1  1  2gb  00:30 Q   -- ", "17", "PENDING"),
        ("pbs", "17.server  me  batch  pipeline  88  1  1  2gb  00:30 R 00:01", "17", "RUNNING"),
        ("pbs", "17.server  me  batch  pipeline  --  1  1  2gb  00:30 H   -- ", "17", "HELD"),
        ("sge", "  17 0.5 pipeline me qw 01/08/2027 13:00:00 1", "17", "PENDING"),
        ("sge", "  17 0.5 pipeline me r 01/08/2027 13:00:00 all.q@node 1", "17", "RUNNING"),
        ("lsf", "17  me  PEND  normal  login  pipeline  Jan  8 13:00", "17", "PENDING"),
        ("htcondor", " 17.0   me   1/8  13:00   0+00:00:00 I  0    0.0 sh", "17.0", "PENDING"),
        ("htcondor", " 17.0   me   1/8  13:00   0+00:01:00 R  0    0.0 sh", "17.0", "RUNNING"),
        ("moab", "17  me  BatchHold  1  00:30:00  Fri Jan  8 13:00:00", "17", "HELD"),
        ("oar", "17  pipeline  me  2027-01-08 13:00:00 R default", "17", "RUNNING"),
    ],
)
def test_listing_gives_job_state(kind, row, job_id, state):
    statuses = QUEUE_SYSTEMS[kind].parse_listing(f"Job id  Name\n{row}\n")
    assert {key: status.state for key, status in statuses.items()} == {job_id: state}


def test_scheduler_for_320_workers_gets_enough_file_descriptors(mock_queue):
    mock_queue.install_commands(sbatch=f"{SUBMIT}; echo $id", squeue="exit 1", scancel=CANCEL)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, limits[1]))
    table = {"jobs": 1, "cores": 320, "security": False, "scheduler_options": {"host": "127.0.0.1"}}
    try:
        with open_worker_pool(parse_cluster_config(table), None, None, None, 320), ExitStack() as stack:
            sockets = [stack.enter_context(socket.socket()) for _ in range(4 * 320)]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert len(sockets) > 1024


def test_too_low_hard_limit_on_open_files_is_an_error(monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (1024, 1024))
    with pytest.raises(InputError, match=r"320 workers need about 1,344 open files.*ulimit -Hn.* is 1,024"):
        raise_open_file_limit(320)


@contextmanager
def open_tls_socket_pair():
    security = Security.temporary()
    server_socket, client_socket = socket.socketpair()
    server_context = security.get_listen_args("scheduler")["ssl_context"]
    client_context = security.get_connection_args("client")["ssl_context"]
    with server_context.wrap_socket(server_socket, server_side=True, do_handshake_on_connect=False) as server:
        handshake = threading.Thread(target=server.do_handshake)
        handshake.start()
        with client_context.wrap_socket(client_socket) as client:
            handshake.join()
            yield server, client


def test_closed_tls_connection_does_not_break_another():
    """Without the workaround, this fails on an affected Python, such as 3.13 with OpenSSL 3.6."""
    pytest.importorskip("cryptography")
    isolate_tls_errors("tls://127.0.0.1:8786")
    with open_tls_socket_pair() as (broken, peer), open_tls_socket_pair() as (healthy, _):
        healthy.setblocking(False)
        peer.close()
        with pytest.raises((BrokenPipeError, ssl.SSLEOFError)):
            broken.send(b"data")
        with pytest.raises(ssl.SSLWantReadError):
            healthy.recv(1)


def test_tasks_run_over_tls_in_a_job_with_nannies(mock_queue):
    pytest.importorskip("cryptography")
    mock_queue.install_commands(
        sbatch='cp "$1" job.sh; setsid bash job.sh > job.log 2>&1 & echo $! | tee -a submitted',
        squeue="sed 's/$/|RUNNING|None/' submitted",
        scancel='bash -c "kill -KILL -- -$1"',
    )
    with connect_to_queue("slurm", cores=2, security=True, wait=120, worker_extra_args=["--host", "127.0.0.1"]) as pool:
        assert pool.client.scheduler.address.startswith("tls://")
        assert CallSource(abs, range(50)).run(pool) == {value: value for value in range(50)}
