import gc
import os

import pytest
from loopback import Server

os.environ.setdefault("MPLBACKEND", "Agg")
gc.set_threshold(100_000, 20, 100)  # With so many libraries loaded, each collection is slow.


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


@pytest.fixture(scope="session")
def baseline_results(tmp_path_factory):
    """All 480 cases for three baselines. Shared, so never change it."""
    import curling

    models = ["baseline/solver", "baseline/blind", "baseline/draw"]
    return curling.run(models, tmp_path_factory.mktemp("baselines"), progress=False)
