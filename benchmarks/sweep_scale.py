"""`sweep` on two threads against one, and from a million throws to ten million.

The throws of sweep_speed.py, on the middle standard layout. Wall-clock time, best of 5, so it needs two
idle cores. Memory is tracemalloc's peak during the call, the input aside. Targets: 1.7 times, and linear.
"""

import runpy
import time
import tracemalloc
from pathlib import Path

import numpy as np

from curling import GROUPS, load_layouts, sweep

ROUNDS = 5


def main() -> None:
    layout = load_layouts()[14]
    shots = runpy.run_path(str(Path(__file__).with_name("sweep_speed.py")))["aimed_throws"](10**7)

    def timed(group: str, count: int, threads: int) -> tuple[float, np.ndarray]:
        times = []
        for _ in range(ROUNDS):
            start = time.perf_counter()
            margins = sweep(layout, GROUPS[group], shots[:count], threads=threads)
            times.append(time.perf_counter() - start)
        return min(times), margins

    print(__doc__)
    for group in ("G0", "G15"):
        (one, alone), (two, shared) = timed(group, 10**6, 1), timed(group, 10**6, 2)
        same = "identical" if np.array_equal(alone, shared) else "DIFFERENT"
        print(f"{group}: one thread {one:.3f} s, two {two:.3f} s: {one / two:.2f} times, {same} results")
    figures = []
    for count in (10**6, 10**7):
        seconds, _ = timed("G0", count, 1)
        tracemalloc.start()
        sweep(layout, GROUPS["G0"], shots[:count], threads=1)
        figures.append((seconds, tracemalloc.get_traced_memory()[1] / 1e6))
        tracemalloc.stop()
        print(f"G0, {count:,} throws: {seconds:.3f} s, {figures[-1][1]:.1f} MB")
    slower, larger = np.divide(figures[1], figures[0])
    print(f"Ten times the throws: {slower:.1f} times the time, {larger:.1f} times the memory")


if __name__ == "__main__":
    main()
