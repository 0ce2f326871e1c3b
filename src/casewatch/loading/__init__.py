"""Files to Suites. Everything is validated here, in one pass, before any call."""
