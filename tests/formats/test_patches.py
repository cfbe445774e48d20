import copy
import json
import random

import jsonpatch
import pyhf
import pytest
from builders import load, load_all
from formats.mutations import paths
from formats.specs import BKG, SIG, add, drop, edited, move, put, refusal, save, valid

from sdsearch.errors import InputError, UsageError
from sdsearch.formats.load import Failure
from sdsearch.formats.workspace.patching import apply_patch

BACKGROUND = edited(drop(SIG))


def patchset():
    signal = valid()["channels"][0]["samples"][0]
    patches = [
        {
            "metadata": {"name": f"p_{m1}_{m2}", "values": [m1, m2]},
            "patch": [add(SIG, {**signal, "data": [m1 / 100, m2 / 100]})],
        }
        for m1 in (300, 400)
        for m2 in (60, 100)
    ]
    metadata = {
        "digests": {name: pyhf.utils.digest(BACKGROUND, name) for name in ("md5", "sha256")},
        "labels": ["m1", "m2"],
        "description": "a grid",
        "references": {"hepdata": "ins0000000"},
    }
    return {"metadata": metadata, "patches": patches, "version": "1.0.0"}


def test_points_equal_pyhfs(tmp_path):
    files = save(tmp_path / "bkg.json", BACKGROUND), save(tmp_path / "set.json", patchset())
    points = list(load_all([files[0]], patchset=files[1]))
    theirs = pyhf.PatchSet(patchset())
    assert [point.name for point in points] == [patch.name for patch in theirs]
    for point in points:
        applied = theirs.apply(BACKGROUND, point.name)
        assert (point.spec, point.digest) == (dict(applied), load(applied).digest)
    assert points[1].point == {"m1": 300, "m2": 100}
    assert [file.role for file in points[0].inputs] == ["workspace", "patchset"]


@pytest.mark.parametrize(
    ("wanted", "names"),
    [
        (["p_400_60"], ["p_400_60"]),
        (["m2=60"], ["p_300_60", "p_400_60"]),
        (["m2=60.0", "m1 = 400"], ["p_400_60"]),
        (["m2=60,m1=400", "p_300_100"], ["p_300_100", "p_400_60"]),
        (["m1=300", "m1=400", "m2=100"], ["p_300_100", "p_400_100"]),
    ],
)
def test_choosing_points(wanted, names):
    assert [p.name for p in load_all(BACKGROUND, patchset=patchset(), points=wanted)] == names


@pytest.mark.parametrize(
    ("wanted", "message"),
    [("p_400_6", "Did you mean 'p_400_60'?"), ("M1=3", "'m1'?"), ("m2=5", "takes 60, 100")],
)
def test_unknown_points(wanted, message):
    assert message in refusal(BACKGROUND, patchset=patchset(), points=[wanted])


def test_the_digest_is_verified():
    with pytest.raises(InputError, match="made for another workspace"):
        load_all(valid(), patchset=patchset())
    assert "not a patchset" in refusal(valid(), patchset=valid())
    assert "`patchset`" in refusal(patchset())


@pytest.mark.parametrize(
    "step",
    [
        put("/patches/0/patch/0/path", "/channels/7/samples/0"),
        put("/patches/0/patch/0/value/data", [1]),
        put("/patches/0/patch/0/op", "ad"),
        put("/patches/0/metadata/values", [1]),
        put("/patches/0", None),
    ],
)
def test_one_bad_point_does_not_lose_the_others(step):
    outcomes = load_all(BACKGROUND, patchset=edited(step, spec=patchset()))
    assert [isinstance(outcome, Failure) for outcome in outcomes] == [True, False, False, False]


def test_a_point_that_changes_the_background_does_not_leak_into_the_next():
    changed = edited(add("/patches/1/patch/-", put(f"{BKG}/data/0", 21)), spec=patchset())
    points = list(load_all(BACKGROUND, patchset=changed))
    assert [p.spec["channels"][0]["samples"][1]["data"][0] for p in points] == [20, 21, 20, 20]


def test_a_fault_of_every_point_is_told_once():
    (failure,) = load_all(BACKGROUND, patchset=patchset(), poi="mu_sg")
    assert "workspace + patchset, all 4 points" in str(failure.error)
    with pytest.raises(UsageError, match="points"):
        load(BACKGROUND, patchset=patchset())


def test_patches_apply_as_on_pyhfs_command_line(tmp_path):
    other = {"name": "other", "config": copy.deepcopy(valid()["measurements"][0]["config"])}
    spec = edited(add("/measurements/-", other))
    patches = [[put(f"{BKG}/data/0", 21)], [add("/parameters/-", {"name": "k_top", "inits": [2]})]]
    files = [save(tmp_path / f"p{i}.json", patch) for i, patch in enumerate(patches)]
    workspace = load(save(tmp_path / "w.json", spec), patches=files, measurement="other")
    theirs = pyhf.Workspace(spec).model(measurement_name="other", patches=patches)
    assert pyhf.Workspace(workspace.spec).model().spec == theirs.spec
    assert workspace.name == "w+p0+p1+other"


def test_patching_equals_jsonpatch_and_changes_no_input():
    rng, applied = random.Random(1), 0
    for _ in range(150):
        original, expected, patch = valid(), valid(), []
        for _ in range(6):
            places = [path for path in paths(expected) if path.count("/") > 1]
            source, target = rng.choices(places, k=2)
            choices = [drop(target), put(target, {"a": [1]}), add(target, {"b": {"c": [2]}})]
            step = rng.choice(
                [*choices, move(source, target), move(source, target) | {"op": "copy"}]
            )
            try:
                expected = jsonpatch.apply_patch(expected, [copy.deepcopy(step)])
            except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError):
                continue
            patch.append(step)
        before = json.dumps(patch)
        assert apply_patch(original, patch, "p") == expected
        assert (original, json.dumps(patch)) == (valid(), before)
        applied += len(patch)
    assert applied > 700


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        ([drop("/channels/9")], "operation 0 (remove '/channels/9'): the workspace has no such"),
        ([{"op": "test", "path": "/version", "value": 2}], "the test fails"),
        ([{"op": "replce", "path": "/version"}], "Did you mean 'replace'?"),
        ([{"op": "add", "path": "/version"}], "'value' is missing"),
        ([drop("channels/0")], "is not a path"),
        ([put("", 3)], "Write an object"),
        ([{"op": "copy", "from": "/channels", "path": "/channels/0"}] * 60, "limit of 4 MiB"),
    ],
)
def test_bad_patches(patch, message):
    assert message in refusal(valid(), patches=[patch])


def test_published_patchsets(shared):
    folder = shared / "workspaces"
    point = load(
        folder / "1lbb_bkg.json", patchset=folder / "1lbb.patchset.json", points="m1=1000,m2=400"
    )
    assert point.name == "C1N2_Wh_hbb_1000_400"
    options = {"patchset": folder / "sbottom_A.patchset.json", "poi": "mu_Sig"}
    points = list(load_all(folder / "sbottom_A_bkg.json", **options))
    assert len({point.digest for point in points}) == 217
    assert points[0].name == "sbottom_1000_131_1"
