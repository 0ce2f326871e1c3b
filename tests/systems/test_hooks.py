"""Real HTTP libraries, unchanged, with one loopback server as the provider and another as the gateway."""

import json
import shutil
import subprocess
import sys
from urllib.parse import unquote

import certifi
import pytest
from channels import Channels, ask
from model_server import ModelServer, Raw, completion

from casewatch.core.project import Project
from casewatch.core.settings import System
from casewatch.systems import CallError, connect

BODY = {"model": "m", "messages": [{"role": "user", "content": "é"}]}
# Each posts a body, and gives who answered and the URL that the library believes it asked.
CLIENTS = """
    import asyncio, json, ssl
    HEADERS = {"Authorization": "Bearer k", "Content-Type": "application/json"}

    def make_context(ca=None, cert=None):
        context = ssl.create_default_context(cafile=ca)
        if cert:
            context.load_cert_chain(cert)
        return context

    def with_httpx(url, body, proxy=None, verify=True, **tls):
        import httpx2
        with httpx2.Client(proxy=proxy, verify=make_context(**tls) if tls else verify) as client:
            reply = client.post(url, json=body, headers=HEADERS)
        return reply.json(), str(reply.url)

    async def with_async_httpx(url, body, proxy=None, verify=True, **tls):
        import httpx2
        async with httpx2.AsyncClient(proxy=proxy, verify=make_context(**tls) if tls else verify) as client:
            reply = await client.post(url, json=body, headers=HEADERS)
        return reply.json(), str(reply.url)

    async def with_aiohttp(url, body, proxy=None, verify=True, **tls):
        import aiohttp
        async with aiohttp.ClientSession(trust_env=True) as client:
            context = make_context(**tls) if tls else verify
            reply = await client.post(url, json=body, headers=HEADERS, proxy=proxy, ssl=context)
            assert reply.request_info.url == reply.url
            return await reply.json(), str(reply.url)

    def with_requests(url, body, proxy=None, verify=True, ca=None, cert=None):
        import requests
        proxies = proxy and {"http": proxy, "https": proxy}
        reply = requests.post(url, json=body, headers=HEADERS, proxies=proxies, verify=ca or verify, cert=cert)
        return reply.json(), reply.url

    def answer(given):
        return globals()["with_" + given.pop("library")](**given)
"""
LIBRARIES = ["httpx", "async_httpx", "aiohttp", "requests"]
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")


@pytest.fixture
def gateway(server):
    gateway = ModelServer()
    gateway.answer, server.answer = lambda seen: Raw({"by": "gateway"}), lambda seen: Raw({"by": "provider"})
    yield gateway
    gateway.stop()


def post(project, gateway, library, calls, **options):
    project.write("app.py", CLIENTS)
    inputs = [{"library": library, "body": BODY, **call} for call in calls]
    replies = ask(project, inputs, Channels(gateway), python="app.py:answer", **options)
    return [str(reply) if isinstance(reply, CallError) else json.loads(reply.output) for reply in replies]


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_model_request_is_turned_unchanged_and_other_traffic_is_not(project, server, gateway, library):
    host, mail = f"127.0.0.1:{server.server_port}", {"to": "a", "template": {"model": "x"}}
    calls = [
        {"url": f"http://{host}/v1/chat/completions?api-version=1"},
        {"url": f"http://{host}/v1/models/g:generateContent", "body": {}},
        {"url": f"http://{host}/model/arn%2Fx/converse-stream", "body": {}},
        {"url": f"http://{host}/openai/deployments/d/embeddings", "body": {}},
        {"url": f"http://{host}/v3/messages", "body": mail},
        {"url": f"http://{host}/v1/fine_tuning/jobs"},
    ]

    replies = post(project, gateway, library, calls)

    by = ["gateway"] * 4 + ["provider"] * 2
    assert replies == [[{"by": who}, call["url"]] for who, call in zip(by, calls, strict=True)]
    assert [seen.path.split("/", 2)[2] for seen in gateway.seen] == [c["url"].replace("://", "/") for c in calls[:4]]
    turned, untouched = gateway.seen[0], server.seen[1]
    assert (turned.body, turned.headers) == (BODY, untouched.headers | {"x-casewatch-ticket": "ticket-0"})


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_proxy_is_named_to_the_gateway_and_sent_nothing(project, server, gateway, library):
    proxy = f"http://me:p%40ss@127.0.0.1:{server.server_port}"
    urls = ["http://127.0.0.1:9/v1/responses", "https://127.0.0.1/v1/responses"]

    post(project, gateway, library, [{"url": url, "proxy": proxy} for url in urls])
    post(project, gateway, library, [{"url": url} for url in urls], outer={"http_proxy": proxy, "https_proxy": proxy})

    assert [seen.headers["x-casewatch-proxy"] for seen in gateway.seen] == [proxy] * 4
    assert [seen.path.split("/", 2)[2] for seen in gateway.seen] == [url.replace("://", "/") for url in urls] * 2
    assert not server.seen and not any("proxy-authorization" in seen.headers for seen in gateway.seen)


