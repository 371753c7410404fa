"""What the two commands share: exit statuses, and errors and warnings as one line each."""

import atexit
import gc
import sys
import warnings
from argparse import ArgumentParser
from collections.abc import Sequence

from labkit.errors import InputError
from labkit.export import printable

DONE, INCOMPLETE, FAILED, INTERRUPTED = 0, 1, 2, 130


def run_command(parser: ArgumentParser, arguments: Sequence[str] | None) -> int:
    """Call the function that the parser sets as `command`, and return the exit status."""
    options = parser.parse_args(arguments)
    # Searching litellm's many objects for garbage costs seconds, at the start and at the exit.
    thresholds = gc.get_threshold()
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(parser.prog, f"warning: {message}")
            return options.command(options)
    except (InputError, OSError) as error:
        say(parser.prog, f"error: {error}")
        return FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
    finally:
        gc.set_threshold(*thresholds)


def say(program: str, message: str) -> None:
    """Write to standard error. The message may quote a file or a provider, so control codes are dropped."""
    print(printable(f"{program}: {message}"), file=sys.stderr)
