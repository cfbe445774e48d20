import math

import pyhf
import pytest
from builders import load
from formats.specs import (
    BKG,
    CONFIG,
    CR,
    FAKE,
    SETTINGS,
    SIG,
    add,
    assert_pyhf_agrees,
    drop,
    edited,
    modifier,
    move,
    put,
    refusal,
    sample,
    setting,
    valid,
)  # fmt: skip

from sdsearch.formats.problems import ProblemsError

EMPTY_BIN = [
    put(f"{SIG}/data/1", 0),
    put(f"{BKG}/data/1", 0),
    put(f"{FAKE}/data/1", 0),
    drop(f"{BKG}/modifiers/0"),
    put(f"{BKG}/modifiers/1/data/1", 0),
    put(f"{FAKE}/modifiers/0/data/1", 0),
]


def on(path, *arguments):
    return add(f"{path}/modifiers/-", modifier(*arguments))


PYHF_FAILS = {
    "staterror on other samples": (
        [on("/channels/1/samples/1", "mc_SR", "staterror", [1])],
        "modifier 'mc_SR': this staterror is on 'top' in channel 'SR' but on 'multijet'",
    ),
    "slash in staterror": ([put(f"{BKG}/modifiers/2/name", "a/b")], "modifier 'a/b': pyhf cannot"),
    "shared shapesys": ([on(CR, "fake_stat", "shapesys", [1])], "shapesys cannot be shared"),
    "normsys and normfactor": (
        [on(FAKE, "k_top", "normsys", {"hi": 1.1, "lo": 0.9})],
        "modifier 'k_top': it is a normfactor in channel 'SR', sample 'top' but a normsys",
    ),
    "staterror and shapesys": ([on(SIG, "mc_SR", "shapesys", [1, 1])], "but a staterror"),
    "lumi unset": ([drop(f"{SETTINGS}/0")], "lacks 'auxdata', 'sigmas', 'inits', 'bounds'"),
    "lumi renamed": ([put(f"{SIG}/modifiers/1/name", "Lumi")], "Write 'lumi' here"),
    "settings too short": ([setting("mc_SR", inits=[1])], "1 value but the parameter has 2"),
    "sigmas on normsys": ([setting("jet_scale", sigmas=[2])], "takes no 'sigmas'"),
    "auxdata on normfactor": ([setting("k_top", auxdata=[2])], "takes no 'auxdata'"),
    "settings twice": ([setting("mu_sig")], "2 parameter settings are named 'mu_sig'"),
    "fixed as list": ([setting("k_top", fixed=[True])], "fixed: found a list. Write true or"),
    "absent POI": ([put(f"{CONFIG}/poi", "mu_sgi")], "Did you mean 'mu_sig'?"),
    "POI with components": ([put(f"{CONFIG}/poi", "mc_SR")], "'mc_SR' is a staterror"),
    "misspelt key": ([move(f"{BKG}/modifiers", f"{BKG}/modifers")], "Did you mean 'modifiers'?"),
    "misspelt inner key": (
        [move(f"{BKG}/modifiers/0/data/hi_data", f"{BKG}/modifiers/0/data/high_data")],
        "modifier 'jet_scale', data: unknown key 'high_data'. Did you mean 'hi_data'?",
    ),
    "misspelt type key": ([move(f"{FAKE}/modifiers/0/type", f"{FAKE}/modifiers/0/typ")], "'type'?"),
    "misspelt type": ([put(f"{BKG}/modifiers/1/type", "NormSyst")], "Did you mean 'normsys'?"),
    "quoted number": ([put(f"{BKG}/data/1", "9.0")], "sample 'top', data[1]: \"9.0\" is text"),
    "bare number": ([put(f"{CR}/data", 200)], "found 200. Write a list"),
    "sample length": ([put(f"{SIG}/data", [1])], "sample 'sig': it has 1 bin but sample 'top'"),
    "template length": ([put(f"{BKG}/modifiers/0/data/lo_data", [1])], "lo_data has 1 value"),
    "error length": ([put(f"{FAKE}/modifiers/0/data", [1])], "'fake_stat': data has 1 value"),
    "no version": ([drop("/version")], 'Add "version"'),
    "misspelt observation": ([put("/observations/1/name", "cr")], "for the observation 'cr'?"),
    "no samples": ([put("/channels/1/samples", [])], "channel 'CR', samples: the list is empty"),
}

