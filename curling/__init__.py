"""A curling benchmark for language models: one throw, an exact simulator, and no judge."""

from curling.layouts import Layout, Stone, load_layouts, save_layouts
from curling.physics import Event, Outcome, simulate, sweep
from curling.rules import GROUPS, Config, Rules, Shot
from curling.solver import Certificate, Solution, certify, solve

__all__ = [
    "GROUPS",
    "Certificate",
    "Config",
    "Event",
    "Layout",
    "Outcome",
    "Rules",
    "Shot",
    "Solution",
    "Stone",
    "certify",
    "load_layouts",
    "save_layouts",
    "simulate",
    "solve",
    "sweep",
]
