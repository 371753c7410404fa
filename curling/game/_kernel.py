"""The compiled simulator: it jumps from event to event, and is exact in between.

A moving stone slides along a straight leg, slowing evenly, and keeps a plan: its next event. An event
renews only the plans that it can have changed. Sets of stones are bit masks, with one bit per stone.
In names, `wall` alone is the oscillating wall.

All jitted code is in this file and takes the rules as an argument, because numba's cache does not notice
edits to another file.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import njit
from numba.core import event as numba_event
from numba.cpython.unsafe.numbers import trailing_zeros

from labkit.console import say

TOLERANCE = 1e-9  # Metres; equal to rules.TOLERANCE.
SAME_INSTANT = 1e-10  # Seconds. Events this close are a tie, so that rounding never decides their order.
NEVER = math.inf
NOBODY, THE_WALL = -1, 63  # What a stone may plan to meet, if not another stone.

# LEG is no event that a user sees: it logs a new leg, such as that of the other stone in a CONTACT.
RELEASE, CONTACT, WALL, REBOUND, REST, OUT_SIDE, OUT_BACK, OUT_OVER, OUT_SHORT, LEG = range(10)
DONE, ILLEGAL, ENDLESS = range(3)
MARGIN, WINS, FIRST_STRUCK = range(3)  # What `play` reports of each throw.


@cache
def record(floats: str, integers: str) -> np.dtype:
    """The type of an array whose elements have these fields."""
    fields = [(name, "f8") for name in floats.split()] + [(name, "i8") for name in integers.split()]
    return np.dtype(fields, align=True)


# (ux, uz) is the unit heading. Left alone, a leg ends at end_time in end_kind or meets the wall at wall_time.
# The plan is to meet `other` at `time`; among plans for one instant, the lowest `rank` goes first.
STONE = record(
    "x z ux uz speed mass end_time wall_time wall_nx wall_nz wall_vx time", "red end_kind other rank"
)
EVENT = record("time x z vx vz deceleration", "kind stone other")
Record = Any  # One element of such an array, or the sheet, whose fields `physics._set_up` gives.


def _compiled(function: Callable[..., Any]) -> Any:
    # Nothing here allocates, so reference counting (_nrt) would only cost time.
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "forceinline": True, "_nrt": False}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # No folder is writable, so each process compiles for itself.
        return njit(**options)(function)


class _Announcer(numba_event.Listener):
    """Explains the wait. numba calls it only when the cache has no compiled copy."""

    def on_start(self, event: Any) -> None:
        if event.data["dispatcher"] is play:
            say("curling: compiling the simulator for first use (a few seconds).")

    def on_end(self, event: Any) -> None:
        pass


@_compiled
def _pop(members: int) -> tuple[int, int]:
    """A set's lowest member, and the rest."""
    return trailing_zeros(members), members & (members - 1)  # type: ignore[call-arg]


@_compiled
def _time_to_slide(distance: float, speed: float, sheet: Record) -> float:
    arrival = math.sqrt(max(speed * speed - 2 * sheet.deceleration * distance, 0.0))
    return (speed - arrival) * sheet.time_per_speed


@_compiled
def _ahead(stone: Record, wait: float, sheet: Record) -> tuple[float, float, float]:
    """The stone's x, z and speed after `wait` more seconds on its leg."""
    speed = max(stone.speed - sheet.deceleration * wait, 0.0)
    distance = 0.5 * (stone.speed + speed) * wait
    return stone.x + stone.ux * distance, stone.z + stone.uz * distance, speed


