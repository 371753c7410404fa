"""`curling.hardening` is another name for `curling.sets.hardening`."""

import sys

from curling.sets import hardening

sys.modules[__name__] = hardening
