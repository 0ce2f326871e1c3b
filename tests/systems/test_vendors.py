"""Where the vendors' servers depart from OpenAI's, each as its documentation or its users report."""

import itertools
import json

import pytest
from model_server import Raw, completion, verdicts

from casewatch.calls.cost import price_reply
from casewatch.systems import CallError, web
from casewatch.systems.protocols import chat, responses
from casewatch.systems.protocols.content import FILTERED

CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"order":7}'}}
LOOPBACK = "http://127.0.0.1:9"


def error(message, status=400, **more):
    return Raw({"error": {"message": message, **more}}, status)


@pytest.mark.parametrize("refused", ["minItems", "json_schema"])
def test_a_grader_gets_as_much_of_the_schema_as_it_takes(project, server, refused):
    server.grade = lambda seen: error("For 'array' type, no") if refused in json.dumps(seen.body) else verdicts(True)
    project.python_suite(grader={"openai": {"model": "m", "base_url": server.url}}, concurrency=1)
    for name in "ab":
        project.case(name, input=name, rubric="Is fine")

    assert project.run().code == 0
    forms = [("minItems" in json.dumps(seen.body), "response_format" in seen.body) for seen in server.seen]
    last = [(False, True)] if refused == "minItems" else [(False, False)] * 2
    assert forms == [(True, True), (False, True), *last]


@pytest.mark.parametrize("finish", ["content_filter", "content_filter: RECITATION", "SAFETY", "sensitive"])
def test_a_filter_refuses_or_leaves_no_answer(finish):
    assert chat.read_answer(completion(None, finish=finish)).output == FILTERED
    with pytest.raises(CallError, match="cut the reply off"):
        chat.read_answer(completion("Refunds take 30 days, unless", finish=finish))


def test_other_unfinished_replies_are_no_answers():
    hidden = completion("Half")
    hidden["choices"][0]["native_finish_reason"] = "RECITATION"
    for data in (hidden, *(completion("Half", finish=f) for f in ("function_call_filter: MALFORMED", "OTHER"))):
        with pytest.raises(CallError):
            chat.read_answer(data)
    half = {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}}
    with pytest.raises(CallError, match="cut the reply off"):
        responses.read_answer(half | {"output": [{"type": "message", "content": [{"text": "Half"}]}]})


def test_a_flagged_prompt_is_a_refusal_that_costs_nothing(project, server):
    flagged = "Invalid prompt: your prompt was flagged as potentially violating our usage policy"
    replies = {
        "flagged": error(flagged, code="invalid_prompt"),
        "cyber": error("no", code="cyber_policy"),
        "in-200": error("no", 200, code="bio_policy"),
        "passed-on": error("Provider returned error", metadata={"raw": '{"error": {"code": "content_filter"}}'}),
        "malformed": error("a message has no role", code="invalid_prompt"),
    }
    server.answer = lambda seen: replies[seen.text]
    project.model_suite(server)
    for name in replies:
        project.case(name, input=name, exact=FILTERED)

    assert project.run("--max-cost", "1").statuses == dict.fromkeys(replies, "pass") | {"malformed": "error"}


def test_the_tool_loop_sends_the_turn_back_whole_less_what_the_server_refuses(project, server):
    thought = {"reasoning_content": "Look it up", "reasoning_details": [{"type": "reasoning.encrypted", "data": "x"}]}

    def answer(seen):
        if len(seen.body["messages"]) == 1:
            return Raw(completion("", tool_calls=[CALL], reasoning="Hm", refusal=None, annotations=[], **thought))
        return error("property 'reasoning' is unsupported") if "reasoning" in seen.body["messages"][1] else "shipped"

    server.answer = answer
    project.model_suite(server)
    project.case("a", input="Order 7?", tool_results={"find": "shipped"}, exact="shipped")

    assert project.run().code == 0
    assert server.seen[-1].body["messages"][1] == {"role": "assistant", "content": "", "tool_calls": [CALL], **thought}
    assert project.run().json["calls"]["cached"] == 2


