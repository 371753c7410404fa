"""A curling benchmark for language models: one throw, an exact simulator, and no judge."""

from curling.layouts import Layout, Stone, load_layouts, save_layouts
from curling.physics import Event, Outcome, simulate, sweep
from curling.rules import GROUPS, Config, Rules, Shot

__all__ = [
    "GROUPS",
    "Config",
    "Event",
    "Layout",
    "Outcome",
    "Rules",
    "Shot",
    "Stone",
    "load_layouts",
    "save_layouts",
    "simulate",
    "sweep",
]
