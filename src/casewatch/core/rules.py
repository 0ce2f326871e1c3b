"""The rule engine: whether a metric meets a rule. The suite gate and release contracts both ask here."""

import math
from typing import Literal, TypeAlias

from casewatch.core.values import is_number

Operator: TypeAlias = Literal["==", "!=", "<", "<=", ">", ">="]
Metric: TypeAlias = bool | int | float | str

# The mean of 0.1 and 0.7 must meet `>= 0.4`, though floats put it a hair below.
EPSILON = 1e-9


def holds(actual: Metric | None, operator: Operator, reference: Metric | None, tolerance: float = 0.0) -> bool:
    """Whether `actual OPERATOR reference`, give or take `tolerance`. What is missing meets no rule."""
    if actual is None or reference is None:
        return False
    if not (is_number(actual) and is_number(reference)):
        equal = type(actual) is type(reference) and actual == reference
        return equal if operator == "==" else operator == "!=" and not equal
    delta, slack = float(actual) - float(reference), abs(tolerance)
    if math.isnan(delta):
        return False
    return {
        ">=": delta >= -slack - EPSILON,
        ">": delta > -slack + EPSILON,
        "<=": delta <= slack + EPSILON,
        "<": delta < slack - EPSILON,
        "==": abs(delta) <= slack + EPSILON,
        "!=": abs(delta) > slack + EPSILON,
    }[operator]
