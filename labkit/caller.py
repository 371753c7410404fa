from labkit.call import Caller, UnansweredError

__all__ = ["Caller", "UnansweredError"]