PYHF_IS_SILENT = {
    "channel twice": ([add("/channels/-", valid()["channels"][1])], "2 channels are named 'CR'"),
    "sample twice": ([add(CR, sample("top", [1]))], "channel 'CR': 2 samples are named 'top'"),
    "modifier twice": ([on(CR, "k_top", "normfactor")], "2 normfactor modifiers are named 'k_top'"),
    "observation twice": ([add("/observations/-", {"name": "CR", "data": [1]})], "2 observations"),
    "measurement twice": ([add("/measurements/-", valid()["measurements"][0])], "2 measurements"),
    "true as number": ([put(f"{BKG}/data/1", True)], "found true. Write a number"),
    "NaN": ([put(f"{CR}/data/0", math.nan)], "found NaN. Write a finite number"),
    "infinity": ([put(f"{CR}/data/0", math.inf)], "found Infinity"),
    "huge": ([put(f"{CR}/data/0", 1e200)], "beyond the limit of 1e+15"),
    "negative count": ([put("/observations/0/data/1", -2)], "observation 'SR', data[1]: a count"),
    "observation length": ([put("/observations/1/data", [1, 2])], "2 counts but the channel has 1"),
    "lumi without sigmas": ([drop(f"{SETTINGS}/0/sigmas")], "lacks 'sigmas'"),
    "shapefactor lengths": ([on(BKG, "free", "shapefactor")], "channel 'SR', with 2 bins"),
    "normsys of zero": ([put(f"{BKG}/modifiers/1/data/lo", 0)], "modifier 'jet_scale', data.lo"),
    "reversed bounds": ([setting("k_top", bounds=[[5, 0]])], "[5, 0] are reversed"),
    "NaN bound": ([setting("k_top", bounds=[[0, math.nan]])], "are not numbers"),
    "three bounds": ([setting("k_top", bounds=[[0, 1, 2]])], "Write [lower, upper]"),
    "init outside": ([setting("k_top", inits=[-1])], "-1 is outside the bounds [0, inf]"),
    "default init outside": ([setting("k_top", bounds=[[2, 3]])], "1 is outside the bounds"),
    "zero sigma": ([put(f"{SETTINGS}/0/sigmas/0", 0)], "sigmas[0]: 0 is not positive"),
    "negative Poisson datum": ([setting("fake_stat", auxdata=[-1, 2])], "are counts"),
    "negative uncertainty": ([put(f"{FAKE}/modifiers/0/data/0", -1)], "-1 in bin 0 is negative"),
    "vanishing uncertainty": ([put(f"{FAKE}/modifiers/0/data/0", 1e-12)], "too extreme"),
    "event in an empty bin": (EMPTY_BIN, "channel 'SR', bin 1: the observed count is 11"),
    "event with factors held at zero": (
        [setting(name, inits=[0], fixed=True) for name in ("k_top", "free")],
        "channel 'CR', bin 0",
    ),
    "no signal": ([put(f"{SIG}/data", [0, 0])], "has zero yield"),
}


def build_in_pyhf(spec):
    workspace = pyhf.Workspace(spec)
    workspace.data(workspace.model())


@pytest.mark.parametrize("case", PYHF_FAILS)
def test_what_pyhf_cannot_build_is_refused_by_name(case):
    steps, message = PYHF_FAILS[case]
    assert message in refusal(edited(*steps))
    with pytest.raises(Exception):  # noqa: B017 (pyhf raises anything from KeyError to its own)
        build_in_pyhf(edited(*steps))


@pytest.mark.parametrize("case", PYHF_IS_SILENT)
def test_what_pyhf_accepts_silently_is_refused_by_name(case):
    steps, message = PYHF_IS_SILENT[case]
    build_in_pyhf(edited(*steps))
    refused = refusal(edited(*steps))
    assert message in refused
    assert "\n" not in refused, "one slip is one problem"


