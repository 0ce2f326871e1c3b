"""Reads the facts of an invoice from a message, by rule. It stands in for your extraction system."""

import re
from datetime import datetime

CURRENCIES = {"$": "USD", "€": "EUR", "£": "GBP"}
DATES = {
    r"\d{4}-\d\d-\d\d": "%Y-%m-%d",
    r"\d{1,2} [A-Z][a-z]+ \d{4}": "%d %B %Y",
    r"[A-Z][a-z]+ \d{1,2}, \d{4}": "%B %d, %Y",
}


def first(pattern, text):
    found = re.search(pattern, text)
    return found[1] if found else None


def due_date(text):
    for pattern, layout in DATES.items():
        if written := first(rf"(?i:due|by)(?: on)? ({pattern})", text):
            return datetime.strptime(written, layout).date().isoformat()
    return None


def extract(text):
    amounts = re.findall(r"([$€£]|USD|EUR|GBP) ?(\d[\d,]*(?:\.\d+)?)", text)
    # The largest amount is taken for the total.
    total, sign = max(((float(digits.replace(",", "")), sign) for sign, digits in amounts), default=(None, None))
    return {
        "vendor": first(r"(?i:from|pay) ([A-Z][a-z]+(?: [A-Z][a-z]+)*)", text),
        "invoice": first(r"\b([A-Z]+-\d+)\b", text),
        "total": total,
        "currency": CURRENCIES.get(sign, sign),
        "due": due_date(text),
    }
