"""Cases as a data set, and the simulator as a reward. Neither needs a training library to be installed."""

import json
from collections.abc import Iterable
from typing import Any

import pandas as pd

from curling.game.layouts import Layouts, as_layouts
from curling.game.physics import EndlessError, win_chance
from curling.game.rules import DEFAULT_RULES, Rules, as_configs
from curling.harness.imports import read_case
from curling.harness.prompts import Case, Prompt
from curling.harness.replies import read_reply
from curling.harness.results import rules_json
from labkit.errors import InputError
from labkit.replies import Reply

_TEXT_ONLY = Prompt(inputs="text")


def case_table(
    layouts: Layouts = "standard",
    groups: str | Iterable[str] | None = None,
    *,
    prompt: Prompt = _TEXT_ONLY,
    rules: Rules = DEFAULT_RULES,
    chat: bool = True,
) -> pd.DataFrame:
    """List cases with their prompts, for a trainer or for a batch of requests that you send yourself.

    Train on layouts from `generate_layouts` or `generate_set`, and keep the shipped sets for evaluation.

    Args:
        layouts: The name of a shipped set, a file, or one or more layouts.
        groups: The groups, such as "G0,G6". By default, all 16.
        prompt: How a case is put. By default it is text with no pictures. Whatever it misstates or
            withholds, replies are scored under the true rules.
        rules: The physics and the bounds.
        chat: Whether a prompt is the list of messages that `run` sends. If False it is plain text, for a
            model with no chat template.

    Returns:
        One row per case, with the columns layout, group, prompt and case. `case` is JSON text with all
        that `reward` needs. `datasets.Dataset.from_pandas` takes the table as it is.

    Example:
        >>> case_table(generate_layouts(100, seed=1), groups="G0,G6")
    """
    if not chat and (prompt.system or prompt.inputs != "text"):
        raise InputError("plain text has no place for pictures or a system message; use chat=True")
    configs, rows = as_configs(groups), []
    for layout in as_layouts(layouts, rules):
        facts = {"layout": layout.to_dict(), "rules": rules_json(rules), "prompt": prompt.to_dict()}
        for config in configs:
            case = Case(layout, config, rules, prompt)
            sent = _of_one_type(case.messages) if chat else case.text
            cell = json.dumps({"schema_version": 1, **facts, "group": config.group})
            rows.append((layout.id, config.group, sent, cell))
    return pd.DataFrame(rows, columns=["layout", "group", "prompt", "case"])


def reward(completions: Iterable[Any], case: Iterable[str], **ignored: Any) -> list[float]:
    """Score completions as a run would. TRL's `GRPOTrainer` takes this function as `reward_funcs`.

    Args:
        completions: What the model wrote. Each is text, or a list of chat messages of which the
            assistant's last is read.
        case: For each completion, the `case` cell of its row in `case_table`.
        **ignored: The other columns and arguments that a trainer passes.

    Returns:
        For each completion, 1.0 for a win and 0.0 for a loss, or the chance of winning on a pressure end.
        A completion with no legal throw gets 0.0, and so does a throw that has no result.

    Example:
        >>> reward(['{"x": 0, "vx": 0, "vz": 2.11}'], case=case_table(groups="G0")["case"][:1])
    """
    if isinstance(completions, str) or isinstance(case, str):
        raise InputError("completions and case must both be lists, with one case for each completion")
    completions, cases = list(completions), list(case)
    if len(completions) != len(cases):
        raise InputError(f"there are {len(completions)} completions for {len(cases)} cases")
    return [_value(said, read_case(text)) for said, text in zip(completions, cases, strict=True)]


def _value(completion: Any, case: Case) -> float:
    if not isinstance(completion, str):
        is_list = isinstance(completion, Iterable) and not isinstance(completion, dict)
        messages = [one for one in (completion if is_list else [completion]) if isinstance(one, dict)]
        own = [message for message in messages if message.get("role", "assistant") == "assistant"]
        completion = Reply({"choices": [{"message": own[-1] if own else {}}]}, time=None)
    if (reading := read_reply(completion, case.rules)).status:
        return 0.0
    try:
        return float(win_chance(case.layout, case.config, [reading.shot], rules=case.rules, threads=1)[0])
    except EndlessError:
        return 0.0


def _of_one_type(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Arrow cannot store a system message's text in one column with a user message's list of parts."""
    *others, last = messages
    if isinstance(last["content"], list):
        others = [other | {"content": [{"type": "text", "text": other["content"]}]} for other in others]
    return [*others, last]
