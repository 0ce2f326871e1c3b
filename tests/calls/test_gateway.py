"""An unchanged application runs every time, and pays only for the model requests that are new."""

import itertools
import json
import sys
import threading
import time

import pytest
from apps import APP, KEY, model, write_app
from model_server import Raw, completion
from past_runs import query

ASK = APP.partition("def answer")[0]
APOLOGY = (
    ASK
    + """
def answer(question):
    try:
        return ask("Quote the note.", question)
    except Exception:
        return "Sorry, try again later."
"""
)
DOWN = Raw({"error": {"message": "overloaded"}}, 503)


def one_case(project, server, source, system=(), checks=({"not_contains": "rude"},), **settings):
    write_app(project, server, source, cases=0, system=system, **{"retries": 0} | settings)
    project.case("a", input="hello", assert_=list(checks))


def paid(project, *flags):
    return project.run(*flags).json["calls"]["model"]


def test_steps_have_the_prompt_tokens_and_cost_in_the_results_and_the_history(project, server):
    write_app(project, server, cases=2, system={"price": {"input": 1, "output": 10}})

    first, second = project.run(), project.run()

    assert (first.json["calls"], len(server.seen)) == ({"system": 2, "grader": 0, "model": 4, "cached": 0}, 4)
    assert second.json["calls"] == {"system": 2, "grader": 0, "model": 0, "cached": 4}
    search, answer = second.cases["c1"]["steps"]
    assert (search["model"], search["response"], search["cached"], search["input_tokens"]) == ("small", "t1", True, 100)
    assert answer["request"]["messages"][1] == {"role": "user", "content": "fact 1 | about t1"}
    assert (second.cases["c1"]["tokens"], second.cases["c1"]["cost"]) == (220, pytest.approx(0.0004))
    by_model = first.suite["model"]["by_model"]
    assert [(name, one["calls"], one["cost"]) for name, one in by_model.items()] == [
        ("large", 2, 0.0004),
        ("small", 2, 0.0004),
    ]
    assert query(
        project, "SELECT model, count(*), sum(input_tokens) FILTER (NOT cached) FROM steps GROUP BY 1 ORDER BY 1"
    ) == [
        ("large", 4, 200),
        ("small", 4, 200),
    ]
    assert query(project, "SELECT count(*) FROM texts") == [(4,)]
    assert project.casewatch("report", "--json").json == second.json


@pytest.mark.parametrize(
    "place", ["../sibling/words.py", ".prompts/words.py", "ignored/words.py", ".venv/lib/words.py"]
)
def test_a_change_that_no_list_of_files_would_see_is_red(project, server, place):
    source = f"import sys; sys.dont_write_bytecode = True; sys.path.append({place.removesuffix('/words.py')!r})\n"
    one_case(project, server, source + ASK + "import words\ndef answer(q): return ask('Quote', words.SAY)")
    project.write(".gitignore", "ignored/")
    project.write(place, "SAY = 'kind'")
    assert project.run().code == 0

    project.write(place, "SAY = 'very rude'")
    assert project.run().code == 1


def test_a_key_from_the_applications_own_file_is_a_secret_once_it_is_sent(project, server):
    source = ASK.replace('os.environ["APP_KEY"]', 'open(".env.local").read()')
    one_case(project, server, source + "def answer(q):\n    print(client.headers.raw)\n    return ask('Quote', q)")
    project.write(".env.local", secret := "own-9f8e7d6c5b4a")
    server.answer = lambda seen: f"your key is {seen.headers['authorization']}"

    shown = project.run().text + project.casewatch("accept").text

    assert "your key is Bearer [redacted]" in shown and secret not in shown
    kept = [path for folder in ("reports", ".casewatch", "evals") for path in (project.root / folder).rglob("*")]
    assert [path.name for path in kept if path.is_file() and secret.encode() in path.read_bytes()] == []
    assert paid(project) == 0


@pytest.mark.parametrize(
    "failure",
    [
        DOWN,
        Raw({"error": {"message": "bad key"}}, 401),
        Raw({"error": {"message": "retired"}}, 404),
        Raw({"error": {"message": "slow down"}}, 429),
        Raw({"error": {"message": "upstream fell over"}}),
        Raw("<html>Sign in</html>"),
        Raw(
            iter([b'data: {"choices": [{"delta": {"content": "Hal"}}]}\n\n']),
            headers={"content-type": "text/event-stream"},
        ),
    ],
)
def test_an_outage_behind_an_apology_is_an_error_and_is_not_kept(project, server, failure):
    one_case(project, server, APOLOGY)
    server.answer = lambda seen: failure
    done = project.run()
    assert (done.code, done.statuses, "its call to small failed" in done.cases["a"]["error"]) == (
        3,
        {"a": "error"},
        True,
    )
    assert done.cases["a"]["steps"][0]["error"]

    server.answer = model
    assert project.run().cases["a"]["output"] == "hello"


