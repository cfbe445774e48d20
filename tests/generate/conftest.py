import json
import re
import runpy
from contextlib import chdir
from pathlib import Path

import pytest

from sdsearch.api.build import build_workspaces
from sdsearch.generate.config import packaged_config

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def small():
    """The example with few events and three masses."""
    text = re.sub(r"events = [\d_]+", "events = 20_000", packaged_config("example"))
    return re.sub(r"masses = \{.*\}", "masses = [500, 1000, 2000]", text)


@pytest.fixture
def build(tmp_path):
    """Build a config's text into tmp_path/out, and return the workspaces by mass."""

    def run(text, **options):
        (tmp_path / "search.toml").write_text(text, encoding="utf-8")
        built = build_workspaces(tmp_path / "search.toml", tmp_path / "out", **options)
        entries = built.manifest.workspaces
        return {entries[p.name].mass: json.loads(p.read_bytes()) for p in built.workspaces}

    return run


@pytest.fixture(scope="session")
def root_inputs(tmp_path_factory):
    """The directory with the tutorial's events.root and histograms.root."""
    pytest.importorskip("uproot")
    directory = tmp_path_factory.mktemp("inputs")
    with chdir(directory):
        runpy.run_path(str(ROOT / "examples" / "make_inputs.py"), run_name="__main__")
    return directory


@pytest.fixture
def make(tmp_path, monkeypatch):
    """Build a config that is a dict, in tmp_path. Returns the build and its first workspace."""
    monkeypatch.chdir(tmp_path)

    def run(config, **options):
        built = build_workspaces(config, "out", **options)
        return built, Spec(json.loads(built.workspaces[0].read_bytes()))

    return run


class Spec(dict):
    """A workspace with look-ups by name."""

    def sample(self, channel, name):
        samples = next(c["samples"] for c in self["channels"] if c["name"] == channel)
        return next(sample for sample in samples if sample["name"] == name)

    def modifiers(self, channel, name):
        return {(m["name"], m["type"]): m["data"] for m in self.sample(channel, name)["modifiers"]}

    def observed(self, channel):
        return next(o["data"] for o in self["observations"] if o["name"] == channel)
