import os

import pytest
from loopback import Server

os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture(autouse=True)
def no_real_accounts(monkeypatch):
    """A developer's own keys and endpoints must never be used by a test."""
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL")):
            monkeypatch.delenv(name)


@pytest.fixture
def server():
    with Server() as running:
        yield running
