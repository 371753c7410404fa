"""Small runs of the kinds that break an analysis written for a full one."""

import curling
from curling.solver import best_throw

AWKWARD_RUNS = ("two groups", "one layout", "never wins", "partial")


def awkward_run(kind, folder):
    """Fill the folder with a scripted player's run of that kind, and return it."""

    def player(turn):
        config = curling.GROUPS["G0"]
        x, vx, vz = (2, 0.4, 1.5) if kind == "never wins" else best_throw(turn.layout, config, turn.rules)
        return {"x": x, "vx": vx, "vz": vz}

    layouts = curling.load_layouts()[: 1 if kind == "one layout" else 3]
    groups = "G0,G6" if kind == "two groups" else None
    model = curling.Model("scripted", function=player)
    curling.run(model, folder, layouts=layouts, groups=groups, progress=False, concurrency=1)
    if kind == "partial":  # It stopped before any case with the oscillating wall.
        log = folder / "replies.jsonl"
        log.write_bytes(b"".join(log.read_bytes().splitlines(keepends=True)[:5]))
    return folder
