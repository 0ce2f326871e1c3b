"""Text that is new in every run, such as a date or a random id, and so keeps a request out of the cache."""

import re

from casewatch.core.values import Json, leaves

_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_DAY = "(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
# The most telling first. None matches a small number, since a changed "30 days" is a real change.
_SHAPES = (
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.+Z-]*",
    r"\d{4}-\d\d-\d\d",
    r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
    rf"{_DAY}{_MONTH} +\d\d?,? (?:[\d:]+ )?\d{{4}}",
    rf"{_DAY}\d\d? {_MONTH},? \d{{4}}",
    r"\d\d?[./]\d\d?[./]\d{4}",
    r"\d\d?:\d\d(?::\d\d)?(?:\.\d+)?",
    r"\d*\.\d{6,}",
    r"\d{6,}(?:\.\d+)?",
    r"[0-9a-f]{8,}",
)
_LEAD = re.compile(r"(?:[A-Za-z]+[^\w\n]{0,3}){1,2}\Z")


def find_changing_text(old: Json, new: Json) -> tuple[str, str, list[str]] | None:
    """The first text that differs, before and now, and `ignore` patterns that would make the two requests equal."""
    before, after = ("\n".join(str(leaf) for _, leaf in leaves(request)) for request in (old, new))
    texts, patterns = [], []
    for shape in _SHAPES:
        olds, news = (list(re.finditer(rf"(?<![^\W_]){shape}(?![^\W_])", text)) for text in (before, after))
        differing = [(a, b) for a, b in zip(olds, news, strict=False) if a[0] != b[0]]
        texts += [(a[0], b[0]) for a, b in differing]
        # The words before it keep the pattern from hiding other dates or ids.
        leads = (_LEAD.search(after[max(b.start() - 40, 0) : b.start()]) for _, b in differing)
        for pattern in dict.fromkeys(_escape(lead[0] if lead else "") + shape for lead in list(leads)):
            patterns.append(pattern)
            before, after = re.sub(pattern, "", before), re.sub(pattern, "", after)
    return (*texts[0], patterns) if texts and before == after and len(patterns) <= 3 else None


def _escape(text: str) -> str:
    return re.escape(text).replace("\\ ", " ")
