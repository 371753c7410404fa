"""Runs of a few cases with a one-line prompt, for testing the runner through the public names."""

import json
import re
from types import SimpleNamespace

import pandas as pd

import curling

PROMPT = curling.Prompt("case {{ config.group }}", inputs="text")
LAYOUT = curling.load_layouts()[0]


def chosen(cases):
    """Up to 16 cases are "case G0", "case G1" and so on. More are repeats of the first."""
    groups, repeats = (list(curling.GROUPS)[:cases], 1) if cases <= 16 else ("G0", cases)
    return {"layouts": LAYOUT, "groups": groups, "repeats": repeats, "prompt": PROMPT}


def run(models, folder, cases=3, **options):
    """The rows, with None for what is missing. Only a case that got no reply has an `error`."""
    table = curling.run(models, folder, **chosen(cases) | {"progress": False} | options)
    rows = [{name: None if pd.isna(v) else v for name, v in row.items()} for row in table.to_dict("records")]
    return [SimpleNamespace(**row | {"error": row["error"] if row["win"] is None else None}) for row in rows]


def row_of(model, folder, **options):
    return run(model, folder, 1, **options)[0]


def estimate(models, folder=None, cases=3, **options):
    return curling.estimate_cost(models, folder, **chosen(cases) | options)


def lines_of(folder):
    return [json.loads(line) for line in (folder / "replies.jsonl").read_bytes().splitlines()]


def sums_in(text):
    return [float(amount) for amount in re.findall(r"\$([0-9]+(?:\.[0-9]+)?)", text)]


def nouls(count):
    """A data set for the probe, in which each problem takes one request."""
    questions = {"true": {"type": "noul", "instructions": "Is it so?"}}
    samples = [
        {"id": f"p{n}", "input": {"state": f"problem {n}", "questions": questions}} for n in range(count)
    ]
    return {"schema_version": 1, "samples": samples}