@pytest.mark.parametrize("library", LIBRARIES)
def test_an_own_ca_is_named_and_what_cannot_be_carried_goes_where_it_went(project, gateway, library):
    ca, url = shutil.copy(certifi.where(), project.root / "own.pem"), "https://127.0.0.1:9/v1/messages"
    calls = [{"url": url, "ca": str(ca)}, {"url": url, "verify": False}]
    if shutil.which("openssl"):
        make = [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "ed25519",
            "-nodes",
            "-subj",
            "/CN=me",
            "-keyout",
            "-",
            "-out",
            "-",
        ]
        project.write("me.pem", subprocess.run(make, capture_output=True, text=True, check=True).stdout)
        calls.append({"url": url, "cert": "me.pem"})

    replies = post(project, gateway, library, calls)

    assert [unquote(seen.headers["x-casewatch-ca"]) for seen in gateway.seen] == [str(ca)]
    assert all("Connect" in reply for reply in replies[1:])


def test_the_openai_package_is_turned_and_a_mock_transport_is_not(project, server, gateway):
    source = """
        import httpx2, openai
        def answer(kind):
            options = {"base_url": URL, "api_key": "k"}
            asked = {"model": "m", "messages": [{"role": "user", "content": kind}]}
            if kind == "mock":
                reply = httpx2.Response(200, json={"choices": [{"message": {"content": "mock"}}]})
                options["http_client"] = httpx2.Client(transport=httpx2.MockTransport(lambda request: reply))
            if kind != "aiohttp":
                return openai.OpenAI(**options).chat.completions.create(**asked).choices[0].message.content
            async def call():
                async with openai.AsyncOpenAI(**options, http_client=openai.DefaultAioHttpClient()) as client:
                    return (await client.chat.completions.create(**asked)).choices[0].message.content
            return call()
    """
    project.write("app.py", source.replace("URL", repr(server.url)))
    gateway.answer = lambda seen: Raw(completion("gateway"))

    replies = ask(project, ["plain", "aiohttp", "mock"], Channels(gateway), python="app.py:answer")

    assert [reply.output for reply in replies] == ["gateway", "gateway", "mock"]
    assert [seen.headers["x-casewatch-ticket"] for seen in gateway.seen] == ["ticket-0", "ticket-1"]


def test_work_keeps_the_ticket_of_the_trial_that_started_it(project, gateway):
    source = """
        import os, queue, threading, urllib3
        from concurrent.futures import ThreadPoolExecutor
        def call(name):
            url = os.environ["CASEWATCH_GATEWAY"] + "/http/127.0.0.1:9/v1/responses"
            urllib3.request("POST", url, json={"model": name})
        pool, go, jobs = ThreadPoolExecutor(1), threading.Event(), queue.Queue()
        late = threading.Thread(target=lambda: (go.wait(), call("late")))
        early = threading.Thread(target=lambda: call(jobs.get()))
        early.start()
        def answer(step):
            pool.submit(call, "pool " + step).result()
            if step == "first":
                late.start()
            else:
                go.set(), late.join(), jobs.put("early"), early.join()
            return "done"
    """
    project.write("app.py", source)
    channels = Channels(gateway)

    ask(project, ["first", "second"], channels, python="app.py:answer")

    tickets = {seen.body["model"]: seen.headers.get("x-casewatch-ticket") for seen in gateway.seen}
    assert tickets == {"pool first": "ticket-0", "pool second": "ticket-1", "late": "ticket-0", "early": None}
    assert [channel.events for channel in channels] == [["0", "end", "1", "end", "close"]]


