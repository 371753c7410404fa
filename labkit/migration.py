"""Reads run folders of format 1 into today's shape. Their files are never changed.

Format 1 knew a function or an agent by a digest of its code, kept every rule and the default template in
each case, and logged curling's requests in pieces.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

from labkit.models import Request, canonical, digest
from labkit.replies import Json
from labkit.secrets import public_url

_DEFAULT_TEMPLATE = (
    "6b13c872708a7a775daf7bf5"  # The digest of the text that stood for curling's default template.
)
_CODE_DIGEST = re.compile("[0-9a-f]{8}")


def saved_model(name: str) -> str:
    """The throws of the first `baseline/fixed` were fitted to the very layouts that it was scored on."""
    return "baseline/fixed-fitted" if name == "baseline/fixed" else name


def identity(old: Json, endpoints: Mapping[str, str]) -> Json:
    """A player under today's rule for secrets. `endpoints` renames those whose path has a known key."""
    endpoint = public_url(old["endpoint"])
    public = {"endpoint": endpoints.get(endpoint or "", endpoint), "settings": canonical(old["settings"])}
    return old | {"name": saved_model(old["name"])} | public


def heirs(players: Mapping[str, Json]) -> dict[str, Json]:
    """Who a plan's agents that had no version are when their program runs today."""
    found: dict[str, Json] = {}
    namesakes: list[Json] = []
    for name, player in players.items():
        if "player" in player and _CODE_DIGEST.fullmatch(str(player["version"])):
            namesakes.append(heir := player | {"version": None})
            found[name] = heir | ({"number": namesakes.count(heir)} if namesakes.count(heir) > 1 else {})
    return found


def case(old: Json) -> Json:
    """A case without the digests of what it sent, and without the default template."""
    new = {name: value for name, value in old.items() if name not in ("prompts", "also_sees")}
    if "prompt" in old:
        new["prompt"] = {name: value for name, value in old["prompt"].items() if name != "text"}
        if digest(old["prompt"]["template"]) == _DEFAULT_TEMPLATE:
            del new["prompt"]["template"]
    return new


def request(record: Json) -> Request:
    """The request of a line, as its study or its agent makes it today."""
    part, content = record["part"], record["request"]
    if (own := re.fullmatch(r"(.*)/[0-9a-f]{12}-([0-9]+)", part)) and "messages" in content:
        settings = {name: value for name, value in content.items() if name != "messages"}
        ask = Request("", {"messages": content["messages"]}, settings=settings, nth=int(own[2]))
        return replace(ask, part=f"{own[1]}/{ask.asked[:12]}-{own[2]}")
    if "dialogue" not in content:
        return Request(part, content)
    pictures = [
        {"type": "image_url", "image_url": {"url": f"picture {n + 1}"}} for n in range(content["pictures"])
    ]
    text = content["text"]
    first = {"role": "user", "content": [*pictures, {"type": "text", "text": text}] if pictures else text}
    system = [{"role": "system", "content": content["system"]}] if "system" in content else []
    arm, _, attempt = part.partition(" ")
    after = None if not attempt else "throw" if attempt == "2" else f"{arm} {int(attempt) - 1}"
    return Request(part, {"messages": [*system, first, *content["dialogue"]]}, after=after)


def other_messages(old: Json) -> str:
    """Why a run stops when an agent departs from a case that it had finished."""
    return (
        f"the agent {old['player']} of {old['name']} now sends other messages in a case that it finished "
        f"with an earlier release, so the run stops before paying for them. To keep its answers, give "
        f"Model(..., version={old['version']!r}). To buy new ones, give any other version or a new folder."
    )


def lost_plan(player: Json) -> str:
    """Why a run stops when replies that look like its own have lost their plan."""
    return (
        f"an earlier release logged replies of {player['name']} to these requests, but their plan is lost. "
        "To keep them, put the plan back, or repeat their run once with that release, which costs nothing. "
        "To buy new ones, use a new folder."
    )
