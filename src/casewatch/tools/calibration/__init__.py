"""Checking the grader against people's labels."""
