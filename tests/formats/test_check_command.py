import json
import re
from pathlib import Path

import pytest
from builders import load
from click.testing import CliRunner
from formats.specs import BKG, SIG, assert_pyhf_agrees, drop, edited, put, save, valid

from sdsearch.cli.main import cli


def check(*arguments, **options):
    return CliRunner().invoke(
        cli, ["check", *map(str, arguments)], catch_exceptions=False, **options
    )


def test_tables_show_yields_and_constraints():
    result = check("-", input=json.dumps(valid()))
    assert (result.exit_code, result.stderr) == (0, "")
    assert re.search(r"SR\[1\] +2.000 +9.000 +1.000 +– +10.00 +2.000 +11", result.stdout)
    assert re.search(r"fake_stat\[0\] +shapesys +poisson +0.2500", result.stdout)


def test_json_lists_good_and_bad_files(tmp_path):
    bad = save(tmp_path / "bad.json", edited(put(f"{BKG}/data/0", "1"), drop("/version")))
    result = check(save(tmp_path / "good.json", valid()), bad, "--json")
    document = json.loads(result.stdout)
    good, failed = document["results"]
    assert (result.exit_code, document["schema_version"]) == (1, 1)
    assert (good["valid"], good["mass"], good["channels"][1]["observed"]) == (True, None, [207])
    assert good["provenance"]["workspace_digest"] == load(valid()).digest
    assert (failed["valid"], len(failed["problems"])) == (False, 2)
    assert f"{bad} has 2 problems" in result.stderr


@pytest.mark.parametrize("style", ["--json", "--all"])
def test_a_blind_check_prints_no_signal_region_count(style):
    text = json.dumps(edited(put("/observations/0/data/0", 765432)))
    result = check("-", style, "--asimov", "--control-region", "CR", input=text)
    assert "765432" not in result.output
    assert "207" in result.stdout


def test_pseudo_data_are_not_called_observed(build):
    for options, heading in (([], "Pseudo-data"), (["--asimov"], "Blind build")):
        output = check(build(*options) / "mass_1000.json").stdout
        assert (heading in output, "Observed" in output) == (True, False)


def test_names_stay_text():
    name = "[red]\x1b[2J"
    for steps in ([put(f"{BKG}/name", name)], [put(f"{BKG}/name", name), put(f"{BKG}/data", 1)]):
        assert r"[red]\x1b[2J" in check("-", input=json.dumps(edited(*steps))).output


@pytest.mark.parametrize(
    ("step", "remark"),
    [
        (drop(SIG), "No limit can be set"),
        (put(f"{BKG}/data", [40, 18]), "outside all its histosys templates"),
        (
            put(f"{SIG}/modifiers/1", {"name": "k_tpo", "type": "normfactor", "data": None}),
            "'k_top'?",
        ),
        (drop(f"{SIG}/modifiers/1"), "are ignored: 'lumi'"),
    ],
)
def test_remarks(step, remark):
    result = check("-", input=json.dumps(edited(step)))
    assert result.exit_code == 0
    assert remark in result.stderr


def test_wrong_usage_exits_with_two():
    assert check("-", "--mass", 1000, input=json.dumps(valid())).exit_code == 2


def test_the_edits_in_the_docs_work(build):
    page = (Path(__file__).parents[2] / "docs/editing.md").read_text(encoding="utf-8")
    snippets = [json.loads(text) for text in re.findall(r"```json\n(.*?)```", page, re.DOTALL)]
    count, normsys, histosys, channel, observation, patch = snippets
    path = build() / "mass_1000.json"
    spec = json.loads(path.read_text())
    digests = {load(path).digest, load(path, patches=[patch]).digest}
    spec["observations"][1] = count
    for part, snippet in [
        (spec["channels"][1]["samples"][0]["modifiers"], normsys),
        (spec["channels"][1]["samples"][2]["modifiers"], histosys),
        (spec["observations"], observation),
        (spec["channels"], channel),
    ]:
        part.append(snippet)
        digests.add(load(save(path, spec)).digest)
    assert len(digests) == 5  # an observation counts only once its channel is there
    assert check(path).exit_code == 0
    assert_pyhf_agrees(load(path).spec)
