"""A position as an image: figures for people, and the two pictures that a model is sent."""

import lazy_loader

# Loaded on first use, because a run draws its pictures without matplotlib.
_SHEET = ["caption", "contact_sheet", "draw_house", "draw_sheet", "layout_png", "outcome_png", "to_png"]
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs={"sheet": _SHEET})