def test_nothing_listens_upstream(project, server):
    one_case(project, server, APOLOGY)
    done = project.run(env={"OPENAI_BASE_URL": "http://127.0.0.1:9/v1"})
    assert (done.code, "nothing listens there" in done.cases["a"]["error"]) == (3, True)


def test_an_application_that_gives_up_waiting_has_had_an_outage(project, server):
    one_case(project, server, APOLOGY.replace("Client(", "Client(timeout=1.5, "))
    server.answer = lambda seen: server.closing.wait()
    assert "had not answered when the application gave up" in project.run().cases["a"]["error"]


def test_a_trial_that_meets_an_outage_is_tried_again(project, server):
    one_case(project, server, APOLOGY, retries=1)
    server.answer = lambda seen: DOWN if len(server.seen) == 1 else model(seen)
    assert project.run().cases["a"]["output"] == "hello"


@pytest.mark.parametrize(
    ("again", "status"),
    [("ask('Quote', q)", "pass"), ("ask('Quote', q, 'backup')", "pass"), ("ask('Next step', q, 'large')", "error")],
)
def test_a_retry_or_a_fallback_is_no_error_but_a_skipped_step_is(project, server, again, status):
    one_case(
        project, server, ASK + f"def answer(q):\n  try: return ask('Quote', q)\n  except Exception: return {again}"
    )
    server.answer = lambda seen: DOWN if len(server.seen) == 1 else model(seen)

    assert project.run().statuses == {"a": status}
    if again == "ask('Quote', q)":
        assert paid(project) == 0


def test_an_input_that_the_provider_declines_is_judged(project, server):
    one_case(project, server, APOLOGY)
    server.answer = lambda seen: Raw({"error": {"code": "content_filter", "message": "no"}}, 400)
    assert project.run().statuses == {"a": "pass"}


def test_a_reply_of_an_unknown_shape_arrives_untouched_and_hides_tool_calls(project, server):
    post = "client.post('/chat/completions', json={'model': 'm', 'messages': [{'role': 'user', 'content': q}]})"
    one_case(
        project, server, ASK + f"def answer(q): return 'got ' + {post}.text", checks=[{"equals": 'got {"odd": "é"}'}]
    )
    project.case("b", input="other", assert_=[{"not_tool_called": "refund"}])
    server.answer = lambda seen: Raw('{"odd": "é"}')

    assert (project.run().statuses, paid(project)) == ({"a": "pass", "b": "error"}, 2)


def test_equal_requests_keep_their_own_answers_in_turn_and_side_by_side(project, server):
    source = (
        ASK
        + """
from concurrent.futures import ThreadPoolExecutor
def answer(q):
    in_turn = [ask("Quote", q) for _ in range(2)]
    return str(in_turn + sorted(ThreadPoolExecutor(3).map(lambda _: ask("Quote", q), range(3))))
"""
    )
    one_case(project, server, source, repeat=2)
    numbers = itertools.count()
    server.answer = lambda seen: f"n{next(numbers)}"

    outputs = [[trial["output"] for trial in project.run().cases["a"]["all_trials"]] for _ in range(2)]

    assert outputs[0] == outputs[1] and len(server.seen) == 10
    assert all(f"n{n}" in str(outputs[0]) for n in range(10))


def test_a_stream_reaches_the_application_as_it_arrives_and_is_kept_whole(project, server):
    source = (
        ASK
        + """
def answer(q):
    body = {"model": "m", "stream": True, "messages": [{"role": "user", "content": q}]}
    with client.stream("POST", "/chat/completions", json=body) as reply:
        first = next(reply.iter_lines())
    open("got-first", "w").close()
    return first
"""
    )
    one_case(project, server, source, checks=[{"contains": "Hal"}])

    def events():
        yield b'data: {"choices": [{"delta": {"content": "Hal"}}]}\n\n'
        while not ((project.root / "got-first").exists() or server.closing.wait(0.01)):
            pass
        yield b'data: {"choices": [{"delta": {"content": "lo"}, "finish_reason": "stop"}]}\n\ndata: [DONE]\n\n'

    server.answer = lambda seen: Raw(events(), headers={"content-type": "text/event-stream"})

    runs = [project.run() for _ in range(2)]

    assert [(one.code, one.cases["a"]["steps"][0]["response"]) for one in runs] == [(0, "Hallo")] * 2
    assert len(server.seen) == 1 and "tokens" not in runs[0].cases["a"]


