import csv
import gzip
import io
import random
import re
import shutil
import tarfile
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from click.testing import CliRunner
from hepdata_validator.full_submission_validator import FullSubmissionValidator
from matplotlib.text import Text
from PIL import Image
from present import made

from sdsearch.cli.main import cli
from sdsearch.files import sha256
from sdsearch.manifest import Axis
from sdsearch.present import catalogue, gallery, likelihoods, terminal, wording
from sdsearch.results import store
from sdsearch.templates import Spectrum, StoredTemplates

ARCHIVE = Path("results/export/hepdata/submission.tar.gz")


@pytest.fixture(autouse=True)
def scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return saved(made.mass_scan(made.limit, directory=Path("workspaces")))


@pytest.fixture
def undrawn(monkeypatch):
    """For tests of an export that do not look at its figures."""
    dot = io.BytesIO()
    Image.new("1", (1, 1)).save(dot, "png")
    monkeypatch.setattr(gallery, "_files", lambda entry, formats, dpi: [dot.getvalue()])
    monkeypatch.setattr(gallery, "available_cores", lambda: 1)


def saved(results, directory="results"):
    for result in results:
        store.save(result, Path(directory))
    return results


def run(*words, status=0):
    outcome = CliRunner().invoke(cli, words, catch_exceptions=False)
    assert outcome.exit_code == status, outcome.output
    return outcome.output


def members(content=None):
    with tarfile.open(fileobj=io.BytesIO(content or ARCHIVE.read_bytes())) as archive:
        return {entry.name: archive.extractfile(entry).read() for entry in archive}


def test_plot_draws_the_chosen_mass_and_the_comparison():
    saved(made.mass_scan(made.limit, directory=Path("workspaces"), points=1))
    saved(made.mass_scan(made.limit, scale=0.9), "other")
    run("plot", "--mass", "1000", "--compare", "other", "--luminosity", "139")
    assert {path.stem for path in Path("results/plots").iterdir()} == {
        "limit_vs_mass",
        "compared_limit_vs_mass",
        "cross_section_limit_vs_mass",
        "cls_scan_mass_1000",
        "limits_test_statistic_mass_1000",
    }
    assert "Stored masses: 500, 1000, 1500" in run("plot", "--mass", "7", status=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["plot", "--boundary", "m2 = m1"], "no contour"),
        (["report", "--compare-label", "Other"], "needs --compare"),
        (["export", "--format", "csv", "--boundary", "m2 = m1"], "without --format hepdata"),
        (["export", "--format", "latex", "--axes", "m1", "m2"], "with --format latex"),
    ],
)
def test_an_option_that_would_change_no_output_is_refused(arguments, message):
    saved(made.mass_scan(made.limit))
    assert message in run(*arguments, status=2)


def test_a_comparison_needs_the_same_settings():
    saved(made.mass_scan(made.limit, settings={"cl": 0.9}), "other")
    assert "no limit curve in common" in run("plot", "--compare", "other", status=1)


@pytest.mark.parametrize("command", ["plot", "report", "export"])
def test_an_empty_directory_is_an_error(command):
    assert "no current results" in run(command, "--output-dir", "empty", status=1)


def test_a_stale_result_is_left_out_everywhere(scan):
    Path("workspaces/mass_1000.json").write_text("edited")
    assert "Run `sdsearch limits workspaces/mass_1000.json` again" in run("export")
    assert "mass_1000" not in Path("results/export/csv/limits.csv").read_text()
    assert set(members(members()["Likelihoods.tar.gz"])) == {
        "README.md",
        "mass_500.json",
        "mass_1500.json",
    }
    assert "has changed" in run("plot", "--mass", "1000")
    run("report")
    page = Path("results/report.html").read_text()
    assert ">mass_1000</td>" not in page
    assert ">mass_500</td>" in page
    assert "workspaces/mass_1000.json has changed" in page


def test_plot_deletes_the_figures_of_stale_results():
    run("plot", "--luminosity", "1")
    Path("results/plots/mine.png").touch()
    for path in Path("workspaces").iterdir():
        path.unlink()
    assert "is missing" in run("plot", status=1)
    assert [path.name for path in Path("results/plots").iterdir()] == ["mine.png"]


def test_the_submission_is_valid_and_holds_the_numbers_and_workspaces(scan, undrawn):
    odd = ["100-200", "<b>$x$", "x" * 200, "1", ""]
    saved([made.p0(name=name, upper_bound=True) for name in odd])
    saved([made.fit(odd, odd, odd, name=odd[2]), made.bayes(expected=None), made.cls()])
    saved([made.coverage(), made.interval(), made.global_p0()])
    Path("xs.toml").write_text('unit = "fb"\ntheory = [[500, 9], [1500, 1]]')
    run("export", "--cross-sections", "xs.toml")
    assert FullSubmissionValidator().validate(archive=str(ARCHIVE))
    (resource,) = next(yaml.safe_load_all(members()["submission.yaml"]))["additional_resources"]
    assert resource["type"] == "HistFactory"
    assert (
        members(members()[resource["location"]])["mass_500.json"]
        == Path("workspaces/mass_500.json").read_bytes()
    )
    table = yaml.safe_load(members()["limits.yaml"])
    assert [v["value"] for v in table["independent_variables"][0]["values"]] == [500, 1000, 1500]
    first = table["dependent_variables"][0]["values"][0]
    assert first["value"] == pytest.approx(scan[0].observed)
    assert first["errors"][0]["symerror"] == pytest.approx(scan[0].observed_error)
    assert not Path("submission.tar.gz").exists()


