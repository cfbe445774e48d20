import doctest
import functools
import inspect
import pydoc
import re
import subprocess
import sys

import numpy as np
import pyhf
import pytest
from builders import EXAMPLE, WORKSPACES, counting, modifier, normsys, sample, workspace
from formats.test_patches import BACKGROUND, patchset
from interface import stub

import sdsearch
from sdsearch.cli.main import COMMANDS, cli
from sdsearch.errors import command_line
from sdsearch.present import publish
from sdsearch.settings import Settings

PUBLIC = [getattr(sdsearch, name) for name in sdsearch.__all__]
FUNCTIONS = {each.__name__: each for each in PUBLIC if inspect.isfunction(each)}
SPEC = counting(9.0, 7, normsys("a", 1.3, 0.8))
QUICK = {"calctype": "asymptotics"}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_has_an_example_that_runs(name, tmp_path, monkeypatch):
    (tmp_path / "workspaces").symlink_to(WORKSPACES)
    monkeypatch.chdir(tmp_path)
    text = FUNCTIONS[name].__doc__
    example = doctest.DocTestParser().get_doctest(text, {"sdsearch": sdsearch}, name, None, None)
    outcome = doctest.DocTestRunner().run(example)
    assert (outcome.failed, outcome.attempted > 0) == (0, True)


def test_the_stub_for_editors_is_up_to_date():
    assert stub.PATH.read_text("utf-8") == stub.stub(), "Run python tests/interface/stub.py"


def test_help_shows_keywords_types_and_defaults():
    text = pydoc.render_doc(sdsearch.limits)
    for part in ("toys: int | None = None", "cl: float = 0.95", "precision=0.01: The relative"):
        assert part in text
    assert "patches: Sequence[Any] = ()" in text and "ForwardRef" not in text


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name.replace("_", "-") in COMMANDS])
def test_a_command_has_the_options_of_its_function(name):
    python = inspect.signature(FUNCTIONS[name]).parameters
    flags = {parameter.name for parameter in cli.get_command(None, name.replace("_", "-")).params}
    only_python = {"source", "sources", "data", "store", "progress", "session", "chain_dir"}
    assert python.keys() - only_python <= flags


@pytest.mark.parametrize(
    "function", [*FUNCTIONS.values(), publish.plot, publish.report, publish.export]
)
def test_every_keyword_is_in_the_signature_and_the_docstring(function):
    for name, parameter in inspect.signature(function).parameters.items():
        assert parameter.kind != parameter.VAR_KEYWORD
        assert re.search(rf"^    {name}[=:]", function.__doc__, re.MULTILINE), name


def test_notes_name_keywords_in_python_and_flags_on_the_command_line():
    spec = SPEC | {"measurements": [SPEC["measurements"][0] | {"name": name} for name in "ab"]}
    for outcome in (sdsearch.cls(spec, **QUICK), sdsearch.load(spec), *sdsearch.check(spec)):
        assert outcome.notes[0].endswith("See `measurement`.")
    with command_line():
        assert sdsearch.cls(spec, **QUICK).notes[0].endswith("See --measurement.")


def test_the_imports_of_the_docs_work_in_a_new_interpreter():
    code = "import sdsearch; sdsearch.results.store.save; import sdsearch.plots"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_loaded_model_evaluates_as_pyhf_does_and_serves_any_analysis():
    model, theirs = sdsearch.load(SPEC), pyhf.Workspace(SPEC)
    pdf = theirs.model()
    data = theirs.data(pdf)
    rise = model.nll({"mu": 2.0, "a": -0.4}) - model.nll()
    point = [{"mu": 2.0, "a": -0.4}[name] for name in pdf.config.par_names]
    start = pdf.config.suggested_init()
    assert rise == pytest.approx(pdf.logpdf(start, data)[0] - pdf.logpdf(point, data)[0])
    (yields,) = model.yields({"mu": 2.0, "a": -0.4}).values()
    assert yields == pytest.approx(pdf.expected_actualdata(point))
    assert sdsearch.limits(model, **QUICK) == sdsearch.limits(SPEC, **QUICK)
    assert sdsearch.load(None, 1000, workspace_dir=WORKSPACES) == sdsearch.load(EXAMPLE)
    assert len(repr(model)) < 100
    for values in ([1, 2], {"mu": "x"}, {"mu": [1, 2]}, {"nu": 1}, {1: 1}):
        with pytest.raises(sdsearch.UsageError):
            model.nll(values)


