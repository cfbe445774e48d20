import gzip
import io
import json
import os
import tarfile
import threading
import zipfile

import pytest
from builders import load, load_all
from formats.specs import refusal, valid
from formats.test_patches import BACKGROUND, patchset

from sdsearch.files import sha256


def pack(path, members):
    contents = {name: json.dumps(value).encode() for name, value in members.items()}
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("__MACOSX/top/._BkgOnly.json", b"\0")
            for name, content in contents.items():
                archive.writestr(f"top/{name}", content)
    else:
        with tarfile.open(
            path, {".tar": "w", ".bz2": "w:bz2", ".xz": "w:xz"}.get(path.suffix, "w:gz")
        ) as archive:
            for name, content in contents.items():
                entry = tarfile.TarInfo(f"./{name}")
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
    return path


def test_a_gzipped_file_reads_as_the_plain_one(tmp_path):
    path = tmp_path / "w.json.gz"
    path.write_bytes(gzip.compress(json.dumps(valid()).encode()))
    workspace = load(path)
    assert (workspace.name, workspace.digest) == ("w", load(valid()).digest)
    assert workspace.inputs[0].sha256 == sha256(path.read_bytes())
    assert "not an archive" in refusal(path / "inner.json")


@pytest.mark.parametrize(
    "name", ["a.tar.gz", "a.tgz", "a.tar.bz2", "a.tar.xz", "a.tar", "a.zip", "download"]
)
def test_an_archive_as_hepdata_serves_it_needs_no_member(tmp_path, name):
    members = {"README.md": "", "BkgOnly.json": BACKGROUND, "patchset.json": patchset()}
    path = pack(tmp_path / name, members)
    points = list(load_all(path, patchset=path))
    assert [p.digest for p in points] == [
        p.digest for p in load_all(BACKGROUND, patchset=patchset())
    ]
    assert [file.member.removeprefix("top/") for file in points[0].inputs] == list(members)[1:]


@pytest.mark.parametrize("name", ["a.tar.gz", "a.zip"])
def test_a_member_is_chosen_by_its_path(tmp_path, name):
    path = pack(tmp_path / name, {"RegionA/ws.json": valid(), "RegionB/ws.json": BACKGROUND})
    assert "2 files could be the workspace" in refusal(path)
    assert "it has no 'RegionC'" in refusal(path / "RegionC")
    assert load(path / "RegionA/ws.json").digest == load(path / "RegionA").digest
    assert "RegionB/ws.json: the POI" in refusal(path / "RegionB/ws.json")


@pytest.mark.parametrize("name", ["a.tar.gz", "a.tar.bz2", "a.tar.xz", "a.zip"])
def test_limits_apply_after_unpacking_and_damage_is_named(tmp_path, monkeypatch, name):
    path = pack(tmp_path / name, {"ws.json": " " * 100_000})
    whole = path.read_bytes()
    for cut in (5, 30, len(whole) // 2):
        path.write_bytes(whole[:cut])
        assert refusal(path).startswith(f"{path}: cannot unpack it")
    path.write_bytes(whole)
    monkeypatch.setattr("sdsearch.files.MAX_BYTES", 10_000)
    assert "larger than the limit" in refusal(path)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_recorded_by_its_digest_alone(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    text = json.dumps(valid())
    threading.Thread(target=path.write_text, args=[text]).start()
    (record,) = load(path).inputs
    assert (record.path, record.sha256) == ("", sha256(text.encode()))
