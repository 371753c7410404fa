"""The compiled simulator: it jumps from event to event, and is exact in between.

A moving stone slides along a straight leg, slowing evenly. All jitted code is in this file and takes the
rules as an argument, because numba's cache does not notice edits to another file.
"""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit
from numba.core import event as numba_event

TOLERANCE = 1e-9  # Metres; equal to rules.TOLERANCE.
SAME_INSTANT = 1e-10  # Seconds. A later candidate must beat this, so rounding never reorders a tie.
NEVER = math.inf

GONE, RESTING, MOVING = range(3)
# STRUCK is no event of its own: it logs the new leg of the other stone in a CONTACT.
RELEASE, CONTACT, BAR, REBOUND, REST, OUT_SIDE, OUT_BACK, OUT_OVER, OUT_SHORT, STRUCK = range(10)
DONE, ILLEGAL, ENDLESS = range(3)


def _record(floats: str, integers: str) -> np.dtype:
    fields = [(name, "f8") for name in floats.split()] + [(name, "i8") for name in integers.split()]
    return np.dtype(fields, align=True)


# (ux, uz) is the unit heading. The leg ends at end_time in end_kind, unless a contact comes first.
STONE = _record("x z ux uz speed mass end_time bar_time", "state red end_kind")
EVENT = _record("time x z vx vz", "kind stone other")
# side, back, hog, house and bar_reach are limits for a stone's centre: its radius is already in them.
SHEET = _record(
    "side back hog house release diameter deceleration restitution parting x_max vx_max vz_min vz_max "
    "low_speed low_restitution bar_z bar_amplitude bar_rate bar_phase bar_half bar_reach "
    "bar_restitution delay",
    "low_wall bar thrown max_events",
)
Record = Any  # One element of the arrays above.


def _compiled(function: Callable[..., Any]) -> Any:
    # Nothing here allocates, so reference counting (_nrt) would only cost time.
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # No folder is writable, so each process compiles for itself.
        return njit(**options)(function)


class _Announcer(numba_event.Listener):
    """Explains the wait. numba calls it only when the cache has no compiled copy."""

    def on_start(self, event: Any) -> None:
        if event.data["dispatcher"] is play:
            print(
                "curling: compiling the simulator for first use; this takes a few seconds.", file=sys.stderr
            )

    def on_end(self, event: Any) -> None:
        pass


@_compiled
def _time_to_slide(distance: float, speed: float, sheet: Record) -> float:
    if distance <= 0:
        return 0.0
    return 2 * distance / (speed + math.sqrt(max(speed * speed - 2 * sheet.deceleration * distance, 0.0)))


@_compiled
def _ahead(stone: Record, wait: float, sheet: Record) -> tuple[float, float, float]:
    """The stone's x, z and speed after `wait` more seconds on its leg."""
    speed = max(stone.speed - sheet.deceleration * wait, 0.0)
    distance = 0.5 * (stone.speed + speed) * wait
    return stone.x + stone.ux * distance, stone.z + stone.uz * distance, speed


@_compiled
def _safe_step(gap: float, closing: float, pull: float) -> float:
    """When a gap would close, measured along today's normal, at this speed and acceleration.

    Convex bodies cannot touch sooner, so stepping by it never skips a contact, and it converges
    on one as fast as Newton's method.
    """
    if gap <= TOLERANCE:
        gap = 0.1 * TOLERANCE  # Touching without striking: creep on.
    square = closing * closing + 2 * pull * gap
    if closing > 0:
        return 2 * gap / (closing + math.sqrt(square)) if square >= 0 else NEVER
    return (math.sqrt(square) - closing) / pull if pull > 0 else NEVER


@_compiled
def _strikes(gap: float, closing: float, vx: float, vz: float, reach: float) -> bool:
    """Whether two bodies touch, and at this relative velocity would do more than graze."""
    if gap > TOLERANCE or closing <= 1e-12:
        return False
    return closing * closing * reach > (2 * gap + TOLERANCE) * (vx * vx + vz * vz)


@_compiled
def _time_to_resting(stone: Record, other: Record, sheet: Record) -> float:
    dx, dz = other.x - stone.x, other.z - stone.z
    across, along = dx * stone.uz - dz * stone.ux, dx * stone.ux + dz * stone.uz
    if abs(across) >= sheet.diameter - TOLERANCE or along <= 0:
        return NEVER
    distance = along - math.sqrt(sheet.diameter**2 - across * across)
    if 2 * sheet.deceleration * distance >= stone.speed**2:
        return NEVER
    return 0.0 if distance <= TOLERANCE else _time_to_slide(distance, stone.speed, sheet)


@_compiled
def _time_to_moving(stone: Record, other: Record, horizon: float, sheet: Record) -> float:
    wait = 0.0
    while wait < horizon:
        x, z, speed = _ahead(stone, wait, sheet)
        other_x, other_z, other_speed = _ahead(other, wait, sheet)
        distance = math.sqrt((other_x - x) ** 2 + (other_z - z) ** 2)
        nx, nz = (other_x - x) / distance, (other_z - z) / distance
        vx, vz = stone.ux * speed - other.ux * other_speed, stone.uz * speed - other.uz * other_speed
        gap, closing = distance - sheet.diameter, vx * nx + vz * nz
        if _strikes(gap, closing, vx, vz, sheet.diameter):
            return wait
        pull = sheet.deceleration * ((other.ux - stone.ux) * nx + (other.uz - stone.uz) * nz)
        wait += _safe_step(gap, closing, pull)
    return NEVER


