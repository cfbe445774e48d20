"""Trees as analyses keep them: many files, a tree for each systematic, lists, and on servers."""

import re
import shutil
import threading
import tracemalloc
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from sdsearch.errors import InputError
from sdsearch.execution import progress
from sdsearch.generate.readers import events, rootfiles

uproot = pytest.importorskip("uproot")
awkward = pytest.importorskip("awkward")

EDGES = [0, 100, 200, 400]
CUTS = {"CR": "nb == 0", "SR": "nb >= 2 or (nb == 1 and met / 2 > 60)"}


def table(seed, count=300):
    rng = np.random.default_rng(seed)
    return {
        "met": rng.uniform(0, 400, count).astype(np.float32),
        "nb": rng.integers(0, 4, count, np.int32),
        "w": rng.uniform(0.5, 1.5, count),
        "sf": rng.uniform(1, 1.2, count),
    }


def write(path, **trees):
    Path(path).parent.mkdir(exist_ok=True)
    with uproot.recreate(path) as file:
        for name, columns in trees.items():
            tree = file.mktree(name, {key: column.dtype for key, column in columns.items()})
            for part in np.array_split(np.arange(len(columns["met"])), 3):
                tree.extend({key: column[part] for key, column in columns.items()})


def by_hand(tables, weight=lambda t: t["w"], shift=1.0):
    """The signal region's yields."""
    t = {key: np.concatenate([part[key] for part in tables]) for key in tables[0]}
    met = t["met"].astype(float) * shift
    kept = (t["nb"] >= 2) | ((t["nb"] == 1) & (met > 120))
    return pytest.approx(np.histogram(met[kept], EDGES, weights=weight(t)[kept])[0], rel=1e-6)


def config(**background):
    roles = {"CR": "control", "SR": "signal"}
    return {
        "blind": True,
        "observable": {"column": "met"},
        "regions": {n: {"role": r, "cuts": CUTS[n], "edges": EDGES} for n, r in roles.items()},
        "backgrounds": {"top": {"weight": "w"} | background},
    }


@pytest.fixture
def analysis(make, monkeypatch):
    """Two backgrounds of two files each, with two tree systematics. Pieces are 64 events."""
    monkeypatch.setattr(events, "MOST_EVENTS", 64)
    trees = ["nominal", "JES_up", "JES_down", "JER_up", "JER_down"]
    made = {}
    for sample in ("top", "wjets"):
        for part in "ab":
            own = {f"{sample}_{tree}": table(len(made) * 9 + i) for i, tree in enumerate(trees)}
            write(f"mc/{sample}_{part}.root", **own)
            for name, columns in own.items():
                made.setdefault(name, []).append(columns)
    return made, config() | {
        "defaults": {"file": "mc/{sample}_*.root", "tree": "{sample}_nominal", "weight": "w"},
        "backgrounds": {"top": {}, "W": {"sample": "wjets", "weight": ["w", "1 + nb / 10"]}},
        "systematics": {
            "jets": {
                "names": ["JES", "JER"],
                "modifier": "histosys",
                "samples": "*",
                "up": {"tree": "{sample}_{systematic}_up"},
                "down": {"tree": "{sample}_{systematic}_down"},
            },
            "sf": {"modifier": "histosys", "samples": "!top", "up": {"weight": "{nominal} * sf"}},
            "scale": {
                "modifier": "histosys",
                "samples": "t*",
                "regions": "S?",
                "up": {"replace": {"met": "1.1 * met"}},
            },
        },
    }


def test_placeholders_wildcards_and_expressions(make, analysis):
    trees, settings = analysis
    spec = make(settings)[1]
    top, w = spec.modifiers("SR", "top"), spec.modifiers("SR", "W")
    assert [name for name, _ in top] == ["JES", "JER", "scale", "staterror_SR"]
    assert [name for name, _ in w] == ["JES", "JER", "sf", "staterror_SR"]
    assert ("scale", "histosys") not in spec.modifiers("CR", "top")
    assert spec.sample("SR", "top")["data"] == by_hand(trees["top_nominal"])
    assert top["JER", "histosys"]["lo_data"] == by_hand(trees["top_JER_down"])
    assert top["scale", "histosys"]["hi_data"] == by_hand(trees["top_nominal"], shift=1.1)
    varied = by_hand(trees["wjets_nominal"], lambda t: t["w"] * (1 + t["nb"] / 10) * t["sf"])
    assert w["sf", "histosys"]["hi_data"] == varied


def test_each_file_and_tree_is_read_once(make, analysis, monkeypatch):
    uses, opened, pieces = Counter(), uproot.open, rootfiles.Tree.pieces
    monkeypatch.setattr(uproot, "open", lambda f, **k: uses.update([*f]) or opened(f, **k))
    monkeypatch.setattr(
        rootfiles.Tree, "pieces", lambda t, *rest: uses.update([t.label]) or pieces(t, *rest)
    )
    make(analysis[1])
    assert list(uses.values()) == [1] * (4 + 4 * 5)


