import re
from importlib.resources import files

import pytest
from click.testing import CliRunner

from sdsearch.cli.main import cli


@pytest.fixture
def build(tmp_path):
    """Builds the example search from few events, and gives its directory."""

    def run(*options):
        text = (files("sdsearch.generate") / "example.toml").read_text(encoding="utf-8")
        config, folder = tmp_path / "search.toml", tmp_path / "workspaces"
        config.write_text(
            re.sub(r"(?m)^events = [\d_]+", "events = 20_000", text), encoding="utf-8"
        )
        arguments = ["build-workspaces", "--config", str(config), "--output-dir", str(folder)]
        result = CliRunner().invoke(cli, [*arguments, *options])
        assert result.exit_code == 0, result.output
        return folder

    return run
