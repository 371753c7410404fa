"""The maths probe: is a model as sure of an option alone (a noul) as among the others (a choice)?"""

import importlib
from typing import Any

from labkit.files import InputError
from labkit.models import Model
from mathprobe.analysis import accuracy, findings, lift, noul_sums, per_problem, usage
from mathprobe.calibration import abstention, calibration_scores, reliability
from mathprobe.effects import form_effects, position_effects
from mathprobe.experiment import estimate_cost, run
from mathprobe.generator import generate_items
from mathprobe.items import load_items, options, save_items
from mathprobe.report import write_report
from mathprobe.rescaling import recalibration
from mathprobe.results import load_results, published_results, recorded_results
from mathprobe.upstream import run_config
from mathprobe.variants import vary

__all__ = [
    "InputError",
    "Model",
    "abstention",
    "accuracy",
    "calibration_scores",
    "estimate_cost",
    "findings",
    "form_effects",
    "generate_items",
    "lift",
    "load_items",
    "load_results",
    "noul_sums",
    "options",
    "per_problem",
    "position_effects",
    "published_results",
    "recalibration",
    "recorded_results",
    "reliability",
    "run",
    "run_config",
    "save_items",
    "usage",
    "vary",
    "write_report",
]


def __getattr__(name: str) -> Any:
    # Plotting takes a second to import, which a run should not wait for.
    if name == "plots":
        return importlib.import_module("mathprobe.plots")
    raise AttributeError(f"module 'mathprobe' has no attribute {name!r}")
