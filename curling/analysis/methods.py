"""The sentences with which a paper can describe each analysis."""

from curling.analysis.effects import FLIP
from curling.analysis.replay import PHASE_DRAWS, PHASES, SAMPLES, SWITCH_DRAWS
from curling.game.physics import DRAWS
from curling.sets.throws import NUDGE
from labkit import stats

METHODS = {
    "rates": f"Repeats are averaged within a case, and the layout is the cluster. {stats.METHODS['rates']}",
    "differences": stats.METHODS["differences"],
    "holm": stats.METHODS["holm"],
    "missing": (
        "Rates are over the answered cases, and a pair with a missing case is left out of a switch's effect. "
        "Two models are called different only if the difference holds both when every missing case is scored "
        "against it and when every one is scored in its favour."
    ),
    "mean": (
        "The mean of models weights each model and variant alike. It is taken within each layout, so its "
        "interval is over layouts and treats the models as fixed."
    ),
    "interactions": (
        "Interactions are tested on the ratio scale, by the delta method on the log ratio of ratios with "
        "layout-clustered errors and half a layout of wins added to each rate."
    ),
    "adaptation": (
        "Adaptation was measured by replaying each throw with one switch reversed, in both directions."
    ),
    "wall_timing": f"Timing was measured by replaying each throw at {PHASES} other phases of the wall.",
    "noise": (
        f"Rescoring with noise played each throw {SAMPLES} times with normal errors (seed 0; standard "
        f"deviations {NUDGE[0]} m in x, {NUDGE[1]} m/s in vx and {NUDGE[2]} m/s in vz)."
    ),
    "causes": "A loss is blamed on a switch only if the same throw wins with that switch off.",
    "chance": (
        f"Under a release error, a case's value is the throw's chance of winning over {DRAWS:,} fixed "
        f"quasi-random errors. Replays use the first {SWITCH_DRAWS} of them for a switch and the first "
        f"{PHASE_DRAWS} for a phase, and any rescoring noise is added to the release error."
    ),
    "confidence": (
        "Stated chances are compared with true ones case by case. Spearman's correlation has a jackknife "
        "interval over layouts on Fisher's z. A switch counts as making a throw worse if it cuts the true "
        f"chance by at least {100 * FLIP:g} points."
    ),
}
