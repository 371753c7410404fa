"""A later release is played by a copy of the library in which every keyed record has gained a field."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from made_up import OPEN

import curling
from curling.harness import prompts

ROOT = Path(__file__).parents[3]
SECTION = "{% if rules.extra %}\n\nThe ice is swept.\n{% endif %}\n"
SCRIPT = """
import json, sys
from dataclasses import replace
import curling
from curling import Case, Config, Layout, Model, Prompt, Rules, Stone
from curling.harness.prompts import case_key
from labkit.runlog import Job

def job(model=0, layout=0, config=0, rules=0, prompt=0):
    position = Layout("open", [Stone("yellow", 1.5, 0.0)], extra=layout)
    case = Case(position, Config(extra=config), Rules(extra=rules), Prompt(extra=prompt))
    return Job(Model("openai/loop", api_base=sys.argv[1], extra=model), case_key(case)).id

print(json.dumps([job(), *(job(**{name: 1}) for name in "model layout config rules prompt".split())]))
"""


def test_new_fields_and_a_new_section_change_only_the_keys_of_jobs_that_use_them(tmp_path):
    for package in ("curling", "labkit"):
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("__pycache__"))
    for name in (
        "curling/game/rules.py",
        "curling/game/layouts.py",
        "curling/harness/prompts.py",
        "labkit/models.py",
    ):
        source = (tmp_path / name).read_text("utf-8")
        grown = source.replace("    FORMAT_1: ClassVar", "    extra: int = 0\n    FORMAT_1: ClassVar")
        (tmp_path / name).write_text(grown, "utf-8")
    with open(tmp_path / "curling/harness/prompt.jinja", "a", encoding="utf-8") as template:
        template.write(SECTION)
    released = json.loads((ROOT / "tests/curling/cases/run-format-1/plans/0001.json").read_text("utf-8"))
    key, model, *_ = released["jobs"][0]
    command = [sys.executable, "-c", SCRIPT, released["shared"][model]["endpoint"]]
    keys = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert keys[0] == key
    assert len(set(keys)) == 6


def test_a_reworded_default_template_asks_again_and_is_a_variant_of_its_own(tmp_path, monkeypatch):
    options = {"layouts": OPEN, "groups": "G0,G1"}
    curling.run("baseline/draw", tmp_path, progress=False, **options)
    grown = prompts.DEFAULT_TEMPLATE + SECTION.replace("rules.extra", "config.double")
    monkeypatch.setattr(prompts, "DEFAULT_TEMPLATE", grown)
    options["prompt"] = curling.Prompt(grown)
    assert curling.estimate_cost("baseline/draw", tmp_path, **options).requests[0] == 1
    curling.run("baseline/draw", tmp_path, progress=False, **options)
    variants = curling.load_results(tmp_path).variant.tolist()
    assert variants == ["layouts=custom", "layouts=custom", "wording=2, layouts=custom"]
