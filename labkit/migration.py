"""Reads run folders of format 1 into today's shape. Their files are never changed.

Format 1 knew a function or an agent by a digest of its code, kept every rule and the default template in
each case, and logged curling's requests in pieces.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from labkit.errors import InputError
from labkit.models import Model, Request, canonical, digest
from labkit.replies import Json
from labkit.secrets import public_url

_DEFAULT_TEMPLATE = (
    "6b13c872708a7a775daf7bf5"  # The digest of the text that stood for curling's default template.
)
_CODE_DIGEST = re.compile("[0-9a-f]{8}")


def saved_model(name: str) -> str:
    """The throws of the first `baseline/fixed` were fitted to the very layouts that it was scored on."""
    return "baseline/fixed-fitted" if name == "baseline/fixed" else name


class Format1:
    """What one folder holds in format 1, and what a run must know so as not to buy any of it again."""

    def __init__(
        self, is_answered: Callable[[str, str | None], bool], replies: Callable[[str], Json]
    ) -> None:
        self._is_answered, self._replies = is_answered, replies
        self.endpoints: dict[str, str] = {}  # Stored endpoints in whose path a run has since found its key.
        self.unplanned: set[tuple[str, str]] = set()  # Each model and request whose reply has lost its plan.
        self._stored: set[str | None] = set()
        self._forebears: dict[str, dict[str, str]] = defaultdict(dict)  # An agent's old jobs and digests.

    def plan(self, plan: Json, tidy: Callable[[Json], Json]) -> Json:
        """A plan's models, cases and notes in today's shape. Notes which of today's jobs its agents' are."""
        shared, heirs, namesakes = dict(plan["shared"]), {}, []
        for name in {row[2] for row in plan["jobs"]}:
            shared[name] = tidy(_case(shared[name]))
        for name in dict.fromkeys(row[1] for row in plan["jobs"]):
            old = shared[name]
            self._stored.add(endpoint := public_url(old["endpoint"]))
            shared[name] = old | {
                "name": saved_model(old["name"]),
                "endpoint": self.endpoints.get(endpoint or "", endpoint),
                "settings": canonical(old["settings"]),
            }
            if "player" in old and _CODE_DIGEST.fullmatch(str(old["version"])):
                namesakes.append(heir := shared[name] | {"version": None})
                heirs[name] = heir | ({"number": namesakes.count(heir)} if namesakes.count(heir) > 1 else {})
        for _, name, case, repeat, _ in (row for row in plan["jobs"] if row[1] in heirs):
            new_id, old_id = (digest([model, shared[case], repeat]) for model in (heirs[name], shared[name]))
            self._forebears[new_id][old_id] = shared[name]["version"]
        return shared

    def recognise(self, model: Model) -> bool:
        """Learn whether a part of a stored endpoint was this model's key, and say if that is news."""
        stored, known = public_url(model.endpoint), model.identity["endpoint"]
        if news := bool(stored and stored != known and stored in self._stored - self.endpoints.keys()):
            self.endpoints[str(stored)] = known
        return news

    def forebear(self, job_id: str) -> str | None:
        """The same agent's job under a digest of its code: the latest that has finished, or else begun."""
        jobs = reversed(self._forebears.get(job_id, {}))
        return max(
            jobs, key=lambda old: (self._is_answered(old, None), bool(self._replies(old))), default=None
        )

    def pass_over(self, job_id: str) -> bool:
        """Forget a job's forebear if it has another that has finished, and say whether it has."""
        finished = [old for old in self._forebears.get(job_id, {}) if self._is_answered(old, None)]
        return len(finished) > 1 and bool(self._forebears[job_id].pop(finished[-1]))

    def check_unpaid(self, job_id: str, model: Json, request: Request) -> None:
        """Refuse to buy what the folder may already hold."""
        if (old := self.forebear(job_id)) and self._is_answered(old, request.step):
            raise InputError(
                f"the agent {model['player']} of {model['name']} now sends other messages in a case that it "
                "finished with an earlier release, so the run stops before paying. To keep its answers, give "
                f"Model(..., version={self._forebears[job_id][old]!r}). To buy new ones, give any other "
                "version, or use a new folder."
            )
        if (model["name"], request.asked) in self.unplanned:
            raise InputError(
                f"an earlier release logged replies of {model['name']} to these requests, but their plan is "
                "lost. To keep them, put the plan back, or repeat their run once with that release, which "
                "costs nothing. To buy new ones, use a new folder."
            )


def _case(old: Json) -> Json:
    """A case without the digests of what it sent, and without the default template."""
    new = {name: value for name, value in old.items() if name not in ("prompts", "also_sees")}
    if "prompt" in old:
        new["prompt"] = {name: value for name, value in old["prompt"].items() if name != "text"}
        if digest(old["prompt"]["template"]) == _DEFAULT_TEMPLATE:
            del new["prompt"]["template"]
    return new


def request_of(record: Json) -> Request:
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
