from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def shared():
    """Real data whose terms keep it out of the project."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder


@pytest.fixture(autouse=True)
def wide_terminal(monkeypatch):
    """Tables wrap to the terminal, which would break the phrases that tests look for."""
    monkeypatch.setenv("COLUMNS", "200")
