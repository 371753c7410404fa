"""Asking a model for a throw, and reading and scoring its reply."""
