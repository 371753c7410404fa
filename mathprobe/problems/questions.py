"""These names are in `items` now."""

from mathprobe.problems import items

CHINESE = items.CHINESE
CHOICE = items.CHOICE
WORDINGS = items.WORDINGS
Sample = items.Sample
has_standard_wording = items.has_standard_wording
make_sample = items.make_sample
noul_name = items.noul_name
