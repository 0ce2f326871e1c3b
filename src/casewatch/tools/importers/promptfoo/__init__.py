"""A promptfoo config as cases. What cannot be carried over as it is makes a draft, never a weaker gated case."""

MOST_CASES = 100_000
EMBEDDINGS = "text-embedding-3-large"  # what promptfoo's `similar` uses


class Gap(Exception):
    """Something of promptfoo's that casewatch cannot do in the same way."""
