"""`curling.selection` is another name for `curling.sets.selection`, also with `python -m`."""

import sys

from curling.sets import selection

if __name__ == "__main__":
    selection.main()
else:
    sys.modules[__name__] = selection