ACCEPTED = {
    "as it is": ([], None),
    "empty bin": ([*EMPTY_BIN, put("/observations/0/data/1", 0)], None),
    "HistFitter's empty bin": ([*EMPTY_BIN, put("/observations/0/data/1", 1e-8)], None),
    "event in a signal-only bin": (EMPTY_BIN[1:], None),
    "non-integer count": ([put("/observations/0/data/1", 1.6)], None),
    "staterror in two channels": ([on(CR, "mc_SR", "staterror", [3])], None),
    "settings of a pruned parameter": ([setting("muon_id", fixed=True)], None),
    "settings of a pruned sibling": ([setting("mc_CR", fixed=True)], None),
    "settings under ROOT's name": ([setting("alpha_jet_scale", fixed=True)], "have no effect"),
    "observation of a pruned channel": ([drop("/channels/1")], None),
    "fixed between equal bounds": ([setting("k_top", bounds=[[1, 1]], fixed=True)], None),
    "misspelt parameter": ([setting("jet_scael", fixed=True)], "meant for 'jet_scale'"),
    "parameter in other case": ([setting("K_Top", fixed=True)], "meant for 'k_top'"),
    "equal bounds": ([setting("k_top", bounds=[[1, 1]])], None),
    "infinite bounds": ([setting("k_top", bounds=[[-math.inf, math.inf]])], None),
    "unused lumi of no width": (
        [drop(f"{SIG}/modifiers/1"), put(f"{SETTINGS}/0/sigmas/0", 0)],
        None,
    ),
    "negative staterror": ([put(f"{BKG}/modifiers/2/data/0", -1)], None),
    "a sample named like a companion": (
        [
            add(
                CR, sample("top_inv", [3], modifier("inv", "normfactor"), modifier("lumi", "lumi"))
            ),
            setting("inv", bounds=[[0, 1]]),
        ],
        None,
    ),
    "fixed POI": ([add(f"{SETTINGS}/1/fixed", True)], "it was freed"),
    "staterror on a negative sample": (
        [add(CR, sample("interference", [-8], modifier("mc", "staterror", [6])))],
        "staterror 'mc' has no effect in channel 'CR', bin 0",
    ),
    "negative background": ([put(f"{BKG}/data/1", -1.5), drop(f"{BKG}/modifiers/2")], "negative"),
    "look-alike names": ([on(FAKE, "K_top", "normfactor")], "are separate parameters"),
}


@pytest.mark.parametrize("case", ACCEPTED)
def test_what_is_accepted_pyhf_accepts(case):
    steps, note = ACCEPTED[case]
    workspace = load(edited(*steps))
    assert_pyhf_agrees(workspace.spec)
    assert [note in text for text in workspace.notes] == ([True] if note else [])


def test_all_problems_are_listed_at_once():
    spec = edited(
        add("/comment", "mine"),
        put(f"{SIG}/data/0", "3"),
        put(f"{BKG}/modifiers/1/type", "normsis"),
        put(f"{FAKE}/modifiers/0/data", [1]),
        add(CR, sample("top", [1])),
        put("/observations/0/data", [1]),
        put("/observations/1/data/0", -1),
        setting("k_top", bounds=[[5, 0]]),
    )
    with pytest.raises(ProblemsError) as caught:
        load(spec)
    expected = ["'comment'", "is text", "'normsis'", "data has 1", "2 samples", "1 count"]
    expected += ["negative", "reversed"]
    assert len(caught.value.problems) == len(expected)
    assert all(text in found for text, found in zip(expected, caught.value.problems, strict=True))


def test_a_broken_sample_does_not_make_its_parameters_look_absent():
    assert "\n" not in refusal(edited(put(f"{SIG}/data/0", None)))


def test_a_flood_of_problems_is_cut_short():
    message = refusal(edited(put("/channels/1/samples", [0] * 5000)))
    assert message.endswith("checking stopped here. Fix the above and check again.")
    assert message.count("\n") == 101


def test_a_background_only_workspace_passes_only_when_no_poi_is_needed():
    spec = edited(drop(SIG))
    assert "`patchset` or `patches`" in refusal(spec)
    assert load(spec, need_poi=False).poi is None
    assert "Did you mean 'k_top'?" in refusal(spec, poi="ktop", need_poi=False)


CASES = {
    "duplicate_sample": "'top'",
    "empty_bin_with_event": "channel 'sr', bin 1",
    "normsys_lo_zero": "'fakes'",
    "shapesys_shared": "'b_mc'",
}


def test_the_hard_cases(shared):
    noted = {"poi_fixed": "freed", "staterror_negative_sample": "no effect"}
    for path in (shared / "cases").glob("*.json"):
        if path.stem in CASES:
            assert CASES[path.stem] in refusal(path)
        else:
            notes = load(path).notes
            assert noted[path.stem] in notes[0] if path.stem in noted else not notes


def test_published_files_pass_quietly(shared):
    for path in (shared / "workspaces").glob("*.json"):
        if "patchset" not in path.name:
            workspace = load(path, need_poi="bkg" not in path.name)
            assert len(workspace.notes) == (not workspace.poi) + 2 * (path.stem == "pyhf_xml")
