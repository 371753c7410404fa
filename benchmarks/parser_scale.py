"""Time the reply reader on its worst inputs. Ten times the text should take ten times the CPU time."""

import contextlib
import time
import timeit

from curling.harness.replies import ReplyError, parse_reply

# What the text starts with, and what then repeats.
PATTERNS = [
    *(
        ("", piece)
        for piece in ("{", '{"', "{//", "{/*", "{#\n", "{ ", "{a", "{a:1{", '{"a":', "<think>", "prose ")
    ),
    *(('{"x":', piece) for piece in ("9", " ", ",", "[", '" ', "'", "“", "\\", "/*", "{", "{#", "a:")),
    *(("", piece) for piece in (':"', ":“", "<a_", "\\text{", "\\", "</think>", "<think></think>", "{a.")),
    ('{"arguments":"', '{\\"a\\":'),
    ('{"x":"', '"' + " " * 999),
    ("", '{"x":0,"vx":0,"vz":2}'),
]


def seconds(text: str) -> float:
    def parse() -> None:
        with contextlib.suppress(ReplyError):
            parse_reply(text)

    return min(timeit.repeat(parse, timer=time.process_time, number=1, repeat=3))


if __name__ == "__main__":
    rows = []
    for start, piece in PATTERNS:
        small, large = (seconds(start + piece * (size // len(piece))) for size in (100_000, 1_000_000))
        rows.append((large / small, large))
        print(
            f"{(start + piece)[:24]!r:28} {large:6.3f} s for 1 MB, {large / small:4.1f} x the time for 100 kB"
        )
    print(f"Worst ratio {max(rows)[0]:.1f}; slowest {max(row[1] for row in rows):.2f} s")