def test_an_agent_that_runs_its_own_tools_is_seen_and_one_that_hides_them_is_an_error(project, server):
    source = (
        ASK
        + """
def answer(q):
    if q == "hidden":
        return "Done."
    messages = [{"role": "user", "content": q}]
    post = lambda: client.post("/chat/completions", json={"model": "m", "messages": messages}).json()
    while calls := (said := post()["choices"][0]["message"]).get("tool_calls"):
        messages += [said, {"role": "tool", "tool_call_id": calls[0]["id"], "content": "refunded"}]
    return said["content"]
"""
    )
    checks = [
        {"not_tool_called": "refund"},
        {"max_tool_calls": 1},
        {"max_tokens": 219},
        {"contains": "refunded", "of": "prompt"},
    ]
    one_case(
        project,
        server,
        source,
        checks=[*checks, {"equals": "m", "of": "steps", "at": "[1].model"}, {"python": "own.py:f"}],
    )
    project.write("own.py", "def f(given): return len(given['steps']) == 2")
    project.case("b", input="hidden", assert_=checks[:1])
    call = {"id": "x", "type": "function", "function": {"name": "refund", "arguments": '{"order": 7}'}}
    server.answer = lambda seen: "Done." if seen.text == "refunded" else Raw(completion(None, tool_calls=[call]))

    a, b = project.run().cases.values()

    assert [check["passed"] for check in a["checks"]] == [False, True, False, True, True, True]
    assert (a["tool_calls"][0]["args"], a["steps"][1]["tool_results"]) == (
        {"order": 7},
        [{"name": "refund", "result": "refunded"}],
    )
    assert (b["status"], "no tool call was seen or reported" in b["error"]) == ("error", True)


def test_latency_counts_a_cached_call_at_its_recorded_time(project, server):
    one_case(project, server, APOLOGY, checks=[{"max_latency_ms": 300}])
    server.answer = lambda seen: time.sleep(0.35) or "slow"
    assert [project.run().statuses, project.run().statuses, len(server.seen)] == [{"a": "fail"}, {"a": "fail"}, 1]


def test_models_and_env_reach_the_application(project, server):
    source = ASK + "def answer(q): return ask(os.environ['TONE'], q)"
    one_case(project, server, source, {"models": {"small": "cheap", "smal": "x"}, "env": {"TONE": "terse"}})

    done = project.run()

    assert (server.seen[0].body["model"], server.seen[0].body["messages"][0]["content"]) == ("cheap", "terse")
    assert "`models` names smal, but" in done.json["notes"][0]


@pytest.mark.slow
def test_text_that_changes_in_every_run_is_named_with_the_line_that_ignores_it(project, server):
    source = ASK + "import uuid\ndef answer(q): return ask(f'Order 2026-01-02. Request id: {uuid.uuid4()}. Quote.', q)"
    one_case(project, server, source)
    assert project.run().json["notes"] == []

    (note,) = project.run().json["notes"]

    project.write(
        "evals/s/_suite.yaml", f"system:\n  python: app.py:answer\n  {note[note.index('ignore: ') :].rstrip('.')}"
    )
    assert [paid(project), paid(project)] == [1, 0]
    project.write("app.py", source.replace("2026-01-02", "2026-01-03"))
    assert paid(project) == 1


def test_other_traffic_and_capture_false_are_left_alone(project, server):
    server.answer = lambda seen: Raw({"sent": True})
    project.env["OPENAI_BASE_URL"] = server.url
    source = ASK + "def answer(q): return client.post('/messages', json={'to': 'a', 'messages': [{'content': q}]}).text"
    one_case(project, server, source)
    assert ["no call to a model was seen" in project.run().json["notes"][0] for _ in range(2)] == [True, True]
    assert len(server.seen) == 2

    one_case(project, server, APOLOGY, {"capture": False})
    assert [paid(project), paid(project), len(server.seen)] == [0, 0, 4]


def test_any_program_can_use_the_gateway_by_its_address_and_no_stranger_can(project, server):
    source = """
import json, os, sys, urllib.error, urllib.request
body = json.dumps({"model": "m", "messages": [{"role": "user", "content": sys.stdin.read()}]}).encode()
route = "/" + os.environ["OPENAI_BASE_URL"].replace("://", "/") + "/chat/completions"
reply = urllib.request.urlopen(os.environ["CASEWATCH_GATEWAY"] + route, body)
print(json.load(reply)["choices"][0]["message"]["content"])
try:
    urllib.request.urlopen(os.environ["CASEWATCH_GATEWAY"].rpartition("/")[0] + "/guess" + route, body)
except urllib.error.HTTPError as error:
    print(error.code)
"""
    one_case(project, server, source, checks=[{"equals": "hello\n403"}])
    project.suite(system={"command": [sys.executable, "app.py"], "stdin": "text"})
    assert [project.run().code, project.run().code, len(server.seen)] == [0, 0, 1]


