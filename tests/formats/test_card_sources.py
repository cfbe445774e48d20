import gzip
import json

import pytest
from click.testing import CliRunner

import sdsearch
from sdsearch.cli.main import cli

CARD = """\
imax 1
jmax 1
kmax *
bin          sr
observation  {count}
bin          sr    sr
process      sig   bkg
process      0     1
rate         {signal}   6
lumi  lnN    1.05  1.05
"""
WITH_MASS = "xs rateParam sr sig (@0/100) MH\n"
QUICK = {"calctype": "asymptotics"}


def card(path, signal=3, count=7, more=""):
    path.parent.mkdir(exist_ok=True)
    path.write_text(CARD.format(signal=signal, count=count) + more)
    return path


def test_a_card_is_known_by_its_content(tmp_path):
    plain = sdsearch.load(card(tmp_path / "card"))
    packed = tmp_path / "card.txt.gz"
    packed.write_bytes(gzip.compress((tmp_path / "card").read_bytes()))
    assert (plain.poi, plain.mass, plain.inputs[0].role) == ("r", None, "datacard")
    assert (sdsearch.load(packed).name, sdsearch.load(packed).digest) == ("card", plain.digest)
    assert plain.yields({"r": 2})["sr"] == pytest.approx([12])
    assert sdsearch.load(card(tmp_path / "other", count=8)).digest != plain.digest
    outcome = CliRunner().invoke(
        cli, ["check", "-", "--json"], input=CARD.format(signal=3, count=7)
    )
    assert json.loads(outcome.stdout)["results"][0]["channels"][0]["samples"]["bkg"] == [6]


def test_masses_go_to_the_cards_that_name_them_or_else_in_order(tmp_path):
    named = [card(tmp_path / f"{mass}/card.txt") for mass in (1000, 200)]
    assert [each.mass for each in sdsearch.check(named, mass=[200, 1000])] == [1000, 200]
    plain = [card(tmp_path / f"{name}.txt") for name in "ab"]
    assert [each.mass for each in sdsearch.check(plain, mass=[200, 1000])] == [200, 1000]
    stated = [card(tmp_path / name) for name in ("c_mH125.txt", "mass_62.5.txt", "c_2016.txt")]
    assert [each.mass for each in sdsearch.check(stated)] == [125, 62.5, None]


def test_a_mass_that_contradicts_a_path_is_refused(tmp_path):
    named = [card(tmp_path / f"{mass}/card.txt") for mass in (1000, 300, 400)]
    with pytest.raises(sdsearch.UsageError, match="its path says 300"):
        sdsearch.check(named, mass=[300, 400, 100])


def test_a_mass_from_a_path_is_noted_and_never_a_guess(tmp_path):
    for name in ("T1_m1000_m200.txt", "m125/card_300.txt", "card_e_m_2018.txt"):
        assert sdsearch.load(card(tmp_path / name)).mass is None
    loaded = sdsearch.load(card(tmp_path / "m125/card_2018.txt"))
    assert loaded.mass == 125
    assert "taken from the path" in loaded.notes[0]


def test_a_title_in_brackets_is_not_json(tmp_path):
    path = card(tmp_path / "card.txt")
    path.write_text("[v2] card\n" + path.read_text())
    assert sdsearch.load(path).poi == "r"


def test_one_card_at_several_masses_is_a_scan(tmp_path):
    path = card(tmp_path / "card.txt", more=WITH_MASS)
    low, high = sdsearch.each(sdsearch.limits, path, mass=[100, 200], **QUICK)
    assert (low.name, high.mass) == ("card_100", 200)
    assert low.observed == pytest.approx(2 * high.observed, rel=1e-4)
    with pytest.raises(sdsearch.UsageError, match="same result"):
        sdsearch.check(card(path), mass=[100, 200])


def test_a_blind_result_does_not_depend_on_a_cards_count(tmp_path):
    one, other = (
        sdsearch.limits(card(tmp_path / "card.txt", count=count), asimov=True, **QUICK)
        for count in (7, 70)
    )
    assert one.observed == other.observed
    assert one.provenance.workspace_digest == other.provenance.workspace_digest


def test_a_card_without_data_needs_asimov(tmp_path):
    path = card(tmp_path / "card.txt")
    path.write_text(path.read_text().replace("bin          sr\nobservation  7\n", ""))
    assert sdsearch.limits(path, asimov=True, **QUICK).observed > 0
    with pytest.raises(sdsearch.InputError, match="no observation line"):
        sdsearch.limits(path)


@pytest.mark.parametrize("options", [{"measurement": "m"}, {"engine": "pyhf"}, {"patches": [[]]}])
def test_options_for_pyhf_are_refused(tmp_path, options):
    with pytest.raises(sdsearch.UsageError, match=f"`{next(iter(options))}"):
        sdsearch.cls(card(tmp_path / "card.txt"), **options, **QUICK)
