import codecs
import json
import subprocess
import sys

import numpy as np
import pyhf
import pytest
from builders import load
from formats.specs import BKG, edited, modifier, put, refusal, sample, save, valid

from sdsearch.formats.workspace.reading import build_model

ACCENTED = json.loads(json.dumps(valid()).replace('"SR"', '"région: [signal) 1"'))
TEXT = json.dumps(ACCENTED, indent=2, ensure_ascii=False)


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + TEXT.encode(),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("  ", "\t").encode() + b"\n\n",
        json.dumps(ACCENTED, sort_keys=True).encode(),
        TEXT.replace("200.0", "2e2").replace("207", "207.0").encode(),
        TEXT.replace("n: [", r"n\u003a [").encode(),
    ],
    ids=["bom", "crlf", "tabs", "sorted", "numbers", "escapes"],
)
def test_files_as_people_save_them_read_the_same(tmp_path, content):
    path = tmp_path / "mon analyse é.json"
    path.write_bytes(content)
    workspace = load(path)
    assert (workspace.spec, workspace.digest) == (ACCENTED, load(ACCENTED).digest)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n "a": [1,\n ]}', "line 2, column 9: a trailing comma"),
        ('{"a": 1,}', "line 1, column 8: a trailing comma"),
        ('{"a": 1\n "b": 2}', "line 2, column 2: not valid JSON: expecting ',' delimiter"),
        ('{"a": 1 // why\n}', "JSON has no comments"),
        ("{'a': 1}", "straight double quotes"),
        ('{"a": None}', "Write null"),
        ('{"a": .5}', "Write it as 0.5"),
        ('{"a": [1', "ends early"),
        (" \n", "it is empty"),
        ("<Combination>", "pyhf xml2json"),
        ('{"a": ' + "1" * 5000 + "}", "thousands of digits"),
        ("[" * 10**6, "nested too deeply"),
        ("[]", "pass it with `patches`"),
        ("3", "found 3"),
        (
            TEXT.replace('"hi": 1.1', '"hi": 1.1, "hi": 1.2'),
            "line 50, column 28: the key 'hi' is repeated",
        ),
        (TEXT.replace('"fakes"', r'"\ud800"'), "valid Unicode"),
    ],
    ids=range(16),
)
def test_syntax_slips_name_the_place_and_remedy(tmp_path, text, message):
    path = tmp_path / "w.json"
    path.write_text(text, encoding="utf-8")
    assert refusal(path).startswith(f"{path}: ")
    assert message in refusal(path)


def test_other_encodings_and_missing_files(tmp_path):
    for encoding in ("utf-16", "utf-16-le", "latin-1"):
        (tmp_path / "w.json").write_text(TEXT, encoding=encoding)
        assert "Save it as UTF-8" in refusal(tmp_path / "w.json")
    assert "cannot read it" in refusal(tmp_path / "absent.json")
    assert "it is a directory" in refusal(tmp_path)


def test_brackets_in_names_are_not_nesting():
    assert load(edited(put(f"{BKG}/name", "[" * 200))).digest


def test_objects_in_memory_are_accepted_and_left_alone():
    expected = load(valid())
    theirs = pyhf.Workspace(valid())
    assert load(theirs, poi="k_top", blind=True).digest != expected.digest
    assert dict(theirs) == valid()
    assert load(edited(put(f"{BKG}/data", np.array([20, 9])))).digest == expected.digest
    assert "it holds a set" in refusal(edited(put(f"{BKG}/data", {1})))


def test_the_digest_is_stable_and_follows_every_number():
    assert (
        load(valid()).digest == "644737ec2eb7d96a7b80779f478161e003b324187b3c410bf680a3f6dc8ded6a"
    )
    paths = [f"{BKG}/data/0", f"{BKG}/modifiers/1/data/hi", "/observations/1/data/0"]
    paths += ["/measurements/0/config/parameters/0/sigmas/0"]
    assert len({load(edited(put(path, 1.25))).digest for path in paths}) == len(paths)


def test_loading_imports_neither_pyhf_nor_jsonschema(tmp_path):
    code = (
        "import sys; from sdsearch.formats.load import load; load(sys.argv[1]);"
        "assert not {'pyhf', 'jsonschema', 'scipy', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, save(tmp_path / "w.json", valid())], check=True)


def wide(bins, *modifiers):
    samples = [sample("s", [1.0] * bins, modifier("mu", "normfactor"))]
    return {
        "channels": [{"name": "c", "samples": [*samples, sample("b", [9.0] * bins, *modifiers)]}],
        "observations": [{"name": "c", "data": [9] * bins}],
        "measurements": [{"name": "m", "config": {"poi": "mu", "parameters": []}}],
        "version": "1.0.0",
    }


def test_two_thousand_bins_and_five_hundred_systematics_load():
    templates = {"hi_data": [10] * 2000, "lo_data": [8] * 2000}
    systematics = [modifier(f"s{i}", "histosys", templates) for i in range(500)]
    spec = wide(2000, *systematics, modifier("mc", "staterror", [1] * 2000))
    assert len(build_model(load(spec).spec).names) == 2501


def test_limits_are_refused_quickly(tmp_path, monkeypatch):
    assert "limit of 10,000 bins" in refusal(wide(10_001))
    factors = [modifier(name, "shapefactor") for name in "abc"]
    assert "21,001 parameters are beyond the limit" in refusal(wide(7000, *factors))
    monkeypatch.setattr("sdsearch.files.MAX_BYTES", 100)
    assert "larger than the limit" in refusal(save(tmp_path / "w.json", valid()))
