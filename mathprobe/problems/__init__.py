"""Data sets: their readers, their variants, and the generator with its templates."""
