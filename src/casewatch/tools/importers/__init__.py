"""Turning logs and other tools' suites into cases."""
