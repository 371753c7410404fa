"""A curling benchmark for language models: one throw, an exact simulator, and no judge."""

import lazy_loader

# __init__.pyi lists the public names. Each loads on first use, so simulating never waits for plots or widgets.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
