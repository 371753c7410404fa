"""The reader that both studies use to find the answer in a model's reply.

The answer is the last object outside the model's thinking. It may be loosely written JSON, with comments,
single or Chinese quotes, raw newlines or LaTeX. Nothing is evaluated or completed. That is why no repair
library is used: one would close an object that was cut off inside a number, and so invent a value.
"""

import math
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

from labkit.replies import Reply

MAX_LENGTH = 1 << 20
MAX_DEPTH = 100

PUNCTUATION = str.maketrans(
    "｛｝［］：，＂＇−‐‑‒–－＋．％０１２３４５６７８９", "{}[]:,\"'------+.%0123456789"
)
_LATEX = re.compile(
    r"""\\(?:text[a-z]{0,2}|math[a-z]{2})\{(?P<words>[^{}\n]*+)\} | _\{(?P<subscript>\w++)\}
    | \\(?:begin|end)\{\w++\} | \\(?:left|right|q?quad|[Bb]igg?[lr]?)\b | \\[\\ ,:;!] | \\(?=[{}%]) | &
    | (?<=[,:])~(?!\ ?[0-9.+-]) | \\(?P<brace>[lr])brace\b""",
    re.VERBOSE,
)
_NUMBER = re.compile(r"[+-]?(?:[0-9]++(?:\.[0-9]*+)?|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")
# A brace opens an object only before a key, or where the text breaks off: LaTeX has braces too.
_OBJECT = re.compile(
    r"""\{\s*+(?:(?://|\#)[^\n{]*+\s*+|/\*[^*{]*+\*/\s*+)*+
    (?: \\?["'“”‘][^"'“”’{\n]*+(?:["'“”’]\s*+(?::|\Z)|\Z) | -?\w[\w.]*+\s*+[:=] | \Z)""",
    re.VERBOSE,
)
# A quote closes a string only before punctuation, as models leave inner quotes unescaped.
_CLOSES = r"(?=[ \t]*+(?:[,:}\]\r\n\#]|//|/\*|\Z))"
_TOKEN = re.compile(
    rf"""(?P<skip>\s++ | (?://|\#)[^\n}}]*+ | /\*.*?(?:\*/|\Z))
    | (?P<mark>[{{}}\[\]:=,])
    | "(?P<double>(?:\\.?|(?!"{_CLOSES})[^\\])*+)"?
    | '(?P<single>(?:\\.?|(?!'{_CLOSES})[^\\])*+)'?
    | [“”‘](?P<curly>(?:(?![“”’]{_CLOSES}).)*+).?
    | (?P<bare>(?:[^{{}}\[\]:=,\n/\#]|/(?![/*]))++)""",
    re.VERBOSE | re.DOTALL,
)
# Thinking is marked by a tag that is named for it, as in <think>, [/THINK], <seed:think> or
# <|end_of_thought|>, or else by one of the chat formats that are spelt out here.
_THINKING = re.compile(
    r"""(?P<mention> [:：]\s*+\[?(?:"(?:\\.|[^"\\])*+" | '(?:\\.|[^'\\])*+' | “[^“”]*+”)\s*+[,，}\]]
        | `<[^`\s]{1,30}` | (?<=[a-z]\ )<think>(?=\ (?-i:[a-z])|[.,"']))
    | (?P<start> <\|channel\|?>\s?(?:analysis|thought) | <\|im_start\|>think | <\|inner_prefix\|> | <unused94>
        | \A(?-i:analysis(?=[A-Z])))
    | (?P<heading> \A\s*+(?:Here\ (?:is\ my\ thought\ process|are\ my\ reasoning\ steps): | Thinking\.{3}\n))
    | (?P<final> <\|channel\|>\s?final | <channel\|> | <\|inner_suffix\|> | <unused95> | assistantfinal
        | \[BEGIN\ FINAL\ RESPONSE\] | <\|im_start\|>answer | \.{3}done\ thinking\.)
    | (?P<stop> <\|end\|> | Here\ is\ my\ response:)
    | (?:<\ ?|[\[◁])[|｜]?(?P<slash>/\ ?|end(?=[_▁-]|of))?[a-z:_▁|-]{0,30}?
        (?P<word>think|thought|reason|analysis|scratch_?pad|reflection|monologue|working_out|思考)(?:ing|s)?
        (?:[:_▁-](?:(?P<end>end)|(?!answer|final|output|result)\w{1,50}+))?
        (?:\ \w{1,20}="[^"<>]{0,40}")*+\ ?[|｜]?[>\]▷]""",
    re.VERBOSE | re.IGNORECASE,
)
_ONLY_OBJECT = re.compile(r"[\s`]*+(?:json\s*+)?\{[^{}]*+\}[\s`]*+")
# What may follow an answer that ends a reply: the close of a fence, a formula, a sentence or a tag.
_CLOSING = re.compile(r"(?:[\s`$*.。\\)\]}]|</\w++>|<\|\w++\|>)*+")


