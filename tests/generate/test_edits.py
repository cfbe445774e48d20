"""No build may lose an edit, or leave an old file looking current."""

import json
import resource

import pytest
from click.testing import CliRunner

from sdsearch.cli import build as commands
from sdsearch.errors import InputError, SdsearchError
from sdsearch.files import text_digest
from sdsearch.manifest import read_manifest
from sdsearch.templates import read_templates


@pytest.fixture
def out(build, small, tmp_path):
    build(small)
    return tmp_path / "out"


def snapshot(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def edit(path):
    path.write_text(path.read_text().replace("1", "2", 1))


@pytest.mark.parametrize("name", ["mass_1000.json", "templates.json"])
@pytest.mark.parametrize("manifest", ["kept", "deleted", "damaged"])
def test_an_edit_stops_the_whole_build(build, small, out, name, manifest):
    original = snapshot(out)
    edit(out / name)
    if manifest == "deleted":
        (out / "manifest.json").unlink()
    elif manifest == "damaged":
        (out / "manifest.json").write_text("{")
    before = snapshot(out)
    with pytest.raises(InputError, match="manifest.json" if manifest == "damaged" else name):
        build(small, seed=2)
    assert snapshot(out) == before
    build(small, force=True)
    assert snapshot(out) == original


def test_an_edit_to_the_manifest_is_kept(build, small, out):
    path = out / "manifest.json"
    path.write_text(path.read_text().replace("Dilepton mass", "Mass"))
    with pytest.raises(InputError, match=r"run: manifest\.json"):
        build(small)
    assert read_manifest(out).axis.label == "Mass"


def test_converted_line_endings_are_no_edit(build, small, out):
    path = out / "mass_500.json"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert read_manifest(out).workspaces[path.name].digest == text_digest(path.read_bytes())
    build(small, seed=2)
    assert read_manifest(out).seed == 2


def test_dropped_masses_do_not_linger(build, small, out):
    edit(out / "mass_500.json")
    edited = (out / "mass_500.json").read_bytes()
    (out / "mass_500_mine.json").write_text("{}")
    fewer = small.replace("[500, 1000, 2000]", "[1000]")
    with pytest.raises(InputError, match=r"mass_500\.json"):
        build(fewer)
    build(fewer, force=True)
    assert {p.name for p in out.glob("mass_*.json")} == {"mass_1000.json", "mass_500_mine.json"}
    assert (out / "mass_500.json.bak").read_bytes() == edited


def test_an_unknown_mass_file_is_not_overwritten(build, small, out):
    (out / "mass_750.json").write_text("{}")
    with pytest.raises(InputError, match=r"mass_750\.json"):
        build(small.replace("[500, 1000, 2000]", "[750]"))


def test_an_interrupted_build_is_flagged_and_still_protects_edits(build, small, out):
    # Workspaces fit under this size and templates.json does not, as if the disk filled up.
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, limits[1]))
    try:
        with pytest.raises(SdsearchError, match=r"templates\.json: cannot write"):
            build(small.replace("[500, 1000, 2000]", "[500, 700]"), seed=2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    with pytest.raises(InputError, match="did not finish"):
        read_manifest(out)
    half_built = (out / "mass_500.json").read_bytes()
    edit(out / "mass_500.json")
    with pytest.raises(InputError, match=r"run: mass_500\.json\. "):
        build(small, seed=3)
    (out / "mass_500.json").write_bytes(half_built)
    build(small, seed=3)
    assert {path.name for path in out.glob("mass_*")} == set(read_manifest(out).workspaces)


@pytest.mark.parametrize(
    ("name", "read"), [("manifest.json", read_manifest), ("templates.json", read_templates)]
)
def test_newer_formats_are_refused(tmp_path, name, read):
    assert read(tmp_path) is None
    (tmp_path / name).write_text('{"format_version": 3}')
    with pytest.raises(InputError, match="Upgrade"):
        read(tmp_path)


def test_the_commands(small, tmp_path):
    config, runner = tmp_path / "my search.toml", CliRunner()
    assert runner.invoke(commands.init, [str(config)]).exit_code == 0
    config.write_text(small, encoding="utf-8")
    assert "already exists" in str(runner.invoke(commands.init, [str(config)]).exception)
    arguments = ["--config", str(config), "--output-dir", str(tmp_path), "--seed", "7", "--json"]
    printed = json.loads(runner.invoke(commands.build_workspaces, arguments).stdout)
    assert [(r["name"], r["seed"]) for r in printed["results"]] == [
        (f"mass_{mass}", 7) for mass in (500, 1000, 2000)
    ]
