"""What is released: the public names, the stored formats, and a wheel that works anywhere."""

import ast
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import curling

ROOT = Path(__file__).parents[1]
PACKAGES = ("curling", "mathprobe", "labkit")
PUBLIC = """
Case
Certificate
Config
Event
GROUPS
InputError
Layout
Model
Outcome
Prompt
ReplyError
Rules
Shot
Solution
Stone
Turn
adaptation
breakdown
browse
certify
certify_layouts
compare_runs
diagnose
estimate_cost
flipped_cases
generate_layouts
interactions
layout_difficulty
leaderboard
load_layouts
load_results
loss_causes
model_differences
own_throw_items
paired_effects
parse_reply
playground
plots
prediction_baseline
prediction_items
rank_ranges
recognise_vs_produce
rescore_with_noise
run
sample_size
save_layouts
simulate
solve
sweep
wall_timing
win_chance
wins_within
write_report
"""


def test_curlings_public_names():
    assert sorted(curling.__all__) == PUBLIC.split()
    assert all(hasattr(curling, name) for name in curling.__all__)
    modules = {path.stem for path in ROOT.glob("curling/*")}
    assert modules & set(curling.__all__) == {"plots"}


@pytest.mark.parametrize("package", PACKAGES)
def test_imports_point_one_way(package):
    nodes = [
        node for path in (ROOT / package).rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))
    ]
    names = [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    names += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    assert {name.partition(".")[0] for name in names} & set(PACKAGES) == {package, "labkit"}


def test_a_run_folder_of_format_1_opens_whole_and_is_not_asked_again(tmp_path):
    folder = shutil.copytree(ROOT / "tests/curling/cases/run-format-1", tmp_path / "run")
    results = curling.load_results(folder)
    assert results[["group", "status", "vz"]].fillna(0).to_numpy().tolist() == [
        ["G0", "win", 2.11],
        ["G15", "provider_error", 0],
    ]
    model = curling.Model("openai/loop", api_base=results.variant[0].partition("endpoint=")[2].split(",")[0])
    layout = curling.Layout("open", (curling.Stone("yellow", 1.5, 0.0),))
    assert curling.estimate_cost(model, folder, layouts=layout, groups="G0,G15").requests[0] == 1


def test_the_wheel_works_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in (*PACKAGES, "data"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    wanted = {path.relative_to(source).as_posix() for path in source.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert wanted <= {name.replace("labkit/data/", "data/") for name in wheel.namelist()}
        wheel.extractall(site)
    script = (
        "import curling.cli, labkit.files; print(curling.__file__, labkit.files.data_path(''));"
        "curling.cli.main('run --model baseline/solver --only L01 --out run'.split())"
    )
    environment = {**os.environ, "PYTHONPATH": str(site)}
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True
    )
    assert printed.count(str(site)) == 2 and "baseline/solver  100.0" in printed
