import json
import shutil

import pytest
from present import made

from sdsearch.errors import InputError
from sdsearch.results import store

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
    assert store.load(tmp_path) == store.Stored([result], [])


def test_a_document_keeps_each_histogram_on_one_line():
    result = made.limit(points=2)
    text = store.document([result])
    assert json.loads(text) == {"schema_version": 1, "results": [result.model_dump(mode="json")]}
    assert json.dumps(result.scan[0].q_b.values) in text


def test_other_questions_never_replace_a_result(tmp_path):
    here, there = (made.source(tmp_path / folder / "ws.json") for folder in "ab")
    changes = [
        {"calctype": "asymptotics"},
        {"engine": "pyhf"},
        {"asimov": True},
        {"inject": 1},
        {"cl": 0.9},
    ]
    results = [made.limit(inputs=[here], settings=change) for change in [{}, *changes]]
    results += [made.limit(inputs=[there]), made.limit(inputs=[here], poi="other")]
    results += [made.cls(), made.cls(test_poi=2), made.bayes(), made.bayes(prior="log-uniform")]
    paths = [store.save(result, tmp_path) for result in results]
    assert len(set(paths)) == len(results)
    assert [path.name for path in paths[:2]] == ["mass_1000.json", "mass_1000.asymptotics.json"]
    assert [store.save(result, tmp_path) for result in results] == paths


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
def test_a_damaged_file_is_named_and_a_new_run_repairs_it(damage, tmp_path):
    path = store.save(made.limit(), tmp_path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(InputError, match=r"mass_1000.json: damaged .* Delete it"):
        store.load(tmp_path)
    store.save(made.limit(), tmp_path)
    assert store.load(tmp_path).current == [made.limit()]


def test_a_newer_file_is_neither_read_nor_replaced(tmp_path):
    store.save(made.limit(), tmp_path).write_text('{"schema_version": 2}')
    with pytest.raises(InputError, match="Upgrade sdsearch"):
        store.load(tmp_path)
    with pytest.raises(InputError, match="Upgrade sdsearch"):
        store.save(made.limit(), tmp_path)
