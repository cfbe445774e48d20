"""What the reader of datacards accepts, notes and refuses."""

import re

import numpy as np
import pytest
import uproot
from cards import SHAPES, read, read_path, th1, write_card, write_root

from sdsearch.errors import InputError
from sdsearch.formats.datacard.reading import is_datacard

COUNT = """imax 2 number of channels
jmax 1
kmax *
bin a b
observation 7 20
bin a a b
process sig bkg bkg
process 0 1 1
rate 2 5 18
"""
SHAPE = f"""{SHAPES}
bin a
observation 13
bin a a
process sig bkg
process 0 1
rate -1 12
"""
HISTOGRAMS = {
    "a/data_obs": [9, 3, 1],
    "a/sig": [1, 1, 2],
    "a/bkg": [8, 3, 1],
    "a/bkg_jesUp": [18, 5, 1],
    "a/bkg_jesDown": [3, 2, 1],
}


def assert_same(one, other):
    assert sorted(one.names) == sorted(other.names)
    values = dict(zip(one.names, np.random.default_rng(0).uniform(0.2, 0.9, 99), strict=False))
    assert one.nll(values) == pytest.approx(other.nll(values), rel=1e-12)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text.replace(" ", "\t"),
        lambda text: text.replace("\n", " # σ, 5 %\n\n  ------\n=====\n  "),
        lambda text: text.replace(" ", "\u00a0").replace("- ", "--- "),
        lambda text: "Combination of a.txt b.txt\n" + text.replace("1.1 -", "1.1 0 2 % on both"),
        lambda text: text.replace("sig bkg bkg\nprocess 0 1 1", "-1 1 2\nprocess sig bkg bkg"),
        lambda text: text.replace("bin a b\n", "").replace("observation", "Observation"),
        lambda text: text.replace("[0,5]", "[0, 5]").replace("kmax *", "kmax 2"),
        lambda text: "shapes * * FAKE\n" + text + "\nidle lnN - 1 -",
    ],
)
def test_cards_as_people_keep_them(tmp_path, change):
    text = COUNT + "lumi lnN 1.1 1.1 -\nxs lnN - - 0.9/1.2\nk rateParam * bkg 1 [0,5]"
    card = read(tmp_path, change(text))
    assert_same(card.model, read(tmp_path, text).model)
    assert card.notes == ()
    assert is_datacard(change(text).encode())


def test_json_is_no_datacard():
    assert not is_datacard(b'{\n "channels": [\n  {"name": "bin 1"}],\n "rate": 1}')


def test_parameters(tmp_path):
    lines = [
        "2016 lnN 1.1 - -",
        "k rateParam ? *g 2",
        "e rateParam a sig 0.5 [0,1]",
        "e param 0.9 0.1 [0.5,1]",
        "c extArg 3 [const]",
        "f rateParam b bkg @0/@1 c,MH",
        "k flatParam",
        "exp group = theta2016",
        "exp group += k",
    ]
    card = read(tmp_path, COUNT + "\n".join(lines), mass=6)
    parameters = card.model.parameters
    assert (card.poi, card.uses_mass, card.has_data) == ("r", True, True)
    assert parameters.names == ["r", "theta2016", "e", "k", "c"]
    assert parameters.start.tolist() == [1, 0, 0.9, 2, 3]
    assert parameters.bounds[[0, 2, 3]].tolist() == [[0, np.inf], [0.5, 1], [-np.inf, np.inf]]
    assert parameters.stated.all(axis=1).tolist() == [False, False, True, False, False]
    assert parameters.fixed.tolist() == [False, False, False, False, True]
    assert card.model.groups == {"exp": ("theta2016", "k")}
    assert [*card.model.yields().values()] == pytest.approx([2 * (1.8 + 5), 18])


def test_a_line_without_entries_can_define_an_argument(tmp_path):
    model = read(tmp_path, COUNT + "z lnN - - -\nk rateParam b bkg 1+@0 z").model
    assert model.yields({"z": 0.5})["b"] == pytest.approx(27)
    assert model.widths[model.indices("z")] == 1


