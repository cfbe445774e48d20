import json

import pytest
from builders import load, load_all
from formats.specs import (
    BKG,
    add,
    assert_pyhf_agrees,
    drop,
    edited,
    modifier,
    put,
    refusal,
    save,
    valid,
)

from sdsearch.errors import UsageError
from sdsearch.formats.load import Failure

A, COMPANION, SIGNAL = "/channels/1/samples/0", "/channels/1/samples/1", "/channels/1/samples/3"


def test_masses_come_in_numeric_order_with_their_records(build):
    folder = build()
    found = list(load_all(workspace_dir=folder))
    assert [workspace.mass for workspace in found] == list(range(500, 2700, 100))
    assert {(workspace.signal_yield, workspace.notes) for workspace in found} == {(10, ())}
    assert load(mass=1000, workspace_dir=folder) == load(folder / "mass_1000.json")
    assert "Choose from 500, 600" in refusal(None, mass=1050, workspace_dir=folder)
    (folder / "mass_500.json").unlink()
    assert [isinstance(w, Failure) for w in load_all(workspace_dir=folder)] == [True] + [False] * 21


def test_masses_without_a_manifest(tmp_path):
    assert "build-workspaces" in refusal(None, workspace_dir=tmp_path)
    for name in ("mass_1000", "mass_62.5", "mass_1000_copy"):
        save(tmp_path / f"{name}.json", valid())
    found = [(w.mass, w.signal_yield) for w in load_all(workspace_dir=tmp_path)]
    assert found == [(62.5, None), (1000, None)]


def test_a_foreign_manifest_is_no_obstacle(tmp_path):
    save(tmp_path / "manifest.json", ["something", "else"])
    assert load(save(tmp_path / "mine.json", valid())).mass is None


def test_the_recorded_yield_never_outlives_a_change_of_signal(build):
    path = build() / "mass_1000.json"
    spec = json.loads(path.read_text())
    doubled = put(f"{SIGNAL}/data/0", 2 * spec["channels"][1]["samples"][3]["data"][0])
    assert load(path, patches=[[doubled]]).signal_yield == pytest.approx(20)
    assert load(path, patches=[[put("/observations/1/data/0", 3)]]).signal_yield == 10
    assert load(path, poi="beta_A").signal_yield is None
    workspace = load(save(path, edited(doubled, spec=spec)))
    assert workspace.signal_yield == pytest.approx(20)
    assert (workspace.mass, len(workspace.notes)) == (1000, 1)


def test_names_are_distinct_and_a_bad_file_loses_no_other(tmp_path):
    first, second = (save(tmp_path / folder / "w.json", valid()) for folder in "ab")
    found = list(load_all([first, tmp_path / "gone.json", second, first, valid()]))
    assert [w.name for w in found] == ["a_w", "gone", "b_w", "a_w_2", "workspace"]
    assert [isinstance(w, Failure) for w in found] == [False, True, False, False, False]
    assert load(first, poi="k_top").name == "w+k_top"
    assert load(first, poi="mu_sig", measurement="search").name == "w"
    assert "Did you mean 'search'?" in refusal(first, measurement="serch")


@pytest.mark.parametrize(
    "options",
    [
        {"sources": ["a.txt", "b.txt"], "mass": [1, 2, 3]},
        {"sources": ["w.json"], "points": ["p"]},
        {"sources": ["w.json"], "control_regions": ["CR"]},
        {"sources": ["a.json", "b.json"], "patchset": "p.json"},
        {"patchset": "p.json"},
        {"sources": ["-"], "patches": ["-"]},
    ],
)
def test_contradictory_options_are_raised_at_once(options):
    with pytest.raises(UsageError):
        load_all(**options)


def test_blinding_hides_counts_from_the_spec_the_digest_and_the_checks():
    options = {"blind": True, "control_regions": ["CR"]}
    workspace = load(valid(), **options)
    assert [entry["data"] for entry in workspace.spec["observations"]] == [[0, 0], [207]]
    for counts in ([5, 6], [-1, None]):
        assert load(edited(put("/observations/0/data", counts)), **options) == workspace
    for entry in (7654, {"name": "SR", "data": 7654}, {"name": "SR", "dta": [7654, "7654"]}):
        assert "7654" not in refusal(edited(put("/observations/0", entry)), **options)
    for step in ({"op": "test", "path": "/observations/0/data/0", "value": 1}, drop("/x/y")):
        assert "27" not in refusal(valid(), patches=[[step]], **options)
    assert "Did you mean 'CR'?" in refusal(valid(), blind=True, control_regions=["cr"])


def test_companions_have_to_follow_their_parents(build):
    folder = build("--uniform", "IV")
    assert {workspace.notes for workspace in load_all(workspace_dir=folder)} == {()}
    path = folder / "mass_1000.json"
    new = modifier("pdf", "normsys", {"hi": 1.1, "lo": 0.9})
    other = {**new, "data": {"hi": 1.2, "lo": 0.9}}
    slips = {
        "lacks the normsys 'pdf'": [add(f"{A}/modifiers/-", new)],
        "only it has the lumi": [drop(f"{A}/modifiers/1")],
        "other factors": [add(f"{A}/modifiers/-", new), add(f"{COMPANION}/modifiers/-", other)],
        "set its hi_data to": [put(f"{A}/data/0", 30)],
        "Set its data to zeros": [put(f"{COMPANION}/modifiers/3/data", [0.1])],
        'Set "sigmas": [': [put(f"{A}/modifiers/3/data", [3])],
    }
    for message, steps in slips.items():
        assert message in refusal(path, patches=[steps])
    both = [add(f"{path}/modifiers/-", new) for path in (A, COMPANION)]
    assert not load(path, patches=[both]).notes


