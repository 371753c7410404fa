"""A curling benchmark for language models: one throw, an exact simulator, and no judge."""

import importlib
from typing import Any

import lazy_loader

# __init__.pyi lists the public names. Each loads on first use, so that simulating stays quick to start.
_public, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name in ("audit", "drawing", "families", "hardening", "selection", "solver"):
        return importlib.import_module(f"{__name__}.{name}")
    return _public(name)
