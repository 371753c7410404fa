"""The programs that wrote cases/format-1.tar.xz, whose run folders every later release must open whole.

The archive was written by running this file with the package at commit 86af7f6. Never write it again.
It holds a folder for each program, and beside it the table that `load_results` gave.
"""

import itertools
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import curling
from curling import Model, Prompt

ENDPOINT = "http://127.0.0.1:8000/v1"  # Only a name, given as `same_as`, since the server's port varies.
KEY = "made-up-credential-for-a-test"
FEW = {"only": "L01,L02", "groups": "G0,G6", "progress": False}
TEXT = Prompt(inputs="text")


def model(url, name="openai/loop", **options):
    return Model(name, api_base=url, **{"same_as": ENDPOINT, "price": (1, 10), **options})


def think_twice(turn, ask):
    first = ask(turn.messages)
    return ask([*turn.messages, first, {"role": "user", "content": "Check that."}], temperature=0.5)


def vote(turn, ask):
    return max(ask(turn.messages)["content"] for _ in range(3))


def steady(turn):
    return 0.1 * turn.repeat, 0, 2.11


def attempts(url, out):
    curling.run(model(url), out, attempts=3, **FEW)
    curling.run(model(url, "openai/alone"), out, attempts=2, control=False, prompt=TEXT, **FEW)


def repeats(url, out):
    for count in (1, 3):
        curling.run(model(url), out, repeats=count, prompt=TEXT, **FEW)


def pressure(url, out):
    curling.run(model(url), out, layouts="pressure", attempts=2, **FEW | {"only": "P01,P02"})


def pictures(url, out):
    curling.run(model(url), out, prompt=Prompt(inputs="pictures"), progress=False)


def templates(url, out):
    edited = Prompt().template.replace("the last throw of the end", "the hammer")
    prompts = [
        Prompt(edited),
        Prompt("Throw in a game with {{ stones | length }} stones: {{ config.group }}.", "text"),
        Prompt(edited + "Good luck.", "text", name="lucky"),
        Prompt(inputs="text", system="Be brief, and aim well."),
        Prompt(inputs="text", system="Be brief, but gamble."),
    ]
    for prompt in prompts:
        curling.run(model(url), out, prompt=prompt, **FEW)


def settings(url, out):
    tools = [{"type": "mcp", "headers": {"Authorization": f"Bearer {KEY}"}}]
    models = [
        model(url, settings={"temperature": 0.0, "max_tokens": 500}),
        model(url, settings={"extra_body": {"eos_token": "<end>"}, "extra_headers": {"beta": "on"}}),
        model(url, settings={"extra_body": {"tools": tools, "api_keys": {"openai": KEY}}}),
        model(url, "openai/path", api_key=KEY, same_as=ENDPOINT.replace("/v1", f"/{KEY}/v1")),
        model(url, version="june"),
    ]
    curling.run(models, out, prompt=TEXT, **FEW)


def own_layouts(url, out):
    first, second, *_ = curling.load_layouts()
    layouts = [replace(first, id="mine"), replace(second, id="exact", release_error=(0, 0, 0))]
    curling.run(model(url), out, layouts=layouts, groups="G0", prompt=TEXT, progress=False)
    curling.run(model(url), out, rules=curling.Rules(friction=0.0081), prompt=TEXT, **FEW | {"groups": "G0"})


def agents(url, out):
    players = [model(url), model(url, player=think_twice), model(url, player=think_twice, version="mine")]
    curling.run(players, out, attempts=2, **FEW | {"only": "L01"})
    curling.run(model(url, player=vote), out, repeats=2, prompt=TEXT, **FEW)


def scripts(url, out):
    curling.run([steady, Model("kept", function=steady, version="7"), "baseline/draw"], out, **FEW)
    curling.run("baseline/fixed", out, **FEW)


PROGRAMS = [attempts, repeats, pressure, pictures, templates, settings, own_layouts, agents, scripts]

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from loopback import Server, chat

    numbers = itertools.count(1)

    def respond(request):
        """Every reply is different. Some are cut off, and some hold no throw."""
        n = next(numbers)
        throw = f'{{"x": {n % 7 / 10}, "vx": 0, "vz": {2.05 + n % 11 / 50:.2f}, "p_win": 0.{n % 9 + 1}}}'
        if n % 13 == 0:
            return chat(f"Reply {n}: {throw[:20]}", finish_reason="length")
        return chat(f"Reply {n}: {'no idea' if n % 17 == 0 else throw}", reasoning_content=f"Thought {n}.")

    with Server() as server, tempfile.TemporaryDirectory() as folder:
        server.respond = respond
        for program in PROGRAMS:
            program(server.url, out := Path(folder, program.__name__))
            curling.load_results(out).to_csv(out.with_suffix(".csv"), index=False)
        shutil.make_archive(str(Path(__file__).parent / "cases/format-1"), "xztar", folder)
