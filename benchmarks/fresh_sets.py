"""The CPU time of `generate_set`, against that of the selection in commit c98aca6.

Targets: 30 layouts of either kind take at most a fifth of the selection's time, and the time per layout
does not grow with their number.

The selection drafts 30 layouts, hardens them in eight rounds, and then certifies and audits them. That takes
over half an hour, so only the drafting and the first round are timed, and the round is counted eight times.
Later rounds play more throws than the first, and the last steps are left out.
"""

import argparse
import subprocess
import time
import warnings

import curling

SELECTION = """
import time, numpy as np, curling
from curling.hardening import harden
from curling.selection import BRIEFS, SEED
curling.sweep(curling.load_layouts()[0], curling.Config(), [(0, 0, 2)])
briefs, rng, start = BRIEFS["standard"], np.random.default_rng([SEED, ord("L")]), time.process_time()
layouts = [brief.first_layout(rng) for brief in briefs]
drafted = time.process_time()
next(harden(layouts, briefs, rng))
print(drafted - start, time.process_time() - drafted)
"""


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
        printed = subprocess.check_output([options.old, "-I", "-c", SELECTION], text=True)
        drafting, one_round = map(float, printed.split())
        old = drafting + 8 * one_round
        print(
            f"c98aca6: drafting {drafting:.0f} s + 8 × one round {one_round:.0f} s = {old:.0f} s", flush=True
        )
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
