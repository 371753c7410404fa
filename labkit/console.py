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


def say(message: str) -> None:
    """Tell the user one line. It may quote a file or a provider, so control codes are dropped."""
    from labkit.tables import printable  # Here, since it loads pandas.

    if in_notebook():  # Jupyter shows standard error in red.
        print(printable(message), flush=True)
    else:
        with suppress(OSError):  # The terminal may have been closed while replies are still in flight.
            tqdm.write(printable(message), file=sys.stderr)


@contextmanager
def progress_bar(total: int | None, unit: str, *, show: bool = True) -> Iterator[tqdm]:
    """A bar that is removed when the work ends, so that a saved notebook holds no dead widget.

    Args:
        total: The number of steps, if it is known.
        unit: What one step is, such as "case".
        show: Whether to show anything.

    Returns:
        A context that gives a tqdm bar. Call its `update()` after each step.
    """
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
        bar.container.close()


def track(items: Iterable[Item], total: int | None, unit: str, *, show: bool = True) -> Iterator[Item]:
    """The items one by one, under a `progress_bar` with the same arguments."""
    with progress_bar(total, unit, show=show) as bar:
        for item in items:
            yield item
            bar.update()


DONE, INCOMPLETE, FAILED, INTERRUPTED = 0, 1, 2, 130


def run_command(parser: ArgumentParser, arguments: Sequence[str] | None) -> int:
    """Run a command, showing each warning or error as one line.

    Args:
        parser: A parser that sets `command` to the function to call with the options.
        arguments: The command line, or None for this process's own.

    Returns:
        The exit status.
    """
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