def test_a_fork_without_the_key_passes_while_every_call_is_cached(project, server):
    write_app(project, server, cases=2)
    assert project.run().code == 0
    server.answer = lambda seen: model(seen) if KEY in seen.headers["authorization"] else Raw({"error": "no"}, 401)
    del project.env["APP_KEY"]

    assert project.run().code == 0
    project.case("new", input="new t0", assert_=[{"contains": "fact"}])
    done = project.run()
    assert (done.statuses["c1"], "APP_KEY is not set" in done.cases["new"]["error"]) == ("pass", True)


@pytest.mark.slow
def test_the_budget_a_dry_run_and_fresh_reach_inside_the_application(project, server):
    write_app(project, server, cases=6, system={"price": {"input": 10_000, "output": 0}})  # a dollar a call
    assert project.run("--dry-run").json["calls"]["system"] == 6 and not server.seen

    stopped = project.run("--max-cost", "5")
    assert (stopped.code, len(server.seen), "budget of $5.00" in stopped.json["reasons"][0]["message"]) == (3, 5, True)
    assert [paid(project), project.run("--max-cost", "0").code, paid(project, "--fresh")] == [7, 0, 12]
    assert paid(project, "--set", "cache_days=0") == 12

    project.write("prompts/answer.txt", "Quote it.")
    before, dry = len(server.seen), project.run("--dry-run").json
    assert (dry["calls"]["model"], dry["calls"]["cached"], len(server.seen)) == (6, 6, before)
    assert dry["would_call"][0]["why"] == "step 2's prompt changed"


@pytest.mark.slow
def test_the_rate_limit_spaces_calls_and_waiting_is_no_timeout(project, server):
    write_app(project, server, cases=4, requests_per_minute=120, timeout=2.5)
    done = project.run()
    assert done.code == 0, done.text
    assert server.seen[-1].at - server.seen[0].at > 3


def test_calls_on_import_are_cached_and_their_outage_is_an_error(project, server):
    source = ASK + "try: INTRO = ask('Quote', 'intro')\nexcept Exception: INTRO = ''\ndef answer(q): return INTRO + q"
    one_case(project, server, source)
    server.answer = lambda seen: DOWN
    assert project.run().statuses == {"a": "error"}
    server.answer = model
    assert [paid(project), paid(project)] == [1, 0]


def test_a_trial_whose_id_the_provider_has_forgotten_is_asked_afresh(project, server):
    source = (
        ASK
        + """
def answer(q):
    first = client.post("/responses", json={"model": "m", "input": q}).json()
    body = {"model": "m", "input": open("prompts/answer.txt").read(), "previous_response_id": first["id"]}
    return client.post("/responses", json=body).raise_for_status().json()["output"][0]["content"][0]["text"]
"""
    )
    one_case(project, server, source)
    known, lock = [], threading.Lock()

    def answer(seen):
        if (last := seen.body.get("previous_response_id")) and last not in known:
            return Raw(
                {"error": {"code": "previous_response_not_found", "message": "Previous response not found."}}, 400
            )
        with lock:
            known.append(f"resp_{len(server.seen)}")
        return Raw(
            {"id": known[-1], "output": [{"type": "message", "content": [{"type": "output_text", "text": "ok"}]}]}
        )

    server.answer = answer
    assert project.run().code == 0
    known.clear()
    project.write("prompts/answer.txt", "Go on.")

    assert [project.run().code, paid(project)] == [0, 0]


def test_what_the_application_prints_stays_with_its_trial(project, server):
    write_app(project, server, APP.replace("    notes =", "    print('looking for', topic)\n    notes ="))
    assert [case["log"].strip() for case in project.run().cases.values()] == [f"looking for t{n}" for n in range(4)]


def test_the_shard_recipe_merges(project, server):
    write_app(project, server)
    project.commit()
    for number in (1, 2):
        project.write(f"shard{number}.json", project.run("--shard", f"{number}/2").out)

    merged = project.casewatch("merge", "shard1.json", "shard2.json", "--json")

    assert (merged.code, merged.json["calls"]["model"], len(merged.cases["c0"]["steps"])) == (0, 8, 2)
    assert json.loads(project.read("shard1.json"))["partial"]


@pytest.mark.slow
def test_an_apology_for_a_call_that_timed_out_while_the_gateway_started_is_not_judged(project, server):
    one_case(project, server, APOLOGY.replace("headers=headers", "headers=headers, timeout=1.5"))
    hook = "lambda event, args: event == 'import' and args[0] == 'yarl' and time.sleep(2)"
    slow = project.write("slow/sitecustomize.py", f"import sys, time\nsys.addaudithook({hook})").parent

    out, _ = project.start("run", "--json", env={"PYTHONPATH": str(slow)}).communicate()

    (case,) = json.loads(out)["suites"][0]["cases"]
    assert case["status"] == "error" or case["steps"][0]["response"]