@_compiled
def _from_bar(x: float, z: float, time: float, sheet: Record) -> tuple[float, float, float, float]:
    """A point's distance from the bar's segment, the unit normal towards it, and the bar's velocity."""
    angle = sheet.bar_rate * time + sheet.bar_phase
    dx, dz = x - sheet.bar_amplitude * math.sin(angle), z - sheet.bar_z
    dx -= min(max(dx, -sheet.bar_half), sheet.bar_half)
    distance = math.sqrt(dx * dx + dz * dz)
    return distance, dx / distance, dz / distance, sheet.bar_amplitude * sheet.bar_rate * math.cos(angle)


@_compiled
def _time_to_bar(stone: Record, now: float, sheet: Record) -> float:
    offset = stone.z - sheet.bar_z
    wait = 0.0
    if abs(offset) > sheet.bar_reach + TOLERANCE:  # Skip to the strip that the bar sweeps.
        if offset * stone.uz >= 0:
            return NEVER
        wait = _time_to_slide((abs(offset) - sheet.bar_reach) / abs(stone.uz), stone.speed, sheet)
    while now + wait < stone.end_time:
        x, z, speed = _ahead(stone, wait, sheet)
        if abs(z - sheet.bar_z) > sheet.bar_reach + TOLERANCE and (z - sheet.bar_z) * stone.uz > 0:
            break
        distance, nx, nz, bar_vx = _from_bar(x, z, now + wait, sheet)
        vx, vz = stone.ux * speed - bar_vx, stone.uz * speed
        gap, closing = distance - sheet.bar_reach, -(vx * nx + vz * nz)
        if _strikes(gap, closing, vx, vz, sheet.bar_reach):
            return wait
        braking = sheet.deceleration * (stone.ux * nx + stone.uz * nz)
        wait += _safe_step(gap, closing, braking + abs(nx) * sheet.bar_amplitude * sheet.bar_rate**2)
    return NEVER


@_compiled
def _launch(stone: Record, vx: float, vz: float, now: float, sheet: Record) -> None:
    """Start a new leg, and work out how it ends if no other stone is in the way."""
    speed = math.sqrt(vx * vx + vz * vz)
    stone.state, stone.speed = MOVING, speed
    stone.ux, stone.uz = (vx / speed, vz / speed) if speed > 0 else (0.0, 0.0)
    length = speed * speed / (2 * sheet.deceleration)
    kind, wait = REST, speed / sheet.deceleration
    if abs(stone.x + stone.ux * length) >= sheet.side - TOLERANCE and vx != 0:
        kind, length = OUT_SIDE, min((math.copysign(sheet.side, vx) - stone.x) / stone.ux, length)
    if stone.z + stone.uz * length >= sheet.back - TOLERANCE and vz > 0:
        to_back = min((sheet.back - stone.z) / stone.uz, length)
        if kind == REST or to_back < length - TOLERANCE:
            kind, length = OUT_BACK, to_back
    if kind != REST:
        wait = _time_to_slide(length, speed, sheet)
    if kind == OUT_BACK and sheet.low_wall:
        too_fast = stone.uz * (speed - sheet.deceleration * wait) > sheet.low_speed
        kind = OUT_OVER if too_fast else REBOUND
    elif kind == REST and stone.z + stone.uz * length <= sheet.hog + TOLERANCE:
        kind = OUT_SHORT
    stone.end_kind, stone.end_time = kind, now + wait
    stone.bar_time = now + _time_to_bar(stone, now, sheet) if sheet.bar else NEVER


@_compiled
def _collide(stone: Record, other: Record, now: float, sheet: Record) -> None:
    distance = math.sqrt((other.x - stone.x) ** 2 + (other.z - stone.z) ** 2)
    nx, nz = (other.x - stone.x) / distance, (other.z - stone.z) / distance
    vx, vz = stone.ux * stone.speed, stone.uz * stone.speed
    other_vx, other_vz = other.ux * other.speed, other.uz * other.speed
    closing = (vx - other_vx) * nx + (vz - other_vz) * nz
    change = closing + max(sheet.restitution * closing, sheet.parting)
    lost = change * (other.mass / (stone.mass + other.mass))
    gained = change - lost
    _launch(stone, vx - lost * nx, vz - lost * nz, now, sheet)
    _launch(other, other_vx + gained * nx, other_vz + gained * nz, now, sheet)


@_compiled
def _bounce_off_bar(stone: Record, now: float, sheet: Record) -> None:
    _, nx, nz, bar_vx = _from_bar(stone.x, stone.z, now, sheet)
    vx, vz = stone.ux * stone.speed, stone.uz * stone.speed
    closing = -((vx - bar_vx) * nx + vz * nz)
    change = closing + max(sheet.bar_restitution * closing, sheet.parting)
    _launch(stone, vx + change * nx, vz + change * nz, now, sheet)


