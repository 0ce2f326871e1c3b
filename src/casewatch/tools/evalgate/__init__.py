"""EvalGate's commands: reading a repository, and drafting cases from a quality profile."""
