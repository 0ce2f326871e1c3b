"""What wraps any system: the cache, retries, pacing and the budget."""