@_compiled
def _next_event(stones: Any, now: float, release: float, sheet: Record) -> tuple[float, int, int, int]:
    """The next event's time, kind, stone and other stone. Candidates come in the order that breaks ties."""
    time, kind, first, second = release, RELEASE, -1, -1
    for i in range(len(stones)):
        if stones[i].state == MOVING and stones[i].end_time < time - SAME_INSTANT:
            time, kind, first = stones[i].end_time, stones[i].end_kind, i
    for i in range(len(stones)):
        stone = stones[i]
        if stone.state != MOVING:
            continue
        for j in range(len(stones)):
            if stones[j].state == RESTING:
                contact = now + _time_to_resting(stone, stones[j], sheet)
            elif stones[j].state == MOVING and j > i:
                contact = now + _time_to_moving(stone, stones[j], time - now, sheet)
            else:
                continue
            if contact < time - SAME_INSTANT:
                time, kind, first, second = contact, CONTACT, i, j
        if stone.bar_time < time - SAME_INSTANT:
            time, kind, first, second = stone.bar_time, BAR, i, -1
    return time, kind, first, second


@_compiled
def _note(log: Any, row: int, time: float, kind: int, stones: Any, index: int, other: int) -> int:
    if row < len(log):
        entry, stone = log[row], stones[index]
        entry.time, entry.kind, entry.stone, entry.other = time, kind, index, other
        entry.x, entry.z, entry.vx, entry.vz = (
            stone.x,
            stone.z,
            stone.ux * stone.speed,
            stone.uz * stone.speed,
        )
    return row + 1


@_compiled
def _throw(stones: Any, x: float, vx: float, vz: float, sheet: Record, log: Any) -> int:
    """Play until every stone rests. Returns the rows that the log needs, or -1 past the event limit."""
    now, release, waiting, rows = 0.0, 0.0, sheet.thrown, 0
    for _ in range(sheet.max_events):
        time, kind, i, j = _next_event(stones, now, release, sheet)
        if time == NEVER:
            return rows
        if time > now:
            for k in range(len(stones)):
                if stones[k].state == MOVING:
                    stones[k].x, stones[k].z, stones[k].speed = _ahead(stones[k], time - now, sheet)
            now = time
        if kind == RELEASE:
            i, waiting = len(stones) - waiting, waiting - 1
            release = sheet.delay if waiting else NEVER
        stone = stones[i]
        if kind == RELEASE:
            stone.x, stone.z = x, sheet.release
            _launch(stone, vx, vz, now, sheet)
        elif kind == CONTACT:
            _collide(stone, stones[j], now, sheet)
            rows = _note(log, rows, now, STRUCK, stones, j, i)
        elif kind == BAR:
            _bounce_off_bar(stone, now, sheet)
        elif kind == REBOUND:
            _launch(
                stone, stone.ux * stone.speed, -sheet.low_restitution * stone.uz * stone.speed, now, sheet
            )
        else:
            stone.state = RESTING if kind == REST else GONE
            if kind in (REST, OUT_SHORT):
                stone.speed = 0.0
        rows = _note(log, rows, now, kind, stones, i, j)
    return -1


@_compiled
def margin(stones: Any, house: float) -> int:
    """Red's points minus yellow's. At most one side scores, so this is the whole score."""
    edge = (house + TOLERANCE) ** 2
    red = yellow = NEVER  # Squared distances, to each side's nearest counting stone.
    for stone in stones:
        square = stone.x**2 + stone.z**2
        if stone.state == RESTING and square <= edge:
            red, yellow = (min(red, square), yellow) if stone.red else (red, min(yellow, square))
    beaten = max(math.sqrt(max(red, yellow)) - TOLERANCE, 0.0) ** 2
    points = 0
    for stone in stones:
        square = stone.x**2 + stone.z**2
        points += (stone.state == RESTING) & (square <= edge) & (square < beaten)
    return points if red < yellow else -points


@_compiled
def play(start: Any, stones: Any, sheets: Any, shots: Any, margins: Any, log: Any) -> tuple[int, int]:
    """Play each shot from `start`, filling `margins`. `stones` and `log` are left as the last one ends.

    Returns DONE and the rows that the log needs, or ILLEGAL or ENDLESS and the index of that shot.
    """
    sheet, rows = sheets[0], 0
    for n in range(len(shots)):
        x, vx, vz = shots[n, 0], shots[n, 1], shots[n, 2]
        if not (abs(x) <= sheet.x_max and abs(vx) <= sheet.vx_max and sheet.vz_min <= vz <= sheet.vz_max):
            return ILLEGAL, n
        for i in range(len(stones)):
            stones[i] = start[i]
        rows = _throw(stones, x, vx, vz, sheet, log)
        if rows < 0:
            return ENDLESS, n
        margins[n] = margin(stones, sheet.house)
    return DONE, rows


numba_event.register("numba:compile", _Announcer())
