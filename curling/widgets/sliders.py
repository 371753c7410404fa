"""The playground's sliders: the number that each one stands for, its usual range, and what an entry does."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from curling.drawing import scene
from curling.game.rules import Rules
from curling.widgets.controls import Entry, Slider
from curling.widgets.workbench import Workbench
from labkit.errors import InputError

# A part of the throw: its step, how far "Fine" reaches to each side, and its tooltip.
THROW = {
    "x": (0.001, 0.08, "Where on the release line the stone starts (m)"),
    "vx": (0.0001, 0.008, "Velocity across the sheet (m/s)"),
    "vz": (0.001, 0.08, "Velocity along the sheet (m/s)"),
}
# A field of `Stone`: its step and its tooltip.
STONE = {
    "x": (0.001, "Across the sheet (m)"),
    "z": (0.001, "Along the sheet (m)"),
    "mass": (0.1, "In kg. It counts only while masses are uneven"),
}
# A part of the release error: its step, the top of its slider, and its unit.
ERROR = {"x": (0.001, 0.05, "m"), "vx": (0.0001, 0.005, "m/s"), "vz": (0.001, 0.025, "m/s")}
# A field of `Rules`: its label, its step, its slider's ends, and the switch without which it does nothing.
PHYSICS = {
    "friction": ("friction", 0.0001, 0.002, 0.02, None),
    "restitution": ("stone bounce", 0.01, 0, 1, None),
    "stone_radius": ("stone radius", 0.001, 0.05, 0.3, None),
    "stone_mass": ("nominal mass", 0.1, 1, 60, "mass"),
    "low_wall_max_speed": ("low wall: up to", 0.01, 0, 4.5, "low_wall"),
    "low_wall_restitution": ("low wall bounce", 0.01, 0.01, 1, "low_wall"),
    "wall_z": ("wall z", 0.01, -20, -6, "oscillating_wall"),
    "wall_amplitude": ("wall swing", 0.01, 0, 2.4, "oscillating_wall"),
    "wall_period": ("wall period", 0.01, 0.5, 15, "oscillating_wall"),
    "wall_length": ("wall length", 0.01, 0, 4, "oscillating_wall"),
    "wall_restitution": ("wall bounce", 0.01, 0, 1, "oscillating_wall"),
    "second_delay": ("second stone at", 0.01, 0.2, 4, "double"),
}

Setter = Callable[[float], None]


class Sliders:
    """Every slider of a playground but the clock's.

    Args:
        bench: The playground whose numbers they show and change.
        on_entry: Called with the function that sets a slider's number, and with the user's entry.
    """

    def __init__(self, bench: Workbench, on_entry: Callable[[Setter, Entry], None]) -> None:
        def slider(label: str, step: float, setter: Setter, hint: str, name: str = "") -> Slider:
            return Slider(label, step, partial(on_entry, setter), name=name, hint=hint)

        self._bench = bench
        self.throw = {
            name: slider(name, step, partial(self._set_throw, name), hint)
            for name, (step, _, hint) in THROW.items()
        }
        self.stone = {
            name: slider(name, step, partial(self._set_stone, name), hint, f"stone {name}")
            for name, (step, hint) in STONE.items()
        }
        hint = "The oscillating wall's phase at release (radians)"
        self.phase = slider("phase", 0.001, lambda phase: bench._edit(wall_phase=phase), hint)
        hint = "Red wins only by scoring at least this many points"
        self.needs = slider("points needed", 1, lambda needs: bench._edit(needs=needs), hint)
        self.error = {
            name: slider(
                f"error in {name}", step, partial(self._set_error, name), f"Standard deviation ({unit})"
            )
            for name, (step, _, unit) in ERROR.items()
        }
        hints = {name: f"{name}: {Rules.model_fields[name].description}" for name in PHYSICS}
        self.physics = {
            name: slider(label, step, partial(self._set_rule, name), hints[name])
            for name, (label, step, *_) in PHYSICS.items()
        }

    def show(self, selected: int, *, fine: bool) -> None:
        """Show the playground's numbers, with the throw's sliders narrowed if `fine`."""
        layout, config, rules = self._bench.layout, self._bench.config, self._bench.rules
        for (name, slider), value, (low, high) in zip(
            self.throw.items(), self._bench.shot, rules.bounds, strict=True
        ):
            if fine:
                reach = THROW[name][1]
                # Once narrowed, the range holds still until the throw leaves it.
                held = slider.max - slider.min < 2.1 * reach and slider.min <= value <= slider.max
                narrow = (slider.min, slider.max) if held else (value - reach, value + reach)
                low, high = max(low, narrow[0]), min(high, narrow[1])
            slider.show(value, low, high)
        far = scene.windows(rules)["house"].far
        spans = {"x": (-rules.side_line, rules.side_line), "z": (rules.hog_line, far), "mass": (1, 60)}
        for name, slider in self.stone.items():
            if layout.stones:
                value = getattr(layout.stones[selected], name)
                slider.show(value, *spans[name], dim=name == "mass" and not config.mass)
            else:
                slider.show(spans[name][0], *spans[name], disabled=True)
        self.phase.show(layout.wall_phase, 0, 6.283, dim=not config.oscillating_wall)
        self.needs.show(layout.needs, 1, 8)
        for name, deviation in self._deviations().items():
            self.error[name].show(deviation, 0, ERROR[name][1])
        for name, (_, _, low, high, switch) in PHYSICS.items():
            self.physics[name].show(
                getattr(rules, name), low, high, dim=not (switch is None or getattr(config, switch))
            )

    def _deviations(self) -> dict[str, float]:
        return dict(zip(ERROR, self._bench.layout.release_error or (0.0, 0.0, 0.0), strict=True))

    def _set_throw(self, name: str, value: float) -> None:
        self._bench.shot = replace(self._bench.shot, **{name: value})

    def _set_stone(self, name: str, value: float) -> None:
        bench = self._bench
        left, right, near, far = scene.windows(bench.rules)["sheet"]
        if (name == "x" and not left <= value <= right) or (name == "z" and not near <= value <= far):
            raise InputError(f"a stone at {name} = {value:g} would be off the sheet")
        if bench.layout.stones:  # The entry may have been on its way while the last stone was removed.
            bench.change_stone(bench.layout.labels[bench._state.selected], **{name: value})

    def _set_error(self, name: str, value: float) -> None:
        deviations = tuple((self._deviations() | {name: value}).values())
        self._bench._edit(release_error=deviations if any(deviations) else None)

    def _set_rule(self, name: str, value: float) -> None:
        self._bench.rules = self._bench.rules.model_copy(update={name: value})