def test_a_blind_result_keeps_the_data_out(undrawn):
    saved(made.mass_scan(made.limit, directory=Path("workspaces"), settings={"asimov": True}))
    assert "No workspace is attached" in run("export")
    assert all(name.endswith((".yaml", ".png")) for name in members())
    run("export", "--asimov", "--format", "csv")
    assert {path.name for path in Path("results/export/csv").glob("*.csv")} == {
        "limits.asimov.csv",
        "limits_events.asimov.csv",
    }


def test_blind_templates_do_not_depend_on_the_data():
    saved([made.p0(inputs=[made.source(Path("workspaces/a.json"))], settings={"asimov": True})])
    images = []
    for count in (3, 300):
        spectrum = Spectrum(
            name="m", axis=Axis(), edges=[0, 1], backgrounds={"b": [2]}, signals=[], data=[count]
        )
        stored = StoredTemplates(spectra=[spectrum])
        Path("workspaces/templates.json").write_text(stored.model_dump_json())
        run("plot", "--asimov")
        images.append(Path("results/plots/templates.png").read_bytes())
    assert images[0] == images[1]


@pytest.mark.parametrize("edited", [Path("results/export/latex/limits.tex"), ARCHIVE])
def test_export_keeps_an_edited_file_unless_forced(edited, undrawn):
    run("export")
    original = edited.read_bytes()
    edited.write_text("mine")
    assert "--force" in run("export", status=1)
    assert edited.read_text() == "mine"
    run("export", "--force")
    assert edited.read_bytes() == original


def test_pyhf_downloads_the_likelihoods(monkeypatch, undrawn):
    from pyhf.contrib import utils

    run("export", "--format", "hepdata")
    served = SimpleNamespace(status_code=200, content=members()["Likelihoods.tar.gz"])
    monkeypatch.setattr(utils.requests, "get", lambda *_, **__: nullcontext(served))
    utils.download("https://doi.org/record", "unpacked")
    assert "pyhf cls mass_1000.json" in Path("unpacked/README.md").read_text()
    assert (
        Path("unpacked/mass_500.json").read_text() == Path("workspaces/mass_500.json").read_text()
    )


def test_files_that_unpack_to_one_name_are_both_attached():
    plain = made.source(Path("ws.json"), "1")
    Path("ws.json.gz").write_bytes(content := gzip.compress(b"2"))
    packed = plain.model_copy(update={"path": "ws.json.gz", "sha256": sha256(content)})
    results = [made.limit(inputs=[source]) for source in (plain, packed)]
    found = members(likelihoods.archive(results, likelihoods.PYHF_ROLES))
    assert (found["ws.json"], found["ws.json.gz.unpacked/ws.json"]) == (b"1", b"2")


def test_likelihoods_past_the_upload_limit_go_beside_the_submission(monkeypatch, undrawn):
    saved(
        [
            made.limit(
                inputs=[made.source(Path("big.json"), random.Random(1).randbytes(30_000).hex())]
            )
        ]
    )
    monkeypatch.setattr("sdsearch.present.hepdata.UPLOAD_LIMIT", 20_000)
    assert "beside the submission" in run("export", "--format", "hepdata")
    assert ARCHIVE.stat().st_size < 20_000
    assert "big.json" in members(ARCHIVE.with_name("Likelihoods.tar.gz").read_bytes())


@pytest.mark.parametrize("kind", ["built-blind", "sampled", "patched"])
def test_pseudo_data_are_never_called_observed(kind, capsys, undrawn):
    shutil.rmtree("results")
    results = [
        *(
            r
            for make in (made.limit, made.bayes, made.cls)
            for r in made.mass_scan(make, observations=kind)
        ),
        *(make(observations=kind) for make in (made.fit, made.interval, made.global_p0)),
    ]
    terminal.show(saved(results))
    Path("xs.toml").write_text('unit = "fb"\ntheory = [[500, 9], [1500, 1]]')
    texts = [capsys.readouterr().out, run("export", "--cross-sections", "xs.toml")]
    texts += [path.read_text() for path in Path("results/export").glob("[cl]*/*")]
    texts += [content.decode() for name, content in members().items() if name.endswith(".yaml")]
    texts += map(repr, results)
    entries = catalogue.of_scans(results) + catalogue.of_result(results[3])
    for entry in entries if kind == "built-blind" else entries[:1]:
        texts += [entry.caption, *(text.get_text() for text in entry.draw().findobj(Text))]
    assert "observed" not in " ".join(texts).lower()
    assert wording.DATA[kind] in Path("results/export/csv/limits.csv").read_text()


def test_a_table_on_several_kinds_of_data_says_which_row_is_which():
    saved([made.limit(inputs=[made.source(Path("ws.json"))], observations="sampled")])
    run("export", "--format", "csv")
    with Path("results/export/csv/limits.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    assert "Observed" not in rows[0]
    assert [row["Data"] for row in rows] == ["Pseudo-data", *["Observed"] * 3]


def test_figures_drawn_in_other_processes_are_the_same(monkeypatch):
    monkeypatch.setattr(gallery, "FIGURES_PER_PROCESS", 1)
    entries = catalogue.of_result(made.interval()) + catalogue.of_result(made.coverage())
    alone, together = (list(gallery.render(entries, ["png"], jobs, dpi=30)) for jobs in (1, 2))
    assert alone == together


def test_the_report_is_self_contained_and_escapes_names():
    attack = '"><script>alert(1)</script>'
    saved([made.interval(name=attack, poi=attack, notes=[attack])])
    run("report", "--title", attack)
    page = Path("results/report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert set(re.findall(r'(?:src|href)="(#|data:|[^"]*)', page)) == {"#", "data:"}
