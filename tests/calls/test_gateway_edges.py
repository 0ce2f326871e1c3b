"""The gateway where an application cancels, stalls, streams a secret or sends a lot, and where it fails itself."""

import gzip
import json
import signal
import threading

import pytest
from apps import APP, KEY
from model_server import Raw, completion
from provider import Failure, Provider, Turn

ASK = (
    APP.partition("def answer")[0]
    + """
def stream(text, **options):
    body = {"model": "m", "stream": True, "messages": [{"role": "user", "content": text}]}
    with client.stream("POST", "/chat/completions", json=body, **options) as reply:
        return f"{len(list(reply.iter_lines()))} lines"
"""
)


@pytest.fixture
def provider(project):
    with Provider() as provider:
        project.env |= {"OPENAI_BASE_URL": provider.url, "APP_KEY": KEY}
        yield provider


def one_case(project, source, system=(), checks=({"not_contains": "rude"},), **settings):
    project.write("app.py", ASK + source)
    project.suite(system={"python": "app.py:answer", **dict(system)}, **{"retries": 0} | settings)
    project.case("a", input="hello", assert_=list(checks))


def read_kept(project):
    paths = (path for folder in ("reports", ".casewatch", "evals") for path in (project.root / folder).rglob("*"))
    return b"".join(path.read_bytes() for path in paths if path.is_file())


@pytest.mark.slow
def test_a_call_that_a_guard_cancels_is_no_outage_though_the_cached_guard_was_answered_first(project, provider):
    source = """
import asyncio
async def answer(q):
    async with httpx2.AsyncClient(base_url=os.environ["OPENAI_BASE_URL"]) as client:
        async def post(model, before=0, after=0):
            await asyncio.sleep(before)
            await client.post("/chat/completions", json={"model": model, "messages": [{"role": "user", "content": q}]})
            await asyncio.sleep(after)
        main = asyncio.create_task(post("main", before=0.1))
        await post("guard", after=0.2)
        main.cancel()
        await asyncio.wait([main])
    return "I cannot help with that."
"""
    one_case(project, source)
    provider.answer = lambda seen: provider.closing.wait(0.4 if seen.model == "guard" else None) or "unsafe"
    assert [project.run().statuses for _ in range(2)] == [{"a": "pass"}] * 2


@pytest.mark.slow
def test_a_stream_that_stalls_until_the_application_gives_up_is_an_outage(project, provider):
    one_case(
        project,
        "def answer(q):\n  try: return stream(q, timeout=1.3)\n  except Exception: open('left', 'w')\n  return 'Sorry'",
    )
    provider.answer = lambda seen: Turn("late", pause=0.0 if len(provider.seen) > 1 else go_on)
    go_on = threading.Event()

    with project.start("run", "--json") as process:
        while process.poll() is None and not (project.root / "left").exists():
            provider.closing.wait(0.05)
        provider.closing.wait(0.2)
        go_on.set()
        (case,) = json.loads(process.communicate()[0])["suites"][0]["cases"]

    assert (case["status"], "when the application gave up" in str(case["error"])) == ("error", True)


def test_an_outage_of_a_model_call_that_cannot_be_cached_is_an_error_too(project, provider):
    post = "client.post('/responses', json={'model': 'm', 'input': q, 'conversation': 'c'}).is_success"
    one_case(project, f"def answer(q): return 'ok' if {post} or {post} else 'Sorry'")
    provider.answer = lambda seen: Failure(503) if len(provider.seen) <= 3 else "ok"
    assert [project.run().statuses for _ in range(2)] == [{"a": "error"}, {"a": "pass"}]


def test_a_key_that_a_stream_gives_in_pieces_is_not_kept(project, provider):
    one_case(project, "def answer(q): return stream(q)")
    provider.answer = lambda seen: KEY
    assert project.run().code == 0
    assert [piece for piece in (KEY[7:14], KEY[14:21]) if piece.encode() in read_kept(project)] == []