@_compiled
def _safe_step(gap: float, closing: float, pull: float) -> float:
    """When a gap would close, measured along the present normal, at this speed and acceleration.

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
def _time_to_moving(stone: Record, other: Record, horizon: float, sheet: Record) -> float:
    # Most pairs cannot meet even at their fastest approach, which shows without taking a root.
    dx, dz = other.x - stone.x, other.z - stone.z
    mine, theirs, square = dx * stone.ux + dz * stone.uz, dx * other.ux + dz * other.uz, dx * dx + dz * dz
    gain = max(sheet.deceleration * (theirs - mine) * horizon, 0.0)
    fastest = mine * stone.speed - theirs * other.speed + gain
    left = square - fastest * horizon
    if (fastest <= 0) | (left * abs(left) > square * (sheet.diameter + TOLERANCE) ** 2):
        return NEVER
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
def _time_to_wall(stone: Record, now: float, sheet: Record) -> float:
    """Also leaves on the stone the normal and the wall's velocity at that contact."""
    offset, wait = stone.z - sheet.wall_z, 0.0
    if abs(offset) > sheet.wall_reach - TOLERANCE:  # Skip to the strip that the wall sweeps.
        if offset * stone.uz >= 0:
            return NEVER
        wait = _time_to_slide(max(abs(offset) - sheet.wall_reach, 0.0) / abs(stone.uz), stone.speed, sheet)
    top_speed, half = sheet.wall_amplitude * sheet.wall_rate, sheet.wall_length / 2
    while now + wait < stone.end_time:
        x, z, speed = _ahead(stone, wait, sheet)
        dz = z - sheet.wall_z
        if abs(dz) > sheet.wall_reach and dz * stone.uz > 0:
            break
        angle = sheet.wall_rate * (now + wait) + sheet.wall_phase
        dx = x - sheet.wall_amplitude * math.sin(angle)
        dx -= min(max(dx, -half), half)
        # Nearly every stone either meets the flat face or is too wide for the wall to catch.
        if dx == 0 and abs(dz) <= sheet.wall_reach + TOLERANCE and dz * stone.uz * speed < -TOLERANCE:
            stone.wall_nx, stone.wall_nz, stone.wall_vx = 0.0, math.copysign(1.0, dz), 0.0
            return wait
        crossing = 2 * sheet.wall_reach / abs(stone.uz)
        slowest = speed - 2 * sheet.deceleration * crossing / speed
        nearing = top_speed + abs(stone.ux) * speed
        if (abs(dx) - sheet.wall_reach) * slowest > nearing * crossing and slowest > 0:
            break
        wall_vx = top_speed * math.cos(angle)
        distance = math.sqrt(dx * dx + dz * dz)
        nx, nz, vx, vz = dx / distance, dz / distance, stone.ux * speed - wall_vx, stone.uz * speed
        gap, closing = distance - sheet.wall_reach, -(vx * nx + vz * nz)
        if _strikes(gap, closing, vx, vz, sheet.wall_reach):
            stone.wall_nx, stone.wall_nz, stone.wall_vx = nx, nz, wall_vx
            return wait
        braking = sheet.deceleration * (stone.ux * nx + stone.uz * nz)
        wait += _safe_step(gap, closing, braking + abs(nx) * top_speed * sheet.wall_rate)
    return NEVER


@_compiled
def _launch(stone: Record, vx: float, vz: float, now: float, sheet: Record) -> None:
    """Start a new leg, and work out how it ends if no other stone is in the way."""
    speed = math.sqrt(vx * vx + vz * vz)
    scale = 1 / max(speed, 1e-150)
    stone.speed, stone.ux, stone.uz = speed, vx * scale, vz * scale
    to_rest = 0.5 * (vx * vx + vz * vz) * sheet.time_per_speed
    to_side = (math.copysign(sheet.side, vx) - stone.x) / vx * speed if vx != 0 else NEVER
    to_back = (sheet.back - stone.z) / vz * speed if vz > 0 else NEVER
    to_line = max(min(to_side, to_back), 0.0)
    arrival = math.sqrt(2 * sheet.deceleration * max(to_rest - to_line, 0.0))
    at_rest = OUT_SHORT if stone.z + stone.uz * to_rest <= sheet.hog + TOLERANCE else REST
    at_wall = OUT_OVER if stone.uz * arrival > sheet.low_wall_max_speed else REBOUND
    at_line = OUT_SIDE if to_side <= to_back + TOLERANCE else at_wall if sheet.low_wall else OUT_BACK
    stone.end_kind = at_rest if to_rest < to_line - TOLERANCE else at_line
    stone.end_time = now + max(speed - arrival, 0.0) * sheet.time_per_speed
    stone.wall_time = now + _time_to_wall(stone, now, sheet) if sheet.oscillating_wall else NEVER


@_compiled
def _collide(stone: Record, other: Record, now: float, sheet: Record) -> None:
    # (dx, dz) is the normal times the diameter, and so are the speeds along it.
    dx, dz = other.x - stone.x, other.z - stone.z
    vx, vz = stone.ux * stone.speed, stone.uz * stone.speed
    other_vx, other_vz = other.ux * other.speed, other.uz * other.speed
    closing = (vx - other_vx) * dx + (vz - other_vz) * dz
    change = closing + max(sheet.restitution * closing, sheet.parting_speed * sheet.diameter)
    impulse = change / ((dx * dx + dz * dz) * (stone.mass + other.mass))
    lost, gained = impulse * other.mass, impulse * stone.mass
    _launch(stone, vx - lost * dx, vz - lost * dz, now, sheet)
    _launch(other, other_vx + gained * dx, other_vz + gained * dz, now, sheet)


