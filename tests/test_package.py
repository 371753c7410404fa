"""What is released: the public names, the stored formats, and a wheel that works anywhere."""

import ast
import importlib
import inspect
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import curling
import mathprobe

ROOT = Path(__file__).parents[1]
PACKAGES = ("curling", "mathprobe", "labkit")
FOLDERS = {
    "curling": [
        *("game", "drawing", "solver", "families", "baselines", "audit", "hardening", "selection"),
        *("harness", "analysis", "prediction", "plots", "report", "cli", "widgets", "adapters"),
    ],
    "mathprobe": ["problems", "harness", "analysis", "plots", "report", "cli"],
}
LOADED_ON_USE = {("game", "drawing")}  # A layout and an outcome display themselves.
RELEASED_PATHS = {
    "audit": "audit_layouts best_fixed_throws",
    "drawing": "contact_sheet draw_house",
    "families": "FAMILIES",
    "hardening": "harden",
    "selection": "main",
    "solver": "load_certificates solve",
}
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
beaten_certificates
breakdown
browse
case_table
certify
certify_layouts
compare_runs
confidence
diagnose
estimate_cost
findings
flipped_cases
generate_layouts
generate_set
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
recorded_results
rescore_with_noise
reward
run
sample_size
save_layouts
score_against
shortfall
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


def imports(path):
    """The dotted names that a file imports, each with whether that waits until a function is called."""
    tree = ast.parse(path.read_bytes())
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    deferred = {node for function in functions for node in ast.walk(function)}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from ((f"{node.module}.{alias.name}", node in deferred) for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from ((alias.name, node in deferred) for alias in node.names)


@pytest.mark.parametrize("package", PACKAGES)
def test_a_package_imports_only_itself_and_labkit(package):
    names = {name for path in (ROOT / package).rglob("*.py") for name, _ in imports(path)}
    assert {name.partition(".")[0] for name in names} & set(PACKAGES) == {package, "labkit"}


@pytest.mark.parametrize("package", FOLDERS)
def test_a_folder_imports_only_those_before_it(package):
    order, upward = FOLDERS[package], set()
    assert {path.parent.name for path in ROOT.glob(f"{package}/*/__init__.py")} <= set(order)
    for place, folder in enumerate(order):
        paths = [*(ROOT / package / folder).rglob("*.py"), *(ROOT / package).glob(f"{folder}.py")]
        assert paths, folder
        for path in paths:
            for name, deferred in imports(path):
                top, target, *_ = *name.split("."), ""
                if top == package and target not in order[: place + 1] + [""] * (
                    folder in ("plots", "report", "cli")
                ):
                    upward.add((folder, target, deferred))
    assert upward <= {(folder, target, True) for folder, target in LOADED_ON_USE}


@pytest.mark.parametrize("module", RELEASED_PATHS)
def test_a_released_module_path_still_works(module):
    imported = importlib.import_module(f"curling.{module}")
    assert getattr(curling, module) is imported
    assert [name for name in RELEASED_PATHS[module].split() if not hasattr(imported, name)] == []


@pytest.mark.parametrize(
    "module", [curling, curling.plots, mathprobe, mathprobe.plots], ids=lambda m: m.__name__
)
def test_every_public_function_explains_its_arguments_and_what_it_returns(module):
    public = {name: inspect.unwrap(getattr(module, name)) for name in module.__all__}
    functions = {name: value for name, value in public.items() if inspect.isfunction(value)}
    assert len(functions) > len(public) / 2
    unexplained = []
    for name, function in functions.items():
        signature, text = inspect.signature(function), function.__doc__ or ""
        heads = " ".join(re.findall(r"^ +([\w*, ]+):", text.partition("Args:")[2], re.MULTILINE))
        unexplained += [f"{name}({a})" for a in signature.parameters if a not in re.findall(r"\w+", heads)]
        if signature.return_annotation not in (None, "None") and "Returns:" not in text:
            unexplained.append(f"{name} -> ?")
    assert unexplained == []


def test_a_run_folder_of_format_1_opens_whole_and_is_not_asked_again(tmp_path):
    folder = shutil.copytree(ROOT / "tests/curling/cases/run-format-1", tmp_path / "run")
    results = curling.load_results(folder)
    assert results[["group", "status", "vz"]].fillna(0).to_numpy().tolist() == [
        ["G0", "win", 2.11],
        ["G15", "provider_error", 0],
    ]
    model = curling.Model("openai/loop", api_base=json.loads(results.differences[0])["endpoint"])
    layout = curling.Layout("open", (curling.Stone("yellow", 1.5, 0.0),))
    assert curling.estimate_cost(model, folder, layouts=layout, groups="G0,G15").requests[0] == 1


def test_the_wheel_works_outside_the_checkout_with_nowhere_to_cache_the_simulator(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in (*PACKAGES, "data"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    wanted = {path.relative_to(source).as_posix() for path in source.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert wanted <= {name.replace("labkit/data/", "data/") for name in wheel.namelist()}
        wheel.extractall(site)
    script = (
        "import curling.cli, labkit.data; print(curling.__file__, *labkit.data.__path__);"
        "curling.cli.main('run --model baseline/solver --only L01 --out run'.split())"
    )
    # A file where each cache folder would be: unlike permissions, that stops root as well.
    (blocked := site / "curling/game/__pycache__").touch()
    caches = {"HOME": str(blocked), "XDG_CACHE_HOME": str(blocked), "NUMBA_CACHE_DIR": ""}
    environment = {**os.environ, **caches, "PYTHONPATH": str(site)}
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
    assert done.stdout.count(str(site)) == 2 and re.search(r"baseline/solver +100\.0", done.stdout)
    assert done.stderr.count("compiling") == 1
