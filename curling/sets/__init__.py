"""Which positions are asked: the solver, the generator, the audit and the scripted baselines."""
