"""480 cases with pictures, at concurrency 16, against a loopback server that takes 1 s a reply.

The whole `curling run` command is timed in a new process, imports included. Target: 1.3 times the ideal 30 s.
"""

import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

IDEAL = 480 / 16


def main() -> None:
    loopback = runpy.run_path(str(Path(__file__).parents[1] / "tests/loopback.py"))
    with loopback["Server"]() as server, tempfile.TemporaryDirectory() as out:
        server.respond = lambda request: loopback["Response"](loopback["chat"](), delay=1.0)
        command = [str(Path(sys.executable).with_name("curling")), "run", "--model", "openai/loop"]
        command += ["--api-base", server.url, "--concurrency", "16", "--out", out]
        start = time.monotonic()
        subprocess.run(command, check=True, capture_output=True)
        seconds = time.monotonic() - start
        pictures = sum(len(request["messages"][0]["content"]) - 1 for request in server.requests)
        print(
            f"{len(server.requests)} requests, {pictures} pictures: {seconds:.1f} s, {seconds / IDEAL:.2f}x"
        )
        print(f"{server.times[0] - start:.1f} s of that came before the first request")


if __name__ == "__main__":
    main()
