"""Make pressure ends: crowded houses where red needs several points and the throw has an error."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from curling.game.layouts import Layout, Team
from curling.game.physics import sweep
from curling.game.rules import DEFAULT_RULES, GROUPS, PERTURBATIONS, Config
from curling.sets.audit import (
    CLEAR_LEAD,
    SCRIPTS,
    SCRIPT_LIMIT,
    SEVERAL_ROUTES,
    baseline_score,
    route_chances,
    spoils,
)
from curling.sets.families import Place, Rng, guard_anywhere, in_ring
from curling.sets.generator import front_to_back, is_plausible, stone_at
from curling.sets.safest import Search
from curling.sets.solver import LEAST_CHANCE, Certificate, certify
from curling.sets.throws import NUDGE, RANDOM_THROWS, survey_throws
