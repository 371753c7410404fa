"""Statistics of a run. Each function takes a table of pairs and returns a table.

A table has rows for each `model`, `variant`, `method`, `language` and `form`, which are never pooled, and
for each value of the columns in `by`. `low` and `high` bound a 95% interval whose unit is the template.
`problems` and `clusters` count what a row rests on, and `left_out` is the share of the items asked that it
could not use. `note` says in words when a row rests on too little, and what was left out.
"""
