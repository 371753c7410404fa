"""The maths probe: is a model as sure of an option alone (a noul) as among the others (a choice)?"""

import lazy_loader

# __init__.pyi lists the public names. Each loads on first use, so that a run does not wait for plotting.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
