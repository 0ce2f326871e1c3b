"""What must hold for every client: it pays once, its steps are right, and new ids are no change."""

from dataclasses import replace

from provider import Provider, Turn, use_weather_tool

CITIES = ("Paris", "Oslo")


def think_about_oslo(seen):
    """Reasoning comes with ids and signatures of its own, which the client sends back."""
    turn = use_weather_tool(seen)
    turn = turn if isinstance(turn, Turn) else Turn(turn)
    return replace(turn, thinking="Let me see.", cached_tokens=40) if "Oslo" in seen.text else turn


def write_cases(project):
    for city in CITIES:
        checks = [{"equals": f"It is sunny in {city}."}, {"tool_called": "get_weather"}]
        project.case(city, input=f"What is the weather in {city}?", assert_=checks)


def check_client(project, client):
    with Provider(think_about_oslo) as provider:
        client.write_suite(project, provider.url)
        write_cases(project)

        first, second = project.run(), project.run()

        assert (first.code, second.code) == (0, 0), first.text + second.text
        assert [(seen.protocol, seen.stream) for seen in provider.seen] == [(client.protocol, client.streams)] * 4
        assert [(run.json["calls"]["model"], run.json["calls"]["cached"]) for run in (first, second)] == [
            (4, 0),
            (0, 4),
        ]
        for run in (first, second):
            for city in CITIES:
                _check_steps(run.cases[city], city, provider.seen[0].model)

        assert project.casewatch("accept", "--trials", "1").code == 0
        before = len(provider.seen)
        fresh = project.run("--fresh")

        assert (fresh.code, len(provider.seen) - before) == (0, 4), fresh.text
        assert _list_hashes(fresh) == _list_hashes(first)
        assert all(word in project.read("evals/s/_baseline.jsonl") for pair in _list_hashes(fresh) for word in pair)


def _check_steps(case, city, model):
    asked, answered = case["steps"]
    call = {"name": "get_weather", "args": {"city": city}}
    opening = [{"role": "system", "content": "Answer briefly."}, {"role": "user", "content": case["input"]}]
    assert (asked["model"], asked["request"]["messages"]) == (model, opening)
    assert "get_weather" in str(asked["request"])
    for holder in (asked, case):
        assert [{key: one[key] for key in call} for one in holder["tool_calls"]] == [call]

    *earlier, _ = answered["request"]["messages"]
    (result,) = answered["tool_results"]
    assert f"sunny in {city}" in result["result"]
    if any(message["role"] == "user" for message in earlier):  # or else the provider keeps the conversation
        assert earlier[:2] == opening
        assert result["name"] == "get_weather"
    assert (asked["response"], answered["response"]) == ("", f"It is sunny in {city}.")
    assert [(step["input_tokens"], step["output_tokens"]) for step in case["steps"]] == [(100, 10)] * 2
    assert case["tokens"] == 220


def _list_hashes(run):
    return [(step["request_hash"], step["response_hash"]) for city in CITIES for step in run.cases[city]["steps"]]
