import copy
import random
import re

import numpy as np
import pyhf
import pytest

from sdsearch.errors import InputError
from sdsearch.generate.config import load_recipe


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("yield = 900", "yeild = 900", r"backgrounds.A.yeild: unknown key. Did you mean 'yield'"),
        ("slope =", "slop =", r"C.shape.slop: unknown key. Did you mean 'slope'"),
        ('up = "+1%"', 'up = {histgram = "h"}', r"effects\[1\].up.histgram: .* 'histogram'"),
        ("[observable]", "[observable]\nseed = 3", "move it above the first"),
        ('"histosys"', '"histsys"', r"III.modifier: cannot be 'histsys'. Did you mean 'histosys'"),
        ('up = "+1%"', "up = 1.01", r"effects\[1\].up: .* percentage"),
        ('down = "-30%"', 'down = "-100%"', "above -100%"),
        ('up = "+25%"', 'up = "+125%"', "Give down"),
        ('"A", "B", "signal"', '"A", "signl"', r"I.samples: .* Did you mean 'signal'"),
        ('"C", regions = "SR"', '"C", regions = "CR"', "two effects act on C in CR"),
        ("yield = 900", 'yield = "900"', "without quotes"),
        ("yield = 900", "yield = nan", r"backgrounds.A.yield"),
        ("yield = 900", "", "a shape needs a yield"),
        ("yield = 900", 'yield = 900\nfile = "a.csv"', "mixes kinds"),
        ("yield = 900", "yield = 900,5", r"line \d+"),
        ("mean = 150", 'mean = "M"', "only the signal"),
        ("mean = 150, ", "", "exactly these parameters"),
        ("sigma = 50", "sigma = 0", "backgrounds.B, .* must be positive"),
        ("[60, 120]", "[120, 60]", "region CR .* do not increase"),
        ("[60, 120]", "[60, 450]", "region SR at mass 500: it overlaps CR"),
        ('"M - 100"', '"mass / 2"', "formula"),
        ("[500, 1000, 2000]", "[500, 500.0]", "twice"),
        ("[500, 1000, 2000]", "[]", "List masses"),
        ("[500, 1000, 2000]", "{start = 1, stop = 1e9, step = 1}", "1 to 1000 masses"),
        ("[500, 1000, 2000]", "{start = 1, stop = 9, stp = 1}", "Did you mean 'step'"),
        ("[500, 1000, 2000]", "[" * 5000, "nested too deeply"),
        ("format_version = 1", "format_version = 2", "Upgrade"),
        ('"beta_A"', '"mu"', "taken"),
        ('"beta_A"', '"staterror_CR"', "Rename"),
    ],
    ids=lambda text: text[:25],
)
def test_errors_name_the_file_the_key_and_the_remedy(build, small, tmp_path, old, new, message):
    assert old in small
    with pytest.raises(InputError, match=rf"search\.toml: .*{message}"):
        build(small.replace(old, new))
    assert not (tmp_path / "out").exists()


def test_a_config_as_windows_saves_it(build, small, tmp_path):
    clean = build(small)
    assert build("\ufeff" + small.replace("\n", "\r\n")) == clean
    (tmp_path / "wide.toml").write_text(small, encoding="utf-16")
    with pytest.raises(InputError, match="Save it as UTF-8"):
        load_recipe(tmp_path / "wide.toml")


def test_names_may_have_spaces_and_accents(build, small):
    text = small.replace("backgrounds.B", 'backgrounds."tt̄ é"').replace('"B"', '"tt̄ é"')
    assert "tt̄ é" in pyhf.Workspace(build(text)[500]).samples


def test_mutated_configs_give_a_workspace_or_a_clear_error(build, small):
    text = re.sub("#.*", "", small).replace("20_000", "200").replace("500, 1000, 2000", "1000")
    tokens = [*re.finditer(r'"[^"]*"|-?[\d.]*\d|\[[^\[\]\n]*,[^\[\]\n]*\]|\w+ = .*', text)]
    tokens += re.finditer(r'"[^"]*"|-?[\d.]*\d|\{[^{}]*\}', text)
    values = '0 -1 1e-300 1e299 -1e299 inf true [] {} "" "M" "A" "SR" "0%" [[1]] 1979-05-27'
    rng, built = random.Random(1), 0
    for _ in range(200):
        token = rng.choice(tokens)
        new = rng.choice(["", *values.split()])
        try:
            (spec,) = build(text[: token.start()] + new + text[token.end() :]).values()
        except InputError:
            continue
        pyhf.Workspace(spec)
        built += 1
    assert built > 5


def test_mutated_ntuple_configs_give_files_or_a_clear_error(make):
    rng = np.random.default_rng(1)
    np.savez("e.npz", x=rng.uniform(0, 4, 200), y=rng.uniform(0, 4, 200), w=rng.normal(1, 1, 200))
    axes = [{"column": "x", "edges": [0, 2, 4]}, {"column": "y", "edges": [2, 3, 4]}]
    varied = {"modifier": "histosys", "samples": "*", "smooth": 1, "split": True, "prune": "1%"}
    whole = {
        "blind": "signal",
        "observable": {"column": "x", "range": [0, 4]},
        "grid": {"coordinates": ["a", "b"], "points": [{"a": 1, "b": 2}, {"a": 2, "b": 2}]},
        "regions": {
            "CR": {"role": "control", "cuts": ["y < 1"], "edges": [0, 2, 4], "overflow": True},
            "VR": {"role": "validation", "cuts": "y > 1 or x > 3"},
            "SR": {"role": "signal", "axes": axes},
        },
        "defaults": {"file": ["e.npz"], "weight": "w"},
        "data": {"file": "e.npz"},
        "backgrounds": {"b": {"normfactor": {"name": "k", "regions": "*R"}, "sample": "s"}},
        "signal": {"scale": "{a}", "regions": ["SR"], "per_region": {"SR": {"cuts": "x > 0"}}},
        "systematics": {
            "s": varied | {"names": ["s1"], "up": {"replace": {"x": "1.1 * x"}}, "down": "-5%"},
            "t": {"modifier": "normsys", "samples": "b", "envelope": [{"weight": "{nominal} * y"}]},
        },
        "groups": {"g": "s*"},
        "order": ["b"],
    }
    values = [None, 0, -1, 2.5, True, False, [], {}, "", "M", "*", "!*", "x", "SR", "{a}", "1 / 0"]
    values += ["5%", "{sample}", "discovery", "signal", [0, 1], ["x", "x"], [{}], {"x": "y"}, axes]

    def places(table):
        for key, value in table.items() if isinstance(table, dict) else enumerate(table):
            yield table, key
            yield from places(value) if isinstance(value, dict | list) else ()

    choice, built = random.Random(1).choice, 0
    for _ in range(300):
        config = copy.deepcopy(whole)
        table, key = choice(list(places(config)))
        table[key] = copy.deepcopy(choice(values))
        try:
            spec = make(config)[1]
        except InputError:
            continue
        built += bool(pyhf.Workspace(spec).channels)
    assert built > 10
