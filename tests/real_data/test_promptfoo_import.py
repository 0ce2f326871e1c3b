"""promptfoo's own example configs, and promptfoo itself where the variable PROMPTFOO names its program."""

import json
import os
import shutil
import subprocess

import promptfoo_suite
import pytest


@pytest.mark.parametrize(("name", "cases"), [("getting-started", 4), ("simple-csv", 8), ("csv-metadata", 3)])
def test_its_example_configs_import_and_run(shared, project, server, name, cases):
    shutil.copytree(shared / "data/promptfoo/configs" / name, project.root, dirs_exist_ok=True)

    done = project.casewatch("import", "promptfooconfig.yaml", "--json")

    assert (len(done.json["cases"]), done.json["drafts"]) == (cases, []), done.text
    ran = project.run(env={"OPENAI_BASE_URL": server.url})
    assert (ran.suite["total"], ran.suite["errors"]) == (cases, 0)
    assert not any("{{" in seen.text for seen in server.seen)


@pytest.mark.skipif("PROMPTFOO" not in os.environ, reason="PROMPTFOO does not name promptfoo's program")
def test_promptfoo_sends_the_same_prompts_and_gives_the_same_verdicts(project, server, tmp_path):
    project.write("promptfooconfig.yaml", promptfoo_suite.config(server))
    env = project.env | {"HOME": str(tmp_path), "OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "none"}
    env |= {f"PROMPTFOO_DISABLE_{what}": "1" for what in ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")}
    command = [os.environ["PROMPTFOO"], "eval", "--no-cache", "--no-table", "-o", "theirs.json"]

    def sent():
        asked = [seen for seen in server.seen if "messages" in seen.body and seen.text.startswith("Say [")]
        return {json.dumps([seen.body[key] for key in ("model", "messages", "temperature", "seed")]) for seen in asked}

    done = subprocess.run(command, cwd=project.root, env=env, capture_output=True, text=True, timeout=300)

    assert done.returncode == 100, done.stdout + done.stderr  # some tests fail
    rows = sorted(json.loads(project.read("theirs.json"))["results"]["results"], key=lambda row: row["testIdx"])
    assert [row["error"] for row in rows if row["failureReason"] == 2] == []  # none ended in an error
    theirs, their_requests = [row["success"] for row in rows], sent()
    server.seen.clear()
    assert theirs == [passes for _, passes in promptfoo_suite.cases()]
    assert promptfoo_suite.our_verdicts(project, server) == theirs
    assert sent() == their_requests
