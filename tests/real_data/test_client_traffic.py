"""Real client libraries, unchanged and each in its own environment, behind the gateway."""

import pytest
from clients import CLIENTS, Client
from clients.story import check_client, write_cases
from provider import Failure, Provider, use_weather_tool

from casewatch.calls.gateway.vectors import read_direction

BY_NAME = {client.name: client for client in CLIENTS}


@pytest.mark.parametrize("name", BY_NAME)
def test_a_tool_loop_pays_once_and_shows_its_steps(project, name):
    check_client(project, BY_NAME[name])


@pytest.mark.parametrize(
    ("client", "tokens"),
    [
        (Client("openai", "with_openai.py", "embed", "embeddings"), 100),
        (Client("google-genai", "with_google.py", "embed", "gemini"), None),
        (Client("ollama", "with_ollama.py", "embed", "ollama"), 100),
    ],
    ids=["openai", "google-genai", "ollama"],
)
def test_an_embedding(project, client, tokens):
    with Provider() as provider:
        client.write_suite(project, provider.url)
        project.case("a", input="a text", exact="8")
        runs = [project.run(), project.run()]

    assert ([run.code for run in runs], [seen.protocol for seen in provider.seen]) == ([0, 0], [client.protocol])
    assert len(read_direction(provider.seen[0].reply)) == 8
    (step,) = runs[1].cases["a"]["steps"]
    assert step["request"]["messages"] == [{"role": "user", "content": "a text"}]
    assert (step["response"], step.get("input_tokens")) == ("[1 embedding of 8 dimensions]", tokens)


@pytest.mark.parametrize(
    ("name", "own_key", "variables"),
    [
        ("openai", "api_key=KEY", ["OPENAI_API_KEY"]),
        ("anthropic", "api_key=KEY", ["ANTHROPIC_API_KEY"]),
        ("google-genai", "api_key=KEY", ["GEMINI_API_KEY"]),
        (
            "boto3",
            'aws_access_key_id="loopback", aws_secret_access_key=KEY',
            ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"],
        ),
    ],
    ids=["openai", "anthropic", "google-genai", "boto3"],
)
def test_a_fork_with_no_key_passes_while_every_call_is_cached(project, name, own_key, variables):
    client, keys = BY_NAME[name], {variable: f"loopback-{n}-0123456789" for n, variable in enumerate(variables)}
    with Provider(use_weather_tool) as provider:
        client.write_suite(project, provider.url)
        source = project.read(client.file).replace('os.environ["PROVIDER_KEY"]', "None")
        project.write(client.file, source.replace(f"{own_key}, ", "").replace(f", {own_key}", ""))
        del project.env["PROVIDER_KEY"]
        write_cases(project)
        assert project.run(env=keys).code == 0
        provider.answer = lambda seen: Failure(401, "bad key")

        # GitHub gives a fork each secret as an empty variable.
        for env in ({}, dict.fromkeys(keys, "")):
            fork = project.run(env=env)
            assert (fork.code, len(provider.seen)) == (0, 4), fork.text

        project.case("new", input="And in Rome?", exact="It is sunny in Rome.")
        fork = project.run()
        assert (fork.statuses["Paris"], variables[0] in fork.cases["new"]["error"]) == ("pass", True), fork.text
