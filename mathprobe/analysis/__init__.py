"""Statistics of a run. Each function takes a table of pairs and returns a table."""
