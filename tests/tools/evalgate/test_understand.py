"""`understand` and `connect`."""

import json
import shlex

import pytest

from casewatch.tools.evalgate.scan.code import other_code, python_code

BOT = '''
    """Once used client.responses.create(), but no more."""
    from openai import OpenAI

    SYSTEM = "You are a support agent for a parcel shop. The password is hunter2hunter2"


    def complete(prompt):
        return OpenAI().chat.completions.create(model="gpt-4.1", messages=[{"role": "user", "content": prompt}])


    def answer(question, polite=True):
        return complete(question).choices[0].message.content
'''


@pytest.mark.slow
def test_it_tells_what_it_saw_from_what_it_guesses_and_its_init_line_works(project, server, tmp_path):
    project.write(
        "README.md", "# Desk\n<!--\nnot for any reader to see\n-->\n\nAnswers questions about late parcels.\n"
    )
    project.write("src/desk/bot.py", BOT)
    private = 'PROMPT = "You are a private note that nobody should see"\n'
    for name in (".env", "secrets.py", "local.py", "node_modules/x/a.js"):
        project.write(name, private)
    project.write(".gitignore", "local.py\n")
    (tmp_path / "outside.py").write_text(private)
    (project.root / "link.py").symlink_to(tmp_path / "outside.py")
    project.commit()

    seen = project.casewatch("understand", "--json")

    assert [(one["kind"], one["file"], one["line"]) for one in seen.json["observed"]] == [
        ("readme", "README.md", 6),
        ("model_call", "src/desk/bot.py", 8),
        ("model", "src/desk/bot.py", 8),
        ("prompt", "src/desk/bot.py", 4),
    ]
    assert "hunter2" not in seen.text and not project.git("status", "--porcelain")
    assert seen.json["init"] == "casewatch init --python desk.bot:answer"
    assert project.casewatch(*shlex.split(seen.json["init"])[1:]).code == 0
    assert "Next: casewatch run" in project.casewatch("understand").out
    env = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "none"}
    assert (
        project.casewatch("add", "app/x", "--input", "hi", "--exact", "hi", "--json", env=env).json["status"] == "pass"
    )


def test_what_is_confirmed_is_saved_on_apply_and_outlives_later_scans(project):
    assert "What does this product do?" in project.casewatch("understand", "--audience", "Buyers").out
    assert not list(project.root.iterdir())

    project.casewatch("understand", "--audience", "Buyers", "--apply")
    later = project.casewatch("understand", "--description", "A desk", "--apply")

    assert "--primary-output" in later.out
    assert json.loads(project.read("casewatch.product.json"))["confirmed"] == {
        "audience": "Buyers",
        "description": "A desk",
    }
    project.write("casewatch.product.json", "{broken")
    assert (project.casewatch("understand", "--apply").code, project.read("casewatch.product.json")) == (3, "{broken")


def test_calls_and_routes_in_python_and_javascript():
    python = "@app.post('/ask')\ndef ask(q):\n    sms.messages.create(to=1)\n    return ai.messages.create(model=m)\n"
    script = "// openai.responses.create(x)\napp.post('/chat', h)\nawait openai.responses.create({model: 'gpt-5'})\n"

    assert [(one.line, one.what) for one in python_code("a.py", python)[0]] == [
        (1, "POST /ask"),
        (4, "ai.messages.create()"),
    ]
    assert [(one.line, one.what) for one in other_code("a.js", script)] == [
        (2, "POST /chat"),
        (3, "responses.create"),
        (3, "gpt-5"),
    ]


def test_connect_installs_a_skill_and_replaces_an_edited_one_only_when_told(project):
    project.python_suite()
    name = ".claude/skills/casewatch/SKILL.md"

    assert project.casewatch("connect", "--client", "claude-code").code == 0

    skill = project.read(name)
    assert skill.startswith("---\nname: casewatch\ndescription: ") and "Lower a threshold" in skill
    project.write(name, skill + "Our own rule.\n")
    assert "-Our own rule." in project.casewatch("connect", "--client", "claude-code").out
    assert project.read(name) != skill
    project.casewatch("connect", "--client", "claude-code", "--apply")
    assert project.read(name) == skill


def test_connect_follows_no_link_out_of_the_project(project, tmp_path):
    project.python_suite()
    (project.root / ".cursor").symlink_to(tmp_path)

    assert project.casewatch("connect", "--client", "cursor").code == 3
    assert not (tmp_path / "rules").exists()
