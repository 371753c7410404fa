"""The former way to score a folder."""

from curling.harness import results
from labkit.runlog import RunLog


def folder_batches(log: RunLog, _: object) -> list[results.Batch]:
    """Score a folder."""
    return results.folder_batches(results.open_log(log.folder))
