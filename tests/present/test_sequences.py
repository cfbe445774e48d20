"""Seeded random series of commands, edits and renames in one directory.

Drawing is replaced by writing down the numbers that a figure would show, so that they can be read.
"""

import csv
import json
import random
from pathlib import Path

import pytest
from builders import counting, save
from click.testing import CliRunner

from sdsearch.cli.main import cli
from sdsearch.present import gallery
from sdsearch.results import store
from sdsearch.results.identity import identity

MASSES = (100, 200)
SOURCES = [(), ("--mass", "100"), ("--workspace-dir", "other"), ("a/ws.json",), ("b/ws.json",)]
SOURCES += [("a/ws.json", "b/ws.json"), ("limits/ws.json",)]
VARIANTS = [(), (), ("-p", "what_if.json"), ("--cl", "0.9"), ("--asimov",)]
OUTPUTS = ("limits/*", "cls/*", "plots/*", "export/*/*", "report.html")


def value(result):
    return result.observed if result.command == "limits" else result.CLs_obs


def written_down(entry, formats, dpi):
    shown = [[identity(r).command, identity(r).stem, value(r)] for r in entry.results]
    return [json.dumps({"caption": entry.caption, "shown": shown}).encode()] * len(formats)


class Analysis:
    """A user's directory, and what has to be true of it."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.output = Path(self.rng.choice(["results", "."]))
        self.mine = {}
        self.answers = {}
        """The last value by the words and files of each question, without sdsearch's own names."""
        self.inputs = [Path(f"{f}/mass_{m}.json") for f in ("workspaces", "other") for m in MASSES]
        self.inputs += [Path(f"{folder}/ws.json") for folder in ("a", "b", "limits")]
        for path in self.inputs:
            self.write_workspace(path)
        patch = [{"op": "replace", "path": "/observations/0/data/0", "value": 30}]
        self.mine[Path("what_if.json")] = save(Path("what_if.json"), patch).read_bytes()

    def write_workspace(self, path):
        path.parent.mkdir(exist_ok=True)
        spec = counting(self.rng.uniform(5, 9), self.rng.randrange(4, 12), signal=3)
        self.mine[path] = save(path, spec).read_bytes()

    def run(self, *words, statuses=(0,)):
        words = [*words, "--output-dir", str(self.output)]
        outcome = CliRunner().invoke(cli, words, catch_exceptions=False)
        assert outcome.exit_code in statuses, (words, outcome.output)
        return outcome

    def compute(self, sources=SOURCES):
        command, variant = self.rng.choice(["limits", "limits", "cls"]), self.rng.choice(VARIANTS)
        options = ["--calctype", "asymptotics", "--jobs", "1", "--json", *variant]
        options += self.rng.choice([[], ["--no-plots"]])
        printed = self.run(command, *self.rng.choice(sources), *options).stdout
        for entry in json.loads(printed)["results"]:
            path = entry["provenance"]["inputs"][0]["path"]
            self.answers[command, variant, path] = entry.get("observed", entry.get("CLs_obs"))

    def publish(self):
        words = self.rng.choice(
            [["plot", "--jobs", "1"], ["report", "--jobs", "1"], ["export", "--format", "csv"]]
        )
        outcome = self.run(*words, statuses=(0, 1))
        assert outcome.exit_code == 0 or any(
            reason in outcome.output for reason in ("no current results", "were edited")
        )

    def edit_input(self):
        self.write_workspace(self.rng.choice(self.inputs))

    def edit_output(self):
        found = [path for kind in OUTPUTS for path in sorted(self.output.glob(kind))]
        if found := [path for path in found if path not in self.mine]:
            path = self.rng.choice(found)
            self.mine[path] = path.read_bytes() + b" "
            path.write_bytes(self.mine[path])

    def delete_figures(self):
        for path in set(self.output.glob("plots/*")) - self.mine.keys():
            path.unlink()

    def add_foreign_file(self):
        name = self.rng.choice(
            [
                "limits/mass_100.asymptotics.json",
                "cls/notes.json",
                "plots/limit_vs_mass.asymptotics.pdf",
            ]
        )
        if not (path := self.output / name).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            self.mine[path] = b'{"mine": true}'
            path.write_bytes(self.mine[path])

    def rename_briefly(self):
        Path("a").rename("away")
        self.compute([words for words in SOURCES if "a/ws.json" not in words])
        self.publish()
        Path("away").rename("a")

    def check(self):
        assert {path: path.read_bytes() for path in self.mine} == self.mine
        stored = store.load(self.output)
        results = [*stored.current, *(stale.result for stale in stored.stale)]
        assert sorted(map(value, results)) == sorted(self.answers.values())
        values = {(r.command, identity(r).stem): value(r) for r in results}
        captions = []
        for path in set(self.output.glob("plots/*.pdf")) - self.mine.keys():
            figure = json.loads(path.read_text())
            assert all(values[command, stem] == shown for command, stem, shown in figure["shown"])
            captions.append(figure["caption"])
            assert ("what_if" in path.name) == ("what_if" in figure["caption"])
            assert all(
                ("what_if" in stem) == ("what_if" in path.name) for _, stem, _ in figure["shown"]
            )
        assert len(set(captions)) == len(captions)
        for path in set(self.output.glob("export/csv/limits.*")) - self.mine.keys():
            self.check_table(path)

    def check_table(self, path):
        tags = path.name.split(".")
        variant = ("--cl", "0.9") * ("cl90" in tags) + ("--asimov",) * ("asimov" in tags)
        folder = next((tag[3:] for tag in tags if tag.startswith("in-")), "workspaces")
        with path.open() as stream:
            for row in csv.DictReader(stream):
                shown = float(row.get("Observed") or row["Asimov"])
                assert shown == self.answers["limits", variant, f"{folder}/{row['Name']}.json"]


