"""Servers and models that stream their answers."""

import json

import pytest
from model_server import Raw
from provider import Provider, Turn

from casewatch.systems import events, joining, web

SSE, NDJSON = {"content-type": "text/event-stream"}, {"content-type": "application/x-ndjson"}
VERCEL = {"content-type": "text/plain", "x-vercel-ai-data-stream": "v1"}
CALL = {"name": "find", "args": {"n": 1}}
TEXT = "Hi  you\nthere"


def sse(*items):
    """A pair is a name and data."""
    pairs = (item if isinstance(item, tuple) else (None, item) for item in items)
    return SSE, "".join(
        f"event: {name}\n" * bool(name) + f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n"
        for name, data in pairs
    )


def lines(*items):
    return NDJSON, "".join(json.dumps(item) + "\n" for item in items)


def pieces(key, **more):
    return [{key: text, **more} for text in ("Hi", " ", " you\n", "there")]


WHOLE = {
    "plain": (SSE, ": hi\r\n\r\ndata: Hi\r\n\r\ndata:  \r\n\r\ndata:  you\r\ndata: there\r\n\r\ndata: [DONE]\r\n\r\n"),
    "strings": sse('"Hi  you\\n"', '"there"'),
    "named": sse(("ping", "1"), ("status", {"text": "Wait"}), *(("token", p) for p in pieces("text")), ("end", "ok")),
    "typed": sse({"type": "plan", "content": "x"}, *pieces("content", type="token"), {"type": "done", "text": TEXT}),
    "delta": sse("ping", *pieces("delta"), "[DONE]"),
    "growing": lines({"text": "Hi"}, {"text": "Hi  you"}, {"text": TEXT}),
    "lines": lines(*pieces("token", done=False), {"done": True}),
    "unlabelled": ({"content-type": "text/plain"}, sse(*pieces("token"))[1]),
    "vercel": sse({"type": "text-start"}, *pieces("delta", type="text-delta"), {"type": "finish"}, "[DONE]"),
    "vercel4": (VERCEL, 'f:{"messageId":"m"}\n0:"Hi  you\\n"\n0:"there"\nd:{"finishReason":"stop"}\n'),
}
BROKEN = {
    "cut": ((SSE, "data: Hi\n\ndata: th"), "ended before"),
    "cut-line": ((NDJSON, '{"delta": "Hi"}\n{"del'), "ended before"),
    "not-done": (lines(*pieces("token", done=False)), "ended before"),
    "no-finish": (sse({"type": "text-start"}, *pieces("delta", type="text-delta")), "ended before"),
    "error": (sse("Hi", ("error", "out of luck")), "out of luck"),
    "error-key": (sse({"delta": "Hi"}, {"error": "out of luck"}, "[DONE]"), "out of luck"),
    "vercel-error": ((VERCEL, '0:"Hi"\n3:"out of luck"\nd:{}\n'), "out of luck"),
    "unknown": (sse(*pieces("piece")), "`output:`"),
    "two": (sse({"text": "a", "content": "b"}), "`output:`"),
    "stray": ((SSE, "data: Hi\nthere\n\n"), "outside any event"),
    "tool": (sse({"delta": "Hi"}, ("tool_call", "find")), "tool call"),
    "empty": (sse("[DONE]"), "no answer"),
}


def serve(server, streams):
    def answer(seen):
        headers, body = streams[seen.body["id"]]
        return Raw((bytes([byte]) for byte in body.encode()), headers=headers)

    server.answer = answer


def test_streams_are_joined_and_broken_ones_are_errors(project, server):
    serve(server, WHOLE | {name: stream for name, (stream, _) in BROKEN.items()})
    project.suite(system={"http": {"url": server.url}}, retries=0)
    for name in WHOLE | BROKEN:
        project.case(name, input="q", assert_=[{"max_first_token_ms": 60_000}])

    cases = project.run().cases

    assert {name: (cases[name]["status"], cases[name]["output"]) for name in WHOLE} == dict.fromkeys(
        WHOLE, ("pass", TEXT)
    )
    for name, (_, words) in BROKEN.items():
        assert cases[name]["status"] == "error" and words in json.dumps(cases[name]), cases[name]


