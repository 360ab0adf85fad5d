import pytest

from prmdb.settings.common import Settings


@pytest.fixture
def budget(monkeypatch):
    """Sets the bytes that the work may take, below what `memory` would allow."""
    return lambda size: monkeypatch.setattr(Settings, "budget", size)
