"""Evals in CI: one file a case, a gate that can be trusted, and a report that explains red."""

__version__ = "0.1.0"
