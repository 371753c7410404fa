"""Whether a model can recognise a winning throw, and whether it learns from a lost one."""