def test_cards_without_signal_or_data(tmp_path):
    card = read(tmp_path, COUNT.replace("0 1 1", "2 1 1").replace("observation 7 20\n", ""))
    assert (card.poi, card.has_data, card.model.names) == (None, False, [])


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("-@0^2+2**3", 4),
        ("TMath::Power(@0,@1)/TMath::Sqrt(4)", 4),
        ("(x[0] + lambda) * 1./2", 2.5),
        ("max(@0,@1)*log10(1e2)*tan(pi/4.)", 6),
    ],
)
def test_formulae(tmp_path, formula, value):
    text = f"{COUNT}x extArg 2\nlambda extArg 3\nf rateParam b bkg {formula} x,lambda"
    assert read(tmp_path, text).model.yields()["b"] == pytest.approx(18 * value)


@pytest.mark.parametrize(
    ("edit", "result"),
    [
        ("add bkg * n lnN 1.3", "s lnN 1.1 1.2 0.9\nn lnN - 1.3 1.3"),
        ("add sig a s lnN 1.3 overwrite", "s lnN 1.3 1.2 0.9"),
        ("add sig a s lnN 1.1 addq", f"s lnN {1.1**2**0.5} 1.2 0.9"),
        ("drop b.* a|c s", "s lnN 1.1 - 0.9"),
        ("drop * c s ifexists", "s lnN 1.1 1.2 0.9"),
        ("rename s n", "n lnN 1.1 1.2 0.9"),
        ("rename bkg b s n", "s lnN 1.1 1.2 -\nn lnN - - 0.9"),
        ("changepdf s lnU", "s lnU 1.1 1.2 0.9"),
        ("split bkg a s m n 1.05 0.8/1.1", "s lnN 1.1 - 0.9\nm lnN - 1.05 -\nn lnN - 0.8/1.1 -"),
        ("flip * * s n2p", f"s lnN 1.1 1.2 {1 / 0.9}"),
        ("add * b n lnN 0.9\nnuisance edit merge * * s n", f"s lnN 1.1 1.2 {0.9**2**0.5}"),
    ],
)
def test_edits(tmp_path, edit, result):
    edited = read(tmp_path, f"{COUNT}s lnN 1.1 1.2 0.9\nnuisance edit {edit}").model
    assert_same(edited, read(tmp_path, COUNT + result).model)


def test_renamed_shapes_and_params_and_freezing(tmp_path):
    text = SHAPE + "{0} shape - 1\n{1} rateParam a sig 1\n{1} param 1 0.1\n"
    edits = "nuisance edit rename * a jes j\nnuisance edit rename k e\nnuisance edit freeze j.*"
    edited = read(tmp_path, text.format("jes", "k") + edits, HISTOGRAMS).model
    renamed = {name.replace("jes", "j"): value for name, value in HISTOGRAMS.items()}
    assert_same(edited, read(tmp_path, text.format("j", "e"), renamed).model)
    assert edited.parameters.fixed.tolist() == [False, True, False]


def test_substitutions_and_precedence(tmp_path, monkeypatch):
    (folder := tmp_path / "cards").mkdir()
    write_root(folder / "a_2018.root", {"sig125": th1([1, 1, 2], dtype="f4")})
    write_root(tmp_path / "here.root", {n[2:]: th1(h, dtype="i4") for n, h in HISTOGRAMS.items()})
    shapes = [
        "shapes bkg * absent.root $PROCESS",
        "shapes * a here.root $PROCESS $PROCESS_$SYSTEMATIC",
        "shapes sig a $CHANNEL_$YEAR.root $PROCESS$MASS",
    ]
    text = SHAPE + "jes shape - 1"
    path = write_card(folder, text.replace(SHAPES, "\n".join(shapes)))
    monkeypatch.chdir(tmp_path)
    card = read_path(path, 125.0, {"YEAR": "2018"})
    assert_same(card.model, read(tmp_path, text, HISTOGRAMS).model)
    assert [each.role for each in card.shapes] == ["shapes", "shapes"]
    assert card.uses_mass
    assert card.model.channels[0].edges == (0, 10, 20, 30)
    with pytest.raises(InputError, match=r"line 3: it uses \$MASS. Give that with .*mass"):
        read_path(path, None, {"YEAR": "2018"})
    write_root(folder / "here.root", {"bkg": [1]})
    with pytest.raises(InputError, match="both beside the card and in the working directory"):
        read_path(path, 125.0, {"YEAR": "2018"})


