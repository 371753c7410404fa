"""The programs that wrote mathprobe/cases/format-1.zip, in which no two replies are alike.

To write it again, run this file with PYTHONPATH set to a checkout of 86af7f6. Each program's folder has the
table that its run returned (`returned.csv`) and the one that `load_results` then gave (`loaded.csv`).
"""

import itertools
import json
import os
import random
import shutil
import tempfile
from pathlib import Path

import loopback

import mathprobe

ARCHIVE = Path(__file__).parent / "mathprobe/cases/format-1.zip"
FORMS = ["plain", "rotated", "negated", "options_shown", "answer_absent", "zh"]


class Programs:
    """Each method is a program. It runs in a folder, against a server that was once at `old_root`."""

    def __init__(self, folder, root, old_root=None):
        self.folder, self.root, self.old_root = folder, root, old_root

    def model(self, name, **options):
        moved = {"same_as": f"{self.old_root}/v1"} if self.old_root else {}
        return mathprobe.Model(name, api_base=f"{self.root}/v1", price=(1, 2), **moved, **options)

    def run(self, models, items="forms.json", **options):
        items = self.folder.parent / items
        return mathprobe.run(items, models, self.folder / "run", progress=False, **options)

    def config(self, path, **fields):
        fields = {"model": "m", "endpoint": self.root + path, "data": "../plain.json"} | fields
        fields |= {"same_as": self.old_root + path} if self.old_root else {}
        (self.folder / "config.yaml").write_text(json.dumps({"output": "responses.jsonl"} | fields))
        return mathprobe.run_config(self.folder / "config.yaml", progress=False)

    def decision(self):
        return self.run([self.model("hosted_vllm/one"), self.model("hosted_vllm/two")], repeats=2)

    def stated(self):
        models = [self.model("openai/m"), self.model("openai/m", settings={"temperature": 0.5})]
        return self.run(models, repeats=2)

    def logprobs(self):
        return self.run(self.model("openai/m"), method="logprobs", repeats=2)

    def same_problem_twice(self):
        return self.run([self.model("openai/m"), self.model("hosted_vllm/one")], "twice.json")

    def unsure(self):
        return self.run(self.model("hosted_vllm/unsure"), "plain.json")

    def agent(self):
        return self.run(self.model("openai/m", player=think_twice), repeats=2)

    def agent_with_version(self):
        return self.run(self.model("openai/m", player=think_twice, version="v1"))

    def function_with_version(self):
        return self.run(mathprobe.Model("dice", function=dice, version="v1"), repeats=2)

    def config_decision(self):
        files = {"data": ["../plain.json", "../zh.json"], "output": ["responses.jsonl", "zh.jsonl"]}
        return self.config("/v1/systemone", repeat=2, **files)

    def config_adopted(self):
        return self.config("/v1/systemone")

    def config_stated(self):
        return self.config("/v1/chat/completions", data="../forms.json", settings={"seed": 1})

    def config_logprobs(self):
        return self.config("/v1/chat/completions", method="logprobs")

    def load(self):
        if (self.folder / "run").exists():
            return mathprobe.load_results(self.folder / "run")
        return mathprobe.load_results(sorted(self.folder.glob("*.jsonl")))


NAMES = [
    "decision",
    "stated",
    "logprobs",
    "same_problem_twice",
    "agent",
    "agent_with_version",
    "function_with_version",
    "config_decision",
    "config_adopted",
    "config_stated",
    "config_logprobs",
]


def answers(sample, p):
    first, *rest = options = mathprobe.options(sample)
    choice = {first.key: p} | {option.key: (1 - p) / len(rest) for option in rest}
    return {"answer": choice} | {option.noul: p / 2 for option in options}


def think_twice(sample, ask):
    question = {"role": "user", "content": f"Think about {sample['input']['state']}"}
    first = ask([question])
    ask([question])
    return answers(sample, float(ask([question, first, {"role": "user", "content": "Sure?"}])["content"]))


def dice(sample):
    return answers(sample, random.random())


def respond(request, number):
    p = number / 10_000 + 0.1
    if "questions" in request:
        body = loopback.decision(request, model=request["model"])
        for name, answer in body["answers"].items():
            answer |= {"noul": p + ord(name[-1]) / 1e7} if "noul" in answer else {"confidence": p}
        if request["model"] == "unsure":
            body["answers"]["answer"]["probabilities"]["A"] = 0.65
        return body
    text = loopback.text_of(request)
    if text.startswith("Think about"):
        return loopback.chat(str(p))
    keys = ["Yes", "No"] if "Yes" in text else [key for key in "ABCD" if f"\n{key}. " in text]
    shares = {keys[0]: p} | dict.fromkeys(keys[1:], (1 - p) / (len(keys) - 1))
    if request.get("logprobs"):
        top = [{"token": key, "logprob": -1 / share, "bytes": None} for key, share in shares.items()]
        top[-1]["logprob"] = -0.5
        return loopback.chat(
            keys[0], finish_reason="length", logprobs={"content": [top[0] | {"top_logprobs": top}]}
        )
    if number % 29 == 0:
        return loopback.chat(f'{{"{keys[0]}": {p}', finish_reason="length")
    if number % 31 == 0:
        return loopback.chat(f"Hard to say, {p}.")
    return loopback.chat(json.dumps(shares), reasoning_content=f"Thought {number}.")


def freeze(top, server):
    numbers = itertools.count(1)
    server.respond = lambda request: respond(request, next(numbers))
    items = mathprobe.load_items("five")
    items["samples"] = items["samples"][:3]
    copies = [sample | {"id": f"copy-{sample['id']}", "metadata": {}} for sample in items["samples"]]
    mathprobe.save_items(items, top / "plain.json")
    mathprobe.save_items(mathprobe.vary(items, "zh"), top / "zh.json")
    mathprobe.save_items(mathprobe.vary(items, *FORMS), top / "forms.json")
    mathprobe.save_items(items | {"samples": items["samples"] + copies}, top / "twice.json")
    (top / "root.txt").write_text(server.root)
    for name in [*NAMES, "unsure"]:
        (folder := top / name).mkdir()
        if name == "config_adopted":
            shutil.copy(top / "config_decision/responses_2.jsonl", folder / "responses.jsonl")
            lines = (folder / "responses.jsonl").read_text().splitlines(keepends=True)
            (folder / "responses.jsonl").write_text("".join(lines[:2]))
        programs = Programs(folder, server.root)
        getattr(programs, name)().to_csv(folder / "returned.csv", index=False)
        programs.load().to_csv(folder / "loaded.csv", index=False)
    for lock in top.rglob(".lock"):
        lock.unlink()
    shutil.make_archive(ARCHIVE.with_suffix(""), "zip", top)


if __name__ == "__main__":
    os.environ["OPENAI_API_KEY"] = "none"
    with tempfile.TemporaryDirectory() as scratch, loopback.Server() as running:
        freeze(Path(scratch), running)
