"""A new process that imports `curling` and simulates a throw, against one that imports numba and pandas.

Wall-clock time of the whole process, interleaved, best of 9. The first use runs once, with an empty
cache in a temporary folder, which the later ones then read. Target: at most 2 times.
"""

import os
import subprocess
import sys
import tempfile
import time

ROUNDS = 9
LIBRARIES = "import numba, pandas"
THROW = "import curling as c; c.simulate(c.load_layouts()[0], c.GROUPS['G15'], c.Shot(0, 0, 2.1))"


def main() -> None:
    print(__doc__, flush=True)
    with tempfile.TemporaryDirectory() as cache:

        def timed(code: str) -> float:
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, "-c", code], check=True, env={**os.environ, "NUMBA_CACHE_DIR": cache}
            )
            return time.perf_counter() - start

        print(f"First use, compiling: {timed(THROW):.1f} s")
        libraries, throw = map(
            min, zip(*[(timed(LIBRARIES), timed(THROW)) for _ in range(ROUNDS)], strict=True)
        )
    print(f"numba and pandas {libraries:.2f} s, a throw {throw:.2f} s: {throw / libraries:.2f} times")


if __name__ == "__main__":
    main()
