"""`sweep`'s input, threads and processes, and the kernel's first use."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from curling import GROUPS, InputError, Layout, Rules, Shot, Stone, sweep
from curling.game import _kernel

LAYOUT = Layout("A", [Stone("yellow", 0.1, -0.2, 30), Stone("red", -0.6, 0.4, 12)], 1.0)
SHOTS = np.random.default_rng(0).uniform([-0.6, -0.02, 2], [0.6, 0.02, 3], (70_000, 3))


def margins(shots=SHOTS, **options):
    return sweep(LAYOUT, GROUPS["G15"], shots, **options).tolist()


def test_threads_change_nothing():
    alone = margins(threads=1)
    assert len(set(alone)) >= 4
    assert margins(threads=3) == alone
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(margins, [SHOTS] * 3)) == [alone] * 3


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_it_works_after_a_fork():
    before = margins(threads=2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(margins, kwds={"threads": 2}).get(timeout=60) == before


def test_any_table_of_throws_is_read_without_compiling_again():
    shots = SHOTS[:50].astype(np.float32).astype(float)
    frozen = shots.copy()
    frozen.flags.writeable = False
    frame = pd.DataFrame(shots, columns=["x", "vx", "vz"]).assign(note="text").iloc[:, ::-1]
    forms = [
        shots.tolist(),
        [Shot(*row) for row in shots],
        frame,
        frozen,
        shots.astype(np.float32, order="F"),
    ]
    assert [margins(form) for form in forms] == [margins(shots)] * len(forms)
    assert margins(np.array([[0, 0, 3]])) == margins([[0.0, 0.0, 3.0]])
    assert margins([]) == margins(np.empty((0, 3))) == []
    assert len(_kernel.play.signatures) == 1


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([np.nan, 0, 2], "x: .*finite"),
        ([0, 0, np.inf], "vz: .*finite"),
        ([0, 0.41, 2], "vx = 0.41 .*bounds"),
    ],
)
def test_a_bad_row_is_named(row, message):
    with pytest.raises(InputError, match=rf"shots\[70000\]: {message}"):
        margins(np.vstack([SHOTS, row]), threads=2)


@pytest.mark.parametrize(
    ("shots", "message"),
    [
        ([[True, 0, 2]], r"\[0\]\[0\]: .*number"),
        (np.ones((1, 3), bool), "number"),
        ([[0, "0", 2]], r"\[0\]\[1\]: .*number"),
        ([0, 0, 2], r"shots: \[0\]"),
        (np.array([0, 0, 2]), "shape"),
        ([[0, 0, 2], [0, 0]], r"\[1\]\[2\]"),
        (np.ma.masked_equal([[0, 0, 2]], 2), "masked"),
    ],
)
def test_what_is_not_a_table_of_numbers_is_refused(shots, message):
    with pytest.raises(InputError, match=message):
        margins(shots)


def test_the_other_arguments_are_checked():
    with pytest.raises(InputError, match="threads"):
        margins(threads=0)
    with pytest.raises(InputError, match="overlap"):
        margins(rules=Rules(stone_radius=0.5, x_max=1))
    with pytest.raises(InputError, match=r"config: .*Config"):
        sweep(LAYOUT, "G0", SHOTS)


def test_a_later_process_is_quiet_and_loads_no_heavy_library(tmp_path):
    margins(SHOTS[:1])
    code = (
        "import sys, curling as c; print(c.simulate(c.Layout('A', []), c.Config(), c.Shot(0, 0, 2.1)).win);"
        "print([m for m in ('matplotlib', 'litellm', 'ipywidgets') if m in sys.modules])"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["True", "[]"], "")
