"""Adding, checking, promoting and pruning cases."""
