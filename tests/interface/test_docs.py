import re
from pathlib import Path

import pytest
from builders import WORKSPACES

ROOT = Path(__file__).parents[2]


def test_the_python_page_runs(tmp_path, monkeypatch, capsys):
    (tmp_path / "workspaces").symlink_to(WORKSPACES)
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"), re.S
    ):
        exec(block, names)
    assert (tmp_path / "scan.pdf").exists()
    assert len(capsys.readouterr().out.splitlines()) == 1 + 22
    assert 0 < names["observed"] < names["band"][2]


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