class ReplyError(ValueError):
    """A reply that gives no usable answer.

    Args:
        message: The cause, in words.
        status: "unreadable" or "truncated", or for a throw, "out_of_bounds".
        text: The reply, if it was given as text.
    """

    def __init__(self, message: str, status: str = "unreadable", text: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.text = text


@dataclass
class Found:
    """An object or a list in a reply. A value is None unless it is one string or one bare word."""

    under: str = ""  # The key of the outermost object that this one lies under.
    is_list: bool = False
    members: list[tuple[str, str | None]] = field(default_factory=list)  # With each key as it was written.
    values: dict[str, str | None] = field(default_factory=dict)  # Keys in lower case, without underscores.
    quoted: set[str] = field(default_factory=set)  # The keys of `values` that were written in quotes.
    _key: str | None = None
    _words: list[str | None] = field(default_factory=list)

    def _end_member(self) -> None:
        if self._key is not None:
            self._add(self._key, self._words[0] if len(self._words) == 1 else None)
        elif self._words and self.members and (self._words[0] or "")[:1].isdigit():
            self._add(self.members.pop()[0], None)  # "vz": 2,15 does not say 2.
        self._key, self._words = None, []

    def _add(self, key: str, value: str | None) -> None:
        self.members.append((key, value))
        self.values[_folded(key)] = value

    def _colon(self, *, after_quote: bool) -> None:
        if self._key is not None and len(self._words) != 2:
            self._words.append(None)
            return
        key = (self._words.pop() if self._words else None) or "?"
        self._end_member()  # This ends the member before, if its comma was left out.
        self._key = (_unmarked(key) if "{" in key else key).strip(' \t\r\\"')
        if after_quote:
            self.quoted.add(_folded(self._key))
        elif _folded(self._key) in self.quoted:
            self._key = "?"  # This is prose that spilled out of a string with a stray quote in it.


def find_answer(
    reply: Reply | str,
    is_answer: Callable[[Found], bool],
    keys: Collection[str],
    *,
    wanted: str = "an answer",
) -> list[Found]:
    """The objects inside a reply's last answer, and then that one itself. Raises `ReplyError`."""
    # An earlier answer is a draft, and never stands in for a broken one. An unclosed object with one of the
    # `keys` is an answer that was cut off. Tool calls come after the text.
    cut_off, calls, thinking = False, "", ""
    if isinstance(reply, Reply):
        cut_off, thinking = reply.truncated, reply.thinking
        calls = tool_arguments(reply)
        reply = reply.text
    if not isinstance(reply, str):
        raise ReplyError(f"the reply is {type(reply).__name__}, not text")
    only_thinking = bool(thinking) and not reply.strip()
    if len(text := thinking if only_thinking else reply) + len(calls) > MAX_LENGTH:
        raise ReplyError(f"the reply is longer than {MAX_LENGTH:,} characters")
    keys = {"", *map(_folded, keys)}
    unclosed = False
    answer, rest = _last_answer(calls, is_answer, keys)
    if not answer and not (only_thinking and cut_off):
        text, unclosed = _outside_thinking(text, thought=bool(thinking))
        answer, rest = _last_answer(text, is_answer, keys)
    else:
        only_thinking = False
    # An answer in the middle of a reply that ran out of tokens, or of its thinking, may be only a draft.
    if cut_off and (not answer or rest.strip("` \r\n")):
        raise ReplyError("the reply reached its token limit", "truncated")
    if unclosed and not (answer and _CLOSING.fullmatch(rest)):
        raise ReplyError("the thinking never ends", "truncated")
    if only_thinking and not (answer and _CLOSING.fullmatch(rest)):
        raise ReplyError("the reply has only thinking, which does not end on an answer")
    if not answer:
        raise ReplyError(f"the reply has no object with {wanted}")
    return answer


def tool_arguments(reply: Reply) -> str:
    """The arguments of a reply's tool calls, one call per line."""
    return "\n".join(call["function"]["arguments"] for call in reply.tool_calls)


def number(value: str | None) -> float | None:
    """The finite number that a value spells, or None. An expression is not a number."""
    text = (value or "").translate(PUNCTUATION).strip()
    return float(text) if _NUMBER.fullmatch(text) and math.isfinite(float(text)) else None


def probability(value: str | None) -> float | None:
    """The probability that a value such as "0.7" or "70%" spells, or None. A bare 70 is not one."""
    text = (value or "").translate(PUNCTUATION).strip()
    if (found := number(text.removesuffix("%"))) is None:
        return None
    found /= 100 if text.endswith("%") else 1
    return found + 0.0 if 0 <= found <= 1 else None


def _outside_thinking(text: str, *, thought: bool) -> tuple[str, bool]:
    """The text without its thinking, and whether it ends under a mark that may be thinking or a heading."""
    # `thought` says that the provider has already taken some thinking out of the text.
    kept: list[str] = []
    start, end, opened, word = 0, len(text.rstrip()), None, None
    for mark in _THINKING.finditer(text):
        if mark["mention"]:
            continue
        named = (mark["word"] or "").lower()
        named = "think" if named == "thought" or mark["start"] or mark["final"] else named
        if not (mark["slash"] or mark["end"] or mark["final"] or mark["stop"]):
            if not opened or (named == "think" != word):
                kept.append("" if opened else text[start : mark.start()])
                opened, word = mark, named
            continue
        if opened:
            # A tag such as </analysis> inside the thinking does not end it.
            if named not in ("think", word) and not (mark["stop"] and (mark[0][0] == "<" or not word)):
                continue
        elif mark["stop"]:
            continue
        elif not thought and not (mark.end() == end and _ONLY_OBJECT.fullmatch(text, 0, mark.start())):
            kept.clear()  # Some chat templates write the opening tag themselves.
        elif (before := text[start : mark.start()]).rstrip().endswith(("}", "`")) or mark.end() == end:
            kept.append(before)  # The thinking is over, so this is a stray tag after the answer.
        start, opened, thought = mark.end(), None, True
    if opened and word == "think" and (opened[0][0] != "[" or opened[0].lower() == "[think]"):
        raise ReplyError("the thinking never ends", "truncated")
    before, rest = "\n".join(kept), text[opened.end() if opened else start :]
    explains_an_answer = "}" in before and "{" not in rest
    is_heading = opened and opened[0][0] == "[" and opened[0].istitle() and word != "think"  # [Analysis]
    return f"{before}\n{rest}", bool(opened) and not (explains_an_answer or is_heading)


def _last_answer(text: str, is_answer: Callable[[Found], bool], keys: set[str]) -> tuple[list[Found], str]:
    """The last outermost object that holds an answer, as `_objects` gives it, and the text after it."""
    last: list[Found] = []
    last_end = 0
    for group, end in _objects(text):
        if end is None and (not last or any(found.values.keys() & keys for found in group)):
            raise ReplyError("the reply ends inside an object", "truncated")
        # A tool call that is written out in the text may hold its arguments as a string of JSON.
        for arguments in [found.values["arguments"] for found in group if found.values.get("arguments")]:
            inner = _objects(str(arguments).replace('\\"', '"').replace("\\n", " "))
            group = [found for objects, closed in inner if closed for found in objects] + group
        if end and any(map(is_answer, group)):
            last, last_end = group, end
    return last, text[last_end:]


def _objects(text: str) -> Iterator[tuple[list[Found], int | None]]:
    """For each outermost object: those inside it and then itself, and where it ends, if it does."""
    unmarked, position = _unmarked(text), 0
    while start := _OBJECT.search(unmarked, position):
        stack, found, after_quote = [Found()], [], False
        for token in _TOKEN.finditer(unmarked, start.start() + 1):
            top, position = stack[-1], token.end()
            if token.lastgroup == "skip":
                continue
            if token.lastgroup != "mark":
                after_quote = token.lastgroup != "bare"
                top._words.append(
                    text[slice(*token.span(token.lastgroup or 0))] if after_quote else token[0].strip()
                )
            elif token[0] in ":=":
                top._colon(after_quote=after_quote)
            elif token[0] == ",":
                top._end_member()
            elif token[0] in "{[":
                as_value = not top._words and (top.is_list or top._key is not None)
                if not as_value and _OBJECT.match(unmarked, token.start()):
                    position = token.start()  # The draft was abandoned, and the answer starts here.
                    break
                if len(stack) == MAX_DEPTH:
                    raise ReplyError(f"the reply has an object that is nested more than {MAX_DEPTH} deep")
                top._words.append(None)
                stack.append(Found(_folded(stack[0]._key or ""), is_list=token[0] == "["))
            else:
                top._end_member()
                found.append(stack.pop())
                if not stack:
                    yield found, position
                    break
        else:
            for unclosed in stack:
                unclosed._add(unclosed._key or "", None)  # "" is a key that was cut off.
            yield found + stack, None
            return


def _unmarked(text: str) -> str:
    """The text with ASCII punctuation and no LaTeX markup. Its length is kept, so that positions hold."""

    def blanked(markup: re.Match[str]) -> str:
        if markup["words"] is not None:
            return f"{markup['words']} ".rjust(len(markup[0]))
        kept = {"l": "{", "r": "}"}.get(markup["brace"], markup["subscript"] or "")
        return kept.ljust(len(markup[0]))

    return _LATEX.sub(blanked, text if text.isascii() else text.translate(PUNCTUATION))


def _folded(key: str) -> str:
    return key.lower().replace("\\_", "").replace("_", "")
