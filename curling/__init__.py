"""A curling benchmark for language models: one throw, an exact simulator, and no judge."""

import lazy_loader

# __init__.pyi lists the public names. Each loads on first use, so that simulating stays quick to start.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
