"""A real agent's 200 conversations, played by a loopback model to an ordinary agent loop."""

import json

from past_runs import query
from provider import Provider, Turn

AGENT = """
import json, os
from openai import OpenAI

client = OpenAI(base_url=os.environ["PROVIDER_URL"] + "/v1", api_key="none")
POLICY = open("policy.md").read()


def answer(world):
    customer, results = iter(world["customer"]), iter(world["results"])
    messages = [{"role": "system", "content": POLICY}, {"role": "user", "content": next(customer)}]
    for _ in range(world["most_steps"]):
        said = client.chat.completions.create(model="gpt-4o", messages=messages, user=world["name"]).choices[0].message
        messages.append(said)
        for call in said.tool_calls or ():
            messages.append({"role": "tool", "tool_call_id": call.id, "content": next(results)})
        if not said.tool_calls:
            messages.append({"role": "user", "content": next(customer, "")})
    return said.content or "(it ended with a tool call)"
"""


def read_turn(message):
    functions = [call["function"] for call in message.get("tool_calls") or ()]
    return Turn(message["content"] or "", [(one["name"], json.loads(one["arguments"])) for one in functions])


def test_every_step_and_tool_call_is_seen_and_paid_for_once(project, shared):
    folder, turns, cases = shared / "data/tau-bench", {}, []
    for row in map(json.loads, (folder / "gpt-4o-airline.jsonl").read_text().splitlines()):
        name = f"task{row['task']}-{row['trial']}"
        by_role = {role: [m for m in row["messages"] if m["role"] == role] for role in ("user", "tool", "assistant")}
        turns[name] = [read_turn(message) for message in by_role["assistant"]]
        customer, results = ([message["content"] for message in by_role[role]] for role in ("user", "tool"))
        world = {"name": name, "customer": customer, "results": results, "most_steps": len(turns[name])}
        cases.append({"id": name, "input": world, "assert": [{"max_tool_calls": 30}]})
    project.write("app.py", AGENT)
    project.write("policy.md", (folder / "policy.md").read_bytes())
    project.write("evals/s/airline.jsonl", "\n".join(map(json.dumps, cases)))
    project.suite(system={"python": "app.py:answer"})

    with Provider(lambda seen: turns[seen.body["user"]][len(seen.texts("assistant"))]) as provider:
        runs = []
        for _ in range(2):
            with project.start("run", "--json", env={"PROVIDER_URL": provider.url}) as process:
                runs.append(json.loads(process.communicate()[0]))

    assert [(run["status"], run["calls"]["model"], run["calls"]["cached"]) for run in runs] == [
        ("PASS", 2454, 0),
        ("PASS", 0, 2454),
    ]
    assert len(provider.seen) == 2454
    for run in runs:
        found = run["suites"][0]["cases"]
        assert sum(len(case["steps"]) for case in found) == 2454
        assert sum(len(case.get("tool_calls", ())) for case in found) == 1164
        for case in found:
            calls = [[(one["name"], one["args"]) for one in step.get("tool_calls", ())] for step in case["steps"]]
            assert calls == [turn.calls for turn in turns[case["id"]]]
    assert query(project, "SELECT count(*) FROM steps") == [(2 * 2454,)]
