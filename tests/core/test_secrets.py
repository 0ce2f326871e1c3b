"""A key goes only where it is meant to, and is in nothing that is kept or shown."""

import base64
import random
import string

import duckdb
import pytest
from apps import APP
from model_server import Raw
from provider import Provider

from casewatch.core.redaction import redacted, seal, unseal
from casewatch.core.values import encode

KEY = "sk-Zq7/Xw9+Lm2Vb5Nc8Rt1"


def assert_nowhere(project, *runs, secret=KEY):
    piece = secret[-12:]
    for done in runs:
        assert piece not in done.text
    for path in [
        *project.root.glob("reports/**/*"),
        *project.root.glob(".casewatch/**/*"),
        *project.root.glob("**/_baseline*"),
    ]:
        assert path.is_dir() or piece.encode() not in path.read_bytes(), path
    with duckdb.connect(project.root / "reports/history.duckdb", read_only=True) as db:
        for table in ("runs", "results", "checks"):
            assert piece not in str(db.execute(f"FROM {table}").fetchall())


def test_a_401_that_echoes_a_key_which_ends_in_a_newline(project, server):
    server.answer = lambda seen: Raw({"error": {"message": f"{'x' * 370} bad: {seen.headers['authorization']}"}}, 401)
    project.suite(system={"openai": {"model": "m", "base_url": server.url, "api_key_env": "ODDLY_NAMED"}})
    project.case("a", input="q", exact="q")

    done = project.casewatch("run", env={"ODDLY_NAMED": KEY + "\n"})

    assert server.seen[0].headers["authorization"] == f"Bearer {KEY}"
    assert "check the key in ODDLY_NAMED" in done.out
    assert "sk-Zq" not in done.out
    assert_nowhere(project, done)


@pytest.mark.parametrize(
    "http",
    [
        {"headers": {"Authorization": "Bearer ${THING}"}},
        {"headers": {"X-Api-Key": KEY}},
        {"headers": {"X-Other": "${THING}"}},
        {"body": {"auth": "${THING}"}},
        {"url": "?key=${MY_TOKEN}"},
        {"url": "/hooks/${THING}"},
    ],
    ids=str,
)
def test_a_secret_that_comes_back_changes_no_verdict_and_is_kept_nowhere(project, server, http):
    server.answer = lambda seen: Raw({"heard": [seen.path, seen.headers, seen.body]})
    project.suite(
        system={"http": http | {"url": server.url + http.get("url", "")}, "version": "1"}, gate={"threshold": 0}
    )
    project.case("leak", input="q", assert_=[{"not_regex": "Zq7.*Rt1"}])
    project.env |= {"MY_TOKEN": KEY} if "MY_TOKEN" in str(http) else {"THING": KEY}

    cold, warm = project.run(), project.run()

    assert cold.statuses == warm.statuses == {"leak": "fail"}
    assert warm.json["calls"]["cached"] == 1
    assert_nowhere(project, cold, warm, project.casewatch("accept"), project.casewatch("run", "-v"))


def test_a_python_system_that_crashes_with_a_key_from_dotenv(project):
    project.write(".env", f"SERVICE_API_KEY={KEY}")
    project.python_suite("import os\ndef answer(_):\n    raise ValueError(os.environ['SERVICE_API_KEY'])")
    project.case("a", input="q", exact="q")

    done = project.run()

    assert done.cases["a"]["error"].startswith("system: ValueError: [redacted]")
    assert_nowhere(project, done)


def test_harmless_values_stay_in_reports_and_unusually_named_secrets_do_not(project, server):
    model = {"openai": {"model": "m", "base_url": server.url, "api_key_env": "ODDLY_NAMED"}}
    script = 'echo "Reset your password, says $0. $PGPASSWORD $ODDLY_NAMED $REMOTE"'
    project.suite(system={"command": ["sh", "-c", script, "${BOT_MODEL}"]}, grader=model)
    project.case("a", input="q", assert_=[{"contains": "password"}])
    project.env |= {"DB_PASSWORD": "password", "BOT_MODEL": "gpt-4o-mini", "PGPASSWORD": "hunter2hunter2"}

    done = project.run(env={"ODDLY_NAMED": KEY, "REMOTE": f"https://{'t0ken' * 5}@host"})

    assert (
        done.cases["a"]["output"]
        == "Reset your password, says gpt-4o-mini. [redacted] [redacted] https://[redacted]@host"
    )


