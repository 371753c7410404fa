"""What the two commands share: exit statuses, and errors and warnings as one line each."""

import warnings
from argparse import ArgumentParser
from collections.abc import Sequence

from labkit import progress
from labkit.errors import InputError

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
            warnings.showwarning = lambda message, *_, **__: say(parser.prog, f"warning: {message}")
            return options.command(options)
    except (InputError, OSError) as error:
        say(parser.prog, f"error: {error}")
        return FAILED
    except KeyboardInterrupt as interrupt:
        say(parser.prog, f"interrupted. {interrupt}")
        return INTERRUPTED


def say(program: str, message: str) -> None:
    """Tell the user one line, under the program's name."""
    progress.say(f"{program}: {message}")
