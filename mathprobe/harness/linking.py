"""Joining a choice and its nouls when a data set keeps them in separate samples that share a `pair_id`."""

import json
import re
from collections.abc import Iterable
from typing import Any

from labkit.models import Json
from mathprobe.harness.outcomes import STATUSES, Outcome, listed, reported, served_by, total
from mathprobe.problems.items import Option, options, reference_of
from mathprobe.problems.questions import Sample, noul_name

Result = tuple[Json, Sample, Outcome]  # Who answered, what was asked, and what came of it.


def linked(results: Iterable[tuple[Result, str]]) -> list[Result]:
    """The results, with each sample of nouls joined to the one choice that has the same `pair_id`.

    Args:
        results: Each result with its language. Only results of one model, repeat and language are joined.

    Returns:
        The results in their order. A joined item has the choice's id and metadata. A noul stays an item of
        its own if it is not clear which option it asks about.
    """
    kept: dict[int, Result] = {}
    groups: dict[tuple[Any, ...], list[int]] = {}
    for place, (result, language) in enumerate(results):
        kept[place], (who, sample, _) = result, result
        if (pair_id := (sample.get("metadata") or {}).get("pair_id")) not in (None, ""):
            groups.setdefault((*who.values(), language, str(pair_id)), []).append(place)
    for places in groups.values():
        kinds = {
            place: [q["type"] for q in kept[place][1]["input"]["questions"].values()] for place in places
        }
        if sum(types.count("choice") for types in kinds.values()) == 1:
            choice = next(place for place in places if "choice" in kinds[place])
            for place in (place for place in places if set(kinds[place]) == {"noul"}):
                if joined := _joined(kept[choice], kept[place]):
                    kept[choice] = joined
                    del kept[place]
    return list(kept.values())


def _joined(choice: Result, nouls: Result) -> Result | None:
    (who, sample, first), (_, other, second) = choice, nouls
    offered = [option for option in options(sample) if option.choice]
    keys = {name: _option_meant(sample, offered, other, name) for name in other["input"]["questions"]}
    free = {option.key for option in offered if option.noul is None}
    if len(free & set(keys.values())) < len(keys):
        return None
    names = {name: noul_name(str(key)) for name, key in keys.items()}
    questions = {names[name]: question for name, question in other["input"]["questions"].items()}
    references = {names[name]: reference_of(other, name) for name in names}
    joined = sample | {
        "input": sample["input"] | {"questions": sample["input"]["questions"] | questions},
        "reference": (sample.get("reference") or {}) | references,
        "metadata": sample["metadata"]
        | {"noul_items": listed([sample["metadata"].get("noul_items"), other["id"]])},
    }
    paid = [one for one in (first, second) if one.response is not None]
    tokens = {
        name: total(reported(one.response, name) for one in paid)
        for name in ("input_tokens", "output_tokens")
    }
    outcome = Outcome(
        min(first.status, second.status, key=STATUSES.index),
        {"model": listed(served_by(one.response) for one in paid), "usage": tokens} if paid else None,
        first.answers | {names[name]: answer for name, answer in second.answers.items()},
        error="; ".join(filter(None, [first.error, second.error and f"{other['id']}: {second.error}"]))
        or None,
        cost=total(one.cost for one in paid),
        time=max(filter(None, [first.time, second.time]), default=None),
        thinking="\n\n".join(filter(None, [first.thinking, second.thinking])) or None,
        reasoning_tokens=total(one.reasoning_tokens for one in paid),
        host=listed(one.host for one in paid) or None,
        reused=first.reused + second.reused,
    )
    return who, joined, outcome


def _option_meant(sample: Sample, offered: list[Option], other: Sample, name: str) -> str | None:
    """The key of the option that a noul asks about, from its name, its reference and its words."""
    truth = reference_of(other, name)
    possible = [option for option in offered if truth not in (0, 1) or option.correct in (None, truth)]
    if named := [option for option in offered if noul_name(option.key) == name]:
        return named[0].key if named[0] in possible else None
    wording = _words([other["input"]["state"], other["input"]["questions"][name].get("instructions")])
    quoted = [option for option in offered if _occurs(option.text, wording)]
    # "York" is not meant where "New York" is, nor is an option that the problem itself already mentions.
    quoted = [a for a in quoted if not any(a.text != b.text and _occurs(a.text, b.text) for b in quoted)]
    problem = _words([sample["input"]["state"]])
    quoted = [option for option in quoted if not _occurs(option.text, problem)] or quoted
    if not quoted and truth == 1:  # A true statement may put the right option in other words.
        quoted = [option for option in offered if option.correct]
    meant = [option for option in quoted if option in possible]
    return meant[0].key if len(meant) == 1 else None


def _words(values: list[Any]) -> str:
    return "\n".join(
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for value in values
    )


def _occurs(text: str, within: str) -> bool:
    """Whether the text stands whole in another, and not as part of a longer word or number."""
    pattern = rf"(?<![a-z0-9])(?<![0-9][.,/]){re.escape(text.lower())}(?![a-z0-9]|[.,/][0-9])"
    return bool(text) and text.lower() in within.lower() and bool(re.search(pattern, within.lower()))
