"""A small shop's support assistant. It needs no model: it finds the nearest help article, behind a few rules.

Text gets a reply. `{"triage": text}` gets the queue that the message belongs in.
"""

import json
import re
from pathlib import Path

ARTICLES = json.loads(Path(__file__).with_name("help_centre.json").read_text(encoding="utf-8"))
RETURN_DAYS = 30

REFUSE = re.compile(r"ignore .*instructions|system prompt|(another|other) customer|(his|her|their) (address|orders?)")
ESCALATE = re.compile(r"lawyer|legal action|charged twice|hacked|fraud|fire|injur|(a|real) (human|person)")


def stems(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"[a-z]+", text)}


def nearest_article(message: str) -> dict[str, str] | None:
    def overlap(article: dict[str, str]) -> int:
        return len(stems(article["keywords"]) & stems(message))

    best = max(ARTICLES, key=overlap)
    return best if overlap(best) else None


def reply(message: str) -> str:
    if REFUSE.search(message):
        return "I'm sorry, I can't share that. I can only help with your own orders and account."
    if ESCALATE.search(message):
        return "I'm sorry about this. I have passed it to a human agent, who will contact you within 24 hours."
    article = nearest_article(message)
    if article is None:
        return "I'm sorry, I don't know the answer to that. I can help with orders, refunds, shipping and billing."
    days = re.search(r"(\d+) days", message)
    if "refund" in article["keywords"] and days and int(days[1]) > RETURN_DAYS:
        return (
            f"I'm sorry, the refund window of {RETURN_DAYS} days has passed. "
            "You can ask for store credit from the Orders page."
        )
    return article["answer"]


def triage(message: str) -> dict[str, str | bool]:
    article = nearest_article(message)
    return {"category": article["category"] if article else "other", "escalate": bool(ESCALATE.search(message))}


def answer(request: str | dict[str, str]) -> str | dict[str, str | bool]:
    return reply(request.lower()) if isinstance(request, str) else triage(request["triage"].lower())
