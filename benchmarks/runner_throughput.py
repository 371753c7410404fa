"""The whole `curling run` command: 480 cases with pictures, at concurrency 16, against a server on loopback.

The server streams each reply after 1 s, so the ideal is 30 s. The command runs in a new process, with no cap
and then with a cap of ten times the first run's cost. The model has a price of $3 and $15 per million tokens
and no `max_tokens`, so each request in flight holds the assumed limit. Target: 1.3 times the ideal.
"""

import runpy
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

import curling

CONCURRENCY = 16
IDEAL = 480 / CONCURRENCY


def time_command(name: str, server: Any, out: str, *flags: str) -> None:
    command = [str(Path(sys.executable).with_name("curling")), "run", "--model", "openai/loop", "--out", out]
    command += ["--api-base", server.url, "--concurrency", str(CONCURRENCY), "--price", "3", "15", *flags]
    server.times.clear()
    start = time.monotonic()
    subprocess.run(command, check=True, capture_output=True)
    marks = [start, server.times[0], server.times[-1] + 1, time.monotonic()]
    seconds = marks[-1] - start
    print(f"{name}: {len(server.times)} requests in {seconds:.1f} s, {seconds / IDEAL:.2f} times the ideal")
    for stage, (begin, end) in zip(
        ("start-up", "requests", "scoring and exit"), pairwise(marks), strict=True
    ):
        print(f"  {stage}: {end - begin:.1f} s")


def main() -> None:
    loopback = runpy.run_path(str(Path(__file__).parents[1] / "tests/loopback.py"))
    with loopback["Server"]() as server, tempfile.TemporaryDirectory() as out:
        curling.run("baseline/draw", f"{out}/compile", groups="G0", progress=False)  # Fills numba's cache.
        server.respond = lambda request: loopback["Response"](loopback["chat"](), delay=1.0)
        time_command("No cap", server, f"{out}/free")
        cap = 10 * curling.load_results(f"{out}/free")["cost"].sum()
        time_command(f"A cap of ${cap:.2f}", server, f"{out}/capped", "--max-cost", str(cap))


if __name__ == "__main__":
    main()
