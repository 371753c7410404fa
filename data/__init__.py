"""Layouts, item banks, published figures and recorded runs, installed as `labkit.data`."""
