"""Checks on labelled boxes."""

from casewatch.checks.registry import Answer, Score, Unreadable, check
from casewatch.core.redaction import excerpt
from casewatch.core.values import Json, is_number, same


def _is_coordinate(value: Json) -> bool:
    return is_number(value) and abs(value) < 1e100  # an area must not overflow


def boxes(value: Json) -> list[dict[str, Json]]:
    if not isinstance(value, list):
        raise ValueError(f"should be a list of {{label, box: [x1, y1, x2, y2]}}, but is {excerpt(value)}")
    for item in value:
        match item:
            case {"label": _, "box": [x1, y1, x2, y2] as box} if all(map(_is_coordinate, box)) and x1 < x2 and y1 < y2:
                continue
        raise ValueError(f"holds {excerpt(item)}, which is not {{label, box: [x1, y1, x2, y2]}} with x1 < x2, y1 < y2")
    return value


def _overlap(a: list[float], b: list[float]) -> float:
    shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    return shared and shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


@check(boxes, "graded", min=0.5)
def iou(answer: Answer, expected: list[dict[str, Json]]) -> Score:
    """Boxes pair off within a label, best overlap first. The score is the mean over pairs, misses and surplus."""
    try:
        found = boxes(answer.data)
    except ValueError as fault:
        raise Unreadable(str(fault)) from None
    # The boxes themselves break ties, so that the order of either list changes nothing.
    candidates = [
        (overlap, wanted["box"], got["box"], i, j)
        for i, wanted in enumerate(expected)
        for j, got in enumerate(found)
        if same(wanted["label"], got["label"]) and (overlap := _overlap(wanted["box"], got["box"]))
    ]
    missed, surplus, overlaps = set(range(len(expected))), set(range(len(found))), []
    for overlap, _, _, i, j in sorted(candidates, reverse=True):
        if i in missed and j in surplus:
            missed.remove(i)
            surplus.remove(j)
            overlaps.append(overlap)
    count = len(overlaps) + len(missed) + len(surplus)
    score = min(sum(overlaps) / count, 1.0) if count else 1.0
    counts = f"{len(overlaps)} matched, {len(missed)} missed, {len(surplus)} surplus"
    return Score(score, f"has a mean IoU of {score:.2f}: {counts}")