def test_a_model_that_was_loaded_blind_stays_blind():
    model = sdsearch.load(EXAMPLE, asimov=True)
    for call in (model.nll, lambda: sdsearch.cls(model)):
        with pytest.raises(sdsearch.UsageError, match="loaded blind"):
            call()
    with pytest.raises(sdsearch.InputError, match="dropped on loading"):
        sdsearch.cls(model, asimov=True, control_regions="CR")


@pytest.mark.parametrize(
    ("analysis", "options"),
    [
        (sdsearch.limits, QUICK),
        (sdsearch.cls, {"toys": 300, "inject": 0}),
        (sdsearch.p0, {"toys": 300, "inject": 1.5, "seed": 4}),
        (sdsearch.fit, {"toys": 0, "fix": {"a": 0.5}}),
    ],
)
def test_the_settings_of_a_result_reproduce_it(analysis, options):
    result = analysis(SPEC, **options)
    assert result.provenance.settings.asimov == ("inject" in options)
    assert analysis(SPEC, **result.provenance.settings.model_dump()) == result
    assert Settings.model_validate_json(result.provenance.settings.model_dump_json())


def test_a_held_parameter_acts_as_one_fixed_in_the_file():
    fixed = counting(9.0, 7, normsys("a", 1.3, 0.8))
    fixed["measurements"][0]["config"]["parameters"] += [{"name": "a", "inits": [1], "fixed": True}]
    held = sdsearch.limits(SPEC, fix="a=1", **QUICK)
    assert held.observed == sdsearch.limits(fixed, **QUICK).observed
    assert held.observed < 0.9 * sdsearch.limits(SPEC, **QUICK).observed


def test_a_loaded_model_takes_another_poi():
    samples = [sample(name, 2.0, modifier(name, "normfactor")) for name in ("mu", "k")]
    spec = workspace({"c": [*samples, sample("b", 5.0)]}, {"c": 6})
    options = {"poi": "k", "fix": {"mu": 0}, **QUICK}
    assert sdsearch.cls(sdsearch.load(spec), **options) == sdsearch.cls(spec, **options)


def test_natural_arguments_are_accepted():
    plain = sdsearch.limits(EXAMPLE, scan=10, cl=0.9, **QUICK)
    for options in (
        {"source": EXAMPLE, "scan": np.int64(10), "cl": np.float64(0.9), "toys": None},
        {"mass": "1000", "workspace_dir": WORKSPACES, "scan": "10", "cl": "0.9"},
    ):
        assert sdsearch.limits(**options, **QUICK) == plain
    assert len(sdsearch.limits(SPEC, scan=np.linspace(1, 20, 5), **QUICK).scan) == 5
    theirs = pyhf.PatchSet(patchset())
    point = sdsearch.load(pyhf.Workspace(BACKGROUND), patchset=theirs, points="p_300_60")
    for patches in (theirs["p_300_60"], [theirs["p_300_60"]], theirs["p_300_60"].patch):
        assert sdsearch.load(BACKGROUND, patches=patches).digest == point.digest
    masses = sdsearch.each(
        sdsearch.cls, mass=np.array([600, 500]), workspace_dir=WORKSPACES, **QUICK
    )
    assert [result.mass for result in masses] == [500, 600]