@_compiled
def _bounce(stone: Record, kind: int, now: float, sheet: Record) -> None:
    vx, vz = stone.ux * stone.speed, stone.uz * stone.speed
    if kind == WALL:
        closing = -((vx - stone.wall_vx) * stone.wall_nx + vz * stone.wall_nz)
        change = closing + max(sheet.wall_restitution * closing, sheet.parting_speed)
        vx, vz = vx + change * stone.wall_nx, vz + change * stone.wall_nz
    else:
        vz *= -sheet.low_wall_restitution
    _launch(stone, vx, vz, now, sheet)


@_compiled
def _sooner(time: float, rank: int, than_time: float, than_rank: int) -> bool:
    return time < than_time + (SAME_INSTANT if rank < than_rank else -SAME_INSTANT)


@_compiled
def _propose(stone: Record, time: float, first: int, second: int, other: int) -> None:
    """Plan a contact if it is sooner. At one instant, contacts follow the ends of legs, and go by index."""
    rank = 64 * (first + 1) + second
    if _sooner(time, rank, stone.time, stone.rank):
        stone.time, stone.rank, stone.other = time, rank, other


@_compiled
def _look_at_resting(stones: Any, i: int, resting: int, now: float, sheet: Record) -> None:
    stone, in_line = stones[i], 0
    for j in range(len(stones)):  # Without a branch, since the processor would guess it badly.
        dx, dz = stones[j].x - stone.x, stones[j].z - stone.z
        across, along = dx * stone.uz - dz * stone.ux, dx * stone.ux + dz * stone.uz
        in_line |= ((abs(across) < sheet.diameter - TOLERANCE) & (along > 0)) << j
    in_line &= resting
    while in_line:
        j, in_line = _pop(in_line)
        dx, dz = stones[j].x - stone.x, stones[j].z - stone.z
        across, along = dx * stone.uz - dz * stone.ux, dx * stone.ux + dz * stone.uz
        distance = along - math.sqrt(sheet.diameter**2 - across * across)
        wait = _time_to_slide(distance, stone.speed, sheet) if distance > TOLERANCE else 0.0
        _propose(stone, now + wait, i, j, j)


@_compiled
def _plan(stones: Any, i: int, resting: int, moving: int, now: float, sheet: Record) -> None:
    stone = stones[i]
    stone.time, stone.rank, stone.other = stone.end_time, i, NOBODY
    _propose(stone, stone.wall_time, i, THE_WALL, THE_WALL)
    # No stone rests short of the hog line.
    if max(stone.z, _ahead(stone, stone.time - now, sheet)[1]) > sheet.hog - sheet.diameter:
        _look_at_resting(stones, i, resting, now, sheet)
    while moving:
        j, moving = _pop(moving)
        horizon = min(stone.time, stones[j].time) - now + SAME_INSTANT
        _propose(stone, now + _time_to_moving(stone, stones[j], horizon, sheet), min(i, j), max(i, j), j)


@_compiled
def _note(
    log: Any, row: int, time: float, kind: int, stones: Any, index: int, other: int, sheet: Record
) -> int:
    if row < len(log):
        entry, stone = log[row], stones[index]
        entry.time, entry.kind, entry.stone, entry.other = time, kind, index, other
        entry.x, entry.z, entry.deceleration = stone.x, stone.z, sheet.deceleration
        entry.vx, entry.vz = stone.ux * stone.speed, stone.uz * stone.speed
    return row + 1


