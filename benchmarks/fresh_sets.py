"""The CPU time of `generate_set`, against that of the selection in commit c98aca6.

Targets: 30 layouts of either kind take at most a fifth of the selection's time, and the time per layout
does not grow with their number. The selection alone takes about half an hour.
"""

import argparse
import os
import subprocess
import tempfile
import time
import warnings

import curling


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--old", metavar="PYTHON", help="a Python that has c98aca6 installed")
    parser.add_argument("--kinds", nargs="*", default=["standard", "pressure"])
    parser.add_argument("--sizes", nargs="*", type=int, default=[30, 300])
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--out", help="save each set as OUT-KIND-SIZE.json")
    options = parser.parse_args()
    old = None
    if options.old:
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([options.old, "-I", "-m", "curling.selection", "standard", folder], check=True)
        old = os.times().children_user + os.times().children_system
        print(f"c98aca6: {old:.0f} s", flush=True)
    curling.sweep(curling.load_layouts()[0], curling.Config(), [(0, 0, 2)])  # Compiling is not timed.
    for kind in options.kinds:
        for n in options.sizes:
            start = time.process_time()
            with warnings.catch_warnings(record=True, action="always") as missed:
                layouts = curling.generate_set(n, seed=options.seed, kind=kind, progress=False)
            took = time.process_time() - start
            ratio = f", {old / took:.1f} times as fast (target: 5)" if old and n == 30 else ""
            verdict = " ".join(str(warning.message) for warning in missed) or "It meets every aim."
            print(f"{n} {kind}: {took:.0f} s, {took / n:.1f} s per layout{ratio}. {verdict}", flush=True)
            if options.out:
                curling.save_layouts(layouts, f"{options.out}-{kind}-{n}.json")


if __name__ == "__main__":
    main()