def test_the_poisson_term_has_to_stay_whole(build):
    folder = build("--uniform", "IV", "--mc-stat", "poisson")
    assert {workspace.notes for workspace in load_all(workspace_dir=folder)} == {()}
    path = folder / "mass_1000.json"
    assert not load(path, blind=True).notes
    assert "Set both" in load(path, patches=[put("/channels/3/samples/0/data", [5])]).notes[0]
    assert "is free" in load(path, patches=[drop("/channels/3")]).notes[0]


@pytest.mark.parametrize(
    "step",
    [
        {"op": "copy", "from": "/observations/0/data", "path": f"{BKG}/data"},
        {"op": "move", "from": "/observations/0/data/0", "path": f"{BKG}/data/0"},
        {"op": "copy", "from": "", "path": "/channels/0/name"},
        {"op": "test", "path": "/observations/0/data/0", "value": 27},
    ],
)
def test_a_patch_cannot_read_a_blinded_count(step):
    assert "reads a count that is blinded" in refusal(valid(), patches=[step], blind=True)


def test_a_patch_cannot_pass_a_blinded_count_off_as_a_control_count():
    options = {"blind": True, "control_regions": ["CR"]}
    copied = {"op": "copy", "from": "/observations/0/data/0", "path": "/observations/1/data/0"}
    assert "27" not in refusal(valid(), patches=[copied, drop("/observations/1/data/1")], **options)
    allowed = {"op": "copy", "from": "/observations/1/data", "path": "/channels/1/samples/0/data"}
    assert load(valid(), patches=[allowed], **options).yields()["CR"] == [207 + 5]


def test_a_blind_fit_of_real_data_reads_only_the_harmless_regions(build):
    options = {"blind_but_for": ["CR"]}
    workspace = load(valid(), **options)
    assert workspace.model.data[:3].tolist() == [207, 0, 0]
    assert load(edited(put("/observations/0/data/0", "7391")), **options) == workspace
    copied = {"op": "copy", "from": "/observations/0/data", "path": f"{BKG}/data"}
    assert "is blinded" in refusal(valid(), patches=[copied], **options)
    assert load(build() / "mass_1000.json", blind_but_for=[]).unblinded == ("CR",)


def test_a_link_finds_the_manifest_and_a_marked_measurement_its_short_name(build, tmp_path):
    (tmp_path / "link.json").symlink_to(build() / "mass_1000.json")
    assert load(tmp_path / "link.json").signal_yield == 10
    marked = edited(put("/measurements/0/name", "search on built-blind data"))
    workspace = load(marked, measurement="search")
    assert (workspace.name, workspace.observations) == ("workspace", "built-blind")
    for ending, kind in (("", "observed"), (" on sampled data", "sampled")):
        marked = edited(put("/measurements/0/name", f"search not fitting CR/gone{ending}"))
        workspace = load(marked, measurement="search")
        assert (list(workspace.model.bins), workspace.observations) == (["SR"], kind)
        other = add("/measurements/-", valid()["measurements"][0] | {"name": "mine"})
        workspace = load(edited(other, spec=marked), measurement="mine")
        assert (list(workspace.model.bins), workspace.observations) == (["SR"], kind)
        assert "never fitted" in refusal(marked, blind=True, control_regions=["CR"])


def test_a_built_signal_region_is_no_control_region(build):
    path = build() / "mass_1000.json"
    assert "'SR' is a signal region" in refusal(path, blind=True, control_regions=["SR"])


def test_it_is_recorded_what_the_counts_are(build):
    assert load(valid(), patches=[put(f"{BKG}/data/0", 3)]).observations == "observed"
    for blind in (False, True):
        changed = load(valid(), patches=[put("/observations/1/data/0", 3)], blind=blind)
        assert changed.observations == "patched"
    combined = edited(put("/measurements/0/name", "combination of sampled data"))
    assert load(combined).observations == "sampled"
    assert load(build() / "mass_1000.json").observations == "sampled"
    assert load(build("--asimov") / "mass_1000.json").observations == "built-blind"


def test_a_validation_region_is_predicted_and_not_fitted(build):
    folder = build()
    before = load(folder / "mass_1000.json")
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["workspaces"]["mass_1000.json"]["regions"][0]["role"] = "validation"
    save(folder / "manifest.json", manifest | {"groups": {"stat": ["staterror_SR", "gone"]}})
    after = load(folder / "mass_1000.json")
    assert (list(after.model.bins), list(after.yields())) == (["SR"], ["CR", "SR"])
    assert after.model.groups == {"stat": ("staterror_SR[0]",)}
    assert after.digest != before.digest
    assert_pyhf_agrees(after.spec)
    (folder / "mass_1000.json").rename(folder / "mine.json")
    save(
        folder / "manifest.json",
        manifest | {"workspaces": {"x": manifest["workspaces"]["mass_1000.json"]}},
    )
    copy = load(folder / "mine.json")
    assert (list(copy.model.bins), copy.observations, copy.mass) == (["SR"], "sampled", None)
