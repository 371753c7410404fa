"""Objects out of loosely written JSON, in one pass over the text.

Comments, single or Chinese quotes, raw newlines and LaTeX's escaped braces are let through.
A repair library would also close an object that was cut off inside a number, and so invent a value.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

PUNCTUATION = str.maketrans("｛｝［］：，＂＇−‐‑‒–－＋．０１２３４５６７８９", "{}[]:,\"'------+.0123456789")
# A brace opens an object only before a key, or where the text breaks off: LaTeX has braces too.
_OBJECT = re.compile(
    r"""\{\s*+(?:(?://|\#)[^\n{]*+\s*+|/\*[^*{]*+\*/\s*+)*+
    (?: \\?["'“”‘][^"'“”’{\n]*+(?:["'“”’]\s*+(?::|\Z)|\Z) | \w++\s*+[:=] | \Z)""",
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


@dataclass
class Found:
    """An object or list, `under` a key of the outermost one.

    Keys are in lower case, without underscores. A value is None unless it is one string or bare word.
    """

    under: str = ""
    is_list: bool = False
    values: dict[str, str | None] = field(default_factory=dict)
    quoted: set[str] = field(default_factory=set)
    key: str | None = None
    words: list[str | None] = field(default_factory=list)

    def end_member(self) -> None:
        if self.key is not None:
            self.values.pop(self.key, None)
            self.values[self.key] = self.words[0] if len(self.words) == 1 else None
        elif self.words and self.values and (self.words[0] or "")[:1].isdigit():
            self.values[next(reversed(self.values))] = None  # "vz": 2,15 does not say 2.
        self.key, self.words = None, []

    def colon(self, *, after_quote: bool) -> None:
        if self.key is not None and len(self.words) != 2:
            self.words.append(None)
            return
        key = (self.words.pop() if self.words else None) or "?"
        self.end_member()  # The member before, if its comma was left out.
        self.key = key.strip(' \t\r\\"').lower().replace("_", "")
        if after_quote:
            self.quoted.add(self.key)
        elif self.key in self.quoted:
            self.key = "?"  # Prose that spilled out of a string with a stray quote in it.


def objects(text: str) -> Iterator[tuple[list[Found], int | None]]:
    """For each outermost object: those inside it and then itself, and where it ends, if it does."""
    # Every replacement keeps the length, so positions hold for the text as written.
    plain = text.translate(PUNCTUATION).replace("\\{", " {").replace("\\}", " }")
    position = 0
    while start := _OBJECT.search(plain, position):
        stack, found, after_quote = [Found()], [], False
        for token in _TOKEN.finditer(plain, start.start() + 1):
            top, position = stack[-1], token.end()
            if token.lastgroup == "skip":
                continue
            if token.lastgroup != "mark":
                after_quote = token.lastgroup != "bare"
                top.words.append((text if after_quote else plain)[slice(*token.span(token.lastgroup or 0))])
            elif token[0] in ":=":
                top.colon(after_quote=after_quote)
            elif token[0] == ",":
                top.end_member()
            elif token[0] in "{[":
                as_value = not top.words and (top.is_list or top.key is not None)
                if not as_value and _OBJECT.match(plain, token.start()):
                    position = token.start()  # The draft was abandoned, and the answer starts here.
                    break
                top.words.append(None)
                stack.append(Found(stack[0].key or "", is_list=token[0] == "["))
            else:
                top.end_member()
                found.append(stack.pop())
                if not stack:
                    yield found, position
                    break
        else:
            for unclosed in stack:
                unclosed.values[unclosed.key or ""] = None  # "" is a key that was cut off.
            yield found + stack, None
            return
