"""What real client libraries send and accept, as the protocols read it."""

from dataclasses import replace

import pytest
from clients import CLIENTS, Client
from provider import Provider, Turn, use_weather_tool

from casewatch.systems.protocols import recognise

QUESTION = "What is the weather in Paris?"


def think_and_use_the_tool(seen):
    turn = use_weather_tool(seen)
    return replace(turn if isinstance(turn, Turn) else Turn(turn), thinking="Let me see.", cached_tokens=40)


@pytest.mark.parametrize("script", [use_weather_tool, think_and_use_the_tool])
@pytest.mark.parametrize("client", CLIENTS, ids=lambda client: client.name)
def test_a_tool_loop(client, script):
    with Provider(script) as provider:
        assert client.ask(QUESTION, provider.url) == "It is sunny in Paris."
    assert [(seen.protocol, seen.stream) for seen in provider.seen] == [(client.protocol, client.streams)] * 2
    (protocol, first), (_, second) = (recognise(seen.path, seen.body) for seen in provider.seen)
    assert (protocol.name, first.model) == (client.protocol, provider.seen[0].model)
    assert first.messages == [{"role": "system", "content": "Answer briefly."}, {"role": "user", "content": QUESTION}]
    assert "get_weather" in str(first.settings)
    assert second.settings == first.settings

    *earlier, result = second.messages
    assert result["role"] == "tool"
    assert "sunny in Paris" in result["content"]
    if not second.refers_back:
        call = {"name": "get_weather", "args": {"city": "Paris"}}
        assert earlier == [*first.messages, {"role": "assistant", "content": "", "tool_calls": [call]}]
        assert result["name"] == "get_weather"

    asked, answered = (protocol.read_reply(seen.reply) for seen in provider.seen)
    assert [(call.name, call.args) for call in asked.tool_calls] == [("get_weather", {"city": "Paris"})]
    assert (asked.output, answered.output, answered.tool_calls) == ("", "It is sunny in Paris.", ())
    assert {(reply.input_tokens, reply.output_tokens) for reply in (asked, answered)} == {(100, 10)}


@pytest.mark.parametrize(
    ("client", "tokens"),
    [
        (Client("openai", "with_openai.py", "embed", "embeddings"), 100),
        (Client("google-genai", "with_google.py", "embed", "gemini"), None),
        (Client("ollama", "with_ollama.py", "embed", "ollama"), 100),
    ],
)
def test_an_embedding(client, tokens):
    with Provider() as provider:
        assert client.ask("a text", provider.url) == "8"
    (seen,) = provider.seen
    protocol, prompt = recognise(seen.path, seen.body)
    assert (protocol.name, protocol.deterministic) == (client.protocol, True)
    assert prompt.messages == [{"role": "user", "content": "a text"}]
    reply = protocol.read_reply(seen.reply)
    assert (reply.output, reply.input_tokens) == ("[1 embedding of 8 dimensions]", tokens)