def test_a_python_command_is_turned_and_keeps_its_own_sitecustomize(project, server, gateway):
    project.write("lib/sitecustomize.py", "MINE = 'mine'")
    source = f"import sitecustomize, urllib3\nprint(sitecustomize.MINE, urllib3.request('POST', '{server.url}/messages'"
    project.write("bot.py", f"{source}, json={BODY}).json()['by'])")
    channels, command = Channels(gateway), [sys.executable, "bot.py"]

    replies = ask(project, ["a", "b"], channels, command=command, env={"PYTHONPATH": "lib"})
    (unhooked,) = ask(project, ["a"], command=command, env={"PYTHONPATH": "lib"})

    assert [reply.output for reply in (*replies, unhooked)] == ["mine gateway", "mine gateway", "mine provider"]
    assert [channel.events for channel in channels] == [["0", "end", "close"], ["1", "end", "close"]]
    assert [seen.path.split("/")[1] for seen in gateway.seen] == ["secret0", "secret1"]


def test_a_library_of_an_unknown_shape_still_works(project, gateway):
    project.write("aiohttp.py", "works = 'yes'")
    source = """
        class HTTPTransport:
            def handle_request(self, request): return request
        class AsyncHTTPTransport:
            async def handle_async_request(self, request): pass
    """
    project.write("httpx.py", source)
    project.write(
        "app.py", "import aiohttp, httpx\nanswer = lambda _: httpx.HTTPTransport().handle_request(aiohttp.works)"
    )

    assert ask(project, ["q"], Channels(gateway), python="app.py:answer")[0].output == "yes"


@needs_node
def test_node_is_turned_as_a_child_of_python_and_keeps_its_own_options(project, server, gateway, monkeypatch):
    from casewatch.systems import hooks

    monkeypatch.setattr(hooks, "_HERE", shutil.copytree(hooks._HERE, project.root / 'a "folder"'))
    script = """
        const url = process.argv[2] + "/messages", headers = {authorization: "k"};
        const init = {method: "POST", headers, body: JSON.stringify({model: "m"})};
        const mock = {dispatch() { throw new Error("mock") }};
        const calls = [[url, init], [new URL(url), {...init, body: Buffer.from(init.body)}], [new Request(url, init)],
          [new Request(url, {...init, body: "{}"})], [url, {...init, dispatcher: mock}]];
        for (const call of calls) {
          await fetch(...call).then(async (reply) => console.log((await reply.json()).by, reply.url === url),
            (error) => console.log(error.cause.message));
        }
        console.log(process.title);
    """
    project.write("bot.mjs", script)
    project.write("app.py", "import subprocess\nanswer = lambda url: subprocess.getoutput('node bot.mjs ' + url)")

    (reply,) = ask(project, [server.url], Channels(gateway), python="app.py:answer", env={"NODE_OPTIONS": "--title=me"})

    assert reply.output.splitlines() == [*["gateway true"] * 3, "provider true", "mock", "me"]
    assert [(seen.body, seen.headers["authorization"]) for seen in gateway.seen] == [({"model": "m"}, "k")] * 3


def test_env_reaches_the_application_and_counts_only_when_it_is_set(project):
    project.write("app.py", "import os\nanswer = lambda name: os.environ[name]")
    env = {"ON": True, "KEY": "${MY_KEY}"}

    replies = ask(project, list(env), python="app.py:answer", env=env, outer={"MY_KEY": "k", "ON": "no"})
    (unset,) = ask(project, ["ON"], python="app.py:answer", env=env)

    assert ([reply.output for reply in replies], unset.fault) == (["true", "k"], "unready")
    plain, varied = (connect(System(python="a:b", env=one), Project(project.root, {})) for one in ({}, env))
    assert plain.identity == ["a:b", None] != varied.identity
