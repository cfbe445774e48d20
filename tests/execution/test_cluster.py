import os
import signal
import socket
import sys
import threading

import pytest
from builders import EXAMPLE, WORKSPACES, numbers, run
from distributed import Client, LocalCluster

import sdsearch
from sdsearch.execution import workers


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(host="127.0.0.1", processes=True, **options) as cluster,
        Client(cluster) as client,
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
    monkeypatch.setattr(workers, "code_digest", lambda: "sdsearch 0.0.1")
    with pytest.raises(
        sdsearch.SdsearchError, match=r"worker runs sdsearch.*runs sdsearch 0\.0\.1"
    ):
        sdsearch.cls(EXAMPLE, toys=100, scheduler=client)


def test_an_unreachable_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 1)
    with socket.socket() as reserved:  # Ours, and not listening.
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(
            sdsearch.SdsearchError, match=f"Cannot reach the Dask scheduler at {address}"
        ):
            sdsearch.cls(EXAMPLE, scheduler=address)


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(sdsearch.SdsearchError, match=r'pip install "\.\[dask\]"'):
        sdsearch.cls(EXAMPLE, scheduler="tcp://127.0.0.1:1")
