"""Share out independent tasks, so that an executor changes only how long they take."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")


def map_with(
    executor: Executor | None,
    function: Callable[[Task], Result],
    tasks: Iterable[Task],
    done: Callable[[], object] = lambda: None,
) -> list[Result]:
    """Return the function's result for each task, in order, and call `done` as each one arrives."""
    results = []
    for result in executor.map(function, tasks) if executor else map(function, tasks):
        results.append(result)
        done()
    return results
