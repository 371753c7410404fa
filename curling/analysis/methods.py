"""The sentences with which a paper can describe each analysis."""

from curling.analysis.diagnosis import PHASE_DRAWS, PHASES, SAMPLES, SWITCH_DRAWS
from curling.analysis.grid import FLIP
from curling.game.physics import DRAWS
from curling.solver import NUDGE
from labkit import stats

METHODS = {
    "repeats": "Repeats are averaged within a case.",
    "rates": f"The layout is the cluster. {stats.METHODS['rates']}",
    "differences": stats.METHODS["differences"],
    "holm": stats.METHODS["holm"],
    "ranks": "Two models take separate ranks only if the corrected p of their difference is below 0.05.",
    "missing": (
        "Rates are over the answered cases, and a pair with a missing case is left out of a switch's effect. "
        "Two models are called different only if the difference holds both when every missing case is scored "
        "against it and when every one is scored in its favour."
    ),
    "mean": (
        "The mean of models weights each model and variant alike, and leaves baselines out. It is taken "
        "within each layout, so its interval is over layouts and treats the models as fixed."
    ),
    "interactions": (
        "Interactions are tested on the ratio scale, by the delta method on the log ratio of ratios with "
        "layout-clustered errors and half a layout of wins added to each rate."
    ),
    "attempts": (
        "The share won within so many attempts weights every case alike, and is the Kaplan-Meier estimate "
        "where a later reply is missing."
    ),
    "adaptation": (
        "Adaptation was measured by replaying each throw with one switch reversed, in both directions."
    ),
    "wall_timing": f"Timing was measured by replaying each throw at {PHASES} other phases of the wall.",
    "noise": (
        f"Rescoring with noise played each throw {SAMPLES} times with normal errors (seed 0; standard "
        f"deviations {NUDGE[0]} m in x, {NUDGE[1]} m/s in vx and {NUDGE[2]} m/s in vz)."
    ),
    "draws": (
        f"Under a release error, a replay uses the first {SWITCH_DRAWS} of the errors for a switch and the "
        f"first {PHASE_DRAWS} for a phase."
    ),
    "causes": "A loss is blamed on a switch only if the same throw wins with that switch off.",
    "chance": (
        f"Under a release error, a case's value is the throw's chance of winning over {DRAWS:,} fixed "
        "quasi-random normal errors. The ceiling is the score of the best throws that the solver found."
    ),
    "confidence": (
        "Stated chances are compared with true ones case by case: the bias as a paired difference, and the "
        "absolute error as a rate. Spearman's correlation has a jackknife interval over layouts on Fisher's "
        "z. A switch counts as making a throw worse if it cuts the true chance "
        f"by at least {100 * FLIP:g} points."
    ),
}