@pytest.mark.parametrize(
    ("analysis", "options", "message"),
    [
        (sdsearch.limits, {"cl": 95}, "`cl`: "),
        (sdsearch.limits, {"ntoys": 5}, "Did you mean 'toys'?"),
        (sdsearch.limits, {"scan": 2.5}, "`scan`: "),
        (sdsearch.limits, {"scan": [1, -2, 3]}, "`scan`: "),
        (sdsearch.limits, {"calctype": "asymptotic"}, "'toybased' or 'asymptotics'"),
        (sdsearch.limits, {"toys": 9, "precision": 0.1}, "`precision` has no effect"),
        (sdsearch.limits, {"toys_b": 9, **QUICK}, '`toys_b` has no effect with `calctype="asym'),
        (sdsearch.cls, {"toys": 9, "sampling": "weighted"}, "with a fixed number of toys"),
        (sdsearch.cls, {"toys": 9, **QUICK}, "`toys` has no effect"),
        (sdsearch.p0, {"precision": 0.1, "toys_b": 5}, "`precision` has no effect"),
        (sdsearch.p0, {"toys": 9, "toys_b": 5}, "`toys` has no effect"),
        (sdsearch.fit, {"toys": 0, "seed": 4}, "`seed` has no effect"),
        (sdsearch.fit, {"asimov": True, "seed": 4}, "`seed` has no effect"),
        (sdsearch.bayes, {"toys": 0, "scheduler": "unused"}, "`scheduler` has no effect"),
        (sdsearch.limits, {"session": "mine"}, "`session` is for sdsearch.each"),
        (sdsearch.limits, {"session": 0}, "`session` is for sdsearch.each"),
        (sdsearch.limits, {"inject": 1, "asimov": False}, "`inject` needs `asimov=True`"),
        (sdsearch.limits, {"fix": {"mu": 1}}, "it is the POI"),
        (sdsearch.limits, {"fix": {"A": 1}}, "Did you mean 'a'?"),
        (sdsearch.limits, {"fix": ["a"]}, "NAME=VALUE"),
        (sdsearch.limits, {"fix": {"a": np.nan}}, "finite"),
        (sdsearch.fit, {"fix": {"mu": -1}}, "outside the bounds [0, "),
        (sdsearch.limits, {"mass": 1000}, "`mass`"),
        (sdsearch.limits, {"workspace_dir": "other"}, "`workspace_dir` has no effect"),
        (sdsearch.limits, {"source": [SPEC, SPEC]}, "sdsearch.each"),
        (sdsearch.limits, {"source": 1000}, "For a mass, use `mass`"),
        (sdsearch.limits, {"source": '{"a": 1}'}, "json.loads"),
        (sdsearch.limits, {"source": WORKSPACES}, "use `workspace_dir`"),
        (sdsearch.cls, {"data": 1.0}, "Give any option by its keyword"),
        (sdsearch.cls, {"test_poi": [1, 2]}, "`test_poi`: "),
        (sdsearch.p0, {"cl": 0.9}, "p0 has no use for `cl`"),
        (sdsearch.fit, {"engine": "pyhf"}, "fit has no use for `engine`"),
        (sdsearch.coverage, {"true_poi": -1.0}, "`true_poi`: "),
    ],
)
def test_a_slip_is_explained_in_pythons_terms(analysis, options, message):
    with pytest.raises(sdsearch.SdsearchError) as caught:
        analysis(**{"source": SPEC} | options)
    assert message in str(caught.value)
    assert "--" not in str(caught.value)


def test_an_option_that_serves_another_needs_it():
    with pytest.raises(sdsearch.UsageError, match="`force=True` needs `output`"):
        sdsearch.combine([SPEC, SPEC], force=True)
    results = list(
        sdsearch.each(sdsearch.limits, mass=[500, 600], workspace_dir=WORKSPACES, **QUICK)
    )
    for plot in (sdsearch.plots.plot_limits, sdsearch.plots.plot_contour):
        with pytest.raises(sdsearch.UsageError, match="`compare_label` needs `compare`"):
            plot(results, compare_label="Other")


def test_a_key_of_the_config_cannot_be_given_two_values(tmp_path):
    with pytest.raises(sdsearch.UsageError, match="`seed` and `overrides` give seed different"):
        sdsearch.build_workspaces(None, tmp_path, seed=2, overrides={"seed": 3})


@pytest.mark.parametrize("options", [{"toys": 0}, {"asimov": True}])
def test_a_fit_without_toys_replays_and_reads_like_a_dict(options):
    fit = sdsearch.fit(SPEC, **options)
    parameters = fit.parameters
    assert sdsearch.fit(SPEC, **fit.provenance.settings.model_dump()).parameters == parameters
    assert parameters.get("mu") is parameters["mu"]
    assert (parameters.get("nothing"), parameters.get("nothing", 1)) == (None, 1)
    assert dict(parameters.items()) == dict(parameters) == {p.name: p for p in parameters.values()}


