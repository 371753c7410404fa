"""Asking a model by decision protocol, logprobs or stated probabilities, and reading its answers."""
