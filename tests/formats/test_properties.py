import json
import random
from contextlib import suppress

from builders import load, load_all
from formats.mutations import mutate
from formats.specs import assert_pyhf_agrees, valid
from formats.test_patches import BACKGROUND, patchset

from sdsearch.api.frequentist import cls
from sdsearch.errors import InputError, SdsearchError
from sdsearch.formats.load import Failure
from sdsearch.formats.summary import summarise


def mutated(seed, document):
    rng = random.Random(seed)
    for _ in range(rng.choice([1, 1, 2, 4])):
        mutate(document, rng)
    return document


def accepted(seeds, **options):
    for seed in seeds:
        (outcome,) = load_all(mutated(seed, valid()), **options)
        if isinstance(outcome, Failure):
            assert isinstance(outcome.error, InputError)
        else:
            yield outcome


def test_a_mutated_workspace_is_refused_or_pyhf_builds_it():
    workspaces = list(accepted(range(500)))
    assert 100 < len(workspaces) < 400
    for workspace in workspaces:
        assert_pyhf_agrees(workspace.spec)
        assert load(workspace.spec).digest == workspace.digest


def test_a_mutated_workspace_gives_a_cls_or_a_clear_error():
    workspaces, results = list(accepted(range(500))), []
    for workspace in workspaces:
        with suppress(SdsearchError):
            results.append(cls(workspace, calctype="asymptotics"))
    assert all(0 <= result.CLs_obs <= 1 for result in results)
    assert len(results) > len(workspaces) / 2


def test_a_mutated_workspace_can_be_summarised_blind():
    workspaces = list(accepted(range(500, 1500), need_poi=False, blind=True))
    assert len(workspaces) > 100
    assert all(summarise(workspace, {}).valid for workspace in workspaces)


def test_a_mutated_patchset_gives_points_or_clear_errors():
    kinds = set()
    for seed in range(200):
        try:
            outcomes = list(load_all(BACKGROUND, patchset=mutated(seed, patchset())))
        except InputError:
            kinds.add("refused")
            continue
        kinds |= {type(outcome).__name__ for outcome in outcomes}
    assert kinds == {"refused", "Workspace", "Failure"}


def test_damaged_text_gives_a_workspace_or_a_clear_error(tmp_path):
    rng, path, refused = random.Random(0), tmp_path / "w.json", 0
    for _ in range(500):
        content = bytearray(json.dumps(valid()).encode())
        at = rng.randrange(len(content))
        content[at : at + rng.choice([0, 1, 9])] = rng.choices(b'{}[]",:\\-e0 \xff\x00', k=1)
        path.write_bytes(content)
        (outcome,) = load_all(path)
        if isinstance(outcome, Failure):
            refused += 1
            assert str(outcome.error).startswith(str(path))
    assert refused > 300
