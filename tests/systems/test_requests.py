"""What a server is sent: methods, forms, placeholders, cookies and tokens."""

import asyncio
import sys
from urllib.parse import parse_qs

import pytest
from model_server import Raw
from provider import Provider

from casewatch.core.model import Request
from casewatch.core.project import Project
from casewatch.core.settings import Http, System
from casewatch.systems import call_once, connect

MINT = """
    import pathlib
    count = pathlib.Path("count")
    count.write_text(text := (count.read_text() if count.exists() else "") + "x")
    print(f"minted-{len(text)}-of-many")
"""


def test_methods_forms_and_placeholders(project):
    with Provider() as provider:
        url, multipart = provider.url, {"Content-Type": "multipart/form-data"}
        for name, http in {
            "get": {"url": url + "/get/{{input}}?q={{message}}", "method": "GET", "headers": {"X-Id": "{{id}}"}},
            "form": {"url": url + "/form", "method": "PUT", "form": {"q": "{{input}}", "n": [1, 2]}},
            "parts": {"url": url + "/parts", "headers": multipart, "body": {"q": "{{input}}"}},
            "header": {"url": url + "/header", "headers": {"X-Q": "{{input}}"}},
        }.items():
            project.suite(name, system={"http": http})
            project.case(name, suite=name, input="a/b &é\n#", assert_=[{"contains": "other", "at": "id"}])
        done = project.run()

    assert done.statuses == {"get": "pass", "form": "pass", "parts": "pass", "header": "error"}
    form, get, parts = sorted(provider.seen, key=lambda seen: seen.path)
    assert (get.method, get.headers["x-id"]) == ("GET", "get")
    path, _, query = get.path.partition("?")
    assert path.startswith("/get/a%2Fb%20") and parse_qs(query) == {"q": ["a/b &é\n#"]}
    assert (form.method, parse_qs(form.body.decode())) == ("PUT", {"q": ["a/b &é\n#"], "n": ["1", "2"]})
    assert 'name="q"\r\n\r\na/b &é\n#\r\n--' in parts.body.decode()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('body: {q: "{{inptu}}"}', "unknown placeholder {{inptu}}; the choices are {{input}}"),
        ('headers: {Authorization: "Bearer {{token}}"}', '{{token}} needs a "token_command"'),
        ("token_command: []", '"token_command" should be a program'),
    ],
)
def test_what_cannot_be_sent_is_refused_with_its_line(project, line, words):
    project.write("evals/s/_suite.yaml", f"system:\n  http:\n    url: http://127.0.0.1:9\n    {line}\n")
    project.case("a", input="q", exact="a")
    assert f"_suite.yaml:4: {words}" in project.casewatch("validate").text


def connect_to(server, **http):
    return connect(System(http=Http(url=server.url, **http)), Project(None, {}))


def test_cookies_stay_within_one_conversation(server):
    def answer(seen):
        return Raw('"ok"', headers={"set-cookie": f"sid={seen.body.get('session')}; Secure; Path=/"})

    async def talk():
        connection = connect_to(server)
        for session, message in (("a", "1"), ("b", "1"), ("a", "2"), ("a", None), ("b", "2")):
            await call_once(connection, Request("c", [], session=session, message=message), 10)
        await connection.end_session("a")
        await call_once(connection, Request("c", [], session="a", message="3"), 10)
        await connection.close()

    server.answer = answer
    asyncio.run(talk())
    assert [seen.headers.get("cookie") for seen in server.seen] == [None, None, "sid=a", None, "sid=b", None]
    assert server.seen[0].body == {"id": "c", "input": [], "session": "a", "message": "1"}
    assert server.seen[3].body == {"id": "c", "input": []}


@pytest.mark.parametrize("kind", ["http", "placed", "openai"])
def test_a_token_is_renewed_once_for_all_calls_and_never_shown(project, server, kind):
    def answer(seen):
        sent = seen.headers.get("x-api-key" if kind == "placed" else "authorization")
        if sent != ("" if kind == "placed" else "Bearer ") + "minted-2-of-many":
            return Raw({"error": {"message": f"{sent} has expired"}}, 401)
        return "fine" if kind == "openai" else Raw('"fine"')

    server.answer, command = answer, [sys.executable, "mint.py"]
    project.write("mint.py", MINT)
    placed = {"url": server.url, "headers": {"X-Api-Key": "{{token}}"}, "token_command": command}
    system = {
        "http": {"http": {"url": server.url}, "token_command": command},
        "placed": {"http": placed},
        "openai": {"openai": {"model": "m", "base_url": server.url}, "token_command": command},
    }[kind]
    project.suite(system=system | {"version": 1})
    for n in range(8):
        project.case(f"c{n}", input=f"q{n}", exact="fine")

    assert (project.run().code, project.run().code, project.read("count")) == (0, 0, "xx")

    refused = project.run("--fresh")
    assert (refused.code, project.read("count")) == (3, "xxxx")
    assert "refused too" in refused.text and "minted-" not in refused.text


def test_a_token_command_that_fails_says_why_without_the_token(project, server):
    project.write("mint.py", "import sys\nprint('minted-token')\nsys.exit('minted-token is stale; log in')")
    project.suite(system={"http": {"url": server.url}, "token_command": [sys.executable, "mint.py"]})
    project.case("a", input="q", exact="a")
    done = project.run()
    assert done.code == 3 and not server.seen
    assert "`token_command` exited with code 1: [redacted] is stale; log in" in done.text