def test_of_two_cycles_the_first_is_read_like_root(tmp_path):
    path = write_card(tmp_path, SHAPE, HISTOGRAMS)
    with uproot.update(tmp_path / "shapes.root") as file:
        file["a/sig"] = th1([5, 5, 5])
    card = read_path(path)
    assert card.model.channels[0].samples[0].nominal.tolist() == [1, 1, 2]
    assert "reads a/sig;1" in card.notes[0]


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("shape * * f.root $PROCESS\n" + COUNT, "Line 1, which begins 'shape'"),
        (COUNT + "s shape 1 - -", "'s' on line 10 has no effect on process 'sig'"),
        (COUNT + "p param 0 1", "'p' on line 10 acts on no process"),
        (COUNT + "k rateParam a sig 1\nk rateParam b bkg 2", "line 10 holds"),
        (COUNT + "k rateParam a sig 1\nk rateParam a * 1", "2 times"),
        (COUNT + "k rateParam a sig 1 [0,2]\nk param 1 0.1", "range or formula of 'k' on line 10"),
        (COUNT + "nuisance edit drop * * absent", "changes nothing"),
        (COUNT + "a autoMCStats 0", "no effect on 'a'"),
    ],
)
def test_notes(tmp_path, text, note):
    (found,) = read(tmp_path, text).notes
    assert note in found


