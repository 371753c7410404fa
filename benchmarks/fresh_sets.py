"""The CPU time of `generate_set`. Target: the time per layout does not grow with their number.

A set of 30 takes about five minutes, and one of 300 half an hour.
"""

import argparse
import time
import warnings

import curling


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="*", default=["standard", "pressure"])
    parser.add_argument("--sizes", nargs="*", type=int, default=[30, 300])
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--out", help="save each set as OUT-KIND-SIZE.json")
    options = parser.parse_args()
    curling.sweep(curling.load_layouts()[0], curling.Config(), [(0, 0, 2)])  # Compiling is not timed.
    for kind in options.kinds:
        for n in options.sizes:
            start = time.process_time()
            with warnings.catch_warnings(record=True, action="always") as missed:
                layouts = curling.generate_set(n, seed=options.seed, kind=kind, progress=False)
            took = time.process_time() - start
            verdict = " ".join(str(warning.message) for warning in missed) or "It meets every aim."
            print(f"{n} {kind}: {took:.0f} s, {took / n:.1f} s per layout. {verdict}", flush=True)
            if options.out:
                curling.save_layouts(layouts, f"{options.out}-{kind}-{n}.json")


if __name__ == "__main__":
    main()
