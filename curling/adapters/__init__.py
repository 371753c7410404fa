"""The benchmark in the shapes that other tools call: a trainer's data set and reward, and an Inspect task."""