@_compiled
def _throw(stones: Any, x: float, vx: float, vz: float, sheet: Record, log: Any) -> tuple[int, int, int]:
    """Play to the end. Returns the stones in play, the first struck, and the rows logged or -1 if endless."""
    thrown = placed = len(stones) - 1 - sheet.double
    struck = NOBODY
    now, release, rows, resting, moving = 0.0, 0.0, 0, (1 << thrown) - 1, 0
    for _ in range(sheet.max_events):
        time, rank, i, others = release, -1, thrown, moving
        while others:
            k, others = _pop(others)
            if _sooner(stones[k].time, stones[k].rank, time, rank):
                time, rank, i = stones[k].time, stones[k].rank, k
        if time == NEVER:
            return resting, struck, rows
        wait, now, others = max(time - now, 0.0), max(time, now), moving
        while others:
            k, others = _pop(others)
            stones[k].x, stones[k].z, stones[k].speed = _ahead(stones[k], wait, sheet)

        stone, j, changed = stones[i], NOBODY, 1 << i
        if rank < 0:
            kind, thrown, stone.x, stone.z = RELEASE, thrown + 1, x, sheet.release_line
            release = sheet.second_delay if thrown < len(stones) else NEVER
            _launch(stone, vx, vz, now, sheet)
            if abs(x) >= sheet.side:  # Only a release error can put it there.
                stone.end_kind, stone.end_time = OUT_SIDE, now
        elif NOBODY < stone.other < THE_WALL:
            kind, i, j = CONTACT, rank // 64 - 1, rank % 64
            changed |= 1 << stone.other
            if struck == NOBODY and j < placed:
                struck = j
            _collide(stones[i], stones[j], now, sheet)
            rows = _note(log, rows, now, LEG, stones, j, i, sheet)
        else:
            kind = WALL if stone.other == THE_WALL else stone.end_kind
            if kind < REST:
                _bounce(stone, kind, now, sheet)
            elif (kind == REST) | (kind == OUT_SHORT):
                stone.speed = 0.0
        rows = _note(log, rows, now, kind, stones, i, j, sheet)

        moving = moving | changed if kind < REST else moving & ~changed
        resting = resting | changed if kind == REST else resting & ~changed
        stale, others = changed & moving, moving & ~changed
        while others:
            k, others = _pop(others)
            if stones[k].other != NOBODY and changed >> stones[k].other & 1:
                stale |= 1 << k
            elif kind == REST:
                _look_at_resting(stones, k, changed, now, sheet)
        while stale:
            k, stale = _pop(stale)
            _plan(stones, k, resting, moving & ~stale & ~(1 << k), now, sheet)
    return resting, struck, -1


@_compiled
def margin(stones: Any, in_play: int, house: float) -> int:
    """Red's points minus yellow's. At most one side scores, so this is the whole score."""
    red = yellow = NEVER  # The squared distance of each side's nearest stone.
    for i in range(len(stones)):
        square = stones[i].x ** 2 + stones[i].z ** 2 if in_play >> i & 1 else NEVER
        red, yellow = (min(red, square), yellow) if stones[i].red else (red, min(yellow, square))
    beaten = math.sqrt(max(red, yellow))
    limit = max(beaten - TOLERANCE, 0.0) if beaten <= house + TOLERANCE else house + TOLERANCE
    points = 0
    for i in range(len(stones)):
        points += in_play >> i & (stones[i].x ** 2 + stones[i].z ** 2 < limit * limit)
    return points if red < yellow else -points


@_compiled
def play(
    start: Any, stones: Any, sheets: Any, shots: Any, errors: Any, totals: Any, log: Any
) -> tuple[int, int]:
    """Play each shot from `start`, once for each row of `errors`, which is added to it.

    A shot's entry in `totals` is what `sheet.report` asks for. `log` is left with
    the events of the last throw. Returns DONE and the number of rows that the log needs, or ILLEGAL or
    ENDLESS and the index of the shot at fault.
    """
    sheet, rows = sheets[0], 0
    for n in range(len(shots)):
        x, vx, vz, total, struck = shots[n, 0], shots[n, 1], shots[n, 2], 0, NOBODY
        if not (abs(x) <= sheet.x_max and abs(vx) <= sheet.vx_max and sheet.vz_min <= vz <= sheet.vz_max):
            return ILLEGAL, n
        for e in range(len(errors)):
            for i in range(len(stones)):
                stones[i].x, stones[i].z, stones[i].speed = start[i].x, start[i].z, 0.0
            dx, dvx, dvz = errors[e, 0], errors[e, 1], errors[e, 2]
            in_play, struck, rows = _throw(stones, x + dx, vx + dvx, vz + dvz, sheet, log)
            if rows < 0:
                return ENDLESS, n
            points = margin(stones, in_play, sheet.house)
            total += int(points >= sheet.needs) if sheet.report == WINS else points
        totals[n] = struck if sheet.report == FIRST_STRUCK else total
    return DONE, rows


numba_event.register("numba:compile", _Announcer())