def test_progress_reaches_a_log(make, analysis, monkeypatch, capsys):
    monkeypatch.setattr(progress, "BAR_AFTER", 0)
    monkeypatch.setattr(progress, "LINE_EVERY", 0)
    make(analysis[1], progress=True)
    assert re.search(r"2 of 4 files, .* left.* 64 of 300 events", capsys.readouterr().err)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("defaults.file", "mc/{sample}_x*.root", r"backgrounds.top.*no file matches 'mc/top_x"),
        ("systematics.jets.names", ["JSE"], r"JSE, for top.*no tree 'top_JSE_\w+'. Did you"),
        (
            "systematics.scale.up",
            {"replace": {"MET": "x"}},
            "holds MET, so replace changes nothing",
        ),
        ("systematics.sf.samples", "!Z*", r"sf.samples: there is no sample 'Z\*'"),
        (
            "backgrounds.W.weight",
            "w / nb",
            r"backgrounds.W, in region CR.*'w / nb' is inf in event",
        ),
        ("regions.SR.cuts", "nb > 1 or mt > 2", "region SR.*no branch 'mt'. Did you mean 'met'"),
    ],
)
def test_errors_name_the_place(make, analysis, key, value, message):
    with pytest.raises(InputError, match=message):
        make(analysis[1], overrides={key: value})


@pytest.mark.parametrize("kind", ["tree", "rntuple"])
def test_rntuples_and_elements_of_lists(make, monkeypatch, kind):
    monkeypatch.setattr(events, "MOST_EVENTS", 64)
    parts = [table(seed) for seed in (1, 2)]
    lists = [{"jets": awkward.unflatten(np.repeat(t["sf"], t["nb"]), t["nb"])} for t in parts]
    first, second = (t | more for t, more in zip(parts, lists, strict=True))
    with uproot.recreate("my_file.root") as file:
        (file.mktree if kind == "tree" else file.mkrntuple)("t", first).extend(second)
    Path("my_file.root").rename("my:file.root")
    assert make(config(file="my:file.root"))[1].sample("SR", "top")["data"] == by_hand(parts)
    spec = make(config(file="my:file.root", weight="where(nb > 1, jets[1], 1)"))[1]
    assert spec.sample("SR", "top")["data"] == by_hand(
        parts, lambda t: np.where(t["nb"] > 1, t["sf"], 1)
    )
    with pytest.raises(InputError, match=r"'jets\[1\]' is nan"):
        make(config(file="my:file.root", weight="jets[1]"))
    with pytest.raises(InputError, match="one element of a list"):
        make(config(file="my:file.root", weight="jets"))


@pytest.mark.parametrize("suffix", [".root", ".npz", ".csv"])
def test_memory_does_not_grow_with_the_events(make, monkeypatch, suffix):
    monkeypatch.setattr(events, "MOST_EVENTS", 2000)
    block, peaks = table(1, 2000), []
    for repeats in (1, 20, 100):
        if suffix == ".root":
            with uproot.recreate("e.root", compression=None) as file:
                tree = file.mktree("t", {key: column.dtype for key, column in block.items()})
                for _ in range(repeats):
                    tree.extend(block)
        elif suffix == ".npz":
            np.savez("e.npz", **{key: np.tile(column, repeats) for key, column in block.items()})
        else:
            rows = "".join(",".join(map(str, r)) + "\n" for r in zip(*block.values(), strict=True))
            Path("e.csv").write_text(",".join(block) + "\n" + rows * repeats)
        shutil.rmtree("out", ignore_errors=True)
        tracemalloc.start()
        spec = make(config(file=f"e{suffix}", scale=1 / repeats))[1]
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert spec.sample("SR", "top")["data"] == by_hand([block])
    # The further events, if they were all held, would take 2.5 MB.
    assert peaks[2] - peaks[1] < 0.6e6 and peaks[2] < 10e6


class Ranges(BaseHTTPRequestHandler):
    """Serves the working directory, with the byte ranges that remote reading asks for."""

    def do_GET(self):
        path = Path(self.path.lstrip("/"))
        if not path.is_file():
            return self.send_error(404)
        content = path.read_bytes()
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        content = content[int(asked[1]) : int(asked[2]) + 1] if asked else content
        self.send_response(206 if asked else 200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content * (self.command == "GET"))

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


def test_urls(make, tmp_path):
    pytest.importorskip("aiohttp")
    parts = [table(seed) for seed in (1, 2, 3)]
    write("a.root", t=parts[0])
    np.savez("b.npz", **parts[1])
    write("c.root", t=parts[2])
    with ThreadingHTTPServer(("127.0.0.1", 0), Ranges) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}"
            files = [f"{url}/a.root", f"{url}/b.npz", f"file://{tmp_path}/c*.root"]
            assert make(config(file=files))[1].sample("SR", "top")["data"] == by_hand(parts)
            with pytest.raises(InputError, match=r"/gone\.root: cannot read it.*Check the address"):
                make(config(file=f"{url}/gone.root"))
        finally:
            server.shutdown()
