from pathlib import Path

import pytest

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of published workspaces and hard cases beside the checkout, if there is one."""
    if not SHARED.is_dir():
        pytest.skip("../shared is absent")
    return SHARED
