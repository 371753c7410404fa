"""The programs that wrote cases/format-2.tar.xz, whose run folders every later release must open whole.

The archive was written by running this file with the package at commit 7b0d72b. Never write it again.
It holds a folder for each program, and beside it the table that the program returned.
"""

import itertools
import shutil
import sys
import tempfile
from pathlib import Path

import curling
import mathprobe

ARCHIVE = Path(__file__).parent / "cases/format-2.tar.xz"
KEY = "made-up-credential-for-a-test"
FEW = {"only": "L01", "groups": "G0,G6", "progress": False}


def model(url, name="openai/loop", **options):
    """`same_as` is only a name, since the server's port varies."""
    return curling.Model(
        name, api_base=url, **{"same_as": "http://127.0.0.1/v1", "price": (1, 10), **options}
    )


def think_twice(turn, ask):
    first = ask(turn.messages)
    return ask([*turn.messages, first, {"role": "user", "content": "Check."}], extra_body={"tag": "run1"})


def attempts(url, out):
    agents = [model(url, player=think_twice), model(url, player=think_twice, version="1")]
    return curling.run([model(url), *agents], out, attempts=2, **FEW)


def settings(url, out):
    models = [
        model(url, same_as="http://127.0.0.1/serving/gpt-4o/v1"),
        model(url, same_as=f"http://127.0.0.1/{KEY}/v1", api_key=KEY),
        model(url, settings={"temperature": 0.0, "extra_body": {"tag": "run1", "note": "long enough"}}),
        model(url, settings={"extra_headers": {"X-Gate": f"Bearer {KEY}", "beta": "on"}}),
    ]
    prompt = curling.Prompt(inputs="text", system=f"Your key is {KEY}.", withhold=["mass"])
    return curling.run(models, out, prompt=prompt, phases=2, **FEW)


def probe(url, out):
    items = mathprobe.load_items("five")
    items = mathprobe.vary(items | {"samples": items["samples"][:1]}, "plain", "rotated")
    return mathprobe.run(items, model(url), out, repeats=2, progress=False)


PROGRAMS = [attempts, settings, probe]

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from loopback import Server, chat

    numbers = itertools.count(1)

    def respond(request):
        """Every reply is different."""
        n = next(numbers) / 1000
        return chat(f'{{"x": {n}, "vx": 0, "vz": 1.6, "yes": {n}, "A": {n}, "B": {1 - n}, "C": 0, "D": 0}}')

    with Server() as server, tempfile.TemporaryDirectory() as folder:
        server.respond = respond
        for program in PROGRAMS:
            out = Path(folder, program.__name__)
            program(server.url, out).to_csv(out.with_suffix(".csv"), index=False)
        shutil.make_archive(str(ARCHIVE).removesuffix(".tar.xz"), "xztar", folder)