@pytest.mark.parametrize("seed", range(8))
def test_nothing_is_lost_or_mislabelled(seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gallery, "_files", written_down)
    user = Analysis(seed)
    steps = [user.compute] * 4 + [user.publish] * 3
    steps += [user.edit_input] * 2 + [user.edit_output, user.add_foreign_file, user.rename_briefly]
    steps.append(user.delete_figures)
    for _ in range(30):
        user.rng.choice(steps)()
        user.check()


def test_a_result_never_replaces_its_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    user = Analysis(0)
    user.write_workspace(Path("limits/ws.in-limits.asymptotics.json"))
    user.output = Path()
    outcome = user.run("limits", "limits/ws.json", "--calctype", "asymptotics", "--no-plots")
    assert (
        "was kept, and the new file is limits/ws.in-limits.asymptotics.new.json" in outcome.output
    )
    assert {path: path.read_bytes() for path in user.mine} == user.mine


def test_a_cross_section_figure_goes_when_its_limits_are_renewed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gallery, "_files", written_down)
    user, quick = Analysis(0), ("--calctype", "asymptotics", "--no-plots")
    Path("xs.toml").write_text('unit = "fb"\ntheory = [[100, 9], [200, 1]]')
    user.run("limits", *quick)
    user.run("plot", "--cross-sections", "xs.toml", "--jobs", "1")
    figure = user.output / "plots/cross_section_limit_vs_mass.asymptotics.png"
    user.run("limits", *quick)
    assert figure.exists()
    user.write_workspace(Path("workspaces/mass_100.json"))
    assert "Deleted" in user.run("limits", "--mass", "100", *quick).output
    assert not figure.exists()


def test_a_figure_drawn_anew_outlives_the_receipt_of_a_deleted_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gallery, "_files", written_down)
    user, limits = Analysis(0), ("limits", "--calctype", "asymptotics")
    user.run(*limits, "--jobs", "1")
    user.delete_figures()
    user.write_workspace(Path("workspaces/mass_100.json"))
    user.run(*limits, "--jobs", "1")
    user.run(*limits, "--no-plots")
    assert (user.output / "plots/limit_vs_mass.asymptotics.pdf").exists()
