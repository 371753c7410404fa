"""Reads run folders of format 1 into today's shape. Their files are never changed.

Format 1 knew a function or an agent by a digest of its code, kept every rule and the default template in
each case, and logged curling's requests in pieces.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from labkit.errors import InputError
from labkit.models import Model, Request, canonical, digest, load_litellm
from labkit.replies import Json, Reply
from labkit.secrets import public_url

_DEFAULT_TEMPLATE = "6b13c872708a7a775daf7bf5"  # The digest of what stood for curling's default template.
# The finishes after which format 1 asked again. It took any other reply as the answer.
_ASKED_AGAIN = re.compile(
    "error|abort|cancel|fail|interrupt|overload|unavailable|timed?_?out|insufficient|malformed_response", re.I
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
        self.renamed: dict[str, Json] = {}  # Endpoints and settings in which a run has since found a key.
        self.unplanned: set[tuple[str, str]] = set()  # Each model and request whose reply has lost its plan.
        self._stored: set[str] = set()
        self._namesakes: dict[str, list[Json]] = defaultdict(list)  # The old models that are now one.
        self._overcharged: dict[tuple[str, str], float] = defaultdict(float)  # By job and an agent's turn.
        self._forebears: dict[str, dict[str, str]] = defaultdict(dict)  # An agent's old jobs and digests.

    def plan(self, plan: Json, tidy: Callable[[Json], Json]) -> Json:
        """A plan's models, cases and notes in today's shape. Notes which of today's jobs its agents' are."""
        shared, heirs, namesakes = dict(plan["shared"]), {}, []
        for name in {row[2] for row in plan["jobs"]}:
            shared[name] = tidy(_case(shared[name]))
        for name in dict.fromkeys(row[1] for row in plan["jobs"]):
            old = shared[name]
            shared[name] = self._model(old)
            if "player" in old and _CODE_DIGEST.fullmatch(str(old["version"])):
                heir = shared[name] | {"version": None}
                namesakes.append(heir)
                heirs[name] = _numbered(heir, namesakes.count(heir))
        for _, name, case, repeat, _ in (row for row in plan["jobs"] if row[1] in heirs):
            new_id, old_id = (digest([model, shared[case], repeat]) for model in (heirs[name], shared[name]))
            self._forebears[new_id][old_id] = shared[name]["version"]
        return shared

    def _model(self, old: Json) -> Json:
        """A model without its secrets. Those that differed only in a key stay apart, by their number."""
        public = _public(old["endpoint"], old["settings"])
        self._stored.add(digest(public))
        new = old | {"name": saved_model(old["name"])} | self.renamed.get(digest(public), public)
        namesakes = self._namesakes[digest(new)]
        if old not in namesakes:
            namesakes.append(old)
        return _numbered(new, namesakes.index(old) + 1)

    def recognise(self, model: Model) -> bool:
        """Learn whether a part of a stored model was this one's key, and say if that is news."""
        stored = _public(model.endpoint, model.settings)
        known = {name: model.identity[name] for name in stored}
        is_news = stored != known and digest(stored) in self._stored - self.renamed.keys()
        if is_news:
            self.renamed[digest(stored)] = known
        return is_news

    def reply(self, record: Json) -> Reply:
        """A line's reply at its true cost, which for an agent's answer is the sum of those before it."""
        reply, (step, _, own) = Reply(**record["reply"]), record["part"].partition("/")
        excess = _overcharge(record["model"], reply)
        if own:
            self._overcharged[record["job"], step] += excess
        elif reply.cost and not reply.error:
            excess += self._overcharged.pop((record["job"], step), 0.0)
        return replace(reply, cost=reply.cost - excess) if reply.cost and excess else reply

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


def _numbered(model: Json, number: int) -> Json:
    return model | {"number": number} if number > 1 else model


def _public(endpoint: str | None, settings: Mapping[str, Any]) -> Json:
    return {"endpoint": public_url(endpoint), "settings": canonical(settings)}


def _overcharge(model: str, reply: Reply) -> float:
    """Format 1 added up a Gemini stream's tokens by kind over its chunks, and litellm priced those sums."""
    usage = (reply.body or {}).get("usage") if model.startswith(("gemini", "vertex")) else None
    if not (usage and reply.cost and usage.get("prompt_tokens_details")):
        return 0.0
    kinds = usage["prompt_tokens_details"]
    if sum(kinds.get(kind) or 0 for kind in ("text_tokens", "image_tokens")) <= usage["prompt_tokens"]:
        return 0.0
    litellm = load_litellm()
    totals = {name: usage[name] for name in ("prompt_tokens", "completion_tokens", "total_tokens")}
    totals["prompt_tokens_details"] = {"cached_tokens": kinds.get("cached_tokens")}
    try:
        wrong, right = (
            sum(litellm.cost_per_token(model, usage_object=litellm.Usage(**counts)))
            for counts in (usage, totals)
        )
    except Exception:  # litellm has no class for a model that it does not list.
        return 0.0
    return wrong - right if math.isclose(wrong, reply.cost) else 0.0  # Else the price was the user's own.


def was_answer(record: Json, reply: Reply) -> bool:
    """Whether format 1 took this as an answer. Even if it is now a fault, it is not bought again."""
    return not (record["reply"].get("error") or _ASKED_AGAIN.search(reply.error or ""))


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
    after = None
    if attempt:
        after = "throw" if attempt == "2" else f"{arm} {int(attempt) - 1}"
    return Request(part, {"messages": [*system, first, *content["dialogue"]]}, after=after)
