"""How often a search ten times as long beats a certificate of the pressure set by more than 0.03.

Target: in at most 2% of cases. The longer search has random numbers of its own. All 480 cases take about an
hour, so an argument may name a smaller number. Any first part of the order covers layouts and groups evenly.
"""

import sys

import numpy as np

import curling
from curling.selection import CERTIFICATE_EFFORT
from curling.solver import load_certificates, safest_throw


def main(cases: int = 480) -> None:
    certificates, gains = load_certificates("pressure"), []
    for number in range(cases):
        certificate, group = certificates[number % 30], f"G{(number + number // 240) % 16}"
        known = certificate.solutions[group].win_chance
        if known >= 0.97:
            gains.append(np.nan)  # No throw can gain more than 0.03.
            continue
        case = certificate.layout, curling.GROUPS[group], curling.Rules()
        gains.append(safest_throw(*case, 10 * CERTIFICATE_EFFORT, seed=1)[1] - known)
        print(f"{certificate.layout.id} {group}: {known:.3f} {gains[-1]:+.3f}", flush=True)
    beaten = sum(gain > 0.03 for gain in gains)
    print(
        f"Beaten by more than 0.03 in {beaten} of {cases} cases ({beaten / cases:.1%}; target: at most 2%)."
    )
    print(f"Where it searched, the mean gain is {np.nanmean(gains):.3f} and the most {np.nanmax(gains):.3f}.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
