import json
import shutil

import numpy as np
import pytest
from builders import WORKSPACES, assert_within, counting, normsys, problem, save
from scipy.stats import poisson

import sdsearch
from sdsearch.frequentist.joint import JointToys


def test_identical_masses_have_a_trials_factor_of_one():
    spec = counting(6, 12, normsys("a", 1.2, 0.8))
    result, local = sdsearch.global_p0([spec, spec, spec]), sdsearch.p0(spec)
    assert result.trials_factor == 1
    assert_within(result.p0, np.hypot(result.p0_error, local.p0_error), local.p0)


def test_the_global_p0_reaches_six_sigma():
    specs = [counting(3, n, channel=f"SR{i}") for i, n in enumerate([2, 20, 4, 9])]
    result = sdsearch.global_p0(specs)
    assert result.p0_error <= 0.01 * result.p0
    assert_within(result.p0 / poisson.sf(19, 3), result.p0_error / poisson.sf(19, 3), 4)
    assert result.local[3].p0 == pytest.approx(poisson.sf(8, 3), rel=0.2)


def test_weighted_and_plain_toys_agree_on_nested_regions(tmp_path):
    folder = shutil.copytree(WORKSPACES, tmp_path / "workspaces")
    files = [folder / f"mass_{mass}.json" for mass in (500, 1100, 2000)]
    for path in files:
        spec = json.loads(path.read_text())
        spec["observations"][1]["data"][0] += 9
        save(path, spec)
    ours, plain = (
        sdsearch.global_p0(files, sampling=s, precision=0.02) for s in ("weighted", "plain")
    )
    assert_within(ours.p0, np.hypot(ours.p0_error, plain.p0_error), plain.p0)
    assert ours.toys < plain.toys / 3


def test_independent_masses_multiply():
    specs = [counting(3, n, channel=f"SR{i}") for i, n in enumerate([2, 8, 4, 3, 5])]
    result = sdsearch.global_p0(specs)
    assert_within(result.p0, result.p0_error, 1 - poisson.cdf(7, 3) ** 5)
    assert result.most_significant == result.local[1].name


@pytest.mark.parametrize("options", [{}, {"mc_stat": "poisson", "uniform": "IV"}])
def test_nested_regions_see_one_experiment(tmp_path, options):
    folder = WORKSPACES
    if options:
        sdsearch.build_workspaces(output_dir=(folder := tmp_path), **options)
    cases = [problem(folder / f"mass_{mass}.json") for mass in (500, 900, 1000, 2000)]
    toys = JointToys(cases)
    seen = [data for _, _, data in toys.seen(toys.draw(20_000, np.random.default_rng(0)))]
    control, signal = (
        np.array(
            [data[:, case.model.bins[name].start] for case, data in zip(cases, seen, strict=True)]
        )
        for name in ("CR", "SR")
    )
    assert (control == control[0]).all()
    assert (np.diff(signal, axis=0) <= 0).all()
    assert (signal[1] == signal[2]).all()  # Both are m > 800.
    assert np.corrcoef(signal)[0, 3] == pytest.approx(
        (signal[3].mean() / signal[0].mean()) ** 0.5, abs=0.03
    )
    lumi = cases[0].model.n_bins + cases[0].model.constraints.parameters.tolist().index(
        cases[0].model.names.index("lumi")
    )
    assert (seen[0][:, lumi] == seen[3][:, lumi]).all()
    assert seen[0][:, lumi].std() == pytest.approx(0.03, rel=0.03)


def test_the_example_scan_has_a_trials_factor_between_one_and_its_masses():
    result = sdsearch.global_p0(workspace_dir=WORKSPACES, toys=5000)
    assert len(result.local) == 22
    assert 1 < result.trials_factor < 22


def count_edit(spec):
    spec["observations"][1]["data"] = [400]


def control_edit(spec):
    spec["observations"][0]["data"][0] += 1


def constraint_edit(spec):
    spec["measurements"][0]["config"]["parameters"].append({"name": "II", "bounds": [[-2, 2]]})


def region_edit(spec):
    spec["channels"].append(
        {"name": "VR", "samples": [{"name": "A", "data": [5], "modifiers": []}]}
    )
    spec["observations"].append({"name": "VR", "data": [4]})


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (count_edit, "observed counts.*mass_2000.json.*contradict"),
        (control_edit, "observed counts.*'CR'.*contradict"),
        (constraint_edit, "'II' has other bounds or another constraint"),
        (region_edit, "'VR' was added"),
    ],
)
def test_edits_that_leave_a_joint_toy_undefined_are_refused(tmp_path, edit, reason):
    folder = shutil.copytree(WORKSPACES, tmp_path / "workspaces")
    spec = json.loads((folder / "mass_2000.json").read_text())
    edit(spec)
    save(folder / "mass_2000.json", spec)
    with pytest.raises(sdsearch.InputError, match=reason):
        sdsearch.global_p0(workspace_dir=folder, toys=100)
