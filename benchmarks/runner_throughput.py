"""480 cases with pictures, at concurrency 16, against a loopback server that takes 1 s a reply.

Timed twice: `curling.run` once litellm is imported, as in a notebook, and the whole `curling run` command in
a new process. Target: 1.3 times the ideal 30 s.
"""

import runpy
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

IDEAL = 480 / 16
CALL = """
import sys, time, curling, labkit.models
labkit.models.load_litellm()
start = time.monotonic()
curling.run("openai/loop", sys.argv[1], api_base=sys.argv[2], concurrency=16)
print(time.monotonic() - start)
"""


def main() -> None:
    loopback = runpy.run_path(str(Path(__file__).parents[1] / "tests/loopback.py"))
    with loopback["Server"]() as server, tempfile.TemporaryDirectory() as out:
        server.respond = lambda request: loopback["Response"](loopback["chat"](), delay=1.0)
        call = [sys.executable, "-c", CALL, f"{out}/call", server.url]
        seconds = float(subprocess.run(call, check=True, capture_output=True).stdout)
        pictures = sum(len(request["messages"][0]["content"]) - 1 for request in server.requests)
        print(f"{len(server.requests)} requests with {pictures} pictures")
        print(f"curling.run: {seconds:.1f} s, {seconds / IDEAL:.2f} times the ideal")

        server.times.clear()
        command = [str(Path(sys.executable).with_name("curling")), "run", "--model", "openai/loop"]
        command += ["--api-base", server.url, "--concurrency", "16", "--out", f"{out}/command"]
        start = time.monotonic()
        subprocess.run(command, check=True, capture_output=True)
        marks = [start, server.times[0], server.times[-1] + 1, time.monotonic()]
        print(f"The command: {marks[3] - start:.1f} s, {(marks[3] - start) / IDEAL:.2f} times the ideal")
        for name, (begin, end) in zip(
            ("start-up", "requests", "scoring and exit"), pairwise(marks), strict=True
        ):
            print(f"  {name}: {end - begin:.1f} s")


if __name__ == "__main__":
    main()
