"""`curling.audit` is another name for `curling.sets.audit`."""

import sys

from curling.sets import audit

sys.modules[__name__] = audit
