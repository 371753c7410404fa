"""The playground and the run browser."""
