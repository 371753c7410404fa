"""`curling.solver` is another name for `curling.sets.solver`."""

import sys

from curling.sets import solver

sys.modules[__name__] = solver
