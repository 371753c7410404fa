"""`curling.families` is another name for `curling.sets.families`."""

import sys

from curling.sets import families

sys.modules[__name__] = families
