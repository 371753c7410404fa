"""Ctrl-C, a notebook's stop button, a scheduler's SIGTERM and a closed terminal's SIGHUP, treated alike."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Interrupted(KeyboardInterrupt):
    """A run that was stopped on purpose. A notebook shows one line for it, in place of a traceback."""

    def __init__(self, message: str = "The replies so far are saved, and a rerun resumes.") -> None:
        super().__init__(message)

    def _render_traceback_(self) -> list[str]:
        return [f"Interrupted. {self}"]


@contextmanager
def noting_signals() -> Iterator[list[int]]:
    """Note each signal to stop in a list, in place of its usual effect.

    A signal that is ignored, as SIGHUP is under `nohup`, stays ignored. Outside the main thread, which
    alone can handle signals, the list stays empty.
    """
    noted: list[int] = []
    in_main = threading.current_thread() is threading.main_thread()
    usual = {
        n: how for n in _SIGNALS if in_main and (how := signal.getsignal(n)) not in (signal.SIG_IGN, None)
    }
    for number in usual:
        signal.signal(number, lambda number, _: noted.append(number))
    try:
        yield noted
    finally:
        for number, how in usual.items():
            signal.signal(number, how)
