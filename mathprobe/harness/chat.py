from mathprobe.harness.ask import MIN_MASS, REQUESTS, TOP_LOGPROBS  # noqa: F401
