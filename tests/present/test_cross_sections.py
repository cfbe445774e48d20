import math

import pytest
from present import made

from sdsearch.errors import InputError, UsageError
from sdsearch.present.cross_sections import (
    CrossSections,
    MassRange,
    excluded_masses,
    read_cross_sections,
)
from sdsearch.present.tables.cross_sections import cross_section_tables

FILE = 'luminosity = 100\nefficiency = [[1500, 0.6], [500, 0.2]]\nunit = "pb"\n'


def scan(*limits):
    return [made.limit(mass=100 * (i + 1), observed=limit) for i, limit in enumerate(limits)]


def against(*theory):
    """With these, a limit in fb equals the limit on mu."""
    return CrossSections(luminosity=10, efficiency=1, theory=list(theory))


@pytest.mark.parametrize("content", [FILE, "\ufeff" + FILE.replace("\n", "\r\n")])
def test_cross_section_is_events_over_luminosity_and_efficiency(content, tmp_path):
    (tmp_path / "xs.toml").write_bytes(content.encode())
    results = made.mass_scan(made.limit, (1000, 2000), observed=2)
    (table,) = cross_section_tables(results, read_cross_sections(tmp_path / "xs.toml"))
    inside, outside = table.columns[2].cells
    assert inside.value == pytest.approx(20 / (100_000 * 0.4))
    assert outside.value is None


def test_without_luminosity_the_signal_has_the_theory_cross_section():
    inputs = CrossSections(theory=[(100, 100), (300, 1)])
    assert inputs.scales(scan(1, 1, 1), "Mass") == pytest.approx([100, 10, 1])


def test_an_exponential_theory_is_crossed_exactly():
    inputs = against((0, math.exp(2.5)), (1000, math.exp(-7.5)))
    assert excluded_masses(scan(1, 1, 1, 1), inputs)[0] == [
        MassRange(100, pytest.approx(250), False, True)
    ]


def test_windows_and_edges():
    flat = against((0, 1), (450, 1))
    assert excluded_masses(scan(2, 0.5, 2, 0.5, 0.5), flat)[0] == [
        MassRange(pytest.approx(150), pytest.approx(250), True, True),
        MassRange(pytest.approx(350), 450, True, False),
    ]
    assert excluded_masses(scan(2, 2), flat)[0] == []
    assert excluded_masses(scan(2, 2), against((800, 1), (900, 1)))[0] is None
    row = cross_section_tables(scan(0.5, 0.5), flat)[1].text_rows()[0]
    assert row == ["Observed", "< 100", "> 200", "open-ended"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("luminosity = 1\nefficiency = 40", "efficiency: write 40 as a fraction"),
        ("luminosity = 1\nefficiency = [[1, 0.2], [2, 40]]", "efficiency, row 2: write 40"),
        ("luminosity = 1\nefficiency = [[1, 0.2], [1, 0.3]]", "each mass once"),
        ('unit = "fb"\ntheory = [[500, 12,5]]', "theory, row 1: .* decimal points"),
        ("theory = [[500, 12]]", "no unit"),
        ("lumi = 1", "lumi: unknown key.*luminosity"),
        ("self = 1", "unknown key"),
        ('luminosity = "139"', "luminosity: .*number"),
        ("luminosity = nan", "luminosity"),
        ("efficiency = 0.5", "luminosity is missing"),
        ('luminosity = 1\nunit = "fb"\ntheory = [[1, 1]]', "needs the efficiency"),
        ("mass;xsec\n500;1,2", "not valid TOML.*line 1"),
        ("format_version = 2", "Upgrade"),
    ],
)
def test_a_bad_file_is_explained(content, message, tmp_path):
    (tmp_path / "xs.toml").write_text(content)
    with pytest.raises(InputError, match=f"xs.toml: .*{message}"):
        read_cross_sections(tmp_path / "xs.toml")


def test_a_bad_option_is_a_usage_error():
    with pytest.raises(UsageError, match="luminosity"):
        read_cross_sections(luminosity=-1)
