import os

import pytest
from builders import counting, normsys

import sdsearch
from sdsearch.api import scan
from sdsearch.execution.processes import in_processes
from sdsearch.execution.store import ToyStore


def test_a_scan_in_processes_gives_the_same_outcomes_in_order(tmp_path, monkeypatch):
    sources = [counting(3.0 + n, n, normsys("a", 1.2, 0.8)) for n in range(6)]
    sources[3] = counting(3.0, 3, signal=0.0)
    sources[4] = counting(60.0, 0)
    options = {"toys": 500, "scan": 5}
    alone = list(sdsearch.each(sdsearch.limits, sources, jobs=1, store=tmp_path / "a", **options))
    started = []
    monkeypatch.setattr(scan, "SECONDS_PER_PROCESS", 1e-9)
    monkeypatch.setattr(scan, "IDLE_CORES", 0)
    monkeypatch.setattr(scan, "in_processes", lambda *a: started.append(a[2]) or in_processes(*a))
    spread = list(sdsearch.each(sdsearch.limits, sources, jobs=2, store=tmp_path / "b", **options))

    def plain(outcome):
        return (outcome.name, str(outcome.error)) if hasattr(outcome, "error") else outcome

    assert started == [2]
    assert list(map(plain, spread)) == list(map(plain, alone))
    assert [isinstance(each, sdsearch.Failure) for each in spread[2:]] == [False, True, True, False]
    assert sorted(ToyStore(tmp_path / "a").sizes()) == sorted(ToyStore(tmp_path / "b").sizes())


def test_a_process_that_dies_is_explained():
    with pytest.raises(sdsearch.SdsearchError, match="lack of memory"):
        list(in_processes(os._exit, [1, 1], 2))
