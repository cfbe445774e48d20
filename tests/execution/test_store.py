import json
import signal
import subprocess
import time

import pytest
from builders import EXAMPLE, command, counting, normsys, numbers, run

import sdsearch
from sdsearch.execution.jobs import Task
from sdsearch.execution.runner import ShardDone
from sdsearch.execution.store import ToyStore

SPEC = counting(6, 5, normsys("a", 1.2, 0.8), signal=4)


@pytest.fixture
def computed(monkeypatch):
    """A function that gives the number of toy statistics computed since its last call."""
    counts, original = [], Task.run

    def counted(task, context):
        counts.append(task.count * len(task.variants))
        return original(task, context)

    def take():
        total = sum(counts)
        counts.clear()
        return total

    monkeypatch.setattr(Task, "run", counted)
    return take


def chunks(folder):
    return sorted(folder.glob("toys/*/*/*.toys"))


def test_a_second_run_computes_nothing_and_gives_the_same_numbers(tmp_path, computed):
    first = sdsearch.limits(SPEC, store=tmp_path, sampling="plain")
    assert computed() == first.toys
    assert sdsearch.limits(SPEC, store=tmp_path, sampling="plain") == first
    assert computed() == 0
    assert sdsearch.limits(SPEC, sampling="plain") == first
    assert sum(ToyStore(tmp_path).sizes()) < 4.1 * first.toys


def test_more_precision_reuses_what_is_there(tmp_path, computed):
    rough = sdsearch.limits(SPEC, store=tmp_path, precision=0.02)
    computed()
    fine = sdsearch.limits(SPEC, store=tmp_path)
    assert computed() < fine.toys - 0.8 * rough.toys
    assert fine == sdsearch.limits(SPEC)


def test_weighted_toys_resume_from_any_part_of_the_store_on_any_number_of_threads(tmp_path):
    whole = sdsearch.limits(SPEC, store=tmp_path, jobs=1)
    for path in chunks(tmp_path)[::2]:
        path.unlink()
    assert sdsearch.limits(SPEC, store=tmp_path, jobs=3) == whole


def test_stale_toys_are_never_reused(tmp_path, computed, monkeypatch):
    options = {"toys": 3000, "store": tmp_path}
    sdsearch.cls(SPEC, **options)
    computed()
    edited = counting(6, 4, normsys("a", 1.2, 0.8), signal=4)
    for spec, change in [
        (edited, {}),
        (SPEC, {"seed": 2}),
        (SPEC, {"inject": 1}),
        (SPEC, {"test_poi": 2}),
    ]:
        sdsearch.cls(spec, **options, **change)
        assert computed() == 6000
    monkeypatch.setattr("sdsearch.execution.runner.code_digest", lambda: "another engine")
    sdsearch.cls(SPEC, **options)
    assert computed() == 6000


@pytest.mark.parametrize("damage", ["flipped", "cut", "empty", "swapped"])
def test_a_damaged_chunk_is_recomputed(tmp_path, computed, damage):
    first = sdsearch.cls(SPEC, toys=4096, store=tmp_path)
    computed()
    victim, other = chunks(tmp_path)
    good = victim.read_bytes()
    flipped = good[:99] + bytes([good[99] ^ 1]) + good[100:]
    victim.write_bytes(
        {"flipped": flipped, "cut": good[:-8], "empty": b"", "swapped": other.read_bytes()}[damage]
    )
    assert sdsearch.cls(SPEC, toys=4096, store=tmp_path) == first
    assert (computed(), victim.read_bytes()) == (4096, good)


def test_a_full_disk_stops_the_run_and_loses_no_stored_toy(tmp_path, computed, monkeypatch):
    write = type(tmp_path).write_bytes

    def fill_up(path, content):
        if len(chunks(tmp_path)) >= 5:
            write(path, content[:10])
            raise OSError(28, "No space left on device")
        return write(path, content)

    with (
        monkeypatch.context() as patch,
        pytest.raises(sdsearch.SdsearchError, match="No space left"),
    ):
        patch.setattr(type(tmp_path), "write_bytes", fill_up)
        sdsearch.cls(SPEC, toys=200_000, store=tmp_path)
    assert len([path for path in tmp_path.rglob("*") if path.is_file()]) == 5
    assert sdsearch.cls(SPEC, toys=200_000, store=tmp_path) == sdsearch.cls(SPEC, toys=200_000)


def test_shards_merge_without_counting_a_toy_twice(tmp_path, computed):
    for share in (1, 2, 3):
        with pytest.raises(ShardDone):
            sdsearch.cls(SPEC, toys=50_000, store=tmp_path / str(share), shard=(share, 3))
    assert computed() == 100_000
    merged = run("store", "merge", "1", "2", "3", "1", cwd=tmp_path)
    assert merged.stdout.splitlines()[-1] == "1: 0 new chunks"
    result = sdsearch.cls(SPEC, toys=50_000, store=tmp_path / "results")
    assert (computed(), result) == (0, sdsearch.cls(SPEC, toys=50_000))
    (tmp_path / "results/toys/mine.txt").write_text("kept")
    assert run("store", "clear", cwd=tmp_path).returncode == 0
    assert [path.name for path in (tmp_path / "results/toys").iterdir()] == ["mine.txt"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_resumes_beside_another_with_the_same_numbers(tmp_path, stop):
    arguments = command("cls", EXAMPLE, "--toys", 1_500_000, "--jobs", 1, "--json", "--no-plots")
    pipes = {"cwd": tmp_path, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    default_handler = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731
    process = subprocess.Popen(arguments, preexec_fn=default_handler, **pipes)
    while len(chunks(tmp_path / "results")) < 5:
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(stop)
    output, errors = process.communicate()
    assert (process.returncode, output) == (130 if stop == signal.SIGINT else -stop, "")
    assert "Traceback" not in errors
    kept = {path: path.stat().st_ino for path in chunks(tmp_path / "results")}
    both = [subprocess.Popen(arguments, **pipes) for _ in range(2)]
    unbroken = numbers(sdsearch.cls(EXAMPLE, toys=1_500_000))
    for process in both:
        assert unbroken.items() <= json.loads(process.communicate()[0])["results"][0].items()
    assert all(path.stat().st_ino == inode for path, inode in kept.items())
