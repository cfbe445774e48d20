import os
import signal
import socket
import sys
import threading
from contextlib import contextmanager

import dask
import pytest
from builders import EXAMPLE, WORKSPACES, numbers, run
from distributed import Client, LocalCluster, get_worker

import sdsearch
from sdsearch.execution import cluster, workers
from sdsearch.execution.jobs import Task


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(host="127.0.0.1", processes=True, **options) as made,
        Client(made) as client,
    ):
        yield client


def test_a_cluster_gives_the_numbers_of_a_local_run(client, tmp_path):
    for analysis, options in [
        (sdsearch.limits, {"source": EXAMPLE, "precision": 0.03}),
        (sdsearch.bayes, {"source": EXAMPLE, "toys": 200}),
        (sdsearch.cls, {"source": EXAMPLE, "toys": 10, "engine": "pyhf", "test_poi": 0.2}),
        (sdsearch.global_p0, {"workspace_dir": WORKSPACES, "toys": 500}),
    ]:
        assert numbers(analysis(scheduler=client, **options)) == numbers(analysis(**options))
    common = ("cls", EXAMPLE, "--toys", 5000, "--json", "--no-store", "--no-plots")
    remote = run(*common, "--scheduler", client.scheduler.address, cwd=tmp_path)
    assert (remote.returncode, remote.stdout) == (0, run(*common, cwd=tmp_path).stdout)


def test_a_worker_killed_mid_run_changes_nothing(client, tmp_path):
    victim, stored_when_killed, done = min(client.run(os.getpid).values()), [], threading.Event()

    def kill():
        while not done.wait(0.01):
            if stored := len(list(tmp_path.rglob("*.toys"))):
                stored_when_killed.append(stored)
                return os.kill(victim, signal.SIGKILL)

    threading.Thread(target=kill, daemon=True).start()
    result = sdsearch.cls(EXAMPLE, toys=1_500_000, scheduler=client, store=tmp_path)
    done.set()
    assert stored_when_killed[0] < len(list(tmp_path.rglob("*.toys")))
    assert numbers(result) == numbers(sdsearch.cls(EXAMPLE, toys=1_500_000))


def test_a_worker_with_another_version_is_refused(client, monkeypatch):
    monkeypatch.setattr(cluster, "code_digest", lambda: "sdsearch 0.0.1")
    with pytest.raises(
        sdsearch.SdsearchError, match=r"worker runs sdsearch.*runs sdsearch 0\.0\.1"
    ):
        sdsearch.cls(EXAMPLE, toys=100, scheduler=client)


def test_an_unreachable_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1)
    with socket.socket() as reserved:  # Ours, and not listening.
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(
            sdsearch.SdsearchError, match=f"Cannot reach the Dask scheduler at {address}"
        ):
            sdsearch.cls(EXAMPLE, scheduler=address)


@contextmanager
def in_process(workers=1):
    """A cluster that starts at once, and gives a task up at the first death of its worker."""
    options = {"n_workers": workers, "threads_per_worker": 1, "dashboard_address": None}
    with (
        dask.config.set(
            {"distributed.scheduler.allowed-failures": 0, "distributed.comm.timeouts.connect": "1s"}
        ),
        LocalCluster(host="127.0.0.1", protocol="tcp", processes=False, **options) as made,
    ):
        yield made


def test_a_cluster_object_serves_as_the_scheduler():
    with in_process() as made:
        assert numbers(sdsearch.cls(EXAMPLE, toys=99, scheduler=made)) == numbers(
            sdsearch.cls(EXAMPLE, toys=99)
        )
    with pytest.raises(sdsearch.UsageError, match="It is a int"):
        sdsearch.cls(EXAMPLE, toys=99, scheduler=8786)


def test_a_run_without_workers_says_so_and_ends(monkeypatch, caplog):
    monkeypatch.setenv(cluster.WAIT_VARIABLE, "0.01")
    with in_process(0) as made, pytest.raises(sdsearch.SdsearchError, match="no workers for"):
        sdsearch.cls(EXAMPLE, toys=99, scheduler=made)
    assert "has no workers. Waiting up to" in caplog.text


def test_an_adaptive_cluster_is_waited_for(monkeypatch):
    monkeypatch.setenv(cluster.WAIT_VARIABLE, "0")
    with in_process(0) as made:
        made.adapt(maximum=1, interval="1s")
        assert sdsearch.cls(EXAMPLE, toys=99, scheduler=made).toys == 198


def after_each_task_starts(monkeypatch, action):
    original = Task.run

    def run_task(task, context):
        action()
        return original(task, context)

    monkeypatch.setattr(Task, "run", run_task)


def test_tasks_that_dask_gives_up_are_submitted_again(monkeypatch):
    expected, deaths = numbers(sdsearch.cls(EXAMPLE, toys=99)), []

    def die_once():
        if not deaths:
            deaths.append(address := get_worker().address)
            made.sync(made.scheduler.remove_worker, address, stimulus_id="test", close=False)

    with in_process(2) as made:
        after_each_task_starts(monkeypatch, die_once)
        assert numbers(sdsearch.cls(EXAMPLE, toys=99, scheduler=made)) == expected
        assert any(
            "KilledWorker" in str(step) or step[2] == "erred"
            for step in made.scheduler.transition_log
        )


def test_a_task_that_kills_every_worker_ends_the_run(monkeypatch):
    monkeypatch.setattr(workers.Threads, "result", lambda self, future: None)
    with pytest.raises(sdsearch.SdsearchError, match="more memory"):
        sdsearch.cls(EXAMPLE, toys=99)


def test_a_dead_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1)
    with in_process(0) as made:
        threading.Timer(1, made.sync, [made.scheduler.close]).start()
        with pytest.raises(sdsearch.SdsearchError, match="Dask scheduler at tcp://127") as raised:
            sdsearch.cls(EXAMPLE, toys=99, scheduler=made.scheduler_address)
    assert "version" not in str(raised.value)


@pytest.mark.parametrize(
    ("variables", "cores"),
    [
        ({}, 6),
        ({"SLURM_CPUS_PER_TASK": "4"}, 4),
        ({"NSLOTS": "64", "NCPUS": "all"}, 6),
        ({"OMP_NUM_THREADS": "2"}, 6),
        ({"OMP_NUM_THREADS": "2", "_CONDOR_SCRATCH_DIR": "x"}, 2),
    ],
)
def test_the_default_jobs_keep_to_the_quota_and_the_batch_slots(variables, cores, monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 6)
    monkeypatch.setattr(os, "environ", variables)
    assert workers.available_cores() == cores


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(sdsearch.SdsearchError, match=r'pip install "\.\[dask\]"'):
        sdsearch.cls(EXAMPLE, scheduler="tcp://127.0.0.1:1")