def test_a_cached_http_system_needs_no_token(project, server):
    server.answer = lambda seen: Raw('"q"')
    project.suite(
        system={"http": {"url": server.url, "headers": {"Authorization": "Bearer ${PASS_IT}"}}, "version": "1"}
    )
    project.case("a", input="q", exact="q")

    assert "PASS_IT is not set" in project.run().json["reasons"][0]["message"]
    assert [project.run(env=env).code for env in ({"PASS_IT": KEY}, {})] == [0, 0]


def test_the_openai_variables_go_only_to_openai_base_url(project, server):
    project.env |= {"OPENAI_API_KEY": KEY, "OPENAI_ORG_ID": "org-1", "OPENAI_CUSTOM_HEADERS": "X-Inner: private"}
    project.model_suite(server)
    project.case("a", input="q", exact="q")

    project.run()
    project.run("--fresh", env={"OPENAI_BASE_URL": server.url + "/"})

    stranger, home = (seen.headers for seen in server.seen)
    assert not stranger.keys() & {"authorization", "openai-organization", "x-inner"}
    assert (home["authorization"], home["openai-organization"]) == (f"Bearer {KEY}", "org-1")


def made_up(length=40, seed=0):
    return "".join(random.Random(seed).choices(string.ascii_letters + string.digits, k=length))


@pytest.mark.parametrize("fault", [[], ["no-such-suite"], ["--set", "system.typo=1"]], ids=str)
def test_a_key_in_a_flag_is_kept_nowhere_even_if_the_run_fails(project, server, fault):
    header, bearer, query, password = (f"plain-word-{name}-of-mine" for name in ("a", "b", "c", "d"))
    project.model_suite(server)
    project.case("a", input="q", rubric="Says q")
    project.run()
    flags = ["--set", f"system.openai.headers.x-api-key={header}"]
    flags += ["--set", f"grader.openai.headers={{Authorization: Bearer {bearer}}}"]
    url = server.url.replace("://", f"://me:{password}@" if fault else "://") + f"?api_key={query}"

    done = project.run(*flags, "--grader-url", url, *fault)

    assert done.code == (3 if fault else 0)
    for secret in (header, bearer, query, password):
        assert_nowhere(project, done, secret=secret)


def test_keys_from_other_files_and_under_other_names(project):
    local, nested, toml, one, other = (f"plain-word-{n}-of-mine" for n in range(5))
    hook, odd, database = made_up(24), made_up(32, 1), "hunter2-hunter3"
    project.write(".env.local", f"not a setting\nexport SERVICE_API_KEY='{local}'\nVENDOR={odd}")
    project.write("services/bot/.env.production", f"DB_PASSWORD={nested}")
    project.write(".streamlit/secrets.toml", f'[vendor]\napi_key = "{toml}"')
    project.write(".env.example", "SERVICE_API_KEY=your-key-here")
    project.env |= {"OPENAI_API_KEYS": f"{one},{other}", "SLACK_WEBHOOK_URL": f"http://127.0.0.1:9/T1/B2/{hook}"}
    project.env |= {"SQL": f"Server=db;Password={database};", "SORT_KEY": "created_at", "MAX_TOKENS": "10000000"}
    project.env |= {"PASSWORD_RESET_URL": "http://127.0.0.1:9/reset", "ASSISTANT_ID": f"asst_{made_up(24, 2)}"}
    secrets = [local, nested, toml, one, other, hook, odd, database]
    harmless = f"your-key-here created_at 10000000 http://127.0.0.1:9/reset asst_{made_up(24, 2)}"
    project.python_suite(f"def answer(_):\n    return {' '.join([*secrets, harmless])!r}", gate={"threshold": 0})
    project.case("a", input="q", assert_=[{"regex": r"plain-word-\d"}, {"not_contains": "redacted"}])

    cold, warm, accepted = project.run(), project.run(), project.casewatch("accept")

    assert (warm.statuses, warm.json["calls"]["cached"], accepted.code) == ({"a": "pass"}, 1, 0)
    assert warm.cases["a"]["output"] == "[redacted] " * len(secrets) + harmless
    for secret in secrets:
        assert_nowhere(project, cold, warm, secret=secret)