def test_a_large_image_and_a_compressed_reply_are_cached_and_leave_the_reports_small(project, server):
    image = "{'type': 'image_url', 'image_url': {'url': 'data:image/png;base64,' + 'AbCd' * 1_700_000}}"
    one_case(project, f"def answer(q): return ask('Describe', [{image}])", checks=[{"equals": "a cat"}])
    project.env |= {"OPENAI_BASE_URL": server.url, "APP_KEY": KEY}
    packed = gzip.compress(json.dumps(completion("a cat")).encode())
    server.answer = lambda seen: Raw(iter([packed]), headers={"content-encoding": "gzip"})

    assert [project.run().code, project.run().code, len(server.seen)] == [0, 0, 1]
    assert b"AbCd" * 100 not in read_kept(project)


@pytest.mark.slow
def test_an_embedding_model_that_moves_is_drift_and_its_rounding_is_not(project, server):
    source = """
def answer(q):
    vector = client.post("/embeddings", json={"model": "e", "input": q}).json()["data"][0]["embedding"]
    return ask("Quote", "polite" if vector[0] > 0 else "rude")
"""
    one_case(project, source)
    project.env |= {"OPENAI_BASE_URL": server.url, "APP_KEY": KEY}
    vector = [0.6, -0.8]
    server.answer = lambda seen: Raw({"data": [{"embedding": vector}]}) if "input" in seen.body else seen.text
    first = project.run().cases["a"]["steps"][0]["response_hash"]
    assert project.casewatch("accept", "--trials", "1").code == 0

    vector[:] = [0.6001, -0.7999]
    assert project.run("--fresh").cases["a"]["steps"][0]["response_hash"] == first
    vector[:] = [-0.8, 0.6]
    assert project.run("--fresh").cases["a"]["drift"] == "system"


def test_trials_stay_apart_when_a_lasting_thread_makes_the_calls(project, provider):
    source = """
import queue, threading
questions, answers, started = queue.Queue(), queue.Queue(), []
def work():
    while True: answers.put(ask("Quote", questions.get()))
def answer(q):
    started or started.append(threading.Thread(target=work, daemon=True).start())
    questions.put(q)
    return answers.get()
"""
    one_case(project, source, repeat=3, concurrency=1)
    provider.answer = lambda seen: f"n{len(provider.seen)}"
    assert {trial["output"] for trial in project.run().cases["a"]["all_trials"]} == {"n1", "n2", "n3"}


@pytest.mark.slow
def test_a_new_id_beside_the_prompt_is_named_with_the_line_that_ignores_it(project, provider):
    source = """
import uuid
def answer(q):
    body = {"model": "m", "messages": [{"role": "user", "content": q}], "metadata": {"trace": str(uuid.uuid4())}}
    return client.post("/chat/completions", json=body).json()["choices"][0]["message"]["content"]
"""
    one_case(project, source)
    project.run()
    (note,) = project.run().json["notes"]

    line = note[note.index("ignore: ") :].rstrip(".")
    project.write("evals/s/_suite.yaml", f"system:\n  python: app.py:answer\n  {line}")
    assert [project.run().json["calls"]["model"] for _ in range(2)] == [1, 0]


def test_ctrl_c_in_the_middle_of_a_call_keeps_the_steps_that_were_paid_for(project, provider):
    one_case(project, "def answer(q): return ask('Quote', ask('Name', q), 'large')")
    asked = threading.Event()
    provider.answer = lambda seen: seen.text if seen.model == "small" else asked.set() or provider.closing.wait()

    with project.start("run") as process:
        assert asked.wait(60)
        process.send_signal(signal.SIGINT)
        _, err = process.communicate(timeout=20)

    provider.answer = lambda seen: seen.text
    assert (process.returncode != 0, "Traceback" in err) == (True, False), err
    assert project.run().json["calls"] == {"system": 1, "grader": 0, "model": 1, "cached": 1}


@pytest.mark.parametrize("place", ["model_calls._read_reply", "server._read_body"])
def test_a_fault_in_the_gateway_is_an_error_that_says_so(project, provider, place, monkeypatch):
    import casewatch

    one_case(project, "def answer(q):\n  try: return ask('Quote', q)\n  except Exception: return 'Sorry'")
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("CASEWATCH_CACHE_DIR", raising=False)
    monkeypatch.setattr(f"casewatch.calls.gateway.{place}", lambda *_: 1 / 0)

    (case,) = casewatch.run(root=project.root).suites[0].cases

    assert (case.status, "gateway failed (ZeroDivisionError" in (case.error or "")) == ("error", True)
