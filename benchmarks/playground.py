"""Slider-to-picture time: the playground beside a plain `interact` that redraws with matplotlib.

Both run in one notebook of a real JupyterLab in headless Chromium. Each shows the whole sheet and the
house, for the same layout and throws. The page's own clock runs from setting the vz slider to the first
animation frame after the new picture is in the page, decoded. Rounds of the two alternate.

It is measured on an exact end and on a pressure end. On the pressure end the playground also draws its fan
of paths, while `interact` still draws only the one exact throw. The chance in the banner follows the picture,
and is not timed.
"""

import argparse
import os
import platform
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from lab_page import NO_BROWSER, find_chromium, jupyterlab

TARGET = 5
ROUNDS, WARM_UP = 4, 2
SETS = ("standard", "pressure")
PLAYGROUND = """
import curling
from curling.solver import best_known
layout, config = curling.load_layouts("{name}")[0], curling.GROUPS["G15"]
play = curling.playground(layout, config=config)
best = best_known(layout, config).shot
play.shot = best
play
"""
INTERACT = """
import matplotlib.pyplot as plt
from ipywidgets import interact
from curling.drawing import draw_house, draw_sheet

@interact(vz=(1.5, 4.5, 0.001))
def redraw(vz=2.109):
    outcome = curling.simulate(layout, config, curling.Shot(best.x, best.vx, vz))
    figure, (sheet, house) = plt.subplots(2, figsize=(9, 5), height_ratios=(1, 2.3))
    draw_sheet(layout, outcome=outcome, ax=sheet).set_title(f"{outcome.red} to {outcome.yellow}")
    draw_house(layout, outcome=outcome, ax=house, guards=False)
    plt.show()
"""
# For each: what holds the picture, the vz slider, and an element that every redraw makes anew.
CONTENDERS = {
    "playground": (
        ".curling-app",
        ".curling-handle[aria-label=vz]",
        ".curling-sheet .curling-path",
    ),
    "interact": (".widget-interact", ".noUi-target", "img"),
}
MOVE = """(root, [slider, picture, value]) => new Promise((resolve) => {
    const before = root.querySelector(picture);
    const observer = new MutationObserver(async () => {
        const now = root.querySelector(picture);
        if (!now || now === before) return;
        observer.disconnect();
        await now.decode?.();
        requestAnimationFrame(() => resolve(performance.now() - start));
    });
    observer.observe(root, {childList: true, subtree: true});
    const start = performance.now();
    const handle = root.querySelector(slider);
    if (handle.noUiSlider) return handle.noUiSlider.set(value);
    handle.value = value;
    handle.dispatchEvent(new Event("input"));
})"""


def measure(chromium: str, layouts: str, moves: int) -> dict[str, list[float]]:
    """Return the milliseconds of each move on the first layout of a shipped set, by contender."""
    times: dict[str, list[float]] = {name: [] for name in CONTENDERS}
    weights = np.random.default_rng(0).choice(np.arange(2000, 3500), (ROUNDS, WARM_UP + moves), replace=False)
    with tempfile.TemporaryDirectory() as folder, jupyterlab(folder, chromium) as lab:
        lab.run("speed", PLAYGROUND.format(name=layouts), INTERACT)
        for values in (weights / 1000).tolist():
            for name, (holder, slider, picture) in CONTENDERS.items():
                root = lab.page.locator(holder)
                root.locator(picture).first.wait_for(state="attached")
                root.scroll_into_view_if_needed()
                taken = []
                for value in values:
                    lab.page.wait_for_timeout(150)  # So that no move waits behind the one before.
                    lab.settle()
                    taken.append(root.evaluate(MOVE, [slider, picture, value]))
                times[name] += taken[WARM_UP:]
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--moves", type=int, default=10, help="timed moves in each round")
    moves = parser.parse_args().moves
    chromium = find_chromium() or sys.exit(NO_BROWSER)
    print(__doc__)
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for layouts in SETS:
        times = measure(chromium, layouts, moves)
        for name, taken in times.items():
            median, slow = np.percentile(taken, [50, 90])
            print(f"{name:>10}: median {median:.0f} ms, 90th percentile {slow:.0f} ms, {len(taken)} moves")
        ratio = np.median(times["interact"]) / np.median(times["playground"])
        print(f"On a {layouts} layout the playground is {ratio:.1f}× as fast. The target is {TARGET}×.")


if __name__ == "__main__":
    main()