def test_a_key_that_only_the_system_knows_is_found_by_its_shape(project, server):
    unknown, given = "sk-ant-" + made_up(), "sk-proj-" + made_up(seed=1)
    server.answer = lambda seen: f"Use\n{unknown if seen.text == 'q' else given}."
    project.model_suite(server, gate={"threshold": 0})
    project.case("leak", input="q", assert_=[{"not_contains": "sk-ant-"}])
    project.case("echo", input=f"Say {given}", assert_=[{"contains": "sk-proj-"}])

    cold, warm = project.run(), project.run()

    assert cold.statuses == warm.statuses == {"leak": "fail", "echo": "pass"}
    assert (warm.cases["leak"]["output"], warm.json["calls"]["cached"]) == ("Use\n[redacted].", 1)
    assert_nowhere(project, cold, warm, project.casewatch("accept"), secret=unknown)


def test_a_key_in_a_streamed_reply_is_not_cached_in_pieces(project):
    key = "sk-" + made_up()
    source = APP.replace('"messages": messages', '"messages": messages, "stream": True').partition("    return")[0]
    with Provider(lambda seen: key) as provider:
        project.env |= {"OPENAI_BASE_URL": provider.url, "APP_KEY": "placeholder"}
        project.write("app.py", source + "\ndef answer(text):\n    ask('Be brief', text)\n    return text")
        project.suite(system={"python": "app.py:answer"})
        project.case("a", input="q", exact="q")
        done = project.run()

    assert done.cases["a"]["steps"][0]["response"] == "[redacted]"
    assert_nowhere(project, done, secret=key[7:14])


def test_shapes_are_masked_and_ordinary_text_is_not():
    token, dashes = made_up(), "-" * 5
    places = ["ghp_{}", "key=AIza{}&q=1", "Authorization: Bearer {}", '{{"api_key": "{}"}}', "postgres://me:{}@db/app"]
    places += ["hooks.slack.com/services/T1/B2/{}", "eyJhbGciOiJIUzI1.eyJzdWIiOiIxMjM0.{}", "AWS_SECRET_ACCESS_KEY={}"]
    places += [f"{dashes}BEGIN RSA PRIVATE KEY{dashes}\n{made_up(64, 1)}\n{{}}\n{dashes}END RSA PRIVATE KEY{dashes}"]
    for text in (place.format(token) for place in places):
        assert token[-12:] not in redacted([text])[0] + seal(encode(encode(text).decode())).decode(), text
        assert unseal(seal(encode(text))) == encode(text)

    ordinary = [
        "Set OPENAI_API_KEY=sk-your-api-key-goes-right-here, or sk-" + "x" * 40,
        "postgres://user:password@localhost:5432/app; Authorization: Bearer YOUR_ACCESS_TOKEN_GOES_HERE",
        "api_key = settings.OpenAIConfiguration.apiKeyForProduction; hf_hub_download_with_retries_v2",
        f'task-{token} call_{token} {{"next_page_token": "{token}"}} https://example.com/d/{token}/edit',
        "commit " + "3f2a9c1b" * 5 + ", order 123e4567-e89b-12d3-a456-426614174000, " + "AKIA" + "IOSFODNN7EXAMPLE",
        base64.urlsafe_b64encode(random.Random(0).randbytes(6000)).decode(),
    ]
    assert redacted(ordinary) == ordinary
