"""The nouns, and the small helpers that every other part uses."""
