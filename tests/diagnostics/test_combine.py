"""Combinations, against the sum of their parts' likelihoods and against plain pyhf."""

import json

import numpy as np
import pyhf
import pytest
from builders import counting, modifier, normsys, random_workspace, run, sample, save, workspace

import sdsearch


def analysis(poi="mu", *modifiers, settings=(), observed=12):
    spec = json.loads(json.dumps(counting(10.0, observed, *modifiers, signal=4)))
    spec["channels"][0]["samples"][0]["modifiers"][0]["name"] = poi
    spec["measurements"][0]["config"] = {"poi": poi, "parameters": list(settings)}
    return spec


def lumi(width):
    return {"name": "lumi", "auxdata": [1], "sigmas": [width], "inits": [1], "bounds": [[0.5, 1.5]]}


def test_differently_named_pois_become_one():
    both = sdsearch.combine([analysis("mu_a"), analysis("mu_b", observed=7)])
    by_hand = counting([10.0, 10.0], [12, 7], signal=[4, 4])
    ours, theirs = (sdsearch.limits(s, calctype="asymptotics") for s in (both.workspace, by_hand))
    assert ours.observed == pytest.approx(theirs.observed, 1e-5)
    assert pyhf.Workspace(both.workspace).model().config.par_names == ["mu_a"]


@pytest.mark.parametrize("seed", range(4))
def test_the_nll_is_the_sum_with_each_shared_constraint_once(seed):
    specs = [random_workspace(seed), random_workspace(seed + 3)]
    combination = sdsearch.combine(specs, separate="a")
    joined, rng = sdsearch.load(combination.workspace), np.random.default_rng(seed)
    pyhf.Workspace(combination.workspace).model()
    values = {"mu": 0.7, "b": rng.normal(), "c": rng.normal(), "lumi": 1.03}
    total = -(values["b"] ** 2 + values["c"] ** 2 + 1) / 2
    assert {"b", "c", "lumi"} <= set(combination.correlated) and combination.separate == ["a"]
    for spec, name in zip(specs, ("workspace", "workspace_2"), strict=True):
        own = {"a": rng.normal(), "free": rng.uniform(0.5, 2)}
        total += sdsearch.load(spec).nll({k: values[k] for k in ("mu", "b", "c", "lumi")} | own)
        values |= {f"{name}_{key}": value for key, value in own.items()}
    assert joined.nll(values) == pytest.approx(total)


def test_only_the_chosen_parameters_are_correlated():
    specs = [analysis("mu", normsys("jes", 1.1, 0.9), normsys("xs", 1.2, 0.8))] * 2
    chosen = sdsearch.combine(specs, correlate="je*")
    assert (chosen.correlated, chosen.separate) == (["jes"], ["xs"])
    assert "counts them twice" in chosen.notes[0]
    assert sdsearch.combine(specs, separate="*").correlated == []
    with pytest.raises(sdsearch.InputError, match="correlate='jer'` matches no parameter"):
        sdsearch.combine(specs, correlate="jer")


def test_a_factor_named_like_the_other_poi_stays_its_own():
    both = sdsearch.combine([analysis("mu"), analysis("r", modifier("mu", "normfactor"))])
    assert sorted(sdsearch.load(both.workspace).parameter_names) == ["mu", "workspace_2_mu"]


def test_luminosities_keep_their_own_widths():
    specs = [analysis("mu", modifier("lumi", "lumi"), settings=[lumi(w)]) for w in (0.02, 0.05)]
    yields = sdsearch.load(sdsearch.combine(specs).workspace).yields({"mu": 0, "luminosity": 1})
    assert np.concatenate(list(yields.values())) == pytest.approx([10.2, 10.5])


@pytest.mark.parametrize(
    ("other", "settings"),
    [(modifier("a", "normfactor"), []), (normsys("a", 1.1, 0.9), [{"name": "a", "auxdata": [1]}])],
)
def test_parameters_that_cannot_be_one_are_refused(other, settings):
    specs = [analysis("mu", normsys("a", 1.1, 0.9)), analysis("mu", other, settings=settings)]
    with pytest.raises(sdsearch.InputError, match="cannot be one parameter"):
        sdsearch.combine(specs)
    assert sdsearch.combine(specs, separate="a").separate == ["a"]


def test_a_fixed_parameter_stays_a_constant_of_its_own_analysis():
    modifiers = modifier("lumi", "lumi"), normsys("a", 1.1, 0.9)
    held = [lumi(0.02) | {"fixed": True}, {"name": "a", "fixed": True, "inits": [1]}]
    specs = [analysis("mu", *modifiers, settings=own) for own in (held, [lumi(0.05)])]
    model = sdsearch.load(sdsearch.combine(specs).workspace)
    yields = model.yields({"mu": 0, "lumi": 1.2, "workspace_2_a": -1})
    assert np.concatenate(list(yields.values())) == pytest.approx([11, 10.8])


def grid(channel, labels, signals):
    background = workspace({channel: [sample("b", 10, normsys("a", 1.1, 0.9))]}, {channel: 9})
    patches = [
        {
            "metadata": {"name": f"{channel}_{x}_{y}", "values": [x, y]},
            "patch": [
                {
                    "op": "add",
                    "path": "/channels/0/samples/0",
                    "value": sample("s", events, modifier("mu", "normfactor")),
                }
            ],
        }
        for (x, y), events in signals.items()
    ]
    digests = {"sha256": pyhf.utils.digest(background)}
    metadata = {"digests": digests, "labels": labels}
    return background, {"metadata": metadata, "patches": patches, "version": "1.0.0"}


def test_grids_are_matched_by_their_coordinates_and_stay_plain_pyhf():
    a, a_points = grid("A", ["m1", "m2"], {(500, 0): 5, (600, 100): 3, (700, 0): 1})
    b, b_points = grid("B", ["m2", "m1"], {(100.0, 600.0): 7, (0, 500): 8})
    combination = sdsearch.combine([a, b_points, b, a_points])
    patchset = pyhf.PatchSet(combination.patchset)
    assert [patch.values for patch in patchset] == [(500, 0), (600, 100)]
    model = patchset.apply(combination.workspace, (600, 100)).model()
    assert model.expected_actualdata(model.config.suggested_init()) == pytest.approx([13, 17])
    assert "'A_700_0'" in combination.notes[0]
    with pytest.raises(sdsearch.InputError, match="no signal point in common"):
        sdsearch.combine([a, a_points, *grid("B", ["m1", "m2"], {(1, 2): 3})])


def test_the_command_says_what_it_correlated_and_overwrites_nothing(tmp_path):
    for name in "ab":
        save(tmp_path / f"{name}.json", analysis(name, normsys("jes", 1.1, 0.9)))
    done = run("combine", "a.json", "b.json", "-o", "ab.json", cwd=tmp_path)
    assert "Correlated, as one parameter each: jes" in done.stdout
    sources, written = (
        [tmp_path / "a.json", tmp_path / "b.json"],
        (tmp_path / "ab.json").read_text(),
    )
    for output, message in (("ab.json", "exists"), ("a.json", "one of the inputs")):
        with pytest.raises(sdsearch.InputError, match=message):
            sdsearch.combine(sources, output=tmp_path / output, separate="jes")
    assert (tmp_path / "ab.json").read_text() == written


def test_counts_that_a_patch_changed_stay_patched_data():
    patch = [{"op": "replace", "path": "/observations/0/data/0", "value": 30}]
    both = sdsearch.combine([sdsearch.load(analysis(), patches=[patch]), analysis()])
    assert sdsearch.load(both.workspace).observations == "patched"
