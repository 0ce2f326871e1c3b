"""A promptfoo config as cases. What cannot be carried over as it is makes a draft, never a weaker gated case."""


class Gap(Exception):
    """Something of promptfoo's that casewatch cannot do in the same way."""
