"""Statistics. They are context for a reader, and never excuse a failed rule."""

import math
from collections.abc import Sequence

Z_95 = 1.959963984540054


def percentile(ordered: Sequence[float], p: int) -> float:
    """Nearest rank, of values in ascending order."""
    return ordered[max(-(-p * len(ordered) // 100), 1) - 1]


def wilson(share: float, count: int) -> tuple[float, float]:
    """The 95% interval of a share of `count` cases."""
    if not count:
        return 0.0, 1.0
    weight = Z_95**2 / count
    centre = (share + weight / 2) / (1 + weight)
    margin = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return round(max(centre - margin, 0.0), 6), round(min(centre + margin, 1.0), 6)


def mcnemar(broke: int, fixed: int) -> float:
    """The exact two-sided chance of a split this uneven, if each changed case were a coin toss."""
    count = broke + fixed
    ways = tail = 1
    for heads in range(min(broke, fixed)):
        ways = ways * (count - heads) // (heads + 1)
        tail += ways
    return min(1.0, 2 * tail / (1 << count))