@pytest.mark.parametrize(
    ("line", "message"),
    [
        *((f"x {kind} 1 1 1", f"type '{kind}'") for kind in ("gmM", "trG", "unif", "shapeU")),
        ("index discrete", "type 'discrete'"),
        ("x[nofloat] lnN 1.1 - -", "[nofloat]"),
        ("x lnn 1.1 - -", "Did you mean 'lnN'"),
        ("x", "NAME TYPE"),
        ("x lnN 1.1 -", "'x' has 2 values, but the card has 3 columns"),
        ("x lnN 1.1 - - 1.2", "'x' has 4 values"),
        ("x lnN - 1,1 -", "process 'bkg' in channel 'a' is '1,1'"),
        ("x lnN - nan -", "Write a number"),
        ("x lnN - -1.1 -", "negative"),
        ("x lnN - 0/1.1 -", "above 0"),
        ("x shape - 0.9/1.1 -", "two values"),
        ("x gmN 4.5 - 1 -", "whole number"),
        ("x gmN 40 - 1 -", "N times the entry is 40, but the rate is 5"),
        ("r lnN 1.1 - -", "already has another constraint"),
        ("x param 1 0", "above 0"),
        ("x param 1 0.1/0.2", "-BELOW/+ABOVE"),
        ("x rateParam a bgk 1", "Did you mean 'bkg'"),
        ("x rateParam a bkg 7 [0,5]", "outside the range"),
        ("x rateParam a bkg w.root:w", "RooWorkspace"),
        ("x rateParam a bkg @0 y", "no line defines the argument 'y'"),
        ("x rateParam a bkg @0 x", "depends on itself"),
        ("x rateParam a bkg @0*@1 r", "uses @1"),
        ("x rateParam a bkg 1/2*@0 r", "decimal point"),
        ("x rateParam a bkg log(@0-1) r", "no value"),
        ("x rateParam a bkg @0>1?1:0 r", "cannot read"),
        ("x rateParam a bkg __import__('os').getpid() r", "cannot read"),
        ("x rateParam a bkg " + "+".join(["@0"] * 200) + " r", "150 levels"),
        ("x rateParam a bkg " + "(" * 999 + "@0" + ")" * 999 + " r", "cannot read"),
        ("c autoMCStats 0", "no channel matches 'c'"),
        ("a autoMCStats 0 0 3", "mode: 1 or 2"),
        ("g group = absent", "no parameter 'absent'"),
        ("g group += r", "not yet defined"),
        ("nuisance edit rename absent new", "no line above is called 'absent'"),
        ("nuisance edit drop * a absent", "matches nothing"),
        ("nuisance edit drop *bkg a s", "no regular expression"),
        ("nuisance edit remove s", "no edit 'remove'"),
        ("shapes * * f.root $PROCESS", "before the 'rate' line"),
    ],
    ids=lambda value: value[:40],
)
def test_refused_lines(tmp_path, line, message):
    with pytest.raises(InputError, match=f"card.txt: line 10: .*{re.escape(message)}"):
        read(tmp_path, COUNT + line)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("imax 2", "imax 3", "line 1: imax is 3, but the number of channels is 2"),
        ("kmax *", "kmax 1", "line 3: kmax is 1"),
        ("kmax *", "s lnN 1.1 - -", "line 3: Combine would skip it"),
        ("7 20", "7", "line 5: it has 1 value"),
        ("7 20", "7, 20", "line 5: the observation in 'a' is not a number"),
        ("7 20", "7 -1", "line 5: a count in channel 'b' is negative"),
        ("a a b", "a a c", "line 6: channel 'c' is not on line 4"),
        ("sig bkg bkg", "bkg bkg sig", "line 8: 'bkg' is signal in one channel"),
        ("2 5 18", "2 5", "line 9: it has 2 values"),
        ("2 5 18", "2 5 -1", "line 9: the rate of process 'bkg' in channel 'b' is -1"),
        ("2 5 18", "2 5 0", "line 9: every rate in channel 'b' is 0"),
        ("rate 2 5 18", "", "no 'rate' line"),
    ],
)
def test_refused_headers(tmp_path, old, new, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(tmp_path, COUNT.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "histograms", "message"),
    [
        ("jes", "jer", {}, "no histogram 'a/bkg_jerUp', for process 'bkg'.*mean 'a/bkg_jesUp'"),
        ("shapes.root", "absent.root", {}, "line 1: there is no file absent.root"),
        ("shapes.root", "card.txt", {}, "line 1: cannot read .*no ROOT file"),
        ("shapes.root", "shapes.csv", {}, "line 1: .*from a table"),
        ("root $CHANNEL/", "root w:", {}, "line 1: 'w:sig' is in a RooWorkspace"),
        ("root $CHANNEL/", "root $ERA/", {}, r"line 1: it uses \$ERA"),
        (" $CHANNEL/$PROCESS_$SYSTEMATIC", "", {}, "line 1: it does not say where jesUp"),
        ("shapes * *", "shapes sig *", {}, "no 'shapes' line covers process 'bkg'"),
        ("-1 12", "-1 12.2", {}, "line 7: .* is 12.2, but its histogram sums to 12"),
        ("13", "14", {}, "line 3: the observation in channel 'a' differs"),
        ("jes shape - 1", "jes shape - 1\njes shapeN - 1", {}, "line 9: .*cannot be by shapeN"),
        ("", "", {"a/sig": [1, 2]}, "has 3 bins, but the channel has 2"),
        ("", "", {"a/sig": [0, 0, 0]}, "sums to 0"),
        ("", "", {"a/sig": [1, np.nan, 0]}, "not a number"),
        ("", "", {"a/sig": "text"}, "is a TObjString"),
        ("", "", {"a/bkg_jesUp": [1, 2]}, "line 8: jesUp of .* has 2 bins"),
        ("", "", {"a/bkg_jesDown": [0, 0, 0]}, "line 8: jesDown of .* sums to 0"),
    ],
)
def test_refused_shapes(tmp_path, old, new, histograms, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, (SHAPE + "jes shape - 1").replace(old, new), HISTOGRAMS | histograms)


def test_formulae_that_double_at_each_level_are_refused(tmp_path):
    lines = [f"f{i + 1} rateParam a sig @0*@0 f{i}" for i in range(60)]
    with pytest.raises(InputError, match="over 10,000 operations"):
        read(tmp_path, COUNT + "f0 extArg 1\n" + "\n".join(lines))
