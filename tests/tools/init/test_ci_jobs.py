"""The CI jobs that `init` installs: their linters, and their steps as written."""

import os
from pathlib import Path

import pytest
import yaml
from forge import Forge
from kit_tools import TOP, execute, stand_ins, tool
from projects import Project

LABEL = "evals-approved"
WORKFLOWS = sorted(map(str, (*TOP.glob("ci/github/*.yml"), *TOP.glob(".github/workflows/*.yml"))))


def start(project, server, folder=".", **system):
    """A repository with the kit and four cases on main, and a branch for a change. The system gives its input back."""
    project.commit()
    app = Project(project.root / folder)
    app.suite(system=system or {"http": {"url": server.url}, "version": "1"}, gate={"threshold": 1})
    server.answer = lambda seen: seen.text if "messages" in seen.body else seen.body["input"]
    for word in ("red", "green", "blue", "grey"):
        app.case(word, input=word, assert_=[{"contains": word}])
    assert app.casewatch("init", "--model", "m", "--name", "s").code == 0
    project.commit()
    project.git("checkout", "-q", "-b", "change")
    project.commit()
    return app


def lower_threshold(project, file="evals/s/_suite.yaml"):
    project.write(file, project.read(file).replace('"threshold": 1', '"threshold": 0.5'))
    project.commit()


@pytest.fixture
def forge(project, tmp_path):
    return Forge(project, tmp_path / "forge")


@pytest.mark.parametrize(
    "command",
    [
        ["actionlint", *WORKFLOWS],
        ["zizmor", "--offline", "--strict-collection", *WORKFLOWS],
        ["check-jsonschema", "--builtin-schema", "vendor.gitlab-ci", "ci/evals-gitlab.yml"],
        ["shellcheck", ".ci/run", *sorted(map(str, TOP.glob("ci/*.sh")))],
    ],
    ids=lambda command: command[0],
)
def test_linters_find_nothing(command):
    done = execute([tool(command[0]), *command[1:]], TOP, os.environ)
    assert done.code == 0, done.text


def test_this_repository_runs_the_jobs_that_init_installs(project):
    project.casewatch("init")
    installed = {path.name: path.read_text() for path in (project.root / ".github/workflows").iterdir()}
    assert installed.keys() == {"evals.yml", "evals-weekly.yml"}
    assert installed == {name: (TOP / ".github/workflows" / name).read_text() for name in installed}


def test_a_pull_request_in_a_subfolder_goes_red_then_green_under_one_comment(project, server, forge):
    app = start(project, server, "services/my bot")
    file = "evals-services-my-bot.yml"
    forge.state["comments"].append(
        {"id": 0, "on": 7, "user": {"login": "guest"}, "body": "<!-- casewatch evals-services-my-bot --> mine"}
    )
    assert forge.play(file, "push").code == 0
    app.case("new", input="no", assert_=[{"contains": "yes"}])
    project.commit()

    red = forge.pull_request("opened", workflow=file)

    assert (red.code, red.results["calls"]) == (1, {"system": 1, "grader": 0, "model": 0, "cached": 4}), red.log
    assert "::error file=services/my bot/evals/s/new.yaml" in red.log
    assert "BLOCK" in red.summary and red.summary in forge.state["comments"][1]["body"]
    assert Path(forge.state["artifacts"][-1]["folder"], "report.html").is_file()

    app.case("new", input="no", assert_=[{"contains": "no"}])
    project.commit()
    green = forge.pull_request(workflow=file)

    assert (green.code, green.results["calls"]["system"]) == (0, 0), "the red run's cache was saved"
    theirs, ours = forge.state["comments"]
    assert theirs["body"].endswith("mine") and "PASS" in ours["body"]

    app.write("ci/evals-prepare.sh", "false\n")
    project.commit()
    assert forge.pull_request(workflow=file).code == 1
    assert "stopped before" in forge.state["comments"][1]["body"]


def test_the_label_approves_one_commit_even_where_it_cannot_be_taken_off(project, server, forge):
    start(project, server)
    lower_threshold(project)

    held = forge.pull_request("labeled", "docs")
    assert held.code == 2 and LABEL in held.summary, held.log
    assert forge.pull_request("labeled", LABEL).code == 0
    assert forge.pull_request("unlabeled", "docs").code == 0
    assert forge.merge_queue().code == 0

    project.commit("a push")
    assert forge.pull_request(fork=True).code == 2
    assert forge.state["labels"] == [LABEL]
    assert forge.merge_queue().code == 2
    assert forge.pull_request().code == 2
    assert forge.state["labels"] == []


def test_a_fork_passes_on_the_cache_and_is_otherwise_told_how_to_get_a_run(project, server, forge):
    start(project, server, openai={"model": "m", "base_url": server.url, "api_key_env": "OPENAI_API_KEY"})
    forge.secrets["OPENAI_API_KEY"] = "sk-test-0123456789"
    assert forge.play("evals.yml", "push").code == 0

    cached = forge.pull_request(fork=True)
    assert cached.code == 0 and "HTTP 403" in cached.log, "a comment that fails changes nothing"

    project.case("purple", input="purple", exact="purple")
    project.commit()
    red = forge.pull_request(fork=True)
    advice = red.summary.partition("get no secrets")[2]
    assert red.code == 3 and "purple" in advice, red.summary
    assert f"git push origin {forge.sha('change')}:refs/heads/evals/pr-7" in advice


