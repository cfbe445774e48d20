import json
import shutil
from pathlib import Path

import pytest
from present import made

from sdsearch import files
from sdsearch.errors import InputError
from sdsearch.present.figures import style
from sdsearch.results import store
from sdsearch.results.base import InputFile
from sdsearch.results.identity import identity
from sdsearch.settings import Settings

KINDS = [
    made.limit,
    made.cls,
    made.p0,
    made.global_p0,
    made.interval,
    made.coverage,
    made.bayes,
    made.fit,
]


@pytest.mark.parametrize("make", KINDS)
def test_a_result_comes_back_as_it_was_saved(make, tmp_path):
    result = make(name="a/../b $é")
    assert store.save(result, tmp_path).parent == tmp_path / result.command
    assert store.load(tmp_path) == store.StoredResults([result], [])


def test_a_document_keeps_each_histogram_on_one_line():
    result = made.limit(points=2)
    text = store.document([result])
    assert json.loads(text) == {"schema_version": 1, "results": [result.model_dump(mode="json")]}
    assert json.dumps(result.scan[0].q_b.values) in text


def questions():
    here, there, built = (made.source(Path(f)) for f in ("ws.json", "a/ws.json", "b/mass_5.json"))
    patch, other_patch = (made.source(Path(f), role="patch") for f in ("p.json", "a/p.json"))
    like_measurement = made.source(Path("search.json"), role="patch")
    like_two = made.source(Path("p+p.json"), role="patch")
    settings = {
        "asymptotics": {"calctype": "asymptotics"},
        "pyhf": {"engine": "pyhf"},
        "asimov": {"asimov": True},
        "asimov.control+A+B": {"asimov": True, "control_regions": ("B", "A")},
        "asimov.inject1": {"asimov": True, "inject": 1},
        "cl90": {"cl": 0.9},
        "fix+a_1+b_0.5": {"fix": {"b": 0.5, "a": 1}},
    }
    patchset = made.source(Path("grid.json"), role="patchset")
    card = made.source(Path("card.txt"), role="datacard")
    member = here.model_copy(update={"member": "A/ws.json"})
    piped = InputFile(role="workspace", path="", sha256="ab" * 32)
    return {
        **{
            f"limits/ws.{k}": made.limit(name="ws", inputs=[here], settings=v)
            for k, v in settings.items()
        },
        "limits/ws": made.limit(name="ws", inputs=[here]),
        "limits/ws.in-a": made.limit(name="a_ws", inputs=[there]),
        "limits/ws.in-ws.json+A": made.limit(name="ws", inputs=[member]),
        "limits/mass_5.in-b": made.limit(name="mass_5", mass=5, inputs=[built]),
        "limits/ws.poi+p": made.limit(name="ws+p", inputs=[here], poi="p"),
        "limits/ws.measurement+search": made.limit(name="ws+search", inputs=[here]),
        "limits/ws+search": made.limit(name="ws+search", inputs=[here, like_measurement]),
        "limits/ws+p.measurement+search.poi+p": made.limit(
            name="ws+p+search+p", inputs=[here, patch], poi="p"
        ),
        "limits/ws+p+p": made.limit(name="ws+p+p", inputs=[here, patch, patch]),
        "limits/ws+p+p.patch-p+p.json": made.limit(name="ws+p+p", inputs=[here, like_two]),
        "limits/ws+p+p.patch1-in-a": made.limit(name="ws+p+p", inputs=[here, other_patch, patch]),
        "limits/ws+p+p.patch2-in-a": made.limit(name="ws+p+p", inputs=[here, patch, other_patch]),
        "limits/ws+p": made.limit(name="ws+p", inputs=[here, patch]),
        "limits/ws+p.patch-in-a": made.limit(name="ws+p", inputs=[here, other_patch]),
        "limits/m1.grid": made.limit(name="m1", inputs=[here, patchset], point={"m": 1}),
        "limits/card.txt.mass125": made.limit(name="card", inputs=[card], mass=125),
        "limits/stdin.abababab": made.limit(name="stdin", inputs=[piped]),
        "cls/ws": made.cls(inputs=[here]),
        "cls/ws.poi2": made.cls(inputs=[here], test_poi=2),
        "bayes/ws": made.bayes(inputs=[here]),
        "bayes/ws.log-uniform": made.bayes(inputs=[here], prior="log-uniform"),
    }


