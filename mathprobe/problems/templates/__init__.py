"""The problem templates. Importing this package loads sympy.

A template draws some numbers and has two switches, so it makes four sibling problems. Each switch
is a slip: making the slip in one problem gives exactly the answer of its sibling. The four answers
are the options, whichever sibling is asked, so the options alone say nothing about which is right.
For that to hold, what a template draws must never depend on its switches.
"""

from collections.abc import Mapping, Sequence

from mathprobe.problems.templates import calculus, level_2, level_3, level_4, linear_algebra, probability
from mathprobe.problems.templates.parts import Template

TOPICS = {
    "calculus": calculus.TEMPLATES,
    "linear algebra": linear_algebra.TEMPLATES,
    "probability": probability.TEMPLATES,
}
LEVELS: dict[int, Mapping[str, Sequence[Template]]] = {
    1: TOPICS,
    2: level_2.TOPICS,
    3: level_3.TOPICS,
    4: level_4.TOPICS,
}
