"""The original experiment's result file: one line `{id, response, error}` per item."""

import json
import re
import warnings
from pathlib import Path

from labkit.errors import InputError
from labkit.files import read_text, unique_keys
from labkit.models import Json, Reply
from mathprobe.harness.answers import AnswerError, checked_answers
from mathprobe.harness.outcomes import Outcome, reported
from mathprobe.problems.questions import Sample

MAX_BYTES = 500_000_000


def log_folder(path: Path) -> Path:
    """Where the run log of a result file sits."""
    return path.with_suffix(".run")


def read_lines(path: Path) -> dict[str, Json]:
    """Each id's line. A success outranks a failure, and a last line that a crash cut short is passed over."""
    lines: dict[str, Json] = {}
    texts = read_text(path, max_bytes=MAX_BYTES).split("\n")
    for number, text in enumerate(texts, 1):
        where = f"{path}, line {number}"
        # Files that were joined keep the mark that each began with.
        if not (text := text.lstrip("\ufeff").strip()):
            continue
        try:
            line = json.loads(text, object_pairs_hook=unique_keys)
        except (ValueError, RecursionError) as error:
            if number < len(texts) or not text.startswith("{") or text.count("{") <= text.count("}"):
                cause = getattr(error, "msg", error)
                raise InputError(f"{where}: not one JSON object on one line ({cause})") from None
            warnings.warn(f"{where} is cut short and was passed over.", stacklevel=2)
            continue
        if not isinstance(line, dict) or not isinstance(line.get("id"), str):
            raise InputError(
                f'{where}: a result line is an object with "id" (a string), "response" and "error"'
            )
        if "response" not in line and line.get("error") is None:
            raise InputError(f'{where}: the line has neither a "response" nor an "error"')
        line = {"id": line["id"], "response": line.get("response"), "error": line.get("error")}
        earlier = lines.setdefault(line["id"], line)
        if earlier["error"] is not None:
            lines[line["id"]] = line
        elif line["error"] is None and line != earlier:
            raise InputError(
                f"{where}: a second answer to {line['id']!r}. Keep each repeat in a file of its own."
            )
    return lines


def line_outcome(sample: Sample, line: Json | None) -> Outcome:
    """What a line comes to, checked as a fresh reply would be."""
    if line is None:
        return Outcome("missing")
    response, error = line["response"], line["error"]
    cost = reported(response, "cost")
    if error is not None:
        invalid = isinstance(error, dict) and error.get("type") == "invalid_json"
        message = error.get("message", error) if isinstance(error, dict) else error
        return Outcome("invalid" if invalid else "provider_error", response, error=str(message), cost=cost)
    try:
        answers = checked_answers(sample["input"]["questions"], response)
    except AnswerError as fault:
        return Outcome("invalid", response, error=str(fault), cost=cost)
    if response.get("method") in ("logprobs", "stated"):
        # A chat model names no choice. `outcome_line` added one, which would settle every tie for the first.
        answers = {name: answer | {"choice": None} for name, answer in answers.items()}
    return Outcome("answered", response, answers, cost=cost, host=Reply(response).host)


def outcome_line(id: str, outcome: Outcome) -> Json:
    """An item's line. The original's schema allows three types of error, and no further key."""
    error = None
    if outcome.status != "answered":
        lost = re.search("timeout|connection", outcome.error or "", re.IGNORECASE)
        kind = "invalid_json" if outcome.status != "provider_error" else "network" if lost else "http"
        error = {"type": kind, "message": outcome.error}
    # The original's reader refuses NaN, which an invalid answer may hold.
    response = json.loads(json.dumps(outcome.response), parse_constant=lambda _: None)
    for answer in response["answers"].values() if outcome.status == "answered" else ():
        if isinstance(answer, dict) and isinstance(shares := answer.get("probabilities"), dict) and shares:
            answer.setdefault("choice", max(shares, key=shares.__getitem__))
    return {"id": id, "response": response, "error": error}