def test_output_names_the_text_and_a_cached_stream_keeps_its_time(project, server):
    serve(server, {"a": sse({"a": "x", "b": "1"}, {"a": "y", "b": "2"})})
    project.case("a", input="q", assert_=[{"max_first_token_ms": 60_000}])
    for path, answer, calls in (("a", "xy", 1), ("a", "xy", 1), ("b", "12", 2)):
        project.suite(system={"http": {"url": server.url}, "output": path, "version": 1})
        done = project.run()
        assert (done.code, done.cases["a"]["output"], len(server.seen)) == (0, answer, calls)


def join(stream, path=None):
    """Each byte arrives a millisecond after the one before."""
    headers, body = stream
    response = web.Response(200, headers, body.encode(), [(n, float(n)) for n in range(len(body) + 1)])
    return joining.join_events(events.read_events(response), path)


def test_the_first_token_is_the_first_of_the_answer():
    chunks = [{"choices": [{"delta": {"content": text}}]} for text in ("", "<think>hm</think>", "\n", "Hi", "!")]
    stream = sse(("ping", "{}"), *chunks, "[DONE]")
    assert join(stream).first_token_ms == stream[1].index("\n", stream[1].index("Hi"))


@pytest.mark.parametrize(
    "called",
    [
        [("tool_call", CALL), ("tool_result", {"content": "x"})],
        [{"tool_calls": [CALL]}],
        [
            {"type": "tool-input-start", "toolCallId": "c", "toolName": "find"},
            {"type": "tool-input-delta", "toolCallId": "c", "inputTextDelta": '{"n": 1}'},
            {"type": "tool-input-available", "toolCallId": "c", "toolName": "find", "input": {"n": 1}},
            {"type": "tool-output-error", "toolCallId": "c", "errorText": "no"},
        ],
    ],
)
def test_what_comes_beside_the_text_is_kept(called):
    usage = {"type": "done", "usage": {"inputTokens": 5, "outputTokens": 2}}
    reply = join(sse(("sources", ["doc"]), *called, "Hi", usage))
    assert (reply.output, reply.context, reply.input_tokens, reply.output_tokens) == ("Hi", ["doc"], 5, 2)
    assert [(call.name, call.args) for call in reply.tool_calls] == [("find", {"n": 1})]


def test_output_may_choose_events_by_name():
    assert join(sse(("say", "a"), ("mutter", "b"), ("say", "c")), "event == 'say' && data").output == "ac"


def test_a_stream_that_is_left_open_after_its_end_is_whole(project, server):
    def body():
        yield sse("Hi", "[DONE]")[1].encode()
        server.closing.wait()

    server.answer = lambda seen: Raw(body(), headers=SSE)
    project.suite(system={"http": {"url": server.url}})
    project.case("a", input="q", exact="Hi")
    assert project.run().code == 0


def test_the_streams_of_models_asked_directly_or_passed_on(project):
    body = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "{{input}}"}]}
    checks = [{"equals": "It is sunny."}, {"tool_called": CALL}, {"max_tokens": 110}, {"max_first_token_ms": 60_000}]

    def answer(seen):
        return Turn("It is sunny.", [("find", {"n": 1})], "hm", cut=None if seen.text == "whole" else seen.text)

    with Provider(answer) as provider:
        model = {"model": "m", "base_url": f"{provider.url}/v1", "stream": True}
        usage = {"stream_options": {"include_usage": True}}
        systems = {
            "chat": {"openai": model},
            "responses": {"openai": model | {"api": "responses"}},
            "relay": {"http": {"url": f"{provider.url}/v1/chat/completions", "body": body | usage}},
            "anthropic": {"http": {"url": f"{provider.url}/v1/messages", "body": body}},
            "ollama": {"http": {"url": f"{provider.url}/api/chat", "body": body}},
        }
        for name, system in systems.items():
            project.suite(name, system=system, retries=0, assert_=checks)
            for how in ("whole", "drop", "end", "error"):
                project.case(f"{name}-{how}", suite=name, input=how)
        done = project.run()

    assert len(done.cases) == 20 and all(seen.stream for seen in provider.seen)
    for name, case in done.cases.items():
        assert case["status"] == ("pass" if name.endswith("whole") else "error"), case
