"""Growing and tending suites."""