def test_weeks_of_drift_reach_the_issue_the_history_and_open_pull_requests(project, server, forge):
    start(project, server)
    sound = server.answer
    assert forge.pull_request().code == 0  # it now has a green cache of its own
    server.answer = lambda seen: "drifted"

    first = forge.play("evals-weekly.yml", "schedule")

    assert first.code == 1, first.log
    (issue,) = forge.state["issues"]
    assert issue["state"] == "open" and "BLOCK" in issue["body"]
    (real,) = (one for one in forge.state["artifacts"] if one["name"] == "evals-history")
    for lookalike in ({"head_repository_id": 2}, {"head_branch": "change"}):
        run = real["workflow_run"] | {"id": 99, **lookalike}
        forge.state["artifacts"].append(real | {"id": 9999, "created_at": "9999", "folder": "-", "workflow_run": run})

    after = forge.pull_request("reopened")

    assert (after.code, after.results["calls"]["system"]) == (1, 0), "it reads the weekly run's cache, not its own"
    assert after.results["suites"][0]["last_fresh"][:19] == first.results["started"][:19]

    forge.secrets["CASEWATCH_NOTIFY"] = f"{server.url}/hook"
    assert forge.play("evals-weekly.yml", "workflow_dispatch").code == 1
    assert len(forge.state["issues"]) == 1 and server.seen[-1].path == "/v1/hook"

    server.answer = sound
    last = forge.play("evals-weekly.yml", "schedule")
    assert (last.code, forge.state["issues"][0]["state"]) == (0, "closed")
    assert [point["score"] for point in last.results["suites"][0]["trend"]] == [0, 0]

    forge.state["down"], kept = True, len(forge.state["artifacts"])
    assert forge.play("evals-weekly.yml", "schedule").code == 1
    assert len(forge.state["artifacts"]) == kept, "no empty history takes the place of the real one"


def test_drift_that_the_gate_allows_opens_the_issue_too(project, server, forge):
    start(project, server)
    project.write(
        "evals/s/_suite.yaml",
        project.read("evals/s/_suite.yaml").replace('"threshold": 1', '"threshold": 0, "max_newly_failing": 9'),
    )
    assert (project.run().reasons, project.casewatch("accept").code) == (["no_baseline"], 0)
    project.commit()
    project.git("branch", "-f", "main")
    server.answer = lambda seen: "drifted"

    assert forge.play("evals-weekly.yml", "schedule").code == 0
    assert "The system drifted" in forge.state["issues"][0]["body"]


def test_the_matrix_workflow_judges_the_whole_and_misses_no_shard(project, server, forge):
    start(project, server)
    sharded = project.read("ci/github/evals-sharded.yml")
    project.write(".github/workflows/evals.yml", sharded.replace("[1, 2, 3, 4]", "[1, 2]"))
    lower_threshold(project)

    whole = forge.pull_request()
    assert (whole.code, whole.results["partial"], whole.results["suites"][0]["passed"]) == (2, False, 4), whole.log
    assert len(server.seen) == 4 and len(forge.state["comments"]) == 1

    project.write("ci/evals-prepare.sh", '[ "${CASEWATCH_SHARD:-}" != 2/2 ]\n')
    project.commit()
    broken = forge.pull_request()
    assert broken.code == 3 and "shard 2/2 is missing" in broken.log


def test_the_gitlab_jobs(project, server, tmp_path):
    project.write(".gitlab-ci.yml", "{}")
    start(project, server, "bot")
    lower_threshold(project, "bot/evals/s/_suite.yaml")
    jobs = yaml.safe_load(project.read("bot/ci/evals-gitlab.yml"))
    base, head = project.git("rev-parse", "main", "change").split()
    env = project.env | {"PATH": stand_ins(tmp_path / "bin"), "CI_COMMIT_SHA": head}
    request = {"CI_PIPELINE_SOURCE": "merge_request_event", "CI_MERGE_REQUEST_DIFF_BASE_SHA": base}

    def play(name, **variables):
        job = jobs[jobs[name]["extends"]] | jobs[name]
        lines = "\n".join(job["before_script"] + job["script"])
        return execute(["bash", "-eo", "pipefail", "-c", lines], project.root, env | job["variables"] | variables)

    held = play("evals-bot", **request, CI_MERGE_REQUEST_LABELS=f"{LABEL},{LABEL}:{base}")
    assert held.code == 2 and f"{LABEL}:{head}" in held.out, held.text
    assert play("evals-bot", **request, CI_MERGE_REQUEST_LABELS=f"docs,{LABEL}:{head}").code == 0
    server.answer = lambda seen: "drifted"
    assert play("evals-bot-weekly", CI_PIPELINE_SOURCE="schedule").code == 1
    shared = jobs[".evals-bot"]
    for path in (*shared["cache"]["paths"], *shared["artifacts"]["paths"], shared["artifacts"]["reports"]["junit"]):
        assert (project.root / path.replace("$CASEWATCH_ROOT", shared["variables"]["CASEWATCH_ROOT"])).exists(), path
