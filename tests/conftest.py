import gc
import os
import signal

import pytest
from loopback import Server

os.environ.setdefault("MPLBACKEND", "Agg")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # An idle thread of numpy's spins on the other worker's core.
gc.set_threshold(100_000, 20, 100)  # With so many libraries loaded, each collection is slow.
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job would ignore it.

# These start first, so that neither worker is left with a long file while the other has finished.
SLOWEST = ["notebooks", "lab_widgets", "faults", "selection", "prediction", "report", "probe_report"]


def pytest_collection_modifyitems(items):
    places = {f"test_{name}.py": place for place, name in enumerate(SLOWEST)}
    items.sort(key=lambda item: places.get(item.path.name, len(places)))
    gc.freeze()  # The libraries are loaded by now, and need never be searched for garbage.


@pytest.fixture(autouse=True)
def no_real_accounts(monkeypatch):
    """A developer's own keys and endpoints must never be used by a test."""
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL")):
            monkeypatch.delenv(name)


@pytest.fixture
def tmp_path(tmp_path_factory):
    """A folder that is not named after the test, whose words would be found in any message with a path."""
    return tmp_path_factory.mktemp("t")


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


@pytest.fixture
def unsaved(monkeypatch):
    """A report's figures are made but not laid out or saved, which is most of its time."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *arguments, **options: None)
    monkeypatch.setattr("matplotlib.layout_engine.ConstrainedLayoutEngine.execute", lambda *arguments: None)


@pytest.fixture
def undrawn(monkeypatch):
    """A report has its tables and methods, but leaves out every figure as one that it cannot draw."""
    from mathprobe.plots import CannotDrawError

    def refuse(*arguments, **options):
        raise CannotDrawError("this test needs no figure")

    monkeypatch.setattr("matplotlib.figure.Figure.__init__", refuse)


@pytest.fixture
def draws(monkeypatch):
    """Call it to lower the number of draws behind the probe's noise floors and bands, which are slow."""
    return lambda count: monkeypatch.setattr("mathprobe.analysis.calibration.DRAWS", count)