@pytest.mark.parametrize("order", [1, -1])
def test_a_name_follows_from_the_question_alone(order, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, result in 2 * list(questions().items())[::order]:
        assert store.save(result, "results") == Path(f"results/{name}.json")
    stored = store.load("results")
    assert (len(stored.current), stored.stale, stored.skipped) == (len(questions()), [], [])
    captions = {(r.command, style.heading(r)) for r in stored.current}
    assert len(captions) == len(stored.current)


def test_accuracy_and_the_working_directory_are_no_part_of_a_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = made.source(tmp_path / "a/ws.json")
    first = store.save(made.limit(inputs=[source]), "out/nominal").resolve()
    monkeypatch.chdir("a")
    again = made.limit(inputs=[source], settings={"seed": 2, "toys": 9, "sampling": "plain"})
    assert store.save(again, "../out/nominal").resolve() == first
    assert first.name == "ws.in-a.json"


def test_a_new_setting_names_results_by_itself():
    class Later(Settings):
        smear_by: tuple[float, ...] = ()

    result = made.limit()
    provenance = result.provenance.model_copy(update={"settings": Later(smear_by=(2, 1))})
    known = identity(result.model_copy(update={"provenance": provenance}))
    assert known.stem.endswith(".smear-by+1+2")
    assert known.series.phrases == ["smear by 1, 2"]


def test_a_file_named_like_a_variant_is_not_taken_for_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blind = made.limit(inputs=[made.source(Path("ws.json"))], settings={"asimov": True})
    lookalike = made.limit(inputs=[made.source(Path("ws.asimov.json"))])
    assert identity(blind).stem != identity(lookalike).stem


def test_a_result_is_stale_while_its_input_differs(tmp_path):
    workspace = tmp_path / "ws.json"
    store.save(made.limit(inputs=[made.source(workspace, "1")]), tmp_path)
    workspace.write_text("2")
    assert not store.load(tmp_path).current
    assert store.load(tmp_path).stale[0].reason.endswith("ws.json has changed")
    workspace.unlink()
    assert "missing" in store.load(tmp_path).stale[0].reason
    workspace.write_text("1")
    assert len(store.load(tmp_path).current) == 1


def test_a_moved_project_stays_current(tmp_path):
    store.save(made.limit(inputs=[made.source(tmp_path / "a/w/ws.json")]), tmp_path / "a/results")
    shutil.move(tmp_path / "a", tmp_path / "b")
    assert len(store.load(tmp_path / "b/results").current) == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:200],
        lambda text: "[]",
        lambda text: "[" * 100_000,
        lambda text: text.replace('"signal_yield": 10.0', '"signal_yield": NaN'),
        lambda text: text.replace('"limits"', "[]"),
    ],
)
def test_a_damaged_or_foreign_file_is_named_kept_and_passed_over(damage, tmp_path):
    path = store.save(made.limit(), tmp_path)
    path.write_text(content := damage(path.read_text()))
    assert store.load(tmp_path).skipped[0].startswith(f"Left out {path}: ")
    beside = path.with_suffix(".new.json")
    assert [store.save(made.limit(width=w), tmp_path) for w in (1, 2)] == [beside, beside]
    assert store.load(tmp_path).current == [made.limit(width=2)]
    assert path.read_text() == content
    path.unlink()
    assert store.save(made.limit(), tmp_path) == path
    assert not beside.exists()


def test_a_copy_of_a_result_is_not_shown_twice(tmp_path):
    path = store.save(made.limit(), tmp_path)
    shutil.copy(path, path.with_name("a_backup.json"))
    store.save(made.limit(width=2), tmp_path)
    stored = store.load(tmp_path)
    assert stored.current == [made.limit(width=2)]
    assert "a_backup.json, which answers the same question" in stored.skipped[0]


def test_a_newer_file_is_neither_read_nor_replaced(tmp_path):
    (path := store.save(made.limit(), tmp_path)).write_text('{"schema_version": 2}')
    with pytest.raises(InputError, match="Upgrade sdsearch"):
        store.load(tmp_path)
    assert store.save(made.limit(), tmp_path) != path


@pytest.mark.parametrize("writes", [1, 2])
def test_a_run_that_dies_between_two_writes_leaves_no_file_that_looks_edited(
    writes, tmp_path, monkeypatch
):
    path, done = store.save(made.limit(), tmp_path), []

    def write(*arguments):
        done.append(files.write_atomic(*arguments))
        if len(done) == writes:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("sdsearch.writer.write_atomic", write)
        store.save(made.limit(width=2), tmp_path)
    assert store.save(made.limit(width=3), tmp_path) == path


def test_another_program_s_schema_version_stops_nothing(tmp_path):
    store.save(made.limit(), tmp_path).with_name("mine.json").write_text(
        '{"schema_version": 2, "title": "notes"}'
    )
    stored = store.load(tmp_path)
    assert stored.current == [made.limit()] and "holds no results" in stored.skipped[0]


def test_a_list_of_results_is_saved_one_by_one(tmp_path):
    paths = store.save([made.limit(), [made.cls()]], tmp_path)
    assert [store.read(path) for path in paths] == [[made.limit()], [made.cls()]]
