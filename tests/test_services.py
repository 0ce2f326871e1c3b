"""Servers that fail. Each fault is met as a model, as an HTTP system and as a grader, where it applies to them."""

import itertools
import json
import socket
import threading
import time

import pytest
from model_server import Raw, completion, verdicts

ROLES = ["openai", "http", "grader"]


def stage(project, server, role, script, count=1, url=None, **settings):
    """`script` gives a Raw for a fault, or None for a good reply."""
    url = url or server.url
    good = {"openai": "yes", "http": Raw('"yes"'), "grader": verdicts(True)}[role]
    server.answer = server.grade = lambda seen: script(seen) or good
    model = {"openai": {"model": "m", "base_url": url}}
    if role == "grader":
        project.python_suite(grader=model, **settings)
    else:
        project.suite(system=model if role == "openai" else {"http": {"url": url}, "version": "1"}, **settings)
    wanted = {"rubric": "Is fine"} if role == "grader" else {"exact": "yes"}
    project.write(
        "evals/s/all.jsonl", "\n".join(json.dumps({"id": n, "input": f"q{n}", **wanted}) for n in range(count))
    )


def first(*replies):
    replies = iter(replies)
    return lambda seen: next(replies, None)


@pytest.mark.parametrize("role", ROLES)
def test_a_429_is_waited_out_and_a_500_tried_again(project, server, role):
    stage(project, server, role, first(Raw({}, 429, {"Retry-After": "1"}), Raw("oops", 500)))

    done = project.run()

    assert (done.code, len(server.seen)) == (0, 3)
    assert server.seen[1].at - server.seen[0].at >= 1
    assert done.cases["0"]["latency_ms"] < (server.seen[2].at - server.seen[0].at) * 1000


def test_concurrency_backs_off_under_429s_and_recovers(project, server):
    lock, flying, peaks = threading.Lock(), [0], []

    def script(seen):
        if len(server.seen) <= 8:
            return Raw({}, 429, {"retry-after-ms": "50"})
        with lock:
            flying[0] += 1
            peaks.append(flying[0])
        time.sleep(0.25)
        with lock:
            flying[0] -= 1
        return None

    stage(project, server, "http", script, count=70, concurrency=8)

    assert project.run().code == 0
    assert max(peaks[:6]) < 8
    assert max(peaks) == 8


def test_requests_per_minute_is_shared_by_system_and_grader(project, server):
    project.model_suite(server, requests_per_minute=600)
    for n in range(5):
        project.case(f"c{n}", input=f"q{n}", rubric=f"Says q{n}")

    assert project.run().code == 0
    assert server.seen[-1].at - server.seen[1].at >= 0.6


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize(
    "reply",
    [
        Raw({"error": {"message": "no luck"}}, 401),
        Raw({"error": {"message": "no luck", "type": "insufficient_quota"}}, 429),
        Raw([{"error": {"message": "no luck", "code": "project_spend_limit_exceeded"}}], 429),
        Raw("no luck", 429, {"Retry-After": "3600"}),
        Raw("no luck", 307, {"Location": "http://127.0.0.1:9/elsewhere"}),
    ],
    ids=["key", "quota", "limit", "hour", "redirect"],
)
def test_a_failure_that_cannot_mend_ends_the_run_with_one_message(project, server, role, reply):
    stage(project, server, role, lambda seen: reply, count=200, gate={"threshold": 0, "max_errors": 500})

    done = project.casewatch("run")

    assert (done.code, done.text.count("no luck")) == (3, 1)
    assert len(server.seen) <= 16


@pytest.mark.parametrize("role", ROLES)
def test_nothing_listens(project, server, role):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        stage(project, server, role, None, count=200, url=f"http://127.0.0.1:{unused.getsockname()[1]}", retries=1)
        done = project.casewatch("run")

    assert (done.code, done.text.count("nothing listens there")) == (3, 1)


@pytest.mark.parametrize("role", ROLES)
def test_a_server_that_hangs_or_trickles_ends_the_run_early(project, server, role):
    def trickle():
        while not server.closing.wait(0.05):
            yield b" "

    kinds = itertools.cycle([lambda: Raw(trickle()), server.closing.wait])
    stage(project, server, role, lambda seen: next(kinds)(), count=200, timeout=0.5)

    done = project.run()

    assert (done.code, done.suite["errors"]) == (3, 200)
    assert "`timeout` of 0.5 s" in done.json["reasons"][0]["message"]
    assert len(server.seen) <= 32


@pytest.mark.parametrize("role", ROLES)
def test_a_200_that_is_no_answer_is_an_error_that_quotes_it_and_is_not_cached(project, server, role):
    faults = {
        "overloaded": Raw({"error": {"message": "overloaded"}}),
        "Sign in": Raw("<!DOCTYPE html><title>Sign in</title>", headers={"content-type": "text/html"}),
        "choi": Raw('{"choi'),
        "limit of 16 MiB": Raw(itertools.repeat(b" " * 2**20, 1024)),
    }
    if role != "http":
        faults["token limit"] = Raw(completion("yes", finish="length"))
        faults["cut off"] = Raw(completion(None, finish="length"))
        faults["neither text nor tool calls"] = Raw(completion(" "))
    stage(project, server, role, first(*faults.values()), count=len(faults), retries=0, concurrency=1)

    done = project.run()

    for number, words in enumerate(faults):
        assert words in done.cases[str(number)]["error"]
    assert (done.code, project.run().code) == (3, 0)


def test_a_server_that_refuses_optional_fields(project, server):
    def strict(good):
        def reply(seen):
            extra = sorted(seen.body.keys() - {"model", "messages"})
            return Raw({"error": {"message": f"Unsupported parameter: {extra[0]}"}}, 400) if extra else good

        return reply

    server.answer, server.grade = strict("yes"), strict(verdicts(True))
    project.model_suite(server)
    project.case("a", input="q", rubric="Is fine")

    assert project.run().code == 0
    refused = project.run("--set", "system.openai.params.temperature=0")
    assert "change or remove `params.temperature`" in refused.cases["a"]["error"]


def test_a_webhook_hears_of_red_only_and_nobody_is_mentioned(project, server):
    server.answer = lambda seen: Raw("ok")
    project.python_suite()
    project.case("a", input="q", exact="q")
    assert (project.run("--notify", server.url).code, server.seen) == (0, [])

    project.case("a", id="<!channel> @here", input="q", exact="other", tags="critical")
    assert project.run("--notify", server.url).code == 1
    project.write("evals/s/a.yaml", "[")
    assert project.run("--notify", server.url).code == 3

    blocked, broken = (seen.body["text"] for seen in server.seen)
    assert "BLOCK" in blocked and "<" not in blocked and "@here" not in blocked
    assert "ERROR" in broken and "a.yaml" in broken