def test_the_tool_loop_on_responses_sends_back_reasoning_and_phase(project, server):
    def message(text, phase):
        return {"type": "message", "id": "m", "role": "assistant", "phase": phase, "content": [{"text": text}]}

    turn = [
        {"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": "x"},
        message("Looking", "commentary"),
        {"type": "function_call", "id": "fc", "call_id": "c1", "name": "find", "arguments": "{}"},
    ]
    server.answer = lambda seen: Raw({"output": [message("Sent", "final_answer")] if seen.body["input"][1:] else turn})
    project.suite(system={"openai": {"model": "m", "base_url": server.url, "api": "responses"}})
    project.case("a", input="Order 7?", tool_results={"find": "shipped"}, exact="Sent")

    assert project.run().code == 0
    assert server.seen[1].body["input"][1:-1] == turn


def test_the_price_follows_thinking_cache_writes_the_tier_and_who_runs_the_model():
    def cost(model="gpt-6.3-astra", usage=(), **more):
        data = completion("a", model) | more
        data["usage"] |= usage
        return price_reply(chat.read_answer(data), None, model, LOOPBACK).cost

    flex, usual, priority = (cost("gpt-5", service_tier=tier) for tier in ("flex", "default", "priority"))
    assert flex * 2 == usual == cost("gpt-5") == priority / 2
    assert cost(usage={"prompt_tokens_details": {"cache_write_tokens": 100}}) > cost()
    thinking = {"completion_tokens_details": {"reasoning_tokens": 90}}
    assert cost(usage=thinking) == cost(usage={"total_tokens": 200}) == cost(usage={"completion_tokens": 100})
    assert cost(usage={"cost": 1, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}) == 3
    assert cost(system_fingerprint="fp_ollama") == cost(system_fingerprint="b9222-1a2b3c4") == 0
    assert cost("unheard-of:cloud", system_fingerprint="fp_ollama") is None


def test_calls_that_time_out_spend_the_budget(project, server):
    server.answer = lambda seen: seen.text if seen.text == "q0" else server.closing.wait()
    model = {"openai": {"model": "m", "base_url": server.url}, "price": {"input": 50, "output": 500}}
    project.suite(system=model, timeout=1, concurrency=1)
    for n in range(4):
        project.case(f"c{n}", input=f"q{n}", exact=f"q{n}")

    assert (project.run("--max-cost", "0.025").code, len(server.seen)) == (3, 2)


def test_the_wait_and_the_cause_are_read_from_the_body():
    def read(body, status=429):
        return web.status_error(web.Response(status, {}, json.dumps(body).encode()), "it")

    gemini = [{"error": {"message": "Slow down", "details": [{"retryDelay": "34s"}]}}]
    passed_on = read({"error": {"message": "Provider returned error", "metadata": {"raw": json.dumps(gemini)}}})

    assert (read(gemini).retry_after, passed_on.retry_after, passed_on.fault) == (34, 34, "throttled")
    assert str(passed_on).endswith('"Provider returned error": "Slow down"')
    assert read({"error": {"details": [{"quotaId": "GenerateRequestsPerDayPerProject"}]}}).fault == "fatal"
    assert read([{"error": {"message": "API key not valid"}}], 400).fault == "fatal"


@pytest.mark.parametrize("kind", ["openai", "python"])
@pytest.mark.slow
def test_the_first_calls_keep_to_the_rate_though_the_system_is_slow_to_start(project, server, kind):
    source = "import time\ntime.sleep(1.2)\ndef answer(_):\n    return str(time.monotonic())"
    if kind == "openai":
        project.model_suite(server, requests_per_minute=120)
    else:
        project.python_suite(source, requests_per_minute=120)
    for n in range(3):
        project.case(f"c{n}", input=f"q{n}", assert_=[{"not_contains": "x"}])

    out, _ = project.start("run", "--json").communicate()  # a new interpreter, which has yet to import openai

    cases = json.loads(out)["suites"][0]["cases"]
    moments = sorted([seen.at for seen in server.seen] or [float(case["output"]) for case in cases])
    assert len(moments) == 3
    assert min(later - earlier for earlier, later in itertools.pairwise(moments)) > 0.25  # load can delay any one
