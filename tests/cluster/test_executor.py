"""In every state of a cluster, an execution either makes progress or ends with a message."""

import ctypes
import logging
import os
import signal
import subprocess
import sys
import threading
import time

import cloudpickle
import dask
import pytest
from distributed import Client, LocalCluster, Status, get_worker

from pipeline.cluster import executor, local, stall_monitor, tasks
from pipeline.cluster.connect import open_worker_pool, parse_cluster_config
from pipeline.cluster.pool import WorkerPool, WorkerSupervisor
from pipeline.cluster.tasks import Task, TaskFailure
from pipeline.errors import RunFailed
from tests.cluster.call_source import CallSource
from tests.running import wait_until

cloudpickle.register_pickle_by_value(sys.modules[__name__])
CRASH_FAILURE = TaskFailure(executor._CRASH_CAUSE, crashed=True)
IN_PROCESS_OPTIONS = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "scheduler_kwargs": local.NO_DASHBOARD,
    "processes": False,
    "protocol": "tcp",
    "memory_limit": 0,
}


def sleep_and_get_worker_name(seconds):
    time.sleep(seconds)
    return get_worker().name


def list_short_durations(count):
    """The durations differ, because they are the keys of the results."""
    return [0.01 + index / 1e6 for index in range(count)]


def close_current_worker():
    worker = get_worker()
    worker.loop.add_callback(worker.close, executor_wait=False)
    wait_until(lambda: worker.status == Status.closed)


def connect_locally(worker_count=1):
    return open_worker_pool(parse_cluster_config({}), worker_count, None, None, worker_count)


def pause_workers(client, *names):
    async def set_status():
        for name in names:
            client.cluster.workers[name].status = Status.paused

    client.sync(set_status)


@pytest.fixture(autouse=True)
def short_timeouts(monkeypatch):
    monkeypatch.setattr(stall_monitor, "_IDLE_MESSAGE_DELAY", 0)
    monkeypatch.setattr(stall_monitor, "_SLOW_MESSAGE_DELAY", 0.3)
    monkeypatch.setattr(local, "_POLL_INTERVAL", 0.05)
    with dask.config.set({"distributed.adaptive.target-duration": "500ms"}):
        yield


@pytest.fixture
def thread_client():
    """A client of two workers in this process, named 0 and 1, whose state a test can set."""
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **IN_PROCESS_OPTIONS) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def pool(thread_client):
    return WorkerPool(thread_client, 60)


@pytest.fixture
def block_workers(thread_client):
    """A function that occupies workers with another client's work until the test ends."""
    unblock = threading.Event()

    def block_workers(*names):
        for name in names:
            thread_client.cluster.workers[name].executor.submit(unblock.wait)

    yield block_workers
    unblock.set()


def test_source_can_add_tasks_as_results_arrive(pool):
    values = [0]

    class ChainSource(CallSource):
        def get_next_task(self, thread_count):
            return Task(abs, (values.pop(),)) if values else None

    source = ChainSource(None, (), lambda result: result < 5 and values.append(result + 1))
    assert list(source.run(pool)) == [0, 1, 2, 3, 4, 5]


def test_window_bounds_the_number_of_submitted_tasks(thread_client):
    task_counts = []
    scheduler_tasks = thread_client.cluster.scheduler.tasks
    source = CallSource(time.sleep, list_short_durations(60), lambda result: task_counts.append(len(scheduler_tasks)))
    source.run(WorkerPool(thread_client, 60, WorkerSupervisor(target_count=2)))
    assert 2 < max(task_counts) <= 12  # a window of 6, and at most 6 whose release has not arrived


