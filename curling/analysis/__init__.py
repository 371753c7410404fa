"""Statistics of a run. Each function takes a results table and returns a table."""
