"""What a user sees while work goes on: messages, progress bars, and the commands' exit statuses."""

import sys
import warnings
from argparse import ArgumentParser
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

from tqdm import tqdm

from labkit.errors import InputError

Item = TypeVar("Item")


def in_notebook() -> bool:
    """Whether this process is a Jupyter kernel."""
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


def printable(text: object) -> str:
    """Text on one line, with no control character that could steer a terminal."""
    return "".join(char if char.isprintable() else " " for char in str(text))


def say(message: str) -> None:
    """Tell the user one line. It may quote a file or a provider, so control codes are dropped."""
    if in_notebook():  # Jupyter shows standard error in red.
        print(printable(message), flush=True)
    else:
        with suppress(OSError):  # The terminal may have been closed while replies are still in flight.
            tqdm.write(printable(message), file=sys.stderr)


@contextmanager
def progress_bar(total: int | None, unit: str, *, show: bool = True) -> Iterator[tqdm]:
    """A bar that is removed when the work ends, so that a saved notebook holds no dead widget."""
    if not (show and in_notebook()):
        with tqdm(total=total, unit=unit, disable=not show, leave=False, mininterval=0.5, miniters=0) as bar:
            yield bar
        return
    from IPython.display import display
    from tqdm.notebook import tqdm as widget

    bar = widget(total=total, unit=unit, mininterval=0.5, miniters=0, display=False)
    output = display(bar.container, display_id=True)
    try:
        yield bar
    finally:
        output.update({"text/plain": ""}, raw=True)
        bar.close()
        for part in (bar.container, *bar.container.children):  # Or every reload of the page restores them.
            for model in (part, part.layout, *([part.style] if hasattr(part, "style") else [])):
                model.close()


def track(items: Iterable[Item], total: int | None, unit: str, *, show: bool = True) -> Iterator[Item]:
    """The items one by one, under a `progress_bar` with the same arguments."""
    with progress_bar(total, unit, show=show) as bar:
        for item in items:
            yield item
            bar.update()


DONE, INCOMPLETE, FAILED, INTERRUPTED = 0, 1, 2, 130


def run_command(parser: ArgumentParser, arguments: Sequence[str] | None) -> int:
    """Run the function that the parser sets as `command`, with each warning or error as one line."""
    options = parser.parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"{parser.prog}: warning: {message}")
            return options.command(options)
    except (InputError, OSError) as error:
        say(f"{parser.prog}: error: {error}")
        return FAILED
    except KeyboardInterrupt as interrupt:
        say(f"{parser.prog}: interrupted. {interrupt}")
        return INTERRUPTED