def test_a_slip_in_hypotest_is_explained_with_pyhfs_names():
    pdf = pyhf.Workspace(SPEC).model()
    for arguments, options, name in (
        ((1.0, pdf, [7]), {}, "`pdf`"),
        (([1, 2], [7], pdf), {}, "`poi_test`"),
        ((1.0, [7], pdf), {"calctype": "toybased", "ntoys": 0}, "`ntoys`"),
    ):
        with pytest.raises(sdsearch.UsageError, match=name):
            sdsearch.hypotest(*arguments, **options)


def test_a_plot_function_converts_its_arguments_or_explains_them(tmp_path):
    plots, fit = sdsearch.plots, sdsearch.fit(SPEC, fix={"mu": 1}, toys=0)
    for call, message in (
        (lambda: plots.plot_yields(fit, "SR"), "`postfit`"),
        (lambda: plots.plot_pulls(fit, most="all"), "`most`"),
        (lambda: plots.plot_templates("workspaces"), "`spectrum`"),
        (lambda: plots.plot_profile(fit), "no free POI"),
        (lambda: plots.plot_pulls(fit, ax=None), "plot_pulls: .* It takes result, most"),
        (lambda: sdsearch.results.store.save("results", fit), "the result first"),
    ):
        with pytest.raises(sdsearch.UsageError, match=message):
            call()
    (path := tmp_path / "xs.toml").write_text("luminosity = 139.0")
    scan = sdsearch.each(sdsearch.limits, mass=[500, 600], workspace_dir=WORKSPACES, **QUICK)
    assert "[fb]" in plots.plot_cross_sections(scan, path).axes[0].get_ylabel()


@pytest.mark.parametrize(
    "options", [{"poi": "nonsense"}, {"measurement": "x"}, {"patches": [[]]}, {"mass": 5}]
)
def test_what_a_model_in_memory_cannot_honour_is_refused(options):
    pdf = pyhf.Workspace(SPEC).model()
    for source in ((pdf, [7]), (sdsearch.load(SPEC),)):
        with pytest.raises(sdsearch.SdsearchError, match=f"`{next(iter(options))}`"):
            sdsearch.cls(*source, **options, **QUICK)


def test_only_the_bounds_that_the_user_gave_a_pyhf_model_are_stated():
    pdf = pyhf.simplemodels.correlated_background([3.0], [9.0], [11.0], [8.0])
    assert not sdsearch.load(pdf, [7]).model.parameters.stated.any()
    pdf.config.param_set("mu").suggested_bounds = [(-2, 10)]
    assert sdsearch.load(pdf, data=[7]).model.parameters.bounds.tolist() == [
        [-np.inf, np.inf],
        [-2, np.inf],
    ]


def test_a_single_bin_wins_over_its_family_in_either_order():
    spec = workspace({"c": [sample("b", [2.0, 4.0], modifier("f", "shapefactor"))]}, {"c": [1, 1]})
    for values in ({"f": 1.0, "f[1]": 1.5}, {"f[1]": 1.5, "f": 1.0}):
        assert sdsearch.load(spec).yields(values)["c"].tolist() == [2, 6]


def test_each_takes_a_function_of_the_model_alone_or_a_partial():
    assert list(sdsearch.each(lambda model: model.poi, [SPEC, BACKGROUND])) == ["mu", None]
    (result,) = sdsearch.each(functools.partial(sdsearch.fit, toys=0), [BACKGROUND])
    assert result == sdsearch.fit(BACKGROUND, toys=0)


def test_a_flags_value_is_shown_as_python_writes_it():
    error = sdsearch.InputError("Use --fix mu=0 or --fix k=1.5. Add --separate 'a', or --asimov.")
    expected = "Use `fix={'mu': 0}` or `fix={'k': 1.5}`. Add `separate='a'`, or `asimov=True`."
    assert str(error) == expected
    assert "--" not in repr(sdsearch.Failure("a", error))
