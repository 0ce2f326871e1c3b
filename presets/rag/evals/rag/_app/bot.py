"""Answers questions about a bicycle shop from its help pages. Nothing here knows of casewatch."""

import os
import re
from pathlib import Path

from openai import OpenAI

HERE = Path(__file__).parent
MODEL = os.environ.get("RAG_MODEL") or "gpt-6-luna"
PAGES = (HERE / "corpus.txt").read_text("utf-8").strip().split("\n\n")

# The package does not start without a key, though a local server wants none.
keyless = os.environ.get("OPENAI_BASE_URL") and not os.environ.get("OPENAI_API_KEY")
client = OpenAI(api_key="placeholder" if keyless else None)


def ask(prompt: str, text: str) -> str:
    instructions = (HERE / "prompts" / prompt).read_text("utf-8").strip()
    reply = client.chat.completions.create(
        model=MODEL,
        messages=[{"role": "system", "content": instructions}, {"role": "user", "content": text}],
        max_completion_tokens=500,
    )
    return (reply.choices[0].message.content or "").strip()


def words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"\w{4,}", text.lower())}


def retrieve(search: str) -> list[str]:
    """The two pages that share most words with the search."""
    wanted = words(search)
    return sorted(PAGES, key=lambda page: -len(wanted & words(page)))[:2]


def answer(question: str) -> str:
    search = ask("search.txt", question)
    pages = "\n".join(retrieve(f"{question} {search}"))
    return ask("answer.txt", f"Help pages:\n{pages}\n\nQuestion: {question}")
