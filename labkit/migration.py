"""Reads run folders of format 1 into today's shape. Their files are never changed.

Format 1 knew a function or an agent by a digest of its code, kept every rule and the default template in
each case, and logged curling's requests in pieces.
"""

import functools
import itertools
import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from labkit import files
from labkit.errors import InputError
from labkit.models import Model, Request, canonical, digest, load_litellm
from labkit.replies import Json, Reply
from labkit.secrets import public_url

if TYPE_CHECKING:
    from labkit.runlog import Job, PlannedJob

# Plays a job against the log. It gives the study's requests that have no answer, and all that would be sent.
Rehearse = Callable[["Job"], tuple[list[Request], list[Request]]]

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

    def __init__(self, tidy: Callable[[Json], Json]) -> None:
        self._tidy = tidy
        self._renamed: dict[str, Json] = {}  # Endpoints and settings in which a run has since found a key.
        self.found: dict[str, PlannedJob] = {}  # By their old ids, this run's jobs whose old plan is lost.

    def start(self, plans: list[Json]) -> None:
        """Begin to read the folder, knowing what runs have learnt of it since."""
        for plan in plans:
            self._renamed |= plan.get("renamed", {})
        self._stored: set[str] = set()  # A digest of each old endpoint with its settings.
        self._namesakes: dict[str, list[Json]] = defaultdict(list)  # The old models that are now one.
        self._forebears: dict[str, dict[str, str]] = defaultdict(dict)  # An agent's old jobs and digests.
        self._finished: dict[str, set[str]] = {}  # The steps that each job has finished, once it has begun.
        self._overcharged: dict[tuple[str, str], float] = defaultdict(float)  # By job and an agent's turn.
        self._unplanned: dict[tuple[str, str], set[str]] = defaultdict(set)  # Jobs by model and request.

    def learnt(self) -> Json:
        """What a new plan has to record of the old format."""
        formerly = {old_id: job.id for old_id, job in self.found.items()}
        return {"renamed": dict(self._renamed), "formerly": formerly}

    def plan(self, plan: Json) -> Json:
        """A plan in today's shape. Notes which of today's jobs its agents' are."""
        shared, heirs, namesakes = dict(plan["shared"]), {}, []
        for name in {row[2] for row in plan["jobs"]}:
            shared[name] = self._tidy(_new_case(shared[name]))
        for name in dict.fromkeys(row[1] for row in plan["jobs"]):
            model = shared[name] = self._model(shared[name])
            if "player" in model and _CODE_DIGEST.fullmatch(str(model["version"])):
                namesakes.append(heir := model | {"version": None})
                heirs[name] = _numbered(heir, namesakes.count(heir))
        rows, formerly = [], {}
        for old_id, model, case, repeat, notes in plan["jobs"]:
            new_id = formerly[old_id] = digest([shared[model], shared[case], repeat])
            rows.append([new_id, model, case, repeat, notes])
            if model in heirs:
                heir_id = digest([heirs[model], shared[case], repeat])
                self._forebears[heir_id][new_id] = shared[model]["version"]
        return plan | {"jobs": rows, "shared": shared, "formerly": formerly}

    def _model(self, old: Json) -> Json:
        """A model without its secrets. Those that differed only in a key stay apart, by their number."""
        public = _public(old["endpoint"], old["settings"])
        self._stored.add(digest(public))
        new = old | {"name": saved_model(old["name"])} | self._renamed.get(digest(public), public)
        namesakes = self._namesakes[digest(new)]
        if old not in namesakes:
            namesakes.append(old)
        return _numbered(new, namesakes.index(old) + 1)

    def line(self, old: Json, job: "PlannedJob | None") -> Json:
        """A line of the log in today's shape, with its reply's true cost."""
        request, reply = _request(old), Reply(**old["reply"])
        job_id = job.id if job else old["job"]
        # What format 1 took as an answer is not bought again, even if it now counts as a fault.
        settled = not (old["reply"].get("error") or _ASKED_AGAIN.search(reply.error or ""))
        self._finished.setdefault(job_id, set())
        if settled and request.part == request.step:
            self._finished[job_id].add(request.step)
        if settled and not job:
            self._unplanned[old["model"], request.asked].add(job_id)
        excess = _overcharge(old["model"], reply)
        if request.part != request.step:
            self._overcharged[job_id, request.step] += excess
        elif reply.cost and not reply.error:  # An agent's answer costs the sum of the replies before it.
            excess += self._overcharged.pop((job_id, request.step), 0.0)
        return old | {
            "job": job_id,
            "part": request.part,
            "asked": request.asked,
            "key": job and request.key(job.model, job.repeat),
            "after": request.after,
            "request": request.content,
            "reply": old["reply"] | {"cost": reply.cost and reply.cost - excess},
            "settled": settled,
        }

    def learn(self, jobs: Sequence["Job"], rehearse: Rehearse) -> bool:
        """Find these jobs' keys in the stored models, and their lines with no plan. True if any is new."""
        before = self.learnt()
        for model in {job.model.id: job.model for job in jobs}.values():
            stored = _public(model.endpoint, model.settings)
            known = {name: model.identity[name] for name in stored}
            if stored != known and digest(stored) in self._stored:
                self._renamed.setdefault(digest(stored), known)
        unplanned = set().union(*self._unplanned.values())
        for job in jobs:
            if unplanned and not job.model.plays_again and saved_model(job.model.name) == job.model.name:
                ways = itertools.product(_old_identities(job.model), _old_cases(job, rehearse(job)[0]))
                old_ids = {digest([identity, case, job.repeat]) for identity, case in ways}
                self.found |= dict.fromkeys(old_ids & unplanned, job.planned)
        return self.learnt() != before

    def forebear(self, job_id: str) -> str:
        """The same agent's job under a digest of its code: the latest that has finished, or else begun."""
        jobs = reversed(self._forebears.get(job_id, {}))
        return max(jobs, key=lambda old: (bool(self._finished.get(old)), old in self._finished), default="")

    def check_unpaid(self, job: "Job", rehearse: Rehearse) -> None:
        """Refuse to buy what the folder may already hold."""
        forebear, model = self.forebear(job.id), job.model
        if model.function or not (forebear or self._unplanned):
            return
        unanswered, missing = rehearse(job)
        # An agent may have gone on from another job's reply, so its lost answer counts too.
        at_stake = missing + unanswered if missing and model.player else missing
        if any((model.name, request.asked) in self._unplanned for request in at_stake):
            raise InputError(
                f"an earlier release logged replies of {model.name} to these requests, but their plan is "
                "lost. To keep them, first repeat the run that made them. If this is that run, repeat it "
                "once with that release, which costs nothing. To buy new ones, use a new folder."
            )
        if any(request.step in self._finished.get(forebear, ()) for request in missing):
            version = self._forebears[job.id].pop(forebear)
            if not self._finished.get(self.forebear(job.id)):
                raise InputError(
                    f"the agent {model.identity['player']} of {model.name} now sends other messages in a "
                    "case that it finished with an earlier release, so the run stops before paying. To keep "
                    f"its answers, give Model(..., version={version!r}). To buy new ones, give any other "
                    "version, or use a new folder."
                )
            self.check_unpaid(job, rehearse)  # It may be an earlier edit of the agent.


