import pytest


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr("labkit.call.FIRST_WAIT", 0.001)
