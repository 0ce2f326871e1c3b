"""A key goes only where it is meant to, and is in nothing that is kept or shown."""

import duckdb
import pytest
from model_server import Raw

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
