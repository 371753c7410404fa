from labkit.call import CallError, FatalError

__all__ = ["CallError", "FatalError"]
