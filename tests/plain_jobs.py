"""A study of the simplest kind, for testing the runner."""

from labkit.models import Request
from labkit.runlog import Job, RunLog
from labkit.runner import run_jobs


def say(part, text):
    return Request(part, {"messages": [{"role": "user", "content": text}]}, subject=text, output_tokens=100)


def once(job, ask):
    ask(say("only", job.case["text"]))


def twice(job, ask):
    first = ask(say("first", job.case["text"]))
    ask(say("second", f"You said {first.text}"))


def jobs_for(model, n=3, repeat=1):
    return [Job(model, {"text": f"case {i}"}, repeat) for i in range(n)]


def run(jobs, folder, play=once, **options):
    run_jobs(jobs, play, RunLog(folder, "test"), **{"progress": False, **options})
    log = RunLog(folder, "test")
    return [log.replies(job.id) for job in jobs]


def reply_of(model, folder, **options):
    """The logged reply to a single request."""
    return run(jobs_for(model, 1), folder, **options)[0]["only"]