def test_adaptive_cluster_scales_up_from_zero_workers():
    with (
        LocalCluster(n_workers=0, threads_per_worker=1, **IN_PROCESS_OPTIONS) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        cluster.adapt(minimum=0, maximum=10, interval="50ms")
        worker_names = set()
        durations = (0.1 + index / 1e6 for index in range(2000) if len(worker_names) < 10)
        CallSource(sleep_and_get_worker_name, durations, worker_names.add).run(WorkerPool(client, 60))
    assert len(worker_names) >= 10


def test_exit_in_task_becomes_failure(pool):
    assert CallSource(sys.exit, [3]).run(pool) == {3: TaskFailure("SystemExit: 3")}


def test_exception_in_task_becomes_failure(pool):
    assert CallSource(int, ["x"]).run(pool)["x"].cause.startswith("ValueError")


def test_slow_task_is_logged_and_blocks_no_other_task(thread_client):
    source = CallSource(sleep_and_get_worker_name, [3, *list_short_durations(8)])
    results = source.run(WorkerPool(thread_client, 1))
    assert len(results) == 9
    assert list(results)[-1] == 3
    assert 1 <= source.count_messages("1 still running") <= 4


def test_tasks_of_paused_worker_run_elsewhere(pool):
    source = CallSource(sleep_and_get_worker_name, list_short_durations(60), lambda _: pause_workers(pool.client, 0))
    assert len(source.run(pool)) == 60
    assert source.count_messages("paused for lack of memory") == 1


def test_run_fails_if_all_workers_stay_paused(thread_client, monkeypatch):
    monkeypatch.setattr(stall_monitor, "_PAUSE_TIMEOUT", 0.5)
    source = CallSource(time.sleep, list_short_durations(60), lambda _: pause_workers(thread_client, 0, 1))
    with pytest.raises(RunFailed, match=r"stayed paused.*cluster.memory"):
        source.run(WorkerPool(thread_client, 3600))


def test_tasks_of_unresponsive_worker_run_elsewhere(pool, block_workers, monkeypatch):
    monkeypatch.setattr(executor, "_START_TIMEOUT", 0.3)
    source = CallSource(
        sleep_and_get_worker_name, list_short_durations(20), lambda name: name == 0 and block_workers(0)
    )
    assert len(source.run(pool)) == 20


def test_unresponsive_workers_are_used_again_when_they_recover(pool, monkeypatch):
    monkeypatch.setattr(executor, "_START_TIMEOUT", 0.1)
    for worker in pool.client.cluster.workers.values():
        worker.executor.submit(time.sleep, 0.8)
    assert CallSource(abs, range(6)).run(pool) == {value: value for value in range(6)}


def test_run_fails_if_no_worker_starts_a_task(thread_client, block_workers):
    block_workers(0, 1)
    source = CallSource(time.sleep, list_short_durations(2))
    with pytest.raises(RunFailed, match="no worker started a task in 1 s"):
        source.run(WorkerPool(thread_client, 1))
    assert source.messages[0].startswith("Waiting for a worker to start a task")


def test_late_worker_that_fails_validation_runs_no_task(pool):
    def validate_worker():
        if get_worker().name == 2:
            raise RunFailed("it runs other code")

    def iter_durations_until_rejection():
        for index in range(600):
            if index == 40:
                pool.client.cluster.scale(3)
            if not source.count_messages("it runs other code"):
                yield 0.05 + index / 1e6

    source = CallSource(sleep_and_get_worker_name, iter_durations_until_rejection())
    results = source.run(pool, Task(validate_worker, ()))
    assert set(results.values()) == {0, 1}
    assert source.count_messages("it runs other code") == 1


@pytest.mark.parametrize(("is_interrupted", "expected"), [(False, CRASH_FAILURE), (True, "done")])
def test_worker_loss_counts_against_task_unless_interrupted(is_interrupted, expected, thread_client):
    class WalltimeSupervisor(WorkerSupervisor):
        def find_interrupted_workers(self, worker_names):
            return worker_names if is_interrupted else set()

    def close_first_workers(value):
        if get_worker().name < 4:
            close_current_worker()
        return "done"

    def start_workers_one_by_one():
        cluster = thread_client.cluster
        for name in range(2, 5):
            wait_until(lambda: finished.is_set() or not cluster.scheduler.workers)
            if name == 3 and not is_interrupted:
                finished.wait(60)
            if not finished.is_set():
                cluster.scale(name + 1)
                wait_until(lambda name=name: name in cluster.workers)

    finished = threading.Event()
    thread = threading.Thread(target=start_workers_one_by_one)
    thread.start()
    try:
        results = CallSource(close_first_workers, [0]).run(WorkerPool(thread_client, 60, WalltimeSupervisor()))
    finally:
        finished.set()
        thread.join()
    assert results == {0: expected}


def test_only_the_task_that_kills_its_workers_fails():
    with connect_locally() as pool:
        results = CallSource(lambda value: os._exit(1) if value == 1 else value, range(5)).run(pool)
    assert results == {0: 0, 1: CRASH_FAILURE, 2: 2, 3: 3, 4: 4}


def test_crashing_task_is_isolated_on_a_worker_with_several_threads():
    def crash_on_zero(value):
        time.sleep(0.1 if value == 0 else 0.3)
        return os._exit(1) if value == 0 else value

    options = IN_PROCESS_OPTIONS | {"processes": True, "worker_dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=3, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        results = CallSource(crash_on_zero, range(3)).run(WorkerPool(client, 60))
    assert results == {0: CRASH_FAILURE, 1: 1, 2: 2}


def test_run_fails_if_local_workers_keep_dying(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/bin/false")
    with connect_locally() as pool, pytest.raises(RunFailed, match=r"keep dying.*status 1"):
        CallSource(abs, [1]).run(pool)


def test_local_worker_is_replaced_if_stopped_but_not_if_holding_the_gil(tmp_path, monkeypatch):
    def get_process_id(mode):
        logging.getLogger("pipeline").warning("Compiling kernels")
        if mode == "hold_gil":
            ctypes.PyDLL(None).sleep(2)
        elif not (tmp_path / mode).exists():
            (tmp_path / mode).touch()
            os.kill(os.getpid(), signal.SIGSTOP)
        return os.getpid()

    with connect_locally() as pool:
        process_id = CallSource(get_process_id, ["stop_once"]).run(pool)["stop_once"]
        monkeypatch.setattr(executor, "_START_TIMEOUT", 0.5)
        source = CallSource(get_process_id, ["hold_gil", "stop_once"])
        assert set(source.run(pool._replace(idle_timeout=1)).values()) == {process_id}
    assert source.messages.count("Compiling kernels") == 1


@pytest.mark.parametrize(
    ("signal_number", "timeout", "message"),
    [
        (signal.SIGKILL, 60, "the connection to the scheduler was lost"),
        (signal.SIGSTOP, 2, "the scheduler has not responded for 2 s"),
    ],
)
def test_run_fails_if_scheduler_is_killed_or_stopped(signal_number, timeout, message, monkeypatch):
    monkeypatch.setattr(executor, "_SCHEDULER_TIMEOUT", timeout)
    script = (
        "from distributed import LocalCluster\n"
        f"with LocalCluster(n_workers=1, **{IN_PROCESS_OPTIONS}) as cluster:\n"
        "    print(cluster.scheduler_address, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        try:
            source = CallSource(time.sleep, list_short_durations(1000), lambda _: process.send_signal(signal_number))
            address = process.stdout.readline().strip()
            with (
                open_worker_pool(parse_cluster_config({}), None, address, None, 1) as pool,
                pytest.raises(RunFailed, match=message),
            ):
                source.run(pool)
        finally:
            process.kill()
    assert set(source.results.values()) == {None}


def test_worker_without_the_package_is_rejected(pool, monkeypatch):
    class MissingFunction:
        def __reduce__(self):
            return __import__, ("pipeline_not_installed",)

    monkeypatch.setattr(tasks, "_run_request", MissingFunction())
    with pytest.raises(RunFailed, match=r"cannot load the package.*No module named"):
        CallSource(abs, [1]).run(pool)
