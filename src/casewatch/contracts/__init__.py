"""Release contracts."""
