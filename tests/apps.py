"""A small retrieval application that calls a model twice an answer, and a model for it to call."""

APP = """
import os
import httpx2

headers = {"authorization": "Bearer " + os.environ["APP_KEY"]}
client = httpx2.Client(base_url=os.environ["OPENAI_BASE_URL"], headers=headers)


def ask(system, text, model="small"):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
    reply = client.post("/chat/completions", json={"model": model, "messages": messages})
    return reply.raise_for_status().json()["choices"][0]["message"]["content"]


def answer(question):
    topic = ask(open("prompts/search.txt").read(), question)
    notes = dict(line.split(": ") for line in open("index.txt").read().splitlines())
    return ask(open("prompts/answer.txt").read(), f"{notes[topic]} | {question}", "large")
"""
KEY = "sk-test-0123456789abcdef"


def model(seen):
    """It names the topic, or quotes the note; told to be vague, it gets the first topic wrong."""
    system = seen.body["messages"][0]["content"]
    if system.startswith("Name"):
        return seen.text.split()[-1]
    return "Who knows." if "vague" in system and "t0" in seen.text else seen.text.partition(" | ")[0]


def write_app(project, server, source=APP, cases=4, system=(), **settings):
    server.answer = model
    project.env |= {"OPENAI_BASE_URL": server.url, "APP_KEY": KEY}
    project.write("app.py", source)
    project.write("prompts/search.txt", "Name the topic.")
    project.write("prompts/answer.txt", "Quote the note.\nBe polite.")
    project.write("index.txt", "".join(f"t{n}: fact {n}\n" for n in range(cases)))
    project.suite(system={"python": "app.py:answer", **dict(system)}, **settings)
    for n in range(cases):
        project.case(f"c{n}", input=f"about t{n}", assert_=[{"contains": f"fact {n}"}])
