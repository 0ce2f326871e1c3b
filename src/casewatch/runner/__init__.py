"""A run. Start with `run.py`, which tells one from start to end."""
