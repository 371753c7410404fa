"""`sweep` on one core against pymunk at 1 ms steps, and G15 against G0.

Throws: on the 30 standard layouts, from anywhere on the release line towards anywhere across the house,
with vz uniform from the weight that reaches the house to the greatest. Times are CPU time; the rounds
are interleaved and the best of each is kept. Targets: 100,000 times pymunk, and G15 at most 3 times G0.
"""

import json
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pymunk

from curling import GROUPS, Config, Layout, Rules, Shot, load_layouts, simulate, sweep

RULES = Rules()
STEP, ROUNDS, THROWS = 0.001, 7, 20_000
REFERENCE = Path(__file__).parents[1] / "tests/curling/cases/throws.jsonl"


def aimed_throws(count: int) -> np.ndarray:
    """Rows of x, vx, vz, as the module describes."""
    lightest = math.sqrt(2 * RULES.deceleration * (-RULES.release_line - RULES.house_radius))
    low, high = (-RULES.x_max, -RULES.house_radius, lightest), (RULES.x_max, RULES.house_radius, RULES.vz_max)
    shots = np.random.default_rng(0).uniform(low, high, (count, 3))
    x, aim, vz = shots.T
    shots[:, 1] = np.clip((aim - x) / -RULES.release_line * vz, -RULES.vx_max, RULES.vx_max)
    return shots


def with_pymunk(layout: Layout, shot: Iterable[float], *, joints: bool) -> list[Any]:
    """Final positions in G0. Friction and the lines are applied from Python at every step.

    With `joints`, pymunk is at its fastest: a joint gives friction in C, and Python looks every 20 steps.
    """
    x, vx, vz = shot
    radius, space, bodies = RULES.stone_radius, pymunk.Space(), []
    for place in [*((stone.x, stone.z) for stone in layout.stones), (x, RULES.release_line)]:
        body = pymunk.Body(RULES.stone_mass, math.inf)
        body.position = place
        shape = pymunk.Circle(body, radius)
        shape.elasticity = math.sqrt(RULES.restitution)  # pymunk multiplies the two shapes'.
        space.add(body, shape)
        if joints:
            ice = pymunk.PivotJoint(space.static_body, body, (0, 0), (0, 0))
            ice.max_bias, ice.max_force = 0, RULES.stone_mass * RULES.deceleration
            space.add(ice)
        bodies.append(body)
    bodies[-1].velocity = vx, vz
    in_play, moving, loss = list(bodies), True, RULES.deceleration * STEP
    while moving:
        for _ in range(20 if joints else 1):
            space.step(STEP)
        moving = False
        for body in list(in_play):
            vx, vz = body.velocity
            if (speed := math.hypot(vx, vz)) < 1e-9:
                continue
            moving = True
            if not joints:
                kept = max(1 - loss / speed, 0)
                body.velocity = vx * kept, vz * kept
            x, z = body.position
            if abs(x) >= RULES.side_line - radius or z >= RULES.back_line + radius:
                space.remove(*body.constraints, *body.shapes, body)
                in_play.remove(body)
    return [b.position if b in in_play and b.position.y > RULES.hog_line + radius else None for b in bodies]


def error(found: Iterable[Any], expected: Iterable[Any]) -> float:
    """The furthest any stone is from where it should be; infinite if only one side removed it."""
    return max(
        math.dist(a, b) if a and b else math.inf if a or b else 0
        for a, b in zip(found, expected, strict=True)
    )


def main() -> None:
    layouts, shots = load_layouts(), aimed_throws(THROWS)
    wide = np.tile([2.0, 0.1, 3.0], (THROWS, 1))  # Off the side before the hog line.
    pairs = list(zip(layouts, shots, strict=False))

    def sweeps(group: str, throws: np.ndarray) -> int:
        return sum(len(sweep(layout, GROUPS[group], throws, threads=1)) for layout in layouts)

    def steps(joints: bool) -> int:
        return len([with_pymunk(*pair, joints=joints) for pair in pairs])

    jobs: dict[str, Callable[[], int]] = {
        "a throw that touches nothing": partial(sweeps, "G0", wide),
        **{group: partial(sweeps, group, shots) for group in ("G0", "G1", "G6", "G15")},
        "pymunk, friction in Python": partial(steps, False),
        "pymunk, friction as joints": partial(steps, True),
    }
    best = dict.fromkeys(jobs, math.inf)
    for turn in range(ROUNDS):
        for name, job in jobs.items():
            if turn < 3 or not name.startswith("pymunk"):
                start = time.process_time()
                count = job()
                best[name] = min(best[name], (time.process_time() - start) / count)
    print(__doc__)
    for name, seconds in best.items():
        print(f"{name:30} {seconds * 1e6:12,.3f} µs per throw {seconds / best['G0']:12,.2f} times G0")

    print("\nEvents per throw:")
    for group in ("G0", "G15"):
        played = [simulate(layout, GROUPS[group], Shot(*shot)) for layout in layouts for shot in shots[:100]]
        kinds = Counter(event.kind for outcome in played for event in outcome.events)
        each = ", ".join(f"{kind} {count / len(played):.2f}" for kind, count in kinds.most_common())
        print(f"{group}: {kinds.total() / len(played):.2f} ({each})")

    cases = [json.loads(line) for line in REFERENCE.read_text().splitlines()]
    cases = [case for case in cases if not any(case["config"].values())]
    print(f"\nError in the final positions of the {len(cases)} G0 reference throws (stored to 1e-7 m):")
    players: dict[str, Callable[[Layout, Shot], Any]] = {
        "this simulator": lambda layout, shot: simulate(layout, Config(), shot).final,
        "pymunk, friction in Python": partial(with_pymunk, joints=False),
        "pymunk, friction as joints": partial(with_pymunk, joints=True),
    }
    for name, play in players.items():
        errors = [error(play(Layout.from_dict(c["layout"]), Shot(**c["shot"])), c["final"]) for c in cases]
        print(f"{name:30} median {np.median(errors):.1e} m, worst {max(errors):.1e} m")


if __name__ == "__main__":
    main()