def _numbered(model: Json, number: int) -> Json:
    return model | {"number": number} if number > 1 else model


def _public(endpoint: str | None, settings: Mapping[str, Any]) -> Json:
    return {"endpoint": public_url(endpoint), "settings": canonical(settings)}


def _old_identities(model: Model) -> list[Json]:
    """The ways in which format 1 may have written a model. It hid less than is hidden today."""
    endpoints = {public_url(model.endpoint), model.endpoint.rstrip("/")}
    as_given = json.loads(json.dumps(dict(model.settings), sort_keys=True, default=str))
    ways = itertools.product(endpoints, [canonical(model.settings), as_given])
    return [model.identity | {"endpoint": endpoint, "settings": settings} for endpoint, settings in ways]


@functools.cache
def _defaults() -> Json:
    """The switches, rules and prompt that format 1 wrote out in a case of curling."""
    return files.read_json(files.data_path("runs/format-1-defaults.json"))


def _new_case(old: Json) -> Json:
    """A case without the digests of what it sent, and without the default template."""
    new = {name: value for name, value in old.items() if name not in ("prompts", "also_sees")}
    if "prompt" in old:
        changed = {name: v for name, v in old["prompt"].items() if v != _defaults()["prompt"].get(name)}
        new["prompt"] = {name: value for name, value in changed.items() if name != "text"}
    return new


def _old_cases(job: "Job", requests: list[Request]) -> list[Json]:
    """The ways in which format 1 may have written a job's case."""
    contents = {x.part: x.content["messages"][-1]["content"] for x in requests if "messages" in x.content}
    texts = {part: said if isinstance(said, str) else said[-1]["text"] for part, said in contents.items()}
    if "prompt" not in job.case:
        return [job.case, job.case | {"prompts": digest(texts)}, job.case | {"also_sees": digest(job.notes)}]
    case = {name: value for name, value in job.case.items() if value is not None}
    case |= {name: usual | case[name] for name, usual in _defaults().items()}
    return [case, case | {"prompt": case["prompt"] | {"text": digest(texts.get("throw"))}}]


def _request(line: Json) -> Request:
    """The request of a line, as its study or its agent makes it today."""
    part, content = line["part"], line["request"]
    if (own := re.fullmatch(r"(.*)/[0-9a-f]{12}-([0-9]+)", part)) and "messages" in content:
        settings = {name: value for name, value in content.items() if name != "messages"}
        ask = Request("", {"messages": content["messages"]}, settings=settings, nth=int(own[2]))
        return replace(ask, part=f"{own[1]}/{ask.asked[:12]}-{own[2]}")
    if "dialogue" not in content:
        return Request(part, content)
    pictures = [{"type": "image_url", "image_url": {"url": f"picture {n}"}} for n in (1, 2)]
    said = [*pictures, {"type": "text", "text": content["text"]}] if content["pictures"] else content["text"]
    system = [{"role": "system", "content": content["system"]}] if "system" in content else []
    messages = [*system, {"role": "user", "content": said}, *content["dialogue"]]
    arm, _, attempt = part.partition(" ")
    after = None
    if attempt:
        after = "throw" if attempt == "2" else f"{arm} {int(attempt) - 1}"
    return Request(part, {"messages": messages}, after=after)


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
